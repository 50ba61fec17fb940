"""Predictive distributions, prediction sets and quantile calibration, from held-out errors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skmlp._base.blas import one_blas_thread
from skmlp._base.typing import Matrix, NDArray
from skmlp._data.folds import Fold
from skmlp._data.values import Values
from skmlp._fit.beyond import Beyond
from skmlp._fit.encoding import EncodedRows, Encoding
from skmlp._fit.pooling import pooled
from skmlp._fit.score_quantiles import fit_mix, fit_score_quantiles
from skmlp._model.distribution import LEVELS
from skmlp._model.error_sizes import Ramps, fit_error_sizes, input_ramps
from skmlp._model.intervals import (
    Band,
    Intervals,
    as_scores,
    chosen_inputs,
    learned_quantiles,
    learns_quantiles,
    linked,
    scores_at,
)
from skmlp._model.member import Member
from skmlp._model.predictor import Predictor
from skmlp._model.quantiles import as_counts, quantile_shifts
from skmlp._model.sets import Sets
from skmlp._model.support import Support
from skmlp._network.inputs import numbers_of
from skmlp._training.calibration import QUANTILE_ROWS, output_intercepts

#: 20,000 errors fix a coverage of 90% to 0.2 points. Wide inputs and many targets get fewer rows.
_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS, _MOST_ERRORS = 20_000, 2000, 2**23, 50_000
_MOST_INPUTS = 96
#: The mean of the members errs less than the one that held a row out.
_AVERAGING = 0.98
#: Early stopping chose the epoch that suits a fold's m rows, so their errors are 1 + this/m small.
_OPTIMISM = 0.4

#: For each of a candidate's members, the rows that it held out and its raw outputs for them.
HeldOut = Sequence[tuple[NDArray, NDArray]]


class _Held(NamedTuple):
    """Held-out rows. The first three have an axis for the target, until `of` picks one."""

    errors: NDArray  # of the latent targets
    predictions: NDArray
    learned: NDArray  # as in `NewRows`, and NaN where there are none
    inputs: NDArray
    weights: NDArray
    halves: NDArray

    def of(self, target: int) -> "_Held":
        """The rows in which a target is known."""
        own = [values[:, target] for values in self[:3]]
        return _Held(*(values[np.isfinite(own[0])] for values in (*own, *self[3:])))


def fit_sets(predictions: NDArray | None, encoding: Encoding) -> Sets | str:
    """From the probabilities for the rows that were judged: NaN where none held one out."""
    if predictions is None or len(rows := np.flatnonzero(np.isfinite(predictions).all(axis=1))) < 2:
        return "unvalidated"
    judged, weights = encoding.judged, encoding.judged.dataset.weights
    classes = judged.data.y[judged.rows(rows), 0].astype(np.intp)
    return Sets.of(
        predictions[rows], classes, np.ones(len(rows)) if weights is None else weights[rows]
    )


def fit_intervals(
    model: Predictor,
    out_of_fold: NDArray | None,
    held_out: Sequence[HeldOut],
    encoding: Encoding,
    folds: list[Fold],
    beyond: Beyond | None,
    seed: int,
) -> Intervals | str:
    """The same for a regressor. ``held_out`` has an entry for each of the model's candidates."""
    if out_of_fold is None:
        return "unvalidated"
    target, judged = model.value_target, encoding.judged
    rng, predictions = np.random.default_rng(seed), out_of_fold[:, :, target.middle_level]
    rows = _sample(judged, predictions, rng)
    if len(rows) < 2:
        return "unvalidated"
    dataset, predictions = judged.dataset, predictions[rows]
    y = dataset.y.reshape(-1, target.n_targets)[rows]
    weights = np.ones(len(rows)) if dataset.weights is None else dataset.weights[rows]
    with one_blas_thread(), np.errstate(all="ignore"):
        if beyond and beyond.forecast:
            predictions = beyond.forecast.levelled(predictions, y, weights)
        support = _support(encoding, y - predictions)
        lower, upper = support.lower_edge(y), support.upper_edge(y)
        # A stream of its own: made-up data may well have been drawn from `default_rng(seed)`.
        latent = lower + (upper - lower) * rng.spawn(1)[0].random(y.shape)
        matrix = judged.data.X[judged.rows(rows)]
        columns = _predictive_columns(matrix, predictions)
        held = _Held(
            latent - predictions,
            predictions,
            support.near(_learned(model, held_out, rows)) - predictions[:, :, None],
            chosen_inputs(matrix, columns),
            weights,
            _halves(len(rows), None if dataset.groups is None else dataset.groups[rows], rng),
        )
        offered, allowance = input_ramps(held.inputs), _allowance(folds)
        fitted = [_band(held.of(j), offered, target.link, allowance) for j in range(y.shape[1])]
        bands, sizes = zip(*fitted, strict=True)
        novelty = beyond.novelty(np.array(sizes)) if beyond else None
    return Intervals(columns, list(bands), support, novelty)


def _support(encoding: Encoding, errors: NDArray) -> Support:
    parts = [part.dataset.y for part in (encoding.training, encoding.validation) if part]
    y = np.vstack([part.reshape(len(part), -1) for part in parts])
    return Support.of(y, np.ma.masked_invalid(np.abs(errors)).mean(axis=0).filled(0))


def _learned(model: Predictor, held_out: Sequence[HeldOut], rows: NDArray) -> NDArray:
    """The mean `learned_quantiles` of the members that held each of these sorted rows out."""
    found, weights = [], []
    for candidate, parts in zip(model.candidates, held_out, strict=True):
        if isinstance(target := candidate.target, Values) and learns_quantiles(target):
            own = [
                (rows.searchsorted(held[kept]), learned_quantiles(target, raw[kept].astype(float)))
                for held, raw in parts
                if (kept := np.isin(held, rows)).any()
            ]
            if (mean := pooled(own, len(rows))) is not None:
                found.append(mean)
                weights.append(candidate.weight)
    if not found:
        return np.full((len(rows), model.value_target.n_targets, 1), np.nan)
    return np.average(found, axis=0, weights=weights)


def _sample(judged: EncodedRows, predictions: NDArray, rng: np.random.Generator) -> NDArray:
    rows, X = np.flatnonzero(np.isfinite(predictions).all(axis=1)), judged.data.X
    width = X.nnz // X.shape[0] if hasattr(X, "nnz") else X.shape[1]
    affordable = min(_MOST_ROWS, _MOST_CELLS // (width + 1), _MOST_ERRORS // predictions.shape[1])
    # A target with missing cells needs more rows for as many errors.
    known = np.isfinite(judged.dataset.y).mean(axis=0).min()
    size = int(max(affordable, _FEWEST_ROWS) / max(known, 0.1))
    return rows if len(rows) <= size else np.sort(rng.choice(rows, size, replace=False))


def _halves(n_rows: int, groups: NDArray | None, rng: np.random.Generator) -> NDArray:
    """A mask of half the rows. It keeps groups together, unless a few of them hold most rows."""
    if groups is not None:
        units = np.unique(groups, return_inverse=True)[1]
        halves = rng.permutation(units.max() + 1)[units] % 2 == 0
        if 0.25 < halves.mean() < 0.75:
            return halves
    return rng.permutation(n_rows) % 2 == 0


def _predictive_columns(matrix: Matrix, predictions: NDArray) -> NDArray:
    """Of many inputs, those that vary most with the predictions. The errors are not used."""
    numbers = numbers_of(matrix)
    if numbers.shape[1] <= _MOST_INPUTS:
        return np.arange(numbers.shape[1])
    ranks = predictions[:, :8].argsort(axis=0, kind="stable").argsort(axis=0)
    strength = np.abs(numbers.T @ (ranks - ranks.mean()).astype(numbers.dtype)).sum(axis=1)
    return np.sort(np.argsort(-strength, kind="stable")[:_MOST_INPUTS])


def _allowance(folds: list[Fold]) -> float:
    """The model's errors on new rows, over the held-out ones."""
    held = [fold.validation for fold in folds if fold.validation is not None]
    apart = not all(np.array_equal(rows, held[0]) for rows in held)
    return (_AVERAGING if apart else 1.0) * (1 + _OPTIMISM * len(held) / sum(map(len, held)))


def _band(held: _Held, offered: Ramps, link: str, allowance: float) -> tuple[Band | None, float]:
    """One target's error model, and its mean error size."""
    if len(errors := held.errors) < 2:
        return None, np.inf
    position, counts = linked(held.predictions, link), as_counts(held.weights)
    model, sizes = fit_error_sizes(errors, position, held.inputs, offered, counts, held.halves)
    slopes = np.zeros(2)
    if link == "log":  # An offset can take a prediction far from all that were held out.
        centred = position - position.mean()
        slopes = ((centred @ np.log(sizes) + 0.5) / (centred @ centred + 1)).clip(0, 1)

    scores = as_scores(errors[:, None], sizes)[:, 0] * allowance
    knots, table = fit_score_quantiles(scores, position, counts)
    mix, shifts = 0.0, np.zeros(len(LEVELS))
    if np.isfinite(held.learned).all():
        fitted, learned = scores_at(position, knots, table), as_scores(held.learned, sizes)
        mix, shifts = fit_mix(scores, fitted, learned, counts, sizes.mean(axis=1))
    seen = np.array([position.min(), position.max()])
    band = Band(model, seen, slopes, knots, table, mix, shifts, float(counts.sum()))
    return band, float(np.average(sizes.mean(axis=1), weights=counts))


def match_quantiles(members: list[Member], folds: list[Fold], encoding: Encoding) -> None:
    """Shift a candidate's quantiles until each has its share of all held-out targets below it.

    One fold is too small to show an outer level, and a refit has no rows of its own to show it.
    """
    assert isinstance(encoding.target, Values)
    judged, levels = encoding.judged, encoding.target.quantiles
    parts = ((folds[m.index % len(folds)].validation, m.held_out) for m in members)
    outputs = pooled(
        ((r, o) for r, o in parts if r is not None and o is not None), len(judged.dataset.y)
    )
    assert outputs is not None
    held = np.flatnonzero(~np.isnan(outputs).all(axis=1))
    held = held[:: 1 + (len(held) - 1) // QUANTILE_ROWS]
    y, weights = judged.data.y[judged.rows(held)], judged.dataset.weights
    weights = np.ones(len(held)) if weights is None else weights[held]
    shifts = quantile_shifts(y, outputs[held], weights, levels)
    for member in members:
        assert member.held_out is not None
        member.held_out, member.unmatched = member.held_out + shifts, False
        # A checkpoint or a trainer may still hold the array.
        member.intercepts = [*member.intercepts[:-1], member.intercepts[-1].copy()]
        output_intercepts(member)[:] += shifts
