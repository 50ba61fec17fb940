"""Warnings of new rows that are far from the training rows, or that lack a whole column."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skmlp._base.plain import saved_as
from skmlp._base.warn import warn
from skmlp.preprocessing._encoders.base import Chunk, Encoder, Options
from skmlp.preprocessing._encoders.summary import Summary
from skmlp.preprocessing._input.cells import ANY_DATE, DURATION, NUMBER, level_name
from skmlp.preprocessing._input.reader import TableReader

# A value is far outside a range by half its width, or if it has a tenth of its least magnitude.
_MARGIN, _SMALLER = 0.5, 0.1
# A long tail puts a few new rows there by chance.
_FAR_SHARE = 0.05
# Fewer rows than this may all lack a value by chance.
_ENOUGH_ROWS = 10


@saved_as("encoder.ranges")
@dataclass(eq=False)
class Ranges(Encoder):
    """Has no outputs. It watches the columns of `Numbers`, and others for missing values."""

    watched: np.ndarray  # the input columns of `Chunk.numbers`
    kinds: np.ndarray  # of their cells; 0 where any value is as good as another
    ends: np.ndarray  # (2, n_watched), the range of each without its few most extreme rows
    limits: np.ndarray  # beyond which a value is far outside it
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
        ends, kinds = _rounded(ends), kinds[free]
        return cls(
            free[:0], free[:0], [], free, kinds, ends, _limits(ends, kinds), _filled(summary)
        )

    def updated(self, table: TableReader, weights: np.ndarray) -> Self:
        values = table.numbers(slice(0, table.n_rows), self.watched)[0][weights > 0]
        values = np.vstack([self.ends, values])
        ends = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
        if np.array_equal(ends, self.ends, equal_nan=True):
            return self
        ends = _rounded(ends)
        return replace(self, ends=ends, limits=_limits(ends, self.kinds))

    def review(self, rows: Chunk) -> None:
        if len(self.watched):
            self._review_numbers(rows)
        if rows.table.n_rows >= _ENOUGH_ROWS:
            self._review_missing(rows)

    def _review_numbers(self, rows: Chunk) -> None:
        is_far = (rows.numbers < self.limits[0]) | (rows.numbers > self.limits[1])
        if not np.count_nonzero(is_far):
            return
        for k in np.flatnonzero(is_far.mean(axis=0) > _FAR_SHARE).tolist():
            kind, example = int(self.kinds[k]), rows.numbers[is_far[:, k].argmax(), k]
            low, high, far = (_shown(kind, value) for value in (*self.ends[:, k], example))
            problem = (
                f"holds values far outside the training range, such as {far} where fit saw {low} "
                f"to {high}. Predictions for them are unreliable. Check the column's unit."
            )
            warn(str(rows.table.error(self.watched[k], problem)))

    def _review_missing(self, rows: Chunk) -> None:
        table, present = rows.table, self.watched[:0]
        if len(self.watched):
            present = self.watched[~np.isnan(rows.numbers).all(axis=0)]
        for column in sorted({*self.filled} - {*present.tolist(), *table.strays}):
            spans = rows.span, *table.chunks(table.n_columns)
            if not any(kind for span in spans for kind, _ in table.coded(span, column).cells):
                problem = (
                    f"is missing in all {table.n_rows:,} rows, but had a value in most training "
                    "rows. Predictions are made without it."
                )
                warn(str(table.error(column, problem)))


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


def _limits(ends: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    low, high = ends
    with np.errstate(over="ignore"):
        margin = _MARGIN * high - _MARGIN * low
        least, most = low - margin, high + margin
    # Only a column that keeps well away from zero says that its values cannot be small.
    has_floor = (kinds & (NUMBER | DURATION) > 0) & (low > 1e-3 * high)
    least = np.where(has_floor & (low > 0), np.maximum(least, _SMALLER * low), least)
    most[kinds & ANY_DATE > 0] = np.inf  # Later dates have a warning of their own.
    return np.where(kinds > 0, [least, most], [[-np.inf], [np.inf]])


def _shown(kind: int, value: float) -> str:
    if kind & ANY_DATE:
        return level_name((kind, value))[:10]
    return f"{value:.6g}{' s' * (kind == DURATION)}"
