"""Callbacks, for the ``callbacks`` parameter: watch, steer, stop and resume a fit."""

from skmlp._training.callback import Callback, TrainingState
from skmlp._training.plan import FitState
from skmlp.callbacks._cancel import CancelToken
from skmlp.callbacks._checkpoint import Checkpoint
from skmlp.callbacks._recording import RecordErrors, Smoothing, ValidateAtStart, ValidationSet
from skmlp.callbacks._stopping import PerfectFit, RelativeConvergence, TargetScore

__all__ = [
    "Callback",
    "CancelToken",
    "Checkpoint",
    "FitState",
    "PerfectFit",
    "RecordErrors",
    "RelativeConvergence",
    "Smoothing",
    "TargetScore",
    "TrainingState",
    "ValidateAtStart",
    "ValidationSet",
]
