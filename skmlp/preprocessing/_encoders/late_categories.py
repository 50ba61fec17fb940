"""Columns that are empty in a stream's first batch, and may prove to be categories."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skmlp._base.plain import saved_as
from skmlp._base.warn import warn
from skmlp.preprocessing._encoders.base import Chunk, Encoder, Options
from skmlp.preprocessing._encoders.counts import count_levels
from skmlp.preprocessing._encoders.levels import Levels, column_levels, table_levels, with_levels
from skmlp.preprocessing._encoders.summary import Summary
from skmlp.preprocessing._input.cells import MISSING, TEXT
from skmlp.preprocessing._input.reader import TableReader

_ROOM = 16


@saved_as("encoder.late_categories")
@dataclass(eq=False)
class LateCategories(Encoder):
    """One-hot outputs that wait for levels. `Numbers` keeps the columns, in case numbers come."""

    categories: list[Levels]
    declared: list[bool]  # whether cells of any kind are levels, and not only text

    @classmethod
    def fit(cls, summary: Summary, free: np.ndarray, options: Options) -> Self | None:
        empty = free[summary.kinds[free] == MISSING]
        if not options.streamed or summary.is_sparse or len(empty) == 0:
            return None
        categories: list[Levels] = [
            {"column": column, "kinds": MISSING, "levels": {}, "aliases": {}, "cases": {}}
            for column in empty.tolist()
        ]
        suffixes = [f"_unused{k}" for k in range(_ROOM)] * len(empty)
        declared = summary.declared[empty].tolist()
        return cls(free[:0], empty.repeat(_ROOM), suffixes, categories, declared)

    def waiting(self) -> list[int]:
        """The columns that may yet prove to be of any kind."""
        pairs = zip(self.categories, self.declared, strict=True)
        return [c["column"] for c, is_declared in pairs if not (is_declared or c["kinds"])]

    def kinds_read(self) -> dict[int, str]:
        return {c["column"]: "category" for c in self.categories if c["levels"]}

    def transform(self, rows: Chunk, out: np.ndarray) -> None:
        for k, category in enumerate(self.categories):
            if category["levels"]:
                levels = column_levels(category, rows.table, rows.span)
                out[levels > 0, k * _ROOM + levels[levels > 0] - 1] = 1

    def derivative(self, rows: Chunk, out: np.ndarray) -> None:
        out[:, np.isin(self.sources, list(self.kinds_read()))] = np.nan

    def updated(self, table: TableReader, weights: np.ndarray) -> Self:
        pairs = zip(self.categories, self.declared, strict=True)
        new = replace(self, categories=[_grown(*pair, table, weights) for pair in pairs])
        new.suffixes = list(self.suffixes)
        for k, category in enumerate(new.categories):
            for name, level in category["levels"].items():
                new.suffixes[k * _ROOM + level - 1] = f"_{name}"
        return new


def _grown(category: Levels, is_declared: bool, table: TableReader, weights: np.ndarray) -> Levels:
    """Give the batch's commonest new levels the outputs that are left."""
    column, n_known = category["column"], len(category["levels"])
    if n_known:
        weights = weights * (table_levels(category, table) == 0)
    elif not (is_declared or table.numbers(slice(0, table.n_rows), np.array([column]))[1] & TEXT):
        return category
    counts = count_levels(table, column, weights, None)
    fewest_rows = 1 if n_known + len(counts.levels) <= _ROOM else 2
    order = np.argsort(-counts.rows, kind="stable")
    names = [counts.levels[k] for k in order if counts.levels[k] and counts.rows[k] >= fewest_rows]
    if n_known + len(counts.levels) - ("" in counts.levels) > _ROOM:
        problem = f"was empty in the first batch, which left room for only {_ROOM} levels."
        advice = "Others count as missing. Start with a batch that fills it."
        warn(f"{table.error(column, problem)} {advice}")
    added = dict(zip(names, range(n_known + 1, _ROOM + 1), strict=False))
    return with_levels(category | {"kinds": category["kinds"] | counts.kinds}, added)
