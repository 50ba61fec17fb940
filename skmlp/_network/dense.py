"""The layered network: a sequence of stages."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, groupby

import numpy as np

from skmlp._base.typing import Matrix, Namespace, NDArray, Tensor
from skmlp._network.base import Arrays, Block, Drop, Network, Tape
from skmlp._network.stages import Embedder, Linear, Nonlinearity, Scales, Stage


@dataclass(frozen=True, eq=False)
class DenseNetwork(Network):
    """Each stage is given the values of the one before. Their blocks lie in the same order."""

    n_inputs: int
    stages: tuple[Stage, ...]

    @cached_property
    def given_widths(self) -> dict[Stage, int]:
        """Each stage, with the number of values that it is given for a row."""
        widths = accumulate(self.stages, lambda n, s: s.width_after(n), initial=self.n_inputs)
        return dict(zip(self.stages, widths, strict=False))

    @cached_property
    def widths(self) -> tuple[int, ...]:
        """Of the hidden layers, then of the output."""
        return tuple(stage.n_units for stage in self.stages if isinstance(stage, Linear))

    @property
    def activations(self) -> tuple[str, ...]:
        """One for each hidden layer."""
        return tuple(stage.activation for stage in self.stages if isinstance(stage, Nonlinearity))

    @property
    def n_outputs(self) -> int:
        return self.widths[-1]

    @property
    def takes_sparse(self) -> bool:
        """Only a layer can read sparse rows."""
        return isinstance(self.stages[0], Linear)

    @property
    def constants(self) -> dict[str, NDArray]:
        return {name: array for stage in self.stages for name, array in stage.constants.items()}

    def block_shapes(self) -> list[Block]:
        return [block for stage, n in self.given_widths.items() for block in stage.blocks(n)]

    def first_inputs(self, arrays: Arrays, X: Matrix) -> Matrix:
        """What the first layer is given, before dropout."""
        n_before = [isinstance(stage, Linear) for stage in self.stages].index(True)
        return replace(self, stages=self.stages[:n_before]).forward(np, arrays, X).outputs

    def forward(
        self,
        xp: Namespace,
        arrays: Arrays,
        X: Matrix,
        drop: Drop | None = None,
        rounded: tuple[int, ...] = (),
    ) -> Tape:
        tape = Tape(xp, arrays, drop or Tape.drop, rounded=rounded, outputs=X)
        for stage in self.stages:
            tape.outputs = stage.forward(tape.outputs, tape)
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
        tape.flat_spot = flat_spot
        for stage in reversed(self.stages):
            if gradients is not None:
                stage.add_gradients(delta, tape, gradients)
                if stage is self.stages[0]:
                    return None
            delta = stage.backward(delta, tape)
        return delta

    def row_gradients(self, tape: Tape, delta: NDArray) -> list[tuple[NDArray, NDArray]]:
        """What each dense row adds to the gradient in `backward`, in factors.

        A pair of ``inputs`` (m, rows) and ``deltas`` (n, rows) stands for the next m·n entries of
        the flat vector: each row's outer product of the two. Only the deltas depend on ``delta``.
        Rows come last so that products run along them, however narrow the layers are.
        """
        factors: list[tuple[NDArray | None, NDArray]] = []
        for stage in reversed(self.stages):
            factors += reversed(stage.factors(delta, tape).values())
            if stage is not self.stages[0]:
                delta = stage.backward(delta, tape)
        ones, pairs = np.ones((1, len(delta))), []
        # Blocks with the same deltas are one matrix: intercepts are its row for an input of 1.
        for _, group in groupby(reversed(factors), key=lambda pair: id(pair[1])):
            inputs, deltas = zip(*group, strict=True)
            pairs.append((np.vstack([ones if a is None else a.T for a in inputs]), deltas[0].T))
        return [(np.ascontiguousarray(a), np.ascontiguousarray(b)) for a, b in pairs]


def layered(
    n_inputs: int,
    widths: tuple[int, ...],
    activations: tuple[str, ...],
    embedder: Embedder | None = None,
    input_scales: bool = False,
    slopes: bool = False,
) -> DenseNetwork:
    """The usual sequence. The arguments are the fields of a network in format 1."""
    stages: list[Stage] = [stage for stage in (embedder, input_scales and Scales()) if stage]
    for layer, (width, activation) in enumerate(zip(widths[:-1], activations, strict=True)):
        stages += [Linear(layer, width), Nonlinearity(layer, activation, bool(slopes))]
    return DenseNetwork(n_inputs, (*stages, Linear(len(activations), widths[-1])))
