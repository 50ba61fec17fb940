"""Checks of single settings, with errors that name the setting."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np


class InvalidParameterError(ValueError, TypeError):
    """A setting of the wrong type or value. It is both kinds of error, as in scikit-learn."""


def invalid(name: str, value: Any, expected: str) -> InvalidParameterError:
    """The error for a setting that is not what was expected."""
    return InvalidParameterError(f"The {name!r} parameter must be {expected}. Got {value!r}.")


def is_word(value: Any, word: str) -> bool:
    """Whether a setting is this string. Unlike ``==``, it is safe on arrays."""
    return isinstance(value, str) and value == word


def is_sequence(value: Any) -> bool:
    """Whether a setting holds several values in order."""
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) == 1


def check_real(
    name: str, value: Any, low: float = 0, high: float = math.inf, ends: str = "[)"
) -> float:
    """A number between ``low`` and ``high``; ``ends`` says which of the two are included."""
    if (
        isinstance(value, Real)
        and (low <= float(value) if ends[0] == "[" else low < float(value))
        and (float(value) <= high if ends[1] == "]" else float(value) < high)
    ):
        return float(value)
    raise invalid(name, value, f"a number in the range {ends[0]}{low:g}, {high:g}{ends[1]}")


def check_integer(name: str, value: Any, low: int = 1) -> int:
    """A whole number of at least ``low``."""
    if isinstance(value, Integral) and int(value) >= low:
        return int(value)
    raise invalid(name, value, f"an integer of at least {low}")


def check_flag(name: str, value: Any) -> bool:
    """True or False."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise invalid(name, value, "True or False")


def check_choice(name: str, value: Any, choices: Collection[str], other: str = "") -> str:
    """One of some strings. ``other`` describes what else the caller has already allowed."""
    if isinstance(value, str) and value in choices:
        return str(value)
    expected = "one of " + ", ".join(map(repr, choices))
    raise invalid(name, value, f"{expected}, or {other}" if other else expected)
