"""One call of ``fit`` or ``partial_fit``."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from sklearn.base import BaseEstimator

from skmlp._base.collective import Collective
from skmlp._data.dataset import Arguments
from skmlp._model.predictor import Predictor
from skmlp._training.plan import Plan


@dataclass(frozen=True, eq=False, kw_only=True)
class Call:
    """Of the estimator itself, only the parameters and scikit-learn's public protocol are used."""

    estimator: BaseEstimator
    arguments: Arguments
    #: ``plan(settings, profile, target, weight_scale)`` says how to train this kind of network.
    plan: Callable[..., Plan]
    #: Makes an estimator of a part of the model, for a scorer or a callback. It pickles.
    wrap: Callable[[Predictor], BaseEstimator]
    earlier: Predictor | None = None  # the model to train further
    incremental: bool = False
    stepped: bool = False  # by a Trainer, whose caller keeps the time
    collective: Collective = field(default_factory=Collective)
    shard_digests: Callable[[], list[str]] | None = None  # of each rank's own arguments
    processors: int | None = None  # this rank's share, for the default ``n_threads``
    started: float = field(default_factory=lambda: time.time())
