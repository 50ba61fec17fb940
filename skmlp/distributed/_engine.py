"""An engine that is given the rows of all ranks, and computes on those that are here."""

from skmlp._base.collective import Collective
from skmlp._base.typing import NDArray
from skmlp._engine.interface import Buffer, Engine
from skmlp._engine.settings import Data


class SharedEngine(Engine):
    """Every rank has all the weights and makes every update, from the sum of their gradients.

    X is `Sharded` and rows have global numbers, so each method that takes rows is collective. The
    ``y`` of staged data is the local engine's data.
    """

    def __init__(self, local: Engine, group: Collective) -> None:
        self.local, self.group, self.name = local, group, local.name
        weights = group.broadcast("the first weights", local.read("weights"))
        local.write("weights", weights)
        super().__init__(local.network, local.method, weights, local.read("slots"), local.seed)

    @property
    def n_threads(self) -> int:
        """Those of the local engine."""
        return self.local.n_threads

    @n_threads.setter
    def n_threads(self, n_threads: int) -> None:
        self.local.n_threads = n_threads

    def read(self, buffer: Buffer) -> NDArray:
        return self.local.read(buffer)

    def write(self, buffer: Buffer, values: NDArray) -> None:
        self.local.write(buffer, values)

    def stage(self, data: Data) -> Data:
        local = Data(data.X.local, data.X.own(data.y), data.X.own(data.weights))
        return data._replace(y=self.local.stage(local))

    def total_weight(self, data: Data, rows: NDArray) -> float:
        if data.weights is None:
            return float(len(rows))
        return self.group.sum("weights", self.local.total_weight(data.y, data.X.find(rows)[1]))

    def outputs(self, data: Data, rows: NDArray) -> NDArray:
        positions, held = data.X.find(rows)
        return data.X.assemble(positions, self.local.outputs(data.y, held))

    def loss(self, data: Data, rows: NDArray) -> float:
        return self.group.sum("a loss", self.local.loss(data.y, data.X.find(rows)[1]))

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
        # The rows keep their positions in the whole batch, and with them their dropout masks.
        here, held = data.X.find(rows)
        loss = self.local.add_gradient(data.y, held, positions[here], update, strength, fresh=fresh)
        return self.group.sum("a batch's loss", loss)

    def finish_gradient(self, total_weight: float) -> float:
        gradient = self.local.read("gradient")  # On a CPU it is a view, and nothing is copied.
        self.group.add("the gradient", gradient)
        self.local.write("gradient", gradient)
        return self.local.finish_gradient(total_weight)

    def apply(self, update: int, rate: float, strength: float, cost: float) -> None:
        self.local.previous_cost = self.previous_cost
        self.local.apply(update, rate, strength, cost)
        self.previous_cost = cost
