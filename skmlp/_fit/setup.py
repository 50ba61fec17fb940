"""A fit that is ready to train, and what must be said and saved around its training."""

import time
from dataclasses import dataclass

from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from skmlp._base.warn import warn
from skmlp._fit.call import Call
from skmlp._fit.candidates import Lineup
from skmlp._fit.context import FitContext
from skmlp._fit.planning import threads_allowed
from skmlp._fit.splitting import Splitting
from skmlp._fit.warnings import warn_of_problems
from skmlp._model.predictor import Predictor
from skmlp._params.evolved_fields import Settings
from skmlp._training.plan import FitState, TrainingJob
from skmlp.callbacks import Callback
from skmlp.preprocessing import AffineScaler, TabularPreprocessor


@dataclass(frozen=True, eq=False)
class Setup:
    """What `fit.prepare` gives. `fit.fit` trains it at once, and a `Trainer` step by step."""

    context: FitContext
    splitting: Splitting
    lineup: Lineup
    job: TrainingJob

    def digests(self, *, with_rows: bool = False) -> dict[str, str]:
        """What a saved state must have in common with this fit."""
        trial, encoding = self.lineup.trials[0], self.splitting.first.encoding
        splits = [encoding.rows_of(self.splitting.fold_of(task.index)) for task in trial.tasks]
        scaler = getattr(encoding.target, "transformer", None)
        are_saved = type(encoding.preprocessor) is TabularPreprocessor and type(scaler) in (
            AffineScaler,
            type(None),
        )
        rows = encoding.training
        return self.context.origin.format.of_fit(
            self.splitting.params,
            rows.data,
            rows.rows(),
            splits,
            refitted=with_rows or not are_saved,
        )

    def bind_store(self) -> None:
        """Tell the checkpoints' folder which fit this is, and what it has decided."""
        store = self.context.origin.store
        if self.job.has_store:
            self.job.collective.lead(lambda: store.bind(self.digests()) if store else None)
            self.context.origin.save_decisions()

    def finish(self, predictor: Predictor) -> None:
        """Mark the checkpoints as complete, and warn if the model is less than it seems."""
        store = self.context.origin.store
        if self.job.has_store and not self.job.control.halt_reason:
            self.job.collective.lead(lambda: store.finish() if store else None)
        trials = {trial.candidate.number: trial for trial in self.lineup.trials}
        for candidate in predictor.candidates:
            warn_of_problems(trials[candidate.number], candidate.members)
        for number, description in self.job.control.diverged.items():
            if trials[number].candidate.listed:
                warn(f"Candidate {number} had to be given up. {description}", ConvergenceWarning)

    def announce(self, estimator: BaseEstimator) -> None:
        """Tell the callbacks that this estimator is fitted."""
        self.job.fit.estimator = estimator
        self.job.emit("on_fit_end")

    def close(self) -> None:
        """Tell them that the fit is over, whether it failed or not."""
        for callback in self.job.callbacks:
            callback._close()


def whole_job(
    context: FitContext, splitting: Splitting, lineup: Lineup, callbacks: list[Callback]
) -> TrainingJob:
    """The job of all trials. Where they race, it is only the pattern for the `Race`'s own jobs."""
    call, settings = context.call, splitting.first.params.settings
    trials, is_race = lineup.trials, lineup.n_planned > 1 and not call.earlier
    tasks = [] if is_race else [task for trial in trials for task in trial.tasks]
    n_members = lineup.n_planned * len(splitting.folds) if is_race else len(tasks)
    n_attempts = max(trial.task(0).plan.n_init for trial in trials)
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
        forgiving=is_race,
    )


def _deadline(call: Call, settings: Settings) -> float | None:
    if settings.max_time is None:
        return None
    if call.stepped:
        warn("max_time has no effect in a Trainer: its caller keeps the time.")
        return None
    # If reading the table took nearly all the time, a late model is better than an untrained one.
    deadline = max(call.started + settings.max_time, time.time() + settings.max_time / 3)
    return call.collective.broadcast("the deadline", deadline)
