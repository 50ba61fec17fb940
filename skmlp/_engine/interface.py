"""What every engine offers."""

import math
from abc import ABC, abstractmethod
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._engine.settings import Data, Method
from skmlp._network.base import Arrays, Network

#: A large batch is summed in blocks of this many rows, in order.
BLOCK_ROWS = 1024

Buffer: TypeAlias = Literal["weights", "slots", "gradient"]


class Updates(NamedTuple):
    """The arguments of `Engine.train`."""

    data: Data
    rows: NDArray
    batch_size: int
    first_update: int
    rates: NDArray
    strengths: NDArray


class Trained(NamedTuple):
    """A network that is ready to predict."""

    network: Network
    arrays: Arrays
    columns: NDArray | None = None  # of the rows' numbers, if it does not read them all


class Engine(ABC):
    """Trains one network, whose parameters are one flat vector.

    ``rows`` is always an int64 array of indices into staged data, ``update`` the number of
    updates made before this one, and ``strength`` a factor on every dropout rate and decay.
    A dropout mask depends only on ``seed``, the update, the layer, the unit, and the row's
    position among the update's rows.

    Parameters
    ----------
    network : Network
    method : Method
    weights : ndarray of shape (n_parameters,)
        The engine takes this array over, and computes in its dtype.
    slots : ndarray of shape (n_slots, n_parameters)
        The optimizer's state, taken over likewise.
    seed : int
        Below 2³².
    """

    name: str
    #: Whether calls queue work on a device, so that each return to Python is a wait.
    asynchronous = False

    def __init__(
        self, network: Network, method: Method, weights: NDArray, slots: NDArray, seed: int
    ) -> None:
        self.network = network
        self.method = method
        self.dtype = weights.dtype
        self.seed = seed
        #: The most threads to use. It may change between calls, and never changes a result.
        self.n_threads = 1
        #: Loss plus penalty at the last update. Rprop backtracks when that rises.
        self.previous_cost = math.inf

    @abstractmethod
    def read(self, buffer: Buffer) -> NDArray:
        """A buffer, possibly as a view: copy it to keep it, and change it only with `write`."""

    @abstractmethod
    def write(self, buffer: Buffer, values: NDArray) -> None:
        """Copy values into a buffer."""

    @abstractmethod
    def stage(self, data: Data) -> Data:
        """Make data ready for the other methods, without copying it on a CPU."""

    @abstractmethod
    def total_weight(self, data: Data, rows: NDArray) -> float:
        """The sum of the rows' weights."""

    @abstractmethod
    def outputs(self, data: Data, rows: NDArray) -> NDArray:
        """Raw outputs, (rows, outputs), without dropout."""

    @abstractmethod
    def loss(self, data: Data, rows: NDArray) -> float:
        """The weighted sum of the rows' losses, without dropout or penalty."""

    @abstractmethod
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
        """Add the gradient of the weighted sum of the rows' losses to the buffer; return that sum.

        ``fresh`` clears the buffer first. ``positions`` (int64) are the rows' places among all
        the rows of the update. There may be no rows.
        """

    @abstractmethod
    def finish_gradient(self, total_weight: float) -> float:
        """Turn the summed gradient into that of mean loss plus penalty; return the penalty."""

    @abstractmethod
    def apply(self, update: int, rate: float, strength: float, cost: float) -> None:
        """Clip the finished gradient, decay the weights, take a step, and limit the norms."""

    def largest_weight(self) -> float:
        """The largest magnitude among the weights; NaN if one is NaN."""
        weights = self.read("weights")
        return float(np.maximum(weights.max(), -weights.min()))

    def train(
        self,
        data: Data,
        rows: NDArray,
        batch_size: int,
        first_update: int,
        rates: NDArray,
        strengths: NDArray,
    ) -> NDArray:
        """Make one update for each run of ``batch_size`` rows; the last run may be short.

        ``rates`` and ``strengths`` (float64) hold a value for each update. Returns the mean loss
        and the penalty before each, as an (updates, 2) float64 array. An update whose loss or
        penalty is not finite is not made, and is the last one listed. The gradient buffer is
        left undefined.
        """
        costs = []
        positions = np.arange(min(batch_size, len(rows)))
        for i, (rate, strength) in enumerate(zip(rates.tolist(), strengths.tolist(), strict=True)):
            batch = rows[i * batch_size : (i + 1) * batch_size]
            update, total = first_update + i, self.total_weight(data, batch)
            summed = self.add_gradient(
                data, batch, positions[: len(batch)], update, strength, fresh=True
            )
            costs.append((summed / total, self.finish_gradient(total)))
            if not math.isfinite(sum(costs[-1])):
                break
            self.apply(update, rate, strength, sum(costs[-1]))
        return np.array(costs, dtype=np.float64).reshape(-1, 2)
