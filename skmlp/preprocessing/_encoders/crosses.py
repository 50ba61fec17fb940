"""Repeated numbers as categories, and pairs and triples of categories."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from skmlp._base.plain import saved_as
from skmlp.preprocessing._encoders.base import Chunk
from skmlp.preprocessing._encoders.generated import Generated


def as_level(values: np.ndarray) -> np.ndarray:
    """Round fractions to float32, so that 0.1 is one level in either precision. NaN is infinity."""
    with np.errstate(over="ignore"):
        return np.fmin(np.where(np.floor(values) == values, values, values.astype("f4")), np.inf)


def find(known: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return each value's place among the sorted `known` ones, from 1, or 0 if it is not there."""
    places = known.searchsorted(values, "right")
    places *= known[places - 1] == values
    return places


class _Lookup(NamedTuple):
    parts: list[dict[str, Any]]  # the distinct ones
    which: np.ndarray  # (3, n_features), indices into those
    strides: np.ndarray  # (3, n_features, 1), 0 where a feature has fewer parts
    starts: np.ndarray  # (n_features, 1), which keep the features' keys apart
    keys: np.ndarray
    values: np.ndarray  # (1 + n_keys, n_outputs of a feature)


@saved_as("encoder.crosses")
@dataclass(eq=False)
class Crosses(Generated):
    """The frequency and the target encoding of the cell that a row's levels name together.

    Each of a feature's `parts` gives a code below its `size`: for a category, the row `at` of
    `Chunk.levels` less `first`; for a number, the place of the column `at` of `Chunk.numbers` among
    its `numbers`. The codes are the digits of a key. Its place among `keys` is a row of `values`,
    and an unknown key gives zeros. Further training needs the frequency's `unit`, and the classes
    or outputs that are the `targets`.
    """

    @cached_property
    def _lookup(self) -> _Lookup:
        parts = {c: p for f in self.features for c, p in zip(f["parents"], f["parts"], strict=True)}
        which, strides = np.zeros((2, 3, len(self.features)), np.int64)
        starts = [0]
        for k, feature in enumerate(self.features):
            sizes = [part["size"] for part in feature["parts"]]
            for digit, column in enumerate(feature["parents"]):
                which[digit, k] = list(parts).index(column)
                strides[digit, k] = math.prod(sizes[digit + 1 :])
            starts.append(starts[-1] + math.prod(sizes))
        keys = np.hstack([f["keys"] + s for f, s in zip(self.features, starts, strict=False)])
        values = [feature["values"] for feature in self.features]
        table = np.vstack([np.zeros_like(values[0][:1]), *values])
        first = np.array(starts[:-1], np.int64)[:, None]
        return _Lookup(list(parts.values()), which, strides[:, :, None], first, keys, table)

    def cells(self, rows: Chunk) -> np.ndarray:
        """Return for each feature and row the place of its key among all keys; 0 if unknown."""
        lookup = self._lookup
        codes = np.array([read_codes(part, rows) for part in lookup.parts])
        return find(lookup.keys, (codes[lookup.which] * lookup.strides).sum(axis=0) + lookup.starts)

    def transform(self, rows: Chunk, out: np.ndarray) -> None:
        out[:] = self._lookup.values.take(self.cells(rows).T, axis=0).reshape(out.shape)

    def derivative(self, rows: Chunk, out: np.ndarray) -> None:
        """Leave the zeros: a level has no slope."""


def read_codes(part: dict[str, Any], rows: Chunk) -> np.ndarray:
    """Return one part's code in each row."""
    if "numbers" in part:
        return find(part["numbers"], as_level(rows.numbers[:, part["at"]]))
    return rows.levels[part["at"]] - part["first"]
