"""Rows and columns of any container, by position and in the container's own kind."""

import sys
from typing import Any

from skmlp._base.typing import NDArray, Table
from skmlp.preprocessing._input.containers import is_arrow


def take_rows(X: Table, rows: NDArray | slice) -> Table:
    """Some rows of a table or of a column: a slice, or an array of positions."""
    if isinstance(rows, slice):
        return X.iloc[rows] if hasattr(X, "iloc") else X[rows]
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    if hasattr(X, "iloc"):
        return _pandas_without_views(X).take(rows)
    return _arrow_without_views(X).take(rows) if is_arrow(X) else X[rows]


def take_column(X: Table, position: int) -> Any:
    """One column of a dense table."""
    if hasattr(X, "iloc"):
        return X.iloc[:, position]
    return X.column(position) if is_arrow(X) else X[:, position]


def _plain_type(kind: Any) -> Any:
    """Arrow cannot take rows of its view types, so their plain twins stand in."""
    twin = {"string_view": "large_string", "binary_view": "large_binary"}.get(str(kind))
    return kind if twin is None else sys.modules["pyarrow"].type_for_alias(twin)


def _arrow_without_views(X: Table) -> Table:
    if not hasattr(X, "schema"):
        return X.cast(_plain_type(X.type))
    for position, field in enumerate(X.schema):
        if (plain := _plain_type(field.type)) != field.type:
            X = X.set_column(position, field.with_type(plain), X.column(position).cast(plain))
    return X


def _pandas_without_views(X: Table) -> Table:
    if X.ndim == 1:
        if not str(X.dtype).endswith("_view[pyarrow]"):
            return X
        cells = _arrow_without_views(sys.modules["pyarrow"].array(X))
        return type(X)(cells, X.index, type(X.dtype)(cells.type), X.name)
    for position, dtype in enumerate(X.dtypes):
        if str(getattr(dtype, "pyarrow_dtype", "")).endswith("_view"):
            X = X.copy(deep=False)
            X.isetitem(position, _pandas_without_views(X.iloc[:, position]).array)
    return X
