"""Count the levels of a categorical column, in a form that merges across shards."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skmlp.preprocessing._input.cells import UnreadableCell, level_name, spellings
from skmlp.preprocessing._input.reader import TableReader
from skmlp.preprocessing._targets import Targets

# Levels that first appear after this many are not counted, which bounds the cost of an ID column.
_MOST_LEVELS = 1_000_000


class Counts(NamedTuple):
    """One entry, or row, per level. The level "" stands for missing cells."""

    kinds: int
    levels: list[str]
    rows: np.ndarray
    weight: np.ndarray
    target_means: Any  # sparse, with a column per class or output; or None


def level_means(codes: np.ndarray, weights: np.ndarray, totals: np.ndarray, values: Any) -> Any:
    """Average the rows of `values` by level. Means, unlike sums, cannot overflow."""
    shares = weights / np.where(totals > 0, totals, 1)[codes]
    shape = len(totals), len(codes)
    by_level = sparse.csc_array((shares, codes, np.arange(len(codes) + 1)), shape=shape)
    return sparse.csr_array(by_level @ values)


def count_levels(
    table: TableReader, column: int, weights: np.ndarray, targets: Targets | None
) -> Counts:
    kinds = 0
    index: dict[str, int] = {}
    codes = np.empty(table.n_rows, np.int32)
    for rows in table.chunks(1):
        cells, local_codes = table.coded(rows, column)
        kinds |= sum({kind for kind, _ in cells})
        try:
            names = [level_name(cell) for cell in cells]
        except UnreadableCell as problem:
            raise table.error(column, problem) from None
        if len(index) < _MOST_LEVELS:
            found = [index.setdefault(name, len(index)) for name in names]
        else:
            found = [index.get(name, len(index)) for name in names]
        codes[rows] = np.array(found)[local_codes]
    n_slots = len(index) + 1  # the last takes the levels that were not counted
    n_rows = np.bincount(codes[weights > 0], minlength=n_slots)
    kept = np.flatnonzero(n_rows[:-1])
    weight = np.bincount(codes, weights, minlength=n_slots)
    means = None if targets is None else level_means(codes, weights, weight, targets.matrix)[kept]
    levels = list(index)
    return Counts(kinds, [levels[i] for i in kept.tolist()], n_rows[kept], weight[kept], means)


def merge_counts(parts: Sequence[Counts]) -> Counts:
    """Add up counts whose target means have the same columns. Levels come out sorted."""
    levels = sorted({level for part in parts for level in part.levels})
    index = {level: i for i, level in enumerate(levels)}
    codes = np.array([index[level] for part in parts for level in part.levels], np.intp)
    weights = np.concatenate([part.weight for part in parts])
    weight = np.bincount(codes, weights)
    means = None
    if all(part.target_means is not None for part in parts):
        stacked = sparse.vstack([part.target_means for part in parts])
        means = level_means(codes, weights, weight, stacked)
    kinds = int(np.bitwise_or.reduce([part.kinds for part in parts]))
    rows = np.bincount(codes, np.concatenate([part.rows for part in parts]))
    return Counts(kinds, levels, rows, weight, means)


def merge_spellings(counts: Counts) -> Counts:
    """Make one level of those that spell the same value. It takes the first one's name."""
    first: dict[str, str] = {}
    names = [first.setdefault((*spellings(name), name)[0], name) for name in counts.levels]
    return counts if len(first) == len(names) else merge_counts([counts._replace(levels=names)])
