"""All that fitting needs to know of some rows. Summaries of shards merge into one of the table."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from skmlp.preprocessing._encoders.counts import Counts, count_levels, merge_counts
from skmlp.preprocessing._input.cells import MISSING, TEXT, describe_kinds
from skmlp.preprocessing._input.column_names import column_label, column_names, other_labels
from skmlp.preprocessing._input.parsers import CellParser, joint_parser, plain_parser
from skmlp.preprocessing._input.reader import TableReader
from skmlp.preprocessing._moments import Moments
from skmlp.preprocessing._sparse import read_sparse, sparse_moments
from skmlp.preprocessing._targets import read_targets, target_moments


class Header(NamedTuple):
    """The columns and the container of a table as it was given."""

    n_columns: int
    names: np.ndarray | None
    labels: list[str] | None  # where a frame's are not strings
    is_sparse: bool

    @classmethod
    def of(cls, table: TableReader) -> Self:
        X = table.source
        return cls(table.n_columns, column_names(X), other_labels(X), sparse.issparse(X))


@dataclass
class Summary:
    """Statistics of the rows of positive weight. Arrays have one entry per input column."""

    names: np.ndarray | None
    is_sparse: bool
    n_rows: int
    weight: float
    kinds: np.ndarray  # of the cells read as numbers; see cells.py
    declared: np.ndarray  # categorical by dtype or by `categorical_features`
    has_missing: np.ndarray
    moments: Moments
    sample: np.ndarray  # some rows as numbers, for quantiles
    sample_weights: np.ndarray
    sample_rows: np.ndarray  # their places in the shard, until shards are merged or thinned
    header: Header  # of X, of which a `Layout` may have made another table
    # For categorical columns, and for empty ones, which another shard may find categorical.
    counts: dict[int, Counts] = field(default_factory=dict)
    parsers: dict[int, CellParser] = field(default_factory=dict)
    vectors: dict[int, Moments] = field(default_factory=dict)
    texts: np.ndarray | None = None  # by `text_features`; None if their content is to decide
    in_bags: set[int] = field(default_factory=set)  # the columns that were taken for text or tags
    may_be_codes: np.ndarray | None = None
    codes: set[int] = field(default_factory=set)  # numbers that are taken for categories too
    classes: np.ndarray | None = None
    target_moments: Moments | None = None
    tail_gains: dict[int, float] = field(default_factory=dict)  # of `Tails`, times `weight`
    log_moments: Moments | None = None  # of `SparseNumbers`


def sample_size(n_columns: int) -> int:
    """Return how many rows serve for quantiles: 100,000, or fewer where that would be 160 MB."""
    return int(np.clip(20_000_000 // n_columns, 4_000, 100_000))


def _draw(n_rows: int, size: int, seed: int) -> np.ndarray:
    if size >= n_rows:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(seed).choice(n_rows, size, replace=False))


def summarize_numbers(
    table: TableReader, weights: np.ndarray, declared: np.ndarray, n_sampled: int, seed: int
) -> Summary:
    """Summarize the columns that are not declared categorical, in one pass."""
    n_columns, n_rows = table.n_columns, int(np.count_nonzero(weights))
    is_sparse = sparse.issparse(table.source)
    drawn = _draw(n_rows, 0 if is_sparse else n_sampled, seed)
    summary = Summary(
        names=column_names(table.source),
        is_sparse=is_sparse,
        header=Header.of(table),
        n_rows=n_rows,
        weight=float(weights.sum()),
        kinds=np.zeros(n_columns, np.intp),
        declared=declared,
        has_missing=np.zeros(n_columns, bool),
        moments=Moments.empty(n_columns),
        sample=np.empty((len(drawn), n_columns), order="F"),
        sample_weights=np.empty(len(drawn)),
        sample_rows=drawn if n_rows == len(weights) else np.flatnonzero(weights)[drawn],
    )
    if is_sparse:
        matrix = read_sparse(table)
        summary.moments = sparse_moments(matrix, weights)
        summary.has_missing[matrix.indices[np.isnan(matrix.data)]] = True
        return summary
    n_passed = 0
    for rows in table.chunks(n_columns):
        columns = np.flatnonzero(~declared & (summary.kinds < TEXT))
        values, kinds = table.numbers(rows, columns)
        summary.kinds[columns] |= kinds
        if len(columns) < n_columns:
            values, known = np.full((len(values), n_columns), np.nan, order="F"), values
            values[:, columns] = known
        part_weights = weights[rows]
        if not part_weights.all():
            values, part_weights = values[part_weights > 0], part_weights[part_weights > 0]
        summary.has_missing |= np.isnan(values).any(axis=0)
        summary.moments = summary.moments.merge(Moments.of(values, part_weights))
        slots = slice(*np.searchsorted(drawn, [n_passed, n_passed + len(values)]))
        summary.sample[slots] = values[drawn[slots] - n_passed]
        summary.sample_weights[slots] = part_weights[drawn[slots] - n_passed]
        n_passed += len(values)
    return summary


def _is_categorical(summary: Summary) -> np.ndarray:
    chosen = summary.declared | (summary.kinds >= TEXT)
    chosen[list(summary.codes)] = True
    return chosen


def add_counts(
    summary: Summary, table: TableReader, weights: np.ndarray, y: Any, target_type: str
) -> None:
    """Count the levels of every column that is, or may prove to be, categorical."""
    columns = np.flatnonzero(_is_categorical(summary) | (summary.kinds == 0))
    if summary.is_sparse or summary.n_rows == 0 or len(columns) == 0:
        return
    targets = None if y is None else read_targets(y, table.n_rows, target_type)
    if targets is not None:
        summary.classes = targets.classes
        summary.target_moments = target_moments(targets, weights)
    for column in columns.tolist():
        summary.counts[column] = count_levels(table, column, weights, targets)


def merge_summaries(shards: Sequence[Summary], seed: int) -> Summary:
    """Merge the statistics of numbers, and leave the rest to the encoders."""
    shards = [shard for shard in shards if shard.n_rows]
    if not shards:
        raise ValueError("There is no row to fit: X is empty, or every sample weight is zero.")
    first = shards[0]
    for shard in shards[1:]:
        own, other = shard.header, first.header
        same_names = np.array_equal(np.asarray(own.names), np.asarray(other.names))
        if own.n_columns != other.n_columns or own.labels != other.labels or not same_names:
            raise ValueError("All shards must have the same columns, in the same order.")
        if shard.is_sparse != first.is_sparse:
            raise ValueError("Either all shards or none must be sparse.")
    sample, sample_weights = _merge_samples(shards, seed)
    return replace(
        first,
        n_rows=sum(shard.n_rows for shard in shards),
        weight=sum(shard.weight for shard in shards),
        kinds=reduce(np.bitwise_or, [shard.kinds for shard in shards]),
        declared=reduce(np.logical_or, [shard.declared for shard in shards]),
        has_missing=reduce(np.logical_or, [shard.has_missing for shard in shards]),
        moments=reduce(Moments.merge, [shard.moments for shard in shards]),
        sample=sample,
        sample_weights=sample_weights,
        counts={},
    )


def _merge_samples(shards: Sequence[Summary], seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Thin the shards' samples, so that every row of the table is as likely to be in the result."""
    if len(shards) == 1:
        return shards[0].sample, shards[0].sample_weights
    rate = sample_size(len(shards[0].kinds)) / sum(shard.n_rows for shard in shards)
    drawn = [(s, _draw(len(s.sample), int(rate * s.n_rows), seed)) for s in shards]
    return (
        np.concatenate([shard.sample[rows] for shard, rows in drawn]),
        np.concatenate([shard.sample_weights[rows] for shard, rows in drawn]),
    )


def merge_categories(merged: Summary, shards: Sequence[Summary]) -> None:
    """Give the merged summary the counts of just the categorical columns."""
    labels = [shard.classes for shard in shards if shard.classes is not None]
    moments = [shard.target_moments for shard in shards if shard.target_moments is not None]
    if labels and moments:
        raise ValueError("The shards' targets are of different types. Set target_type.")
    merged.classes = np.unique(np.concatenate(labels)) if labels else None
    merged.target_moments = reduce(Moments.merge, moments) if moments else None
    for column in np.flatnonzero(_is_categorical(merged)).tolist():
        parts = []
        for shard in shards:
            if column not in shard.counts:
                raise ValueError(
                    f"{column_label(merged.names, column)} is categorical in one shard, but holds "
                    f"{describe_kinds(shard.kinds[column])} in another. Give it one dtype "
                    "everywhere, or name it in categorical_features."
                )
            parts.append(_on_classes(shard.counts[column], shard.classes, merged.classes))
        counts = merge_counts(parts)
        if column not in merged.codes:
            merged.kinds[column] = counts.kinds
        if counts.kinds != MISSING:
            merged.counts[column] = counts


def _on_classes(counts: Counts, own: np.ndarray | None, classes: np.ndarray | None) -> Counts:
    """Give a shard's target means a column for every class of the table."""
    if own is None or classes is None:
        return counts
    means = counts.target_means
    parts = means.data, np.searchsorted(classes, own)[means.indices], means.indptr
    return counts._replace(target_means=sparse.csr_array(parts, (means.shape[0], len(classes))))


def merge_parsers(shards: Sequence[Summary]) -> dict[int, CellParser]:
    """Shards must agree, except where one's column is empty, or typed where others hold text."""
    parsers = {}
    for column in sorted({column for shard in shards for column in shard.parsers}):
        own = [shard.parsers[column] for shard in shards if column in shard.parsers]
        others = [shard.kinds[column] for shard in shards if column not in shard.parsers]
        parser = joint_parser(own)
        if parser is None or any(k and type(plain_parser(k)) is not type(parser) for k in others):
            raise ValueError(
                f"{column_label(shards[0].names, column)} is read in different ways in different "
                "shards. Convert it to one dtype, or name it in categorical_features."
            )
        parsers[column] = parser
    return parsers
