"""Long-tailed columns that the target follows in a straight line."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skmlp._base.plain import saved_as
from skmlp.preprocessing._encoders.base import Chunk, Encoder, Options
from skmlp.preprocessing._encoders.summary import Summary
from skmlp.preprocessing._formulas import smooth_clip, standardize
from skmlp.preprocessing._input.reader import TableReader
from skmlp.preprocessing._moments import Moments, median_and_spread
from skmlp.preprocessing._targets import read_targets

# A tail is long if it reaches this many standard deviations from the mean.
_LONG = 4.0
# The share of a target's variance that a line in the raw column must explain beyond one in the
# clipped column. It is so large that chance, and any one fold's rows, cannot decide.
_LEAST_GAIN = 0.1


@saved_as("encoder.tails")
@dataclass(eq=False)
class Tails(Encoder):
    """An unclipped copy of a column: cut to its range in `fit`, standardized, and 0 if missing."""

    rising = True

    positions: np.ndarray  # in `Chunk.numbers`
    limits: np.ndarray  # (2, n_outputs)
    offset: np.ndarray
    scale: np.ndarray

    @classmethod
    def summarize(
        cls, summary: Summary, table: TableReader, weights: np.ndarray, y: Any, options: Options
    ) -> None:
        if options.target_type != "continuous" or options.clip is None:
            return
        moments, weights = summary.moments, summary.sample_weights
        if y is None or len(weights) == 0:
            return
        targets = read_targets(y, table.n_rows, "continuous").matrix[summary.sample_rows]
        targets = _scores(targets, weights) * (weights / weights.sum())[:, None]

        def explained(x: np.ndarray) -> np.ndarray:
            return (_scores(x[:, None], weights) * targets).sum(axis=0) ** 2

        reach = np.fmax(moments.high / 2 - moments.mean / 2, moments.mean / 2 - moments.low / 2)
        for column in np.flatnonzero(moments.varies & (reach / _LONG > moments.std / 2)).tolist():
            x = summary.sample[:, column]
            if (raw := explained(x)).max() > _LEAST_GAIN:
                ends = float(moments.low[column]), float(moments.high[column])
                z = standardize(x, *map(np.array, median_and_spread(x, weights, *ends)))
                gain = (raw - explained(smooth_clip(z, options.clip))).max()
                summary.tail_gains[column] = gain * summary.weight

    @classmethod
    def merge(cls, merged: Summary, shards: Sequence[Summary]) -> None:
        columns = {column for shard in shards for column in shard.tail_gains}
        merged.tail_gains = {c: sum(s.tail_gains.get(c, 0) for s in shards) for c in columns}

    @classmethod
    def fit(cls, summary: Summary, free: np.ndarray, options: Options) -> Self | None:
        long = [c for c, gain in summary.tail_gains.items() if gain > _LEAST_GAIN * summary.weight]
        positions = np.flatnonzero(np.isin(free, long))
        if len(positions) == 0:
            return None
        _, low, high, mean, std = (part[free[positions]] for part in summary.moments)
        suffixes = ["_unclipped"] * len(positions)
        return cls(free[:0], free[positions], suffixes, positions, np.array([low, high]), mean, std)

    def transform(self, rows: Chunk, out: np.ndarray) -> None:
        x = rows.numbers[:, self.positions].clip(*self.limits)
        np.copyto(out, standardize(x, self.offset, self.scale), where=x == x)

    def derivative(self, rows: Chunk, out: np.ndarray) -> None:
        x = rows.numbers[:, self.positions]
        out[:] = (x == x.clip(*self.limits)) / self.scale


def _scores(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    moments = Moments.of(values, weights)
    return np.nan_to_num(
        standardize(values, moments.mean, np.where(moments.varies, moments.std, 1))
    )
