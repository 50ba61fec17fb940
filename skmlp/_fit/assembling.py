"""From the trained candidates to the fitted model and its record."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._explain.summarizing import summarize
from skmlp._fit.blending import blend
from skmlp._fit.candidates import listed_after_first
from skmlp._fit.judging import Entry, Judge, Standings
from skmlp._fit.setup import Setup
from skmlp._model.background import AnyBackground
from skmlp._model.predictor import Predictor
from skmlp._params.declare import Params

#: A smaller batch of a stream says too little of the others.
_FEWEST_SUMMARIZED = 16


def assemble(setup: Setup, standings: Standings) -> Predictor:
    """The model, with a summary of the rows for ``explain``."""
    earlier, entries = setup.context.call.earlier, standings.entries
    model = _continued_model(setup, entries, earlier) if earlier else _new_model(setup, standings)
    return replace(model, background=_background(setup, model))


def _continued_model(setup: Setup, entries: list[Entry], earlier: Predictor) -> Predictor:
    """It keeps the candidates' weights, and loses what was fitted to its held-out errors."""
    params = setup.splitting.params
    if "candidates" in earlier.params:
        params = params | {"candidates": earlier.params["candidates"]}
    return _unblended(setup, entries, params, earlier.trials)


def _unblended(
    setup: Setup, entries: list[Entry], params: Params, table: dict[str, Any] | None
) -> Predictor:
    columns, streamed = setup.context.inputs.columns, setup.context.call.incremental
    candidates = [entry.candidate for entry in entries]
    return Predictor(columns, params, streamed, candidates, intervals="continued", trials=table)


def _new_model(setup: Setup, standings: Standings) -> Predictor:
    entries, weights, stop_reason = standings
    if not any(entry.candidate.members for entry in entries):
        raise ValueError(next(iter(setup.job.control.diverged.values())))
    judge = Judge.of(setup)
    if weights is None:
        weights = judge.weigh(entries, judge.most_size(entries))
    params, table = _repeating_params(setup, entries, weights), _table(setup, entries, weights)
    if setup.context.call.incremental:
        return _unblended(setup, entries, params, table)
    model = replace(blend(setup, judge, entries, weights, params), trials=table)
    if stop_reason:  # The first member's stands for the whole fit.
        first = model.voters[0].member
        first.progress = replace(first.progress, stop_reason=stop_reason)
    return model


def _repeating_params(setup: Setup, entries: list[Entry], weights: NDArray) -> Params:
    """The resolved parameters, with the candidates that repeat the fit."""
    params, first = setup.splitting.params, setup.splitting.first.params
    if len(entries) == 1:
        return params | dict.fromkeys(params.keys() & {"candidates"})
    pairs = zip(entries, weights, strict=True)
    changes = [e.candidate.changes for e, weight in pairs if weight or not setup.lineup.endless]
    automatic = "calibration" in first.automatic and params["preset"] != "classic"
    return params | {"candidates": changes, "calibration": automatic or params["calibration"]}


def _table(setup: Setup, entries: list[Entry], weights: NDArray) -> dict[str, Any]:
    """The ``candidates_`` attribute. Time may not have reached all those that were listed."""
    more = listed_after_first(setup.splitting.first.params)[len(entries) - 1 :]
    return {
        "params": [entry.candidate.proposed for entry in entries] + more,
        "validation_score": np.array([entry.score for entry in entries] + [math.nan] * len(more)),
        "weight": np.append(weights, [0.0] * len(more)),
        "fit_time": np.array([entry.seconds for entry in entries] + [0.0] * len(more)),
    }


def _background(setup: Setup, model: Predictor) -> AnyBackground | None:
    """A stream renews its summary whenever its length has doubled."""
    call, training, first = (
        setup.context.call,
        setup.splitting.first.encoding.training,
        model.voters[0],
    )
    if call.incremental:
        kept = call.earlier.background if call.earlier else None
        n_rows, seen = len(training.counted), first.member.progress.samples
        doubled = seen.bit_length() > (seen - n_rows).bit_length()
        if n_rows < _FEWEST_SUMMARIZED or (kept and not doubled):
            return kept
    y = training.data.y[slice(None) if training.places is None else training.places, 0]
    return summarize(training.dataset, y, first.preprocessor, training.data.X.shape[1])
