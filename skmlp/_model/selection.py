"""The candidates' weights and the blend's calibration, chosen from out-of-fold predictions.

Predictions have the shape (rows, outputs), and are probabilities or target values. A ``link`` is
the networks' output activation, and says how to read them and ``y``:

``"softmax"``
    A column for each class, and ``y`` holds the class numbers, in one column.
``"logistic"``
    A column for each label, or one for two classes, and ``y`` holds 0 or 1 for each.
``"identity"``, ``"exp"``
    A column for each target, as in ``y``.

NaN marks a row that was never held out in the predictions, and a missing target in ``y``.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logit

from skmlp._base.typing import NDArray

#: ``loss(y, predictions)`` gives a loss for each row, or for each cell of ``y``.
RowLoss: TypeAlias = Callable[[NDArray, NDArray], NDArray]

_SMALLEST_PROBABILITY = 1e-7
_MOST_ROWS, _MOST_CELLS = 100_000, 2_000_000
_N_PICKS, _MOST_BAGS = 12, 16
_LEAST_WEIGHT = 0.03
#: How far a slope is expected to lie from 1 before any rows are seen.
_SLOPE_SPREAD = {"softmax": 0.1, "logistic": 0.1, "identity": 0.02}


def choose_weights(
    predictions: Sequence[NDArray],
    y: NDArray,
    link: str,
    weights: NDArray | None = None,
    *,
    loss: RowLoss | None = None,
    sizes: NDArray | None = None,
    seed: int = 0,
) -> NDArray:
    """A weight for each candidate. They sum to 1.

    Greedy selection with replacement (Caruana and others, 2004) is repeated under random row
    weights and averaged, so that candidates which few rows cannot tell apart share the weight.
    The default loss is the log loss for probabilities, and else the squared error. A candidate
    that lacks a prediction which another has gets no weight. Ties go to the earlier one.
    The ``sizes`` of those that get a weight add up to at most 1, unless there is only one.
    """
    rng = np.random.default_rng(seed)
    finite = np.array([np.isfinite(p).all(axis=1) for p in predictions])
    rows = _sample(np.asarray(finite.any(axis=0)), weights, predictions[0].shape[1], rng)
    coverage = finite[:, rows].sum(axis=1)
    kept = np.flatnonzero(coverage == coverage.max())
    rows = rows[finite[kept][:, rows].all(axis=0)]
    result = np.zeros(len(predictions))
    if len(kept) == 1 or not len(rows):
        result[kept[0]] = 1
        return result

    parts, row_losses = _linear_parts(
        [predictions[c][rows] for c in kept.tolist()], y[rows], link, loss
    )
    bags = _bags(np.ones(len(rows)) if weights is None else weights[rows], parts[0].size, rng)
    while True:
        shares = np.mean([_greedy_shares(parts, row_losses, bag) for bag in bags], axis=0)
        worthy = shares >= min(_LEAST_WEIGHT, shares.max())
        if sizes is None or worthy.sum() == 1 or sizes[kept[worthy]].sum() <= 1:
            result[kept] = shares * worthy
            return result / result.sum()
        # Near copies split their weight, so one is dropped at a time and the rest weighed again.
        best = np.sort(np.argsort(-shares, kind="stable")[: worthy.sum() - 1])
        kept, parts = kept[best], parts[best]


def _sample(
    known: NDArray, weights: NDArray | None, n_outputs: int, rng: np.random.Generator
) -> NDArray:
    """The known rows that weigh something, or enough of them to settle a few numbers."""
    rows = np.flatnonzero(known if weights is None else known & (weights > 0))
    enough = min(_MOST_ROWS, max(_MOST_CELLS // n_outputs, 1000))
    return rows if len(rows) <= enough else np.sort(rng.choice(rows, enough, replace=False))


def _linear_parts(
    predictions: list[NDArray], y: NDArray, link: str, loss: RowLoss | None
) -> tuple[NDArray, Callable[[NDArray], NDArray]]:
    """What is averaged over the candidates, and the loss of each row given such an average."""
    stacked, missing = np.array(predictions, dtype=np.float64), np.isnan(y)
    if loss is not None:
        return stacked, lambda blend: np.nansum(loss(y, blend).reshape(len(y), -1), axis=1)
    if link in ("identity", "exp"):
        residuals = np.where(missing, 0, stacked - y)
        # Each target counts in its own units, and squares stay far from overflow.
        residuals /= np.where((size := np.abs(residuals).mean(axis=(0, 1))) > 0, size, 1)
        return residuals, lambda blend: np.einsum("ij,ij->i", blend, blend)
    if link == "softmax":
        of_truth = np.take_along_axis(stacked, y.astype(np.intp)[np.newaxis], axis=2)
    else:
        of_truth = np.where(missing, 1, np.abs(1 - y - stacked))
    return of_truth.clip(_SMALLEST_PROBABILITY), lambda blend: -np.log(blend).sum(axis=1)


def _bags(weights: NDArray, n_cells: int, rng: np.random.Generator) -> NDArray:
    """Row weights of a Bayesian bootstrap. Many rows need none, as they leave little to chance."""
    n_bags = min(_MOST_BAGS, _MOST_ROWS // n_cells)
    chance = rng.exponential(size=(n_bags, len(weights))) if n_bags >= 4 else np.ones((1, 1))
    return chance * (weights / weights.max())


def _greedy_shares(
    parts: NDArray, row_losses: Callable[[NDArray], NDArray], weights: NDArray
) -> NDArray:
    """Add the candidate that helps most, again and again, and return the best blend on the way."""
    total, counts = np.zeros_like(parts[0]), np.zeros(len(parts))
    lowest, best = np.inf, np.eye(len(parts))[0]
    for n_picked in range(1, _N_PICKS + 1):
        # A matrix product would round differently with the number of threads.
        losses = [(row_losses((total + part) / n_picked) * weights).sum() for part in parts]
        pick = int(np.argmin(losses))
        total += parts[pick]
        counts[pick] += 1
        if losses[pick] < lowest:
            lowest, best = losses[pick], counts / n_picked
    return best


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
        rows = _sample(known, weights, n_outputs, np.random.default_rng(seed))
        if len(rows) and tilt:
            slope *= _inverse_temperature(blend[rows], y[rows], link, weights[rows])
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


def _inverse_temperature(blend: NDArray, y: NDArray, link: str, weights: NDArray) -> float:
    """The most probable one, under a normal prior on its logarithm."""
    tiny = _SMALLEST_PROBABILITY
    x = (np.log if link == "softmax" else logit)(blend.astype(np.float64).clip(tiny, 1 - tiny))
    weights = _in_rows(weights)
    if link == "softmax":
        margins = x - np.take_along_axis(x, y.astype(np.intp), axis=1)
    else:
        margins = np.where(np.isnan(y), -np.inf, (1 - 2 * y) * x)

    def cost(log_slope: float) -> float:
        odds = np.exp(np.exp(log_slope) * margins)
        losses = np.log(odds.sum(axis=1)) if link == "softmax" else np.log1p(odds).sum(axis=1)
        return (weights * losses).sum() + (log_slope / _SLOPE_SPREAD[link]) ** 2 / 2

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
        # The estimate's variance is taken row by row, so that a few wild rows cannot tilt the line.
        variance = ((weights * centred * residuals) ** 2).sum() / spread**2
        trust = 1 / (1 + variance / _SLOPE_SPREAD["identity"] ** 2)
        slope = float(np.clip(1 + trust * (weights * centred * residuals).sum() / spread, 0.5, 2))
    return slope, y_mean - slope * x_mean
