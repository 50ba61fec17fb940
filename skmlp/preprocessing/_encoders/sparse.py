"""The columns of a sparse matrix."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skmlp._base.plain import saved_as
from skmlp.preprocessing._cells import NUMBER
from skmlp.preprocessing._encoders.base import Encoder, Options, Rows
from skmlp.preprocessing._encoders.numbers import read_numbers
from skmlp.preprocessing._readers import Table
from skmlp.preprocessing._sparse import compress, divide_columns
from skmlp.preprocessing._summary import Summary

# A column whose largest magnitude is in this range stays as it is. Dividing TF-IDF by each
# column's largest value would undo its weighting and its rows' equal length.
_WELL_SCALED = 1e-3, 1.0


@saved_as("encoder.sparse")
@dataclass(eq=False)
class SparseNumbers(Encoder):
    """Every column divided by its scale, as CSR. A missing value is 0."""

    output = "sparse"

    scale: np.ndarray
    dtype: str

    @classmethod
    def fit(cls, summary: Summary, free: np.ndarray, options: Options) -> Self | None:
        if not summary.is_sparse:
            return None
        largest = summary.moments.magnitude
        untouched = (largest == 0) | ((largest >= _WELL_SCALED[0]) & (largest <= _WELL_SCALED[1]))
        return cls(free, free, [], np.where(untouched, 1.0, largest), options.dtype)

    def encode(self, table: Table) -> Any:
        return divide_columns(compress(table, self._read), self.scale, self.dtype)

    def derivative(self, rows: Rows, out: np.ndarray) -> None:
        out[:] = (0 * self._read(rows.table, rows.span) + 1) / self.scale

    def _read(self, table: Table, span: slice) -> np.ndarray:
        return read_numbers(Rows(table, span), self.columns, np.full(len(self.columns), NUMBER))
