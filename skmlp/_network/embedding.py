"""The learned embedding of numeric columns."""

import math
from dataclasses import dataclass

from skmlp._base.plain import saved_as
from skmlp._base.typing import Namespace, NDArray, Tensor
from skmlp._network.base import Arrays

_TURN = 2 * math.pi


@saved_as("embedder")
@dataclass(frozen=True, eq=False)
class Embedder:
    """Gives each of some columns ``n_outputs`` further values.

    They are ``bases(x) @ mixing[column]``. The bases are first the learned waves
    cos 2π(frequency·x + phase), then the fixed ramps clip((x − start)·slope, 0, 1).
    """

    columns: NDArray  # (n_columns,) int64, increasing
    n_waves: int
    ramp_starts: NDArray  # (n_columns, n_ramps) float64
    ramp_slopes: NDArray  # (n_columns, n_ramps) float64; 0 pads a column that has fewer ramps
    n_outputs: int

    @property
    def width(self) -> int:
        """How many values the embedding appends to a row."""
        return len(self.columns) * self.n_outputs

    def block_shapes(self) -> list[tuple[str, str, int, tuple[int, ...]]]:
        """As `Network.block_shapes`."""
        n_columns, n_ramps = self.ramp_starts.shape
        return [
            ("frequency", "embedding", 0, (n_columns, self.n_waves)),
            ("phase", "embedding", 0, (n_columns, self.n_waves)),
            ("mixing", "embedding", 0, (n_columns, self.n_waves + n_ramps, self.n_outputs)),
        ]

    def forward(self, xp: Namespace, arrays: Arrays, X: Tensor, saved: dict[str, Tensor]) -> Tensor:
        """The appended values, (rows, width), one column's outputs next to each other."""
        x = X.T[arrays["embedded_columns"]][:, :, None]  # (columns, rows, 1)
        angles = _TURN * (x * arrays["frequency"][:, None] + arrays["phase"][:, None])
        ramps = (x - arrays["ramp_start"][:, None]) * arrays["ramp_slope"][:, None]
        bases = xp.concatenate([xp.cos(angles), xp.clip(ramps, 0, 1)], axis=2)
        saved.update(x=x, angles=angles, ramps=ramps, bases=bases)
        return xp.swapaxes(bases @ arrays["mixing"], 0, 1).reshape(X.shape[0], self.width)

    def backward(
        self,
        xp: Namespace,
        arrays: Arrays,
        saved: dict[str, Tensor],
        delta: Tensor,
        gradients: Arrays | None,
    ) -> Tensor | None:
        """As `Network.backward`; the derivative by the inputs covers the embedded columns."""
        delta = xp.swapaxes(delta.reshape(-1, len(self.columns), self.n_outputs), 0, 1)
        by_basis = delta @ xp.swapaxes(arrays["mixing"], 1, 2)
        by_phase = -_TURN * xp.sin(saved["angles"]) * by_basis[:, :, : self.n_waves]
        if gradients is None:
            rising = (saved["ramps"] >= 0) & (saved["ramps"] < 1)
            by_ramp = by_basis[:, :, self.n_waves :] * rising * arrays["ramp_slope"][:, None]
            return ((by_phase * arrays["frequency"][:, None]).sum(2) + by_ramp.sum(2)).T
        gradients["mixing"][...] += xp.swapaxes(saved["bases"], 1, 2) @ delta
        gradients["phase"][...] += by_phase.sum(1)
        gradients["frequency"][...] += (by_phase * saved["x"]).sum(1)
        return None
