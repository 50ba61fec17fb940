"""Rows that resemble a table's own, on which one model can learn to imitate another.

Each begins as a row of the table, and takes some of its cells from other rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self, TypeAlias

import numpy as np
import scipy.sparse

from skmlp._base.typing import Matrix, NDArray, Table
from skmlp._model.background import as_object
from skmlp._model.predictor import Predictor, readable
from skmlp._network.inputs import Inputs
from skmlp.preprocessing import TabularPreprocessor
from skmlp.preprocessing._input.reader import TableReader
from skmlp.preprocessing._input.selection import chosen_column
from skmlp.preprocessing._layout.layout import as_csr
from skmlp.preprocessing._table_encoder import TableEncoder

_CHUNK_ROWS, _CHUNK_CELLS = 8192, 2**21
#: A row swaps up to this share of its cells, and up to the next of its tokens or sparse columns.
_SWAPPED, _SPLICED = 0.2, 0.5
#: The share of categorical cells that are left empty, which most columns take as an unknown level.
_BLANK = 0.01
#: With ``time_feature``, the share of the rows that are moved past the last time.
_LATER = 0.5

#: Makes a new row of each of some rows, and encodes them as `Predictor.pooled` does.
_Maker: TypeAlias = Callable[[NDArray, np.random.Generator], list[Matrix]]


def made_rows(
    model: Predictor, X: Table, pooled: list[Matrix], n_made: int, rng: np.random.Generator
) -> Iterator[list[Matrix]]:
    """So many rows, some at a time, in the form in which ``pooled`` has those of X."""
    (n_rows, width), is_sparse = pooled[0].shape, scipy.sparse.issparse(pooled[0])
    if is_sparse or any(type(pool) is not TabularPreprocessor for pool in model.encoding.pools):
        make = _from_encoded(model, pooled)
    else:
        make = _from_table(model, X)
    # The copies of a row lie together, so that its text is cut into tokens only once.
    own = rng.permutation(n_rows)[np.arange(n_made) * n_rows // n_made]
    size = _CHUNK_ROWS if is_sparse else int(np.clip(_CHUNK_CELLS // width, 256, _CHUNK_ROWS))
    for start in range(0, n_made, size):
        yield make(own[start : start + size], rng)


def _from_encoded(model: Predictor, pooled: list[Matrix]) -> _Maker:
    """Only a user's own preprocessor knows what it can read, so its outputs are mixed."""
    matrix = pooled[0]
    for voter in model.voters:
        matrix = readable(matrix, voter.member)

    def make(own: NDArray, rng: np.random.Generator) -> list[Matrix]:
        if any(other is not pooled[0] for other in pooled) or isinstance(matrix, Inputs):
            return [other[own] for other in pooled]  # They could not all be changed alike.
        if scipy.sparse.issparse(matrix):
            others = matrix[rng.integers(matrix.shape[0], size=len(own))]
            return [_spliced(matrix[own], others, np.arange(matrix.shape[1]), rng)] * len(pooled)
        return [np.take_along_axis(matrix, _picks(own, matrix.shape, rng), axis=0)] * len(pooled)

    return make


def _from_table(model: Predictor, X: Table) -> _Maker:
    """Raw rows are made and then encoded, so that generated features follow their columns."""
    first = model.encoding.pools[0]
    assert isinstance(first, TabularPreprocessor)
    encoder, time = first.table_encoder_, model.params.get("time_feature")
    if encoder.layout is None:
        column = None if time is None else chosen_column("time_feature", time, model.columns)
        cells = _PlainTable.of(encoder, X, column)

        def make(own: NDArray, rng: np.random.Generator) -> list[Matrix]:
            return _with_spliced_text(model.pooled(cells.mixed(own, rng), review=False), rng)

        return make

    # The indicators of a one-hot block go together.
    matrix, keys = as_csr(TableReader(X)), encoder.widened(np.arange(encoder.n_columns), 0)
    keys[encoder.layout.words] = encoder.n_columns + np.arange(len(encoder.layout.words))

    def make_sparse(own: NDArray, rng: np.random.Generator) -> list[Matrix]:
        others = matrix[rng.integers(matrix.shape[0], size=len(own))]
        return model.pooled(_spliced(matrix[own], others, keys, rng), review=False)

    return make_sparse


def _picks(own: NDArray, shape: tuple[int, ...], rng: np.random.Generator) -> NDArray:
    """For each cell of the new rows, the row that it is taken from, in a table of this shape."""
    size = len(own), shape[1]
    is_swapped = rng.random(size) < rng.uniform(0, _SWAPPED, (len(own), 1))
    return np.where(is_swapped, rng.integers(shape[0], size=size), own[:, None])


@dataclass(frozen=True, eq=False)
class _PlainTable:
    """A table as one array, whatever its container was."""

    cells: NDArray
    kinds: NDArray  # of the columns, in the words of ``feature_kinds_``
    #: The time column and then any other dates: each with its kind of cell, and as numbers.
    times: dict[int, tuple[int, NDArray]]

    @classmethod
    def of(cls, encoder: TableEncoder, X: Table, time_column: int | None) -> Self:
        table, kinds, times = encoder.reader(X), encoder.kinds_read(), {}
        dates = np.flatnonzero(kinds == "date").tolist()
        if time_column is not None:
            for column in [time_column, *(dates if time_column in dates else ())]:
                values, found = table.numbers(slice(0, table.n_rows), np.array([column]))
                times[column] = int(found[0]), values[:, 0]
        return cls(table.as_array(), kinds, times)

    def mixed(self, own: NDArray, rng: np.random.Generator) -> NDArray:
        """A table with a new row for each of some rows."""
        picks = _picks(own, self.cells.shape, rng)
        picks[:, self.kinds == "text"] = own[:, None]
        table = np.take_along_axis(self.cells, picks, axis=0)
        if table.dtype == object:
            table[(rng.random(table.shape) < _BLANK) & (self.kinds == "category")] = None
        if self.times:
            self._move_on(table, picks, rng)
        return table

    def _move_on(self, table: NDArray, picks: NDArray, rng: np.random.Generator) -> None:
        """Move some rows past the last time, by a difference of two times. All dates go along."""
        time_column, (_, times) = next(iter(self.times.items()))
        if not len(known := times[~np.isnan(times)]):
            return
        rows = np.flatnonzero(rng.random(len(table)) < _LATER)
        later = known.max() + np.abs(np.subtract(*rng.choice(known, (2, len(rows)))))
        shifts = later - times[picks[rows, time_column]]
        for column, (kind, values) in self.times.items():
            moved = (values[picks[rows, column]] + shifts).tolist()
            pairs = zip(table[rows, column], moved, strict=True)
            table[rows, column] = [_like(cell, kind, value) for cell, value in pairs]


def _like(cell: object, kind: int, value: float) -> object:
    """A number or a date from its seconds, in the time zone of a cell."""
    moved = as_object(kind, value)
    zone = cell.tzinfo if isinstance(cell, datetime) else None
    return moved.astimezone(zone) if zone and isinstance(moved, datetime) else moved


def _with_spliced_text(pooled: list[Matrix], rng: np.random.Generator) -> list[Matrix]:
    """Give each row some tokens of another in place of its own. Ids have been swapped already."""
    first = pooled[0]
    if not isinstance(first, Inputs) or all(field.kind == "id" for field in first.fields):
        return pooled
    if any(other is not first for other in pooled):
        return pooled  # They could not all be given the same text.
    is_id = np.repeat([f.kind == "id" for f in first.fields], [f.n_tokens for f in first.fields])
    others = first.tokens[rng.permutation(len(first))]
    tokens = _spliced(first.tokens, others, np.where(is_id, -1, np.arange(len(is_id))), rng)
    return [replace(first, tokens=tokens)] * len(pooled)


def _spliced(own: Matrix, others: Matrix, keys: NDArray, rng: np.random.Generator) -> Matrix:
    """Sparse rows, each with a random share of its columns from another row.

    Columns with the same key go together, and those with a negative one stay.
    """
    n_rows, parts = own.shape[0], []
    shares, steps, starts = rng.uniform(0, _SPLICED, n_rows), rng.random(n_rows), rng.random(n_rows)
    for part, is_other in (own.copy(), False), (others.copy(), True):
        rows, key = np.repeat(np.arange(n_rows), np.diff(part.indptr)), keys[part.indices]
        # Both parts must draw the same number for a cell, without a draw for each empty one.
        draws = starts[rows] + steps[rows] * key
        is_swapped = (draws - np.floor(draws) < shares[rows]) & (key >= 0)
        part.data[is_swapped != is_other] = 0
        parts.append(part)
    return parts[0] + parts[1]
