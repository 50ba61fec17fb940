"""Callbacks, for the ``callbacks`` parameter: watch, steer, stop and resume a fit."""

from skmlp._training.events import Callback, FitState, TrainingState

__all__ = ["Callback", "FitState", "TrainingState"]
