"""Training by damped Gauss-Newton steps."""

import math
import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from skmlp._base.blas import one_blas_thread
from skmlp._base.typing import NDArray
from skmlp._engine.losses import LOSSES
from skmlp._engine.select import make_engine
from skmlp._engine.settings import LossSettings
from skmlp._training.divergence import WEIGHT_LIMIT
from skmlp._training.events import Events
from skmlp._training.monitor import Monitor
from skmlp._training.solvers.base import Solver
from skmlp._training.solvers.gauss_newton import build_matrix, penalty_curvature, per_weight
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


class LevenbergMarquardtSolver(Solver):
    """An epoch is one accepted step. The damping is all the state there is between two."""

    def __init__(self, monitor: Monitor, saved: dict[str, Any] | None) -> None:
        super().__init__(monitor, saved)
        start = None if saved else self.space.spec.task.start
        if start and "damping" in start.progress.solver_state:
            self.progress.solver_state["damping"] = start.progress.solver_state["damping"]

    def advance(self, max_updates: int | None) -> None:
        space, state, progress = self.space, self.space.state, self.progress
        started = time.perf_counter()
        with one_blas_thread():
            loss, penalty = space.gradient(space.rows, self.events.check)
            if not (math.isfinite(loss + penalty) and space.engine.largest_weight() < WEIGHT_LIMIT):
                raise self.monitor.divergence(space.rows)
            self.events.offer_gradient(loss, penalty)
            better = self._search()
        progress.seconds += time.perf_counter() - started
        if better is None:
            progress.loss, progress.stop_reason = state.batch_loss, "stalled"
            state.wants_validation = True
            return
        space.engine.write("weights", better.weights)
        state.batch_loss = better.loss * self.plan.reported_share + better.penalty
        progress.update += 1
        self.events.emit("on_update")
        self.monitor.end_epoch(state.batch_loss, len(space.rows))

    def _search(self) -> _Point | None:
        """Raise the damping until a step lowers the cost, or the damping reaches its cap."""
        solver, state = self.plan.optimizer, self.progress.solver_state
        assert isinstance(solver, LevenbergMarquardt)
        model = _LocalModel(self.events)
        damping, factor = state.get("damping", solver.damping), 2.0
        while damping <= solver.max_damping:
            point = model.descend(damping)
            if point.cost < model.start.cost:
                state["damping"] = max(damping / _EASING, _MIN_DAMPING)
                return point
            damping, factor = damping * factor, 2 * factor
            self.events.check()
        return None


class _LocalModel:
    """The cost around a run's weights. Trials run on an engine of its own, never on the run's."""

    def __init__(self, events: Events) -> None:
        self.space = space = events.space
        self.check, engine = events.check, space.engine
        weights = engine.read("weights").copy()
        method = replace(engine.method, loss=LossSettings("squared_error"))
        slots = engine.read("slots").copy()
        self.engine = make_engine(
            space.plan.engine, engine.network, method, weights.copy(), slots, engine.seed
        )
        self.engine.n_threads = engine.n_threads
        self.total_weight = engine.total_weight(space.staged, space.rows)
        self.ridge, self.l1 = penalty_curvature(space, self.total_weight), per_weight(space, "l1")
        self.free = ~per_weight(space, "frozen")
        self.y = space.data.y[space.rows].astype(np.float64)
        self.row_weights = 1.0 if space.data.weights is None else space.data.weights[space.rows]
        self.gradient = engine.read("gradient").astype(np.float64)
        self.start = self._evaluate(weights)
        self.matrix = build_matrix(space, self.check)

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
        space, loss = self.space, self.space.plan.method.loss
        self.engine.write("weights", weights)
        weights = self.engine.read("weights").astype(np.float64)
        pieces = space.pieces(space.rows, self.check)
        outputs = np.concatenate(
            [self.engine.outputs(space.staged, rows) for rows in pieces], dtype=np.float64
        )
        losses, errors = LOSSES[loss.name](np, outputs, self.y, loss.parameter, loss.constants)
        mean = float((losses * self.row_weights).sum() / self.total_weight)
        penalty = float(0.5 * self.ridge @ weights**2 + self.l1 @ np.abs(weights))
        return _Point(weights, mean, penalty, outputs, errors)

    def _pull_back(self, errors: NDArray) -> NDArray:
        """Jᵀ·errors averaged over the rows, with the Jacobian J of the starting weights.

        It is the gradient of a squared error whose targets lie that far from the outputs.
        """
        space, engine = self.space, self.engine
        targets = np.zeros((len(space.data.y), errors.shape[1]), engine.dtype)
        targets[space.rows] = self.start.outputs - errors
        staged = engine.stage(space.data._replace(y=targets))
        engine.write("weights", self.start.weights)
        for i, rows in enumerate(space.pieces(space.rows, self.check)):
            engine.add_gradient(staged, rows, np.arange(len(rows)), 0, 0.0, fresh=i == 0)
        return engine.read("gradient") / self.total_weight
