"""What the engines and the training loop need to know about any kind of network."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from skmlp._base.typing import Matrix, Namespace, NDArray, Tensor

#: Parameter arrays by block name, together with the network's constants.
Arrays: TypeAlias = Mapping[str, Tensor]
#: ``drop(layer, inputs)`` gives the noisy inputs of a layer and their derivative (None for 1).
Drop: TypeAlias = Callable[[int, Tensor], tuple[Tensor, Tensor | None]]


class Block(NamedTuple):
    """One parameter array, and its place in the flat vector."""

    name: str
    kind: str
    layer: int
    shape: tuple[int, ...]
    start: int
    stop: int


@dataclass
class Tape:
    """What a forward pass leaves for the backward pass."""

    outputs: Tensor = None
    #: Per layer, the values before the activation, and after it and its learned slope.
    sums: list[Tensor] = field(default_factory=list)
    hidden: list[Tensor] = field(default_factory=list)
    saved: dict[str, Tensor] = field(default_factory=dict)


class Network(ABC):
    """The shape of a network. It holds no trainable value and never changes."""

    n_inputs: int

    @property
    @abstractmethod
    def n_outputs(self) -> int:
        """Width of the raw output."""

    @abstractmethod
    def block_shapes(self) -> list[tuple[str, str, int, tuple[int, ...]]]:
        """Name, kind, layer and shape of every parameter array, in the flat vector's order."""

    @abstractmethod
    def forward(self, xp: Namespace, arrays: Arrays, X: Matrix, drop: Drop | None = None) -> Tape:
        """Raw outputs (before any link) of the rows of X."""

    @abstractmethod
    def backward(
        self,
        xp: Namespace,
        arrays: Arrays,
        tape: Tape,
        delta: Tensor,
        gradients: Arrays | None,
        flat_spot: float = 0.0,
    ) -> Tensor | None:
        """Carry ``delta``, the derivative by the outputs, back through the network.

        The derivatives by the parameters, summed over the rows, are added to ``gradients``.
        With ``gradients=None`` each row's derivative by its inputs is returned instead.
        """

    @property
    def constants(self) -> dict[str, NDArray]:
        """Fixed arrays that the passes read beside the parameters."""
        return {}

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        """The parameter arrays. They lie end to end in the flat vector, each in C order."""
        blocks, start = [], 0
        for name, kind, layer, shape in self.block_shapes():
            blocks.append(Block(name, kind, layer, shape, start, start + math.prod(shape)))
            start = blocks[-1].stop
        return tuple(blocks)

    @property
    def n_parameters(self) -> int:
        """Length of the flat vector."""
        return self.blocks[-1].stop

    def multiply_adds(self, X: Matrix) -> float:
        """The work of a forward pass, for a typical row of X."""
        sizes = [b.stop - b.start for b in self.blocks if b.kind == "coef" or b.name == "mixing"]
        if hasattr(X, "nnz"):
            return sum(sizes[1:]) + sizes[0] * X.nnz / max(1, X.shape[0] * X.shape[1])
        return sum(sizes)

    def split(self, flat: Tensor) -> dict[str, Tensor]:
        """Shaped views of a flat vector, by block name."""
        return {b.name: flat[b.start : b.stop].reshape(b.shape) for b in self.blocks}

    def join(self, arrays: Arrays, dtype: np.dtype) -> NDArray:
        """A new flat vector holding the arrays."""
        return np.concatenate([np.ravel(arrays[b.name]) for b in self.blocks], dtype=dtype)
