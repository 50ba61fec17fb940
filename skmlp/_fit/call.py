"""What the pipeline is told of one call of ``fit`` or ``partial_fit``."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from skmlp._base.collective import Collective
from skmlp._data.dataset import Arguments
from skmlp._data.target import Target
from skmlp._model.predictor import Predictor
from skmlp._params.profile import DataProfile
from skmlp._training.plan import Plan


@dataclass(frozen=True, eq=False, kw_only=True)
class Call:
    """Of the estimator itself, only the parameters and scikit-learn's public protocol are used."""

    estimator: Any
    arguments: Arguments
    #: ``plan(settings, profile, target, weight_scale)`` says how to train this kind of network.
    plan: Callable[[Any, DataProfile, Target, float], Plan]
    #: Makes an estimator of a part of the model, for a scorer or a callback. It pickles.
    wrap: Callable[[Predictor], Any]
    earlier: Predictor | None = None  # the model to train further
    incremental: bool = False
    stepped: bool = False  # by a Trainer, whose caller keeps the time
    collective: Collective = field(default_factory=Collective)
    shard_digests: Callable[[], list[str]] | None = None  # of each rank's own arguments
    processors: int | None = None  # this rank's share, for the default ``n_threads``
    started: float = field(default_factory=lambda: time.time())
