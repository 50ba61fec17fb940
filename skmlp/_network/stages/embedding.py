"""The learned embedding of numeric columns."""

import math
from dataclasses import dataclass

import numpy as np

from skmlp._base.typing import NDArray, Tensor
from skmlp._network.base import Arrays, Block, Tape
from skmlp._network.monotone import Limits
from skmlp._network.stages.base import Factors, Stage


@dataclass(frozen=True, eq=False)
class Embedder(Stage):
    """Appends ``n_outputs`` values for each of some columns, one column's next to each other.

    They are ``bases(x) @ mixing[column]``. The bases are first the periodic ones, the learned
    *waves* cos 2π(frequency·x + phase). Then come the piecewise-linear ones, a fixed *ramp* clip((x
    − start)·slope, 0, 1) for each bin.
    """

    tag = "embedder"
    columns: NDArray  # (n_columns,) int64, increasing
    n_waves: int
    ramp_starts: NDArray  # (n_columns, n_ramps) float64
    ramp_slopes: NDArray  # (n_columns, n_ramps) float64; 0 pads a column that has fewer ramps
    n_outputs: int
    frequency_scale: float = 0.0  # of the first frequencies

    @property
    def width(self) -> int:
        """How many values it appends to a row."""
        return len(self.columns) * self.n_outputs

    def width_after(self, width: int) -> int:
        return width + self.width

    def blocks(self, width: int) -> list[Block]:
        n_columns, n_ramps = self.ramp_starts.shape
        return [
            Block("frequency", "wave", 0, (n_columns, self.n_waves)),
            Block("phase", "wave", 0, (n_columns, self.n_waves)),
            Block("mixing", "mixing", 0, (n_columns, self.n_waves + n_ramps, self.n_outputs)),
        ]

    @property
    def constants(self) -> dict[str, NDArray]:
        ramps = {"ramp_start": self.ramp_starts, "ramp_slope": self.ramp_slopes}
        return {"embedded_columns": self.columns, **ramps}

    def initialize(self, width: int, rng: np.random.Generator) -> dict[str, NDArray]:
        waves, _, mixing = (block.shape for block in self.blocks(width))
        n_waves, n_ramps = self.n_waves, self.ramp_starts.shape[1]
        # Ramps start nearly flat: random steps in a column's function are noise to be unlearned.
        bound = np.repeat(
            [0.5 / math.sqrt(n_waves or 1), 0.1 / math.sqrt(n_ramps or 1)], [n_waves, n_ramps]
        )[:, None]
        return {
            "frequency": rng.normal(0, self.frequency_scale, waves),
            "phase": rng.uniform(-0.5, 0.5, waves),
            "mixing": rng.uniform(-bound, bound, mixing),
        }

    def directions_after(self, directions: NDArray) -> NDArray:
        return np.concatenate([directions, directions[self.columns].repeat(self.n_outputs)])

    def limits(self, directions: NDArray, of_inputs: NDArray) -> Limits:
        # A constrained column gets a sum of rising ramps, and no waves.
        free = directions[self.columns, None, None] == 0
        is_ramp = np.repeat([False, True], [self.n_waves, self.ramp_starts.shape[1]])[:, None]
        return {"mixing": (np.where(free, -np.inf, 0), np.where(free | is_ramp, np.inf, 0))}

    def forward(self, values: Tensor, tape: Tape) -> Tensor:
        xp, arrays = tape.xp, tape.arrays
        # Under vmap, torch before 2.7 indexes through a CPU tensor, which no CUDA graph can hold.
        columns = arrays["embedded_columns"]
        x = values.T[columns] if xp is np else values.T.index_select(0, columns)
        x = x[:, :, None]  # (columns, rows, 1)
        angles = math.tau * (x * arrays["frequency"][:, None] + arrays["phase"][:, None])
        ramps = (x - arrays["ramp_start"][:, None]) * arrays["ramp_slope"][:, None]
        bases = xp.concatenate([xp.cos(angles), xp.clip(ramps, 0, 1)], axis=2)
        tape.saved[self] = x, angles, bases, ramps
        appended = xp.swapaxes(bases @ arrays["mixing"], 0, 1).reshape(len(values), self.width)
        return xp.concatenate([values, appended], axis=1)

    def _derivatives(self, delta: Tensor, tape: Tape) -> tuple[Tensor, Tensor, Tensor]:
        """By the appended values, the ramps and the phases, each as (columns, rows, any)."""
        xp, shape = tape.xp, (-1, len(self.columns), self.n_outputs)
        delta = xp.swapaxes(delta[:, -self.width :].reshape(shape), 0, 1)
        by_basis = delta @ xp.swapaxes(tape.arrays["mixing"], 1, 2)
        by_phase = -math.tau * xp.sin(tape.saved[self][1]) * by_basis[:, :, : self.n_waves]
        return delta, by_basis[:, :, self.n_waves :], by_phase

    def backward(self, delta: Tensor, tape: Tape) -> Tensor:
        arrays, ramps = tape.arrays, tape.saved[self][3]
        _, by_ramp, by_phase = self._derivatives(delta, tape)
        by_ramp = by_ramp * ((ramps >= 0) & (ramps < 1)) * arrays["ramp_slope"][:, None]
        by_column = (by_phase * arrays["frequency"][:, None]).sum(2) + by_ramp.sum(2)
        delta = delta[:, : -self.width] + 0
        delta[:, arrays["embedded_columns"]] += by_column.T
        return delta

    def factors(self, delta: NDArray, tape: Tape) -> Factors:
        x, angles, bases = (values.swapaxes(1, 2) for values in tape.saved[self][:3])
        appended = delta.T[-self.width :].reshape(len(self.columns), self.n_outputs, -1)
        by_wave = tape.arrays["mixing"][:, : self.n_waves] @ appended
        by_phase = -math.tau * np.sin(angles) * by_wave
        blocks = by_phase * x, by_phase, bases[:, :, None] * appended[:, None]
        # One factor stands for all three blocks.
        return {"frequency": (None, np.concatenate([b.reshape(-1, len(delta)) for b in blocks]).T)}

    def add_gradients(self, delta: Tensor, tape: Tape, gradients: Arrays) -> None:
        x, _, bases, _ = tape.saved[self]
        delta, _, by_phase = self._derivatives(delta, tape)
        gradients["mixing"][...] += tape.xp.swapaxes(bases, 1, 2) @ delta
        gradients["phase"][...] += by_phase.sum(1)
        gradients["frequency"][...] += (by_phase * x).sum(1)
