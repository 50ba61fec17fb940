"""From weighted candidates to one model, with its calibration and its out-of-fold predictions."""

from dataclasses import replace

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._data import inputs
from skmlp._data.values import Values
from skmlp._fit.beyond import Beyond
from skmlp._fit.headline import held_out_metrics
from skmlp._fit.intervals import fit_intervals, fit_sets
from skmlp._fit.judging import Entry, Judge
from skmlp._fit.setup import Setup
from skmlp._model.calibration import Calibration, fit_calibration
from skmlp._model.predictor import OutOfFold, Predictor
from skmlp._params.declare import Params


def blend(
    setup: Setup, judge: Judge, entries: list[Entry], weights: NDArray, params: Params
) -> Predictor:
    """The model of the candidates that have a weight."""
    kept = [(entry, weight) for entry, weight in zip(entries, weights, strict=True) if weight]
    candidates = [replace(entry.candidate, weight=float(weight)) for entry, weight in kept]
    model = Predictor(
        setup.context.inputs.columns, params, False, candidates, intervals="continued"
    )
    first, predictions, score = kept[0][0], None, kept[0][0].score
    parts = [entry.predictions * weight for entry, weight in kept if entry.predictions is not None]
    if len(parts) == len(kept):
        predictions = sum(parts[1:], parts[0])
        if params.get("calibration") and _can_gain_by_calibration(judge, len(entries)):
            model = replace(model, calibration=_calibration(setup, judge, predictions))
            predictions = model.calibrated(predictions)
        if len(kept) > 1 or model.calibration:
            score = judge.score(predictions)
    if isinstance(judge.target, Values):
        held_out, folds = [entry.held_out for entry, _ in kept], setup.splitting.folds
        dataset, seed = first.encoding.training.dataset, judge.seed
        beyond = Beyond.of(
            model,
            dataset,
            validated=predictions is not None,
            of_means=judge.predicts_means,
            seed=seed,
            n_threads=setup.job.n_threads,
        )
        intervals = fit_intervals(model, predictions, held_out, first.encoding, folds, beyond, seed)
        model = replace(model, intervals=intervals, lines=beyond.lines if beyond else ())
    elif judge.target.task != "multilabel":
        model = replace(model, intervals=fit_sets(predictions, first.encoding))
    return replace(model, out_of_fold=_out_of_fold(setup, predictions, score))


def _can_gain_by_calibration(judge: Judge, n_candidates: int) -> bool:
    if judge.target.out_activation == "exp":
        return False  # Each member meets the observed total, and so does any mean of them.
    biased = isinstance(judge.target, Values) and judge.target.averaged
    return judge.predicts_means and (n_candidates > 1 or biased)


def _calibration(setup: Setup, judge: Judge, predictions: NDArray) -> Calibration:
    link = judge.target.out_activation
    tilt = setup.context.inputs.training.offsets is None  # A slope would scale the offsets too.
    with np.errstate(all="ignore"):
        return fit_calibration(
            judge.flat(predictions),
            judge.truth(),
            link,
            judge.weights,
            seed=judge.seed,
            tilt=tilt,
            overconfidence=setup.context.defaults.overconfidence,
        )


def _out_of_fold(setup: Setup, predictions: NDArray | None, score: float) -> OutOfFold | None:
    _, training, validation = setup.context.inputs
    n_rows, target = inputs.n_rows_of(training.X), setup.splitting.first.encoding.target
    metrics = held_out_metrics(target, validation or training, predictions)
    if predictions is None or validation is not None:
        is_classic = setup.splitting.first.params.settings.preset == "classic"
        return None if is_classic else OutOfFold(n_rows, None, score, metrics)
    if training.kept is not None:
        predictions, of_kept = np.full((n_rows, *predictions.shape[1:]), np.nan), predictions
        predictions[training.kept] = of_kept
    return OutOfFold(n_rows, predictions, score, metrics)
