"""Find rows that were interpolated between two others of their class, as by SMOTE.

They tie all rows of the class together, so no split could keep them with both of their parents.
Each is treated as a duplicate of the nearest real row instead.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from skmlp._base.blas import one_blas_thread
from skmlp._base.typing import Matrix, NDArray
from skmlp._network.inputs import as_dense

# One end of a row's line is sought among its nearest rows, and the other among more and more.
_NEAR, _REACHES = 12, (32, 256)
# In radians. Float32 keeps a line this straight.
_ANGLE = 1e-4
# A class was interpolated if so many of its rows lie between others, and so many times as often as
# in another class.
_FEWEST_FOUND, _CONTRAST = 4, 5
_FEWEST_ROWS, _ROWS_TESTED, _MOST_ROWS, _MOST_CELLS = 8, 256, 20_000, 2**24
_WIDTH, _BLOCK_ROWS = 64, 2048


class _Points(NamedTuple):
    """The rows of one class."""

    positions: NDArray  # in the table's units, in which SMOTE looks for neighbours
    exact: NDArray  # standardized, and without whole numbers, which may have been rounded
    is_new: NDArray  # whether a row has a value that no other has. On a grid, many rows line up.

    @classmethod
    def of(cls, numbers: Matrix) -> Self:
        if sparse.issparse(numbers):
            numbers = _narrowed(numbers)
        numbers = np.nan_to_num(numbers.astype(np.float64)).clip(-1e100, 1e100)
        centred, spread = numbers - numbers.mean(axis=0), numbers.std(axis=0)
        fractional = (spread > 0) & (numbers != np.floor(numbers)).any(axis=0)
        exact = _narrowed(centred[:, fractional] / spread[fractional])
        is_new = np.zeros(len(numbers), bool)
        for column in exact.T:
            _, first, counts = np.unique(column, return_index=True, return_counts=True)
            is_new[first[counts == 1]] = True
        return cls(_narrowed(centred), exact, is_new)

    def nearest(self, rows: NDArray, among: NDArray, n_neighbours: int) -> NDArray:
        """For some rows, that many of some others, the nearest first."""
        n_neighbours = min(n_neighbours, len(among))
        others, found = self.positions[among], []
        halves, step = (others**2).sum(axis=1) / 2, max(2**20 // len(among), 1)
        for start in range(0, len(rows), step):
            distances = halves - self.positions[rows[start : start + step]] @ others.T
            chosen = distances.argpartition(n_neighbours - 1, axis=1)[:, :n_neighbours]
            order = np.take_along_axis(distances, chosen, 1).argsort(axis=1, kind="stable")
            found.append(among[np.take_along_axis(chosen, order, 1)])
        return np.vstack(found)

    def lines(self, rows: NDArray, among: NDArray, reach: int) -> NDArray:
        """The direction in which each row lies between two of its neighbours; else zeros."""
        found = np.zeros((len(rows), self.exact.shape[1]))
        for start in range(0, len(rows), _ROWS_TESTED):
            part = rows[start : start + _ROWS_TESTED]
            steps = self.exact[self.nearest(part, among, reach)] - self.exact[part, None]
            steps /= np.linalg.norm(steps, axis=2, keepdims=True) + 1e-300
            cosines = (steps[:, :_NEAR] @ steps.transpose(0, 2, 1)).min(axis=2)
            best = steps[np.arange(len(part)), cosines.argmin(axis=1)]
            # Rows that differ in one column only are always in line.
            is_oblique = np.abs(best).max(axis=1, initial=0) < np.cos(_ANGLE)
            is_between = (cosines.min(axis=1) < -np.cos(_ANGLE)) & self.is_new[part] & is_oblique
            found[start : start + len(part)] = best * is_between[:, None]
        return found

    def real(self, rows: NDArray) -> NDArray:
        """Those of some rows that lie between no two others."""
        if len(rows) > _BLOCK_ROWS:  # Each half sheds most of its rows, at a quarter of the cost.
            rows = np.hstack([self.real(half) for half in np.array_split(rows, 2)])
        # In a plane, some of that many neighbours would be in line by chance.
        for reach in _REACHES if self.exact.shape[1] > 2 else _REACHES[:1]:
            share = 1.0
            while share > 0.01:  # Without the rows that were found, the neighbours lie further off.
                is_between = self.lines(rows, rows, reach).any(axis=1)
                rows, share = rows[~is_between], is_between.mean()
        return rows


def nearest_real_rows(
    read: Callable[[NDArray], Matrix], rows: NDArray, classes: NDArray, n_columns: int
) -> NDArray:
    """Return for each of some distinct rows the one that it was made from, or else itself.

    ``read`` gives the unscaled numbers of any rows, of which about ``n_columns`` are stored.
    """
    order = np.random.default_rng(0).permutation(len(rows))
    order = order[np.argsort(classes[order], kind="stable")]
    by_class = np.split(order, np.cumsum(np.bincount(classes))[:-1])
    by_class = [places for places in by_class if len(places) >= _FEWEST_ROWS]
    result = rows.copy()
    if len(by_class) < 2 or n_columns < 2:
        return result
    size = int(np.clip(_MOST_CELLS // (n_columns * len(by_class)), _ROWS_TESTED, _MOST_ROWS))
    samples = [rows[places[:size]] for places in by_class]
    numbers, ends = read(np.hstack(samples)), np.cumsum([0, *map(len, samples)])
    with one_blas_thread():
        n_tested = np.minimum(np.diff(ends), _ROWS_TESTED)
        n_found = np.array(
            [_n_between(numbers[ends[k] : ends[k + 1]], n) for k, n in enumerate(n_tested)]
        )
        usual = ((n_found + 1) / n_tested).min()
        for k in np.flatnonzero(n_found >= np.maximum(_FEWEST_FOUND, _CONTRAST * usual * n_tested)):
            own, everything = rows[by_class[k]], np.arange(len(by_class[k]))
            points = _Points.of(read(own))
            real = points.real(everything)
            made = np.setdiff1d(everything, real)
            result[by_class[k][made]] = own[points.nearest(made, real, 1)[:, 0]]
    return result


def _n_between(numbers: Matrix, n_tested: int) -> int:
    """How many of the first rows lie between two others."""
    points = _Points.of(numbers)
    if points.exact.shape[1] < 2:
        return 0
    lines = points.lines(np.arange(n_tested), np.arange(numbers.shape[0]), _REACHES[0])
    lines = lines[lines.any(axis=1)]
    # Where one column is a multiple of another, all lines are parallel. SMOTE's point all ways.
    n_parallel = (np.abs(lines @ lines.T) > np.cos(10 * _ANGLE)).sum(axis=1)
    return int(np.count_nonzero(3 * n_parallel <= len(lines)))


def _narrowed(numbers: Matrix) -> NDArray:
    """Dense rows of few columns. Random sums keep lines straight, and distances roughly."""
    n_columns = numbers.shape[1]
    if n_columns > _WIDTH:
        signs = np.random.default_rng(0).choice([-1.0, 1.0], n_columns)
        places = np.arange(n_columns) % _WIDTH, np.arange(n_columns + 1)
        numbers = numbers @ sparse.csr_array((signs, *places), (n_columns, _WIDTH))
    return as_dense(numbers)
