"""What a callback is, and what it may see and do."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from skmlp._base.checks import check_choice, check_real, invalid
from skmlp._base.public import public
from skmlp._base.typing import NDArray
from skmlp._model import history
from skmlp._training.events import Events
from skmlp._training.plan import Control, FitState


class RunStatus(NamedTuple):
    """Where one run stands. All are numbers, so that a worker can show them in shared memory."""

    slot: float
    attempt: float
    refit: float
    epoch: float
    n_attempts: float  # of its member
    n_runs: float  # likewise, with the refit
    share: float  # of its planned length; 1 once it has ended
    first_share: float  # that was loaded from a checkpoint
    loss: float
    score: float
    flops: float  # of the training in this call


@public("skmlp.callbacks")
class TrainingState:
    """A callback's view of one attempt of one member. It is live: read it during the event."""

    def __init__(self, run: Events) -> None:
        self._events, self._run = run, run.space

    def _status(self) -> RunStatus:
        run, progress = self._run, self._run.progress
        return RunStatus(
            run.spec.task.slot,
            progress.attempt,
            self.refit,
            progress.epoch,
            run.plan.n_init,
            run.plan.n_init + run.plan.refit,
            1.0 if progress.stop_reason else run.share_done(),
            run.first_share,
            progress.loss if progress.n_iter else self.batch_loss,
            progress.score,
            6 * run.row_work * (progress.samples + progress.offset - run.first_sample),
        )

    @property
    def fit(self) -> FitState:
        """The whole fit."""
        return self._run.job.fit

    @property
    def candidate(self) -> int:
        """The candidate's number, from 0: its row of ``candidates_``."""
        return self._run.spec.task.candidate

    @property
    def member(self) -> int:
        """The member's number, from 0. It counts on through the candidates."""
        return self._run.spec.task.index

    @property
    def attempt(self) -> int:
        """The attempt's number, from 0."""
        return self._run.progress.attempt

    @property
    def refit(self) -> bool:
        """Whether this is the second training, on all rows."""
        return self._run.spec.is_refit

    @property
    def epoch(self) -> int:
        """Epochs completed; iterations, for L-BFGS and Levenberg-Marquardt."""
        return self._run.progress.epoch

    @property
    def update(self) -> int:
        """Updates made."""
        return self._run.progress.update

    @property
    def progress(self) -> float:
        """The share of this attempt's planned length that is over."""
        return self._run.share_done()

    @property
    def loss(self) -> float:
        """The last epoch's training loss, with its penalty."""
        return self._run.progress.loss

    @property
    def batch_loss(self) -> float:
        """The loss of the latest batch, with its penalty."""
        return self._run.state.batch_loss

    @property
    def learning_rate(self) -> float:
        """The learning rate of the latest update."""
        return self._run.progress.rate

    @property
    def validation_score(self) -> float:
        """The latest validation score, greater being better; NaN before there is one.

        Assign to it in `Callback.on_validation`, and the run is judged by your value.
        """
        return self._run.progress.score

    @validation_score.setter
    def validation_score(self, score: float) -> None:
        self._run.progress.score = float(score)

    @property
    def validates(self) -> bool:
        """Whether this attempt has validation rows."""
        return self._run.validation is not None

    @property
    def best_loss(self) -> float:
        """Without validation rows, the lowest training loss of this attempt; otherwise ∞."""
        return self._run.progress.best_loss

    @property
    def best_validation_score(self) -> float:
        """The best validation score of this attempt; −∞ before there is one."""
        return self._run.progress.best_score

    @property
    def stop_reason(self) -> str | None:
        """Why the attempt ends, once that is known."""
        return self._run.progress.stop_reason or self._events.halted

    @property
    def error(self) -> BaseException | None:
        """In `Callback.on_abort`, the exception; None if the fit was cancelled."""
        return self._events.error

    @property
    def history(self) -> Mapping[str, list[Any]]:
        """This attempt's rows of ``history_``. Add to them with `log`."""
        return self._run.state.history

    @property
    def memory(self) -> dict[str, Any]:
        """Room for what callbacks remember during this attempt. Checkpoints keep it."""
        return self._run.state.memory

    @property
    def weights(self) -> dict[str, NDArray]:
        """A copy of the parameter arrays, by name: ``"coef_0"``, ``"intercept_0"`` and so on."""
        return self._run.engine.network.split(self._run.engine.read("weights").copy())

    @property
    def gradient(self) -> NDArray:
        """In `Callback.on_gradient`, the flat gradient before clipping. Edit it or assign to it."""
        if self._events.gradient is None:
            raise AttributeError("The gradient exists only during on_gradient.")
        return self._events.gradient

    @gradient.setter
    def gradient(self, values: NDArray) -> None:
        if np.shape(values) != self.gradient.shape:
            raise ValueError(
                f"The gradient must have shape {self.gradient.shape}, not {np.shape(values)}."
            )
        self.gradient[...] = values

    @property
    def gradients(self) -> dict[str, NDArray]:
        """Views of `gradient`, shaped and named as `weights`."""
        return self._run.engine.network.split(self.gradient)

    def estimator(self) -> Any:
        """Return a fitted single-member estimator with a copy of the current weights.

        Under ``weight_averaging`` they are the averaged ones, which validation sees too.
        """
        return self._run.spec.task.scorer.export(self._run.snapshot(self._run.state.average))

    def log(self, name: str, value: float) -> None:
        """Put a value in column ``name`` of the latest row of ``history_``."""
        if name in (*history.COLUMNS, "best"):
            raise ValueError(f"{name!r} is one of the history's own columns; log under another.")
        if not history.length(self._run.state.history):
            raise ValueError(f"Cannot log {name!r} before the history has a row.")
        history.set_last(self._run.state.history, name, value)

    def stop(self, reason: str = "callback", *, scope: str = "member") -> None:
        """End training at once, keeping the best weights so far.

        Parameters
        ----------
        reason : str, default="callback"
            It becomes ``stop_reason_``.
        scope : {"attempt", "member", "fit"}, default="member"
            ``"attempt"`` goes on to the next attempt, and ``"member"`` skips this member's
            remaining ones. ``"fit"`` cancels every member; a checkpointed fit then counts as
            unfinished.
        """
        run = self._run
        if not (isinstance(reason, str) and reason):
            raise invalid("reason", reason, "a string that is not empty")
        if check_choice("scope", scope, ("attempt", "member", "fit")) == "fit":
            run.job.control.halt_reason = reason
        else:
            run.progress.stop_reason = reason
            run.progress.ends_member |= scope == "member"

    def override_learning_rate(self, rate: float | None) -> None:
        """Use this learning rate from the next update on. None returns to the schedule."""
        self._run.progress.rate_override = None if rate is None else check_real("rate", rate)

    def request_validation(self) -> None:
        """Validate before the next update, if there are validation rows."""
        self._run.state.wants_validation = True

    def request_checkpoint(self) -> None:
        """Save a checkpoint before the next update, if there is a `Checkpoint` callback."""
        self._events.wants_checkpoint = True


@public("skmlp.callbacks")
class Callback:
    """Base class of the callbacks. Subclass it, and define the events that you need.

    Events come one at a time, but when members are trained together theirs are interleaved and
    come from worker threads. Under ``n_jobs`` each worker process calls its own copy: what it logs
    comes back, and what it stores on itself does not.

    Only `on_gradient` and `on_update` make training return to Python at every update.
    """

    #: Whether it is also sent to joblib's workers. If not, `_oversee` tells it what they do.
    _travels: ClassVar[bool] = True

    def on_fit_begin(self, fit: FitState) -> None:
        """The data is prepared, and training is about to start."""

    def on_member_begin(self, fit: FitState, member: int) -> None:
        """A member's first attempt is about to start, or its refit after a race of candidates."""

    def on_attempt_begin(self, state: TrainingState) -> None:
        """An attempt, or a refit, has its first weights or has been resumed."""

    def on_gradient(self, state: TrainingState) -> None:
        """The gradient of an update is ready, and may be changed."""

    def on_update(self, state: TrainingState) -> None:
        """An update was made."""

    def on_progress(self, state: TrainingState) -> None:
        """Training goes on. This comes about every 40 ms, also inside a long epoch."""

    def on_validation(self, state: TrainingState) -> None:
        """The validation score was computed, and is about to be compared with the best."""

    def on_new_best(self, state: TrainingState) -> None:
        """That score is the attempt's best; without validation, the training loss is."""

    def on_epoch_end(self, state: TrainingState) -> None:
        """An epoch is complete, validated if that was due, and in the history."""

    def on_checkpoint(self, state: TrainingState) -> None:
        """A checkpoint was written."""

    def on_abort(self, state: TrainingState) -> None:
        """The attempt was cancelled, or is ended by the exception ``state.error``."""

    def on_attempt_end(self, state: TrainingState) -> None:
        """An attempt has ended without an exception."""

    def on_member_end(self, fit: FitState, member: int) -> None:
        """A member is trained."""

    def on_fit_end(self, fit: FitState) -> None:
        """``fit.estimator`` is fitted."""

    def _events(self) -> set[str]:
        """The events to call it for."""
        own = vars(Callback)
        return {e for e in EVENTS if getattr(getattr(self, e), "__func__", None) is not own[e]}

    def _oversee(self, control: Control, runs: Sequence[RunStatus]) -> None:
        """Called on the original every 50 ms, while joblib's workers train."""

    def _for_saving(self) -> "Callback":
        """What a fitted model's saved state holds in place of this callback."""
        return self

    def _close(self) -> None:
        """The fit is over, whether it failed or not."""


EVENTS = tuple(name for name in vars(Callback) if name.startswith("on_"))
