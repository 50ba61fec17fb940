"""Read any dense table, some rows at a time, as float64 numbers or as coded cells."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from skmlp.preprocessing._input.cells import (
    DATE,
    DURATION,
    INFINITY,
    MISSING,
    MISSING_CELL,
    MISSING_WORDS,
    NUMBER,
    TEXT,
    ZONED_DATE,
    Cell,
    UnreadableCell,
    read_cell,
    to_seconds,
)
from skmlp.preprocessing._input.column_names import column_label, column_names, table_shape
from skmlp.preprocessing._input.containers import (
    as_table,
    column_objects,
    column_values,
    container_of,
    is_instance,
)
from skmlp.preprocessing._input.date_text import DateText
from skmlp.preprocessing._input.parsers import CellParser, TagList, TextParser, Vector, plain_parser

# A chunk's float64 temporaries should stay in the processor's cache.
_CHUNK_CELLS = 2**17
# Reading column by column has a cost per column and chunk, which long chunks hide.
_COLUMNWISE_CHUNK_ROWS = 4096
# Up to this many rows, looping over cells in Python beats calling NumPy for each column.
FEW_ROWS = 4
_PLAIN_NUMBERS = {float, int, bool, type(None), np.float64, np.float32, np.int64}


class Measured(NamedTuple):
    """Part of a column whose dtype says what it holds."""

    kind: int
    values: np.ndarray


class Coded(NamedTuple):
    """Part of a column as its distinct cells: row i holds `cells[codes[i]]`."""

    cells: list[Cell]
    codes: np.ndarray


def _code(values: Iterable[Any]) -> Coded:
    seen: dict[Any, int] = {}
    codes = [seen.setdefault(v if type(v) is str else read_cell(v), len(seen)) for v in values]
    return Coded([read_cell(v) if type(v) is str else v for v in seen], np.array(codes, np.intp))


def _read_numpy(column: np.ndarray, rows: slice, coded: bool) -> Measured | Coded:
    """Read some rows. Here and below, the flag asks for `Coded`, which keeps long integers."""
    part = column[rows]
    kind = part.dtype.kind
    if coded and kind in "biufmM":
        distinct, codes = np.unique(part, return_inverse=True)
        return Coded([read_cell(value) for value in distinct], codes)
    if kind in "biuf":
        return Measured(NUMBER, part)
    if kind in "mM":
        return Measured(DATE if kind == "M" else DURATION, to_seconds(part))
    values = part.tolist()
    if not coded and set(map(type, values)) <= _PLAIN_NUMBERS:
        with suppress(OverflowError):  # reading cell by cell then reports it
            return Measured(NUMBER, part.astype(np.float64))
    return _code(values)


def _read_values(part: Any, coded: bool, *, zoned: bool = False) -> Measured | Coded:
    """Read part of another library's column through NumPy, which forgets time zones."""
    read = _read_numpy(column_values(part), slice(None), coded)
    if not zoned:
        return read
    if isinstance(read, Measured):
        return read._replace(kind=ZONED_DATE)
    return read._replace(cells=[(kind and ZONED_DATE, value) for kind, value in read.cells])


def _read_arrow(column: Any, rows: slice, coded: bool) -> Measured | Coded:
    kind = getattr(column.type, "value_type", None) if hasattr(column.type, "ordered") else None
    return _read_values(column[rows], coded, zoned=bool(getattr(kind or column.type, "tz", None)))


def _read_pandas(column: Any, rows: slice, coded: bool) -> Measured | Coded:
    """Read an extension array: nullable, Arrow, string, categorical or with a time zone."""
    part = column[rows]
    if not coded and part.dtype.kind in "biuf":
        return Measured(NUMBER, part.to_numpy(dtype=np.float64, na_value=np.nan))
    if is_instance(part.dtype, "pandas", "DatetimeTZDtype"):
        return _read_values(part, coded, zoned=True)
    if hasattr(part.dtype, "pyarrow_dtype"):
        return _read_arrow(part.__arrow_array__(), slice(None), coded)
    codes, distinct = part.factorize()
    if hasattr(distinct, "categories"):  # Its own conversion would go through all of them.
        distinct = distinct.categories.take(distinct.codes)
    return Coded(
        [*map(read_cell, distinct.astype(object)), MISSING_CELL], codes
    )  # missing is code -1


def _read_polars(column: Any, rows: slice, coded: bool) -> Measured | Coded:
    import polars as pl

    part, dtype = column[rows], column.dtype
    if not coded and (dtype.is_integer() or dtype.is_float() or dtype == pl.Boolean):
        return Measured(NUMBER, part.cast(pl.Float64).to_numpy())
    return _read_values(part, coded, zoned=bool(getattr(dtype, "time_zone", None)))


def _as_array(X: Any) -> np.ndarray:
    try:
        array = np.asarray(X)
    except ValueError:  # Some cells are lists.
        return np.asarray(X, dtype=object)
    if array.dtype.kind in "US" and not isinstance(X, np.ndarray):
        # NumPy turns the numbers of a mixed list into text.
        return np.asarray(X, dtype=object)
    if isinstance(X, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(X), np.array(None), array)
    return array


def _suits_python(X: Any) -> bool:
    """Whether Python's dates can hold a polars frame's, to the nanosecond and in any zone."""
    for column, dtype in enumerate(X.dtypes):
        if getattr(dtype, "time_unit", "") == "ns":
            return False
        if str(dtype).startswith("Date"):
            years = X.to_series(column).to_numpy().astype("M8[Y]")
            if ((years <= np.datetime64("0001")) | (years >= np.datetime64("9999"))).any():
                return False
    return True


def _quick_matrix(X: Any, container: str) -> np.ndarray | None:
    """Fetch a small frame in one call, if that loses nothing. Fetching columns is far slower."""
    if container == "polars":
        if len(X) > FEW_ROWS or not _suits_python(X):
            return None
        cells = (cell for row in X.rows() for cell in row)
        return np.fromiter(cells, dtype=object).reshape(X.shape)
    if container == "arrow":
        return None
    if len(X) == 1:
        try:
            matrix = np.asarray(X.iloc[0].array)[np.newaxis]
        except (ValueError, OverflowError, NotImplementedError):
            return None  # Some dates fit no common dtype, or no object.
    elif X.size <= _CHUNK_CELLS and all(
        isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in set(X.dtypes.tolist())
    ):
        matrix = X.to_numpy()
    else:
        return None
    # pandas has found a common dtype, in which a long integer may have lost digits.
    is_rounded = matrix.dtype == np.float64 and np.count_nonzero(np.abs(matrix) >= 2.0**53)
    return None if is_rounded else matrix


class TableReader:
    """One interface to arrays, lists, sparse matrices and pandas, polars or Arrow frames.

    Nothing is copied beyond the rows that are asked for. If text turns up in a column that had
    other `fitted_kinds`, the column gets their plain parser.
    """

    #: A CSR matrix of words that goes with the rows; see `_layout`.
    words: Any = None

    def __init__(
        self,
        X: Any,
        parsers: Mapping[int, CellParser] | None = None,
        fitted_kinds: Mapping[int, int] | None = None,
        *,
        allow_no_rows: bool = False,
    ) -> None:
        self.source = X = as_table(X)
        self.parsers, self._fitted_kinds = parsers or {}, fitted_kinds or {}
        self._matrix: Any = None
        self._readers: list[partial[Measured | Coded]] = []
        self.container = container = container_of(X)
        shape = table_shape(X)
        self.n_rows, self.n_columns = shape
        if self.n_columns == 0 or (self.n_rows == 0 and not allow_no_rows):
            what = "feature" if self.n_columns == 0 else "sample"
            raise ValueError(
                f"Found array with 0 {what}(s) (shape={shape}) while a minimum of 1 is required."
            )
        if container in ("pandas", "polars", "arrow"):
            self._matrix = _quick_matrix(X, container)
        else:
            self._matrix = X.tocsr() if container == "sparse" else _as_array(X)
        if self._matrix is None and container == "pandas":
            self._readers = [
                partial(_read_numpy, column.to_numpy())
                if isinstance(column.dtype, np.dtype)
                else partial(_read_pandas, column.array)
                for _, column in X.items()
            ]
        elif container == "arrow":
            self._readers = [partial(_read_arrow, column) for column in X.columns]
        elif self._matrix is None:
            self._readers = [partial(_read_polars, column) for column in X.get_columns()]
        dtype_kind = "" if self._matrix is None else self._matrix.dtype.kind
        self.all_numbers = dtype_kind in ("b", "i", "u", "f")
        self._few_objects = dtype_kind == "O" and self.n_rows <= FEW_ROWS
        #: A dict here keeps what has been read, for a table that is read several times.
        self.memory: dict[Any, Any] | None = None
        #: By column, the rows of each text that its parser could not read, and left missing.
        self.strays: defaultdict[int, Counter[str]] = defaultdict(Counter)

    def error(self, column: int, problem: object) -> ValueError:
        """Make an error that starts with the column's name."""
        return ValueError(f"{column_label(column_names(self.source), column)} {problem}")

    def values(self, rows: slice, column: int) -> np.ndarray:
        """Return part of a column as it is, whatever its parser."""
        if self._matrix is None:
            return column_values(self._readers[column].args[0][rows])
        return self._dense(rows)[:, column]

    def as_array(self) -> np.ndarray:
        """Return all cells as they are, in an array of objects unless all are numbers."""
        if self.all_numbers:
            return self._dense(slice(None))
        columns = [r.args[0] for r in self._readers] or list(self._dense(slice(None)).T)
        if not all(isinstance(c, np.ndarray) and c.dtype.kind == "f" for c in columns):
            columns = [np.fromiter(column_objects(column), object) for column in columns]
        return np.column_stack(columns)

    def holds_objects(self, column: int) -> bool:
        """Whether a column's dtype lets each cell have a type of its own."""
        source = self._readers[column].args[0] if self._matrix is None else self._matrix
        return isinstance(source, np.ndarray) and source.dtype == object

    def utc_offsets(self, rows: slice, column: int, parser: DateText) -> np.ndarray:
        """Return how many seconds each date's clock is ahead of UTC, or NaN if it has no zone."""
        if self._matrix is None:
            values = column_objects(self._readers[column].args[0][rows])
        else:
            values = self._dense(rows)[:, column].tolist()
        offsets = np.full(len(values), np.nan)
        for row, value in enumerate(values):
            date = parser.parse(value.strip()) if isinstance(value, str) else value
            if isinstance(date, datetime) and date.tzinfo:
                offsets[row] = (date.utcoffset() or timedelta()).total_seconds()
        return offsets

    def declared_categorical(self) -> np.ndarray:
        """Tell which columns have a categorical dtype."""
        X = self.source
        if self.container == "arrow":
            dtypes = X.schema.types
        else:
            dtypes = getattr(X, "dtypes", [None] * self.n_columns)
        prefixes = ("category", "dictionary", "Categorical", "Enum")
        return np.array([str(dtype).startswith(prefixes) for dtype in dtypes])

    def chunks(self, width: int) -> Iterator[slice]:
        """Cut the rows into chunks that suit work on `width` columns."""
        size = max(_CHUNK_CELLS // max(width, 1), 16)
        if not self.all_numbers:
            size = max(size, _COLUMNWISE_CHUNK_ROWS)
        for start in range(0, self.n_rows, size):
            yield slice(start, min(start + size, self.n_rows))

    def numbers(self, rows: slice, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Read some columns, given in rising order, as numbers.

        Returns a float64 matrix with NaN for missing values and text, and each column's kinds.
        Without a `memory`, they are the caller's own.
        """
        if self.all_numbers:
            part = self._dense(rows)
            part = part if len(columns) == self.n_columns else part[:, columns]
            values, kinds = part.astype(np.float64), np.full(len(columns), NUMBER)
        else:
            read = self._numbers_by_cell if self.few_rows else self._numbers_by_column
            values, kinds = self._once(rows, columns.tobytes(), lambda: read(rows, columns))
        if not np.isfinite(values).all():
            for k in (kinds & TEXT).nonzero()[0]:
                if parser := plain_parser(self._fitted_kinds.get(int(columns[k]), MISSING)):
                    self.parsers = {**self.parsers, int(columns[k]): parser}
                    vars(self).pop("few_rows", None)
                    values[:, [k]], kinds[[k]] = self._numbers_by_column(rows, columns[[k]])
            infinite = np.isinf(values).any(axis=0)
            if infinite.any():
                raise self.error(columns[infinite.argmax()], INFINITY)
            kinds[np.isnan(values).all(axis=0)] &= TEXT
        return values, kinds

    def coded(self, rows: slice, column: int) -> Coded:
        """Read one column as its distinct cells."""
        part = self._once(rows, column, lambda: self._read(rows, column, coded=True))
        assert isinstance(part, Coded)
        return part

    def _once(self, rows: slice, what: Any, read: Callable[[], Any]) -> Any:
        if self.memory is None:
            return read()
        if (key := (rows.start, rows.stop, what)) not in self.memory:
            self.memory[key] = read()
        return self.memory[key]

    @cached_property
    def few_rows(self) -> list[list[Any]] | None:
        """The parsed cells of a table that is quickest to read cell by cell."""
        if not (self._few_objects or (self.all_numbers and self.n_rows <= FEW_ROWS)):
            return None
        rows = self._dense(slice(None)).tolist()
        try:
            for column, parser in self.parsers.items():
                for row in rows:
                    if isinstance(parser, TagList | Vector):
                        row[column] = parser(row[column])
                    elif isinstance(text := row[column], str | bytes):
                        row[column] = parser.parse(text.strip()) if type(text) is str else None
                        if row[column] is None:
                            return None  # Reading by column knows what to do with it.
        except UnreadableCell as problem:
            raise self.error(column, problem) from None
        return rows

    def _dense(self, rows: slice) -> np.ndarray:
        part = self._matrix[rows]
        return part if isinstance(part, np.ndarray) else part.toarray()

    def _read(self, rows: slice, column: int, *, coded: bool) -> Measured | Coded:
        parser = self.parsers.get(column)
        try:
            if isinstance(parser, Vector) and not parser.has_tags:
                return Coded([MISSING_CELL], np.zeros(rows.stop - rows.start, np.intp))
            if isinstance(parser, TagList | Vector):
                return _code(map(parser, self.values(rows, column).tolist()))
            if self._matrix is None:
                part = self._readers[column](rows, coded)
            else:
                part = _read_numpy(self._dense(rows)[:, column], slice(None), coded)
            if parser and isinstance(part, Coded):
                return self._parsed(part, column, parser, coded=coded)
            return part
        except UnreadableCell as problem:
            raise self.error(column, problem) from None

    def _parsed(self, part: Coded, column: int, parser: TextParser, *, coded: bool) -> Coded:
        """Text that the parser cannot read is missing, unless it is read as a level."""
        cells = [read_cell(parser.parse(c[1])) if c[0] == TEXT else c for c in part.cells]
        unread = [
            k for k, cell in enumerate(cells) if cell is MISSING_CELL and part.cells[k][0] == TEXT
        ]
        strays = [k for k in unread if not MISSING_WORDS.fullmatch(part.cells[k][1])]
        if strays and not coded:
            n_rows = np.bincount(part.codes % len(cells), minlength=len(cells))
            for k in strays:
                self.strays[column][part.cells[k][1]] += int(n_rows[k])
        elif parser.has_levels:
            for k in strays:
                cells[k] = part.cells[k]
        return part._replace(cells=cells)

    def _numbers_by_cell(self, rows: slice, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, kinds = [], [MISSING] * len(columns)
        try:
            for row in (self.few_rows or [])[rows]:
                for position, column in enumerate(columns.tolist()):
                    kind, value = read_cell(row[column])
                    kinds[position] |= kind
                    values.append(math.nan if kind == TEXT else value)
        except UnreadableCell as problem:
            raise self.error(column, problem) from None
        shape = rows.stop - rows.start, len(columns)
        return np.array(values, np.float64).reshape(shape), np.array(kinds, np.intp)

    def _numbers_by_column(self, rows: slice, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = np.empty((rows.stop - rows.start, len(columns)), order="F")
        kinds = np.zeros(len(columns), np.intp)
        for position, column in enumerate(columns.tolist()):
            part = self._read(rows, column, coded=False)
            if isinstance(part, Measured):
                kinds[position], values[:, position] = part
            else:
                kinds[position] = sum({kind for kind, _ in part.cells})
                distinct = [math.nan if kind == TEXT else value for kind, value in part.cells]
                values[:, position] = np.array(distinct, np.float64)[part.codes]
        return values, kinds
