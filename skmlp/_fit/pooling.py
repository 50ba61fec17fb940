"""Out-of-fold values: for each row, the mean of the members that held it out."""

from collections.abc import Iterable

import numpy as np

from skmlp._base.typing import NDArray


def pooled(parts: Iterable[tuple[NDArray, NDArray]], n_rows: int) -> NDArray | None:
    """From each member's held-out rows and its values for them. Other rows are NaN."""
    counts, sums = np.zeros(n_rows), None
    for rows, values in parts:
        if sums is None:
            sums = np.zeros((n_rows, *values.shape[1:]))
        np.add.at(sums, rows, values)  # A user's splitter may hold a row out twice.
        counts += np.bincount(rows, minlength=n_rows)
    return None if sums is None else (sums.T / np.where(counts, counts, np.nan)).T
