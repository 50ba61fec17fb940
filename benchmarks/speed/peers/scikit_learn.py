"""scikit-learn's MLP, which computes in the dtype of the data."""

import warnings
from functools import partial
from typing import Any

from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from benchmarks.speed.workloads import Data, Fit, Predictor, Shape


def estimator(shape: Shape) -> MLPClassifier:
    """An unfitted model of the shape."""
    return MLPClassifier(**shape.parameters)


def prepare(shape: Shape, data: Data) -> Fit:
    """One whole fit."""
    return partial(fit_every_epoch, estimator(shape), data)


def fit_every_epoch(model: Any, data: Data) -> Predictor:
    """Fit an MLP with scikit-learn's interface, and make sure that it did all the work."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(data.X, data.y)
    if model.n_iter_ != model.max_iter:
        raise RuntimeError(f"{model} stopped after {model.n_iter_} epochs: the work is not equal.")
    return model.predict
