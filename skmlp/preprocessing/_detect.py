"""Choose a reading for each column that needs one, from all of its cells."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from skmlp._base.warn import warn
from skmlp.preprocessing._cells import UnreadableCell
from skmlp.preprocessing._readers import Table
from skmlp.preprocessing._readings import (
    CONTAINERS,
    LONGEST_VECTOR,
    Reading,
    TagList,
    Vector,
    as_numbers,
    date_readings,
    unpacked,
)
from skmlp.preprocessing._summary import Summary
from skmlp.preprocessing._tables import column_label

_FIRST_ROWS = 16


def find_readings(table: Table, columns: np.ndarray) -> dict[int, Reading]:
    """Look at these columns. One of plain numbers or words is given up at its first cell."""
    readings = {}
    for column in [] if table.all_numbers else columns.tolist():
        try:
            if reading := _reading(table, column):
                readings[column] = reading
        except UnreadableCell as problem:
            raise table.error(column, problem) from None
    return readings


def _cells(table: Table, column: int) -> Iterator[Any]:
    """Yield a column's cells that are not missing."""
    first = slice(0, min(_FIRST_ROWS, table.n_rows))
    later = (slice(max(span.start, first.stop), span.stop) for span in table.chunks(32))
    for span in chain([first], later):
        values = table.values(span, column)
        if values.dtype.kind not in "OUT":
            return
        yield from (cell for cell in map(unpacked, values.tolist()) if cell is not None)


def _reading(table: Table, column: int) -> Reading | None:
    cells = _cells(table, column)
    first = next(cells, None)
    if isinstance(first, CONTAINERS):
        is_text = isinstance(table.values(slice(0, 1), column)[0], str)
        reading = _containers(chain([first], cells))
        # "[0, 5]" is an interval, and any other text that is no vector is left to its separator.
        is_vector = isinstance(reading, Vector) and reading.size > 2
        return None if is_text and not is_vector else reading
    if not isinstance(first, str):
        return None
    readings = date_readings(_distinct_texts(chain([first], cells)))
    if len(readings) == 1 and readings[0].assume_utc:
        warn(
            str(
                table.error(
                    column, "has dates with and without a time zone. The latter are taken as UTC."
                )
            )
        )
    return readings[0] if len(readings) == 1 else None


def _distinct_texts(cells: Iterator[Any]) -> Iterator[str]:
    seen: set[str] = set()
    for cell in cells:
        if (text := str(cell).strip()) not in seen:
            if len(seen) < 100_000:
                seen.add(text)
            yield text


def _containers(cells: Iterator[Any]) -> Reading:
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


def merge_readings(shards: Sequence[Summary]) -> dict[int, Reading]:
    """Shards must agree, except where one's column is empty."""
    readings = {column: r for shard in shards for column, r in shard.readings.items()}
    for shard in shards:
        for column, reading in readings.items():
            own = shard.readings.get(column)
            if own != reading and (own or shard.kinds[column]):
                raise ValueError(
                    f"{column_label(shard.names, column)} is read in different ways in different "
                    "shards. Convert it to one dtype, or name it in categorical_features."
                )
    return readings
