"""Members and their attempts: who trains what, on which thread or worker, and for how long."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeAlias

import joblib
import sklearn
from sklearn.utils.parallel import Parallel, delayed

from skmlp._engine.threads import thread_limit
from skmlp._training import history
from skmlp._training.calibration import calibrate
from skmlp._training.divergence import DivergenceError
from skmlp._training.job import Job
from skmlp._training.member import Member
from skmlp._training.run import Run

#: An attempt's result. One that diverged is forgiven if another did not.
Outcome: TypeAlias = Member | DivergenceError

#: Reasons to stop that come from outside. They stand for the whole fit, wherever they struck.
INTERRUPTIONS = ("cancelled", "max_time")


def train(job: Job) -> list[Member]:
    """Train every member. Those that a time limit or a cancel left untouched are left out."""
    n_members, plan = len(job.folds), job.plan
    n_workers = 1 if plan.incremental else joblib.effective_n_jobs(plan.n_jobs or 1)
    with _halting_on_error(job):
        if n_workers > 1 and n_members * plan.n_init > 1:
            members = _train_on_workers(job, n_workers)
        else:
            members = _train_on_threads(job, min(n_members, plan.n_threads))
    if job.starts or not plan.max_iter:
        return members
    trained = [m for m in members if m.progress.n_iter or m.progress.offset]
    if len(trained) < len(members) and trained:
        skipped = next(m for m in members if m not in trained)
        trained[0].progress.stop_reason = skipped.progress.stop_reason
    return trained or members[:1]


@contextmanager
def _halting_on_error(job: Job) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        job.control.error = job.control.error or error
        raise


def _share_of_time(job: Job, deadline: float | None, n_turns: int) -> float | None:
    """The deadline of the first of several equal turns."""
    if deadline is None:
        return None
    now = job.control.now()
    return now + (deadline - now) / n_turns


def _turns_left(task: int, n_tasks: int, n_workers: int) -> int:
    return math.ceil(n_tasks / n_workers) - task // n_workers


def _train_on_threads(job: Job, n_threads: int) -> list[Member]:
    n_members, control, config = len(job.folds), job.control, sklearn.get_config()
    unfinished = set(range(n_members))

    def train_member(slot: int) -> Member:
        with _halting_on_error(job), sklearn.config_context(**config):
            if control.error:
                raise control.error
            member = _train_member(job, slot, _turns_left(slot, n_members, n_threads))
        unfinished.discard(slot)
        # The last members inherit the threads of those that are done.
        control.n_active = min(n_threads, len(unfinished))
        return member

    control.n_active = n_threads
    if n_threads == 1:
        return [train_member(slot) for slot in range(n_members)]
    with ThreadPoolExecutor(n_threads, "skmlp-member") as pool, _halting_on_error(job):
        futures = [pool.submit(train_member, slot) for slot in range(n_members)]
        while wait(futures, timeout=0.1).not_done:  # An endless wait would not see every Ctrl-C.
            pass
        if control.error:
            raise control.error
        return [future.result() for future in futures]


def _train_member(job: Job, slot: int, n_turns: int) -> Member:
    deadline, plan = _share_of_time(job, job.deadline, n_turns), job.plan
    job.emit("on_member_begin", slot)
    outcomes: list[Outcome] = []
    for attempt in range(plan.n_init):
        outcomes.append(_attempt(job, slot, attempt, deadline, plan.n_init - attempt + plan.refit))
        if _ends_member(outcomes[-1]) or job.control.halt_reason:
            break
    member = _refit(job, slot, choose(outcomes), deadline, 1)
    job.emit("on_member_end", slot)
    return member


def _train_on_workers(job: Job, n_workers: int) -> list[Member]:
    plan, slots = job.plan, range(len(job.folds))
    for slot in slots:
        job.emit("on_member_begin", slot)
    tasks = [(slot, attempt) for slot in slots for attempt in range(plan.n_init)]
    refit_turns = plan.refit * _turns_left(0, len(slots), n_workers)
    with Parallel(n_jobs=plan.n_jobs, batch_size=1) as parallel:
        outcomes = parallel(
            delayed(_on_worker)(
                _attempt, job, n_workers, *task, job.deadline,
                _turns_left(i, len(tasks), n_workers) + refit_turns,
            )
            for i, task in enumerate(tasks)
        )  # fmt: skip
        members = [choose(outcomes[s * plan.n_init : (s + 1) * plan.n_init]) for s in slots]
        if plan.refit:
            members = parallel(
                delayed(_on_worker)(
                    _refit, job, n_workers, slot, members[slot], job.deadline,
                    _turns_left(slot, len(slots), n_workers),
                )
                for slot in slots
            )  # fmt: skip
    for slot in slots:
        job.emit("on_member_end", slot)
    return members


def _on_worker(
    task: Callable[..., Outcome], job: Job, n_workers: int, *arguments: object
) -> Outcome:
    # Workers in this process share its threads; those elsewhere obey their own limit too.
    n_threads = min(thread_limit(None), max(1, job.plan.n_threads // n_workers))
    return task(replace(job, plan=replace(job.plan, n_threads=n_threads)), *arguments)


def _attempt(job: Job, slot: int, attempt: int, deadline: float | None, n_turns: int) -> Outcome:
    run = job.plan.run(job, slot, attempt, deadline=_share_of_time(job, deadline, n_turns))
    try:
        return _finish(run)
    except DivergenceError as error:
        return error


def _finish(run: Run) -> Member:
    member = run.finish()
    if run.plan.calibration and member.progress.n_iter and not run.halted:
        calibrate(run, member)
    return member


def _ends_member(outcome: Outcome) -> bool:
    return isinstance(outcome, Member) and outcome.progress.ends_member


def choose(outcomes: Sequence[Outcome]) -> Member:
    """The best attempt, with the history of them all. A tie goes to the earlier one."""
    last = next((i for i, outcome in enumerate(outcomes) if _ends_member(outcome)), len(outcomes))
    attempts = [outcome for outcome in outcomes[: last + 1] if isinstance(outcome, Member)]
    errors = [outcome for outcome in outcomes[: last + 1] if isinstance(outcome, DivergenceError)]
    if not attempts:
        raise ValueError(str(errors[0]))
    best = max(attempts, key=lambda m: (m.progress.best_score, -m.progress.best_loss))
    if len(attempts) > 1:
        merged = history.new_history()
        for attempt in attempts:
            if attempt is best and best.best_row is not None:
                best.best_row += history.length(merged)
            history.extend(merged, attempt.history)
        best.history = merged
    if attempts[-1].progress.stop_reason in INTERRUPTIONS or attempts[-1].progress.ends_member:
        best.progress.stop_reason = attempts[-1].progress.stop_reason
    if errors:
        best.progress.problem = f"{len(errors)} of the attempts had to be given up. {errors[0]}"
    return best


def _refit(job: Job, slot: int, member: Member, deadline: float | None, n_turns: int) -> Member:
    """Train again on all rows, from the chosen attempt's first weights, for its best epochs."""
    found = member.progress
    n_epochs = (found.best_epoch or 0) - (found.epoch - found.n_iter)
    if not job.plan.refit or n_epochs < 1 or job.control.halt_reason:
        return member
    deadline = _share_of_time(job, deadline, n_turns)
    run = job.plan.run(job, slot, found.attempt, refit_epochs=n_epochs, deadline=deadline)
    try:
        again = _finish(run)
    except DivergenceError as error:
        found.problem = (
            f"The refit had to be given up, and the validated weights were kept. {error}"
        )
        return member
    history.extend(member.history, again.history)
    if run.halted or again.progress.stop_reason in INTERRUPTIONS:
        found.stop_reason = again.progress.stop_reason
    if run.halted or not again.progress.n_iter:
        return member
    found.update = again.progress.update
    weights = {name: getattr(again, name) for name in ("network", "coefs", "intercepts", "extras")}
    return replace(member, slots=again.slots, **weights)
