"""The layered network: a sequence of stages."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, groupby

import numpy as np

from skmlp._base.typing import Matrix, Namespace, NDArray, Tensor
from skmlp._network.base import Arrays, Block, Drop, Network, Tape
from skmlp._network.inputs import as_dense, numbers_of
from skmlp._network.monotone import Limits
from skmlp._network.stages import STAGES, Embedder, Linear, Nonlinearity, Scales, Stage


@dataclass(frozen=True, eq=False)
class DenseNetwork(Network):
    """Each stage is given the values of the one before. Their blocks lie in the same order."""

    n_inputs: int
    stages: tuple[Stage, ...]
    #: For a monotone network each input's direction: 1, −1 or 0. For any other, none.
    directions: tuple[int, ...]

    @cached_property
    def given_widths(self) -> dict[Stage, int]:
        """Each stage, with the number of values that it is given for a row."""
        widths = accumulate(self.stages, lambda n, s: s.width_after(n), initial=self.n_inputs)
        return dict(zip(self.stages, widths, strict=False))

    @cached_property
    def _first_with_blocks(self) -> Stage:
        return next(stage for stage, width in self.given_widths.items() if stage.blocks(width))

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

    @cached_property
    def limits(self) -> Limits:
        limits: Limits = {}
        if self.directions:
            directions = of_inputs = np.array(self.directions)
            for stage in self.stages:
                limits |= stage.limits(directions, of_inputs)
                directions = stage.directions_after(directions)
        shapes = {block.name: block.shape for block in self.blocks} if limits else {}
        return {
            name: (np.broadcast_to(low, shapes[name]), np.broadcast_to(high, shapes[name]))
            for name, (low, high) in limits.items()
        }

    def block_shapes(self) -> list[Block]:
        return [block for stage, n in self.given_widths.items() for block in stage.blocks(n)]

    def with_stages(self, *more: Stage) -> "DenseNetwork":
        """This network with further stages, each in the place of its kind."""
        if not more:
            return self
        ranks = {tag: rank for rank, tag in enumerate(STAGES)}
        ranks["nonlinearity"] = ranks["linear"]  # They take turns.
        return replace(
            self, stages=tuple(sorted((*self.stages, *more), key=lambda s: ranks[s.tag]))
        )

    def monotone(self, directions: NDArray) -> "DenseNetwork":
        """This network with a direction for each input, and for each unit."""
        stages = list(self.stages)
        for i, stage in enumerate(stages):
            if isinstance(stage, Linear) and stage.layer == len(self.activations):
                stages[i] = replace(stage, n_rising=stage.n_units)
            elif isinstance(stage, Linear):
                n_directed = math.ceil(stage.n_units * (0.75 if 0 in directions else 1))
                stages[i] = replace(
                    stage, n_rising=(n_directed + 1) // 2, n_falling=n_directed // 2
                )
        return DenseNetwork(self.n_inputs, tuple(stages), tuple(map(int, directions)))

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
        tape = Tape(xp, arrays, drop or Tape.drop, X, rounded)
        tape.outputs = tape.numbers = numbers_of(X)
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
        tape.flat_spot, direct = flat_spot, 0.0
        for stage in reversed(self.stages):
            if gradients is not None:
                stage.add_gradients(delta, tape, gradients)
                if stage is self._first_with_blocks:
                    return None
            else:
                direct = direct + stage.by_inputs(delta, tape)
            delta = stage.backward(delta, tape)
        return delta + direct

    def row_gradients(self, tape: Tape, delta: NDArray) -> list[tuple[NDArray, NDArray]]:
        """What each dense row adds to the gradient in `backward`, in factors.

        A pair of ``inputs`` (m, rows) and ``deltas`` (n, rows) stands for the next m·n entries of
        the flat vector: each row's outer product of the two. Only the deltas depend on ``delta``.
        Rows come last so that products run along them, however narrow the layers are.
        """
        factors: list[tuple[NDArray | None, NDArray]] = []
        for stage in reversed(self.stages):
            factors += reversed(stage.factors(delta, tape).values())
            if stage is self._first_with_blocks:
                break
            delta = stage.backward(delta, tape)
        ones, pairs = np.ones((1, len(delta))), []
        # Blocks with the same deltas are one matrix: intercepts are its row for an input of 1.
        for _, group in groupby(reversed(factors), key=lambda pair: id(pair[1])):
            inputs, deltas = zip(*group, strict=True)
            pairs.append(
                (np.vstack([ones if a is None else as_dense(a).T for a in inputs]), deltas[0].T)
            )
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
    return DenseNetwork(n_inputs, (*stages, Linear(len(activations), widths[-1])), ())
