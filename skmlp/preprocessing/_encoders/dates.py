"""The daily, weekly and yearly cycles of dates."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from skmlp._base.plain import saved_as
from skmlp.preprocessing._encoders.base import Chunk, Encoder, Options
from skmlp.preprocessing._encoders.summary import Summary
from skmlp.preprocessing._input.cells import ANY_DATE, DAY

_PERIODS = {"day": DAY, "week": 7 * DAY, "year": 365.2425 * DAY}


@saved_as("encoder.cycles")
@dataclass(eq=False)
class Cycles(Encoder):
    """A sine and a cosine for each cycle, 0 for a missing date. The columns stay with `Numbers`."""

    positions: np.ndarray  # in `Chunk.numbers`
    periods: np.ndarray  # in seconds

    @classmethod
    def fit(cls, summary: Summary, free: np.ndarray, options: Options) -> Self | None:
        found = [
            (position, name)
            for position, name in product(np.flatnonzero(summary.kinds[free] & ANY_DATE), _PERIODS)
            # A stream's first batch may span only minutes.
            if options.streamed or _goes_round(summary.sample[:, free[position]], _PERIODS[name])
        ]
        if not found:
            return None
        positions, names = map(np.array, zip(*found, strict=True))
        suffixes = [f"_{name}_{wave}" for name in names for wave in ("sin", "cos")]
        periods = np.array([_PERIODS[name] for name in names], np.float64)
        return cls(free[:0], free[positions].repeat(2), suffixes, positions, periods)

    def transform(self, rows: Chunk, out: np.ndarray) -> None:
        angles = _angle(rows.local_times(self.positions, self.sources[::2]), self.periods)
        known = angles == angles
        np.copyto(out[:, 0::2], np.sin(angles), where=known)
        np.copyto(out[:, 1::2], np.cos(angles), where=known)

    def derivative(self, rows: Chunk, out: np.ndarray) -> None:
        angles = _angle(rows.local_times(self.positions, self.sources[::2]), self.periods)
        out[:, 0::2] = np.cos(angles) * (2 * np.pi / self.periods)
        out[:, 1::2] = -np.sin(angles) * (2 * np.pi / self.periods)


def _angle(seconds: np.ndarray, periods: np.ndarray | float) -> np.ndarray:
    return np.mod(seconds, periods) / periods * (2 * np.pi)


def _goes_round(seconds: np.ndarray, period: float) -> bool:
    seconds = seconds[~np.isnan(seconds)]
    # Part of a cycle adds nothing to linear time, and the rest of it would be new ground.
    if len(seconds) == 0 or np.ptp(seconds) < 0.8 * period:
        return False
    # Local midnights an hour apart, as daylight saving makes them, are no daily cycle.
    return abs(np.exp(1j * _angle(seconds, period)).mean()) < 0.98
