"""How a run listens to the outside: callbacks, errors, other ranks, and the clock."""

import time
from collections.abc import Callable
from typing import Any

from skmlp._base.typing import NDArray
from skmlp._training.divergence import DivergenceError
from skmlp._training.workspace import Workspace


class Paused(Exception):
    """Leaves a long computation, having changed nothing, because the run should stop."""


class Events:
    """Tells the callbacks what happens in a run, and finds out when it must stop.

    A decision that follows from the losses is the same on every rank by itself. Those that follow
    from a clock or a callback are made by rank 0, and passed on. ``view`` makes what callbacks see.
    """

    #: Why the whole fit was cancelled, and the exception that is waiting to be raised.
    halted: str | None = None
    error: BaseException | None = None
    wants_checkpoint = False
    gradient: NDArray | None = None  # during ``on_gradient``
    #: Time spent in callbacks, which the throughput leaves out.
    callback_seconds = 0.0
    #: Of the latest updates. It says how many fit between two looks at the clock.
    seconds_per_row = 0.0

    def __init__(self, space: Workspace, view: Callable[["Events"], Any]) -> None:
        self.space, self.job, self._view = space, space.job, view
        self.deadline: float | None = None
        #: Whether callbacks want to see every update.
        self.watched = "on_gradient" in self.job.listeners or "on_update" in self.job.listeners

    # Callbacks

    def emit(self, event: str) -> None:
        """Call the callbacks. An exception from one is raised once the state is whole."""
        if event not in self.job.listeners:
            return
        self.report_error()
        try:
            values = self.job.collective.lead(lambda: self._call(event))
        except BaseException as error:
            self.hold(error)
            return
        if self.job.collective.rank:
            for (owner, name), value in zip(self._steered(), values, strict=True):
                setattr(owner, name, value)

    def _call(self, event: str) -> list[Any]:
        started = time.perf_counter()
        for callback in self.job.listeners[event]:
            try:
                with self.job.control.lock:
                    getattr(callback, event)(self._view(self))
            except BaseException as error:
                self.hold(error)
        self.callback_seconds += time.perf_counter() - started
        self.report_error()
        return [getattr(owner, name) for owner, name in self._steered()]

    def _steered(self) -> list[tuple[object, str]]:
        """All that a callback can change in the course of a run."""
        names = ("stop_reason", "ends_member", "rate_override", "score")
        return [
            *((self.space.progress, name) for name in names),
            (self.space.state, "wants_validation"),
            (self, "wants_checkpoint"),
            (self, "gradient"),
            (self.job.control, "halt_reason"),
        ]

    def offer_gradient(self, loss: float, penalty: float) -> None:
        """Note a batch's loss, and let the callbacks see and change its gradient in the engine."""
        space = self.space
        space.state.batch_loss = loss * space.plan.reported_share + penalty
        if "on_gradient" in self.job.listeners:
            self.gradient = space.engine.read("gradient").copy()
            self.emit("on_gradient")
            gradient, self.gradient = self.gradient, None
            if self.error:
                raise Paused
            space.engine.write("gradient", gradient)

    # Errors

    def hold(self, error: BaseException) -> None:
        """Keep an exception to be raised. The first one counts, but Ctrl-C outranks an error.

        A search would take the error for one failed candidate, and go on.
        """
        if self.error is None or (
            isinstance(self.error, Exception) and not isinstance(error, Exception)
        ):
            self.error = error

    def report_error(self) -> None:
        """Tell the other ranks, which hold the error in turn, so that a whole state is saved."""
        # Divergence strikes all ranks at once, and another attempt may follow it.
        if self.error and not isinstance(self.error, DivergenceError):
            self.job.collective.fail(self.error)

    # Stopping

    def should_pause(self, *, validating: bool = False) -> bool:
        """Report progress, and say whether anything calls for a stop, the clock included."""
        job, control = self.job, self.job.control
        self.emit("on_progress")
        self.space.share_threads()
        if error := control.error or job.collective.interrupt:
            self.hold(error)
        self.report_error()
        try:
            # The deadline leaves room for one validation, so one that has begun is not thrown away.
            timed = self.deadline is not None and not validating
            late = timed and job.now() >= self.training_deadline()
            stop = job.collective.sum("stopping", bool(self.error or control.halt_reason or late))
        except BaseException as failure:
            self.hold(failure)
            return True
        if stop:
            self.halted = control.halt_reason
        return bool(stop or (self.space.progress.stop_reason and not validating))

    def check(self, *, validating: bool = False) -> None:
        """Give up the computation under way, if the run should stop."""
        if self.should_pause(validating=validating):
            raise Paused

    @property
    def over(self) -> bool:
        """Whether there is nothing more to do."""
        return bool(self.space.progress.stop_reason or self.halted)

    def training_deadline(self) -> float:
        """When updates must end, to leave time for the last validation and the calibration."""
        assert self.deadline is not None
        space = self.space
        n_rows = len(space.validation.rows) if space.validation else 0
        n_rows += len(space.loaded.rows) if space.plan.calibration else 0
        # A forward pass is about a third of the work of training on a row.
        own = self.deadline - 0.4 * n_rows * self.seconds_per_row
        return self.job.collective.broadcast("the deadline", own)
