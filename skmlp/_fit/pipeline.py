"""The steps of a fit, in order. The estimator changes only in the last, so a failure spares it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from sklearn.utils import check_random_state

from skmlp._base.checks import is_word
from skmlp._base.warn import warn
from skmlp._data import inputs, shards
from skmlp._engine.select import resolve_engine
from skmlp._fit import outcomes, watchers
from skmlp._fit.call import Call
from skmlp._fit.encoding import encode, facts_of
from skmlp._fit.planning import threads_allowed
from skmlp._fit.reading import fit_target, read
from skmlp._fit.trial import Trial, make_trial, settle
from skmlp._io.checkpoint import Folder
from skmlp._model.member import Member
from skmlp._model.predictor import Predictor
from skmlp._params import recipes
from skmlp._params.declare import declarations
from skmlp._params.resolve import Resolution
from skmlp._training.executors import train
from skmlp._training.plan import FitState, Job, Task


def fit(call: Call, install: Callable[[Predictor], None]) -> None:
    """Train a model, and hand it to ``install``."""
    setup = prepare(call)
    try:
        setup.job.emit("on_fit_begin")
        members = train(setup.job)
        setup.finish(members)
        # Only rank 0's history has what its callbacks logged.
        trained = call.collective.broadcast("the members", [*members.values()])
        install(setup.predictor(dict(zip(members, trained, strict=True))))
        setup.announce(call.estimator)
    finally:
        setup.close()


def prepare(call: Call, recipe: int | None = None, seed: int | None = None) -> "Setup":
    """Read the arguments, fit the transformers, and settle every choice.

    ``recipe`` and ``seed`` are those of a saved state that is to be resumed.
    """
    earlier = call.earlier
    start, before = (earlier.candidates[0], earlier.params) if earlier else (None, None)
    resolution = Resolution(call.estimator, before, _kept_by_stream(call))
    if call.incremental and resolution.settings.early_stopping is True:
        raise ValueError("partial_fit does not support early_stopping=True")
    engine = resolve_engine(resolution.settings.engine)
    callbacks = watchers.callbacks_of(call, resolution.settings)
    columns, training, validation = read(call, resolution.settings)

    recipe = recipe or (earlier.recipe if earlier else recipes.LATEST_RECIPE)
    seed = _seed(call, resolution.settings.random_state) if seed is None else seed
    store, recipe, seed = watchers.open_store(call, callbacks, recipe, seed)
    resolution.before_data(recipe, inputs.is_float32(shards.local(training.X)))
    call.collective.require_same("the dtype, which follows X's", resolution.settings.dtype.name)
    target = fit_target(call, training, resolution.settings, start)
    encoding = encode(training, validation, target, resolution.settings, start)

    facts = facts_of(encoding, resolution.settings, seed, call.incremental)
    folds, facts = settle(call, resolution, encoding, facts, seed)
    plan = call.plan(settings := resolution.settings, facts, target, encoding.weight_scale)
    if not (call.incremental and earlier and earlier.streamed):
        for message in resolution.warnings.values():
            warn(message)
    if call.incremental and not earlier:
        outcomes.warn_of_dropped_columns(encoding.preprocessor)

    params = resolution.resolved | {"random_state": seed, "engine": engine}
    blank = Predictor(columns, params, recipe, call.incremental, [])
    trial = make_trial(call, blank, resolution, encoding, plan, folds, start)
    job = Job(
        tasks=trial.tasks,
        seed=seed,
        fit=FitState(params, len(trial.tasks), plan.n_init, call.incremental),
        callbacks=callbacks,
        store=store,
        deadline=_deadline(call, settings.max_time),
        n_threads=_n_threads(call, settings.n_threads),
        n_jobs=settings.n_jobs,
        collective=call.collective,
    )
    if job.has_store:
        call.collective.lead(lambda: store.bind(job) if store else None)
    return Setup(call, blank, [trial], job, store)


@dataclass(frozen=True, eq=False)
class Setup:
    """A fit that is ready to train, by `fit` or by a `Trainer`."""

    call: Call
    blank: Predictor  # the model, but for its candidates
    trials: list[Trial]
    job: Job
    store: Folder | None

    def finish(self, members: dict[Task, Member]) -> None:
        """Mark the checkpoints as complete, and warn if the model is less than it seems."""
        if self.job.has_store and not self.job.control.halt_reason:
            self.call.collective.lead(lambda: self.store.finish() if self.store else None)
        for trial in self.trials:
            outcomes.warn_of_problems(trial, trial.trained(members).members)

    def predictor(self, members: dict[Task, Member]) -> Predictor:
        """The model that these members form. It takes them over."""
        for task in self.job.tasks:
            if task.start and task in members:
                members[task].follow(task.start if self.call.incremental else task.start.view())
            elif task.start:  # It has not had its turn, and stays as it was.
                members[task] = task.start.copy()
        return replace(self.blank, candidates=[trial.trained(members) for trial in self.trials])

    def announce(self, estimator: Any) -> None:
        """Tell the callbacks that this estimator is fitted."""
        self.job.fit.estimator = estimator
        self.job.emit("on_fit_end")

    def close(self) -> None:
        """Tell them that the fit is over, whether it failed or not."""
        for callback in self.job.callbacks:
            callback._close()


def _kept_by_stream(call: Call) -> set[str]:
    """The ``"auto"`` values that ``partial_fit`` takes from the call before it."""
    if not (call.incremental and call.earlier):
        return set()
    solver = call.estimator.solver
    if not (is_word(solver, "auto") or solver == call.earlier.params["solver"]):
        return set()
    # A rate that was chosen as the peak of a schedule is too high to hold constant.
    thawed = {"early_stopping"} | (set() if call.earlier.streamed else {"learning_rate_init"})
    return declarations(call.estimator.__class__).keys() - thawed


def _seed(call: Call, state: Any) -> int:
    if isinstance(state, int):
        return state
    if call.earlier:  # The same seed holds out the same rows, and goes on shuffling.
        return call.earlier.params["random_state"]
    return call.collective.broadcast("the seed", int(check_random_state(state).randint(2**31)))


def _deadline(call: Call, max_time: float | None) -> float | None:
    if max_time is None:
        return None
    if call.stepped:
        warn("max_time has no effect in a Trainer: its caller keeps the time.")
        return None
    return call.collective.broadcast("the deadline", call.started + max_time)


def _n_threads(call: Call, wanted: int | None) -> int:
    allowed = threads_allowed(wanted)
    return min(allowed, call.processors or allowed) if wanted in (None, -1) else allowed
