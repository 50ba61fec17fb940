"""Categories: one-hot columns and, where levels are many, frequency and target encoding."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypedDict

import numpy as np

from skmlp._base.plain import saved_as
from skmlp._base.warn import warn
from skmlp.preprocessing._encoders.base import Chunk, Encoder, Options
from skmlp.preprocessing._encoders.counts import Counts
from skmlp.preprocessing._encoders.levels import (
    HARDLY_ANY,
    Levels,
    admit_numbers,
    column_levels,
    distinct_levels,
    find_level,
    other_cases,
    table_levels,
    warn_if_unmatched,
    with_levels,
)
from skmlp.preprocessing._encoders.new_levels import Waiting, recurring_levels
from skmlp.preprocessing._encoders.summary import Summary, add_counts, merge_categories
from skmlp.preprocessing._encoders.target_means import (
    TargetMeans,
    cross_fitted_means,
    fit_target_means,
    significant_directions,
)
from skmlp.preprocessing._formulas import smooth_clip
from skmlp.preprocessing._input.cells import UnreadableCell, read_cell
from skmlp.preprocessing._input.column_names import column_label
from skmlp.preprocessing._input.reader import TableReader

_FEW_LEVELS = 16
# So few rows are an example, whose reader expects to see every level.
_EXAMPLE_ROWS = 16
# Above this many levels, target encoding gives at once what one-hot columns take long to learn.
_ONLY_ONE_HOT = 8
# In a wide column, a level needs this many rows and this share of them for a column of its own.
_COMMON_ROWS, _COMMON_SHARE = 5, 0.002
# A column is an identifier if this share of its cells occur nowhere else.
_IDENTIFIER_SHARE = 0.95


class Wide(TypedDict):
    """The extra outputs of a column with many levels: its frequency and target encoding."""

    first_output: int
    values: np.ndarray  # (n_levels + 1, n_extras), the finished outputs for each level
    target_means: TargetMeans | None


class Category(Levels):
    """One categorical input column."""

    first_level: int  # where its n_levels + 1 entries start in `hot_output` and `hot_value`
    wide: Wide | None
    spare: list[int]  # one-hot outputs that wait for the new levels of a stream


@saved_as("encoder.categories")
@dataclass(eq=False)
class Categories(Encoder):
    """Column after column: one-hot outputs, then a `Wide` column's extras.

    For a cell of level r, with g = first_level + r, `hot_value[g]` goes to the output
    `hot_output[g]`, unless it is 0.
    """

    categories: list[Category]
    hot_output: np.ndarray
    hot_value: np.ndarray
    clip: float | None
    waiting: dict[int, Waiting] = field(default_factory=dict)  # in a stream, by input column

    _distinct_levels = staticmethod(distinct_levels)
    #: Among many levels, target encoding says more than one-hot columns that are seldom 1.
    _ONE_HOT_DIVISOR = 4
    _directions = staticmethod(significant_directions)
    #: An unknown level counts as the rarest. Below that, a network would have to extrapolate.
    _unknown_size = staticmethod(lambda log_sizes: log_sizes.min())

    @classmethod
    def summarize(
        cls, summary: Summary, table: TableReader, weights: np.ndarray, y: Any, options: Options
    ) -> None:
        add_counts(summary, table, weights, y, options.target_type)

    @classmethod
    def merge(cls, merged: Summary, shards: Sequence[Summary]) -> None:
        if any(shard.counts for shard in shards):
            merge_categories(merged, shards)

    @classmethod
    def fit(cls, summary: Summary, free: np.ndarray, options: Options) -> Self | None:
        columns = free[np.isin(free, list(summary.counts))]
        encoder = cls(columns, free[:0], [], [], free[:0], np.zeros(0), options.clip)
        for column in columns.tolist():
            summary.counts[column] = cls._distinct_levels(summary.counts[column])
            encoder._add_column(summary, column, options)
        return encoder if len(columns) else None

    def kinds_read(self) -> dict[int, str]:
        return dict.fromkeys(self.columns.tolist(), "category")

    def read(self, rows: Chunk) -> None:
        rows.levels = self._read(rows.table, rows.span)

    def transform(self, rows: Chunk, out: np.ndarray) -> None:
        self.write(rows.levels, out)

    def write(self, levels: np.ndarray, out: np.ndarray) -> None:
        """Write the outputs for some `Chunk.levels` into a block of zeros."""
        values = self.hot_value[levels]
        hot = values.nonzero()
        out[hot[1], self.hot_output[levels[hot]]] = values[hot]
        for k, category in enumerate(self.categories):
            if (wide := category["wide"]) is not None:
                extras = wide["values"][levels[k] - category["first_level"]]
                out[:, wide["first_output"] :][:, : extras.shape[1]] = extras

    def transform_training(
        self,
        table: TableReader,
        out: np.ndarray,
        y: Any,
        weights: np.ndarray,
        seed: int,
    ) -> None:
        for category in self.categories:
            wide = category["wide"]
            if wide and wide["target_means"]:
                levels = table_levels(category, table)
                means = cross_fitted_means(wide["target_means"], levels, y, weights, seed)
                first = wide["first_output"] + 1
                out[:, first : first + means.shape[1]] = smooth_clip(means, self.clip)

    def updated(self, table: TableReader, weights: np.ndarray) -> Self:
        """Give the commonest new levels the spare outputs."""
        new = replace(self, categories=[], suffixes=list(self.suffixes), waiting=dict(self.waiting))
        for category in self.categories:
            start, known = category["first_level"], category["levels"]
            category = category | {"first_level": start + len(new.hot_value) - len(self.hot_value)}
            column = category["column"]
            fresh, waiting = recurring_levels(
                category, self.waiting.get(column, {}), table, weights
            )
            if waiting or column in self.waiting:
                new.waiting[column] = waiting
            if len(fresh) > len(category["spare"]) and not category["wide"]:
                problem = "has more new levels than the first batch left room for."
                advice = "They count as unknown. Start with a batch that holds more of them."
                warn(f"{table.error(column, problem)} {advice}")
            if places := dict(zip(category["spare"], fresh, strict=False)):
                end = category["first_level"] + len(known) + 1
                new.hot_output = np.insert(new.hot_output, end, list(places))
                new.hot_value = np.insert(new.hot_value, end, np.ones(len(places)))
                for output, name in places.items():
                    new.suffixes[output] = f"_{name or 'missing'}"
                added = {name: level for level, name in enumerate(places.values(), len(known) + 1)}
                category = with_levels(category, added)
                category["spare"] = category["spare"][len(places) :]
                if wide := category["wide"]:  # Their extras stay those of an unknown level.
                    values = np.vstack([wide["values"], wide["values"][[0] * len(places)]])
                    category["wide"] = wide | {"values": values, "target_means": None}
            new.categories.append(category)
        return new if len(new.hot_value) > len(self.hot_value) or new.waiting else self

    def compact(self) -> Self:
        return replace(self, waiting={}) if self.waiting else self

    def review(self, rows: Chunk) -> None:
        for category, levels in zip(self.categories, rows.levels.tolist(), strict=True):
            first = category["first_level"]
            unknown, missing = first, first + category["levels"].get("", 0)
            n_unknown = levels.count(unknown)
            n_present = len(levels) - (missing != unknown and levels.count(missing))
            if n_unknown and n_unknown >= (1 - HARDLY_ANY) * n_present:
                warn_if_unmatched(category, rows.table)

    def _read(self, table: TableReader, span: slice) -> np.ndarray:
        categories, few_rows = self.categories, table.few_rows
        if few_rows is None:
            return np.array([c["first_level"] + column_levels(c, table, span) for c in categories])
        levels = []
        try:
            for category in categories:
                for row in few_rows:
                    cell = read_cell(row[category["column"]])
                    levels.append(category["first_level"] + find_level(category, cell))
        except UnreadableCell as problem:
            raise table.error(category["column"], problem) from None
        return np.array(levels).reshape(len(categories), -1)

    def _add_outputs(self, column: int, suffixes: list[str]) -> int:
        """Append outputs that come from one column, and return the index of the first."""
        first = len(self.sources)
        self.sources = np.append(self.sources, np.full(len(suffixes), column))
        self.suffixes += suffixes
        return first

    def _add_column(self, summary: Summary, column: int, options: Options) -> None:
        counts, max_categories = summary.counts[column], options.max_categories
        if is_identifier(counts) and column not in summary.codes and not may_recur(counts, options):
            _warn_of_ignored(summary, column)
        is_wide = len(counts.levels) > max_categories
        has_extras = is_wide or len(counts.levels) > _ONLY_ONE_HOT
        kept, hot = self._chosen_levels(summary, counts, options)
        names = [counts.levels[i] for i in kept.tolist()]

        hot_output, hot_value = np.zeros(len(kept) + 1, np.intp), np.zeros(len(kept) + 1)
        suffixes = [f"_{names[i] or 'missing'}" for i in hot]
        if len(counts.levels) == len(hot) == 2:
            hot_output[1:], hot_value[1:] = self._add_outputs(column, suffixes[1:]), [-1, 1]
        else:
            hot_output[hot + 1] = self._add_outputs(column, suffixes) + np.arange(len(hot))
            hot_value[hot + 1] = 1
        spare: list[int] = []
        if options.streamed:
            # The share of rows whose level occurs once estimates that of rows with a new one.
            expects_many = 10 * np.count_nonzero(counts.rows == 1) > counts.rows.sum()
            n_spare = min(max(len(hot), _FEW_LEVELS), max_categories)
            n_spare = max_categories if expects_many else n_spare
            first = self._add_outputs(column, [f"_unused{k}" for k in range(n_spare)])
            spare += range(first, first + n_spare)
        category: Category = {
            "column": column,
            "kinds": counts.kinds,
            "levels": {name: i for i, name in enumerate(names, 1)},
            "aliases": {},
            "spare": spare,
            "first_level": len(self.hot_value),
            "wide": None,
        }
        if has_extras and any(names):
            category["wide"] = self._wide(summary, column, kept, options.streamed)
        category["is_open"] = bool(2 * np.count_nonzero(counts.rows == 1) > counts.rows.sum() > 16)
        category["cases"] = other_cases(category["levels"], counts.levels)
        admit_numbers(category, is_wide)
        self.categories.append(category)
        self.hot_output = np.append(self.hot_output, hot_output)
        self.hot_value = np.append(self.hot_value, hot_value)

    def _chosen_levels(
        self, summary: Summary, counts: Counts, options: Options
    ) -> tuple[np.ndarray, np.ndarray]:
        """The levels to keep, and the places among those of the ones that get a one-hot column.

        A level of one row could only be memorized, and would give that row away.
        """
        is_example = summary.n_rows <= _EXAMPLE_ROWS and not options.is_shipped
        kept = np.flatnonzero(counts.rows > (0 if is_example else 1))
        return kept, self._hot_levels(counts, kept, options)

    def _hot_levels(self, counts: Counts, kept: np.ndarray, options: Options) -> np.ndarray:
        n_levels, rows, weight = len(counts.levels), counts.rows[kept], counts.weight[kept]
        if n_levels <= options.max_categories:
            return np.arange(len(kept) if n_levels > 1 else 0)
        has_means = counts.target_means is not None and not options.streamed
        most = options.max_categories // (self._ONE_HOT_DIVISOR if has_means else 1)
        common = np.flatnonzero(rows >= max(_COMMON_ROWS, _COMMON_SHARE * counts.rows.sum()))
        # Rounding lets ties fall the same way in any unit of weight.
        shares = np.round(weight[common] / weight.sum(), 12)
        return np.sort(common[np.argsort(-shares, kind="stable")[:most]])

    def _sizes(self, summary: Summary, counts: Counts) -> tuple[np.ndarray, np.ndarray]:
        """Each level's size and weight. Rows count alike, as weights may depend on the target."""
        return counts.rows, counts.rows

    def _wide(self, summary: Summary, column: int, kept: np.ndarray, streamed: bool) -> Wide:
        counts = summary.counts[column]
        sizes, weights = self._sizes(summary, counts)
        sizes = np.log(np.maximum(sizes, 1))
        mean = np.average(sizes, weights=weights)
        std = np.sqrt(np.average((sizes - mean) ** 2, weights=weights))
        # Counts that hardly differ are noise, and should stay small.
        sizes = np.append(self._unknown_size(sizes), sizes[kept])
        values = (sizes[:, np.newaxis] - mean) / max(std, 1)
        # A stream's next epoch would bring the rows whose targets are in the means.
        means = None if streamed else fit_target_means(counts, kept, summary, self._directions)
        if means is not None:
            values = np.hstack(
                [values, means["sums"] / (means["weight"] + means["smoothing"])[:, None]]
            )
        suffixes = ["_frequency", *(f"_target{k}" for k in range(values.shape[1] - 1))]
        return {
            "first_output": self._add_outputs(column, suffixes),
            "values": smooth_clip(values, self.clip),
            "target_means": means,
        }


def is_identifier(counts: Counts) -> bool:
    """Whether nearly every cell of a column occurs nowhere else."""
    known = counts.rows[np.array([level != "" for level in counts.levels], bool)]
    return len(known) > _FEW_LEVELS and (known == 1).sum() >= _IDENTIFIER_SHARE * known.sum()


def may_recur(counts: Counts, options: Options) -> bool:
    """Whether this is a stream's first batch, with too few levels to show that none repeats."""
    return options.streamed and len(counts.levels) <= options.max_categories


def _warn_of_ignored(summary: Summary, column: int) -> None:
    levels, name = (
        summary.counts[column].levels,
        "" if summary.names is None else summary.names[column],
    )
    example = levels[len(levels) // 2]
    if any(mark in name and mark in example for mark in ";,\t|"):
        advice = "Check the file's separator."
    elif example.count(" ") > 2:
        advice = "If it is free text, the estimators' text_features or a vectorizer can read it."
    else:
        advice = "If it is an identifier, leave it out; if not, convert it to numbers or dates."
    warn(
        f"{column_label(summary.names, column)} never repeats a value, or hardly ever, so it is "
        f"ignored. It holds {example[:64]!r}. {advice}"
    )
