"""One member's way through its attempts and its refit, and the network that comes of them."""

from dataclasses import dataclass, field, replace
from typing import TypeAlias

from skmlp._base.plain import saved_as
from skmlp._model import history
from skmlp._model.member import Member
from skmlp._training.calibration import calibrate
from skmlp._training.job import Job
from skmlp._training.run import Run

#: A run's result, or the account of its divergence. That is forgiven if another attempt held.
Outcome: TypeAlias = Member | str

#: Reasons to stop that come from outside. They stand for the whole fit, wherever they struck.
INTERRUPTIONS = ("cancelled", "max_time")


@saved_as("course")
@dataclass(eq=False)
class Course:
    """The outcomes of one member's runs so far. `fit` and the `Trainer` both follow it."""

    slot: int
    attempts: list[Outcome] = field(default_factory=list)
    refit: Outcome | None = None

    def runs_left(self, job: Job) -> int:
        """How many runs are still to come, at most."""
        if self.refit is not None or (self.attempts and job.control.halt_reason):
            return 0
        if not self._attempts_over(job):
            return job.plan.n_init - len(self.attempts) + job.plan.refit
        return int(job.plan.refit and self._refit_epochs() > 0)

    def next_run(self, job: Job, deadline: float | None = None) -> Run:
        """The next attempt; after the last, the best one again on all rows for its best epochs."""
        if not self._attempts_over(job):
            return job.plan.run(job, self.slot, len(self.attempts), deadline=deadline)
        attempt, n_epochs = self._best().progress.attempt, self._refit_epochs()
        return job.plan.run(job, self.slot, attempt, refit_epochs=n_epochs, deadline=deadline)

    def add(self, job: Job, outcome: Outcome) -> None:
        """Record the outcome of `next_run`. Raises once every attempt has diverged."""
        if self._attempts_over(job):
            self.refit = outcome
            return
        self.attempts.append(outcome)
        if self._attempts_over(job):
            self._best()

    def _attempts_over(self, job: Job) -> bool:
        return len(self.attempts) >= job.plan.n_init or any(map(ends_member, self.attempts))

    def _held(self) -> list[Member]:
        return [outcome for outcome in self.attempts if isinstance(outcome, Member)]

    def _best(self) -> Member:
        """A tie goes to the earlier attempt."""
        if not (held := self._held()):
            raise ValueError(self.attempts[0])
        return max(held, key=lambda m: (m.progress.best_score, -m.progress.best_loss))

    def _refit_epochs(self) -> int:
        found = self._best().progress
        return (found.best_epoch or 0) - (found.epoch - found.n_iter)

    def member(self) -> Member:
        """The best attempt or its refit, with the history of all runs. It shares their weights."""
        best, held = self._best(), self._held()
        member = replace(best.view(), progress=replace(best.progress))
        member.history = history.new_history()
        for attempt in held:
            if attempt is best and best.best_row is not None:
                member.best_row = best.best_row + history.length(member.history)
            history.extend(member.history, attempt.history)
            if _was_cut(attempt) or ends_member(attempt):
                member.progress.stop_reason = attempt.progress.stop_reason
        if failures := [outcome for outcome in self.attempts if isinstance(outcome, str)]:
            member.progress.problem = (
                f"{len(failures)} of the attempts had to be given up. {failures[0]}"
            )
        return member if self.refit is None else self._refitted(member, self.refit)

    def _refitted(self, member: Member, again: Outcome) -> Member:
        if isinstance(again, str):
            member.progress.problem = (
                f"The refit had to be given up, and the validated weights were kept. {again}"
            )
            return member
        history.extend(member.history, again.history)
        if _was_cut(again):
            member.progress.stop_reason = again.progress.stop_reason
        # Nothing has judged the refit's weights, so they must have come most of the way.
        if again.progress.halted or 2 * again.progress.n_iter <= self._refit_epochs():
            return member
        member.progress.update = again.progress.update
        taken = ("network", "coefs", "intercepts", "extras", "slots")
        return replace(member, **{name: getattr(again, name) for name in taken})


def ends_member(outcome: Outcome) -> bool:
    """Whether a callback wants no further attempt."""
    return isinstance(outcome, Member) and outcome.progress.ends_member


def _was_cut(member: Member) -> bool:
    return member.progress.halted or member.progress.stop_reason in INTERRUPTIONS


def calibrated(run: Run, member: Member) -> Member:
    """The result of a run that has ended, with its last correction."""
    last = run.network.blocks[-1].layer
    frozen = any(block.layer == last and block.name in run.frozen for block in run.network.blocks)
    if run.plan.calibration and member.progress.n_iter and not (member.progress.halted or frozen):
        calibrate(run, member)
    return member


def ensemble_of(job: Job, members: list[Member | None]) -> list[Member]:
    """The members of the model. Those that a cancel or the clock left no time for are left out."""
    present = [member for member in members if member is not None]
    kept = present
    if job.plan.max_iter and not job.starts:
        begun = [m for m in present if m.progress.n_iter or m.progress.offset]
        # One that L-BFGS found converged at once has no epoch either.
        kept = [m for m in present if m.progress.n_iter or not _was_cut(m)]
        kept = kept or begun[:1] or present[:1]
    if job.control.halt_reason:
        kept[0].progress.stop_reason = job.control.halt_reason
    elif len(kept) < len(members):
        kept[0].progress.stop_reason = "max_time"
    return kept
