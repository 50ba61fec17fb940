"""A table's shape and column names, and the check that they are those seen by `fit`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skmlp._base.warn import warn
from skmlp.preprocessing._input.containers import fitted_labels, header, is_instance, label_text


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


def require_rows(X: Any) -> None:
    """Refuse an empty table, in scikit-learn's words."""
    if table_shape(X)[0] == 0:
        raise ValueError("Found array with 0 sample(s) while a minimum of 1 is required.")


def column_names(X: Any) -> np.ndarray | None:
    """Return a data frame's column names as an object array, or None if they are not strings."""
    labels = header(X)
    if not labels or not any(isinstance(name, str) for name in labels):
        return None
    if not all(isinstance(name, str) for name in labels):
        types = sorted({type(name).__qualname__ for name in labels})
        raise TypeError(
            "Feature names are only supported if all input features have string names, but your "
            f"input has {types} as column name types. Convert them all to strings, for example "
            "with X.columns = X.columns.astype(str)."
        )
    return np.array([str(name) for name in labels], dtype=object)


def column_label(names: Sequence[str] | np.ndarray | None, column: int) -> str:
    """Name a column at the start of a message."""
    return f"Column {column}" if names is None else f"Column {names[column]!r}"


def other_labels(X: Any) -> list[str] | None:
    """Spell the column labels of a frame whose labels are not strings, such as years or tuples."""
    labels = header(X)
    return None if not labels or isinstance(labels[0], str) else [*map(label_text, labels)]


def set_columns(
    estimator: Any, n_columns: int, names: np.ndarray | None, labels: list[str] | None
) -> None:
    """Set `n_features_in_`, and set or delete `feature_names_in_` and the other labels."""
    estimator.n_features_in_ = n_columns
    for attribute, value in ("feature_names_in_", names), ("_column_labels", labels):
        if value is None:
            vars(estimator).pop(attribute, None)
        else:
            setattr(estimator, attribute, value)


def record_columns(estimator: Any, X: Any) -> None:
    """Remember X's columns on the estimator that is being fitted."""
    set_columns(estimator, table_shape(X)[1], column_names(X), other_labels(X))


def check_columns(estimator: Any, X: Any, owner: str = "") -> None:
    """Warn or raise, in scikit-learn's words, unless X has the columns that `fit` saw.

    `validate_data` would do, but it costs more than a one-row prediction, it ignores labels that
    are not strings, and before scikit-learn 1.9 it does not see the names of a polars frame.
    """
    fitted, given = fitted_labels(vars(estimator)), header(X)
    if given == fitted and given is not None:
        return
    owner, n_columns = owner or type(estimator).__name__, table_shape(X)[1]
    had_names, has_names = "feature_names_in_" in vars(estimator), column_names(X) is not None
    if fitted is not None and given is not None:
        given = [*map(label_text, given)]
        if given == fitted:
            return
        # pandas labels the columns of an array by position, and such labels say nothing.
        positions = [*map(str, range(len(given)))], [*map(str, range(len(fitted)))]
        both_named = (had_names or fitted != positions[1]) and (has_names or given != positions[0])
        if both_named or set(given) == set(fitted):
            raise ValueError(_describe_mismatch(set(fitted), set(given)))
    if n_columns != estimator.n_features_in_:
        raise ValueError(
            f"X has {n_columns} features, but {owner} is expecting "
            f"{estimator.n_features_in_} features as input."
        )
    if had_names:
        warn(f"X does not have valid feature names, but {owner} was fitted with feature names")
    elif has_names:
        warn(f"X has feature names, but {owner} was fitted without feature names")
    elif fitted is not None and given is not None:
        warn(f"X's column names are not those that {owner} saw in fit, and are taken in order.")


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
