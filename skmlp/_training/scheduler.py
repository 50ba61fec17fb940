"""Which runs come next, and the members that come of them. An executor carries the runs out."""

import math
from dataclasses import dataclass, field, replace

from skmlp._model import history
from skmlp._model.member import Member
from skmlp._training.plan import MemberTask, RunSpec, TrainingJob
from skmlp._training.run import Outcome


@dataclass(eq=False)
class Attempts:
    """The outcomes of one member's runs so far."""

    slot: int
    attempts: list[Outcome] = field(default_factory=list)
    refit: Outcome | None = None

    def held(self) -> list[Member]:
        """The attempts that did not diverge."""
        return [outcome for outcome in self.attempts if isinstance(outcome, Member)]

    def best(self) -> Member:
        """The best of them. A tie goes to the earlier attempt."""
        if not (held := self.held()):
            raise ValueError(self.attempts[0])
        return max(held, key=lambda m: (m.progress.best_score, -m.progress.best_loss))

    def refit_epochs(self, share: float | None) -> int:
        """How many epochs of this call led to the best weights, or a share of those."""
        found = self.best().progress
        return math.ceil((share or 1) * ((found.best_epoch or 0) - (found.epoch - found.n_iter)))

    def member(self, refit_share: float | None) -> Member:
        """The best attempt or its refit, with the history of all runs. It shares their weights."""
        best, again = self.best(), self.refit
        member = replace(best.view(), history=history.new_history(), seconds=0.0)
        member.progress = progress = replace(best.progress)
        for run in self.held() + ([again] if isinstance(again, Member) else []):
            if run is best and best.best_row is not None:
                member.best_row = best.best_row + history.length(member.history)
            history.extend(member.history, run.history)
            member.seconds += run.seconds
            if run.was_cut or (run.progress.ends_member and run is not again):
                progress.stop_reason = run.progress.stop_reason
        if failures := [outcome for outcome in self.attempts if isinstance(outcome, str)]:
            progress.problem = f"{len(failures)} of the attempts had to be given up. {failures[0]}"
        if isinstance(again, str):
            progress.problem = (
                f"The refit had to be given up, and the validated weights were kept. {again}"
            )
        # Nothing has scored the refit's weights, so they must have come most of the way.
        elif (
            again
            and not again.progress.halted
            and 2 * again.progress.n_iter > self.refit_epochs(refit_share)
        ):
            progress.update = again.progress.update
            taken = ("network", "coefs", "intercepts", "extras", "slots")
            return replace(member, **{name: getattr(again, name) for name in taken})
        return member


class Scheduler:
    """Takes each member through its attempts, and then the best one again on all rows.

    Threads may share it, as long as each task stays with one of them.
    """

    def __init__(self, job: TrainingJob) -> None:
        self.job = job
        self.begun: dict[MemberTask, Attempts] = {}

    def begin(self, task: MemberTask) -> None:
        """Announce a member. Its executor announces the end."""
        self.begun[task] = Attempts(task.slot, [task.validated] if task.validated else [])
        self.job.emit("on_member_begin", task.slot)

    def _attempts_left(self, task: MemberTask) -> range:
        record = self.begun[task]
        ended = any(member.progress.ends_member for member in record.held())
        return range(len(record.attempts), 0 if ended or task.validated else task.plan.n_init)

    def ready(self, task: MemberTask) -> list[RunSpec]:
        """The member's runs that wait for no other, in order. With none, it is complete."""
        record = self.begun[task]
        if record.refit is not None or (record.attempts and self.job.control.halt_reason):
            return []
        if attempts := self._attempts_left(task):
            return [RunSpec(task, attempt) for attempt in attempts]
        share = task.plan.refit_share
        if task.plan.refit and record.held() and (n_epochs := record.refit_epochs(share)) > 0:
            best = record.best()
            return [RunSpec(task, best.progress.attempt, n_epochs, best if share else None)]
        return []

    def record(self, spec: RunSpec, outcome: Outcome) -> None:
        """Take the outcomes of a member's runs in their order. Raises if all have diverged."""
        record, n_left = self.begun[spec.task], len(self._attempts_left(spec.task))
        if spec.is_refit:
            record.refit = outcome
        elif n_left == 1 and isinstance(outcome, str) and not record.held():
            if not self.job.forgiving:
                raise ValueError([*record.attempts, outcome][0])
            record.attempts.append(outcome)
            self.job.control.diverged.setdefault(spec.task.candidate, outcome)
        elif n_left:  # Workers also make the attempts that a callback came to skip.
            record.attempts.append(outcome)

    def members(self) -> dict[MemberTask, Member]:
        """The members, without those that a cancel or the clock left no time for."""
        job, found, n_diverged = self.job, {}, 0
        for task in job.tasks:
            record = self.begun.get(task)
            if not (record and record.attempts):
                continue
            if job.forgiving and not record.held():
                n_diverged += 1
                continue
            found[task] = record.member(task.plan.refit_share)
            if job.deadline is not None and self.ready(task):
                found[task].progress.stop_reason = "max_time"
        if not found:
            return {}
        kept = {task: member for task, member in found.items() if _is_usable(task, member)}
        if not kept:  # A model needs one, and part of an epoch is better than none.
            task = max(found, key=lambda task: found[task].progress.offset > 0)
            kept = {task: found[task]}
        if job.control.halt_reason or len(kept) + n_diverged < len(job.tasks):
            first = next(iter(kept.values()))
            first.progress.stop_reason = job.control.halt_reason or "max_time"
        return kept


def _is_usable(task: MemberTask, member: Member) -> bool:
    """Whether it has had an epoch, or needed none, as when L-BFGS finds it converged at once."""
    needed_none = task.start is not None or not task.plan.max_iter or not member.was_cut
    return needed_none or member.progress.n_iter > 0
