"""Average precision as a plain sum, and as the PASCAL VOC challenges of 2012 and 2007 define it."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.metrics import precision_recall_curve
from sklearn.utils import check_consistent_length, metadata_routing

from skmlp._base.public import public
from skmlp._base.typing import NDArray, Table
from skmlp.metrics._inputs import as_columns, as_indicators, class_outputs, row_weights

Version: TypeAlias = Literal["integral", "max_integral", "11_point"]


def _integral(precision: NDArray, recall: NDArray) -> float:
    return float(np.diff(recall, prepend=0) @ precision)


def _max_integral(precision: NDArray, recall: NDArray) -> float:
    return _integral(np.maximum.accumulate(precision[::-1])[::-1], recall)


def _eleven_point(precision: NDArray, recall: NDArray) -> float:
    # The slack lets a recall of exactly 3/10 reach the level 0.3 however the two were rounded.
    levels = np.linspace(0, 1, 11) - 1e-12
    return float(np.mean([precision[recall >= level].max(initial=0) for level in levels]))


#: Each takes the curve in order of falling score.
_VERSIONS: dict[str, Callable[[NDArray, NDArray], float]] = {
    "integral": _integral,
    "max_integral": _max_integral,
    "11_point": _eleven_point,
}


@public("skmlp.metrics")
def average_precision(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    version: Version = "integral",
    n_missed: float = 0,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The average precision of one ranking.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        1 or True for a hit, 0 or False otherwise.
    y_score : array-like of shape (n_samples,)
        Higher ranks first. Rows with equal scores enter together.
    version : {"integral", "max_integral", "11_point"}, default="integral"
        ``"integral"`` sums precision over the steps in recall, as
        `sklearn.metrics.average_precision_score` does. ``"max_integral"`` (VOC 2012) first raises
        each precision to the best one at that recall or beyond. ``"11_point"`` (VOC 2007)
        averages that best precision at the recalls 0, 0.1, ..., 1.
    n_missed : float, default=0
        The number, or total weight, of positives that were never retrieved, and so are not
        among the rows.
    sample_weight : array-like of shape (n_samples,), default=None

    Returns
    -------
    float
        Between 0 and 1. It is 0 when no row is a hit.

    Examples
    --------
    >>> from skmlp.metrics import average_precision
    >>> average_precision([1, 0, 1, 1], [0.9, 0.8, 0.7, 0.6], version="max_integral", n_missed=1)
    0.625
    """
    hits, scores = as_indicators(y_true, "y_true"), as_columns(y_score, "y_score")
    check_consistent_length(hits, scores)
    if hits.shape[1] != 1 or scores.shape[1] != 1:
        raise ValueError(
            "y_true and y_score must have one column each. "
            "For several classes or labels, use mean_average_precision."
        )
    return _mean_over_columns(hits, scores, version, n_missed, sample_weight)


@public("skmlp.metrics")
def mean_average_precision(
    y_true: Table,
    y_score: Table,
    *,
    classes: ArrayLike | None = None,
    version: Version = "integral",
    n_missed: ArrayLike = 0,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The mean over classes of `average_precision`, each class ranked against the rest.

    A class with no positives, retrieved or missed, is left out of the mean. Of two classes only
    the second is ranked: the first is the background.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_labels)
        Labels of any type, or a multilabel matrix of 0 and 1, which may be sparse.
    y_score : array-like of shape (n_samples, n_classes) or (n_samples, n_labels)
        Probabilities or other scores. For two classes, the second column alone will do.
    classes : array-like of shape (n_classes,), default=None
        The label of each column; by default the sorted labels of ``y_true``. Not used for
        multilabel targets.
    version : {"integral", "max_integral", "11_point"}, default="integral"
    n_missed : float or array-like, default=0
        The positives that were never retrieved: one number for all ranked classes, or one each.
    sample_weight : array-like of shape (n_samples,), default=None

    Returns
    -------
    float
        Between 0 and 1. It is 0 when no class has positives.
    """
    outputs = class_outputs(y_true, y_score, classes, "y_score")
    return _mean_over_columns(outputs.true, outputs.predicted, version, n_missed, sample_weight)


def _mean_over_columns(
    hits: NDArray,
    scores: NDArray,
    version: str,
    n_missed: ArrayLike,
    sample_weight: ArrayLike | None,
) -> float:
    if version not in _VERSIONS:
        raise ValueError(f"version must be one of {list(_VERSIONS)}, not {version!r}.")
    missed = np.asarray(n_missed, dtype=np.float64)
    if missed.shape not in ((), hits.shape[1:]) or not np.all(np.isfinite(missed) & (missed >= 0)):
        raise ValueError(
            f"n_missed must be a number from 0 up, or {hits.shape[1]} of them, not {n_missed!r}."
        )
    weights = row_weights(sample_weight, len(hits))
    hits, scores, weights = hits[weights > 0], scores[weights > 0], weights[weights > 0]
    retrieved = weights @ hits
    positives = retrieved + missed
    total = 0.0
    for k in np.flatnonzero(retrieved):
        precision, recall, _ = precision_recall_curve(
            hits[:, k], scores[:, k], sample_weight=weights
        )
        # scikit-learn's curve runs by rising score, and ends on a point that is no threshold.
        total += _VERSIONS[version](precision[-2::-1], recall[-2::-1] * retrieved[k] / positives[k])
    return total / max(int(np.count_nonzero(positives)), 1)


@public("skmlp.metrics")
class AveragePrecisionScorer(BaseEstimator):
    """`mean_average_precision` as a ``scoring=`` for binary, multiclass and multilabel targets.

    It serves early stopping and scikit-learn's searches alike. Under metadata routing,
    ``set_score_request(sample_weight=True)`` asks for the weights.

    Parameters
    ----------
    version : {"integral", "max_integral", "11_point"}, default="integral"
    """

    __metadata_request__score: ClassVar = {"estimator": metadata_routing.UNUSED}

    def __init__(self, version: Version = "integral") -> None:
        self.version = version

    def score(
        self, estimator: Any, X: Table, y: Table, sample_weight: ArrayLike | None = None
    ) -> float:
        """Score a fitted classifier's ``predict_proba``. Calling the scorer does the same.

        Parameters
        ----------
        estimator : classifier
        X : table of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        float
        """
        return mean_average_precision(
            y,
            estimator.predict_proba(X),
            classes=estimator.classes_,
            version=self.version,
            sample_weight=sample_weight,
        )

    __call__ = score
