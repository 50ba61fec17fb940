"""Training by damped Gauss-Newton steps."""

import math
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from skmlp._base.blas import one_blas_thread
from skmlp._base.typing import NDArray
from skmlp._engine.losses import LOSSES
from skmlp._engine.settings import LossSettings
from skmlp._model.member import Member
from skmlp._training.divergence import WEIGHT_LIMIT
from skmlp._training.gauss_newton import build_matrix, penalty_curvature, per_weight
from skmlp._training.run import Paused, Run
from skmlp.optimizers import LevenbergMarquardt

_MIN_DAMPING = 1e-30
#: An accepted step divides the damping by this. A faster fall saturates units, which then stay so.
_EASING = 2.5
#: A step is corrected at most this often, and until that adds less than this share to its gain.
_MAX_CORRECTIONS, _WORTHWHILE = 8, 0.05
#: Below this magnitude, the L1 penalty holds a weight no more firmly.
_KINK_WIDTH = 1e-10


class _Point(NamedTuple):
    """Weights that were tried, and how they did."""

    weights: NDArray
    loss: float
    penalty: float
    outputs: NDArray
    errors: NDArray  # each row's derivative of its loss by the outputs

    @property
    def cost(self) -> float:
        """Loss plus penalty, or infinity for what would count as divergence."""
        cost = self.loss + self.penalty
        sound = math.isfinite(cost) and np.abs(self.weights).max() < WEIGHT_LIMIT
        return cost if sound else math.inf


class LevenbergMarquardtRun(Run):
    """An epoch is one accepted step. The damping is all the state there is between two."""

    def _continue_from(self, start: Member) -> None:
        super()._continue_from(start)
        if "damping" in (earlier := start.progress.solver_state):
            self.progress.solver_state["damping"] = earlier["damping"]

    def advance(self, max_updates: int | None) -> None:
        progress, started = self.progress, time.perf_counter()
        with one_blas_thread():
            loss, penalty = self.full_gradient(self.rows)
            if not (math.isfinite(loss + penalty) and self.engine.largest_weight() < WEIGHT_LIMIT):
                raise self.divergence(self.rows)
            self.batch_loss = loss * self.plan.reported_share + penalty
            self.offer_gradient()
            better = self._search()
        progress.seconds += time.perf_counter() - started
        if better is None:
            progress.loss, progress.stop_reason = self.batch_loss, "stalled"
            self.wants_validation = True
            return
        self.engine.write("weights", better.weights)
        self.batch_loss = better.loss * self.plan.reported_share + better.penalty
        progress.update += 1
        self.emit("on_update")
        self.end_epoch(self.batch_loss, len(self.rows))

    def _search(self) -> _Point | None:
        """Raise the damping until a step lowers the cost, or the damping reaches its cap."""
        solver, state = self.plan.solver, self.progress.solver_state
        assert isinstance(solver, LevenbergMarquardt)
        model = _LocalModel(self)
        damping, factor = state.get("damping", solver.damping), 2.0
        while damping <= solver.max_damping:
            point = model.descend(damping)
            if point.cost < model.start.cost:
                state["damping"] = max(damping / _EASING, _MIN_DAMPING)
                return point
            damping, factor = damping * factor, 2 * factor
            self.leave_if_asked()
        return None

    def leave_if_asked(self) -> None:
        """Give up the iteration under way, if the run should stop."""
        if self.should_pause():
            raise Paused


class _LocalModel:
    """The cost around a run's weights. Trials run on an engine of its own, never on the run's."""

    def __init__(self, run: LevenbergMarquardtRun) -> None:
        self.run, engine = run, run.engine
        weights = engine.read("weights").copy()
        method = replace(engine.method, loss=LossSettings("squared_error"))
        slots = engine.read("slots").copy()
        self.engine = run.job.make_engine(run.network, method, weights.copy(), slots, engine.seed)
        self.engine.n_threads = engine.n_threads
        self.total_weight = engine.total_weight(run.staged, run.rows)
        self.ridge, self.l1 = penalty_curvature(run, self.total_weight), per_weight(run, "l1")
        self.free = ~per_weight(run, "frozen")
        self.y = run.data.y[run.rows].astype(np.float64)
        self.row_weights = 1.0 if run.data.weights is None else run.data.weights[run.rows]
        self.gradient = engine.read("gradient").astype(np.float64)
        self.start = self._evaluate(weights)
        self.matrix = build_matrix(run, run.leave_if_asked)

    def descend(self, damping: float) -> _Point:
        """The best point that one damping leads to; the start, if the matrix is singular."""
        start = self.start
        # An L1 penalty enters as the flattest parabola above it.
        added = damping + self.l1 / np.maximum(np.abs(start.weights), _KINK_WIDTH)
        damped = self.matrix.copy().T  # It is symmetric, and LAPACK wants it by columns.
        np.fill_diagonal(damped, damped.diagonal() + added)
        factor, singular = dpotrf(damped, lower=True, clean=False, overwrite_a=True)
        if singular:
            return start

        def step_from(weights: NDArray, slope: NDArray) -> _Point:
            step = dpotrs(factor, np.where(self.free, slope, 0), lower=True)[0]
            return self._evaluate(weights - step)

        # The cost's valleys are narrow and curved, so a straight step soon climbs their side.
        # Solving again, for the errors that the step really made, bends it back at little cost.
        point = step_from(start.weights, self.gradient)
        for _ in range(_MAX_CORRECTIONS if math.isfinite(point.cost) else 0):
            slope = self.gradient + self._pull_back(point.errors - start.errors)
            slope += (self.ridge + added) * (point.weights - start.weights)
            corrected = step_from(point.weights, slope)
            if corrected.cost >= point.cost:
                break
            gain, point = point.cost - corrected.cost, corrected
            if gain < _WORTHWHILE * (start.cost - point.cost):
                break
        return point

    def _evaluate(self, weights: NDArray) -> _Point:
        run, loss = self.run, self.run.plan.method.loss
        self.engine.write("weights", weights)
        weights = self.engine.read("weights").astype(np.float64)
        outputs = np.concatenate(
            [self.engine.outputs(run.staged, run.rows[piece]) for piece in run.pieces(run.rows)],
            dtype=np.float64,
        )
        losses, errors = LOSSES[loss.name](np, outputs, self.y, loss.parameter, loss.constants)
        mean = float((losses * self.row_weights).sum() / self.total_weight)
        penalty = float(0.5 * self.ridge @ weights**2 + self.l1 @ np.abs(weights))
        return _Point(weights, mean, penalty, outputs, errors)

    def _pull_back(self, errors: NDArray) -> NDArray:
        """Jᵀ·errors averaged over the rows, with the Jacobian J of the starting weights.

        It is the gradient of a squared error whose targets lie that far from the outputs.
        """
        run, engine = self.run, self.engine
        targets = np.zeros((len(run.data.y), errors.shape[1]), engine.dtype)
        targets[run.rows] = self.start.outputs - errors
        staged = engine.stage(run.data._replace(y=targets))
        engine.write("weights", self.start.weights)
        for piece in run.pieces(run.rows):
            rows = run.rows[piece]
            engine.add_gradient(staged, rows, np.arange(len(rows)), 0, 0.0, fresh=not piece.start)
        return engine.read("gradient") / self.total_weight
