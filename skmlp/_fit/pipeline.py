"""The steps of a fit, in order. The estimator changes only in the last, so a failure spares it."""

from collections.abc import Callable
from typing import Any

from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from skmlp._base.warn import warn
from skmlp._fit import warnings, watchers
from skmlp._fit.call import Call
from skmlp._fit.inputs import read
from skmlp._fit.planning import threads_allowed
from skmlp._fit.results import Results
from skmlp._fit.search import Search
from skmlp._fit.trial import Trials
from skmlp._io import fingerprint
from skmlp._io.checkpoint import Folder
from skmlp._model.predictor import Predictor
from skmlp._params.evolved_fields import Settings
from skmlp._params.resolve import Resolution
from skmlp._training.executors import train
from skmlp._training.plan import FitState, TrainingJob


def fit(call: Call, install: Callable[[Predictor], None]) -> None:
    """Train a model, and hand it to ``install``."""
    setup = prepare(call)
    try:
        setup.job.emit("on_fit_begin")
        results = Results(setup.search, setup.job.control)
        for job in setup.search.jobs(setup.job):
            results.add(train(job))
        setup.finish(predictor := results.predictor())
        install(predictor)
        setup.announce(call.estimator)
    finally:
        setup.close()


def prepare(call: Call, recipe: int | None = None, seed: int | None = None) -> "Setup":
    """Read the arguments, fit the transformers, and settle every choice.

    ``recipe`` and ``seed`` are those of a saved state that is to be resumed.
    """
    first = Resolution.of_first(call.estimator)
    if call.incremental and first.settings.early_stopping is True:
        raise ValueError("partial_fit does not support early_stopping=True")
    callbacks = watchers.callbacks_of(call, first.settings)
    columns, training, validation = read(call, first.settings)
    recipe = recipe or (call.earlier.recipe if call.earlier else first.recipe_number())
    seed = _seed(call, first.settings.random_state) if seed is None else seed
    store, recipe, seed = watchers.open_store(call, callbacks, recipe, seed)
    search = Search(Trials(call, columns, (training, validation), recipe, seed), first)
    warnings.warn_of_settings(call, search.trials)
    return Setup(call, search, _job(call, search, callbacks, store), store)


class Setup:
    """A fit that is ready to train, by `fit` or by a `Trainer`."""

    def __init__(self, call: Call, search: Search, job: TrainingJob, store: Folder | None) -> None:
        self.call, self.search, self.job, self.store = call, search, job, store
        self.recipe = search.maker.recipe
        if job.has_store:
            call.collective.lead(lambda: store.bind(self.digests()) if store else None)

    def digests(self) -> dict[str, str]:
        """What a saved state must have in common with this fit."""
        trial, folds = self.search.trials[0], self.search.maker.folds
        splits = [trial.encoding.rows_of(folds[task.index % len(folds)]) for task in trial.tasks]
        own = trial.encoding.training
        return fingerprint.of_fit(self.job.fit.params, own.data, own.rows(), splits, self.recipe)

    def finish(self, predictor: Predictor) -> None:
        """Mark the checkpoints as complete, and warn if the model is less than it seems."""
        if self.job.has_store and not self.job.control.halt_reason:
            self.call.collective.lead(lambda: self.store.finish() if self.store else None)
        trials = {trial.candidate.number: trial for trial in self.search.trials}
        for candidate in predictor.candidates:
            warnings.warn_of_problems(trials[candidate.number], candidate.members)
        for number, description in self.job.control.diverged.items():
            if trials[number].candidate.listed:
                warn(f"Candidate {number} had to be given up. {description}", ConvergenceWarning)

    def announce(self, estimator: Any) -> None:
        """Tell the callbacks that this estimator is fitted."""
        self.job.fit.estimator = estimator
        self.job.emit("on_fit_end")

    def close(self) -> None:
        """Tell them that the fit is over, whether it failed or not."""
        for callback in self.job.callbacks:
            callback._close()


def _job(call: Call, search: Search, callbacks: list[Any], store: Folder | None) -> TrainingJob:
    settings = search.trials[0].resolution.settings
    tasks = [task for trial in search.trials for task in trial.tasks]
    n_members = len(tasks) + (search.n_candidates - len(search.trials)) * len(search.maker.folds)
    n_attempts = max(task.plan.n_init for task in tasks)
    n_threads = threads_allowed(settings.n_threads)
    if call.processors and settings.n_threads in (None, -1):
        n_threads = min(n_threads, call.processors)
    return TrainingJob(
        tasks=tasks,
        seed=search.maker.seed,
        fit=FitState(search.maker.blank.params, n_members, n_attempts, call.incremental),
        callbacks=callbacks,
        store=store,
        deadline=_deadline(call, settings),
        n_threads=n_threads,
        n_jobs=settings.n_jobs,
        collective=call.collective,
        forgiving=search.n_candidates > 1 and not call.earlier,
    )


def _seed(call: Call, state: Any) -> int:
    if isinstance(state, int):
        return state
    if call.earlier:  # The same seed holds out the same rows, and goes on shuffling.
        return call.earlier.params["random_state"]
    return call.collective.broadcast("the seed", int(check_random_state(state).randint(2**31)))


def _deadline(call: Call, settings: Settings) -> float | None:
    if settings.max_time is None:
        return None
    if call.stepped:
        warn("max_time has no effect in a Trainer: its caller keeps the time.")
        return None
    return call.collective.broadcast("the deadline", call.started + settings.max_time)
