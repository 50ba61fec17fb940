"""Warnings that point at the user's line, however deep in the package they arise."""

import os
import sys
import warnings
from pathlib import Path

import sklearn

#: This package, and scikit-learn's wrapper around a transformer's methods.
_INSIDE = f"{Path(__file__).parents[1]}{os.sep}", str(Path(sklearn.__file__).parent / "utils")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn from the nearest caller outside the package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_INSIDE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
