"""The generalised Gauss-Newton matrix of a run's cost: mean loss plus penalty."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import scipy.sparse

from skmlp._blas import one_blas_thread
from skmlp._engine.array import ArrayEngine
from skmlp._engine.curvature import curvature_roots, require_curvature
from skmlp._engine.settings import Data
from skmlp._memory import require_memory
from skmlp._network.base import Tape
from skmlp._network.dense import DenseNetwork
from skmlp._network.row_gradients import row_gradients
from skmlp._training.run import Run
from skmlp._typing import NDArray

#: The rows whose Jacobian one thread holds. It is fixed, and so is the order of every sum.
_BLOCK_ROWS = 512
#: Each thread holds a matrix of its own, so past this many bytes in all, fewer threads work.
_SCRATCH_BYTES = 2**31
#: The multiply-adds of a block below which handing it to a thread costs more than it saves.
_THREAD_WORK = 5e6


def _thread_bytes(n_weights: int) -> int:
    return 8 * n_weights * (2 * n_weights + _BLOCK_ROWS)


def _n_workers(n_weights: int, n_threads: int) -> int:
    return max(1, min(n_threads, _SCRATCH_BYTES // _thread_bytes(n_weights)))


def require_matrix_memory(n_weights: int, n_threads: int, n_runs: int = 1) -> None:
    """Refuse a network whose matrix, for each of some simultaneous runs, does not fit in memory."""
    matrix = 8 * n_weights**2
    workers = _n_workers(n_weights, max(1, n_threads // n_runs))
    require_memory(
        n_runs * (matrix + workers * _thread_bytes(n_weights)),
        f"Working with the {n_weights:,} × {n_weights:,} Gauss-Newton matrix of this network "
        f"({matrix / 2**30:,.1f} GiB a copy)",
        "solver='lm' suits up to a few thousand weights. Use smaller hidden_layer_sizes or fewer "
        "input columns, or solver='lbfgs' or 'adam'.",
    )


class Linearization:
    """A run's network to first order around its present weights, in float64.

    Use it with BLAS on one thread. ``between_blocks`` is called on the caller's thread.
    """

    def __init__(self, run: Run, between_blocks: Callable[[], None] = lambda: None) -> None:
        assert isinstance(run.network, DenseNetwork)
        self.run, self.network, self.method = run, run.network, run.engine.method
        self.between_blocks = between_blocks
        self.weights = run.engine.read("weights").astype(np.float64)
        self.arrays = self._arrays(self.weights)
        self.total_weight = run.engine.total_weight(run.staged, run.rows)
        self.frozen = self.per_weight("frozen")

    def per_weight(self, setting: str) -> NDArray:
        """A field of the blocks' settings, for each weight."""
        values = [getattr(block, setting) for block in self.method.blocks]
        return np.repeat(values, [block.stop - block.start for block in self.network.blocks])

    def matrix(self) -> NDArray:
        """JᵀCJ averaged over the rows, plus the curvature of the penalty; zero where frozen."""

        def of_block(batch: Data) -> NDArray:
            tape = self.network.forward(np, self.arrays, batch.X)
            jacobians = (
                row_gradients(self.network, self.arrays, tape, root)
                for root in self._roots(batch, tape)
            )
            return _sum(jacobian @ jacobian.T for jacobian in jacobians)

        n_weights = len(self.weights)
        work = n_weights**2 / 2 * self.network.n_outputs
        matrix = _sum(self._over_blocks(of_block, work))
        ridge = self.per_weight("alpha") / self.total_weight + self.per_weight("l2")
        matrix.flat[:: n_weights + 1] += ridge
        matrix[self.frozen] = matrix[:, self.frozen] = 0
        return matrix

    def bend(self, step: NDArray, share: float) -> NDArray:
        """JᵀC times the outputs' second derivative along a step, averaged over the rows.

        That derivative is a central difference over ``share`` of the step.
        """
        network = self.network
        sides = [self._arrays(self.weights + sign * share * step) for sign in (1, -1)]

        def of_block(batch: Data) -> NDArray:
            tape = network.forward(np, self.arrays, batch.X)
            ahead, behind = (network.forward(np, side, batch.X).outputs for side in sides)
            second = (ahead + behind - 2 * tape.outputs) / share**2
            roots = self._roots(batch, tape)
            delta = _sum(root * (root * second).sum(axis=1, keepdims=True) for root in roots)
            result = np.zeros_like(self.weights)
            network.backward(np, self.arrays, tape, delta, network.split(result))
            return result

        return np.where(self.frozen, 0, _sum(self._over_blocks(of_block, 5 * len(step))))

    def _arrays(self, weights: NDArray) -> dict[str, NDArray]:
        return self.network.split(weights) | self.network.constants

    def _roots(self, batch: Data, tape: Tape) -> Iterator[NDArray]:
        weights = 1.0 if batch.weights is None else batch.weights[:, None].astype(np.float64)
        scale = np.sqrt(weights / self.total_weight)
        return (scale * root for root in curvature_roots(self.method.loss, tape.outputs, batch.y))

    def _over_blocks(
        self, compute: Callable[[Data], NDArray], row_work: float
    ) -> Iterator[NDArray]:
        """``compute`` of each block of training rows, in order."""
        run = self.run

        def of_block(start: int) -> NDArray:
            batch = run.data.take(run.rows[start : start + _BLOCK_ROWS])
            X = batch.X.toarray() if scipy.sparse.issparse(batch.X) else batch.X
            with np.errstate(all="ignore"):  # The caller checks the result.
                return compute(batch._replace(X=X.astype(np.float64, copy=False)))

        starts = range(0, len(run.rows), _BLOCK_ROWS)
        n_threads = run.engine.n_threads if row_work * _BLOCK_ROWS > _THREAD_WORK else 1
        n_workers = _n_workers(len(self.weights), n_threads)
        with ThreadPoolExecutor(max(1, n_workers - 1), "skmlp-matrix") as pool:
            for first in range(0, len(starts), n_workers):
                if first:
                    self.between_blocks()
                own, *others = starts[first : first + n_workers]
                futures = [pool.submit(of_block, start) for start in others]
                yield of_block(own)
                while futures:
                    yield futures.pop(0).result()


def _sum(terms: Iterator[NDArray]) -> NDArray:
    """Add up new arrays in place, holding no more than two at a time."""
    total = next(terms)
    for term in terms:
        total += term
        del term
    return total


def gauss_newton(run: Run) -> tuple[NDArray, NDArray]:
    """The matrix and the gradient of the cost on a run's training rows, whatever its solver.

    Both are float64 and free of dropout and ``flat_spot``. The run is left as it was.
    """
    require_curvature(run.engine.method.loss)
    require_matrix_memory(run.network.n_parameters, run.engine.n_threads)
    model = Linearization(run)
    method = replace(model.method, dropouts=(), flat_spot=0.0)
    slots = run.engine.read("slots").astype(np.float64)
    engine = ArrayEngine(run.network, method, model.weights, slots, seed=0)
    with one_blas_thread():
        engine.add_gradient(run.data, run.rows, np.arange(len(run.rows)), 0, 0.0, fresh=True)
        engine.finish_gradient(model.total_weight)
        return model.matrix(), engine.read("gradient")
