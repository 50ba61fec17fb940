"""The scales of a stream's numeric columns, which settle as rows arrive."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skmlp._base.plain import saved_as
from skmlp._base.typing import NDArray
from skmlp.preprocessing._moments import Moments, median_and_spread

_SIZE = 256
#: The scales are checked whenever the stream has grown by this factor.
_GROWTH = 1.1
#: A new scale costs the network what it has learned of the column, so the old one must be wrong by
#: more than this factor, and by the evidence of so many values that are not the median.
_SLACK, _FEWEST_OTHERS = 2.0, 16


@saved_as("reservoir")
@dataclass(frozen=True, eq=False)
class Reservoir:
    """A uniform sample of each column's values so far. Each is sorted, so it holds no row."""

    values: NDArray  # (at most `_SIZE`, n_columns), with NaN for missing cells
    n_seen: int
    scaling: str  # as the preprocessor's parameter

    def with_rows(self, rows: NDArray) -> Self:
        """The sample after some more rows."""
        n_seen = self.n_seen + len(rows)
        rng, size = np.random.default_rng(n_seen), min(n_seen, _SIZE)
        n_new = int(size * len(rows) / n_seen + rng.random())
        if not n_new:
            return replace(self, n_seen=n_seen)
        kept = rng.choice(self.values, size - n_new, replace=False)
        values = np.vstack([kept, rng.choice(rows, n_new, replace=False)])
        return replace(self, values=np.sort(values, axis=0), n_seen=n_seen)

    def has_outgrown(self, earlier: Self) -> bool:
        """Whether it is time to check the scales again."""
        return int(math.log(self.n_seen, _GROWTH)) > int(math.log(earlier.n_seen, _GROWTH))

    def settled(self, offset: NDArray, scale: NDArray, fill: NDArray) -> NDArray:
        """These fields of `Numbers`, with those that no longer suit their column replaced."""
        scaling, weights = np.array([offset, scale, fill]), np.ones(len(self.values))
        moments = Moments.of(self.values, weights)
        for k in np.flatnonzero(moments.varies & np.isfinite(scale)).tolist():
            x = self.values[:, k]
            median, spread = median_and_spread(x, weights, moments.low[k], moments.high[k])
            centre = median
            if self.scaling == "standard":
                centre, spread = moments.mean[k], moments.std[k]
            suits = spread / _SLACK <= scale[k] <= spread * _SLACK
            suits = suits and abs(centre - offset[k]) <= max(spread, scale[k])
            if not suits and np.count_nonzero((x < median) | (x > median)) >= _FEWEST_OTHERS:
                scaling[:, k] = centre, spread, (median - centre) / spread
        return scaling
