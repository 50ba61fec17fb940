"""Training the lineup. Under a time limit that takes several rounds, each with a job of its own."""

import math
from collections.abc import Iterator
from dataclasses import replace

import joblib

from skmlp._base.warn import warn
from skmlp._fit.call import Call
from skmlp._fit.candidates import Lineup
from skmlp._fit.context import FitContext
from skmlp._fit.planning import threads_allowed
from skmlp._fit.splitting import Splitting
from skmlp._fit.trials import Trial
from skmlp._params.evolved_fields import Settings
from skmlp._training.plan import FitState, MemberTask, TrainingJob
from skmlp.callbacks import Callback

#: Of ``max_time``: what is kept back for weighing the candidates, and too little to begin one in.
_RESERVED, _TOO_LITTLE = 0.02, 0.04


def first_job(
    context: FitContext, splitting: Splitting, lineup: Lineup, callbacks: list[Callback]
) -> TrainingJob:
    """The job of the trials that have been made."""
    call, settings, tasks = context.call, splitting.first.params.settings, _tasks(lineup.trials)
    n_members = len(tasks) + (lineup.n_planned - len(lineup.trials)) * len(splitting.folds)
    n_attempts = max(task.plan.n_init for task in tasks)
    n_threads = threads_allowed(settings.n_threads)
    if call.processors and settings.n_threads in (None, -1):
        n_threads = min(n_threads, call.processors)
    return TrainingJob(
        tasks=tasks,
        seed=context.seed,
        fit=FitState(splitting.params, n_members, n_attempts, call.incremental),
        callbacks=callbacks,
        store=context.origin.store,
        deadline=_deadline(call, settings),
        n_threads=n_threads,
        n_jobs=settings.n_jobs,
        collective=call.collective,
        forgiving=lineup.n_planned > 1 and not call.earlier,
    )


def rounds(job: TrainingJob, lineup: Lineup) -> Iterator[TrainingJob]:
    """The first job, and then more for as long as the time lasts. Train each before the next."""
    if job.deadline is None or lineup.n_planned == len(lineup.trials):
        yield job
        return
    allowed = job.fit.params["max_time"]
    deadline = job.deadline - _RESERVED * allowed
    yield (job := replace(job, deadline=deadline))
    n_workers = max(job.n_threads, joblib.effective_n_jobs(job.n_jobs or 1))
    # Ranks must agree, and they take one member at a time anyway.
    at_once = 1 if job.collective.size > 1 else math.ceil(n_workers / len(job.tasks))
    while not job.control.halt_reason and job.now() < deadline - _TOO_LITTLE * allowed:
        if not (trials := lineup.take(at_once)):
            return
        yield replace(job, tasks=_tasks(trials))


def _tasks(trials: list[Trial]) -> list[MemberTask]:
    return [task for trial in trials for task in trial.tasks]


def _deadline(call: Call, settings: Settings) -> float | None:
    if settings.max_time is None:
        return None
    if call.stepped:
        warn("max_time has no effect in a Trainer: its caller keeps the time.")
        return None
    return call.collective.broadcast("the deadline", call.started + settings.max_time)
