"""skmlp, in its classic preset unless told otherwise."""

from functools import partial
from typing import Any

from benchmarks.speed.peers.scikit_learn import fit_every_epoch
from benchmarks.speed.workloads import Data, Fit, Shape
from skmlp import MLPClassifier, MLPRegressor


def estimator(shape: Shape, engine: str, *, regression: bool = False, **options: Any) -> Any:
    """An unfitted model of the shape."""
    kind = MLPRegressor if regression else MLPClassifier
    return kind(**{"preset": "classic", "engine": engine} | shape.parameters | options)


def prepare(shape: Shape, data: Data, engine: str, **options: Any) -> Fit:
    """One whole fit. Numeric targets make it a regression."""
    model = estimator(shape, engine, regression=data.y.dtype.kind == "f", **options)
    return partial(fit_every_epoch, model, data)
