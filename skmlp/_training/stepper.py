"""The executor beneath the Trainer: a scheduler's runs in turn, advanced by a caller."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Protocol

from skmlp._model.member import Member
from skmlp._training.plan import MemberTask, RunSpec, TrainingJob
from skmlp._training.run import Outcome, Run
from skmlp._training.scheduler import Attempts, Scheduler


class Jobs(Protocol):
    """The jobs of a fit. Each may depend on the members of those before it."""

    job: TrainingJob | None

    def advance(self, members: Mapping[MemberTask, Member]) -> None:
        """Take the members of ``job``, and put the next job in its place, or None."""


class Stepper:
    """``run`` is the current run. Once it has ``ended`` it stays until the next one is needed."""

    run: Run

    def __init__(self, jobs: Jobs, on_done: Callable[[], None]) -> None:
        assert jobs.job
        self.jobs, self.on_done = jobs, on_done
        self.job, self.scheduler = jobs.job, Scheduler(jobs.job)
        self.earlier: list[Attempts] = []  # of the jobs that are over
        self.frozen: frozenset[str] = frozenset()
        self.ended = True
        #: Why nothing can go on: every attempt diverged, or an exception struck inside a step.
        self.failure: str | None = None

    def _ready(self) -> list[RunSpec]:
        """The current member's runs to come."""
        begun = self.scheduler.begun
        return self.scheduler.ready(next(reversed(begun))) if begun else []

    @property
    def done(self) -> bool:
        """Whether no run is under way or to come."""
        return self.jobs.job is None

    def _advance_if_over(self) -> None:
        """Go on to the next job, if this one has no run under way or to come."""
        last = len(self.scheduler.begun) == len(self.job.tasks) or self.job.control.halt_reason
        if self.ended and last and not self._ready():
            self.jobs.advance(self.scheduler.members())
            if job := self.jobs.job:
                self.earlier += self.scheduler.begun.values()
                self.job, self.scheduler = job, Scheduler(job)

    def start(self) -> None:
        """Begin the first run, or the one that follows a run that has ended."""
        if is_new := not self._ready():
            self.scheduler.begin(self.job.tasks[len(self.scheduler.begun)])
        spec = self._ready()[0]
        loaded = spec.task.load() if is_new else self.run.space.loaded
        self.run, self.ended = Run(self.job, spec, loaded), False
        if self.frozen != self.run.state.frozen:
            self.frozen = self.frozen or self.run.state.frozen  # A checkpoint has its own.
            self.run.space.freeze(self.frozen)
        self._carry_out(self.run.begin)

    def require_run(self) -> Run:
        """The run that makes the next update."""
        if self.run.progress.offset >= len(self.run.space.rows) and not self.ended:
            self.step(1)  # An exception came between the epoch's last update and its validation.
        if self.done:
            raise RuntimeError(
                f"Training is over ({self.run.progress.stop_reason or 'cancelled'})."
            )
        if self.ended:
            self.start()
        return self.run

    def step(self, max_updates: int | None) -> None:
        """As `Run.step`."""
        self._carry_out(lambda: self.run.step(max_updates))

    def _carry_out(self, action: Callable[[], None]) -> None:
        run = self.run
        if self.failure:
            raise RuntimeError(f"Training cannot go on: {self.failure}")
        try:
            with run.stepping(defer_interrupt=True):
                action()
        except BaseException as error:
            if run.outcome is None and not (run.settled and run.solver.resumable):
                self.failure = f"{error!r} struck inside a step. Go back with set_state."
            raise
        finally:
            if run.outcome is not None:
                self._record(run.space.spec, run.outcome)

    def _record(self, spec: RunSpec, outcome: Outcome) -> None:
        try:
            self.scheduler.record(spec, outcome)
        except ValueError as error:
            self.failure = str(error)
            raise
        self.ended = True
        if not self._ready():
            self.job.emit("on_member_end", spec.task.slot)
        self._advance_if_over()
        if self.done:
            self.on_done()

    def members(self) -> dict[MemberTask, Member]:
        """Those of the current job, as they would be if it ended now. They share their weights."""
        if self.failure and not self.run.settled:
            raise RuntimeError(f"There is no model: {self.failure}")
        scheduler = Scheduler(self.job)
        for task, record in self.scheduler.begun.items():
            scheduler.begun[task] = replace(record, attempts=list(record.attempts))
        if not self.ended:
            outcome = self.run.result()
            outcome.progress.stop_reason, outcome.progress.halted = "unfinished", True
            scheduler.record(self.run.space.spec, outcome)
        members = scheduler.members()
        if members and not self.done:
            next(iter(members.values())).progress.stop_reason = "unfinished"
        return members

    def state(self) -> dict[str, Any]:
        """Everything that `restore` needs."""
        if self.failure:
            raise RuntimeError(f"There is no state to give: {self.failure}")
        return {
            "courses": [*self.earlier, *self.scheduler.begun.values()],
            "ended": self.ended,
            "refit_epochs": self.run.space.spec.refit_epochs,
            "run": self.run.save(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Go from the start to a `state`, which it takes over. Callbacks hear nothing of it."""
        self.job.control.halt_reason, saved = None, state["run"]
        for place, record in enumerate(state["courses"], 1):
            job, task = self.job, self.job.tasks[len(self.scheduler.begun)]
            self.scheduler.begun[task] = record
            self.ended = state["ended"] or place < len(state["courses"])
            self._advance_if_over()
        spec = RunSpec(task, saved["member"].progress.attempt, state["refit_epochs"])
        self.run = Run(job, spec, task.load(refit=True) if spec.is_refit else task.load(), saved)
        self.frozen = self.run.state.frozen
