"""The latest level and the lasting trend of some series, by exponential smoothing.

A forecaster is a half-life for the level and a share of the trend. Each forecasts from many past
origins, and they are averaged by their errors. Time runs from 0 to 1 over the training rows.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.ndimage import median_filter

from skmlp._base.typing import NDArray

_LEVEL_HALF_LIVES = (1 / 256, 1 / 128, 1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 2)
#: The trend is what the slopes with these half-lives have in common.
_TREND_HALF_LIVES = (1 / 16, 1 / 4, 2)
_TREND_SHARES = (0.5, 1.0)
#: The origins reach back over 70% of the time, and lie closer together towards its end.
_ORIGINS, _HORIZON = 1.1 - np.geomspace(0.8, 0.1, 48), 0.12
#: A forecaster's weight falls with this power of its squared errors.
_SHARPNESS = 30
_SEASON_YEARS = 3


class Sums(NamedTuple):
    """By period and series: the weights, the weighted values, and the weighted squares."""

    weights: NDArray
    values: NDArray
    squares: NDArray

    @classmethod
    def of(cls, periods: NDArray, series: NDArray, values: NDArray, weights: NDArray) -> Self:
        """From each row's period and series, both numbered from 0."""
        shape = periods.max() + 1, series.max() + 1
        cells = np.ravel_multi_index((periods, series), shape)
        sums = (np.bincount(cells, weights * values**k, shape[0] * shape[1]) for k in range(3))
        return cls(*(part.reshape(shape) for part in sums))

    def pooled(self) -> "Sums":
        """All series as one."""
        return Sums(*(part.sum(axis=1, keepdims=True) for part in self))


class Forecaster(NamedTuple):
    """Its squared errors, and its levels and slopes by origin and series."""

    loss: float
    levels: NDArray
    slopes: NDArray


@dataclass(frozen=True, eq=False)
class Backtest:
    """Forecasts from some origins, of which the last is the end of time."""

    ahead: NDArray  # (origins, periods): the time from each origin to each period
    tested: NDArray  # the same shape: whether it is within the horizon

    @classmethod
    def of(cls, n_periods: int) -> Self:
        """For so many periods of equal length."""
        time = np.linspace(0, 1, n_periods)
        ahead = time - time[np.unique(np.rint(_ORIGINS * (n_periods - 1)).astype(np.intp)), None]
        return cls(ahead, (ahead > 0) & (ahead <= max(_HORIZON, 2.5 * time[1])))

    def forecasters(self, sums: Sums, others: list[NDArray]) -> list[Forecaster]:
        """With no trend, with each series' own, and with some ``others``."""
        trends = [self.trend(sums), *others]
        slopes = [0 * trends[0], *(share * trend for trend in trends for share in _TREND_SHARES)]
        n0, n1, n2 = (self.tested * self.ahead**k @ sums.weights for k in range(3))
        y0, y1 = (self.tested * self.ahead**k @ sums.values for k in range(2))
        squares, found = self.tested @ sums.squares, []
        totals = n0.sum(axis=1) + 1e-300  # Each origin counts alike, however little follows it.
        for half_life in _LEVEL_HALF_LIVES:
            time, mean, _ = self._regression(sums, half_life)
            for b in slopes:
                a = mean - b * time
                loss = squares - 2 * (a * y0 + b * y1) + a * a * n0 + 2 * a * b * n1 + b * b * n2
                found.append(Forecaster(float(np.sum(loss.sum(axis=1) / totals)), a, b + 0 * a))
        return found

    def trend(self, sums: Sums) -> NDArray:
        """The least of the short, middle and long slopes, or 0 if their signs differ."""
        slopes = np.array([self._regression(sums, h)[2] for h in _TREND_HALF_LIVES])
        return np.maximum(slopes.min(axis=0), 0) + np.minimum(slopes.max(axis=0), 0)

    def _regression(self, sums: Sums, half_life: float) -> tuple[NDArray, NDArray, NDArray]:
        """The mean time, the mean value and the slope of the discounted past."""
        kernel = (self.ahead <= 0) * 0.5 ** (np.abs(self.ahead) / half_life)
        total = kernel @ sums.weights + 1e-300
        time, square = (kernel * self.ahead**k @ sums.weights / total for k in (1, 2))
        mean, product = (kernel * self.ahead**k @ sums.values / total for k in (0, 1))
        return time, mean, (product - time * mean) / (square - time**2 + 1e-9)

    def growth(self, sums: Sums, forecaster: Forecaster) -> float:
        """How much a forecaster's mean squared error grows in a unit of time."""
        origins, periods = self.tested.nonzero()
        ahead, weights = self.ahead[origins, periods][:, None], sums.weights[periods]
        forecasts = forecaster.levels[origins] + forecaster.slopes[origins] * ahead
        squares = (sums.values[periods] / (weights + 1e-300) - forecasts) ** 2
        if not weights.any():
            return 0.0
        # Holidays and outliers fall at any horizon, and only add noise.
        squares = np.minimum(squares, np.quantile(squares[weights > 0], 0.97))
        centred = ahead - (weights * ahead).sum() / weights.sum()
        slope = (weights * centred * squares).sum() / ((weights * centred**2).sum() + 1e-300)
        return max(float(slope), 0.0)


def averaged(forecasters: list[Forecaster]) -> Forecaster:
    """Their mean, in which those with the smallest errors weigh most."""
    losses = np.maximum([forecaster.loss for forecaster in forecasters], 1e-300)
    weights = (losses.min() / losses) ** _SHARPNESS
    pairs = list(zip(weights / weights.sum(), forecasters, strict=True))
    levels, slopes = sum(w * f.levels for w, f in pairs), sum(w * f.slopes for w, f in pairs)
    return Forecaster(losses.min(), np.asarray(levels), np.asarray(slopes))


def seasonal(
    parts: NDArray, n_parts: int, values: NDArray, weights: NDArray, relative: bool
) -> NDArray:
    """What the last years agree on for each of the ``n_parts`` of a year, from the rows' parts.

    A network takes some of a late step for a season. The earlier years then show its mirror image.
    If the values are ``relative``, 1 + value is a product of the level and 1 + season.
    """
    first = max(parts.min(), parts.max() + 1 - _SEASON_YEARS * n_parts)
    recent = (parts >= first) & (weights > 0)
    totals = np.bincount(parts[recent] - first, weights[recent])
    if len(totals) < 1.5 * n_parts:
        return np.zeros(n_parts)
    time, seen = np.arange(len(totals)), np.flatnonzero(totals)
    sums = np.bincount(parts[recent] - first, (weights * values)[recent])
    means = np.interp(time, seen, sums[seen] / totals[seen])
    means = np.log1p(means.clip(-0.9)) if relative else means
    means -= time * np.median(means[n_parts:] - means[:-n_parts]) / n_parts
    means -= median_filter(means, n_parts + 1, mode="mirror")
    found = np.array([np.median(means[(time + first) % n_parts == k]) for k in range(n_parts)])
    noise = np.median(np.abs(means[n_parts:] - means[:-n_parts]))
    found *= np.maximum(1 - noise**2 / (found**2 + 1e-300), 0)
    return np.expm1(found) if relative else found
