"""A table as shap's plots take it: numbers for positions and colours, and cells for labels."""

from collections.abc import Mapping

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._model.background import as_object
from skmlp.preprocessing._input.cells import ANY_DATE, DATE, DAY, DURATION, NUMBER, TEXT
from skmlp.preprocessing._input.parsers import CellParser, TagList, Vector
from skmlp.preprocessing._input.reader import TableReader

_YEAR, _LONGEST_LABEL = 365.2425 * DAY, 40


class _Year(float):
    """A date. A string would get a tick of its own, so it is a number that prints as the date."""

    def __str__(self) -> str:
        seconds = round((self - 1970) * _YEAR)
        return str(as_object(DATE, seconds)).removesuffix(" 00:00:00")


def numbers_and_labels(
    cells: NDArray, parsers: Mapping[int, CellParser]
) -> tuple[NDArray, NDArray]:
    """Dates count in years, durations in days, and any other cell by its place among the labels."""
    numbers, labels = np.empty(cells.shape), np.empty(cells.shape, object)
    for j, column in enumerate(cells.T):
        kind, values = _measured(column, parsers.get(j))
        if kind in (0, NUMBER):
            numbers[:, j] = labels[:, j] = values
        elif kind == DURATION:
            numbers[:, j] = labels[:, j] = values / DAY
        elif not kind & ~ANY_DATE:
            numbers[:, j] = 1970 + values / _YEAR
            labels[:, j] = [_Year(year) if year == year else year for year in numbers[:, j]]
        else:
            labels[:, j] = [_label(cell) for cell in column]
            numbers[:, j] = np.unique(labels[:, j], return_inverse=True)[1]
    return numbers, labels


def _measured(column: NDArray, parser: CellParser | None) -> tuple[int, NDArray]:
    """The kinds of a column's cells, and their values as the model reads them."""
    if isinstance(parser, TagList | Vector):
        return TEXT, column
    try:
        table = TableReader(column[:, None], {0: parser} if parser else None)
        values, kinds = table.numbers(slice(0, len(column)), np.array([0]))
    except ValueError:  # Only a user's preprocessor can read them.
        return TEXT, column
    return int(kinds[0]), values[:, 0]


def _label(cell: object) -> str:
    is_missing = cell is None or (isinstance(cell, float) and cell != cell)
    text = "missing" if is_missing or type(cell).__name__ in ("NAType", "NaTType") else str(cell)
    text = text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"
    return text.replace("$", r"\$") if text.count("$") > 1 else text  # Two would make a formula.
