"""Training by SciPy's L-BFGS, on the engine's full-batch gradient."""

import math
import time
from typing import Any

import numpy as np
import scipy.optimize

from skmlp._base.blas import one_blas_thread
from skmlp._base.typing import NDArray
from skmlp._training.solvers.base import Solver
from skmlp.optimizers import LBFGS


class LbfgsSolver(Solver):
    """An epoch is one iteration. SciPy keeps the solver's state, so a run cannot be resumed."""

    resumable = False

    def advance(self, max_updates: int | None) -> None:
        solver, progress, events = self.plan.optimizer, self.progress, self.events
        assert isinstance(solver, LBFGS)
        self.monitor.stops_on_training_loss = False
        self._accepted = self.space.engine.read("weights").astype(np.float64)
        self._worst_cost, self._n_trials = -math.inf, 0
        try:
            with one_blas_thread():
                outcome = scipy.optimize.minimize(
                    self._cost_and_gradient,
                    self._accepted,
                    method="L-BFGS-B",
                    jac=True,
                    bounds=self._bounds(),
                    callback=self._end_iteration,
                    options={
                        "maxiter": self.space.max_iter,
                        "maxfun": self.plan.max_fun,
                        "gtol": self.plan.tol,
                        "ftol": solver.loss_tol,
                        "maxcor": solver.memory,
                    },
                )
        finally:  # The engine may hold a trial point of the line search.
            self.space.engine.write("weights", self._accepted)
        if not progress.n_iter:
            progress.loss = self.space.state.batch_loss
        if outcome.status in (0, 1, 2) and not (
            events.over or events.error or events.should_pause()
        ):
            progress.stop_reason = ("converged", "max_fun", "stalled")[outcome.status]

    def _bounds(self) -> scipy.optimize.Bounds | None:
        """Those that keep a monotone network so."""
        network = self.space.engine.network
        if not network.limits:
            return None
        ends = np.repeat([[-np.inf], [np.inf]], network.n_parameters, axis=1)
        for block in network.blocks:
            if limits := network.limits.get(block.name):
                ends[:, block.start : block.stop] = np.reshape(limits, (2, -1))
        return scipy.optimize.Bounds(*ends)

    def _cost_and_gradient(self, weights: NDArray) -> tuple[float, NDArray]:
        if self._n_trials:  # A line search can take many passes.
            self.events.check()
        self._n_trials += 1
        engine, started = self.space.engine, time.perf_counter()
        engine.write("weights", weights)
        loss, penalty = self.space.gradient(self.space.rows, self.events.check)
        self.progress.seconds += time.perf_counter() - started
        if not (math.isfinite(loss + penalty) and np.isfinite(engine.read("gradient")).all()):
            if self._worst_cost == -math.inf:
                raise self.monitor.divergence(self.space.rows)
            # A high cost sends the line search back; an infinite one would end it.
            return 10 * abs(self._worst_cost) + 10, np.zeros_like(weights)
        self._worst_cost = max(self._worst_cost, loss + penalty)
        self.events.offer_gradient(loss, penalty)
        return loss + penalty, engine.read("gradient").astype(np.float64)

    def _end_iteration(self, intermediate_result: Any) -> None:
        self._accepted = intermediate_result.x.copy()
        self.space.engine.write("weights", self._accepted)
        self._n_trials = 0
        self.progress.update += 1
        self.events.emit("on_update")
        self.monitor.end_epoch(self.space.state.batch_loss, len(self.space.rows))
        self.monitor.validate_if_asked()
        if self.events.should_pause():
            raise StopIteration
