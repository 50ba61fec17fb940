"""The loop of one attempt of one member, or of its refit, whatever the solver."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, TypeAlias

import numpy as np

from skmlp._base.warn import warn
from skmlp._model import history
from skmlp._model.member import Member
from skmlp._training.calibration import calibrate
from skmlp._training.callback import TrainingState
from skmlp._training.divergence import WEIGHT_LIMIT, DivergenceError
from skmlp._training.events import Events, Paused
from skmlp._training.interrupts import deferred_interrupt
from skmlp._training.monitor import Monitor
from skmlp._training.plan import RunSpec, Store, TaskData, TrainingJob
from skmlp._training.solvers.base import Solver
from skmlp._training.solvers.batches import BatchSolver
from skmlp._training.solvers.lbfgs import LbfgsSolver
from skmlp._training.solvers.levenberg_marquardt import LevenbergMarquardtSolver
from skmlp._training.workspace import Workspace

#: A run's result, or the account of its divergence. That is forgiven if another attempt held.
Outcome: TypeAlias = Member | str

_SOLVERS = {"lbfgs": LbfgsSolver, "lm": LevenbergMarquardtSolver}


class Run:
    """Trains one network until a rule or a callback stops it.

    It resumes from ``saved``, or else from what the job's store has of it.
    """

    #: False in the middle of a step, when the state must not be saved.
    settled = True
    #: None until it has ended.
    outcome: Outcome | None = None

    def __init__(
        self, job: TrainingJob, spec: RunSpec, loaded: TaskData, saved: dict[str, Any] | None = None
    ) -> None:
        self.job, self._began, plan = job, time.perf_counter(), spec.task.plan
        stored = self._with_store(lambda store: store.load(spec.key))
        #: Whether the store already has this run as it ended.
        self._stored = bool(stored and not saved and stored["member"].progress.stop_reason)
        saved = saved or stored
        self.space = Workspace(job, spec, loaded, saved)
        self.state, self.progress = self.space.state, self.space.progress
        self.events = Events(self.space, TrainingState)
        self.monitor = Monitor(self.events)
        solver = plan.solver or _SOLVERS.get(plan.optimizer._name, BatchSolver)
        self.solver: Solver = solver(self.monitor, saved)

    def finish(self) -> Outcome:
        """Train to the end."""
        with self.stepping(defer_interrupt=self.job.has_store):
            self.begin()
            while self.outcome is None:
                self.step()
        assert self.outcome is not None
        return self.outcome

    @contextmanager
    def stepping(self, *, defer_interrupt: bool) -> Iterator[None]:
        """A block of steps. Divergence becomes the outcome; what was held is raised at the end."""
        events = self.events
        try:
            with deferred_interrupt(events.hold) if defer_interrupt else nullcontext():
                yield
        except DivergenceError as error:
            self.outcome, events.error = str(error), None
        finally:
            held, events.error = events.error, None
        if held:
            raise held

    def begin(self) -> None:
        """Announce the run."""
        if self.progress.n_iter >= self.space.max_iter:
            self.progress.stop_reason = self.progress.stop_reason or "max_iter"
        self.events.emit("on_attempt_begin")
        self.step(0)

    def step(self, max_updates: int | None = None) -> None:
        """Go from one moment at which the state is whole to the next."""
        events = self.events
        try:
            with np.errstate(all="ignore"):  # Overflow is reported as divergence.
                self._step(max_updates)
        except BaseException as error:
            events.hold(error)
        if events.error:
            self._abort()
            raise events.error
        if events.over:
            self._end()

    def _step(self, max_updates: int | None) -> None:
        events, self.settled = self.events, False
        try:
            if max_updates != 0:
                self.solver.advance(max_updates)
            self.monitor.validate_if_asked()
            if events.wants_checkpoint and self.solver.resumable:
                if not self.progress.stop_reason:  # `_end` saves a run that is over.
                    self._checkpoint()
                events.wants_checkpoint = False
        except Paused:
            pass
        except DivergenceError as error:
            self.monitor.recover(error)
        if events.should_pause() and not (events.error or events.over):
            self._out_of_time()
        self.settled = True

    def _out_of_time(self) -> None:
        self.events.deadline, progress = None, self.progress
        progress.stop_reason = "max_time"
        try:
            if progress.offset:
                self.monitor.end_epoch(progress.summed_loss / progress.offset, progress.offset)
            elif progress.n_iter:
                self.monitor.validate()
        except Paused:  # Cancelled as well, and so not finished.
            progress.stop_reason = None
        except DivergenceError as error:
            self.monitor.recover(error)

    def _end(self) -> None:
        space = self.space
        if self.progress.offset and not space.engine.largest_weight() < WEIGHT_LIMIT:
            self.monitor.recover(self.monitor.divergence(space.rows))
        if self.progress.stop_reason:
            self._checkpoint()
        else:
            self._abort()
        self.events.emit("on_attempt_end")
        member = self.result()
        calibrate(space, member)
        if space.spec.task.wants_held_out and space.validation:
            with space.using(space.weights_of(member)), np.errstate(all="ignore"):
                member.held_out = space.outputs(space.validation)
        member.seconds, self.outcome = time.perf_counter() - self._began, member

    def _abort(self) -> None:
        self.events.report_error()
        if self.settled and self.solver.resumable:
            try:
                self._checkpoint()
            except OSError as error:  # It must not take the place of the reason to stop.
                warn(str(error))
        self.events.emit("on_abort")

    def _checkpoint(self) -> None:
        job, space = self.job, self.space
        # Weights that have diverged must not push a good checkpoint out.
        if job.has_store and not self._stored and space.engine.largest_weight() < WEIGHT_LIMIT:
            self.events.report_error()
            if self._with_store(lambda store: store.save(space.spec.key, self.save())):
                self.events.emit("on_checkpoint")

    def _with_store(self, work: Callable[[Store], Any]) -> Any:
        """Only rank 0 sees the files; all get its answer. None if there is no store."""
        if not self.job.has_store:
            return None
        store = self.job.store
        return self.job.collective.lead(lambda: None if store is None else work(store))

    def save(self) -> dict[str, Any]:
        """Everything that resuming needs."""
        return self.state.save(self.space.snapshot()) | self.solver.save()

    def result(self) -> Member:
        """The run as a member with its best weights, or with its last where none is kept."""
        state, halted = self.state, self.events.halted
        member = self.space.snapshot(state.average if state.best is None else state.best)
        if halted and not self.progress.stop_reason:
            member.progress.stop_reason, member.progress.halted = halted, True
        if state.best is None:
            member.progress.best_epoch = self.progress.epoch
            member.best_row = history.length(state.history) - 1 if state.history["epoch"] else None
        return member
