"""A known term of each row's outputs."""

from dataclasses import dataclass

from skmlp._base.typing import NDArray, Tensor
from skmlp._network.base import Block, Tape
from skmlp._network.stages.base import Factors, Stage


@dataclass(frozen=True, eq=False)
class Offset(Stage):
    """Adds each row's offset to its outputs."""

    tag = "offset"
    scales: NDArray  # (outputs,) float64: from the offset's units to each output's

    def blocks(self, width: int) -> list[Block]:
        return []

    @property
    def constants(self) -> dict[str, NDArray]:
        return {"offset_scales": self.scales}

    def forward(self, values: Tensor, tape: Tape) -> Tensor:
        if getattr(tape.inputs, "offsets", None) is None:
            raise ValueError("X does not have the network's offsets.")
        return values + tape.inputs.offsets[:, None] * tape.arrays["offset_scales"]

    def backward(self, delta: Tensor, tape: Tape) -> Tensor:
        return delta

    def factors(self, delta: Tensor, tape: Tape) -> Factors:
        return {}
