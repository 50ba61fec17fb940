"""Warnings of new rows that are far from the training rows, or that lack a whole column."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from skmlp._base.plain import saved_as
from skmlp._base.warn import warn
from skmlp.preprocessing._encoders.base import Chunk, Encoder, Options
from skmlp.preprocessing._encoders.summary import Summary
from skmlp.preprocessing._input.cells import ANY_DATE, DURATION, NUMBER, level_name
from skmlp.preprocessing._input.column_names import column_names
from skmlp.preprocessing._input.reader import TableReader

# A value is far outside a range by its width, or if it has a tenth of its least magnitude.
_MARGIN, _SMALLER = 1.0, 0.1
# Few rows show less of a range: with so many, the margin is twice as wide.
_FEW_ROWS = 50
# Whoever turns clipping off means to extrapolate.
_UNCLIPPED_MARGIN = 5.0
# A long tail puts a few new rows there by chance.
_FAR_SHARE = 0.05
# Fewer rows than this may all lack a value by chance.
_ENOUGH_ROWS = 10
_MOST_NAMED = 10


@saved_as("encoder.ranges")
@dataclass(eq=False)
class Ranges(Encoder):
    """Has no outputs. It watches the columns of `Numbers`, and others for missing values."""

    watched: np.ndarray  # the input columns of `Chunk.numbers`
    kinds: np.ndarray  # of their cells; 0 where any value is as good as another
    ends: np.ndarray  # (2, n_watched), the range of each without its few most extreme rows
    margin: float  # in widths of that range
    filled: list[int]  # the input columns of any kind that had a value in most rows

    @classmethod
    def fit(cls, summary: Summary, free: np.ndarray, options: Options) -> Self | None:
        if summary.is_sparse:
            return None
        moments = summary.moments
        kinds = np.where(moments.varies | options.streamed, summary.kinds, 0)
        kinds[[*summary.codes, *([] if options.time is None else [options.time])]] = 0
        ends = np.array([moments.low[free], moments.high[free]])
        for k, column in enumerate(free):
            ends[:, k] = _trimmed(summary.sample[:, column], ends[:, k])
        margin = _UNCLIPPED_MARGIN if options.clip is None else _MARGIN
        margin *= 1 + _FEW_ROWS / summary.n_rows
        fields = free, kinds[free], _rounded(ends), margin, _filled(summary)
        return cls(free[:0], free[:0], [], *fields)

    @cached_property
    def _limits(self) -> tuple[np.ndarray, np.ndarray]:
        """Values beyond them are far outside."""
        low, high = self.ends
        with np.errstate(over="ignore"):
            margin = self.margin * (high - low)
            least, most = low - margin, high + margin
        # Only a column that keeps well away from zero says that its values cannot be small.
        has_floor = (self.kinds & (NUMBER | DURATION) > 0) & (low > np.maximum(1e-3 * high, 0))
        least = np.where(has_floor, np.maximum(least, _SMALLER * low), least)
        most[self.kinds & ANY_DATE > 0] = np.inf  # Later dates have a warning of their own.
        return np.where(self.kinds > 0, least, -np.inf), np.where(self.kinds > 0, most, np.inf)

    def updated(self, table: TableReader, weights: np.ndarray) -> Self:
        values = table.numbers(slice(0, table.n_rows), self.watched)[0][weights > 0]
        values = np.vstack([self.ends, values])
        ends = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
        if np.array_equal(ends, self.ends, equal_nan=True):
            return self
        return replace(self, ends=_rounded(ends))

    def review(self, rows: Chunk) -> None:
        if len(self.watched):
            self._review_numbers(rows)
        if rows.table.n_rows >= _ENOUGH_ROWS:
            self._review_missing(rows)

    def _review_numbers(self, rows: Chunk) -> None:
        is_far = (rows.numbers < self._limits[0]) | (rows.numbers > self._limits[1])
        if not np.count_nonzero(is_far):
            return
        positions = np.flatnonzero(is_far.mean(axis=0) > _FAR_SHARE)
        for k in positions[:1].tolist():
            kind, example = int(self.kinds[k]), rows.numbers[is_far[:, k].argmax(), k]
            low, high, far = (_shown(kind, value) for value in (*self.ends[:, k], example))
            problem = (
                f"holds values far outside the training range, such as {far} where fit saw {low} "
                f"to {high}. Predictions for them are unreliable. Check the column's unit."
            )
            _warn(rows.table, self.watched[positions].tolist(), problem)

    def _review_missing(self, rows: Chunk) -> None:
        table, doubtful = rows.table, {*self.filled} - {*rows.table.strays}
        if len(self.watched):
            doubtful -= {*self.watched[~np.isnan(rows.numbers).all(axis=0)].tolist()}
        spans = slice(0, 1), *table.chunks(table.n_columns)
        empty = [
            column
            for column in sorted(doubtful)
            if not any(kind for span in spans for kind, _ in table.coded(span, column).cells)
        ]
        if empty:
            problem = (
                f"is missing in all {table.n_rows:,} rows, but had a value in most training rows. "
                "Predictions are made without it."
            )
            _warn(table, empty, problem)


def _warn(table: TableReader, columns: list[int], problem: str) -> None:
    """Describe the first column, and name some others."""
    names, others = column_names(table.source), columns[1:]
    shown = ", ".join(repr(k if names is None else names[k]) for k in others[:_MOST_NAMED])
    more = f" and {len(others) - _MOST_NAMED:,} more" * (len(others) > _MOST_NAMED)
    warn(f"{table.error(columns[0], problem)}" + f" Likewise {shown}{more}." * bool(others))


def _filled(summary: Summary) -> list[int]:
    moments, half = summary.moments, summary.weight / 2
    filled = summary.in_bags | {*np.flatnonzero(moments.varies & (moments.weight > half)).tolist()}
    for column, counts in summary.counts.items():
        is_present = np.array([level != "" for level in counts.levels])
        if len(counts.levels) > 1 and counts.weight[is_present].sum() > half:
            filled.add(column)
    return sorted(filled)


def _rounded(ends: np.ndarray) -> np.ndarray:
    """Round outwards, to four digits of the width or so: each end was the value of one row."""
    with np.errstate(all="ignore"):
        step = 10 ** np.floor(np.log10(ends[1] - ends[0]) - 3)
        rounded = np.array([np.floor(ends[0] / step), np.ceil(ends[1] / step)]) * step
    return np.where(np.isfinite(rounded), rounded, ends)


def _trimmed(sample: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """A typo or two among the training rows should not make every value look ordinary."""
    known = sample[sample == sample]
    if (n_cut := min(len(known) // 100, 3)) == 0:
        return ends
    inner = np.partition(known, [n_cut, -1 - n_cut])[[n_cut, -1 - n_cut]]
    return inner if inner[0] < inner[1] else ends


def _shown(kind: int, value: float) -> str:
    if kind & ANY_DATE:
        return level_name((kind, value))[:10]
    return f"{value:.6g}{' s' * (kind == DURATION)}"
