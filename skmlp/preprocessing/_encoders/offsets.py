"""The column that an estimator adds to its outputs."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np

from skmlp._base.plain import saved_as
from skmlp.preprocessing._encoders.base import Chunk, Encoder, Options
from skmlp.preprocessing._encoders.summary import Summary
from skmlp.preprocessing._input.cells import NUMBER
from skmlp.preprocessing._input.reader import TableReader

_LARGEST = 1e30


@saved_as("encoder.offsets")
@dataclass(eq=False)
class Offsets(Encoder):
    """Passes one column on as it is. No other encoder reads it."""

    @classmethod
    def fit(cls, summary: Summary, free: np.ndarray, options: Options) -> Self | None:
        if options.offset is None:
            return None
        return cls(np.array([options.offset]), np.array([options.offset]), [])

    def transform(self, rows: Chunk, out: np.ndarray) -> None:
        out[:] = read_offsets(rows.table, rows.span, int(self.columns[0]))

    def derivative(self, rows: Chunk, out: np.ndarray) -> None:
        out[:] = 1


def read_offsets(table: TableReader, span: slice, column: int) -> np.ndarray:
    """Read some rows of the column, as a matrix. Nothing can stand in for a missing offset."""
    with suppress(ValueError):  # The table's own advice for infinity is to make it NaN.
        values, kinds = table.numbers(span, np.array([column]))
        if not kinds[0] & ~NUMBER and (np.abs(values) < _LARGEST).all():
            return values
    raise table.error(
        column,
        f"is the offset_feature, so it must hold a finite number within ±{_LARGEST} in every row. "
        "Leave out rows of zero exposure.",
    )
