"""The generalised Gauss-Newton matrix of a run's cost: mean loss plus penalty."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import accumulate, chain, combinations_with_replacement, pairwise

import numpy as np

from skmlp._base.blas import one_blas_thread
from skmlp._base.memory import require_memory
from skmlp._base.pool import ThreadPool
from skmlp._base.typing import NDArray
from skmlp._engine.array import ArrayEngine
from skmlp._engine.curvature import curvature_roots, require_curvature
from skmlp._network.dense import DenseNetwork
from skmlp._network.inputs import as_dense
from skmlp._training.workspace import Workspace

Factors = list[tuple[NDArray, NDArray]]  # as `DenseNetwork.row_gradients` gives them

#: The rows whose Jacobian one thread holds. It is fixed, and so is the order of every sum.
_BLOCK_ROWS = 512
#: Each thread holds a matrix of its own, so past this many bytes in all, fewer threads work.
_SCRATCH_BYTES = 2**31
#: The operations of a block below which handing it to a thread costs more than it saves.
_THREAD_WORK = 1e7
#: A limit on the products of two layers' values that `_square_of_all` holds for each row.
_PRODUCTS_PER_WEIGHT = 8


def _thread_bytes(n_weights: int) -> int:
    return 8 * n_weights * (3 * n_weights + _PRODUCTS_PER_WEIGHT * _BLOCK_ROWS)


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


def per_weight(space: Workspace, setting: str) -> NDArray:
    """A field of the blocks' settings, for each weight."""
    values = [getattr(block, setting) for block in space.engine.method.blocks]
    return np.repeat(values, [block.stop - block.start for block in space.engine.network.blocks])


def penalty_curvature(space: Workspace, total_weight: float) -> NDArray:
    """The second derivative of ``alpha``'s and the L2 penalty by each weight."""
    return per_weight(space, "alpha") / total_weight + per_weight(space, "l2")


def build_matrix(space: Workspace, between_blocks: Callable[[], None] = lambda: None) -> NDArray:
    """JᵀCJ averaged over the rows, plus the curvature of the penalty; zero where frozen.

    BLAS must be on one thread. ``between_blocks`` is called on the caller's thread.
    """
    network, loss = space.engine.network, space.engine.method.loss
    assert isinstance(network, DenseNetwork)
    arrays = network.split(space.engine.read("weights").astype(np.float64)) | network.constants
    total_weight = space.engine.total_weight(space.staged, space.rows)

    def of_block(start: int) -> NDArray:
        X, y, weights = space.data.take(space.rows[start : start + _BLOCK_ROWS])
        shares = (1.0 if weights is None else weights[:, None].astype(np.float64)) / total_weight
        with np.errstate(all="ignore"):  # Each thread has its own setting.
            tape = network.forward(np, arrays, as_dense(X).astype(np.float64, copy=False))
            return _sum_of_squares(
                (
                    network.row_gradients(tape, np.sqrt(shares) * root)
                    for root in curvature_roots(loss, tape.outputs, y)
                ),
                network,
            )

    n_weights, starts = network.n_parameters, range(0, len(space.rows), _BLOCK_ROWS)
    large = n_weights**2 * network.n_outputs * _BLOCK_ROWS > _THREAD_WORK
    n_workers = _n_workers(n_weights, space.engine.n_threads if large else 1)
    matrix = _sum(_in_order(of_block, starts, n_workers, between_blocks))
    matrix.flat[:: n_weights + 1] += penalty_curvature(space, total_weight)
    frozen = per_weight(space, "frozen")
    matrix[frozen] = matrix[:, frozen] = 0
    return matrix


def _sum_of_squares(outputs: Iterator[Factors], network: DenseNetwork) -> NDArray:
    """Σ JᵀJ over the outputs, by the cheaper of two equivalent routes."""
    first = next(outputs)
    outputs = chain([first], outputs)
    ends = list(accumulate((len(inputs) * len(deltas) for inputs, deltas in first), initial=0))
    spans = [slice(*pair) for pair in pairwise(ends)]
    widest = max(len(factor) for pair in first for factor in pair)
    if network.n_outputs > 3 and widest**2 <= _PRODUCTS_PER_WEIGHT * network.n_parameters:
        return _square_of_all(list(outputs), spans)
    return _sum(_square_of_one(factors, spans) for factors in outputs)


def _square_of_one(factors: Factors, spans: list[slice]) -> NDArray:
    jacobian = np.empty((spans[-1].stop, factors[0][0].shape[1]))
    for (inputs, deltas), span in zip(factors, spans, strict=True):
        np.multiply(inputs[:, None], deltas, out=jacobian[span].reshape(-1, *deltas.shape))
    return jacobian @ jacobian.T


def _square_of_all(outputs: list[Factors], spans: list[slice]) -> NDArray:
    """The outputs share a layer's inputs, so they are summed before the one large product.

    The block of layers a and b is Σ_rows (inputs_a·inputs_bᵀ) ⊗ Σ_outputs (deltas_a·deltas_bᵀ).
    """
    inputs = [pair[0] for pair in outputs[0]]
    deltas = [np.stack([output[a][1].T for output in outputs], axis=1) for a in range(len(spans))]
    matrix, n_rows = np.empty((spans[-1].stop,) * 2), inputs[0].shape[1]
    for a, b in combinations_with_replacement(range(len(spans)), 2):
        of_inputs = (inputs[a][:, None] * inputs[b]).reshape(-1, n_rows)
        of_deltas = deltas[a].swapaxes(1, 2).copy() @ deltas[b]
        product = of_inputs @ of_deltas.reshape(n_rows, -1)
        block = product.reshape(len(inputs[a]), len(inputs[b]), *of_deltas.shape[1:]).swapaxes(1, 2)
        block = block.reshape(spans[a].stop - spans[a].start, -1)
        matrix[spans[a], spans[b]], matrix[spans[b], spans[a]] = block, block.T
    return matrix


def _in_order(
    compute: Callable[[int], NDArray], tasks: range, n_workers: int, between: Callable[[], None]
) -> Iterator[NDArray]:
    """``map`` on threads, only so far ahead of the caller that no thread has to wait."""
    if min(n_workers, len(tasks)) == 1:
        for task in tasks:
            between()
            yield compute(task)
        return
    with ThreadPool(n_workers, "skmlp-matrix") as pool:
        pending = deque(pool.submit(compute, task) for task in tasks[:n_workers])
        for task in tasks[n_workers:]:
            between()
            pending.append(pool.submit(compute, task))
            yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _sum(terms: Iterator[NDArray]) -> NDArray:
    """Add up new arrays in place, holding no more than two at a time."""
    total = next(terms)
    for term in terms:
        total += term
        del term
    return total


def gauss_newton(space: Workspace) -> tuple[NDArray, NDArray]:
    """The matrix and the gradient of the cost on a run's training rows, whatever its solver.

    Both are float64 and free of dropout and ``flat_spot``. The run is left as it was.
    """
    if not isinstance(space.engine.network, DenseNetwork):
        raise ValueError("The Gauss-Newton matrix is only built for layered networks.")
    require_curvature(space.engine.method.loss)
    require_matrix_memory(space.engine.network.n_parameters, space.engine.n_threads)
    method = replace(space.engine.method, dropouts=(), flat_spot=0.0)
    weights = space.engine.read("weights").astype(np.float64)
    slots = space.engine.read("slots").astype(np.float64)
    engine = ArrayEngine(space.engine.network, method, weights, slots, seed=0)
    with one_blas_thread():
        engine.add_gradient(space.data, space.rows, np.arange(len(space.rows)), 0, 0.0, fresh=True)
        engine.finish_gradient(engine.total_weight(space.data, space.rows))
        return build_matrix(space), engine.read("gradient")
