"""A last correction of a trained network's outputs, folded into its last layer."""

from typing import TYPE_CHECKING

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._model.member import Member

if TYPE_CHECKING:
    from skmlp._training.run import Run

#: The output activations that have a correction. So does the quantile loss.
CALIBRATED = ("exp",)
_QUANTILE_ROWS = 100_000


def calibrate(run: "Run", member: Member) -> None:
    """Correct a member in place, using the engine of the run that trained it."""
    if run.plan.calibration in CALIBRATED:
        correct = _balance_totals
    elif run.plan.method.loss.name == "quantile":
        correct = _match_coverage
    else:
        return
    run.engine.write("weights", member.network.join(member.arrays(run.plan.dtype), run.plan.dtype))
    correct(run, member)


def _match_coverage(run: "Run", member: Member) -> None:
    """Shift each quantile's intercept until it has its share of the targets below it.

    Dropout spreads the quantiles out, and overfitting draws them in. Only validation rows show
    both, so they are used if there are enough to see the outermost level.
    """
    levels = run.plan.method.loss.constants
    data, staged, rows = run.data, run.staged, run.rows
    held = run.validation_rows
    if held is not None and len(held) * min(levels.min(), 1 - levels.max()) >= 0.5:
        data, staged, rows = run.job.validation_data or data, run.staged_validation, held
    rows = np.ascontiguousarray(rows[:: -(-len(rows) // _QUANTILE_ROWS)])
    starts = range(0, len(rows), run.piece_rows)
    outputs = np.concatenate(
        [run.engine.outputs(staged, rows[start : start + run.piece_rows]) for start in starts]
    )
    weights = np.ones(len(rows)) if data.weights is None else data.weights[rows]
    for output, predicted in enumerate(outputs.T):
        target, level = divmod(output, len(levels))
        residuals = data.y[rows, target] - predicted
        order = np.argsort(residuals, kind="stable")
        # A new row falls below the i-th of n residuals with probability i / (n + 1).
        below = np.cumsum(weights[order], dtype=np.float64)
        below += (weights.mean() - weights[order]) / 2
        share = levels[level] * (weights.sum(dtype=np.float64) + weights.mean())
        _output_intercepts(member)[output] += np.interp(share, below, residuals[order])


def _balance_totals(run: "Run", member: Member) -> None:
    """Shift the intercepts until the weighted predictions add up to the weighted targets.

    A fully trained Poisson model has that property by itself, but early stopping loses it.
    """
    rows = run.rows if run.is_refit else run.job.rows
    totals = np.zeros((2, member.network.n_outputs))
    for start in range(0, len(rows), run.piece_rows):
        piece = rows[start : start + run.piece_rows]
        weights = 1.0 if run.data.weights is None else run.data.weights[piece, None]
        with np.errstate(over="ignore"):
            predicted = np.exp(run.engine.outputs(run.staged, piece), dtype=np.float64)
        totals[0] += (weights * run.data.y[piece]).sum(axis=0, dtype=np.float64)
        totals[1] += (weights * predicted).sum(axis=0)
    usable = (np.isfinite(totals) & (totals > 0)).all(axis=0)
    _output_intercepts(member)[usable] += np.log(totals[0, usable] / totals[1, usable])


def _output_intercepts(member: Member) -> NDArray:
    """A view of them. An evolved graph keeps its hidden nodes' intercepts in the same array."""
    return member.intercepts[-1][-member.network.n_outputs :]
