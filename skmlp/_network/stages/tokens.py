"""The stages that read bags of tokens. Each has an embedding table for each of its fields."""

from abc import abstractmethod
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import ClassVar

import numpy as np

from skmlp._base.typing import NDArray, Tensor
from skmlp._network.base import Block, Role, Tape
from skmlp._network.inputs import Field
from skmlp._network.stages.base import Factors, Stage

_WIDTH = 16
#: Past this many outputs, a weight for each token and output would be most of the model.
_MOST_PATH_OUTPUTS = 32


@dataclass(frozen=True, eq=False)
class TokenStage(Stage):
    """A table has a row for each token. A bag's sum is that of those rows, times their values."""

    tag: ClassVar[Role]
    layer: int
    #: For each field its kind, and its first and last column of the tokens, plus one.
    fields: tuple[tuple[str, int, int], ...]

    @abstractmethod
    def table_widths(self, width: int) -> tuple[int, ...]:
        """The length of a row, for each table."""

    @abstractmethod
    def by_sums(self, delta: Tensor, tape: Tape) -> list[Tensor]:
        """The derivative by each field's sum."""

    def blocks(self, width: int) -> list[Block]:
        pairs = enumerate(zip(self.fields, self.table_widths(width), strict=True))
        return [
            Block(f"{self.tag}_{i}", self.tag, self.layer, (stop - start, length), field=kind)
            for i, ((kind, start, stop), length) in pairs
        ]

    def sums(self, tape: Tape) -> list[Tensor]:
        """Each field's sum, after the dropout of its table."""
        tokens, bags = getattr(tape.inputs, "tokens", None), {}
        if tokens is None or tokens.shape[1] < max(stop for _, _, stop in self.fields):
            raise ValueError("X does not have the network's tokens.")
        for i, (_, start, stop) in enumerate(self.fields):
            name = f"{self.tag}_{i}"
            bags[name] = tape.drop(name, tokens)[0][:, start:stop]
        sums = [bag @ tape.arrays[name] for name, bag in bags.items()]
        tape.saved[self] = bags, sums
        return sums

    def backward(self, delta: Tensor, tape: Tape) -> Tensor:
        return delta

    def factors(self, delta: Tensor, tape: Tape) -> Factors:
        pairs = zip(tape.saved[self][0].items(), self.by_sums(delta, tape), strict=True)
        return {name: (bag, by_sum) for (name, bag), by_sum in pairs}


@dataclass(frozen=True, eq=False)
class Pooled(TokenStage):
    """Appends each field's sum to the inputs of the first layer.

    The tables start at zero, so that a token which training never met is as good as absent.
    """

    tag = "pooled"
    widths: tuple[int, ...]

    def table_widths(self, width: int) -> tuple[int, ...]:
        return self.widths

    def width_after(self, width: int) -> int:
        return width + sum(self.widths)

    def forward(self, values: Tensor, tape: Tape) -> Tensor:
        return tape.xp.concatenate([values, *self.sums(tape)], axis=1)

    def backward(self, delta: Tensor, tape: Tape) -> Tensor:
        return delta[:, : delta.shape[1] - sum(self.widths)]

    def by_sums(self, delta: Tensor, tape: Tape) -> list[Tensor]:
        edges = accumulate(self.widths, initial=delta.shape[1] - sum(self.widths))
        return [delta[:, start:stop] for start, stop in pairwise(edges)]


@dataclass(frozen=True, eq=False)
class TokenPath(TokenStage):
    """Adds each field's sum to the outputs: a linear model of the tokens."""

    tag = "token_path"

    def table_widths(self, width: int) -> tuple[int, ...]:
        return (width,) * len(self.fields)

    def forward(self, values: Tensor, tape: Tape) -> Tensor:
        return sum(self.sums(tape), values)

    def by_sums(self, delta: Tensor, tape: Tape) -> list[Tensor]:
        return [delta] * len(self.fields)


@dataclass(frozen=True, eq=False)
class Products(TokenStage):
    """Adds (Σ over pairs of fields of sumᵢ ⊙ sumⱼ) @ ``spread`` to the outputs.

    For a user, an item and one output that is the dot product of matrix factorisation. The
    spread is fixed, because a network that could scale the products up would undo their penalty.
    """

    tag = "products"
    spread: NDArray  # (the tables' width, outputs) float64

    def table_widths(self, width: int) -> tuple[int, ...]:
        return (len(self.spread),) * len(self.fields)

    @property
    def constants(self) -> dict[str, NDArray]:
        return {"spread": self.spread}

    def initialize(self, width: int, rng: np.random.Generator) -> dict[str, NDArray]:
        # A product has no gradient at zero.
        return {block.name: rng.normal(0, 0.05, block.shape) for block in self.blocks(width)}

    def forward(self, values: Tensor, tape: Tape) -> Tensor:
        sums = self.sums(tape)
        products = sum(a * b for a, b in zip(accumulate(sums), sums[1:], strict=False))
        return values + products @ tape.arrays["spread"]

    def by_sums(self, delta: Tensor, tape: Tape) -> list[Tensor]:
        sums, by_products = tape.saved[self][1], delta @ tape.arrays["spread"].T
        total = sum(sums)
        return [(total - own) * by_products for own in sums]


def stages_for(
    fields: tuple[Field, ...], last_layer: int, n_outputs: int, n_levels: int
) -> list[Stage]:
    """The stages for some fields.

    Ids do not feed the layers, which would memorize each id's few rows.
    """
    edges = pairwise(accumulate((int(field.n_tokens) for field in fields), initial=0))
    spans = [(f.kind, *span) for f, span in zip(fields, edges, strict=True) if f.n_tokens]
    ids = tuple(span for span in spans if span[0] == "id")
    bags = tuple(span for span in spans if span[0] != "id")
    few_outputs = n_outputs <= _MOST_PATH_OUTPUTS
    stages: list[Stage] = []
    if bags:
        stages.append(Pooled(0, bags, (_WIDTH if few_outputs else 2 * _WIDTH,) * len(bags)))
    if spans and few_outputs:
        stages.append(TokenPath(last_layer, tuple(spans)))
    if len(ids) > 1 and few_outputs:
        # The targets, or the classes, take the products in turn.
        n_groups = min(n_outputs // n_levels, _WIDTH)
        spread = (
            np.arange(_WIDTH)[:, None] % n_groups == np.arange(n_outputs) // n_levels % n_groups
        )
        stages.append(Products(last_layer, ids, spread.astype(np.float64)))
    return stages
