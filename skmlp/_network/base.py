"""What the engines and the training loop need to know about any kind of network."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from skmlp._base.typing import Matrix, Namespace, NDArray, Tensor
from skmlp._network.monotone import Limits

#: Parameter arrays by block name, together with the network's constants.
Arrays: TypeAlias = Mapping[str, Tensor]
#: ``drop(layer, inputs)`` gives the noisy inputs of a layer and their derivative (None for 1).
#: ``drop(name, tokens)`` does the same for an embedding table.
Drop: TypeAlias = Callable[[int | str, Tensor], tuple[Tensor, Tensor | None]]


#: What a block is for, which decides its learning rate and its penalties.
Role: TypeAlias = Literal[
    "coef",  # a layer has one of these, and one of the next
    "intercept",
    "slope",
    "input_scale",
    "mixing",  # a linear map before the first layer
    "wave",  # a frequency or a phase of the periodic embedding
    "path",  # from the inputs straight to the outputs
    "pooled",  # the last three are tables
    "token_path",
    "products",
]


class Block(NamedTuple):
    """One parameter array and, once it is part of a network, its place in the flat vector."""

    name: str
    role: Role
    layer: int
    shape: tuple[int, ...]
    start: int = 0
    stop: int = 0
    #: For an embedding table, whose rows belong to tokens, the kind of their field.
    field: str | None = None


@dataclass
class Tape:
    """What a forward pass reads, and what it leaves for the backward pass."""

    xp: Namespace
    arrays: Arrays
    drop: Drop = lambda layer, values: (values, None)
    inputs: Matrix = None
    rounded: tuple[int, ...] = ()  # the layers whose products take inputs rounded to bfloat16
    numbers: Matrix = None  # those of the inputs that the stages may read
    flat_spot: float = 0.0  # added to the derivative of logistic units
    outputs: Tensor = None
    #: Per layer, the values before the activation, and after it and its learned slope.
    sums: list[Tensor] = field(default_factory=list)
    hidden: list[Tensor] = field(default_factory=list)
    saved: dict[object, Any] = field(default_factory=dict)


class Network(ABC):
    """The shape of a network. It holds no trainable value and never changes."""

    n_inputs: int

    @property
    def takes_sparse(self) -> bool:
        """Whether it can read sparse rows."""
        return True

    @property
    @abstractmethod
    def n_outputs(self) -> int:
        """Width of the raw output."""

    @abstractmethod
    def block_shapes(self) -> list[Block]:
        """Every parameter array, in the flat vector's order."""

    @abstractmethod
    def forward(
        self,
        xp: Namespace,
        arrays: Arrays,
        X: Matrix,
        drop: Drop | None = None,
        rounded: tuple[int, ...] = (),
    ) -> Tape:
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

    @property
    def limits(self) -> Limits:
        """Of the blocks that have any. An engine projects onto them after each update."""
        return {}

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        """The parameter arrays. They lie end to end in the flat vector, each in C order."""
        blocks, start = [], 0
        for block in self.block_shapes():
            blocks.append(block._replace(start=start, stop=start + math.prod(block.shape)))
            start = blocks[-1].stop
        return tuple(blocks)

    @property
    def n_parameters(self) -> int:
        """Length of the flat vector."""
        return self.blocks[-1].stop

    @property
    def values_per_row(self) -> int:
        """What a pass keeps for a row, near enough: inputs, units and the embedding's bases."""
        counted = ("intercept", "mixing", "wave")
        return self.n_inputs + sum(b.stop - b.start for b in self.blocks if b.role in counted)

    def multiply_adds(self, X: Matrix) -> float:
        """The work of a forward pass, for a typical row of X."""
        sizes = [b.stop - b.start for b in self.blocks if b.role in ("coef", "mixing")]
        if hasattr(X, "nnz"):
            return sum(sizes[1:]) + sizes[0] * X.nnz / max(1, X.shape[0] * X.shape[1])
        if (tokens := getattr(X, "tokens", None)) is not None:
            sizes.append(512 * tokens.nnz / max(1, X.shape[0]))  # Each is fetched from afar.
        return sum(sizes)

    def split(self, flat: Tensor) -> dict[str, Tensor]:
        """Shaped views of a flat vector, by block name."""
        return {b.name: flat[b.start : b.stop].reshape(b.shape) for b in self.blocks}

    def join(self, arrays: Arrays, dtype: np.dtype) -> NDArray:
        """A new flat vector holding the arrays."""
        return np.concatenate([np.ravel(arrays[b.name]) for b in self.blocks], dtype=dtype)
