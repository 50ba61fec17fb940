"""Quantiles of ``predict_distribution``. Each function is the twin of one in `skmlp/_model`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from skmlp._base.typing import NDArray
from skmlp._model.distribution import LEVELS, LOGITS, MEDIAN, segments
from skmlp._model.error_sizes import ErrorSizes
from skmlp._model.intervals import DISAGREEMENT, UNIT_QUANTILES, Band, Intervals, level_segments
from skmlp._model.novelty import FARTHEST, Novelty
from skmlp._model.predictor import Predictor
from skmlp._model.support import STEEPNESS, Support
from skmlp._model.uncertainty import quantile_voters
from skmlp._onnx.cells import ReadTable
from skmlp._onnx.graph import DOUBLE, Value, refusal, side_by_side
from skmlp._onnx.lines import Move, moved
from skmlp._onnx.predictions import calibrated, member_values, rising, weighted_mean


class Rows(NamedTuple):
    """The estimator's columns in the graph, and what its members make of them."""

    table: ReadTable
    moves: Sequence[Move]
    matrix: Value  # the first member's inputs
    raws: Sequence[Value]


def quantiles(model: Predictor, rows: Rows, levels: NDArray) -> Value:
    """As `distribution_of` and `Distribution.ppf`: by row, target and level."""
    intervals, target = model.intervals, model.value_target
    assert isinstance(intervals, Intervals)
    each = [
        calibrated(model, member_values(voter.target, raw)).shaped(
            "Gather", [target.middle_level], axis=2
        )
        for voter, raw in zip(model.voters, rows.raws, strict=True)
    ]
    mean = weighted_mean(model, each)
    spread = weighted_mean(model, [(v - mean) * (v - mean) for v in each]).apply("Sqrt")
    learned = _learned(model, rows.raws, intervals.support) if intervals.mixes else None
    hidden, outside = _variances(intervals.novelty, rows.table) if intervals.novelty else ([], [])
    inputs = rows.matrix.columns(intervals.columns).cast(DOUBLE)

    parts = []
    for j, band in enumerate(intervals.bands):
        if band is None:
            raise refusal("the quantiles", f"target {j} had fewer than two held-out values.")
        prediction = mean.columns(j)
        position = (
            prediction.apply("Max", 1e-300).apply("Log") if target.link == "log" else prediction
        )
        usual = _sizes(band, position, inputs)
        sizes = usual.apply("Max", spread.columns(j) * DISAGREEMENT)
        errors = _errors(band, position, sizes, learned and learned.columns(j) - prediction)
        for variances, unit in ((hidden, usual), (outside, sizes)):
            if variances:
                variance = variances[0].apply("Sum", *variances[1:])
                errors = _widened(errors, variance.columns([j]), unit)
        latent = errors @ _interpolation(*segments(LOGITS, logit(levels)), len(LEVELS)) + prediction
        moves = [(factor.columns(j), term.columns(j)) for factor, term in rows.moves]
        near = moved(sizes * np.array([-1, 1]) + prediction, moves)
        found = _observed(intervals.support, j, moved(latent, moves), near)
        parts.append(found.reshape_rows(1, len(levels)))
    return side_by_side(parts)


def _interpolation(before: NDArray, share: NDArray, n_known: int) -> NDArray:
    """Some `segments` as a matrix."""
    identity = np.eye(n_known)
    return identity[:, before] * (1 - share) + identity[:, before + 1] * share


def _ramps(x: Value, low: NDArray, high: NDArray) -> Value:
    return (x.shift(-low) / (high - low)).apply("Clip", 0, 1)


def _learned(model: Predictor, raws: Sequence[Value], support: Support) -> Value | None:
    parts = [
        member_values(target, raws[place], each_quantile=True)
        @ (share * _interpolation(*level_segments(target), len(target.quantiles)))
        for place, target, share in quantile_voters(model)
    ]
    if not parts:
        return None
    mean = parts[0].apply("Sum", *parts[1:])
    latent = mean.shift(support.origin[:, None])
    for atom, gap in zip(support.atoms[:, :, None], support.gaps[:, :, None], strict=True):
        latent += (mean.shift(-atom) * STEEPNESS).shift(gap / 2).apply("Max", 0).apply("Min", gap)
    return latent


def _variances(novelty: Novelty, table: ReadTable) -> tuple[list[Value], list[Value]]:
    """The terms of each of the `Novelty.variances`."""
    hidden, outside = [], []
    if len(novelty.numeric):
        x = table.numbers(novelty.numeric.tolist())
        is_missing = x.apply("IsNaN")
        beyond = (-x).shift(novelty.low).apply("Max", x.shift(-novelty.high)).replace(is_missing, 0)
        distances = (beyond / (novelty.high - novelty.low)).apply("Clip", 0, FARTHEST)
        outside += [distances @ novelty.walk, distances * distances @ novelty.tilt]
        hidden.append(is_missing.cast(DOUBLE) @ novelty.if_missing)
    for column, variance in zip(novelty.categorical.tolist(), novelty.if_unseen, strict=True):
        if variance.any():
            hidden.append(table.levels(column).apply("Equal", 0).cast(DOUBLE) * variance)
    return hidden, outside


def _sizes(band: Band, position: Value, inputs: Value) -> Value:
    model: ErrorSizes = band.sizes
    beyond = position - position.apply("Clip", *band.seen)
    logarithms = (beyond * band.slopes).shift(model.intercepts)
    if len(model.columns):
        x = side_by_side([position, inputs]).columns(model.columns)
        logarithms += _ramps(x, model.low, model.high) @ model.coefs.T
    return logarithms.apply("Exp")


def _sided(values: Value, sizes: Value) -> Value:
    """For each value, the size on its side."""
    return sizes.columns([1]).replace(values.like(0).apply("Greater", values), sizes.columns([0]))


def _errors(band: Band, position: Value, sizes: Value, learned: Value | None) -> Value:
    ramps = _ramps(position, band.knots[:-1], band.knots[1:])
    scores = (ramps @ np.diff(band.scores, axis=0)).shift(band.scores[0])
    if learned and band.mix:
        scores = (scores * (1 - band.mix) + learned / _sided(learned, sizes) * band.mix).shift(
            band.shifts
        )
    scores = rising(scores, len(LEVELS))
    return scores * _sided(scores, sizes)


def _widened(errors: Value, variance: Value, sizes: Value) -> Value:
    median = errors.columns([MEDIAN])
    added = variance.apply("Sqrt") * (sizes @ np.full((2, 1), 0.5)) * UNIT_QUANTILES
    squares = (errors - median) * (errors - median) + added * added
    return squares.apply("Sqrt") * np.sign(LOGITS) + median


def _observed(support: Support, j: int, latent: Value, near: Value) -> Value:
    y = latent.shift(-support.origin[j])
    for atom, gap in zip(support.atoms[:, j], support.gaps[:, j], strict=True):
        y = y.apply("Min", atom).apply("Max", y.shift(-gap))
    if step := support.step[j]:
        y = (y / step).apply("Round") * step
    low, high = support.low[j], support.high[j]
    holds = near.columns([1]).apply("GreaterOrEqual", low)
    y = y.replace(holds, y.apply("Max", low))
    holds = y.like(high).apply("GreaterOrEqual", near.columns([0]))
    return y.replace(holds, y.apply("Min", high))
