"""Tables that have been encoded already: one-hot blocks and bags of words beside numbers.

The encoders get such a table in the form that it came from, with one column for each block.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from skmlp._base.plain import saved_as
from skmlp._base.typing import Matrix, NDArray
from skmlp._network.inputs import as_dense
from skmlp.preprocessing._input.cells import NUMBER, describe_kinds
from skmlp.preprocessing._input.column_names import column_names
from skmlp.preprocessing._input.containers import Records
from skmlp.preprocessing._input.reader import TableReader
from skmlp.preprocessing._sparse import divide_columns, read_sparse


@saved_as("layout")
@dataclass(frozen=True, eq=False)
class Layout:
    """What each column of X is.

    The narrow table has the ``numbers``, and then a category for each block. Its level is the
    position in X of the indicator that is on: the last if there are several, and −1 if none is.
    """

    numbers: NDArray
    indicators: NDArray
    blocks: NDArray  # for each indicator, numbered from 0
    thresholds: NDArray  # above which each indicator is on
    words: NDArray
    word_scales: NDArray

    @cached_property
    def origins(self) -> NDArray:
        """For each column of the narrow table, the first column of X that it comes from."""
        first = np.unique(self.blocks, return_index=True)[1]
        return np.append(self.numbers, self.indicators[first])

    @property
    def is_bag_of_words(self) -> bool:
        """Whether there are only words. Those need no narrow table: they stay a sparse one."""
        return not len(self.origins)

    @property
    def is_block(self) -> NDArray:
        """Which columns of the narrow table are categories."""
        return np.arange(len(self.origins)) >= len(self.numbers)

    def place_of(self, column: int | None) -> int | None:
        """Where the narrow table has one of the ``numbers``."""
        return None if column is None else int(self.numbers.searchsorted(column))

    def widened(self, of_narrow: NDArray, of_words: object) -> NDArray:
        """A value for each column of X, from one for each column of the narrow table."""
        values = np.empty(
            len(self.numbers) + len(self.indicators) + len(self.words), of_narrow.dtype
        )
        values[self.numbers] = of_narrow[: len(self.numbers)]
        values[self.indicators] = of_narrow[len(self.numbers) + self.blocks]
        values[self.words] = of_words
        return values

    def narrow(self, table: TableReader) -> TableReader:
        """Read the narrow table, and the words beside it."""
        cells = np.full((table.n_rows, len(self.origins)), -1.0)
        numbers, levels = cells[:, : len(self.numbers)], cells[:, len(self.numbers) :]
        words = []
        for span, values in numeric_chunks(table):
            numbers[span] = as_dense(values[:, self.numbers])
            rows, places = self._indicators_on(values[:, self.indicators])
            np.maximum.at(levels[span], (rows, self.blocks[places]), self.indicators[places])
            if len(self.words):
                words.append(sparse.csr_matrix(values[:, self.words]))
        names = column_names(table.source)
        labels = [f"x{j}" if names is None else names[j] for j in self.origins.tolist()]
        narrow = TableReader(Records(labels, cells), allow_no_rows=True)
        if words:
            narrow.words = divide_columns(sparse.vstack(words, "csr"), self.word_scales, "float32")
        return narrow

    def _indicators_on(self, values: Matrix) -> tuple[NDArray, NDArray]:
        if not sparse.issparse(values):
            return (values > self.thresholds).nonzero()
        entries = values.tocoo()
        is_on = entries.data > self.thresholds[entries.col]
        return entries.row[is_on], entries.col[is_on]


def numeric_chunks(table: TableReader) -> Iterator[tuple[slice, Matrix]]:
    """The rows of a table of numbers: all at once if it is sparse, and else a few at a time."""
    if sparse.issparse(table.source):
        yield slice(0, table.n_rows), read_sparse(table)
        return
    for span in table.chunks(table.n_columns):
        values, kinds = table.numbers(span, np.arange(table.n_columns))
        for column in np.flatnonzero(kinds & ~NUMBER).tolist():
            found = describe_kinds(kinds[column] & ~NUMBER)
            raise table.error(column, f"held numbers during fit, but now holds {found}.")
        yield span, values


def as_csr(table: TableReader) -> Matrix:
    """A whole table of numbers."""
    parts = [sparse.csr_matrix(values, dtype=np.float64) for _, values in numeric_chunks(table)]
    return parts[0] if len(parts) == 1 else sparse.vstack(parts, "csr")
