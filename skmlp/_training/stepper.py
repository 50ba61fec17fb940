"""The runs of a job, one after another, advanced by a caller: what lies beneath the Trainer."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from skmlp._model.member import Member
from skmlp._training.batches import BatchRun
from skmlp._training.course import Course, Outcome, calibrated, ensemble_of
from skmlp._training.divergence import DivergenceError
from skmlp._training.job import Control, Job
from skmlp._training.run import Run


class Stepper:
    """``run`` is the current run. Once it has ``ended`` it stays until the next one is needed."""

    run: Run

    def __init__(self, job: Job, on_done: Callable[[], None]) -> None:
        self.job, self.on_done = job, on_done
        self.courses: list[Course] = []
        self.frozen: frozenset[str] = frozenset()
        self.ended = True
        #: Why nothing can go on: every attempt diverged, or an exception struck inside a step.
        self.failure: str | None = None

    @property
    def done(self) -> bool:
        """Whether no run is under way or to come."""
        if not self.ended or self.courses[-1].runs_left(self.job):
            return False
        return len(self.courses) == len(self.job.folds) or bool(self.job.control.halt_reason)

    def start(self) -> None:
        """Begin the fit and its first run."""
        if self.job.store:
            self.job.store.bind(self.job)
        self.job.emit("on_fit_begin")
        self.open_next()

    def open_next(self) -> None:
        """Begin the run that follows one that has ended."""
        if not (self.courses and self.courses[-1].runs_left(self.job)):
            self.courses.append(Course(len(self.courses)))
            self.job.emit("on_member_begin", self.courses[-1].slot)
        self.run, self.ended = self.courses[-1].next_run(self.job), False
        if self.frozen != self.run.frozen:
            self.frozen = self.frozen or self.run.frozen  # A checkpoint has its own.
            self.run.freeze(self.frozen)
        self._carry_out(self.run.begin)

    def require_run(self) -> Run:
        """The run that makes the next update."""
        run = self.run
        if isinstance(run, BatchRun) and run.progress.offset >= len(run.rows) and not self.ended:
            self.step(1)  # An exception came between the epoch's last update and its validation.
        if self.done:
            raise RuntimeError(
                f"Training is over ({self.run.progress.stop_reason or 'cancelled'})."
            )
        if self.ended:
            self.open_next()
        return self.run

    def step(self, max_updates: int | None) -> None:
        """As `Run.step`."""
        self._carry_out(lambda: self.run.step(max_updates))

    def _carry_out(self, action: Callable[[], None]) -> None:
        run = self.run
        if self.failure:
            raise RuntimeError(f"Training cannot go on: {self.failure}")
        outcome: Outcome | None = None
        try:
            with run.holding_interrupts():
                action()
                if run.over:
                    run.end()
            if run.over:
                outcome = self._result()
        except DivergenceError as error:
            outcome, run.error = str(error), None
        except BaseException as error:
            run.error = None
            if not (run.settled and run.resumable):
                self.failure = f"{error!r} struck inside a step. Go back with set_state."
            raise
        held, run.error = run.error, None
        if outcome is not None:
            self._record(outcome)
        if held:
            raise held

    def _result(self) -> Member:
        run = self.run
        current = run.engine.read("weights").copy()
        member = calibrated(run, run.result())
        run.engine.write("weights", current)
        return member

    def _record(self, outcome: Outcome) -> None:
        course, job = self.courses[-1], self.job
        try:
            course.add(job, outcome)
        except ValueError as error:
            course.attempts.pop()
            self.failure = str(error)
            raise
        self.ended = True
        if not course.runs_left(job):
            job.emit("on_member_end", course.slot)
        if self.done:
            if job.store and not job.control.halt_reason:
                job.store.finish()
            self.on_done()

    @contextmanager
    def inspecting(self) -> Iterator[None]:
        """A block in which a run that has ended computes as if it had not, and unwatched."""
        run = self.run
        kept = run.job, run.progress, run.halted
        if self.ended:
            run.job = replace(run.job, callbacks=(), control=Control())
            run.progress, run.halted = replace(run.progress, stop_reason=None), None
        try:
            yield
        finally:
            if self.ended:
                run.job, run.progress, run.halted = kept

    def members(self) -> list[Member]:
        """The model as it would be if the fit ended now. It shares their weights."""
        if self.failure and not self.run.settled:
            raise RuntimeError(f"There is no model: {self.failure}")
        courses = list(self.courses)
        if not self.ended:
            outcome = self.run.result()
            outcome.progress.stop_reason, outcome.progress.halted = "unfinished", True
            courses[-1] = replace(courses[-1], attempts=list(courses[-1].attempts))
            courses[-1].add(self.job, outcome)
        members = ensemble_of(self.job, [course.member() for course in courses])
        if not self.done:
            members[0].progress.stop_reason = "unfinished"
        return members

    def state(self) -> dict[str, Any]:
        """Everything that `restore` needs."""
        if self.failure:
            raise RuntimeError(f"There is no state to give: {self.failure}")
        run = self.run
        return {
            "courses": self.courses,
            "ended": self.ended,
            "refit_epochs": run.max_iter if run.is_refit else None,
            "run": run.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Go to a `state`, which it takes over. Callbacks hear nothing of it."""
        job, saved = self.job, state["run"]
        self.courses, self.ended, self.failure = state["courses"], state["ended"], None
        job.control.halt_reason = None
        attempt, slot = saved["member"].progress.attempt, self.courses[-1].slot
        self.run = job.plan.run(job, slot, attempt, refit_epochs=state["refit_epochs"])
        self.run.restore(saved)
        self.run.stored, self.frozen = False, self.run.frozen
