"""Bring targets, predictions and weights into the one form that the metrics read."""

from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_array, check_consistent_length, column_or_1d

from skmlp._base.typing import NDArray, Table

MemberTask: TypeAlias = Literal["regression", "binary", "multiclass", "multilabel"]


class Outputs(NamedTuple):
    """True and predicted values, each of shape (rows, outputs)."""

    task: MemberTask
    names: list[Any]
    true: NDArray
    predicted: NDArray


def as_columns(values: Table, name: str) -> NDArray:
    """Finite floats of shape (rows, columns). There may be no rows."""
    values = check_array(
        values.toarray() if sparse.issparse(values) else values,
        dtype=[np.float64, np.float32],
        ensure_2d=False,
        ensure_min_samples=0,
        input_name=name,
    )
    return values[:, None] if values.ndim == 1 else values


def as_indicators(values: Table, name: str) -> NDArray:
    """Booleans of shape (rows, columns), from values that are all 0 or 1."""
    if np.asarray(values).dtype.kind in "US":
        raise ValueError(f"{name} must hold only 0 and 1, or booleans, not strings.")
    values = as_columns(values, name)
    if not np.isin(values, (0, 1)).all():
        raise ValueError(f"{name} must hold only 0 and 1, or booleans.")
    return values == 1


def row_weights(sample_weight: ArrayLike | None, n_rows: int) -> NDArray:
    """A float64 weight for each row."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = as_columns(sample_weight, "sample_weight").astype(np.float64)
    if weights.shape != (n_rows, 1):
        raise ValueError(f"sample_weight has shape {np.shape(sample_weight)}, not ({n_rows},).")
    if (weights < 0).any():
        raise ValueError("sample_weight must not be negative.")
    return weights[:, 0]


def regression_outputs(y_true: Table, y_pred: Table) -> Outputs:
    """Pair numeric targets with their predictions."""
    true, predicted = as_columns(y_true, "y_true"), as_columns(y_pred, "y_pred")
    if true.shape != predicted.shape:
        raise ValueError(f"y_true has shape {true.shape}, but y_pred has {predicted.shape}.")
    return Outputs("regression", _column_names(y_true, true.shape[1]), true, predicted)


def class_outputs(y_true: Table, y_score: Table, classes: ArrayLike | None, name: str) -> Outputs:
    """Pair labels, as indicators, with their scores. Two classes make one output: the second."""
    scores = as_columns(y_score, name)
    check_consistent_length(y_true, scores)
    if len(shape := np.shape(y_true)) == 2 and shape[1] > 1:
        true = as_indicators(y_true, "A multilabel y_true")
        if true.shape != scores.shape:
            raise ValueError(f"y_true has shape {true.shape}, but {name} has {scores.shape}.")
        return Outputs("multilabel", _column_names(y_true, shape[1]), true, scores)

    labels = column_or_1d(y_true).tolist()
    names = _class_names(labels, classes, scores.shape[1], name)
    column_of = {label: column for column, label in enumerate(names)}
    if unknown := [label for label in dict.fromkeys(labels) if label not in column_of]:
        raise ValueError(f"y_true holds labels that are not among {names}: {unknown[:10]}.")
    true = np.array([column_of[label] for label in labels])[:, None] == np.arange(len(names))
    if len(names) == 2:
        return Outputs("binary", names[1:], true[:, 1:], scores[:, -1:])
    return Outputs("multiclass", names, true, scores)


def _class_names(
    labels: list[Any], classes: ArrayLike | None, n_columns: int, name: str
) -> list[Any]:
    expected = max(n_columns, 2)
    if classes is None:
        names = np.unique(labels).tolist()
        if expected == 2 and set(names) <= {0, 1}:
            names = [0, 1]
    else:
        names = column_or_1d(classes).tolist()
    if len(names) != expected or len(set(names)) != expected:
        raise ValueError(
            f"{name} has scores for {expected} classes, but the classes are {names[:20]}. "
            "Pass classes= with the label of each column, such as the model's classes_."
        )
    return names


def _column_names(y_true: Table, n_columns: int) -> list[Any]:
    return list(getattr(y_true, "columns", range(n_columns)))
