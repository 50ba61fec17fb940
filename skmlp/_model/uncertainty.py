"""From a fitted model and new rows to the members' disagreement and the predictive distribution."""

from functools import reduce

import numpy as np

from skmlp._base.typing import NDArray, Table
from skmlp._data.values import Values
from skmlp._model.distribution import LEVELS, Distribution
from skmlp._model.intervals import Intervals, NewRows, learned_quantiles, learns_quantiles
from skmlp._model.predictor import Predictor


def disagreement(predictor: Predictor, raws: list[NDArray], mean: NDArray) -> NDArray:
    """The standard deviation of the members' predictions."""
    target, voters = predictor.value_target, predictor.voters
    each = [predictor.calibrated(values) for values in predictor.each_prediction(raws)]
    shares = [voter.weight / voters[0].weight for voter in voters]  # exact if all are equal
    apart = (
        np.sqrt(share) * (values[:, :, target.middle_level] - mean)
        for share, values in zip(shares, each, strict=True)
    )
    return reduce(np.hypot, apart) / np.sqrt(sum(shares))


def quantile_voters(predictor: Predictor) -> list[tuple[int, Values, float]]:
    """The members that have learned quantiles: each one's place, target, and share among them."""
    found = [
        (place, voter.target, voter.weight)
        for place, voter in enumerate(predictor.voters)
        if isinstance(voter.target, Values) and learns_quantiles(voter.target)
    ]
    total = sum(weight for _, _, weight in found)
    return [(place, target, weight / total) for place, target, weight in found]


def distribution_of(
    predictor: Predictor, X: Table, n_rows: int, engine: str, n_threads: int
) -> Distribution:
    """For a table whose columns have been checked."""
    intervals, target = predictor.intervals, predictor.value_target
    assert isinstance(intervals, Intervals)
    learners = quantile_voters(predictor) if intervals.mixes else []

    def describe(rows: Table) -> NDArray:
        pooled, moves = predictor.pooled_and_moves(rows)
        raws = predictor.raws(pooled, engine, n_threads)
        mean = predictor.predictions(raws)[:, :, target.middle_level]
        learned, novelty = None, (np.zeros(mean.shape), np.zeros(mean.shape))
        if learners:
            parts = (share * learned_quantiles(own, raws[place]) for place, own, share in learners)
            learned = intervals.support.near(reduce(np.add, parts)) - mean[:, :, None]
        if intervals.novelty:
            novelty = intervals.novelty.variances(rows, predictor.voters[0].preprocessor)
        new = NewRows(mean, disagreement(predictor, raws, mean), learned, *novelty)
        return intervals.describe(new, pooled[0], moves, target.link)

    width = max(len(predictor.voters) * target.n_raw_outputs, 4 * len(LEVELS) * target.n_targets)
    found = target.shaped(predictor.by_chunks(X, n_rows, describe, width))
    return Distribution(found[..., :-2], found[..., -2], found[..., -1], intervals.support)
