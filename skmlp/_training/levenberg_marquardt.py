"""Training by damped Gauss-Newton steps."""

import math
import time

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from skmlp._blas import one_blas_thread
from skmlp._training.divergence import WEIGHT_LIMIT
from skmlp._training.gauss_newton import Linearization
from skmlp._training.run import Paused, Run
from skmlp._typing import NDArray
from skmlp.optimizers import LevenbergMarquardt

_MIN_DAMPING = 1e-30
#: The share of a step over which its bend is measured.
_PROBE = 0.1
#: A correction longer than this share of the step is beyond what a parabola can be trusted for.
_MAX_CORRECTION = 0.5
_DOWN, _UP = 3.0, 2.0


class LevenbergMarquardtRun(Run):
    """An epoch is one accepted step. The damping is all the state there is between two."""

    def advance(self, max_updates: int | None) -> None:
        progress, started = self.progress, time.perf_counter()
        with one_blas_thread():
            loss, penalty = self.full_gradient(self.rows)
            if not math.isfinite(loss + penalty):
                raise self.divergence(self.rows)
            self.batch_loss = loss * self.plan.reported_share + penalty
            self.offer_gradient()
            accepted = self._descend(loss + penalty)
        progress.seconds += time.perf_counter() - started
        if accepted:
            progress.update += 1
            self.emit("on_update")
            self.end_epoch(self.batch_loss, len(self.rows))
        else:
            progress.loss, progress.stop_reason = self.batch_loss, "stalled"
            self.wants_validation = True

    def _descend(self, cost: float) -> bool:
        """Raise the damping until a step lowers the cost. Failing that, change no weight."""
        solver, state = self.plan.solver, self.progress.solver_state
        assert isinstance(solver, LevenbergMarquardt)
        model = Linearization(self, self._leave_if_asked)
        gradient = np.where(model.frozen, 0, self.engine.read("gradient").astype(np.float64))
        matrix = model.matrix()
        damping, growth, accepted = state.get("damping", solver.damping), _UP, False
        try:
            while damping <= solver.max_damping:
                step = _step(model, matrix, gradient, damping)
                if step is not None:
                    self.engine.write("weights", model.weights + step)
                    loss, penalty = self.full_gradient(self.rows)
                    if accepted := loss + penalty < cost:
                        self.batch_loss = loss * self.plan.reported_share + penalty
                        state["damping"] = max(damping / _DOWN, _MIN_DAMPING)
                        break
                    self.engine.write("weights", model.weights)
                damping, growth = damping * growth, 2 * growth
                self._leave_if_asked()
        finally:
            if not accepted:
                self.engine.write("weights", model.weights)
        return accepted

    def _leave_if_asked(self) -> None:
        if self.should_pause():
            raise Paused


def _step(
    model: Linearization, matrix: NDArray, gradient: NDArray, damping: float
) -> NDArray | None:
    damped = matrix.copy().T
    damped.flat[:: len(matrix) + 1] += damping
    factor, failed = dpotrf(damped, lower=True, clean=False, overwrite_a=True)
    if failed:
        return None
    step = -dpotrs(factor, gradient, lower=True)[0]
    if _MAX_CORRECTION:
        correction = -0.5 * dpotrs(factor, model.bend(step, _PROBE), lower=True)[0]
        if np.linalg.norm(correction) <= _MAX_CORRECTION * np.linalg.norm(step):
            step += correction
    return step if np.abs(model.weights + step).max() < WEIGHT_LIMIT else None
