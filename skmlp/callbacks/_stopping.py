"""Further rules for when to stop. They leave a refit alone: its length is already chosen."""

import math
import warnings
from dataclasses import dataclass

from skmlp._base.checks import check_integer, check_real
from skmlp._base.option import Option
from skmlp._base.public import public
from skmlp._training.callback import Callback, TrainingState
from skmlp._training.plan import FitState
from skmlp.callbacks._errors import error_summary


@public("skmlp.callbacks")
@dataclass(eq=False, repr=False)
class RelativeConvergence(Callback, Option):
    """TMVA's rule: end an attempt when it has long failed to improve by a share of its best value.

    It follows the validation score, or the training loss where there is no validation. For a loss
    L, an improvement is L < (1 − tol)·L_min. ``stop_reason_`` is then ``"converged"``.

    Parameters
    ----------
    patience : int, default=100
        Epochs since the last improvement, whatever ``validation_interval`` is.
    tol : float in [0, 1), default=1e-3
    """

    patience: int = 100
    tol: float = 1e-3

    def _check(self, name: str) -> None:
        check_integer(f"{name}.patience", self.patience)
        check_real(f"{name}.tol", self.tol, 0, 1)

    def on_validation(self, state: TrainingState) -> None:
        self._follow(state, state.validation_score)

    def on_epoch_end(self, state: TrainingState) -> None:
        if not (state.validates or state.refit):
            self._follow(state, -state.loss)

    def _follow(self, state: TrainingState, score: float) -> None:
        key = f"RelativeConvergence({self.patience}, {self.tol})"
        best, epoch = state.memory.setdefault(key, (-math.inf, state.epoch))
        if score > (best + self.tol * abs(best) if math.isfinite(best) else best):
            state.memory[key] = score, state.epoch
        elif state.epoch - epoch >= self.patience:
            state.stop("converged", scope="attempt")


@public("skmlp.callbacks")
@dataclass(eq=False, repr=False)
class TargetScore(Callback, Option):
    """End a member's training once its validation score is good enough.

    Its remaining attempts are skipped, and ``stop_reason_`` is ``"target_score"``.

    Parameters
    ----------
    score : float
        In the terms of ``scoring``, where greater is better: under ``"loss"`` it is minus the loss.
    """

    score: float

    def _check(self, name: str) -> None:
        check_real(f"{name}.score", self.score, -math.inf, math.inf, "()")

    def on_attempt_begin(self, state: TrainingState) -> None:
        warn_unless_validated(self, state)

    def on_fit_begin(self, fit: FitState) -> None:
        if self.score > 0 and fit.params.get("scoring", "loss") == "loss":
            message = f"{self!r} is out of reach: under scoring='loss' the score is minus the loss."
            warnings.warn(message, UserWarning, stacklevel=2)

    def on_new_best(self, state: TrainingState) -> None:
        if state.validates and state.validation_score >= self.score:
            state.stop("target_score")


@public("skmlp.callbacks")
@dataclass(eq=False, repr=False)
class PerfectFit(Callback, Option):
    """End a member's training once it makes no mistake, as EasyML does.

    Without validation that is at once. With it, the best weights must be perfect on the validation
    rows too, and training goes on for as long as every validation is a new best. The member's
    remaining attempts are skipped, and ``stop_reason_`` is ``"perfect_fit"``.

    Parameters
    ----------
    rmse : float, default=1e-6
        A regressor is perfect below this error, in y's units. A classifier is perfect with no wrong
        decision.
    """

    rmse: float = 1e-6

    def _check(self, name: str) -> None:
        check_real(f"{name}.rmse", self.rmse)

    def on_validation(self, state: TrainingState) -> None:
        improved = state.validation_score > state.best_validation_score
        if state.memory.get("PerfectFit") and not improved:
            state.stop("perfect_fit")

    def on_new_best(self, state: TrainingState) -> None:
        if state.validates:
            perfect = self._perfect(state, "validation") and self._perfect(state, "training")
            state.memory["PerfectFit"] = perfect

    def on_epoch_end(self, state: TrainingState) -> None:
        if state.validates:
            if state.memory.get("PerfectFit") and state.stop_reason:
                state.stop("perfect_fit")
            return
        # Of several attempts the weights of the lowest loss are kept, so only those can count.
        kept = state.fit.n_attempts == 1 or state.loss <= state.best_loss
        if kept and not state.refit and self._perfect(state, "training"):
            state.stop("perfect_fit")

    def _perfect(self, state: TrainingState, part: str) -> bool:
        errors = error_summary(state, part)
        return errors["wrong"] == 0 if "wrong" in errors else errors["rmse"] < self.rmse


def warn_unless_validated(callback: Callback, state: TrainingState) -> None:
    if not (state.validates or state.refit):
        message = f"{callback!r} has no effect without validation. Set early_stopping=True."
        warnings.warn(message, UserWarning, stacklevel=2)
