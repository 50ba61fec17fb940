"""Last corrections of predictions, fitted on held-out rows. Shapes are as in `selection`."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logit

from skmlp._base.typing import NDArray
from skmlp._model.selection import SMALLEST_PROBABILITY, sample_rows

#: How far a slope is expected to lie from 1 before any rows are seen.
_SLOPE_SPREAD = {"softmax": 0.1, "logistic": 0.1, "identity": 0.02}
#: A blend that was chosen on n rows is expected to be too confident by a factor of 1 + this / n.
OVERCONFIDENCE = 4.0


@dataclass(frozen=True, eq=False)
class Calibration:
    """An increasing correction of the blend: ``slope · x + shift``, one of each per output.

    x is the logarithm of a class's probability, the log odds of a label, or the target's value.
    """

    link: str
    slope: NDArray
    shift: NDArray


def fit_calibration(
    blend: NDArray,
    y: NDArray,
    link: str,
    weights: NDArray | None = None,
    *,
    seed: int = 0,
    tilt: bool = True,
    overconfidence: float = OVERCONFIDENCE,
) -> Calibration:
    """A temperature for probabilities, and for means a line that makes the totals right.

    Do not use it on medians or quantiles, or under the ``"exp"`` link.
    Without ``tilt``, a step in the link's units stays as large as it was.
    """
    n_outputs = blend.shape[1]
    slope, shift = np.ones(n_outputs), np.zeros(n_outputs)
    known = np.asarray(np.isfinite(blend).all(axis=1))
    weights = np.ones(len(y)) if weights is None else weights / weights.max()
    if link in ("softmax", "logistic"):
        rows = sample_rows(known, weights, n_outputs, np.random.default_rng(seed))
        if len(rows) and tilt:
            slope *= _inverse_temperature(blend[rows], y[rows], link, weights[rows], overconfidence)
        return Calibration(link, slope, shift)
    for output in range(n_outputs):
        rows = np.flatnonzero(known & (weights > 0) & ~np.isnan(y[:, output]))
        if len(rows):
            columns = (a.astype(np.float64) for a in (blend[rows, output], y[rows, output]))
            slope[output], shift[output] = _line(*columns, weights=weights[rows], tilt=tilt)
    return Calibration(link, slope, shift)


def _in_rows(weights: NDArray) -> NDArray:
    """The weights scaled to add up to their effective number of rows (Kish)."""
    return weights * (weights.sum() / (weights**2).sum())


def _inverse_temperature(
    blend: NDArray, y: NDArray, link: str, weights: NDArray, overconfidence: float
) -> float:
    """The most probable one, under a normal prior on its logarithm."""
    tiny = SMALLEST_PROBABILITY
    x = (np.log if link == "softmax" else logit)(blend.astype(np.float64).clip(tiny, 1 - tiny))
    weights = _in_rows(weights)
    expected = -np.log1p(overconfidence / weights.sum())
    if link == "softmax":
        margins = x - np.take_along_axis(x, y.astype(np.intp), axis=1)
    else:
        margins = np.where(np.isnan(y), -np.inf, (1 - 2 * y) * x)

    def cost(log_slope: float) -> float:
        odds = np.exp(np.exp(log_slope) * margins)
        losses = np.log(odds.sum(axis=1)) if link == "softmax" else np.log1p(odds).sum(axis=1)
        return (weights * losses).sum() + ((log_slope - expected) / _SLOPE_SPREAD[link]) ** 2 / 2

    found = minimize_scalar(cost, bounds=(-1.5, 1.5), method="bounded", options={"xatol": 1e-3})
    return float(np.exp(found.x))


def _line(x: NDArray, y: NDArray, *, weights: NDArray, tilt: bool) -> tuple[float, float]:
    """Least squares with the slope drawn towards 1, through the means of x and y."""
    weights = _in_rows(weights)
    x_mean, y_mean = np.average(x, weights=weights), np.average(y, weights=weights)
    centred, residuals = x - x_mean, (y - y_mean) - (x - x_mean)
    slope, size = 1.0, np.abs(centred).max()
    if size > 0 and tilt:
        centred, residuals = centred / size, residuals / size
        spread = (weights * centred**2).sum()
        # The estimate's variance is taken row by row, so that a few outliers cannot tilt the line.
        variance = ((weights * centred * residuals) ** 2).sum() / spread**2
        trust = 1 / (1 + variance / _SLOPE_SPREAD["identity"] ** 2)
        slope = float(np.clip(1 + trust * (weights * centred * residuals).sum() / spread, 0.5, 2))
    return slope, y_mean - slope * x_mean
