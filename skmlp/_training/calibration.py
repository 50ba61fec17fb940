"""A last correction of a trained network's outputs, folded into its last layer."""

from typing import TYPE_CHECKING

import numpy as np

from skmlp._training.member import Member

if TYPE_CHECKING:
    from skmlp._training.run import Run

#: The output activations that have a correction.
CALIBRATED = ("exp",)


def calibrate(run: "Run", member: Member) -> None:
    """Correct a member in place, using the engine of the run that trained it."""
    if run.plan.calibration == "exp":
        run.engine.write(
            "weights", member.network.join(member.arrays(run.plan.dtype), run.plan.dtype)
        )
        _balance_totals(run, member)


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
    member.intercepts[-1][usable] += np.log(totals[0, usable] / totals[1, usable])
