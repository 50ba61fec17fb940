"""The array engine on torch, with an update that the host only has to start."""

from collections.abc import Callable, Iterable
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np
import torch

from skmlp._base.typing import NDArray, Tensor
from skmlp._engine.array import ArrayEngine, blocks
from skmlp._engine.interface import Updates
from skmlp._engine.rules import UpdateStep
from skmlp._engine.settings import Data, Method
from skmlp._engine.torch_backend import TorchBackend
from skmlp._engine.torch_data import Source
from skmlp._network.base import Network

F = TypeVar("F", bound=Callable[..., Any])


def _on_device(method: F) -> F:
    @wraps(method)
    def call(engine: "TorchEngine", *arguments: Any, **named: Any) -> Any:
        with engine.backend.working(engine.n_threads):
            return method(engine, *arguments, **named)

    return cast(F, call)


def update_table(updates: Updates) -> NDArray:
    """For each update: its rate, its strength, its number, and the weight of its rows."""
    data, rows, batch_size, first_update, rates, strengths = updates
    starts = np.arange(0, len(rows), batch_size)
    weights = np.ones(len(rows)) if data.weights is None else data.weights[rows]
    totals = np.add.reduceat(weights, starts, dtype=np.float64)
    return np.column_stack([rates, strengths, first_update + np.arange(len(starts)), totals])


class TorchEngine(ArrayEngine):
    """An `ArrayEngine` on a torch device. The ``X`` of its staged data is a `Source`."""

    backend: TorchBackend

    def __init__(
        self,
        network: Network,
        method: Method,
        weights: NDArray,
        slots: NDArray,
        seed: int,
        backend: TorchBackend | None = None,
    ) -> None:
        backend = backend or TorchBackend(weights.dtype)
        self.asynchronous = backend.asynchronous
        with backend.working(1):
            super().__init__(network, method, weights, slots, seed, backend)

    read = _on_device(ArrayEngine.read)
    write = _on_device(ArrayEngine.write)
    outputs = _on_device(ArrayEngine.outputs)
    loss = _on_device(ArrayEngine.loss)
    add_gradient = _on_device(ArrayEngine.add_gradient)
    finish_gradient = _on_device(ArrayEngine.finish_gradient)
    apply = _on_device(ArrayEngine.apply)

    @_on_device
    def largest_weight(self) -> float:
        return float(self.buffers["weights"].abs().max())

    @_on_device
    def stage(self, data: Data) -> Data:
        return data._replace(X=Source(self.backend, data))

    def block_rows(self, data: Data) -> int:
        return data.X.block_rows

    def take(self, data: Data, rows: NDArray) -> Data:
        source: Source = data.X
        return source.take(self.backend.send(source.load(rows)), source.capacity(rows))

    @_on_device
    def train(
        self,
        data: Data,
        rows: NDArray,
        batch_size: int,
        first_update: int,
        rates: NDArray,
        strengths: NDArray,
    ) -> NDArray:
        if self.method.loss.custom or self.method.rule.custom or not len(rows):
            # The user's functions take NumPy arrays, so the host is part of every update.
            return super().train(data, rows, batch_size, first_update, rates, strengths)
        table = update_table(Updates(data, rows, batch_size, first_update, rates, strengths))
        saved = {name: self.buffers[name].clone() for name in ("weights", "slots")}
        costs = self._run(data.X, rows, batch_size, table)
        n_made = len(costs)
        if not (finite := np.isfinite(costs.sum(axis=1))).all():
            # Nobody was watching, so the device went on. Go back, and stop short of the failure.
            n_made = int(finite.argmin())
            for name, values in saved.items():
                self.buffers[name].copy_(values)
            self._run(data.X, rows[: n_made * batch_size], batch_size, table[:n_made])
        if n_made:
            self.previous_cost = float(costs[n_made - 1].sum())
        return costs[: n_made + 1]

    def _run(self, source: Source, rows: NDArray, batch_size: int, table: NDArray) -> NDArray:
        """Queue an update for each row of the table, and only then wait for their costs."""
        source.fill("table", table)
        source.fill("costs", np.zeros((len(table), 2)))
        source.fill("previous_cost", np.array([self.previous_cost]))
        source.fill("next_update", np.zeros(1, np.int64))
        per_window = batch_size * max(1, int(source.window_rows / batch_size))
        for span in blocks(len(rows), len(rows) + 1 if source.resident else per_window):
            window = rows[span]
            source.fill("order", source.load(window))
            source.fill("next_row", np.zeros(1, np.int64))
            for batch in blocks(len(window), batch_size):
                shape = len(window[batch]), source.capacity(window[batch])
                if shape not in source.replays:
                    source.replays[shape] = self.backend.new_replay()
                source.replays[shape](partial(self._step, source, *shape))
        return self.backend.to_numpy(source.tensors["costs"][: len(table)]).copy()

    def _step(self, source: Source, n_rows: int, capacity: int) -> None:
        """One update. All that differs from the last one is read from the device.

        A CUDA graph repeats the kernels that it saw, with the same addresses, shapes and Python
        numbers. So nothing in here may look at a tensor's value, or send one to the device.
        """
        tensors = source.tensors
        next_update, next_row = tensors["next_update"][:1], tensors["next_row"][:1]
        entry, positions = (
            tensors["table"].index_select(0, next_update),
            self.backend.arange(n_rows),
        )
        rows = tensors["order"].index_select(0, next_row + positions)
        parts = (
            (source.take(rows[span], capacity), positions[span])
            for span in blocks(n_rows, source.block_rows)
        )
        costs = self.update(parts, entry[0], tensors["previous_cost"][0])
        tensors["costs"].index_copy_(0, next_update, costs[None])
        next_update += 1
        next_row += n_rows

    def update(
        self, parts: Iterable[tuple[Data, Tensor]], entry: Tensor, previous_cost: Tensor
    ) -> Tensor:
        """Update from blocks of rows with their positions, and an entry of `update_table`.

        Returns the loss and the penalty, whose sum it leaves in ``previous_cost``.
        """
        rate, strength, update, total = entry.unbind()
        self.buffers["gradient"].zero_()
        first, *others = (self.backpropagate(*part, update.long(), strength) for part in parts)
        loss = sum(others, first.double()) / total
        penalty = self.updater.finish(total) + torch.zeros_like(loss)
        cost = loss + penalty
        self.updater.apply(UpdateStep(rate, update + 1, cost > previous_cost), strength)
        previous_cost.copy_(cost)
        return torch.stack([loss, penalty])
