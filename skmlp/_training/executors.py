"""Carrying out a scheduler's runs: on which thread or worker, and for how long."""

import math
import os
import threading
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import contextmanager, nullcontext
from dataclasses import replace

import joblib
import sklearn
from sklearn.utils.parallel import Parallel, delayed

from skmlp._base.blas import one_blas_thread
from skmlp._base.pool import ThreadPool
from skmlp._engine.threads import thread_limit
from skmlp._model.member import Member
from skmlp._training.lockstep import Runs, train_together
from skmlp._training.plan import MemberTask, RunSpec, TaskData, TrainingJob
from skmlp._training.run import Outcome, Run
from skmlp._training.scheduler import Scheduler
from skmlp._training.worker_status import Relay, overseeing

_TIME_OVER_SET_UP = 12
#: The members that a GPU trains at once: their number, and the bytes of their inputs.
_MOST_TOGETHER, _MOST_BYTES = 64, 2**30
#: The engines that gain by that.
_STACKING = ("cuda",)


def train(job: TrainingJob) -> dict[MemberTask, Member]:
    """Train every member. Those that a time limit or a cancel left untouched are left out."""
    scheduler, plans = Scheduler(job), [task.plan for task in job.tasks]
    n_workers = 1 if job.fit.incremental else joblib.effective_n_jobs(job.n_jobs or 1)
    # Inside a user's threadpool_limits only this thread may change the limit, not the members'.
    uses_blas = any(
        plan.engine == "native" and (plan.initializer.reads_data or not plan.optimizer._first_order)
        for plan in plans
    )
    with one_blas_thread() if uses_blas else nullcontext(), _halting_on_error(job):
        if n_workers > 1 and sum(plan.n_init for plan in plans) > 1:
            _train_on_workers(scheduler, n_workers)
        elif job.collective.thread_safe and plans[1:] and plans[0].engine.startswith(_STACKING):
            _train_in_lockstep(scheduler)
        # torch has threads of its own, and captures one graph at a time.
        elif job.collective.thread_safe and all(p.engine in ("native", "numpy") for p in plans):
            _train_on_threads(scheduler, min(len(plans) + bool(job.chores), job.n_threads))
        else:
            _train_on_threads(scheduler, 1)
        return scheduler.members()


@contextmanager
def _halting_on_error(job: TrainingJob) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        job.control.error = job.control.error or error
        raise


def _share_of_time(job: TrainingJob, deadline: float | None, n_turns: int) -> float | None:
    """The deadline of the first of several equal turns."""
    if deadline is None:
        return None
    now = job.now()
    return now + (deadline - now) / n_turns


def _turns_left(position: int, n_tasks: int, n_workers: int) -> int:
    return math.ceil(n_tasks / n_workers) - position // n_workers


def _too_late(job: TrainingJob, task: MemberTask) -> bool:
    """Whether to begin no more new runs: merely drawing the weights of many would take long."""
    if task.start:
        return False
    # With a store, a run that seems new may turn out to be trained.
    timed = job.deadline is not None and not job.has_store
    return bool(job.control.halt_reason) or (timed and job.now() >= (job.deadline or 0))


def _new_run(job: TrainingJob, spec: RunSpec, loaded: TaskData, deadline: float | None) -> Run:
    began = 0.0 if deadline is None else job.now()
    run = Run(job, spec, loaded)
    if deadline is not None and job.deadline is not None:
        # A share of time that setting up would eat is of no use, so later runs give way.
        least = began + _TIME_OVER_SET_UP * (job.now() - began)
        run.events.deadline = min(job.deadline, max(deadline, least))
    return run


def _train_on_threads(scheduler: Scheduler, n_threads: int) -> None:
    job, config = scheduler.job, sklearn.get_config()
    control, positions = job.control, range(len(job.tasks))
    unfinished = set(positions)

    def train_member(position: int) -> None:
        task = job.tasks[position]
        with _halting_on_error(job), sklearn.config_context(**config):
            if control.error:
                raise control.error
            if not (position and _too_late(job, task)):
                n_turns = _turns_left(position, len(positions), n_threads)
                for run in _runs_of(scheduler, task, task.load(), n_turns):
                    run.finish()
        unfinished.discard(position)
        # The last members inherit the threads of those that are done.
        control.n_active = min(n_threads, len(unfinished))

    def do_chores() -> None:
        # An error is met again by whoever needs the result.
        for chore in job.chores:
            if not (control.error or control.halt_reason):
                chore()

    control.n_active = n_threads
    if n_threads == 1:
        for position in positions:
            train_member(position)
        return
    with ThreadPool(n_threads, "skmlp-member") as pool, _halting_on_error(job):
        futures = [pool.submit(do_chores)] if job.chores else []
        futures += [pool.submit(train_member, position) for position in positions]
        while wait(futures, timeout=0.1).not_done:  # An endless wait would not see every Ctrl-C.
            pass
        if control.error:
            raise control.error


def _train_in_lockstep(scheduler: Scheduler) -> None:
    job, waiting = scheduler.job, list(scheduler.job.tasks)
    job.control.n_active = 1
    while waiting:
        wave: dict[MemberTask, TaskData] = {}
        n_bytes = 0
        while waiting and len(wave) < _MOST_TOGETHER and n_bytes < _MOST_BYTES:
            if (task := waiting.pop(0)) is job.tasks[0] or not _too_late(job, task):
                wave[task] = task.load()
                # Sparse rows and tokens are not stacked, so nothing is gained by holding them.
                n_bytes += getattr(wave[task].data.X, "nbytes", _MOST_BYTES)
        n_turns = 1 + math.ceil(len(waiting) / max(len(wave), 1))
        train_together(job, [_runs_of(scheduler, *pair, n_turns) for pair in wave.items()])


def _runs_of(scheduler: Scheduler, task: MemberTask, loaded: TaskData, n_turns: int) -> Runs:
    job = scheduler.job
    deadline = _share_of_time(job, job.deadline, n_turns)
    scheduler.begin(task)
    specs = scheduler.ready(task)
    while specs:
        n_runs = len(specs) + (task.plan.refit and not specs[0].is_refit)
        yield (run := _new_run(job, specs[0], loaded, _share_of_time(job, deadline, n_runs)))
        assert run.outcome is not None
        scheduler.record(specs[0], run.outcome)
        if (specs := scheduler.ready(task)) and _too_late(job, task):
            break
    job.emit("on_member_end", task.slot)


def _train_on_workers(scheduler: Scheduler, n_workers: int) -> None:
    job = scheduler.job
    for task in job.tasks:
        scheduler.begin(task)
    # A worker gets no task but the one in its run's spec.
    sent = replace(job, tasks=(), chores=(), callbacks=[c for c in job.callbacks if c._travels])

    with (
        overseeing(job) as (path, rows),
        _awaiting_threads(job),
        Parallel(job.n_jobs, batch_size=1) as go,
    ):

        def carry_out(tasks: list[MemberTask], later_turns: int) -> None:
            specs = [spec for task in tasks for spec in scheduler.ready(task)]
            outcomes = go(
                delayed(_on_worker)(
                    sent, spec, (path, rows.get(spec.key, 0)), n_workers,
                    _turns_left(i, len(specs), n_workers) + later_turns,
                    needed=spec == RunSpec(job.tasks[0]),
                )
                for i, spec in enumerate(specs)
            )  # fmt: skip
            for spec, outcome in zip(specs, outcomes, strict=True):
                if isinstance(outcome, Member) and outcome.progress.halted:
                    job.control.halt_reason = outcome.progress.stop_reason
                if outcome is not None:
                    scheduler.record(spec, outcome)

        carry_out([*job.tasks], _turns_left(0, sum(t.plan.refit for t in job.tasks), n_workers))
        carry_out([task for task in job.tasks if not _too_late(job, task)], 0)
    for task in job.tasks:
        job.emit("on_member_end", task.slot)


@contextmanager
def _awaiting_threads(job: TrainingJob) -> Iterator[None]:
    """After an error joblib kills its processes, but its threads must be told and waited for."""
    try:
        with _halting_on_error(job):
            yield
    finally:
        for ended in job.control.joblib_runs:
            ended.wait()


def _on_worker(
    job: TrainingJob,
    spec: RunSpec,
    row: tuple[str, int],
    n_workers: int,
    n_turns: int,
    *,
    needed: bool,
) -> Outcome | None:
    """One run, or None if it is too late to begin. The first is ``needed`` to have a model."""
    control, callbacks, ended = job.control, list(job.callbacks), threading.Event()
    try:
        control.joblib_runs.append(ended)
        if os.path.exists(row[0]):  # A worker on another machine has to do without.
            callbacks.append(Relay(*row, control))
        if control.error or (not needed and _too_late(job, spec.task)):
            return None
        # Workers in this process share its threads; those elsewhere obey their own limit too.
        n_threads = min(thread_limit(None), max(1, job.n_threads // n_workers))
        job = replace(job, n_threads=n_threads, callbacks=callbacks)
        loaded = spec.task.load()
        return _new_run(job, spec, loaded, _share_of_time(job, job.deadline, n_turns)).finish()
    finally:
        ended.set()
