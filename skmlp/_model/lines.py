"""Linear extrapolation: a column is clipped to its training range, and a line adds the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from skmlp._base.typing import NDArray, Preprocessor
from skmlp._model.novelty import categories_of, numbers_in
from skmlp.preprocessing import TabularPreprocessor
from skmlp.preprocessing._encoders import Numbers
from skmlp.preprocessing._encoders.levels import table_levels
from skmlp.preprocessing._encoders.ranges import Ranges
from skmlp.preprocessing._encoders.saturation import SaturatedNumbers
from skmlp.preprocessing._input.cells import DAY
from skmlp.preprocessing._input.reader import TableReader
from skmlp.preprocessing._tabular import with_encoder

#: A line ends after so many widths of the range. What lies further is more likely a typo.
REACH = 3.0
YEAR = 365.2425 * DAY
#: A part of the year starts this share of its length early, so that months fall well inside theirs.
EARLY = 0.25


def year_parts(seconds: NDArray, n_parts: int) -> NDArray:
    """Number dates by the part of a year that they lie in, counting on from year to year."""
    return np.floor(seconds.clip(-1e15, 1e15) / YEAR * n_parts + EARLY).astype(np.intp)


@dataclass(frozen=True, eq=False)
class Series:
    """A column whose values each have a line of their own, such as the store in a forecast."""

    column: int
    values: list[str] | list[float]  # names of levels, or rising numbers

    def numbering(self, levels: dict[str, int]) -> NDArray:
        """For each level of a categorical column, its `places`."""
        places = {value: place for place, value in enumerate(self.values, 1)}
        numbering = np.zeros(max(levels.values(), default=0) + 1, np.intp)
        for name, level in levels.items():
            numbering[level] = places.get(name, numbering[level])
        return numbering

    def places(self, table: TableReader, preprocessor: Preprocessor) -> NDArray:
        """Each row's place among the values, from 1, or 0 if it has another."""
        if isinstance(self.values[0], str):
            category = categories_of(preprocessor)[self.column]
            return self.numbering(category["levels"])[table_levels(category, table)]
        x, known = numbers_in(table, np.array([self.column]))[:, 0], np.array(self.values)
        places = known[:-1].searchsorted(x)
        return np.where(known[places] == x, places + 1, 0)


class Move(NamedTuple):
    """What one line does to the predictions of some rows: prediction · factor + term."""

    column: int  # of X
    rows: NDArray
    factor: NDArray  # by row and target, as are the others
    term: NDArray
    factor_slope: NDArray  # by the column
    term_slope: NDArray


@dataclass(frozen=True, eq=False)
class Line:
    """It adds level + slope · distance, where the distance counts in widths from the edge.

    A relative one multiplies by (1 + level)(1 + slope · distance), or where that would fall, by
    (1 + level) / (1 − slope · distance). So a positive prediction stays positive.
    """

    column: int  # of the preprocessor's reader
    edge: float
    width: float  # of the training range; negative at its lower edge
    levels: NDArray  # (series, targets); the first is for rows of no known series
    slopes: NDArray
    relative: NDArray  # (targets,)
    series: Series | None = None
    season: NDArray | None = None  # (parts of the year, targets), a further level for dates

    def move(self, column: int, rows: NDArray, x: NDArray, places: NDArray) -> Move:
        """For rows beyond the edge, with their values and their series."""
        with np.errstate(over="ignore"):
            distance = (x[:, None] - self.edge) / self.width
        level, slope = self.levels[places], self.slopes[places]
        if self.season is not None:
            season = self.season[year_parts(x, len(self.season)) % len(self.season)]
            level = level + season * (1 + self.relative * level)
        rise = slope * np.minimum(distance, REACH)
        growth = np.where(rise < 0, 1 / (1 + np.abs(rise)), 1 + rise)
        rate = slope / self.width * (distance < REACH)
        return Move(
            column,
            rows,
            factor=np.where(self.relative, (1 + level) * growth, 1),
            term=np.where(self.relative, 0, level + rise),
            factor_slope=self.relative * rate * (1 + level) * np.minimum(growth, 1) ** 2,
            term_slope=~self.relative * rate,
        )


def moves_of(
    lines: Sequence[Line], table: TableReader, preprocessor: TabularPreprocessor
) -> list[Move]:
    """Those of the lines that any row lies on. The table is from the preprocessor's reader."""
    columns = sorted({line.column for line in lines})
    numbers, moves = numbers_in(table, np.array(columns)), []
    for line in lines:
        x = numbers[:, columns.index(line.column)]
        if len(rows := np.flatnonzero(x > line.edge if line.width > 0 else x < line.edge)):
            places = line.series.places(table, preprocessor)[rows] if line.series else 0 * rows
            column = int(preprocessor.table_encoder_.origins[line.column])
            moves.append(line.move(column, rows, x[rows], places))
    return moves


def moved(values: NDArray, moves: Sequence[Move], *, are_spreads: bool = False) -> NDArray:
    """Predictions by row, target and level, after some moves. Spreads take only the factors."""
    values = values.copy() if moves else values
    for move in moves:
        values[move.rows] *= move.factor[:, :, None]
        values[move.rows] += 0 if are_spreads else move.term[:, :, None]
    return values


def limits_of(lines: Sequence[Line], n_columns: int) -> NDArray:
    """The lower and the upper edge of each column, which are infinite where it has no line."""
    limits = np.repeat([[-np.inf], [np.inf]], n_columns, axis=1)
    for line in lines:
        limits[int(line.width > 0), line.column] = line.edge
    return limits


def saturated(preprocessors: Sequence[Preprocessor], limits: NDArray) -> list[Preprocessor]:
    """Tabular preprocessors whose numbers stop at limits. They share what they shared before."""
    numbers: dict[int, SaturatedNumbers] = {}
    made: dict[int, Preprocessor] = {}
    for preprocessor in preprocessors:
        assert isinstance(preprocessor, TabularPreprocessor)
        table = preprocessor.table_encoder_
        if id(preprocessor) in made:
            continue
        watchers = [encoder for encoder in table.encoders if isinstance(encoder, Ranges)]
        encoders = [
            numbers.setdefault(id(encoder), SaturatedNumbers.of(encoder, limits, [*watchers]))
            if type(encoder) is Numbers
            else encoder
            for encoder in table.encoders
            if encoder not in watchers
        ]
        made[id(preprocessor)] = with_encoder(
            preprocessor, replace(table, encoders=encoders), preprocessor.generated_features
        )
    return [made[id(preprocessor)] for preprocessor in preprocessors]
