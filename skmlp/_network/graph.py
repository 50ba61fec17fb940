"""The sparse acyclic network, and the readable definition of its forward and backward passes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skmlp._base.typing import Matrix, Namespace, NDArray, Tensor
from skmlp._network.activations import ACTIVATIONS
from skmlp._network.base import Arrays, Block, Drop, Network, Tape
from skmlp._network.inputs import as_dense


@dataclass(frozen=True, eq=False)
class GraphNetwork(Network):
    """Nodes in evaluation order: the inputs, the hidden nodes, and the linear outputs.

    Edge e runs from node ``sources[e]`` to the later node ``targets[e]``, and has the weight
    ``coef_0[e]``. No edge leaves an output. The edges are sorted by target and then by source, and
    none is repeated. The nodes after the inputs are the *units*: unit u is node ``n_inputs + u``,
    and has the bias ``intercept_0[u]``.
    """

    n_inputs: int
    n_hidden: int
    n_units: int
    sources: NDArray  # int64
    targets: NDArray  # int64
    activation: str  # of every hidden node

    @property
    def n_outputs(self) -> int:
        return self.n_units - self.n_hidden

    @property
    def n_edges(self) -> int:
        """The number of edges."""
        return len(self.sources)

    @cached_property
    def used_inputs(self) -> NDArray:
        """The inputs that an edge leaves, in rising order."""
        return np.unique(self.sources[self.sources < self.n_inputs])

    @cached_property
    def _incoming(self) -> list[tuple[slice, NDArray]]:
        """For each unit its edges, and their sources' places among the used inputs and units."""
        first = self.n_inputs
        places = source_places(self.used_inputs, self.sources, first)
        starts = np.searchsorted(self.targets, first + np.arange(self.n_units + 1)).tolist()
        return [(edges, places[edges]) for edges in map(slice, starts, starts[1:])]

    def block_shapes(self) -> list[Block]:
        return [
            Block("coef_0", "coef", 0, (self.n_edges,)),
            Block("intercept_0", "intercept", 0, (self.n_units,)),
        ]

    def multiply_adds(self, X: Matrix) -> float:
        return self.n_parameters

    def forward(
        self,
        xp: Namespace,
        arrays: Arrays,
        X: Matrix,
        drop: Drop | None = None,
        rounded: tuple[int, ...] = (),
    ) -> Tape:
        coef, intercept = arrays["coef_0"], arrays["intercept_0"]
        columns, first = dense_columns(X, self.used_inputs), len(self.used_inputs)
        # Both have a row for each node, so that a node's values lie together.
        values = xp.empty((first + self.n_hidden, X.shape[0]), dtype=coef.dtype)
        sums = xp.empty((self.n_units, X.shape[0]), dtype=coef.dtype)
        values[:first] = columns.T
        for unit, (edges, places) in enumerate(self._incoming):
            sums[unit] = coef[edges] @ values[places] + intercept[unit]
            if unit < self.n_hidden:
                values[first + unit] = ACTIVATIONS[self.activation].value(xp, sums[unit])
        tape = Tape(xp, arrays, sums=[sums.T], hidden=[values[first:].T], saved={"values": values})
        tape.outputs = sums[self.n_hidden :].T
        return tape

    def backward(
        self,
        xp: Namespace,
        arrays: Arrays,
        tape: Tape,
        delta: Tensor,
        gradients: Arrays | None,
        flat_spot: float = 0.0,
    ) -> Tensor | None:
        deltas, first = self.node_deltas(xp, arrays, tape, delta, flat_spot), len(self.used_inputs)
        if gradients is None:
            by_input = xp.zeros((len(delta), self.n_inputs), dtype=deltas.dtype)
            by_input[:, self.used_inputs] = deltas[:first].T
            return by_input
        for unit, (edges, places) in enumerate(self._incoming):
            gradients["coef_0"][edges] += tape.saved["values"][places] @ deltas[first + unit]
        gradients["intercept_0"][...] += deltas[first:].sum(1)
        return None

    def node_deltas(
        self, xp: Namespace, arrays: Arrays, tape: Tape, delta: Tensor, flat_spot: float = 0.0
    ) -> Tensor:
        """The derivatives by each used input and then by each unit's sum, as (nodes, rows)."""
        coef, first = arrays["coef_0"], len(self.used_inputs)
        sums, hidden = tape.sums[0].T[: self.n_hidden], tape.hidden[0].T
        slopes = ACTIVATIONS[self.activation].derivative(xp, sums, hidden)
        if self.activation == "logistic":
            slopes = slopes + flat_spot
        deltas = xp.zeros((first + self.n_units, len(delta)), dtype=coef.dtype)
        deltas[first + self.n_hidden :] = delta.T
        for unit, (edges, places) in reversed(list(enumerate(self._incoming))):
            if unit < self.n_hidden:
                deltas[first + unit] *= slopes[unit]
            deltas[places] += coef[edges, None] * deltas[first + unit]
        return deltas


def dense_columns(X: Matrix, columns: NDArray) -> NDArray:
    """Some columns of dense or sparse rows."""
    return as_dense(X[:, columns])


def source_places(inputs: NDArray, nodes: NDArray, n_inputs: int) -> NDArray:
    """The places of nodes in a list that holds only some of the inputs, and then every unit."""
    return np.searchsorted(inputs, nodes) + np.maximum(nodes - n_inputs, 0)
