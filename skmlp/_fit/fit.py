"""The steps of a fit, in order. The estimator changes only in the last, so a failure spares it."""

from collections.abc import Callable

from skmlp._engine.select import resolve_engine
from skmlp._fit.assembling import assemble
from skmlp._fit.call import Call
from skmlp._fit.candidates import line_up
from skmlp._fit.context import FitContext
from skmlp._fit.drafts import draft_candidate, draft_continued
from skmlp._fit.inputs import read_inputs, with_real_targets
from skmlp._fit.origin import Origin, new_origin, with_checkpoints
from skmlp._fit.racing import Race
from skmlp._fit.setup import Setup, whole_job
from skmlp._fit.splitting import split_rows
from skmlp._fit.warnings import warn_of_settings
from skmlp._fit.watchers import callbacks_of
from skmlp._model.predictor import Predictor
from skmlp._params.listed import follows_seed
from skmlp._params.resolve import first_params
from skmlp._training.executors import train


def fit(call: Call, install: Callable[[Predictor], None]) -> None:
    """Train a model, and hand it to ``install``."""
    setup = prepare(call)
    try:
        setup.job.emit("on_fit_begin")
        race = Race.start(setup)
        while race.job:
            race.advance(train(race.job))
        model = assemble(setup, race.standings())
        setup.finish(model)
        install(model)
        setup.announce(call.estimator)
    finally:
        setup.close()


def prepare(call: Call, origin: Origin | None = None) -> Setup:
    """Read the arguments, fit the transformers, and settle every choice.

    ``origin`` is that of a `Trainer`'s state, if one is to be resumed.
    """
    params = first_params(call.estimator)
    resolve_engine(params.settings.engine)  # One that is missing is refused before any work.
    if call.incremental and params.settings.early_stopping is True:
        raise ValueError("partial_fit does not support early_stopping=True")
    callbacks = callbacks_of(call, params.settings)
    inputs = read_inputs(call, params.settings)
    origin = with_checkpoints(origin or new_origin(call, params.settings), call, callbacks)
    inputs = with_real_targets(inputs, call, params.settings, origin.format.defaults)
    context = FitContext(call, inputs, origin)
    if follows_seed(params.written.get("candidates")):
        params = first_params(call.estimator, origin.seed)

    if call.earlier:
        first = draft_continued(context, call.earlier.candidates[0])
    else:
        first = draft_candidate(context, "candidate 0", params)
    splitting = split_rows(context, first)
    lineup = line_up(context, splitting)
    warn_of_settings(call, lineup.trials)

    setup = Setup(context, splitting, lineup, whole_job(context, splitting, lineup, callbacks))
    setup.bind_store()
    return setup
