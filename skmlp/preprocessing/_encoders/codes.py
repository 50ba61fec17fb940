"""Whole numbers that behave like codes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from skmlp.preprocessing._encoders.base import Encoder, Options
from skmlp.preprocessing._encoders.summary import Summary
from skmlp.preprocessing._input.cells import NUMBER
from skmlp.preprocessing._input.reader import TableReader
from skmlp.preprocessing._moments import Moments
from skmlp.preprocessing._targets import read_targets

_FEWEST_VALUES = 40
_MOST_TARGETS = 8
# In standard errors. It is so large that chance, and any one fold's rows, have no say.
_LEAST_EVIDENCE = 5.0


@dataclass(eq=False)
class Codes(Encoder):
    """Has no outputs, and only hands columns to `Categories`. They stay numbers as well.

    A code's value tells of the target, and the next value does not: store 17 is no more like
    store 18 than like any other.
    """

    @classmethod
    def summarize(
        cls, summary: Summary, table: TableReader, weights: np.ndarray, y: Any, options: Options
    ) -> None:
        if y is None or summary.is_sparse or summary.may_be_codes is None:
            return
        wide = summary.moments.half_range >= _FEWEST_VALUES / 2
        numbers = np.flatnonzero(summary.may_be_codes & wide & (summary.kinds == NUMBER))
        columns = [c for c in numbers.tolist() if not np.nan_to_num(summary.sample[:, c] % 1).any()]
        if columns:
            targets = _targets(read_targets(y, table.n_rows, options.target_type).matrix, summary)
            summary.codes |= {c for c in columns if _is_code(summary.sample[:, c], targets)}

    @classmethod
    def merge(cls, merged: Summary, shards: Sequence[Summary]) -> None:
        merged.codes = set.intersection(*(shard.codes for shard in shards))

    @classmethod
    def fit(cls, summary: Summary, free: np.ndarray, options: Options) -> Self | None:
        return None


def _targets(matrix: Any, summary: Summary) -> np.ndarray:
    """The sampled rows' commonest classes or first outputs, standardized."""
    matrix = matrix[summary.sample_rows]
    if sparse.issparse(matrix):
        matrix = matrix[:, np.argsort(-matrix.sum(axis=0), kind="stable")[:_MOST_TARGETS]].toarray()
    moments = Moments.of(matrix := matrix[:, :_MOST_TARGETS], np.ones(len(matrix)))
    scale = np.where(moments.varies, moments.std, np.inf)
    return np.nan_to_num(matrix / scale - moments.mean / scale).clip(-4, 4)


def _is_code(x: np.ndarray, targets: np.ndarray) -> bool:
    """Split each value's rows in two. Compare how its halves agree with how neighbours do."""
    known = np.random.default_rng(0).permutation(np.flatnonzero(x == x))
    order = known[np.argsort(x[known], kind="stable")]
    _, values, sizes = np.unique(x[order], return_inverse=True, return_counts=True)
    repeated = np.flatnonzero(sizes >= 4)
    if len(repeated) < _FEWEST_VALUES:
        return False
    halves = 2 * values + np.arange(len(order)) % 2
    sums = np.column_stack([np.bincount(halves, t, 2 * len(sizes)) for t in targets[order].T])
    means = sums / np.bincount(halves, minlength=2 * len(sizes)).clip(1)[:, np.newaxis]
    a, b = (part - part.mean(axis=0) for part in (means[2 * repeated], means[2 * repeated + 1]))
    spread = np.sqrt(np.mean(a**2) * np.mean(b**2))
    alike = np.isclose(means[2 * repeated], means[2 * repeated + 1]).all(axis=1).mean()
    # Where a few rows share both a value and its target, they are copies of one row.
    if spread == 0 or (alike > 0.7 and np.median(sizes[repeated]) < 8):
        return False
    own, neighbours = np.mean(a * b), np.mean(a[1:] * b[:-1] + a[:-1] * b[1:]) / 2
    evidence = (own - neighbours) / spread * np.sqrt(len(repeated))
    return bool(evidence > _LEAST_EVIDENCE and own > 0.2 * spread and neighbours < 0.4 * own)
