"""Who trains which member and attempt: on which thread or worker, and for how long."""

import math
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import joblib
import sklearn
from sklearn.utils.parallel import Parallel, delayed

from skmlp._engine.threads import thread_limit
from skmlp._model.member import Member
from skmlp._training.board import Board, Relay, overseeing
from skmlp._training.course import (
    Course,
    Outcome,
    calibrated,
    ends_member,
    ensemble_of,
)
from skmlp._training.divergence import DivergenceError
from skmlp._training.job import Job
from skmlp._training.run import Run

_TIME_OVER_SET_UP = 12


def train(job: Job) -> list[Member]:
    """Train every member. Those that a time limit or a cancel left untouched are left out."""
    n_members, plan = len(job.folds), job.plan
    n_workers = 1 if plan.incremental else joblib.effective_n_jobs(plan.n_jobs or 1)
    if job.store:
        job.store.bind(job)
    with _halting_on_error(job):
        if n_workers > 1 and n_members * plan.n_init > 1:
            return ensemble_of(job, _train_on_workers(job, n_workers))
        # torch has threads of its own, and captures one graph at a time.
        n_threads = min(n_members, plan.n_threads) if plan.engine in ("native", "numpy") else 1
        return ensemble_of(job, _train_on_threads(job, n_threads))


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


def _too_late(job: Job) -> bool:
    """Whether to begin no more new runs: merely drawing the weights of many would take long."""
    if job.starts:
        return False
    # With a store, a run that seems new may turn out to be trained.
    timed = job.deadline is not None and not job.store
    return bool(job.control.halt_reason) or (timed and job.control.now() >= (job.deadline or 0))


def _outcome(job: Job, start: Callable[..., Run], deadline: float | None) -> Outcome:
    began = 0.0 if deadline is None else job.control.now()
    run = start(deadline=deadline)
    if deadline is not None and job.deadline is not None:
        # A share of time that setting up would eat is of no use, so later runs give way.
        least = began + _TIME_OVER_SET_UP * (job.control.now() - began)
        run.deadline = min(job.deadline, max(deadline, least))
    try:
        return calibrated(run, run.finish())
    except DivergenceError as error:
        return str(error)


def _train_on_threads(job: Job, n_threads: int) -> list[Member | None]:
    n_members, control, config = len(job.folds), job.control, sklearn.get_config()
    unfinished = set(range(n_members))

    def train_member(slot: int) -> Member | None:
        with _halting_on_error(job), sklearn.config_context(**config):
            if control.error:
                raise control.error
            if slot and _too_late(job):
                return None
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
    deadline, course = _share_of_time(job, job.deadline, n_turns), Course(slot)
    job.emit("on_member_begin", slot)
    while (n_runs := course.runs_left(job)) and not (course.attempts and _too_late(job)):
        start = partial(course.next_run, job)
        course.add(job, _outcome(job, start, _share_of_time(job, deadline, n_runs)))
    member = course.member()
    if n_runs:
        member.progress.stop_reason = job.control.halt_reason or "max_time"
    job.emit("on_member_end", slot)
    return member


def _train_on_workers(job: Job, n_workers: int) -> list[Member | None]:
    plan, courses = job.plan, [Course(slot) for slot in range(len(job.folds))]
    for course in courses:
        job.emit("on_member_begin", course.slot)
    # One member's attempts may end in any order, so each is told only its number.
    attempts = [(course, attempt) for course in courses for attempt in range(plan.n_init)]
    sent = replace(job, callbacks=[callback for callback in job.callbacks if callback._travels])

    with (
        overseeing(job) as board,
        _awaiting_threads(job),
        Parallel(plan.n_jobs, batch_size=1) as go,
    ):

        def carry_out(tasks: list[tuple[Course, int | None]], later_turns: int) -> None:
            outcomes = go(
                delayed(_on_worker)(
                    sent, board, n_workers, course, attempt,
                    _turns_left(i, len(tasks), n_workers) + later_turns,
                )
                for i, (course, attempt) in enumerate(tasks)
            )  # fmt: skip
            for (course, attempt), outcome in zip(tasks, outcomes, strict=True):
                if isinstance(outcome, Member) and outcome.progress.halted:
                    job.control.halt_reason = outcome.progress.stop_reason
                wanted = attempt is None or not any(map(ends_member, course.attempts))
                if outcome is not None and wanted:
                    course.add(job, outcome)

        carry_out([*attempts], plan.refit * _turns_left(0, len(courses), n_workers))
        if not _too_late(job):
            carry_out([(course, None) for course in courses if course.runs_left(job)], 0)
    members = [course.member() if course.attempts else None for course in courses]
    for course, member in zip(courses, members, strict=True):
        if member and course.runs_left(job):
            member.progress.stop_reason = "max_time"
        job.emit("on_member_end", course.slot)
    return members


@contextmanager
def _awaiting_threads(job: Job) -> Iterator[None]:
    """After an error joblib kills its processes, but its threads must be told and waited for."""
    try:
        with _halting_on_error(job):
            yield
    finally:
        for task in job.control.tasks:
            task.wait()


def _on_worker(
    job: Job, path: str | None, n_workers: int, course: Course, attempt: int | None, n_turns: int
) -> Outcome | None:
    """One attempt, or with ``attempt=None`` the refit. None if it is too late to begin."""
    control, callbacks, ended = job.control, list(job.callbacks), threading.Event()
    try:
        control.tasks.append(ended)
        if path and os.path.exists(path):  # A worker on another machine has to do without.
            board = Board(path, job.plan.n_init)
            board.share_halt(control)
            callbacks.append(Relay(board))
        if control.error or ((course.slot or attempt != 0) and _too_late(job)):
            return None
        # Workers in this process share its threads; those elsewhere obey their own limit too.
        n_threads = min(thread_limit(None), max(1, job.plan.n_threads // n_workers))
        job = replace(job, plan=replace(job.plan, n_threads=n_threads), callbacks=callbacks)
        deadline = _share_of_time(job, job.deadline, n_turns)
        if attempt is None:
            return _outcome(job, partial(course.next_run, job), deadline)
        return _outcome(job, partial(job.plan.run, job, course.slot, attempt), deadline)
    finally:
        ended.set()
