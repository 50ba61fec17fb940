"""Numbers that are clipped to limits, for a model that extrapolates linearly from there."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from skmlp.preprocessing._encoders.base import Chunk, Encoder
from skmlp.preprocessing._encoders.numbers import Numbers
from skmlp.preprocessing._input.cells import ANY_DATE
from skmlp.preprocessing._input.reader import TableReader


@dataclass(eq=False)
class SaturatedNumbers(Numbers):
    """A date stops only as linear time, and goes on in the calendar. It is never saved."""

    limits: np.ndarray = field(kw_only=True)  # (2, n_columns)
    watchers: list[Encoder] = field(kw_only=True)  # which review the numbers as they came

    @classmethod
    def of(cls, numbers: Numbers, limits: np.ndarray, watchers: list[Encoder]) -> Self:
        """From limits for all columns of the table."""
        return cls(**vars(numbers), limits=limits[:, numbers.columns], watchers=watchers)

    @property
    def read_limits(self) -> np.ndarray:
        """The limits of what other encoders read."""
        return np.where(self.kinds & ANY_DATE, [[-np.inf], [np.inf]], self.limits)

    def stops_any(self, table: TableReader) -> bool:
        """Whether any number of a table lies beyond its limits."""
        for span in table.chunks(table.n_columns):
            numbers = table.numbers(span, self.columns)[0]
            if np.count_nonzero((numbers < self.limits[0]) | (numbers > self.limits[1])):
                return True
        return False

    def read(self, rows: Chunk) -> None:
        super().read(rows)
        rows.numbers = rows.numbers.clip(*self.read_limits)

    def review(self, rows: Chunk) -> None:
        given = Chunk(rows.table, rows.span)
        given.numbers = rows.table.numbers(rows.span, self.columns)[0]
        for watcher in self.watchers:
            watcher.review(given)

    def derivative(self, rows: Chunk, out: np.ndarray) -> None:
        super().derivative(rows, out)
        is_beyond = (rows.numbers < self.limits[0]) | (rows.numbers > self.limits[1])
        out[:, : len(self.scaled)] *= ~is_beyond[:, self.scaled]

    def _standardized(self, values: np.ndarray) -> np.ndarray:
        return super()._standardized(values.clip(*self.limits))
