"""Pairs of columns whose values predict the target only together, as users and items do."""

import numpy as np
from scipy import sparse

from skmlp._base.typing import NDArray

_RANK, _N_ITERATIONS, _HELD_SHARE = 4, 8, 0.25
# In standard errors. It is so large that chance has no say.
_LEAST_EVIDENCE = 5.0


def interacting_ids(first: NDArray, second: NDArray, target: NDArray) -> tuple[bool, bool]:
    """For each column, whether its values act as ids in an interaction with the other column.

    Both hold ranks from 0. A matrix factorization of some pairs must predict the other pairs, and
    predict them much better with a value's own factors than with those of the next value.
    """
    for values in first, second:
        target = target - (np.bincount(values, target) / np.bincount(values))[values]
    # A pair counts once, however many rows have it.
    pairs = sparse.coo_array((target, (first, second))).tocsr().tocoo()
    is_held = np.random.default_rng(0).random(pairs.nnz) < _HELD_SHARE
    left, right = _factors(sparse.csr_array((pairs.data * ~is_held, (pairs.row, pairs.col))))
    rows, columns, sums = (part[is_held] for part in (pairs.row, pairs.col, pairs.data))

    def agreement(left: NDArray, right: NDArray) -> NDArray:
        return sums * (left[rows] * right[columns]).sum(axis=1)

    own = agreement(left, right)
    if own.sum() <= _LEAST_EVIDENCE * np.linalg.norm(own):
        return False, False
    next_first = agreement(np.roll(left, 1, axis=0), right).sum()
    next_second = agreement(left, np.roll(right, 1, axis=0)).sum()
    return bool(next_first < 0.4 * own.sum()), bool(next_second < 0.4 * own.sum())


def _factors(matrix: sparse.csr_array) -> tuple[NDArray, NDArray]:
    """About the leading singular vectors. Common values are scaled down, or they would lead."""
    sizes = (np.asarray(abs(matrix).sign().sum(axis=axis)) + 1.0 for axis in (1, 0))
    by_row, by_column = ((size + size.mean())[:, None] ** -0.5 for size in sizes)
    matrix = sparse.csr_array(matrix.multiply(by_row).multiply(by_column.T))
    right = np.random.default_rng(0).normal(size=(matrix.shape[1], _RANK))
    transposed = matrix.T
    for _ in range(_N_ITERATIONS):
        right = np.linalg.qr(transposed @ (matrix @ right))[0]
    return matrix @ right, right
