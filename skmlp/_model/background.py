"""Summaries of the training rows, and the synthetic rows that they give to compare a row with."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse

from skmlp._base.typing import Matrix, NDArray
from skmlp.preprocessing._input.cells import DATE, DAY, DURATION, NUMBER, ZONED_DATE

_EPOCH = datetime(1970, 1, 1)
#: In seconds: what Python's dates can hold, with room for any time zone, and its durations.
_DATES = [(datetime(*day) - _EPOCH).total_seconds() for day in ((1, 1, 3), (9999, 12, 29))]
_LONGEST = timedelta.max.days * DAY


@dataclass(frozen=True, eq=False)
class Background:
    """Each column's quantiles, and random draws that tell how the columns go together."""

    quantiles: NDArray  # (size, n_columns), rising, with NaN last; dates are in seconds
    ranks: NDArray  # the same shape: where each draw lies among those of its column
    kinds: NDArray  # of each column's cells; see preprocessing/_input/cells.py
    #: For a column that holds no numbers, the kinds and values that its quantiles point to.
    cells: dict[int, list[tuple[int, Any]]]

    @property
    def size(self) -> int:
        """The most rows that it can tell apart."""
        return len(self.quantiles)

    @property
    def n_differences(self) -> int:
        """In how many columns two rows may differ."""
        return self.quantiles.shape[1]

    def rows(self, n_rows: int) -> NDArray:
        """Rows in which every column has its quantiles once, so that few rows suffice."""
        ranks = self.ranks[:n_rows].argsort(axis=0).argsort(axis=0)
        numbers = np.take_along_axis(self.quantiles, (2 * ranks + 1) * self.size // (2 * n_rows), 0)
        others = {*self.cells, *np.flatnonzero(self.kinds > NUMBER).tolist()}
        table = numbers.astype(object) if others else numbers
        for column in others:
            cells, kind = self.cells.get(column), int(self.kinds[column])
            for row, number in enumerate(numbers[:, column].tolist()):
                table[row, column] = as_object(*cells[int(number)] if cells else (kind, number))
        return table


@dataclass(frozen=True, eq=False)
class SparseBackground:
    """Each column's nonzero values among ``size`` rows, in rising order."""

    size: int
    n_columns: int
    columns: NDArray
    values: NDArray

    @property
    def n_differences(self) -> int:
        """In how many columns two typical rows may differ."""
        return max(1, min(self.n_columns, 2 * len(self.values) // self.size))

    def rows(self, n_rows: int) -> Matrix:
        """Rows in which every column has its quantiles once. A rare column's are all zero."""
        _, first, owner, counts = np.unique(self.columns, True, True, True)
        ranks = np.arange(len(owner)) - first[owner]
        ranks += np.where(self.values < 0, 0, self.size - counts[owner])
        start, stop = (
            np.ceil(r * n_rows / self.size - 0.5).astype(int) for r in (ranks, ranks + 1)
        )
        kept = np.repeat(np.arange(len(owner)), stop - start)
        quantiles = start[kept] + np.arange(len(kept)) - kept.searchsorted(kept)
        present, owner = np.unique(owner[kept], return_inverse=True)
        shuffles = np.random.default_rng(0).permuted(
            np.broadcast_to(np.arange(n_rows, dtype=np.int16), (len(present), n_rows)), axis=1
        )
        places = shuffles[owner, quantiles].astype(np.int32), self.columns[kept]
        return scipy.sparse.csr_matrix((self.values[kept], places), (n_rows, self.n_columns))


@dataclass(frozen=True, eq=False)
class PostponedBackground:
    """Stands for one that is made when it is first used or saved. Until then it holds some rows."""

    make: Callable[[], Background | None]

    @cached_property
    def made(self) -> Background:
        """The summary itself."""
        background = self.make()
        assert background is not None  # Only columns that are no numbers can prevent one.
        return background

    @property
    def size(self) -> int:
        return self.made.size

    @property
    def n_differences(self) -> int:
        return self.made.n_differences

    def rows(self, n_rows: int) -> NDArray:
        return self.made.rows(n_rows)


AnyBackground: TypeAlias = Background | SparseBackground | PostponedBackground


def as_object(kind: int, value: Any) -> Any:
    """The inverse of `read_cell`."""
    if not kind & (DATE | ZONED_DATE | DURATION) or value != value:
        return value
    if kind == DURATION:
        return timedelta(seconds=min(max(value, -_LONGEST), _LONGEST))
    date = _EPOCH + timedelta(seconds=min(max(value, _DATES[0]), _DATES[1]))
    return date if kind == DATE else date.replace(tzinfo=UTC)
