"""The columns of a sparse matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np
from scipy import sparse

from skmlp._base.plain import saved_as
from skmlp.preprocessing._encoders.base import Chunk, Encoder, Options
from skmlp.preprocessing._encoders.numbers import read_numbers
from skmlp.preprocessing._encoders.summary import Summary
from skmlp.preprocessing._formulas import standardize
from skmlp.preprocessing._input.cells import NUMBER
from skmlp.preprocessing._input.reader import TableReader
from skmlp.preprocessing._moments import Moments
from skmlp.preprocessing._sparse import (
    compress,
    divide_columns,
    log_moments,
    read_sparse,
    sparse_moments,
)

# A column whose largest magnitude is in this range stays as it is. Dividing TF-IDF by each
# column's largest value would undo its weighting and its rows' equal length.
_WELL_SCALED = 1e-3, 1.0
# Values whose logarithms vary less than this, such as years, lie far from 0 for their spread.
_NARROW = 0.25
# A largest value this many times beyond the usual ones is an outlier.
_OUTLYING = 100
_LIMIT = 6.0
# A new scale costs a stream what it has learned of a column, so counts of words keep theirs.
_OUTGROWN = 30


@saved_as("encoder.sparse")
@dataclass(eq=False)
class SparseNumbers(Encoder):
    """Every column as (x − offset) / scale, cut to ±limit, as CSR. A missing value gives 0.

    The offset is 0 and the limit infinite, but for a few columns that would otherwise be lost:
    those that are mostly nonzero and far from 0, and those with an outlier.
    """

    output, rising = "sparse", True

    scale: np.ndarray
    dtype: str
    offset: np.ndarray | None = None
    limit: np.ndarray | None = None

    @classmethod
    def summarize(
        cls, summary: Summary, table: TableReader, weights: np.ndarray, y: Any, options: Options
    ) -> None:
        if summary.is_sparse:
            summary.log_moments = log_moments(read_sparse(table), weights)

    @classmethod
    def merge(cls, merged: Summary, shards: Sequence[Summary]) -> None:
        if parts := [shard.log_moments for shard in shards if shard.log_moments]:
            merged.log_moments = reduce(Moments.merge, parts)

    @classmethod
    def fit(cls, summary: Summary, free: np.ndarray, options: Options) -> Self | None:
        if not summary.is_sparse:
            return None
        encoder = cls.by_magnitude(summary, free, options)
        largest, logs = summary.moments.magnitude, summary.log_moments
        assert logs is not None
        untouched = encoder.scale == 1
        far = (logs.low == logs.high) & (2 * logs.weight > summary.n_rows) & ~untouched
        far &= (logs.std > 1e-12) & (logs.std < _NARROW)
        usual = np.exp(np.minimum(logs.mean + logs.std, 700))
        has_outlier = (largest / _OUTLYING > usual) & ~untouched & ~far
        if (far | has_outlier).any():
            centre = np.exp(logs.mean)
            encoder.offset = np.where(far, logs.low * centre, 0)
            encoder.scale = np.select(
                [far, has_outlier], [3 * logs.std * centre, usual], encoder.scale
            )
            encoder.limit = np.where(far | has_outlier, _LIMIT, np.inf)
        return encoder

    @classmethod
    def by_magnitude(cls, summary: Summary, free: np.ndarray, options: Options) -> Self:
        """Divide each column that is not well scaled by its largest magnitude."""
        largest = summary.moments.magnitude
        untouched = (largest == 0) | ((largest >= _WELL_SCALED[0]) & (largest <= _WELL_SCALED[1]))
        return cls(free, free, [], np.where(untouched, 1.0, largest), options.dtype)

    def encode(self, table: TableReader) -> Any:
        matrix = compress(table, self._read)
        if self.offset is None or self.limit is None:
            return divide_columns(matrix, self.scale, self.dtype)
        shifts = sparse.csr_array(self.offset[None])[np.zeros(table.n_rows, np.intp)]
        matrix = divide_columns(matrix - shifts, self.scale, self.dtype)
        limits = self.limit[matrix.indices]
        matrix.data[:] = matrix.data.clip(-limits, limits)
        return matrix

    def updated(self, table: TableReader, weights: np.ndarray) -> Self:
        """Scale anew the columns whose values have outgrown those of a stream's first batch."""
        largest = sparse_moments(compress(table, self._read), weights).magnitude
        outgrown = largest / _OUTGROWN > self.scale
        if self.limit is not None:
            outgrown &= np.isinf(self.limit)
        return (
            replace(self, scale=np.where(outgrown, largest, self.scale)) if outgrown.any() else self
        )

    def derivative(self, rows: Chunk, out: np.ndarray) -> None:
        x = self._read(rows.table, rows.span)
        out[:] = (0 * x + 1) / self.scale
        if self.offset is not None:
            out *= np.abs(standardize(x, self.offset, self.scale)) <= self.limit

    def _read(self, table: TableReader, span: slice) -> np.ndarray:
        return read_numbers(Chunk(table, span), self.columns, np.full(len(self.columns), NUMBER))
