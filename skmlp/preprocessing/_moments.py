"""Weighted statistics of columns, safe at any magnitude that float64 holds."""

from typing import NamedTuple

import numpy as np

_ROUNDING = 4 * np.finfo(np.float64).eps
_LARGEST = float(np.finfo(np.float64).max)


class Moments(NamedTuple):
    """Per-column statistics that merge exactly. `low` is NaN where all values are missing."""

    weight: np.ndarray
    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    std: np.ndarray

    @classmethod
    def empty(cls, n_columns: int) -> "Moments":
        zero, unknown = np.zeros(n_columns), np.full(n_columns, np.nan)
        return cls(zero, unknown, unknown, zero, zero)

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray) -> "Moments":
        """Describe rows of positive weight."""
        if len(values) == 0:
            return cls.empty(values.shape[1])
        # Contiguous columns sum faster, and to the same bits whatever layout the table had.
        values = np.asfortranarray(values)
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        # A power of two near the largest magnitude keeps squares in range, and divides exactly.
        unit = np.ldexp(0.5, np.frexp(np.nan_to_num(np.fmax(-low, high)))[1])
        values = values / unit
        missing = np.isnan(values)
        values[missing] = 0
        shares = ~missing * weights[:, np.newaxis]
        weight = shares.sum(axis=0)
        shares /= np.where(weight > 0, weight, 1)
        mean = (shares * values).sum(axis=0)
        values -= mean
        std = np.sqrt((shares * values * values).sum(axis=0))
        return cls(weight, low, high, mean * unit, std * unit)

    def merge(self, other: "Moments") -> "Moments":
        weight = self.weight + other.weight
        total = np.where(weight > 0, weight, 1)
        ours, theirs = self.weight / total, other.weight / total
        within = np.hypot(np.sqrt(ours) * self.std, np.sqrt(theirs) * other.std)
        between = 2 * np.sqrt(ours * theirs) * (self.mean / 2 - other.mean / 2)
        return Moments(
            weight,
            np.fmin(self.low, other.low),
            np.fmax(self.high, other.high),
            ours * self.mean + theirs * other.mean,
            np.hypot(within, between),
        )

    @property
    def magnitude(self) -> np.ndarray:
        return np.nan_to_num(np.fmax(-self.low, self.high))

    @property
    def half_range(self) -> np.ndarray:
        return self.high / 2 - self.low / 2

    @property
    def varies(self) -> np.ndarray:
        """Tell which columns differ by more than rounding: 0.1 + 0.2 and 0.3 do not."""
        return self.half_range > _ROUNDING / 2 * self.magnitude


def _quantiles(values: np.ndarray, weights: np.ndarray, shares: list[float]) -> np.ndarray:
    """Invert the weighted distribution, averaging at its steps, so that weights act as repeats."""
    targets = np.array(shares)
    # The slack finds a step that rounding in the running sum would hide.
    bounds = np.array([targets - 1e-10, targets + 1e-10])
    if weights.min() == weights.max():
        below, above = np.sort(values)[(bounds * len(values)).astype(np.intp)]
    else:
        order = np.argsort(values)
        running = np.cumsum(weights[order])
        below, above = values[order[np.searchsorted(running, bounds * running[-1])]]
    return below / 2 + above / 2


def median_and_spread(
    values: np.ndarray, weights: np.ndarray, low: float, high: float
) -> tuple[float, float]:
    """Return the robust centre and scale of a varying column, from a sample and its full range.

    The scale is the interquartile range. Where one value fills most of the column that range is
    zero or tiny, so the median distance of the other values from the centre is its floor. Unlike
    the full range, that floor does not grow with a few outliers.
    """
    known = ~np.isnan(values)
    values, weights = values[known], weights[known]
    if len(values) == 0:
        return low / 2 + high / 2, high / 2 - low / 2
    first, median, third = _quantiles(values, weights, [0.25, 0.5, 0.75]).tolist()
    half_distances = np.abs(values / 2 - median / 2)
    apart = half_distances > _ROUNDING / 2 * abs(median)
    if apart.any():
        floor = 2 * float(_quantiles(half_distances[apart], weights[apart], [0.5])[0])
    else:
        floor = max(high - median, median - low)
    return median, min(max(third - first, floor), _LARGEST)
