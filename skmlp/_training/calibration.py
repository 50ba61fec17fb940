"""A last correction of a trained network's outputs, folded into its last layer."""

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._model.member import Member
from skmlp._model.quantiles import quantile_shifts
from skmlp._training.workspace import Workspace

QUANTILE_ROWS = 100_000


def calibrate(space: Workspace, member: Member) -> None:
    """Correct a member in place, using the engine of the run that trained it."""
    if not space.plan.calibration:
        return
    network, progress = member.network, member.progress
    last = [block.name for block in network.blocks if block.layer == network.blocks[-1].layer]
    if progress.halted or not progress.n_iter or space.state.frozen.intersection(last):
        return
    of_quantiles = space.plan.method.loss.name == "quantile"
    if of_quantiles and space.spec.task.pools_errors and (space.validation or space.spec.is_refit):
        member.unmatched = True
    else:
        with space.using(space.weights_of(member)):
            (_match_coverage if of_quantiles else _balance_totals)(space, member)


def _match_coverage(space: Workspace, member: Member) -> None:
    """Shift each quantile's intercept until it has its share of the targets below it.

    Dropout spreads the quantiles out, and overfitting draws them in. Only validation rows show
    both, so they are used if there are enough to see the outermost level.
    """
    levels, subset = space.plan.method.loss.constants, space.validation
    if not subset or len(subset.rows) * min(levels.min(), 1 - levels.max()) < 0.5:
        subset = space.training()
    step = -(-len(subset.rows) // QUANTILE_ROWS)
    data, rows = subset.data, np.ascontiguousarray(subset.rows[::step])
    outputs = space.outputs(subset._replace(rows=rows))
    row_weights = np.ones(len(rows)) if data.weights is None else data.weights[rows]
    output_intercepts(member)[:] += quantile_shifts(data.y[rows], outputs, row_weights, levels)


def _balance_totals(space: Workspace, member: Member) -> None:
    """Shift the intercepts until the weighted predictions add up to the weighted targets.

    A fully trained Poisson or least-squares model has that property, but early stopping loses it.
    """
    rows = space.rows if space.spec.is_refit else space.loaded.rows
    totals = np.zeros((3, member.network.n_outputs))
    is_log = space.plan.method.loss.name != "squared_error"
    for piece in space.pieces(rows):
        weights = 1.0 if space.data.weights is None else space.data.weights[piece, None]
        with np.errstate(over="ignore"):
            predicted = space.engine.outputs(space.staged, piece).astype(np.float64)
            predicted = np.exp(predicted) if is_log else predicted
        known = ~np.isnan(y := space.data.y[piece])
        totals[0] += np.where(known, weights * y, 0).sum(axis=0, dtype=np.float64)
        totals[1] += np.where(known, weights * predicted, 0).sum(axis=0)
        totals[2] += (known * weights).sum(axis=0, dtype=np.float64)
    with np.errstate(all="ignore"):
        shifts = np.log(totals[0] / totals[1]) if is_log else (totals[0] - totals[1]) / totals[2]
    usable = np.isfinite(shifts)
    output_intercepts(member)[usable] += shifts[usable]


def output_intercepts(member: Member) -> NDArray:
    """A view of them. An evolved graph keeps its hidden nodes' intercepts in the same array."""
    return member.intercepts[-1][-member.network.n_outputs :]
