"""How a run listens to the outside: callbacks, errors, the clock, and the store."""

import time
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._training.attempt import Attempt
from skmlp._training.divergence import WEIGHT_LIMIT
from skmlp._training.events import TrainingState


class Paused(Exception):
    """Leaves a long computation, having changed nothing, because the run should stop."""


class SteeredAttempt(Attempt):
    """An attempt that tells the callbacks what happens, and finds out when it must stop."""

    #: Whether the solver can carry on from the state between two steps.
    resumable: ClassVar[bool] = True
    #: Time spent in callbacks, which the throughput leaves out.
    callback_seconds = 0.0
    _validating = False

    def emit(self, event: str) -> None:
        """Call the callbacks. An exception from one is raised once the state is whole."""
        for callback in self.job.listeners[event]:
            started = time.perf_counter()
            try:
                with self.job.control.lock:
                    getattr(callback, event)(TrainingState(self))
            except BaseException as error:
                self.hold(error)
            self.callback_seconds += time.perf_counter() - started

    def hold(self, error: BaseException) -> None:
        """Keep an exception to be raised. The first one counts, but Ctrl-C outranks an error.

        A search would take the error for one failed candidate, and go on.
        """
        if self.error is None or (
            isinstance(self.error, Exception) and not isinstance(error, Exception)
        ):
            self.error = error

    def should_pause(self) -> bool:
        """Report progress, and say whether anything calls for a stop, the clock included."""
        control = self.job.control
        self.emit("on_progress")
        self._share_threads()
        if control.error is not None:
            self.hold(control.error)
        # The deadline leaves room for one validation, so one that has begun is not thrown away.
        timed = self.deadline is not None and not self._validating
        late = timed and control.now() >= self.training_deadline()
        if not control.agree(bool(self.error or control.halt_reason or late)):
            return self.progress.stop_reason is not None and not self._validating
        self.halted = control.halt_reason
        return True

    def training_deadline(self) -> float:
        """When updates must end, to leave time for the last validation and the calibration."""
        assert self.deadline is not None
        n_rows = 0 if self.validation_rows is None else len(self.validation_rows)
        n_rows += len(self.job.rows) if self.plan.calibration else 0
        # A forward pass is about a third of the work of training on a row.
        return self.deadline - 0.4 * n_rows * self.seconds_per_row

    def pieces(self, rows: NDArray) -> Iterator[slice]:
        """Cut rows into pieces between which the run can be stopped."""
        for start in range(0, len(rows), self.piece_rows):
            if start and self.should_pause():
                raise Paused
            yield slice(start, start + self.piece_rows)

    def _save(self) -> None:
        store = self.job.store
        if not store or self.stored:
            return
        # Weights that have diverged must not push a good checkpoint out.
        if np.abs(self.engine.read("weights")).max() < WEIGHT_LIMIT and store.save(
            self.key, self.state()
        ):
            self.emit("on_checkpoint")
