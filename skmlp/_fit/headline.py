"""The familiar metrics of the held-out predictions, which a notebook shows of a fitted model."""

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._data.classes import Classes
from skmlp._data.dataset import Dataset
from skmlp._data.missing import accuracy_of_known, known_means, r2_of_known
from skmlp._data.target import Target
from skmlp._data.values import Values

#: The AUC sorts every prediction, so beyond so many it takes evenly spaced rows.
_MOST_SORTED = 2**18


def held_out_metrics(
    target: Target, dataset: Dataset, predictions: NDArray | None
) -> dict[str, float]:
    """For the rows that have a prediction, by their sample weights, averaged over the outputs."""
    if predictions is None:
        return {}
    rows = np.flatnonzero(np.isfinite(predictions).reshape(len(predictions), -1).all(axis=1))
    if not len(rows):
        return {}
    y, predictions = dataset.y[rows], predictions[rows]
    weights = np.ones(len(rows)) if dataset.weights is None else dataset.weights[rows]
    with np.errstate(all="ignore"):
        if isinstance(target, Values):
            return _of_values(
                y.reshape(len(y), -1), predictions[:, :, target.middle_level], weights
            )
        assert isinstance(target, Classes)
        return _of_classes(target, target.encode(y, "y"), predictions, weights)


def _of_values(y: NDArray, predicted: NDArray, weights: NDArray) -> dict[str, float]:
    errors = np.sqrt(known_means((y - predicted) ** 2, weights))
    return {"RMSE": float(errors.mean()), "R²": r2_of_known(y, predicted, weights)}


def _of_classes(target: Classes, y: NDArray, shares: NDArray, weights: NDArray) -> dict[str, float]:
    if target.task == "multilabel":
        accuracy = accuracy_of_known(y, shares > 0.5, weights)
        of_truth = np.where(np.isnan(y), np.nan, np.where(y == 1, shares, 1 - shares))
    else:
        accuracy = accuracy_of_known(y, shares.argmax(axis=1)[:, None], weights)
        of_truth = np.take_along_axis(shares, y.astype(np.intp), axis=1)
    log_loss = -known_means(np.log(np.maximum(of_truth, 1e-15)), weights).mean()

    some = slice(None, None, 1 + shares.size // _MOST_SORTED)
    truth = y[some] if target.task == "multilabel" else y[some] == np.arange(shares.shape[1])
    areas = np.array(
        [_auc(*pair, weights[some]) for pair in zip(truth.T, shares[some].T, strict=True)]
    )
    known = np.isfinite(areas)  # A class may be absent.
    auc = {"AUC": float(areas[known].mean())} if known.any() else {}
    return {"accuracy": accuracy, **auc, "log loss": float(log_loss)}


def _auc(truth: NDArray, scores: NDArray, weights: NDArray) -> float:
    """The chance that a positive row outranks a negative one. A tie counts half."""
    ranks = np.unique(scores, return_inverse=True)[1]
    negative, positive = (np.bincount(ranks, weights * (truth == value)) for value in (0, 1))
    below = np.cumsum(negative) - negative / 2
    return float((positive / positive.sum() * below).sum() / negative.sum())
