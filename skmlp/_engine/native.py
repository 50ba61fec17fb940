"""The native engine: the C++ kernels behind the `Engine` interface.

The compiled module checks every shape, dtype and index itself, and raises ValueError.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import DTypeLike

from skmlp._base.typing import Matrix, NDArray
from skmlp._engine.backend import Backend
from skmlp._engine.interface import BLOCK_ROWS, Buffer, Engine, Trained
from skmlp._engine.native_core import core
from skmlp._engine.rules import UpdateStep
from skmlp._engine.settings import Data, Method
from skmlp._engine.updater import Updater
from skmlp._network.base import Arrays, Network
from skmlp._network.dense import DenseNetwork
from skmlp._network.graph import GraphNetwork

AVAILABLE: bool = core is not None

#: How the compiled module's names for each kind of network begin.
_KINDS: dict[type[Network], str] = {DenseNetwork: "Dense", GraphNetwork: "Graph"}
_SHAPES: WeakKeyDictionary[Network, Any] = WeakKeyDictionary()


def instruction_sets() -> tuple[str, ...]:
    """The instruction sets that this build has and this processor can run, the best first."""
    return tuple(core.instruction_sets()) if AVAILABLE else ()


def instruction_set() -> str:
    """The one in use: "avx512", "avx2", "neon", "baseline", or "none" without the module."""
    return core.instruction_set() if AVAILABLE else "none"


def vector_bits() -> int:
    """The width of its vectors, or 0 without the module."""
    return core.vector_bits() if AVAILABLE else 0


@contextmanager
def using_instruction_set(name: str) -> Iterator[None]:
    """Select one for the whole process. An engine keeps the one that it was made with."""
    previous = instruction_set()
    core.select_instruction_set(name)
    try:
        yield
    finally:
        core.select_instruction_set(previous)


def peak_flops(dtype: DTypeLike, n_threads: int) -> float:
    """Floating-point operations a second of a multiply-add loop that touches only registers."""
    return for_dtype("peak_flops", np.dtype(dtype))(n_threads)


def for_dtype(name: str, dtype: np.dtype) -> Any:
    """The form of one of the compiled module's classes or functions that works in a dtype."""
    if dtype not in (np.float32, np.float64):
        raise ValueError(f"The native engine computes in float32 or float64, not {dtype}.")
    return getattr(core, f"{name}{8 * dtype.itemsize}")


def predict(network: Network, arrays: Arrays, X: Matrix, n_threads: int) -> NDArray:
    """Raw outputs, (rows, outputs), from parameter arrays by block name, all in X's dtype."""
    outputs = np.empty((X.shape[0], network.n_outputs), X.dtype)
    compute = getattr(core, f"predict_{_KINDS[type(network)].lower()}")
    compute(_shape(network), arrays, X, n_threads, outputs)
    return outputs


def predict_together(members: Sequence[Trained], X: Matrix, n_threads: int) -> list[NDArray]:
    """`predict` for each of several layered networks, in one pass over the rows."""
    outputs = [np.empty((X.shape[0], member.network.n_outputs), X.dtype) for member in members]
    parts = tuple(
        (_shape(network), arrays, columns, out)
        for (network, arrays, columns), out in zip(members, outputs, strict=True)
    )
    for_dtype("predict_together", X.dtype)(parts, X, n_threads)
    return outputs


def _shape(network: Network) -> Any:
    shape = _SHAPES.get(network)
    if shape is None:
        shape = _SHAPES[network] = getattr(core, f"{_KINDS[type(network)]}Shape")(network)
    return shape


class _StagedData(Data):
    """Data that remembers having been checked."""

    @cached_property
    def checked(self) -> Any:
        return for_dtype("Data", self.X.dtype)(*self)


class NativeEngine(Engine):
    """An `Engine` on the compiled kernels. One thread calls it at a time."""

    name = "native"

    def __init__(
        self, network: Network, method: Method, weights: NDArray, slots: NDArray, seed: int
    ) -> None:
        super().__init__(network, method, weights, slots, seed)
        # The pages of the gradient cost no memory until they are used, which most runs never do.
        gradient = np.zeros(weights.shape, weights.dtype)
        self.buffers = {"weights": weights, "slots": slots, "gradient": gradient}
        self._kernels = for_dtype(f"{_KINDS[type(network)]}Engine", self.dtype)(
            _shape(network), method, weights, slots, gradient, seed
        )

    def read(self, buffer: Buffer) -> NDArray:
        return self.buffers[buffer]

    def write(self, buffer: Buffer, values: NDArray) -> None:
        self.buffers[buffer][...] = values
        self._kernels.weights_changed()

    def stage(self, data: Data) -> Data:
        staged = _StagedData(*data)
        self._checked(staged)
        return staged

    def total_weight(self, data: Data, rows: NDArray) -> float:
        return self._checked(data).total_weight(rows)

    def outputs(self, data: Data, rows: NDArray) -> NDArray:
        outputs = np.empty((len(rows), self.network.n_outputs), self.dtype)
        self._kernels.outputs(self._checked(data), rows, self.n_threads, outputs)
        return outputs

    def loss(self, data: Data, rows: NDArray) -> float:
        if self.method.loss.custom is None:
            return self._kernels.loss(self._checked(data), rows, self.n_threads)
        blocks = (rows[start : start + BLOCK_ROWS] for start in range(0, len(rows), BLOCK_ROWS))
        return sum((self._custom_loss(data, b, self.outputs(data, b)) for b in blocks), 0.0)

    def add_gradient(
        self,
        data: Data,
        rows: NDArray,
        positions: NDArray,
        update: int,
        strength: float,
        *,
        fresh: bool,
    ) -> float:
        arguments = self._checked(data), rows, positions, update, strength, fresh, self.n_threads
        if self.method.loss.custom is None:
            return self._kernels.add_gradient(*arguments)
        exchange = np.empty((min(len(rows), BLOCK_ROWS), self.network.n_outputs), self.dtype)

        def custom(start: int, stop: int) -> float:
            return self._custom_loss(data, rows[start:stop], exchange[: stop - start])

        return self._kernels.add_gradient(*arguments, custom, exchange)

    def finish_gradient(self, total_weight: float) -> float:
        if self.method.rule.custom is not None:
            self._updater.total_weight = total_weight
        return self._kernels.finish_gradient(total_weight, self.n_threads)

    def apply(self, update: int, rate: float, strength: float, cost: float) -> None:
        cost_rose = bool(cost > self.previous_cost)
        if self.method.rule.custom is None:
            self._kernels.apply(update, rate, strength, cost_rose, self.n_threads)
        else:
            self._kernels.weights_changed()
            self._updater.apply(UpdateStep(rate, update + 1, cost_rose), strength)
        self.previous_cost = cost

    def train(
        self,
        data: Data,
        rows: NDArray,
        batch_size: int,
        first_update: int,
        rates: NDArray,
        strengths: NDArray,
    ) -> NDArray:
        if self.method.loss.custom is not None or self.method.rule.custom is not None:
            return super().train(data, rows, batch_size, first_update, rates, strengths)
        costs = np.empty((len(rates), 2))
        n_listed, self.previous_cost = self._kernels.train(
            self._checked(data),
            rows,
            batch_size,
            first_update,
            rates,
            strengths,
            self.previous_cost,
            self.n_threads,
            costs,
        )
        return costs[:n_listed]

    @cached_property
    def _updater(self) -> Updater:
        return Updater(Backend(self.dtype), self.network, self.method, **self.buffers)

    def _checked(self, data: Data) -> Any:
        if data.X.dtype != self.dtype:
            raise ValueError(f"X must have dtype {self.dtype}, not {data.X.dtype}.")
        return (data if isinstance(data, _StagedData) else _StagedData(*data)).checked

    def _custom_loss(self, data: Data, rows: NDArray, outputs: NDArray) -> float:
        """The weighted sum of a user's losses. The outputs become its derivative."""
        assert self.method.loss.custom is not None
        losses, derivative = self.method.loss.custom(data.y[rows], outputs.copy())
        if data.weights is not None:
            weights = data.weights[rows]
            losses, derivative = losses * weights, derivative * weights[:, None]
        outputs[...] = derivative
        return float(losses.sum())
