"""A linear model of the inputs, beside the hidden layers."""

from dataclasses import dataclass

from skmlp._base.typing import NDArray, Tensor
from skmlp._network.base import Block, Tape
from skmlp._network.monotone import Limits, between
from skmlp._network.stages.base import Factors, Stage


@dataclass(frozen=True, eq=False)
class LinearPath(Stage):
    """Adds X @ ``linear_path`` to the outputs. It reads X before any embedding or dropout."""

    tag = "linear_path"
    layer: int  # the last
    n_inputs: int

    def blocks(self, width: int) -> list[Block]:
        return [Block("linear_path", "path", self.layer, (self.n_inputs, width))]

    def limits(self, directions: NDArray, of_inputs: NDArray) -> Limits:
        return {"linear_path": between(of_inputs, directions)}

    def forward(self, values: Tensor, tape: Tape) -> Tensor:
        return values + tape.numbers @ tape.arrays["linear_path"]

    def backward(self, delta: Tensor, tape: Tape) -> Tensor:
        return delta

    def by_inputs(self, delta: Tensor, tape: Tape) -> Tensor:
        return delta @ tape.arrays["linear_path"].T * tape.arrays.get("kept", 1.0)

    def factors(self, delta: Tensor, tape: Tape) -> Factors:
        return {"linear_path": (tape.numbers, delta)}
