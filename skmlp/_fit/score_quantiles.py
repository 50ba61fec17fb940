"""The quantiles of a regressor's held-out scores, as `Band` keeps them."""

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._model.distribution import LEVELS
from skmlp._model.intervals import scores_at
from skmlp._model.quantiles import interpolated, quantile_shifts, ranked

#: The knots are these quantiles of the predictions.
_KNOT_LEVELS = np.array([0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99])
#: The weight of the squared steps from knot to knot, against the summed pinball loss.
_STIFFNESS = 6.0
#: The half width of the pinball loss's rounded corner, for each step of Newton's method.
_BANDWIDTHS = (0.12, 0.06, 0.03, 0.03, 0.03, 0.03)
_MIXES = (0.0, 0.25, 0.5, 0.75, 1.0)
#: The levels that judge a mix: 0.05, 0.15, and so on.
_JUDGED = slice(4, -4, 4)


def fit_score_quantiles(
    scores: NDArray, position: NDArray, counts: NDArray
) -> tuple[NDArray, NDArray]:
    """The knots, and the quantiles there, by a quantile regression on the prediction."""
    knots = np.unique(np.quantile(position, _KNOT_LEVELS))
    overall = interpolated(*ranked(scores, counts), LEVELS)
    if len(knots) < 2:
        return np.array([0.0, 1.0]), np.array([overall, overall])
    basis = scores_at(position, knots, np.eye(len(knots)))
    table = _regression(basis, scores, counts, np.tile(overall, (len(knots), 1)))
    return knots, table + quantile_shifts(scores[:, None], basis @ table, counts, LEVELS)


def _regression(basis: NDArray, scores: NDArray, counts: NDArray, table: NDArray) -> NDArray:
    """Minimize the pinball loss, with |e| rounded to √(e² + h²), for all levels at once."""
    n_knots = basis.shape[1]
    steps = np.diff(np.eye(n_knots), axis=0)
    penalty = _STIFFNESS * steps.T @ steps
    products = (basis[:, :, None] * basis[:, None]).reshape(len(basis), -1) * counts[:, None]
    weighted = basis * counts[:, None]
    # The loss's own curvature vanishes between the few rows of a tail, where steps would overshoot.
    damping = 1.2 * LEVELS * (1 - LEVELS)
    for bandwidth in _BANDWIDTHS:
        errors = (scores[:, None] - basis @ table) / bandwidth
        nearness = 1 / np.sqrt(1 + errors * errors)
        slopes = (LEVELS - 0.5 + errors * nearness / 2).T @ weighted - table.T @ penalty
        bends = nearness * (0.7 * nearness * nearness + damping) / (2 * bandwidth)
        curvature = (bends.T @ products).reshape(-1, n_knots, n_knots) + penalty
        # A ridge keeps a level that no row is near from running off.
        curvature += 0.1 * np.eye(n_knots)
        table = table + np.linalg.solve(curvature, slopes[:, :, None])[:, :, 0].T
    return table


def fit_mix(
    scores: NDArray, fitted: NDArray, learned: NDArray, counts: NDArray, sizes: NDArray
) -> tuple[float, NDArray]:
    """`Band.mix` and `Band.shifts`, from both kinds of quantile for each row."""

    def calibrated(mix: float, chosen: slice) -> tuple[NDArray, NDArray]:
        mixed = (1 - mix) * fitted[:, chosen] + mix * learned[:, chosen]
        return mixed, quantile_shifts(scores[:, None], mixed, counts, LEVELS[chosen])

    def pinball_loss(mix: float) -> float:
        errors, levels = scores[:, None] - np.add(*calibrated(mix, _JUDGED)), LEVELS[_JUDGED]
        return float(
            counts * sizes @ np.maximum(levels * errors, (levels - 1) * errors).sum(axis=1)
        )

    best = min(_MIXES, key=pinball_loss)
    return best, calibrated(best, slice(None))[1] if best else np.zeros(len(LEVELS))
