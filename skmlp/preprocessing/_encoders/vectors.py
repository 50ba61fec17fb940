"""Vectors of numbers in cells, such as the embedding of a sentence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np

from skmlp._base.plain import saved_as
from skmlp.preprocessing._encoders.base import Chunk, Encoder, Options
from skmlp.preprocessing._encoders.summary import Summary
from skmlp.preprocessing._formulas import representable, smooth_clip, standardize
from skmlp.preprocessing._input.cells import UnreadableCell
from skmlp.preprocessing._input.parsers import Vector
from skmlp.preprocessing._input.reader import TableReader
from skmlp.preprocessing._moments import Moments


@saved_as("encoder.vectors")
@dataclass(eq=False)
class Vectors(Encoder):
    """Each element, standardized and clipped smoothly, and then whether the cell is missing.

    A missing element becomes the mean. Outputs that did not vary during `fit` are left out.
    """

    kept: list[np.ndarray]  # for each column, positions among its elements and the indicator
    offsets: list[np.ndarray]
    scales: list[np.ndarray]
    clip: float | None
    dtype: str

    @classmethod
    def summarize(
        cls, summary: Summary, table: TableReader, weights: np.ndarray, y: Any, options: Options
    ) -> None:
        for column, parser in summary.parsers.items():
            if isinstance(parser, Vector):
                parts = _moments(table, column, weights)
                summary.vectors[column] = reduce(
                    Moments.merge, parts, Moments.empty(parser.size + 1)
                )

    @classmethod
    def merge(cls, merged: Summary, shards: Sequence[Summary]) -> None:
        columns = sorted({column for shard in shards for column in shard.vectors})
        merged.vectors = {
            column: reduce(
                Moments.merge, [s.vectors[column] for s in shards if column in s.vectors]
            )
            for column in columns
        }

    @classmethod
    def fit(cls, summary: Summary, free: np.ndarray, options: Options) -> Self | None:
        columns = np.array(list(summary.vectors), np.intp)
        encoder = cls(columns, columns[:0], [], [], [], [], options.clip, options.dtype)
        for column, moments in summary.vectors.items():
            parser, kept = summary.parsers[column], np.flatnonzero(moments.varies)
            assert isinstance(parser, Vector)
            names = [*(parser.keys or range(parser.size)), "missing"]
            offset, scale = moments.mean.copy(), moments.std.copy()
            offset[-1], scale[-1] = 0, 1
            encoder.sources = np.append(encoder.sources, np.full(len(kept), column))
            encoder.suffixes += [f"_{names[k]}" for k in kept]
            encoder.kept.append(kept)
            encoder.offsets.append(offset[kept])
            encoder.scales.append(scale[kept])
        return encoder if len(columns) else None

    def kinds_read(self) -> dict[int, str]:
        return dict.fromkeys(self.columns.tolist(), "vector")

    def transform(self, rows: Chunk, out: np.ndarray) -> None:
        for k, column in enumerate(self.columns.tolist()):
            values = _read(rows.table, rows.span, column)[:, self.kept[k]]
            z = standardize(values, self.offsets[k], self.scales[k])
            z[np.isnan(z)] = 0
            out[:, self.sources == column] = smooth_clip(representable(z, self.dtype), self.clip)


def _read(table: TableReader, span: slice, column: int) -> np.ndarray:
    """A column's elements, and the indicator."""
    parser = table.parsers[column]
    assert isinstance(parser, Vector)
    try:
        values = parser.matrix(table.values(span, column).tolist())
    except UnreadableCell as problem:
        raise table.error(column, problem) from None
    return np.column_stack([values, np.isnan(values).all(axis=1)])


def _moments(table: TableReader, column: int, weights: np.ndarray) -> Iterator[Moments]:
    for span in table.chunks(32):
        counted = weights[span] > 0
        yield Moments.of(_read(table, span, column)[counted], weights[span][counted])
