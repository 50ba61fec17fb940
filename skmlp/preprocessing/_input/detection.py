"""Choose a parser for each column that needs one, from all of its cells."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np

from skmlp._base.warn import warn
from skmlp.preprocessing._input.cells import UnreadableCell
from skmlp.preprocessing._input.parsers import (
    CONTAINERS,
    LONGEST_VECTOR,
    CellParser,
    TagList,
    Vector,
    as_numbers,
    date_parsers,
    unpacked,
)
from skmlp.preprocessing._input.reader import TableReader

_FIRST_ROWS = 16


def find_parsers(table: TableReader, columns: np.ndarray) -> dict[int, CellParser]:
    """Look at these columns. One of plain numbers or words is given up at its first cell."""
    parsers = {}
    for column in [] if table.all_numbers else columns.tolist():
        try:
            if parser := _parser(table, column):
                parsers[column] = parser
        except UnreadableCell as problem:
            raise table.error(column, problem) from None
    return parsers


def _cells(table: TableReader, column: int) -> Iterator[Any]:
    """Yield a column's cells that are not missing."""
    first = slice(0, min(_FIRST_ROWS, table.n_rows))
    later = (slice(max(span.start, first.stop), span.stop) for span in table.chunks(32))
    for span in chain([first], later):
        values = table.values(span, column)
        if values.dtype.kind not in "OUT":
            return
        yield from (cell for cell in map(unpacked, values.tolist()) if cell is not None)


def _parser(table: TableReader, column: int) -> CellParser | None:
    cells = _cells(table, column)
    first = next(cells, None)
    if isinstance(first, CONTAINERS):
        is_text = isinstance(table.values(slice(0, 1), column)[0], str)
        parser = _containers(chain([first], cells))
        # "[0, 5]" is an interval, and any other text that is no vector is left to its separator.
        is_vector = isinstance(parser, Vector) and parser.size > 2
        return None if is_text and not is_vector else parser
    if not isinstance(first, str):
        return None
    parsers = date_parsers(_distinct_texts(chain([first], cells)))
    if len(parsers) == 1 and parsers[0].assume_utc:
        warn(
            str(
                table.error(
                    column, "has dates with and without a time zone. The latter are taken as UTC."
                )
            )
        )
    return parsers[0] if len(parsers) == 1 else None


def _distinct_texts(cells: Iterator[Any]) -> Iterator[str]:
    seen: set[str] = set()
    for cell in cells:
        if (text := str(cell).strip()) not in seen:
            if len(seen) < 100_000:
                seen.add(text)
            yield text


def _containers(cells: Iterator[Any]) -> CellParser:
    """Numbers of one shape are a vector, and anything else is tags."""
    shapes: dict[tuple[int, frozenset[str]], list[str] | None] = {}
    has_fractions = False
    for cell in cells:
        keys = [*map(str, cell)] if isinstance(cell, Mapping) else None
        numbers = as_numbers(cell if keys is None else list(cell.values()))
        if numbers is None:
            return TagList()
        shapes.setdefault((len(numbers), frozenset(keys or ())), keys)
        has_fractions |= keys is None and bool((np.nan_to_num(numbers) % 1).any())
    if len(shapes) > 1:
        if not has_fractions:
            return TagList()
        sizes = sorted(size for size, _ in shapes)
        raise UnreadableCell(
            f"holds vectors of {sizes[0]} to {sizes[-1]} numbers. Pad or cut them to one length."
        )
    (((size, _), keys),) = shapes.items()
    if size > LONGEST_VECTOR:
        raise UnreadableCell(f"holds vectors of {size} numbers. The limit is {LONGEST_VECTOR}.")
    return Vector(size, keys)
