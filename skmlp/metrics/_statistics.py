"""Error statistics that are kept as sums, so that those of chunks add up."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.metrics import log_loss, mean_squared_error, multilabel_confusion_matrix

from skmlp._base.public import public
from skmlp._base.typing import NDArray, Table
from skmlp.metrics._inputs import (
    MemberTask,
    Outputs,
    class_outputs,
    regression_outputs,
    row_weights,
)

_EPSILON = 1e-8
_THRESHOLD = 0.5
#: Every other total is a sum. These skip NaN, which stands for a chunk without rows.
_MERGE = {"least": np.fmin, "greatest": np.fmax}


@public("skmlp.metrics")
class ErrorStatistics:
    """A model's errors on some rows, overall and for each output.

    Make one with `from_estimator`, `from_predictions` or `from_probabilities`. The statistics of
    separate chunks add up, with ``+`` or ``sum``, to those of all their rows. Counts are sums of
    sample weights. A label is predicted when its probability is at least 0.5. An error is in y's
    units, or else the distance between a probability and 0 or 1. The figures are EasyML's.

    Attributes
    ----------
    task : {"regression", "binary", "multiclass", "multilabel"}
    outputs : list
        Each output's name: a class, a column name of ``y``, or a column number. Two classes
        make one output, the second class.
    n_samples : int
        The rows of nonzero weight.
    total_weight : float

    Examples
    --------
    >>> from skmlp.metrics import ErrorStatistics
    >>> first = ErrorStatistics.from_predictions([1.0, 2.0], [1.0, 4.0])
    >>> second = ErrorStatistics.from_predictions([3.0, 4.0], [3.0, 4.0])
    >>> (first + second).summary()
    {'mse': 1.0, 'rmse': 1.0, 'max_error': 2.0}
    """

    def __init__(self, task: MemberTask, outputs: list[Any], totals: Mapping[str, Any]) -> None:
        self.task = task
        self.outputs = outputs
        self._totals = totals

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Table, y: Table, *, sample_weight: ArrayLike | None = None
    ) -> "ErrorStatistics":
        """Measure a fitted regressor, or a fitted classifier that has ``predict_proba``.

        Parameters
        ----------
        estimator : estimator
        X : table of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        ErrorStatistics
        """
        if is_classifier(estimator):
            probabilities = estimator.predict_proba(X)
            return cls.from_probabilities(
                y, probabilities, classes=estimator.classes_, sample_weight=sample_weight
            )
        return cls.from_predictions(y, estimator.predict(X), sample_weight=sample_weight)

    @classmethod
    def from_predictions(
        cls, y_true: Table, y_pred: Table, *, sample_weight: ArrayLike | None = None
    ) -> "ErrorStatistics":
        """Measure a regressor's predictions.

        Parameters
        ----------
        y_true, y_pred : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        ErrorStatistics
        """
        return cls._measure(regression_outputs(y_true, y_pred), sample_weight)

    @classmethod
    def from_probabilities(
        cls,
        y_true: Table,
        y_proba: Table,
        *,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> "ErrorStatistics":
        """Measure a classifier's probabilities.

        Parameters
        ----------
        y_true : array-like of shape (n_samples,) or (n_samples, n_labels)
            Labels of any type, or a multilabel matrix of 0 and 1, which may be sparse.
        y_proba : array-like of shape (n_samples, n_classes) or (n_samples, n_labels)
            As from ``predict_proba``. For two classes, the second column alone will do.
        classes : array-like of shape (n_classes,), default=None
            The label of each column; by default the sorted labels of ``y_true``. Pass it when a
            chunk may lack a class. Not used for multilabel targets.
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        ErrorStatistics
        """
        outputs = class_outputs(y_true, y_proba, classes, "y_proba")
        if ((outputs.predicted < 0) | (outputs.predicted > 1)).any():
            raise ValueError("y_proba must lie between 0 and 1.")
        return cls._measure(outputs, sample_weight)

    @classmethod
    def _measure(cls, outputs: Outputs, sample_weight: ArrayLike | None) -> "ErrorStatistics":
        task, names, true, predicted = outputs
        weights = row_weights(sample_weight, len(true))
        counted = weights > 0
        if not counted.any():
            return cls(task, names, _totals_of_no_rows(len(names)))
        rows = true[counted], predicted[counted], weights[counted]
        totals = _totals_of_no_rows(len(names)) | _residual_totals(*rows)
        if task != "regression":
            totals |= _label_totals(*rows)
        if task == "multiclass":
            totals |= _class_totals(*rows)
        return cls(task, names, totals)

    @property
    def n_samples(self) -> int:
        """The number of rows of nonzero weight."""
        return int(self._totals["rows"])

    @property
    def total_weight(self) -> float:
        """The sum of the rows' weights."""
        return float(self._totals["weight"])

    def summary(self) -> dict[str, float]:
        """The figures over all outputs.

        Returns
        -------
        dict of str to float
            ``mse``, ``rmse`` and ``max_error`` for every task. Classification adds ``accuracy``,
            ``wrong`` and ``log_loss``, which are per decision: a row has one for each label of a
            multilabel target. Multiclass adds ``low_probability``, and the ``label_accuracy``,
            ``label_wrong`` and ``label_log_loss`` of its classes taken as separate labels.
            ``low_probability`` counts the rows that are right with a probability below 0.5, and a
            tie for first place is wrong. Without rows, every mean is NaN.
        """
        totals, weight = self._totals, self.total_weight or np.nan
        figures = {}
        if self.task != "regression":
            decisions = weight * len(self.outputs)
            wrong = totals["false_positives"].sum() + totals["false_negatives"].sum()
            figures = {
                "accuracy": 1 - wrong / decisions,
                "wrong": wrong,
                "log_loss": totals["label_log_loss"] / decisions,
            }
        if self.task == "multiclass":
            figures = {
                "accuracy": 1 - totals["wrong_class"] / weight,
                "wrong": totals["wrong_class"],
                "log_loss": totals["class_log_loss"] / weight,
                "low_probability": totals["low_probability"],
            } | {f"label_{name}": value for name, value in figures.items()}
        mse = totals["squared"].mean() / weight
        figures |= {"mse": mse, "rmse": np.sqrt(mse), "max_error": totals["greatest"].max()}
        return {name: float(value) for name, value in figures.items()}

    def per_output(self) -> dict[str, list[Any]]:
        """The figures of each output, as columns ready for ``pandas.DataFrame``.

        Returns
        -------
        dict of str to list
            ``output``, ``rmse``, ``min_error``, ``max_error`` and ``confidence`` for every task.
            Confidence is 1 / (1e-8 + RMSE) in regression, and the F-score with β = 0.5 otherwise.
            Classification adds ``support``, ``false_positives``, ``false_negatives``,
            ``precision`` and ``recall``. A precision, recall or F-score of 0/0 is 0.
        """
        totals = self._totals
        rmse = np.sqrt(totals["squared"] / (self.total_weight or np.nan))
        columns = {"rmse": rmse, "min_error": totals["least"], "max_error": totals["greatest"]}
        if self.task == "regression":
            columns["confidence"] = 1 / (_EPSILON + rmse)
        else:
            hits = totals["true_positives"]
            support, claimed = hits + totals["false_negatives"], hits + totals["false_positives"]
            columns = {
                "support": support,
                "false_positives": totals["false_positives"],
                "false_negatives": totals["false_negatives"],
                "precision": _share(hits, claimed),
                "recall": _share(hits, support),
                "confidence": _share(1.25 * hits, 0.25 * support + claimed),
            } | columns
        return {"output": list(self.outputs)} | {k: v.tolist() for k, v in columns.items()}

    def __add__(self, other: "ErrorStatistics") -> "ErrorStatistics":
        if not isinstance(other, ErrorStatistics):
            return NotImplemented
        if (self.task, self.outputs) != (other.task, other.outputs):
            raise ValueError(
                f"Cannot add {other.task} statistics of the outputs {other.outputs} "
                f"to {self.task} statistics of the outputs {self.outputs}."
            )
        totals = {
            name: _MERGE.get(name, np.add)(total, other._totals[name])
            for name, total in self._totals.items()
        }
        return type(self)(self.task, self.outputs, totals)

    def __radd__(self, other: int) -> "ErrorStatistics":
        # sum() starts from 0.
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __repr__(self) -> str:
        title = f"{self.task.capitalize()} errors on {self.n_samples:,} rows"
        if self.total_weight != self.n_samples:
            title += f" of total weight {_number(self.total_weight)}"
        overall = self.summary()
        columns = self.per_output()
        names = ["output", *map(_printable, columns.pop("output"))]
        details = [[name, *map(_number, values)] for name, values in columns.items()]
        return "\n\n".join(
            [
                title,
                _table(list(overall), [[*map(_number, overall.values())]]),
                _table(names, details),
            ]
        )


def _totals_of_no_rows(n_outputs: int) -> dict[str, Any]:
    overall = "rows weight label_log_loss class_log_loss wrong_class low_probability"
    per_output = "squared true_positives false_positives false_negatives"
    return {
        **dict.fromkeys(overall.split(), 0),
        **dict.fromkeys(per_output.split(), np.zeros(n_outputs)),
        **dict.fromkeys(_MERGE, np.full(n_outputs, np.nan)),
    }


def _residual_totals(true: NDArray, predicted: NDArray, weights: NDArray) -> dict[str, Any]:
    true, predicted = true.astype(np.float64), predicted.astype(np.float64)
    mse = mean_squared_error(true, predicted, sample_weight=weights, multioutput="raw_values")
    distances = np.abs(predicted - true)
    return {
        "rows": len(weights),
        "weight": weights.sum(),
        "squared": mse * weights.sum(),
        "least": distances.min(axis=0),
        "greatest": distances.max(axis=0),
    }


def _label_totals(true: NDArray, predicted: NDArray, weights: NDArray) -> dict[str, Any]:
    """Each column as a decision of its own."""
    n_labels = true.shape[1]
    # scikit-learn reads a single column as two classes, of which only the second is wanted.
    confusion = multilabel_confusion_matrix(
        true,
        predicted >= _THRESHOLD,
        sample_weight=weights,
        labels=[True] if n_labels == 1 else None,
    )
    mean_loss = log_loss(
        true.ravel(),
        predicted.ravel(),
        sample_weight=weights.repeat(n_labels),
        labels=[False, True],
    )
    # Its counts are differences of weighted sums, which can round to just below zero.
    confusion = np.maximum(confusion, 0)
    return {
        "true_positives": confusion[:, 1, 1],
        "false_positives": confusion[:, 0, 1],
        "false_negatives": confusion[:, 1, 0],
        "label_log_loss": mean_loss * weights.sum() * n_labels,
    }


def _class_totals(true: NDArray, predicted: NDArray, weights: NDArray) -> dict[str, Any]:
    """Each row as one choice among the columns. A tie for first place is wrong."""
    given = predicted[true]
    right = given > np.where(true, -np.inf, predicted).max(axis=1)
    mean_loss = log_loss(
        true.argmax(axis=1), predicted, sample_weight=weights, labels=np.arange(true.shape[1])
    )
    return {
        "wrong_class": weights[~right].sum(),
        "low_probability": weights[right & (given < _THRESHOLD)].sum(),
        "class_log_loss": mean_loss * weights.sum(),
    }


def _share(part: NDArray, whole: NDArray) -> NDArray:
    return np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0)


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= value < 1e12 else f"{value:.4g}"


def _printable(name: object) -> str:
    return str(name) if str(name).isprintable() else repr(name)


def _table(names: list[str], columns: list[list[str]]) -> str:
    aligned = [[name.ljust(max(map(len, names))) for name in names]]
    for column in columns:
        width = max(map(len, column))
        aligned.append([cell.rjust(width) for cell in column])
    return "\n".join("  ".join(row) for row in zip(*aligned, strict=True))
