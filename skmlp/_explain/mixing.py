"""The networks' inputs for rows that take some columns from one table and the rest from another.

Each table is read once, into parts whose columns have one column of X as their source. Mixing
those is far quicker than mixing tables, and only what has several sources is computed again.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from skmlp._base.typing import Matrix, NDArray, Preprocessor, Table
from skmlp._data import inputs
from skmlp._model.predictor import Predictor
from skmlp._network.inputs import Inputs, numbers_of
from skmlp.preprocessing import TabularPreprocessor
from skmlp.preprocessing._encoders import Categories, Numbers
from skmlp.preprocessing._encoders.base import Chunk
from skmlp.preprocessing._input.containers import container_of
from skmlp.preprocessing._input.reader import TableReader
from skmlp.preprocessing._layout.layout import as_csr


class Mixtures(NamedTuple):
    """Mixture m has the columns j of the row ``own[m]`` with ``keys[order[m], j] <= limit[m]``.

    Its other columns are those of the row ``other[m]`` of the other table.
    """

    keys: NDArray
    own: NDArray
    other: NDArray
    order: NDArray
    limit: NDArray

    def take(self, rows: Any) -> "Mixtures":
        """Some of them."""
        return Mixtures(self.keys, *(array[rows] for array in self[1:]))


class _Part(NamedTuple):
    own: Matrix
    other: Matrix
    sources: NDArray

    def mixed(self, mixtures: Mixtures) -> Matrix:
        keys, own_rows, other_rows, order, limit = mixtures
        own, other = self.own[own_rows], self.other[other_rows]
        if isinstance(own, np.ndarray):
            return np.where(keys[:, self.sources][order] <= limit[:, None], own, other)
        for matrix, wanted in (own, True), (other, False):
            rows = np.repeat(np.arange(len(order)), np.diff(matrix.indptr))
            taken = keys[order[rows], self.sources[matrix.indices]] <= limit[rows]
            matrix.data[taken != wanted] = 0
        return own + other

    def differences(self, own: NDArray, other: NDArray) -> tuple[NDArray, NDArray]:
        """The pairs of rows and the columns of X in which they differ, perhaps repeated."""
        pairs, columns = (self.own[own] != self.other[other]).nonzero()
        return pairs, self.sources[columns]


def _part(own: Matrix, other: Matrix, sources: NDArray | None = None) -> _Part:
    """Both matrices in the format of the other one, which does not depend on the call."""
    if scipy.sparse.issparse(other):
        own, other = scipy.sparse.csr_matrix(own), scipy.sparse.csr_matrix(other)
    elif scipy.sparse.issparse(own):
        own = own.toarray()
    return _Part(own, other, np.arange(own.shape[1]) if sources is None else sources)


class _Scaled:
    """For no preprocessor, or one that maps each column to one output."""

    def __init__(self, preprocessor: Any, dtype: np.dtype, X: Table, other: Table) -> None:
        self.parts = [_part(*(inputs.transform(preprocessor, t, dtype) for t in (X, other)))]

    def inputs(self, parts: list[Matrix]) -> Matrix:
        return parts[0]


class _Tabular:
    """For the tabular preprocessor. Generated features are made of the mixed numbers and levels."""

    def __init__(self, preprocessor: Any, dtype: np.dtype, X: Table, other: Table) -> None:
        encoder = preprocessor.table_encoder_
        tables = [encoder.reader(table) for table in (X, other)]
        own, others = (encoder.transform(table, review=table is tables[0]) for table in tables)
        self.parts = [_part(numbers_of(own), numbers_of(others), encoder.sources)]
        self.form = own if isinstance(own, Inputs) else None
        if self.form is not None:
            sizes = [field.n_tokens for field in own.fields]
            sources = encoder.token_sources.repeat(sizes)
            self.parts.append(_part(own.tokens, others.tokens, sources))
        self.joint = [(e, b) for e, b in encoder.blocks if len(e.terms()[0]) > len(e.sources)]
        if self.joint:
            found = map(encoder.find, (Numbers, Categories))
            numeric, categorical = (f[0].columns if f else np.empty(0, np.intp) for f in found)
            a, b = (encoder.read_whole(table) for table in tables)
            self.parts.append(_part(a.numbers, b.numbers, numeric))
            self.parts.append(_part(a.levels.T, b.levels.T, categorical))
            self.table = tables[0]

    def inputs(self, parts: list[Matrix]) -> Matrix:
        matrix = parts[0]
        for encoder, block in self.joint:
            rows = Chunk(self.table, slice(0, len(matrix)))
            rows.numbers, rows.levels, matrix[:, block] = parts[-2], parts[-1].T, 0
            encoder.transform(rows, matrix[:, block])
        return matrix if self.form is None else replace(self.form, numbers=matrix, tokens=parts[1])


class _Encoded:
    """For the tabular preprocessor on a table with a layout, whose own numbers are mixed."""

    def __init__(self, preprocessor: Any, dtype: np.dtype, X: Table, other: Table) -> None:
        self.encoder = preprocessor.table_encoder_
        self.parts = [_part(*(as_csr(TableReader(table)) for table in (X, other)))]

    def inputs(self, parts: list[Matrix]) -> Matrix:
        return self.encoder.transform(self.encoder.reader(parts[0]), review=False)


class _Foreign:
    """For a user's preprocessor, which gets the mixed tables themselves, in X's container."""

    def __init__(self, preprocessor: Any, dtype: np.dtype, X: Table, other: Table) -> None:
        self.preprocessor, self.dtype, self.X = preprocessor, dtype, X
        self.is_frame = container_of(X) == "pandas"
        if scipy.sparse.issparse(X) or scipy.sparse.issparse(other):
            self.parts = [_part(*(scipy.sparse.csr_matrix(t, dtype=float) for t in (X, other)))]
            return
        if not (self.is_frame or isinstance(X, np.ndarray | list | tuple)):
            raise ValueError(
                f"With the preprocessor {type(preprocessor).__name__}, explain needs X as an "
                f"array, a sparse matrix or a pandas data frame, not a {type(X).__name__}."
            )
        # Cells of any type cannot be compared, so their places are mixed in their stead.
        own, others = (np.asarray(table, dtype=object) for table in (X, other))
        self.columns = [*map(self._typed, np.vstack([own, others]).T, range(own.shape[1]))]
        places = np.arange(len(own) + len(others))[:, None].repeat(own.shape[1], axis=1)
        self.parts = [_part(places[: len(own)], places[len(own) :])]

    def _typed(self, cells: NDArray, column: int) -> Any:
        """In the dtype of X's column if that holds them all: code 7 may not be known as 7.0."""
        if not self.is_frame:
            dtype = np.asarray(self.X).dtype
            return _narrowed(cells.astype(float), dtype) if dtype.kind in "biuf" else cells
        import pandas as pd

        if zone := getattr(dtype := self.X.dtypes.iloc[column], "tz", None):
            return pd.to_datetime(cells, utc=True).tz_convert(zone).array
        typed = pd.Series(cells).infer_objects()
        if isinstance(dtype, pd.CategoricalDtype) and typed.dropna().isin(dtype.categories).all():
            return typed.astype(dtype).array
        if dtype.kind in "biuf":  # The nullable dtypes too.
            with suppress(TypeError, ValueError):
                return _narrowed(pd.to_numeric(typed), dtype).array
        return typed.array

    def inputs(self, parts: list[Matrix]) -> Matrix:
        table = parts[0]
        if isinstance(table, np.ndarray):
            columns = [cells[places] for cells, places in zip(self.columns, table.T, strict=True)]
            if self.is_frame:
                table = type(self.X)(dict(enumerate(columns))).set_axis(self.X.columns, axis=1)
            else:
                table = np.column_stack(columns)
        elif not scipy.sparse.issparse(self.X):
            table = table.toarray()
        return inputs.transform(self.preprocessor, table, self.dtype)


def _narrowed(numbers: Any, dtype: Any) -> Any:
    with np.errstate(invalid="ignore"):
        narrow = numbers.astype(dtype)
    return narrow if dtype.kind == "f" or (narrow == numbers).all() else numbers


def _reader_for(preprocessor: Preprocessor) -> type:
    if type(preprocessor) is TabularPreprocessor:
        return _Encoded if preprocessor.table_encoder_.layout else _Tabular
    return _Scaled if preprocessor is None or type(preprocessor) in inputs.BUILT_IN else _Foreign


class Mixer:
    """Two tables whose columns have been checked, as each of a model's members reads them."""

    def __init__(self, predictor: Predictor, X: Table, other: Table) -> None:
        self.voters, self.encoding, self.readers = (
            predictor.voters,
            predictor.encoding,
            dict[int, Any](),
        )
        for voter, share in zip(self.voters, self.encoding.shares, strict=True):
            if share.pool not in self.readers:
                pool = self.encoding.pools[share.pool]
                self.readers[share.pool] = _reader_for(pool)(pool, voter.dtype, X, other)
        self.parts = [part for reader in self.readers.values() for part in reader.parts]

    @property
    def width(self) -> int:
        """The values in a mixed row."""
        matrices = [m for part in self.parts for m in (part.own, part.other)]
        return sum(m.size // m.shape[0] for m in matrices) // 2 + 1

    def differences(self, own: NDArray, other: NDArray, n_columns: int) -> tuple[NDArray, NDArray]:
        """Each pair of rows with each column of X in which a network can tell them apart."""
        found = [part.differences(own, other) for part in self.parts]
        cells = np.sort(np.hstack([p.astype(np.int64) * n_columns + c for p, c in found]))
        return np.divmod(cells[np.diff(cells, prepend=-1) > 0], n_columns)

    def pooled(self, mixtures: Mixtures) -> list[Matrix]:
        """As `Predictor.pooled`."""
        pooled = {
            pool: reader.inputs([part.mixed(mixtures) for part in reader.parts])
            for pool, reader in self.readers.items()
        }
        return [pooled[share.pool] for share in self.encoding.shares]
