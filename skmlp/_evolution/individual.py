"""A member of the population, and the kinds of mutation."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from skmlp._base.typing import NDArray
from skmlp._network.graph import GraphNetwork


@dataclass(frozen=True, eq=False)
class Individual:
    """A graph with its weights, and how it did when it was last trained."""

    network: GraphNetwork
    weights: NDArray  # flat
    #: Its own factor on the weight decay, which children inherit with a random change.
    strength: float = 1.0
    training_loss: float = math.nan
    #: The loss that ranks it: on the held-out rows if there are any. Infinite if it diverged.
    loss: float = math.inf

    def cost(self, size_penalty: float) -> float:
        """What selection minimises: the loss, raised by a share of itself for each weight."""
        if not math.isfinite(self.loss):
            return math.inf
        return self.loss + abs(self.loss) * size_penalty * self.network.n_parameters


class Mutations(NamedTuple):
    """A number for each kind of mutation: its odds, or how many to make."""

    split_edge: float
    delete_node: float
    add_edge: float
    delete_edge: float
