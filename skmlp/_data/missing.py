"""Targets of several columns, in which NaN marks a cell that is left out."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from skmlp._base.typing import NDArray
from skmlp._base.weights import read_weights


def may_be_incomplete(y: Any) -> bool:
    """Whether y is dense and has several columns."""
    shape = y.shape if hasattr(y, "shape") else np.shape(y)
    return len(shape) == 2 and shape[1] > 1 and not scipy.sparse.issparse(y)


def is_incomplete(y: NDArray) -> bool:
    """Whether targets that have been read have a missing cell."""
    return y.ndim == 2 and y.dtype.kind == "f" and bool(np.isnan(y).any())


def known_means(values: NDArray, weights: NDArray | None) -> NDArray:
    """Each column's weighted mean over the cells that are not NaN, or 0 if it has none."""
    if not is_incomplete(values):
        return np.average(values, axis=0, weights=weights)
    known = ~np.isnan(values)
    shares = known * (1.0 if weights is None else weights[:, None].astype(np.float64))
    totals = shares.sum(axis=0)
    return (np.where(known, values, 0) * (shares / np.where(totals > 0, totals, 1))).sum(axis=0)


def filled(y: NDArray, weights: NDArray | None) -> NDArray:
    """For target statistics. A cell at its column's mean pulls no category up or down."""
    return np.where(np.isnan(y), known_means(y, weights), y) if is_incomplete(y) else y


def r2_of_known(y: NDArray, predicted: NDArray, weights: NDArray | None) -> float:
    """The mean R² of the columns that have a known cell."""
    largest = np.fmax.reduce(np.abs(y), axis=0, initial=0)
    unit = np.ldexp(1.0, np.frexp(largest)[1] - 1)  # Squares must not overflow.
    y, predicted = y / unit, predicted / unit
    unexplained = known_means((y - predicted) ** 2, weights)
    variance = known_means((y - known_means(y, weights)) ** 2, weights)
    # As r2_score has it, a constant target scores 1 if it is met and 0 otherwise.
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = np.where(variance > 0, 1 - unexplained / variance, unexplained == 0)
    seen = ~np.isnan(y if weights is None else y[weights > 0]).all(axis=0)
    return float(scores[seen].mean()) if seen.any() else 0.0


def accuracy_of_known(y: NDArray, predicted: NDArray, weights: NDArray | None) -> float:
    """The share of the rows whose known labels are all right, among those that have any."""
    missing = np.isnan(y)
    right = np.where(missing.all(axis=1), np.nan, ((predicted == y) | missing).all(axis=1))
    return float(known_means(right[:, None], weights)[0])


def score_known(metric: Callable[..., float], y: NDArray, predicted: Any, weights: Any) -> float:
    """One of those two, on the unchecked arguments of an estimator's ``score``."""
    predicted = predicted.toarray() if scipy.sparse.issparse(predicted) else predicted
    if y.shape != predicted.shape:
        raise ValueError(f"y has shape {y.shape}, but the predictions have {predicted.shape}.")
    weights = read_weights(weights, len(y), "sample_weight")
    if np.isnan(y if weights is None else y[weights > 0]).all():
        raise ValueError("y contains only NaN.")
    return metric(y, predicted, weights)
