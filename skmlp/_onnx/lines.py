"""The lines on which predictions go on beyond the training range; see `skmlp/_model/lines.py`."""

from collections.abc import Sequence

from skmlp._model.lines import EARLY, REACH, YEAR, Line, Series
from skmlp._onnx.cells import ReadTable
from skmlp._onnx.graph import DOUBLE, INTEGER, Value
from skmlp._onnx.levels import look_up

#: A factor and a term, each by row and target, with a last axis of one level.
Move = tuple[Value, Value]


def moved(values: Value, moves: Sequence[Move]) -> Value:
    """Predictions by row, target and level, after some moves."""
    for factor, term in moves:
        values = values * factor + term
    return values


def move_of(line: Line, table: ReadTable) -> Move:
    """As `Line.move`, for all rows."""
    x = table.numbers([line.column])
    distance = (x.shift(-line.edge) / line.width).replace(x.apply("IsNaN"), 0)
    places = _places(line.series, table) if line.series else x.fill(0, INTEGER)
    beyond = distance.apply("Greater", 0).cast(DOUBLE)
    level, slope = (
        x.like(values).shaped("Gather", places.columns(0)) * beyond
        for values in (line.levels, line.slopes)
    )
    if line.season is not None:
        n_parts, known = len(line.season), x.replace(x.apply("IsNaN"), 0).apply("Clip", -1e15, 1e15)
        parts = (known / YEAR * n_parts + EARLY).apply("Floor").cast(INTEGER).apply("Mod", n_parts)
        season = x.like(line.season).shaped("Gather", parts.columns(0)) * beyond
        level += season * (level * line.relative + 1)
    rise = slope * distance.apply("Clip", 0, REACH)
    growth = (rise.apply("Max", 0) + 1) / ((-rise).apply("Max", 0) + 1)
    factor = ((level + 1) * growth - 1) * line.relative + 1
    term = (level + rise) * ~line.relative
    return factor.reshape_rows(len(line.relative), 1), term.reshape_rows(len(line.relative), 1)


def _places(series: Series, table: ReadTable) -> Value:
    if not isinstance(series.values[0], str):
        places = {value: place for place, value in enumerate(series.values, 1)}
        return look_up(table.numbers([series.column]), places)
    levels = table.levels(series.column)
    numbering = series.numbering(table.categories[series.column]["levels"])
    return levels.like(numbering).shaped("Gather", levels)
