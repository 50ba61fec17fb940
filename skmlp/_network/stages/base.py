"""What every stage offers."""

from abc import ABC, abstractmethod
from typing import ClassVar, TypeAlias

import numpy as np

from skmlp._base.typing import NDArray, Tensor
from skmlp._network.base import Arrays, Block, Tape
from skmlp._network.monotone import Limits

#: By block name, ``inputs`` (rows, m), or None for a column of ones, and ``deltas`` (rows, n).
Factors: TypeAlias = dict[str, tuple[Tensor | None, Tensor]]


class Stage(ABC):
    """One step from the rows to the outputs: a frozen dataclass, saved by its tag and fields.

    ``width`` is the number of values that it is given for each row, and ``delta`` the derivative
    by the values that it gave. What a pass needs later goes into ``tape.saved[self]``.
    """

    tag: ClassVar[str]

    def width_after(self, width: int) -> int:
        """The number of values that it gives for each row."""
        return width

    def blocks(self, width: int) -> list[Block]:
        """Its parameter arrays."""
        return []

    @property
    def constants(self) -> dict[str, NDArray]:
        """As `Network.constants`."""
        return {}

    def initialize(self, width: int, rng: np.random.Generator) -> dict[str, NDArray]:
        """The first values of its blocks. ``weight_init`` then draws the layers' weights."""
        return {block.name: np.zeros(block.shape) for block in self.blocks(width)}

    def directions_after(self, directions: NDArray) -> NDArray:
        """Those of the values that it gives, from those that it is given. See monotone.py."""
        return np.pad(directions, (0, self.width_after(len(directions)) - len(directions)))

    def limits(self, directions: NDArray, of_inputs: NDArray) -> Limits:
        """What keeps that true. ``of_inputs`` are the directions of the network's inputs."""
        return {}

    @abstractmethod
    def forward(self, values: Tensor, tape: Tape) -> Tensor:
        """The values that it gives."""

    @abstractmethod
    def backward(self, delta: Tensor, tape: Tape) -> Tensor:
        """The derivative by the values that it was given."""

    def by_inputs(self, delta: Tensor, tape: Tape) -> Tensor:
        """The derivative by the numbers that it read from the tape itself."""
        return 0.0

    def factors(self, delta: Tensor, tape: Tape) -> Factors:
        """Each row's share of each block's gradient, as an outer product."""
        return {}

    def add_gradients(self, delta: Tensor, tape: Tape, gradients: Arrays) -> None:
        """Add the sum of those shares."""
        for name, (inputs, deltas) in self.factors(delta, tape).items():
            gradients[name][...] += deltas.sum(0) if inputs is None else inputs.T @ deltas
