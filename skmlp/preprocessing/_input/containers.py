"""The containers that hold a table: their column labels, their rows and their columns."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse


def is_instance(value: Any, package: str, name: str) -> bool:
    """Test against a class of an optional package, without importing that package."""
    module = sys.modules.get(package)
    return module is not None and isinstance(value, getattr(module, name))


def container_of(X: Any) -> str:
    """Tell a "pandas", "polars" or "arrow" table and a "sparse" matrix from any other "array"."""
    if type(X) is np.ndarray:
        return "array"
    if is_instance(X, "pandas", "DataFrame"):
        return "pandas"
    if is_instance(X, "polars", "DataFrame"):
        return "polars"
    if is_instance(X, "pyarrow", "Table"):
        return "arrow"
    return "sparse" if sparse.issparse(X) else "array"


def is_arrow(X: Any) -> bool:
    """Whether it is any of Arrow's containers: also a column, a batch or a stream."""
    return type(X).__module__.startswith("pyarrow")


class Records:
    """A matrix with named columns, as for rows that came as dicts."""

    def __init__(self, columns: list[Any], cells: np.ndarray) -> None:
        self.columns, self.cells, self.shape = columns, cells, cells.shape

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.cells, dtype) if copy else np.asarray(self.cells, dtype)

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, key: Any) -> Any:
        return self.cells[key] if isinstance(key, tuple) else Records(self.columns, self.cells[key])


def as_table(X: Any, fitted: Mapping[str, Any] | None = None) -> Any:
    """Turn any Arrow container into an Arrow table, and dicts into `Records`. The rest passes.

    The keys of dicts have no order of their own, so they take that of the `fitted` attributes.
    """
    if type(X) is np.ndarray:
        if X.dtype.names is None or X.ndim != 1:
            return X
        return _records([{key: row[key] for key in X.dtype.names} for row in X], fitted)
    if isinstance(X, list | tuple):
        return _records(X, fitted) if X and isinstance(X[0], Mapping) else X
    if isinstance(X, Mapping) and not sparse.issparse(X):
        raise TypeError("X is a dict. Pass a data frame, or a list with a dict for each row.")
    return whole_table(X)


def _records(rows: Sequence[Any], fitted: Mapping[str, Any] | None) -> Records:
    keys: Any = rows[0].keys() if rows else ()
    for k, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise ValueError(f"Row 0 of X is a dict, but row {k} is a {type(row).__name__}.")
        if row.keys() != keys:
            raise ValueError(
                f"Rows 0 and {k} of X differ in the keys {sorted(map(str, row.keys() ^ keys))}. "
                "Give every row all keys, with None for a missing value."
            )
    names = None if fitted is None else fitted_labels(fitted)
    order = {name: k for k, name in enumerate(names or ())}
    columns = sorted(keys, key=lambda key: order.get(label_text(key), len(order)))
    cells = np.fromiter((row[key] for row in rows for key in columns), dtype=object)
    return Records(columns, cells.reshape(len(rows), len(columns)))


def whole_table(X: Any) -> Any:
    """Turn any Arrow container into a table without pandas' index. A stream is used up."""
    if not is_arrow(X):
        return X
    import pyarrow as pa

    if isinstance(X, pa.Array | pa.ChunkedArray):
        if not pa.types.is_struct(X.type):
            return X
        X = pa.Table.from_arrays(X.flatten(), [field.name for field in X.type])
    elif not isinstance(X, pa.Table):  # A batch, a stream of batches, or a data set.
        X = X.to_table() if hasattr(X, "to_table") else pa.table(X)
    index = (X.schema.pandas_metadata or {}).get("index_columns", ())
    kept = [k for k, name in enumerate(X.column_names) if name not in index]
    return X if len(kept) == X.num_columns else X.select(kept)


def header(X: Any) -> list[Any] | None:
    """Return the column labels of a table that has been through `as_table`, if it has any."""
    if (container := container_of(X)) == "pandas":
        return np.asarray(X.columns, dtype=object).tolist()
    if container == "arrow":
        return X.column_names
    return list(X.columns) if hasattr(X, "columns") and hasattr(X, "shape") else None


def fitted_labels(attributes: Mapping[str, Any]) -> list[str] | None:
    """Return the column labels that `fit` saw, as text."""
    names = attributes.get("feature_names_in_")
    return attributes.get("_column_labels") if names is None else names.tolist()


def label_text(label: Any) -> str:
    """Spell a column label, so that 2021, 2021.0 and "2021" are the same."""
    if isinstance(label, tuple):
        return f"({', '.join(map(label_text, label))})"
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def column_values(column: Any) -> np.ndarray:
    """Return any library's column as one array, of objects where NumPy has no dtype for it.

    Dates come in UTC. They never become Python's objects, which end with the year 9999.
    """
    if is_instance(column, "polars", "Series"):
        if column.dtype.is_temporal():
            return column.to_numpy()
        return np.fromiter(column.to_list(), dtype=object)
    column = getattr(column, "array", column)
    if is_instance(getattr(column, "dtype", None), "pandas", "DatetimeTZDtype"):
        return column.tz_convert(None).to_numpy()
    if hasattr(getattr(column, "dtype", None), "pyarrow_dtype"):
        column = column.__arrow_array__()
    return _arrow_values(column) if hasattr(column, "to_pylist") else np.asarray(column)


def column_objects(column: Any) -> list[Any]:
    """Return any library's column as Python's objects, whose dates have their time zone."""
    return column.to_pylist() if hasattr(column, "to_pylist") else list(column)


def _arrow_values(column: Any) -> np.ndarray:
    import pyarrow as pa

    kind = column.type
    if getattr(kind, "extension_name", "").startswith("pandas."):  # Periods and intervals.
        return np.asarray(column.to_pandas(), dtype=object)
    if pa.types.is_dictionary(kind):
        # Arrow cannot decode string views, in which polars keeps a Categorical's levels.
        is_view = str(kind.value_type) == "string_view"
        levels = pa.large_string() if is_view else kind.value_type
        return _arrow_values(column.cast(pa.dictionary(kind.index_type, levels)).cast(levels))
    if pa.types.is_time(kind):
        return np.asarray(column.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns")))
    is_time = pa.types.is_temporal(kind) and not pa.types.is_interval(kind)
    is_exact = pa.types.is_floating(kind) or (pa.types.is_integer(kind) and not column.null_count)
    if is_time or is_exact:
        return np.asarray(column)
    return np.fromiter(column.to_pylist(), dtype=object)
