"""From a user's table to the one matrix that an engine reads."""

from collections.abc import Iterator, Mapping
from copy import copy
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.sparse
import sklearn
from sklearn.utils import check_array
from sklearn.utils.validation import has_fit_parameter

from skmlp._base.typing import Matrix, NDArray, Preprocessor, Table, Transformer
from skmlp._network.inputs import Inputs
from skmlp.preprocessing import AffineScaler, TabularPreprocessor
from skmlp.preprocessing._base import transform_checked
from skmlp.preprocessing._input.column_names import (
    check_columns,
    column_label,
    column_names,
    record_columns,
)
from skmlp.preprocessing._input.containers import as_table, whole_table
from skmlp.preprocessing._input.indexing import take_column, take_rows

BUILT_IN = (TabularPreprocessor, AffineScaler)
_CHECKED_CELLS = 2**18


def is_float32(X: Table) -> bool:
    """Whether every column of an array or a data frame is float32."""
    if hasattr(X, "dtype"):
        return X.dtype == np.float32
    return {str(dtype).lower() for dtype in getattr(X, "dtypes", ())} == {"float32"}


def is_temporal(dtype: Any) -> bool:
    """Whether a dtype of NumPy, pandas or polars is one of dates, times or durations."""
    return str(dtype).lower().startswith(("date", "time", "duration", "period"))


def indexable(X: Table) -> Table:
    """X in a form whose rows can be counted and taken, without copying an array."""
    if scipy.sparse.issparse(X):
        _refuse_damaged(X)
        return X.tocsr()
    X = whole_table(X)
    if isinstance(X, list | tuple) or hasattr(X, "shape") or not hasattr(X, "__array__"):
        return X
    return np.asarray(X)


def read_table(X: Table, preprocessor: Any, columns: Mapping[str, Any]) -> Table:
    """`indexable`, and dicts as a table with the ``columns`` that are known so far, if any.

    A user's transformer gets dicts as they are, since it may be a ``DictVectorizer``.
    """
    if preprocessor is None or isinstance(preprocessor, (str, *BUILT_IN)):
        return indexable(as_table(X, columns))
    if "n_features_in_" in columns and isinstance(X, list) and X and isinstance(X[0], Mapping):
        raise TypeError("The preprocessor was fitted on a table. Pass pandas.DataFrame(X).")
    return indexable(X)


def _refuse_damaged(X: Any) -> None:
    """SciPy's own routines trust the indices of a sparse matrix, and crash on wrong ones."""
    try:
        if X.format == "coo" and X.ndim == 2:
            type(X)((X.data, (X.row, X.col)), X.shape)  # The constructor checks them.
        elif X.format in ("csr", "csc"):
            copy(X).check_format()  # It may tidy the matrix, which is the user's.
            if (np.diff(X.indptr) < 0).any():  # It skips this where the last pointer is 0.
                raise ValueError("indptr must not decrease")
    except ValueError as error:
        raise ValueError(f"The sparse matrix is damaged: {error}.") from None


def columns_of(X: Table, preprocessor: Preprocessor) -> dict[str, Any]:
    """The attributes that describe X's columns. A user's transformer may take a plain list too."""
    model = SimpleNamespace()
    ours = preprocessor is None or type(preprocessor) in BUILT_IN
    if ours or len(X.shape if hasattr(X, "shape") else np.asarray(X, dtype=object).shape) != 1:
        record_columns(model, X)
    return vars(model)


def check_columns_of(X: Table, columns: dict[str, Any], owner: str) -> None:
    """Warn or raise, in the name of an estimator's class, unless X has these columns."""
    if columns:
        check_columns(SimpleNamespace(**columns), X, owner)


def n_rows_of(X: Table) -> int:
    """The length of a table or of a column."""
    return X.shape[0] if hasattr(X, "shape") else len(X)


def as_matrix(X: Table, dtype: np.dtype, source: str = "X") -> Matrix:
    """A finite C-ordered or CSR matrix; X itself if it is one already."""
    if isinstance(X, Inputs):
        as_matrix(X.numbers, dtype, source)
        return X
    matrix = X
    ready = type(X) is np.ndarray and X.dtype == dtype and X.ndim == 2 and X.size
    if not (ready and X.flags.c_contiguous and X.flags.aligned):
        if isinstance(X, np.ma.MaskedArray):
            X = np.ma.filled(X.astype(np.float64), np.nan)
        _refuse_columns_that_are_not_numbers(X, source)
        with np.errstate(over="ignore"):  # What overflows is reported below, with its column.
            matrix = check_array(
                X, accept_sparse="csr", dtype=dtype, order="C", ensure_all_finite=False
            )
        if isinstance(matrix, np.ndarray) and not matrix.flags.aligned:
            matrix = matrix.copy()
    _refuse_non_finite(matrix, X, source)
    return matrix


def _refuse_columns_that_are_not_numbers(X: Table, source: str) -> None:
    """Name the column, where scikit-learn would name only a value or cast a date in silence."""
    dates = isinstance(X, np.ndarray) and X.dtype.kind in "mM"
    for j, dtype in enumerate([X.dtype] if dates else getattr(X, "dtypes", ())):
        name = str(dtype).lower()
        if is_temporal(dtype) or (
            name.startswith(("str", "object", "cat", "enum", "large_string"))
            and not _holds_numbers(take_column(X, j))
        ):
            raise ValueError(
                f"{column_label(column_names(X), j)} of {source} has dtype {dtype}, but the "
                "network needs numbers. Convert it, or use preprocessor='tabular'."
            )


def _holds_numbers(column: Any) -> bool:
    try:
        np.asarray(column).astype(np.float64)
    except (TypeError, ValueError):
        return False
    return True


def _refuse_non_finite(matrix: Matrix, X: Table, source: str) -> None:
    dense = isinstance(matrix, np.ndarray)
    values = matrix.reshape(-1) if dense else matrix.data
    for start in range(0, len(values), _CHECKED_CELLS):
        finite = np.isfinite(values[start : start + _CHECKED_CELLS])
        if np.count_nonzero(finite) < len(finite):
            cell = start + int(finite.argmin())
            column = cell % matrix.shape[1] if dense else matrix.indices[cell]
            found = (
                "NaN. Fill it in, or use preprocessor='tabular'"
                if np.isnan(values[cell])
                else f"infinity or a value too large for {matrix.dtype}"
            )
            raise ValueError(
                f"{column_label(column_names(X), column)} of {source} contains {found}."
            )


def fit_transform(transformer: Transformer, X: Table, y: Any, weights: NDArray | None) -> Any:
    """Fit a transformer, with the weights if it takes them, and return the training rows."""
    weighted = weights is not None and has_fit_parameter(transformer, "sample_weight")
    extra = {"sample_weight": weights} if weighted else {}
    built_in = type(transformer) in BUILT_IN
    with sklearn.config_context(transform_output="default" if built_in else None):
        if hasattr(transformer, "fit_transform"):
            return transformer.fit_transform(X, y, **extra)
        return transformer.fit(X, y, **extra).transform(X)


def transform(preprocessor: Preprocessor, X: Table, dtype: np.dtype, source: str = "X") -> Matrix:
    """The network's inputs for a table whose columns have been checked."""
    if preprocessor is None:
        return as_matrix(X, dtype, source)
    if type(preprocessor) is TabularPreprocessor or type(preprocessor) is AffineScaler:
        return transform_checked(preprocessor, X)
    return as_matrix(preprocessor.transform(X), dtype, "the preprocessor's output")


def chunks(X: Table, n_rows: int, size: int) -> Iterator[tuple[slice, Table]]:
    """A table in pieces of at most ``size`` rows."""
    for start in range(0, max(n_rows, 1), size):  # An empty table passes, to be refused by name.
        rows = slice(start, min(start + size, n_rows))
        yield rows, X if n_rows <= size else take_rows(X, rows)
