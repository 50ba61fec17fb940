"""Choose a parser for each column that needs one."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from skmlp._base.warn import warn
from skmlp.preprocessing._input.cells import (
    MISSING,
    MISSING_WORDS,
    PLACEHOLDERS,
    TEXT,
    ZONED_DATE,
    Cell,
    UnreadableCell,
)
from skmlp.preprocessing._input.date_text import DateText
from skmlp.preprocessing._input.parsers import (
    CONTAINERS,
    LONGEST_VECTOR,
    CellParser,
    TagList,
    TextParser,
    Vector,
    as_numbers,
    plain_parser,
    unpacked,
)
from skmlp.preprocessing._input.reader import TableReader
from skmlp.preprocessing._input.text_detection import find_text_parser

_FIRST_ROWS = 16
#: The form of text is chosen from evenly spaced runs of rows.
_N_RUNS, _RUN_ROWS = 32, 128
_LISTS_JUDGED, _LONGEST_CODE_LIST = 20_000, 256


def find_parsers(table: TableReader, columns: np.ndarray) -> dict[int, CellParser]:
    """Look at these columns. One of typed numbers or dates is given up at its first cell."""
    parsers = {}
    for column in [] if table.all_numbers else columns.tolist():
        try:
            if parser := _parser(table, column):
                parsers[column] = parser
        except UnreadableCell as problem:
            raise table.error(column, problem) from None
    return parsers


def present_cells(table: TableReader, column: int) -> Iterator[Any]:
    """Yield the cells that are not missing, of a column that NumPy holds as text or objects."""
    first = slice(0, min(_FIRST_ROWS, table.n_rows))
    later = (slice(max(span.start, first.stop), span.stop) for span in table.chunks(32))
    for span in chain([first], later):
        values = table.values(span, column)
        if values.dtype.kind not in "OUST":
            return
        yield from (cell for cell in map(unpacked, values.tolist()) if cell is not None)


def _parser(table: TableReader, column: int) -> CellParser | None:
    cells = present_cells(table, column)
    first = next(cells, None)
    if isinstance(first, CONTAINERS):
        raw = (value for span in table.chunks(32) for value in table.values(span, column).tolist())
        is_text = isinstance(next(value for value in raw if unpacked(value) is not None), str)
        parser = _containers(chain([first], cells))
        if not is_text:
            return parser
        # A few pairs such as "[0, 5]" are intervals. Other text is left to its separator.
        if isinstance(parser, Vector) and (parser.size > 2 or not _are_few(table, column)):
            return parser
        return None
    if first is None or not (isinstance(first, str | bytes) or table.holds_objects(column)):
        return None
    return _text_parser(table, column)


def _are_few(table: TableReader, column: int) -> bool:
    cells = _count_cells(table, column, table.chunks(32))
    return len(cells) <= min(_RUN_ROWS, cells.total() / 2)


def _text_parser(table: TableReader, column: int) -> TextParser | None:
    step = max(table.n_rows // _N_RUNS, _RUN_ROWS)
    runs = [slice(k, min(k + _RUN_ROWS, table.n_rows)) for k in range(0, table.n_rows, step)]
    if step == _RUN_ROWS:
        runs = [slice(0, table.n_rows)]
    cells = _count_cells(table, column, runs)
    if step > _RUN_ROWS and _says_little(cells):
        chunks = table.chunks(32)
        with_text = (s for s in chunks if str in map(type, table.values(s, column).tolist()))
        cells |= _count_cells(table, column, with_text)
    kinds = sum({kind for kind, _ in cells})
    typed = Counter({value: n_rows for (kind, value), n_rows in cells.items() if kind != TEXT})
    parser = plain_parser(kinds & ~TEXT)
    if kinds & TEXT and (parser or not typed):
        parser, doubt = find_text_parser(_texts(cells), typed, parser)
        if doubt:
            warn(str(table.error(column, doubt)))
    elif not kinds & ZONED_DATE:
        return None
    if not isinstance(parser, DateText):
        return parser
    offsets = np.hstack([table.utc_offsets(span, column, parser) for span in runs])
    ends = np.unique(offsets[offsets == offsets]).tolist()
    parser = replace(parser, offsets=tuple(sorted({*ends[:1], *ends[-1:]})))
    return parser if kinds & TEXT or parser.is_local else None


def _count_cells(table: TableReader, column: int, spans: Iterable[slice]) -> Counter[Cell]:
    """Count the rows of each cell that is not missing, until there are enough cells to go by."""
    counts: Counter[Cell] = Counter()
    for span in spans:
        cells, codes = table.coded(span, column)
        for cell, n_rows in zip(cells, np.bincount(codes % len(cells)).tolist(), strict=False):
            if n_rows and cell[0] != MISSING:
                counts[cell] += n_rows
        if len(counts) >= _N_RUNS * _RUN_ROWS:
            break
    return counts


def _texts(cells: Counter[Cell]) -> Counter[str]:
    """The texts that are no placeholders."""
    texts = Counter({text: n_rows for (kind, text), n_rows in cells.items() if kind == TEXT})
    for text in [t for t in texts if MISSING_WORDS.fullmatch(t) or PLACEHOLDERS.fullmatch(t)]:
        del texts[text]
    return texts


def _says_little(cells: Counter[Cell]) -> bool:
    """Whether a sample has few texts, yet may be of a column that is mostly zero or missing."""
    if len(cells) > _RUN_ROWS and all(kind == TEXT for kind, _ in cells):
        return False
    texts = _texts(cells)
    return 2 * sum(any(map(str.isdigit, text)) for text in texts) >= len(texts)


def _containers(cells: Iterator[Any]) -> CellParser:
    """Numbers of one shape are a vector, and anything else is tags. Some may be both."""
    shapes: dict[tuple[int, frozenset[str]], list[str] | None] = {}
    has_fractions, first_lists = False, list[np.ndarray]()
    for cell in cells:
        keys = [*map(str, cell)] if isinstance(cell, Mapping) else None
        numbers = as_numbers(cell if keys is None else list(cell.values()))
        if numbers is None:
            return TagList()
        shapes.setdefault((len(numbers), frozenset(keys or ())), keys)
        has_fractions |= keys is None and bool((np.nan_to_num(numbers) % 1).any())
        if keys is None and len(first_lists) < _LISTS_JUDGED:
            first_lists.append(numbers)
    if len(shapes) > 1:
        if not has_fractions or _may_be_codes(first_lists):
            return TagList()
        sizes = sorted(size for size, _ in shapes)
        raise UnreadableCell(
            f"holds vectors of {sizes[0]} to {sizes[-1]} numbers. Pad or cut them to one length."
        )
    (((size, _), keys),) = shapes.items()
    if size > LONGEST_VECTOR:
        raise UnreadableCell(f"holds vectors of {size} numbers. The limit is {LONGEST_VECTOR}.")
    return Vector(size, keys, not has_fractions and _may_be_codes(first_lists))


def _may_be_codes(lists: list[np.ndarray]) -> bool:
    """Codes recur from row to row, and seldom within one."""
    if len(lists) < 2 or max(map(len, lists)) > _LONGEST_CODE_LIST:
        return False
    n_listed, n_within = sum(map(len, lists)), sum(len(np.unique(numbers)) for numbers in lists)
    return n_within > 0.8 * n_listed and 2 * len(np.unique(np.hstack(lists))) < n_listed
