"""Columns that are no inputs: one that is added to the outputs, and those that are not read."""

from dataclasses import dataclass

import numpy as np

from skmlp._base.typing import NDArray, Tensor
from skmlp._network.base import Tape
from skmlp._network.inputs import numbers_of
from skmlp._network.stages.base import Stage


@dataclass(frozen=True, eq=False)
class Mute(Stage):
    """Hides some columns from all stages but `Offset`, which read zeros in their place."""

    tag = "mute"
    kept: NDArray  # (inputs,) float64: 1, or 0 for such a column

    @property
    def constants(self) -> dict[str, NDArray]:
        return {"kept": self.kept}

    def forward(self, values: Tensor, tape: Tape) -> Tensor:
        tape.numbers = values * tape.arrays["kept"]
        return tape.numbers

    def backward(self, delta: Tensor, tape: Tape) -> Tensor:
        return delta * tape.arrays["kept"]


@dataclass(frozen=True, eq=False)
class Offset(Stage):
    """Adds x·scales + shifts to the outputs, where x is one column."""

    tag = "offset"
    column: int
    n_inputs: int
    scales: NDArray  # (outputs,) float64
    shifts: NDArray

    @property
    def constants(self) -> dict[str, NDArray]:
        chosen = (np.arange(self.n_inputs) == self.column).astype(np.float64)
        return {"offset_column": chosen, "offset_scales": self.scales, "offset_shifts": self.shifts}

    def forward(self, values: Tensor, tape: Tape) -> Tensor:
        x = numbers_of(tape.inputs)[:, self.column, None]
        return values + (x * tape.arrays["offset_scales"] + tape.arrays["offset_shifts"])

    def backward(self, delta: Tensor, tape: Tape) -> Tensor:
        return delta

    def by_inputs(self, delta: Tensor, tape: Tape) -> Tensor:
        return (delta @ tape.arrays["offset_scales"])[:, None] * tape.arrays["offset_column"]
