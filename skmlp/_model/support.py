"""The values that targets can take: whole numbers, bounds, and point masses.

Quantile regression suits a continuous target. So each value is spread over an interval of a latent
one, as Machado and Santos Silva (2005) do for counts. The way back never falls, and so takes
quantiles to quantiles.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skmlp._base.typing import NDArray

_MOST_ATOMS = 3
#: A bound or a point mass takes so many rows with one value, and this share of all.
_FEWEST_TIES, _LEAST_SHARE = 10, 0.01
#: A point mass has this many times the rows of the next values on both sides.
_STANDS_OUT = 4
#: An atom's gap is this many typical errors, times its share of the rows.
_GAP = 8.0
#: A learned quantile crosses a gap this many times as fast as it passes the atom.
STEEPNESS = 4.0


@dataclass(frozen=True, eq=False)
class Support:
    """The last axis of each array is the target."""

    step: NDArray  # all values are multiples of it; 0 unless they are whole numbers
    atoms: NDArray  # (atoms, targets), rising: values with a mass of their own
    gaps: NDArray  # the width of each one's latent interval; 0 pads
    origin: NDArray  # the latent value less the value, below all atoms
    low: NDArray
    high: NDArray

    @classmethod
    def of(cls, y: NDArray, typical_errors: NDArray) -> Self:
        """From the targets, which are NaN where they are missing."""
        each = map(_of_target, y.T, typical_errors)
        return cls(*(np.stack(field, axis=-1) for field in zip(*each, strict=True)))

    def lower_edge(self, y: NDArray) -> NDArray:
        """The least latent value that gives y."""
        latent = y - self.step / 2 + self.origin
        for atom, gap in zip(self.atoms, self.gaps, strict=True):
            latent = latent + gap * (y > atom)
        return latent

    def upper_edge(self, y: NDArray) -> NDArray:
        """The greatest latent value that gives y or less."""
        y = np.where(self.step > 0, np.floor(y / self._unit) * self._unit, y)
        latent = y + self.step / 2 + self.origin
        for atom, gap in zip(self.atoms, self.gaps, strict=True):
            latent = latent + gap * (y >= atom)
        return latent

    def near(self, quantiles: NDArray) -> NDArray:
        """Latent values for learned quantiles, by row, target and level. They only near an atom."""
        latent = quantiles + self.origin[:, None]
        for atom, gap in zip(self.atoms[:, :, None], self.gaps[:, :, None], strict=True):
            latent += (gap / 2 + STEEPNESS * (quantiles - atom)).clip(0, gap)
        return latent

    def observed(self, latent: NDArray) -> NDArray:
        """The values that latent ones give, before the bounds."""
        y = latent - self.origin
        for atom, gap in zip(self.atoms, self.gaps, strict=True):
            y = np.maximum(np.minimum(y, atom), y - gap)
        # Adding zero turns −0 into 0.
        return np.where(self.step > 0, np.rint(y / self._unit) * self._unit + 0.0, y)

    @property
    def _unit(self) -> NDArray:
        return np.where(self.step > 0, self.step, 1)


def _of_target(y: NDArray, typical_error: float) -> tuple[NDArray | float, ...]:
    y = y[~np.isnan(y)]
    values, counts = np.unique(y, return_counts=True)
    is_whole = (values == np.rint(values)).all() and np.abs(values).max() < 2**53
    step = float(np.gcd.reduce(values.astype(np.int64)) or 1) if is_whole else 0.0

    is_common = counts >= max(_FEWEST_TIES, _LEAST_SHARE * len(y))
    low = values[0] if is_common[0] else 0.0 if values[0] >= 0 else -np.inf
    high = values[-1] if is_common[-1] else np.inf

    padded = np.pad(counts, 1)
    is_atom = is_common & (counts > _STANDS_OUT * np.maximum(padded[:-2], padded[2:]))
    largest = np.argsort(-counts * is_atom, kind="stable")[: min(is_atom.sum(), _MOST_ATOMS)]
    largest.sort()
    atoms, gaps = np.zeros((2, _MOST_ATOMS))
    atoms[: len(largest)] = values[largest]
    gaps[: len(largest)] = np.maximum(_GAP * typical_error * counts[largest] / len(y) - step, 0)
    # The gaps open away from the mean, so that the latent values stay near the predictions.
    return step, atoms, gaps, -gaps[atoms < y.mean()].sum(), low, high
