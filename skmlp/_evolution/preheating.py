"""The first graphs: empty ones, or random layered ones with skip connections."""

from dataclasses import dataclass

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._network.graph import GraphNetwork
from skmlp._network.initializers import Sample


@dataclass(frozen=True, eq=False)
class Preheating:
    """The `Initializer` of a search. With no nodes and no edges, a graph starts as its biases."""

    n_inputs: int
    baseline: NDArray  # the best constant output
    activation: str
    n_hidden: int
    n_edges: int
    depth: int  # layers, the inputs and the outputs among them

    reads_data = False

    def draw(
        self, member: int, rng: np.random.Generator, sample: Sample | None, dtype: np.dtype
    ) -> tuple[GraphNetwork, NDArray]:
        """A graph, and its flat weights."""
        first, n_units = self.n_inputs, self.n_hidden + len(self.baseline)
        sources, targets = self._edges(rng)
        network = GraphNetwork(first, self.n_hidden, n_units, sources, targets, self.activation)
        reach = np.sqrt(3 / np.bincount(targets - first)[targets - first])
        # Small output weights keep the first predictions near the baseline.
        coef = rng.uniform(-reach, reach) * np.where(targets < first + self.n_hidden, 1, 0.1)
        biases = rng.uniform(-0.5, 0.5, self.n_hidden)
        return network, np.concatenate([coef, biases, self.baseline], dtype=dtype)

    def _edges(self, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
        if not (self.n_hidden or self.n_edges):
            return np.empty(0, np.int64), np.empty(0, np.int64)
        n_layers = min(self.depth - 2, self.n_hidden)
        widths = 1 + np.bincount(
            rng.integers(max(n_layers, 1), size=self.n_hidden - n_layers), minlength=n_layers
        )
        sizes = np.array([*widths, len(self.baseline)], dtype=np.int64)
        ends = self.n_inputs + sizes.cumsum()
        # A unit may read every node before its layer, so the possible edges can be numbered.
        n_sources = np.repeat(ends - sizes, sizes)
        offsets = n_sources.cumsum() - n_sources

        # Every unit is fed, and every hidden node feeds a later layer: all lie on a path.
        fed = offsets + rng.integers(n_sources)
        hidden = self.n_inputs + np.arange(self.n_hidden)
        readers = rng.integers(np.repeat(ends, sizes)[: self.n_hidden], ends[-1]) - self.n_inputs
        needed = np.union1d(fed, offsets[readers] + hidden)

        n_possible = int(n_sources.sum())
        drawn = rng.choice(n_possible, min(self.n_edges, n_possible), replace=False)
        further = drawn[~np.isin(drawn, needed)][: max(self.n_edges - len(needed), 0)]
        edges = np.union1d(needed, further)
        units = np.searchsorted(offsets, edges, side="right") - 1
        return edges - offsets[units], units + self.n_inputs

    @property
    def most_weights(self) -> int:
        """A bound on the size of its graphs."""
        n_units = self.n_hidden + len(self.baseline)
        if not (self.n_hidden or self.n_edges):
            return n_units
        return n_units + max(self.n_edges, n_units + self.n_hidden)
