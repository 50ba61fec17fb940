"""What becomes of a forecast's errors as time passes after the training rows.

Both parts are taken to be random walks, whose pace the forward validation shows. Each row's own
walk makes the errors larger. A walk of their common level is drawn only once for a whole later
period, so its reach is added to both bounds, where independent noise would add in squares.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, stdtrit

from skmlp._base.typing import NDArray

_N_PERIODS, _FEWEST_ROWS = 4, 20
#: The pace is known from about three blocks, so the walk's end has Student's distribution.
_DEGREES_OF_FREEDOM = 3
#: Stopping and selection favour networks whose level happens to suit a block. On walks of a known
#: pace, the errors show about two thirds of it.
_OPTIMISM = 1.5


@dataclass(frozen=True)
class Drift:
    """Times count from the last training row, in the unit of the time column."""

    pace: float = 0.0  # the level's standard deviation after one unit, in error sizes
    growth: float = 0.0  # of the squared errors in one unit, as a share
    usual: float = 0.0  # the mean time of the held-out rows

    def stretch(self, ahead: NDArray) -> NDArray:
        """The errors' size over that of the held-out ones."""
        return np.sqrt(1 + self.growth * np.fmax(ahead - self.usual, 0))

    def reach(self, ahead: NDArray, coverage: float) -> NDArray:
        """How far the level may have moved either way, in error sizes."""
        quantile = stdtrit(_DEGREES_OF_FREEDOM, min((1 + coverage) / 2, 1 - 1e-16))
        return quantile * self.pace * np.sqrt(np.fmax(ahead, 0))


def fit_drift(errors: NDArray, weights: NDArray, ahead: NDArray, blocks: NDArray) -> Drift:
    """From errors over their sizes. ``ahead`` counts from the training rows of each one's block."""
    if np.count_nonzero(later := ahead > 0) < _FEWEST_ROWS:
        return Drift()
    errors, weights, ahead, blocks = (values[later] for values in (errors, weights, ahead, blocks))
    errors = (errors - np.median(errors)).clip(-1.5, 1.5)
    usual = float(np.average(ahead, weights=weights))
    pace = _OPTIMISM * _pace(errors, weights, ahead, blocks)
    return Drift(pace, _growth(errors**2, weights, ahead - usual), usual)


def _growth(squares: NDArray, weights: NDArray, centred: NDArray) -> float:
    """The slope of the squares over their mean, less one and a half standard errors."""
    mean, pulls = np.average(squares, weights=weights), weights * centred
    terms = pulls * (squares - mean)
    excess = terms.sum() - 1.5 * np.sqrt(terms @ terms)
    return float(excess / (pulls @ centred * mean)) if excess > 0 else 0.0


def _pace(errors: NDArray, weights: NDArray, ahead: NDArray, blocks: NDArray) -> float:
    """From how far the mean error of a block's later periods lies from that of the first ones."""
    order = np.argsort(ahead, kind="stable")
    summaries = [
        [_summary(errors[p], weights[p], ahead[p]) for p in np.array_split(rows, _N_PERIODS)]
        for block in np.unique(blocks)
        if len(rows := order[blocks[order] == block]) >= _FEWEST_ROWS
    ]
    if not summaries:
        return 0.0
    means, doubts, times = np.array(summaries).T  # by period and block
    # Chance alone gives such levels one time in ten.
    if means.size * means.var() <= chdtri(means.size - 1, 0.1) * doubts.mean():
        return 0.0
    excess = np.mean((means[1:] - means[0].mean()) ** 2) - doubts.mean()
    return float(np.sqrt(max(excess, 0) / times[1:].mean()))


def _summary(errors: NDArray, weights: NDArray, ahead: NDArray) -> tuple[float, float, float]:
    """The mean error, the variance of that mean, and the mean time."""
    shares = weights / weights.sum()
    mean = shares @ errors
    return mean, shares**2 @ (errors - mean) ** 2, shares @ ahead
