"""A table's shape and column names, and the check that they are those seen by `fit`."""

import sys
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np


def is_instance(value: Any, package: str, name: str) -> bool:
    """Test against a class of an optional package, without importing that package."""
    module = sys.modules.get(package)
    return module is not None and isinstance(value, getattr(module, name))


def table_shape(X: Any) -> tuple[int, int]:
    """Return the numbers of rows and columns, refusing what is not a table."""
    if hasattr(X, "shape"):
        shape = X.shape
    elif is_instance(X, "polars", "LazyFrame"):
        raise TypeError("X is a polars LazyFrame. Pass X.collect() instead.")
    else:
        shape = np.asarray(X, dtype=object).shape
    if len(shape) < 2:
        raise ValueError(
            f"Expected a 2D table with rows of equal length, got shape {shape} instead. Reshape "
            "your data using array.reshape(-1, 1) if it has a single feature, or "
            "array.reshape(1, -1) if it is a single sample."
        )
    if len(shape) > 2:
        raise ValueError(f"Expected a 2D table, got an array with dim {len(shape)} instead.")
    return shape


def _header(X: Any) -> list[Any] | None:
    if is_instance(X, "pandas", "DataFrame"):
        return np.asarray(X.columns, dtype=object).tolist()
    if is_instance(X, "polars", "DataFrame"):
        return X.columns
    if is_instance(X, "pyarrow", "Table"):
        return X.column_names
    return None


def column_names(X: Any) -> np.ndarray | None:
    """Return a data frame's column names as an object array, or None if they are not strings."""
    header = _header(X)
    if not header or not any(isinstance(name, str) for name in header):
        return None
    if not all(isinstance(name, str) for name in header):
        types = sorted({type(name).__qualname__ for name in header})
        raise TypeError(
            "Feature names are only supported if all input features have string names, but your "
            f"input has {types} as column name types. Convert them all to strings, for example "
            "with X.columns = X.columns.astype(str)."
        )
    return np.array([str(name) for name in header], dtype=object)


def column_label(names: Sequence[str] | np.ndarray | None, column: int) -> str:
    """Name a column at the start of a message."""
    return f"Column {column}" if names is None else f"Column {names[column]!r}"


def set_columns(estimator: Any, n_columns: int, names: np.ndarray | None) -> None:
    """Set `n_features_in_`, and set or delete `feature_names_in_`."""
    estimator.n_features_in_ = n_columns
    if names is None:
        vars(estimator).pop("feature_names_in_", None)
    else:
        estimator.feature_names_in_ = names


def record_columns(estimator: Any, X: Any) -> None:
    """Remember X's columns on the estimator that is being fitted."""
    set_columns(estimator, table_shape(X)[1], column_names(X))


def check_columns(estimator: Any, X: Any, owner: str = "") -> None:
    """Warn or raise, in scikit-learn's words, unless X has the columns that `fit` saw.

    `validate_data` would do, but it costs more than a one-row prediction, and before
    scikit-learn 1.9 it does not see the names of a polars frame.
    """
    fitted = getattr(estimator, "feature_names_in_", None)
    if fitted is not None and _header(X) == fitted.tolist():
        return
    owner = owner or type(estimator).__name__
    names = column_names(X)
    if fitted is not None and names is not None:
        raise ValueError(_describe_mismatch(set(fitted), set(names)))
    if fitted is not None:
        message = f"X does not have valid feature names, but {owner} was fitted with feature names"
        warnings.warn(message, UserWarning, stacklevel=3)
    elif names is not None:
        message = f"X has feature names, but {owner} was fitted without feature names"
        warnings.warn(message, UserWarning, stacklevel=3)
    n_columns = table_shape(X)[1]
    if n_columns != estimator.n_features_in_:
        raise ValueError(
            f"X has {n_columns} features, but {owner} is expecting "
            f"{estimator.n_features_in_} features as input."
        )


def _describe_mismatch(fitted: set[str], given: set[str]) -> str:
    lines = ["The feature names should match those that were passed during fit."]
    for title, names in [
        ("Feature names unseen at fit time:", sorted(given - fitted)),
        ("Feature names seen at fit time, yet now missing:", sorted(fitted - given)),
    ]:
        if names:
            shown = names if len(names) <= 5 else [*names[:5], "..."]
            lines += [title, *(f"- {name}" for name in shown)]
    if fitted == given:
        lines.append("Feature names must be in the same order as they were in fit.")
    return "\n".join(lines) + "\n"
