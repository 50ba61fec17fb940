"""Quantiles of a new value, given a weighted sample of values like it."""

import numpy as np

from skmlp._base.typing import NDArray


def as_counts(weights: NDArray) -> NDArray:
    """The weights, scaled to add up to the number of equal rows that they are worth."""
    shares = weights.astype(np.float64) / weights.max()
    return shares * (shares.sum() / (shares**2).sum())


def ranked(sample: NDArray, weights: NDArray) -> tuple[NDArray, NDArray]:
    """The chance that a new value falls below each value, and the values, in rising order.

    For the i-th of n it is i / (n + 1). Unequal weights count as (Σw)² / Σw² rows.
    """
    order = np.argsort(sample)
    counts = as_counts(weights)[order]
    return (np.cumsum(counts) + (1 - counts) / 2) / (counts.sum() + 1), sample[order]


def interpolated(known: NDArray, values: NDArray, levels: NDArray) -> NDArray:
    """Quantiles from those at the ``known`` levels. Beyond them, the tails are exponential."""
    found = np.interp(levels, known, values)
    median = np.interp(0.5, known, values)
    for wanted, seen, last in (
        (levels, known[0], values[0]),
        (1 - levels, 1 - known[-1], values[-1]),
    ):
        if seen < 0.5:
            found += (last - median) * np.log(np.maximum(seen / wanted, 1)) / np.log(0.5 / seen)
    return found


def quantile_shifts(y: NDArray, predicted: NDArray, weights: NDArray, levels: NDArray) -> NDArray:
    """What to add to each predicted quantile, so that it has its share of the targets below it.

    ``y`` is (rows, targets), with NaN where one is missing. ``predicted`` has a column for each
    level of the first target, then for each of the next.
    """
    shifts = np.zeros(predicted.shape[1])
    for output, column in enumerate(predicted.T):
        target, level = divmod(output, len(levels))
        errors = y[:, target] - column
        if (known := np.isfinite(errors)).any():
            shifts[output] = interpolated(*ranked(errors[known], weights[known]), levels)[level]
    return shifts
