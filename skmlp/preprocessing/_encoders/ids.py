"""Ids: categories of many levels, each of which gets a token."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import sparse

from skmlp._base.plain import saved_as
from skmlp._network.inputs import Field
from skmlp.preprocessing._encoders.base import Chunk, Encoder, Options
from skmlp.preprocessing._encoders.levels import (
    Levels,
    admit_numbers,
    column_levels,
    other_cases,
    with_levels,
)
from skmlp.preprocessing._encoders.new_levels import Waiting, recurring_levels
from skmlp.preprocessing._encoders.summary import Summary
from skmlp.preprocessing._input.reader import TableReader

# A rarer level is left "unknown", so that the networks learn what that means.
_FEWEST_ROWS = 3
_PRIOR_ROWS = 10
_STREAMED_IDS = 2**16


@saved_as("encoder.ids")
@dataclass(eq=False)
class Ids(Encoder):
    """Level k is token k − 1, and an unknown one is an empty bag. They stay categories too."""

    ids: list[Levels]
    sizes: list[int]  # of the fields, which in a stream have room for more levels
    values: list[np.ndarray]  # of each token
    waiting: dict[int, Waiting] = field(default_factory=dict)  # in a stream, by input column

    @classmethod
    def fit(cls, summary: Summary, free: np.ndarray, options: Options) -> Self | None:
        encoder = cls(free[:0], free[:0], [], [], [], [])
        for column, counts in summary.counts.items() if options.tokens else ():
            if column in summary.in_bags:
                continue
            kept = np.flatnonzero(counts.rows >= (1 if options.streamed else _FEWEST_ROWS))
            names = [counts.levels[k] for k in kept.tolist() if counts.levels[k]]
            if len(names) > options.max_categories and counts.rows.sum() > 1.1 * len(counts.rows):
                n_rows = counts.rows[kept[len(kept) - len(names) :]]
                recurring = (name for name, n in zip(names, n_rows, strict=True) if n > 1)
                levels = {name: level for level, name in enumerate(recurring, 1)}
                ids: Levels = {
                    "column": column,
                    "kinds": counts.kinds,
                    "levels": levels,
                    "aliases": {},
                    "cases": other_cases(levels, counts.levels),
                }
                admit_numbers(ids, is_wide=True)
                encoder.ids.append(ids)
                encoder.sizes.append(
                    max(4 * len(names), _STREAMED_IDS) if options.streamed else len(names)
                )
                values = np.ones(encoder.sizes[-1]) if options.streamed else _shrunk(n_rows)
                encoder.values.append(values)
        return encoder if encoder.ids else None

    def fields(self) -> list[tuple[int, Field]]:
        return [
            (ids["column"], Field("id", n)) for ids, n in zip(self.ids, self.sizes, strict=True)
        ]

    def transform(self, rows: Chunk, out: np.ndarray) -> None:
        for ids, values in zip(self.ids, self.values, strict=True):
            levels = column_levels(ids, rows.table, rows.span)
            tokens, ends = levels[levels > 0] - 1, np.append(0, np.cumsum(levels > 0))
            rows.bags.append(
                sparse.csr_matrix((values[tokens], tokens, ends), (len(levels), len(values)))
            )

    def updated(self, table: TableReader, weights: np.ndarray) -> Self:
        """Give new levels the tokens that are still free."""
        grown, waiting = [], {}
        for ids, size in zip(self.ids, self.sizes, strict=True):
            known, column = ids["levels"], ids["column"]
            names, waiting[column] = recurring_levels(
                ids, self.waiting.get(column, {}), table, weights
            )
            added = dict(zip(filter(None, names), range(len(known) + 1, size + 1), strict=False))
            grown.append(with_levels(ids, added) if added else ids)
        return replace(self, ids=grown, waiting=waiting)

    def compact(self) -> Self:
        return replace(self, waiting={}) if self.waiting else self

    def only(self, kept: np.ndarray) -> Self:
        """Return an encoder with some of the tokens, given as a mask over all fields."""
        new = replace(self, ids=[], sizes=[], values=[])
        masks = np.split(kept, np.cumsum(self.sizes)[:-1])
        for ids, values, mask in zip(self.ids, self.values, masks, strict=True):
            if mask.any():
                names = [name for name, level in ids["levels"].items() if mask[level - 1]]
                levels = {name: level for level, name in enumerate(names, 1)}
                new.ids.append(ids | {"levels": levels, "aliases": {}})
                if "cases" in ids:
                    new.ids[-1]["cases"] = other_cases(levels, ids["levels"])
                new.sizes.append(len(names))
                new.values.append(values[mask])
                admit_numbers(new.ids[-1], is_wide=True)
        return new


def _shrunk(n_rows: np.ndarray) -> np.ndarray:
    """A smaller value needs larger weights, so their penalty weighs more on an id of few rows."""
    return np.sqrt(n_rows / (n_rows + _PRIOR_ROWS))
