"""What dates say together: the time between two of them, and how far the training rows reach."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from skmlp._base.plain import saved_as
from skmlp._base.warn import warn
from skmlp.preprocessing._encoders.arithmetic import Arithmetic, fit_arithmetic
from skmlp.preprocessing._encoders.base import Chunk, Encoder, Options
from skmlp.preprocessing._encoders.summary import Summary
from skmlp.preprocessing._input.cells import ANY_DATE, DAY

# Pairs grow with the square of the columns. Further ones are compared only with the first.
_PAIRED_COLUMNS = 6
# A date is well past the training rows by this share of the time that they span.
_WELL_PAST = 0.05


def _date_positions(summary: Summary, free: np.ndarray) -> list[int]:
    dates = (summary.kinds[free] & ANY_DATE > 0) & summary.moments.varies[free]
    return np.flatnonzero(dates).tolist()


@saved_as("encoder.date_differences")
@dataclass(eq=False)
class DateDifferences(Encoder):
    """The time between two dates. A network would lose a few days among the years of each."""

    arithmetic: Arithmetic

    @classmethod
    def fit(cls, summary: Summary, free: np.ndarray, options: Options) -> Self | None:
        positions, features = _date_positions(summary, free), []
        pairs = list(combinations(positions[:_PAIRED_COLUMNS], 2))
        for earlier, later in pairs + [(positions[0], k) for k in positions[_PAIRED_COLUMNS:]]:
            parents = free[[later, earlier]].tolist()
            sample, weights = summary.sample[:, parents], summary.sample_weights
            if feature := fit_arithmetic("-", [0, 1], parents, sample, weights):
                features.append(feature | {"at": [later, earlier]})
        if not features:
            return None
        arithmetic = Arithmetic.of(features)
        return cls(free[:0], arithmetic.sources, [], arithmetic)

    def transform(self, rows: Chunk, out: np.ndarray) -> None:
        self.arithmetic.transform(rows, out)

    def terms(self) -> tuple[np.ndarray, np.ndarray]:
        return self.arithmetic.terms()

    def directions(self, of_columns: np.ndarray) -> np.ndarray:
        return self.arithmetic.directions(of_columns)

    def derivative(self, rows: Chunk, out: np.ndarray) -> None:
        self.arithmetic.derivative(rows, out)

    def names(self, inputs: Sequence[str]) -> list[str]:
        return self.arithmetic.names(inputs)


@saved_as("encoder.horizon")
@dataclass(eq=False)
class Horizon(Encoder):
    """Has no outputs, and warns of rows that lie in a future for which no one validated."""

    positions: list[int]  # in `Chunk.numbers`
    dates: list[int]  # the input columns
    last: np.ndarray
    limits: np.ndarray

    @classmethod
    def fit(cls, summary: Summary, free: np.ndarray, options: Options) -> Self | None:
        positions = _date_positions(summary, free)
        if not positions or options.streamed or options.time is not None:
            return None
        dates, moments = free[positions], summary.moments
        last, span = moments.high[dates], 2 * moments.half_range[dates]
        return cls(
            free[:0], free[:0], [], positions, dates.tolist(), last, last + _WELL_PAST * span
        )

    def review(self, rows: Chunk) -> None:
        n_late = (rows.numbers[:, self.positions] > self.limits).sum(axis=0)
        for k, n_rows in enumerate(n_late.tolist()):
            if 2 * n_rows > len(rows.numbers):
                day = np.datetime64(int(self.last[k] // DAY), "D")
                problem = (
                    f"lies well past the training rows, which end on {day}. To forecast, fit with "
                    "time_feature set to the column along which time passes."
                )
                return warn(str(rows.table.error(self.dates[k], problem)))
