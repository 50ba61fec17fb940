"""Whole numbers that behave like codes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Self

import numpy as np
from scipy import sparse

from skmlp.preprocessing._encoders.base import Encoder, Options
from skmlp.preprocessing._encoders.id_pairs import interacting_ids
from skmlp.preprocessing._encoders.summary import Summary
from skmlp.preprocessing._input.cells import NUMBER, TEXT
from skmlp.preprocessing._input.indexing import take_rows
from skmlp.preprocessing._input.reader import TableReader
from skmlp.preprocessing._moments import Moments
from skmlp.preprocessing._targets import read_targets

_FEWEST_VALUES = 40
_MOST_TARGETS = 8
# In standard errors. It is so large that chance, and any one fold's rows, cannot decide.
_LEAST_EVIDENCE = 5.0
# Pairs are sought among this many columns of each type, which have enough values and repeat them.
_MOST_PAIRED, _FEWEST_PAIRED_VALUES, _ROWS_PER_VALUE, _PAIRED_TARGETS = 6, 12, 6, 2


@dataclass(eq=False)
class Codes(Encoder):
    """Has no outputs, and only hands columns to `Categories`. They stay numbers as well.

    A code predicts the target, but neighbouring codes are unrelated: store 17 is no more like
    store 18 than like any other. It may do so alone, or only together with another column.
    """

    @classmethod
    def summarize(
        cls, summary: Summary, table: TableReader, weights: np.ndarray, y: Any, options: Options
    ) -> None:
        if y is None or summary.is_sparse or summary.may_be_codes is None:
            return
        spans = summary.moments.half_range
        numbers = (
            summary.may_be_codes & (summary.kinds == NUMBER) & (spans >= _FEWEST_PAIRED_VALUES / 2)
        )
        sample = summary.sample
        columns = [
            c for c in np.flatnonzero(numbers).tolist() if not np.nan_to_num(sample[:, c] % 1).any()
        ]
        if not columns:
            return
        targets = _targets(read_targets(y, table.n_rows, options.target_type).matrix, summary)
        wide = [c for c in columns if spans[c] >= _FEWEST_VALUES / 2]
        summary.codes |= {c for c in wide if _is_code(sample[:, c], targets)}
        summary.codes |= cls._paired(summary, table, columns, targets[:, :_PAIRED_TARGETS])

    @staticmethod
    def _paired(
        summary: Summary, table: TableReader, columns: list[int], targets: np.ndarray
    ) -> set[int]:
        """Those of some columns that are ids beside another one, which may also be a category."""
        whole = _possible_ids({c: summary.sample[:, c] for c in columns})
        ids = whole | (_possible_ids(_sampled_categories(summary, table)) if whole else {})
        found: set[int] = set()
        for pair in combinations(ids, 2):
            for target in targets.T if whole.keys() & pair else ():
                are_ids = interacting_ids(ids[pair[0]], ids[pair[1]], target)
                found.update(c for c, is_id in zip(pair, are_ids, strict=True) if is_id)
        return found & whole.keys()

    @classmethod
    def merge(cls, merged: Summary, shards: Sequence[Summary]) -> None:
        merged.codes = set.intersection(*(shard.codes for shard in shards))

    @classmethod
    def fit(cls, summary: Summary, free: np.ndarray, options: Options) -> Self | None:
        return None


def _sampled_categories(summary: Summary, table: TableReader) -> dict[int, np.ndarray]:
    """For each column of text or categories, a number for the cell of each sampled row."""
    columns = np.flatnonzero(summary.declared | (summary.kinds >= TEXT)).tolist()
    if not (columns := [column for column in columns if column not in table.parsers]):
        return {}
    sampled = TableReader(take_rows(table.source, summary.sample_rows), table.parsers)
    return {column: sampled.coded(slice(0, sampled.n_rows), column)[1] for column in columns}


def _possible_ids(columns: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
    """The ranks of the values, for the columns that have most values and still repeat them."""
    ranks = {column: np.unique(x, return_inverse=True)[1] for column, x in columns.items()}
    # A count that is mostly zero has many values, but is worth only a few equally common ones.
    sizes = {column: len(x) ** 2 / (np.bincount(x) ** 2).sum() for column, x in ranks.items()}
    fit = [
        c for c, n in sizes.items() if _FEWEST_PAIRED_VALUES <= n <= len(ranks[c]) / _ROWS_PER_VALUE
    ]
    return {c: ranks[c] for c in sorted(fit, key=lambda column: -sizes[column])[:_MOST_PAIRED]}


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
    # Where a few rows share both a value and its target, they are duplicate rows.
    if spread == 0 or (alike > 0.7 and np.median(sizes[repeated]) < 8):
        return False
    own, neighbours = np.mean(a * b), np.mean(a[1:] * b[:-1] + a[:-1] * b[1:]) / 2
    evidence = (own - neighbours) / spread * np.sqrt(len(repeated))
    return bool(evidence > _LEAST_EVIDENCE and own > 0.2 * spread and neighbours < 0.4 * own)
