"""The array engine: every method in plain Python, and the definition that the kernels follow."""

import numpy as np

from skmlp._base.typing import Matrix, NDArray, Tensor
from skmlp._engine import noise, tables
from skmlp._engine.backend import Backend
from skmlp._engine.interface import Buffer, Engine
from skmlp._engine.losses import LOSSES
from skmlp._engine.rules import UpdateStep
from skmlp._engine.settings import Data, Method
from skmlp._engine.updater import Updater
from skmlp._network.base import Network, Tape


class ArrayEngine(Engine):
    """An `Engine` on the arrays of a `Backend`, NumPy's unless another is given."""

    def __init__(
        self,
        network: Network,
        method: Method,
        weights: NDArray,
        slots: NDArray,
        seed: int,
        backend: Backend | None = None,
    ) -> None:
        super().__init__(network, method, weights, slots, seed)
        self.backend = backend = backend or Backend(weights.dtype)
        self.name, self.xp = backend.name, backend.xp
        self.buffers = {
            "weights": backend.asarray(weights),
            "slots": backend.asarray(slots),
            "gradient": backend.asarray(np.zeros_like(weights)),
        }
        self.updater = Updater(backend, network, method, **self.buffers)
        constants = {name: backend.asarray(value) for name, value in network.constants.items()}
        self.arrays = network.split(self.buffers["weights"]) | constants
        self.gradients = network.split(self.buffers["gradient"])
        self.loss_constants = backend.asarray(method.loss.constants.astype(float))
        self.dropouts = {dropout.layer: dropout for dropout in method.dropouts}
        pairs = zip(network.blocks, method.blocks, strict=True)
        self.noisy_tables = {block.name: s.table for block, s in pairs if s.table.dropout}

    def read(self, buffer: Buffer) -> NDArray:
        return self.backend.to_numpy(self.buffers[buffer])

    def write(self, buffer: Buffer, values: NDArray) -> None:
        self.buffers[buffer][...] = self.backend.asarray(values)

    def stage(self, data: Data) -> Data:
        return data

    def total_weight(self, data: Data, rows: NDArray) -> float:
        return float(len(rows) if data.weights is None else data.weights[rows].sum(dtype=float))

    def outputs(self, data: Data, rows: NDArray) -> NDArray:
        outputs = np.empty((len(rows), self.network.n_outputs), self.dtype)
        for span in blocks(len(rows), self.block_rows(data)):
            tape = self.network.forward(self.xp, self.arrays, self.take(data, rows[span]).X)
            outputs[span] = self.backend.to_numpy(tape.outputs)
        return outputs

    def loss(self, data: Data, rows: NDArray) -> float:
        sums = []  # They are read at the end, so that a device need not wait between blocks.
        for span in blocks(len(rows), self.block_rows(data)):
            batch = self.take(data, rows[span])
            tape = self.network.forward(self.xp, self.arrays, batch.X)
            sums.append(self._weighted_loss(batch, tape)[0])
        return sum(map(float, sums), 0.0)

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
        if fresh:
            self.buffers["gradient"][...] = 0
        sums = []
        for span in blocks(len(rows), self.block_rows(data)):
            batch, places = self.take(data, rows[span]), self.backend.asarray(positions[span])
            sums.append(self.backpropagate(batch, places, update, strength))
        return sum(map(float, sums), 0.0)

    def finish_gradient(self, total_weight: float) -> float:
        return float(self.updater.finish(total_weight))

    def apply(self, update: int, rate: float, strength: float, cost: float) -> None:
        self.updater.apply(UpdateStep(rate, update + 1, cost > self.previous_cost), strength)
        self.previous_cost = cost

    def block_rows(self, data: Data) -> int:
        """How many rows of staged data go through the network at a time."""
        return self.backend.block_rows

    def take(self, data: Data, rows: NDArray) -> Data:
        """Some rows of staged data."""
        return data.take(rows)

    def backpropagate(
        self, batch: Data, positions: Tensor, update: Tensor, strength: Tensor
    ) -> Tensor:
        """Add one block of rows to the gradient, and return its summed loss."""

        def drop(layer: int | str, values: Matrix) -> tuple[Matrix, Tensor | None]:
            if isinstance(layer, str) and (table := self.noisy_tables.get(layer)):
                return tables.drop(self.backend, table, values, self.seed, update, positions), None
            if isinstance(layer, str) or layer not in self.dropouts:
                return values, None
            dropout = self.dropouts[layer]
            return noise.drop(self.backend, dropout, values, self.seed, update, strength, positions)

        rounded = self.method.rounded_layers
        tape = self.network.forward(self.xp, self.arrays, batch.X, drop, rounded)
        total, delta = self._weighted_loss(batch, tape)
        flat_spot = self.method.flat_spot
        self.network.backward(self.xp, self.arrays, tape, delta, self.gradients, flat_spot)
        return total

    def _weighted_loss(self, batch: Data, tape: Tape) -> tuple[Tensor, Tensor]:
        loss, backend = self.method.loss, self.backend
        if loss.custom is None:
            losses, delta = LOSSES[loss.name](
                self.xp, tape.outputs, batch.y, loss.parameter, self.loss_constants
            )
        else:
            pair = loss.custom(backend.to_numpy(batch.y), backend.to_numpy(tape.outputs))
            losses, delta = (backend.asarray(values) for values in pair)
        if batch.weights is None:
            return losses.sum(), delta
        return (losses * batch.weights).sum(), delta * batch.weights[:, None]


def blocks(n_rows: int, size: int) -> list[slice]:
    """Cut rows into runs of a size. The last may be short."""
    return [slice(start, start + size) for start in range(0, n_rows, size)]
