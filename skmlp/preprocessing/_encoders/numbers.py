"""Numbers, booleans and durations, and dates as linear time."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from skmlp._base.plain import saved_as
from skmlp._base.warn import warn
from skmlp.preprocessing._encoders.base import Chunk, Encoder, Options
from skmlp.preprocessing._encoders.levels import changed_kind
from skmlp.preprocessing._encoders.settling import Reservoir
from skmlp.preprocessing._encoders.summary import Summary
from skmlp.preprocessing._formulas import representable, smooth_clip, smooth_clip_slope, standardize
from skmlp.preprocessing._input.cells import (
    ANY_DATE,
    DATE,
    DURATION,
    MISSING,
    NUMBER,
    ZONED_DATE,
    describe_kinds,
)
from skmlp.preprocessing._input.column_names import column_label
from skmlp.preprocessing._input.reader import TableReader
from skmlp.preprocessing._moments import median_and_spread

_PURE_KINDS = MISSING, NUMBER, DATE, ZONED_DATE, ANY_DATE, DURATION
# Time is all but unclipped, so that a trend goes on past the training rows.
_TIME_CLIP = 1000.0


@saved_as("encoder.numbers")
@dataclass(eq=False)
class Numbers(Encoder):
    """Scaled values, then indicators of missing ones. It takes all columns that are left.

    With x the column `columns[scaled[k]]` (a date is its UTC seconds since 1970), z is
    (x − offset[k]) / scale[k], or `fill[k]` where x is missing. The output is z, clipped smoothly.
    """

    kinds: np.ndarray  # see cells.py; 0 for an empty column, which accepts anything
    scaled: np.ndarray  # positions in `columns`, as are `flagged`
    offset: np.ndarray
    scale: np.ndarray
    fill: np.ndarray  # the median, already scaled
    flagged: np.ndarray
    clip: Any  # None, a number, or one for each of `scaled`
    dtype: str
    reservoir: Reservoir | None = None  # in a stream

    @classmethod
    def fit(cls, summary: Summary, free: np.ndarray, options: Options) -> Self | None:
        if len(free) == 0:
            return None
        kinds, moments = summary.kinds, summary.moments
        for column in free[~np.isin(kinds[free], _PURE_KINDS)]:
            raise ValueError(
                f"{column_label(summary.names, column)} mixes "
                f"{describe_kinds(kinds[column])}. "
                "Convert it to one dtype, or name it in categorical_features."
            )
        for column in free[kinds[free] == ANY_DATE]:
            label = column_label(summary.names, column)
            warn(f"{label} has dates with and without a time zone. The latter are taken as UTC.")
        scaled = np.flatnonzero(moments.varies[free])
        flagged = np.flatnonzero((summary.has_missing & (moments.weight > 0))[free])
        median, spread = np.empty((2, len(scaled)))
        for k, column in enumerate(free[scaled]):
            low, high = float(moments.low[column]), float(moments.high[column])
            values = summary.sample[:, column]
            median[k], spread[k] = median_and_spread(values, summary.sample_weights, low, high)
        offset, scale = median, spread
        if options.scaling == "standard":
            offset, scale = moments.mean[free[scaled]], moments.std[free[scaled]]
        fill, reservoir = (median - offset) / scale, None
        if options.streamed:  # An infinite scale keeps an output at 0 until its column varies.
            scaling = np.array([np.nan_to_num(moments.low[free]), np.inf + 0 * free, 0 * free])
            scaling[:, scaled] = offset, scale, fill
            scaled, (offset, scale, fill) = np.arange(len(free)), scaling
            reservoir = Reservoir(np.empty((0, len(free))), 0, options.scaling)
            reservoir = reservoir.with_rows(summary.sample[:, free])
        clip: Any = options.clip
        if clip is not None and options.time is not None:
            clip = np.where(free[scaled] == options.time, _TIME_CLIP, clip)
        outputs = free, free[np.append(scaled, flagged)], ["_missing"] * len(flagged)
        new = cls(*outputs, kinds[free], scaled, offset, scale, fill, flagged, clip, options.dtype)
        return replace(new, reservoir=reservoir)

    def kinds_read(self) -> dict[int, str]:
        return dict.fromkeys(self.columns[self.kinds & ANY_DATE > 0].tolist(), "date")

    def read(self, rows: Chunk) -> None:
        rows.numbers = read_numbers(rows, self.columns, self.kinds)

    def transform(self, rows: Chunk, out: np.ndarray) -> None:
        if len(self.flagged):
            out[:, len(self.scaled) :] = np.isnan(rows.numbers[:, self.flagged])
        z = self._standardized(rows.numbers)
        np.copyto(z, self.fill, where=np.isnan(z))
        if self.clip is None:
            representable(z, self.dtype)
        out[:, : len(self.scaled)] = smooth_clip(z, self.clip)

    def updated(self, table: TableReader, weights: np.ndarray) -> Self:
        values, kinds = table.numbers(slice(0, table.n_rows), self.columns)
        new = self._with_first_scales(values[weights > 0], kinds)
        if self.reservoir is None:
            return new
        new = replace(new, reservoir=(reservoir := self.reservoir.with_rows(values[weights > 0])))
        if reservoir.has_outgrown(self.reservoir):
            new.offset, new.scale, new.fill = reservoir.settled(new.offset, new.scale, new.fill)
        return new

    def _with_first_scales(self, values: np.ndarray, kinds: np.ndarray) -> Self:
        """Give a scale to the columns that vary for the first time."""
        new = replace(self, kinds=self.kinds.copy(), offset=self.offset.copy(), scale=+self.scale)
        for k in np.flatnonzero(np.isinf(self.scale)):
            x, kind = values[:, k], kinds[k]
            x = x[x == x]
            if self.kinds[k] == MISSING and kind not in _PURE_KINDS:
                continue  # Text is for `LateCategories`.
            if self.kinds[k] == MISSING and len(x):
                new.kinds[k], new.offset[k] = kind, np.median(x)
            # The offset stays, so that the rows before this batch keep their output of 0.
            others = x[~np.isclose(x, new.offset[k], rtol=1e-15, atol=0)]
            if len(others):
                new.scale[k] = np.median(np.abs(others - new.offset[k]))
        return new

    def directions(self, of_columns: np.ndarray) -> np.ndarray:
        return np.pad(of_columns[self.columns[self.scaled]], (0, len(self.flagged)))

    def derivative(self, rows: Chunk, out: np.ndarray) -> None:
        z = self._standardized(rows.numbers)
        out[:, : len(self.scaled)] = smooth_clip_slope(z, self.clip) / self.scale

    def _standardized(self, values: np.ndarray) -> np.ndarray:
        x = values if len(self.scaled) == len(self.columns) else values[:, self.scaled]
        return standardize(x, self.offset, self.scale)


def read_numbers(rows: Chunk, columns: np.ndarray, fitted_kinds: np.ndarray) -> np.ndarray:
    """Read columns as float64, and refuse one that holds another kind of cell than it did."""
    values, kinds = rows.table.numbers(rows.span, columns)
    for position in (kinds & ~fitted_kinds).nonzero()[0]:
        column, fitted, given = (int(a[position]) for a in (columns, fitted_kinds, kinds))
        if fitted == MISSING:
            continue
        error = rows.table.error(column, changed_kind(fitted, given & ~fitted))
        if (fitted | given) != ANY_DATE:
            raise error
        warn(f"{error} Dates without a time zone are taken as UTC.")
    return values
