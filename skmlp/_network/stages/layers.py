"""The stages that a plain network consists of, and the scales of its inputs."""

from dataclasses import dataclass

import numpy as np

from skmlp._base.typing import NDArray, Tensor
from skmlp._network.activations import ACTIVATIONS
from skmlp._network.base import Block, Tape
from skmlp._network.monotone import RISING, Limits, between, from_zero
from skmlp._network.stages.base import Factors, Stage


@dataclass(frozen=True, eq=False)
class Scales(Stage):
    """A learned factor on each value."""

    tag = "scales"

    def blocks(self, width: int) -> list[Block]:
        return [Block("input_scale", "input_scale", 0, (width,))]

    def initialize(self, width: int, rng: np.random.Generator) -> dict[str, NDArray]:
        return {"input_scale": np.ones(width)}

    def limits(self, directions: NDArray, of_inputs: NDArray) -> Limits:
        return {"input_scale": from_zero(directions, np.inf)}

    def forward(self, values: Tensor, tape: Tape) -> Tensor:
        tape.saved[self] = values
        return values * tape.arrays["input_scale"]

    def backward(self, delta: Tensor, tape: Tape) -> Tensor:
        return delta * tape.arrays["input_scale"]

    def factors(self, delta: Tensor, tape: Tape) -> Factors:
        return {"input_scale": (None, delta * tape.saved[self])}


@dataclass(frozen=True, eq=False)
class Linear(Stage):
    """Dropout, a matrix and intercepts."""

    tag = "linear"
    layer: int
    n_units: int
    #: In a monotone network the first units rise, the next fall, and the rest are free.
    n_rising: int = 0
    n_falling: int = 0

    def width_after(self, width: int) -> int:
        return self.n_units

    def blocks(self, width: int) -> list[Block]:
        return [
            Block(f"coef_{self.layer}", "coef", self.layer, (width, self.n_units)),
            Block(f"intercept_{self.layer}", "intercept", self.layer, (self.n_units,)),
        ]

    def directions_after(self, directions: NDArray) -> NDArray:
        n_free = self.n_units - self.n_rising - self.n_falling
        return np.repeat([1, -1, 0], [self.n_rising, self.n_falling, n_free])

    def limits(self, directions: NDArray, of_inputs: NDArray) -> Limits:
        return {f"coef_{self.layer}": between(directions, self.directions_after(directions))}

    def forward(self, values: Tensor, tape: Tape) -> Tensor:
        values, _ = tape.saved[self] = tape.drop(self.layer, values)
        coef, intercept = (tape.arrays[f"{name}_{self.layer}"] for name in ("coef", "intercept"))
        tape.sums.append(self._operand(values, tape) @ self._operand(coef, tape) + intercept)
        return tape.sums[-1]

    def backward(self, delta: Tensor, tape: Tape) -> Tensor:
        coef = self._operand(tape.arrays[f"coef_{self.layer}"], tape)
        delta, mask = self._operand(delta, tape) @ coef.T, tape.saved[self][1]
        return delta if mask is None else delta * mask

    def factors(self, delta: Tensor, tape: Tape) -> Factors:
        pair = self._operand(tape.saved[self][0], tape), self._operand(delta, tape)
        return {f"coef_{self.layer}": pair, f"intercept_{self.layer}": (None, delta)}

    def _operand(self, values: Tensor, tape: Tape) -> Tensor:
        return as_bfloat16(values) if self.layer in tape.rounded else values


def as_bfloat16(values: Tensor) -> Tensor:
    """float32 values rounded to 8 significant bits, ties to even, by Veltkamp's splitting."""
    scaled = values * (2.0**16 + 1)  # By so large an integer, NumPy 1 multiplies in float64.
    return scaled - (scaled - values)


@dataclass(frozen=True, eq=False)
class Nonlinearity(Stage):
    """A hidden layer's activation f(z) or, with ``slopes``, z + slope·(f(z) − z)."""

    tag = "nonlinearity"
    layer: int
    activation: str
    slopes: bool

    def blocks(self, width: int) -> list[Block]:
        return [Block(f"slope_{self.layer}", "slope", self.layer, (width,))] * self.slopes

    def initialize(self, width: int, rng: np.random.Generator) -> dict[str, NDArray]:
        return {block.name: np.ones(width) for block in self.blocks(width)}

    def limits(self, directions: NDArray, of_inputs: NDArray) -> Limits:
        if self.activation not in RISING:
            raise ValueError(f"A monotone network cannot have the activation {self.activation!r}.")
        return {block.name: from_zero(directions, 1) for block in self.blocks(len(directions))}

    def forward(self, values: Tensor, tape: Tape) -> Tensor:
        z, values = tape.saved[self] = values, ACTIVATIONS[self.activation].value(tape.xp, values)
        if self.slopes:
            values = z + tape.arrays[f"slope_{self.layer}"] * (values - z)
        tape.hidden.append(values)
        return values

    def backward(self, delta: Tensor, tape: Tape) -> Tensor:
        derivative = ACTIVATIONS[self.activation].derivative(tape.xp, *tape.saved[self])
        if tape.flat_spot and self.activation == "logistic":
            derivative = derivative + tape.flat_spot
        if self.slopes:
            derivative = 1 + tape.arrays[f"slope_{self.layer}"] * (derivative - 1)
        return delta * derivative

    def factors(self, delta: Tensor, tape: Tape) -> Factors:
        z, activated = tape.saved[self]
        return {f"slope_{self.layer}": (None, delta * (activated - z))} if self.slopes else {}
