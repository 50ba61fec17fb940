"""Which columns format 2 parsed: no numbers or times, and dates only if all had one plain form."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from skmlp._base.typing import NDArray
from skmlp.preprocessing._encoders.counts import Counts
from skmlp.preprocessing._input.date_text import DateText
from skmlp.preprocessing._input.detection import find_parsers, present_cells
from skmlp.preprocessing._input.parsers import CellParser, TagList, Vector
from skmlp.preprocessing._input.reader import TableReader
from skmlp.preprocessing._input.text_detection import find_text_parser

_MISSING = re.compile(
    r"[-–—?.*_/]+|#?n[./]?a\.?|nan|nat|<na>|null|none|nil|missing|unknown|\\n|#[a-z/0]+[!?]",
    re.IGNORECASE,
)
_WITH_NAMES = "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y", "%b %Y", "%b-%Y"
_DAY_FORMATS = (
    *(day.replace("/", mark) for mark in "/-." for day in ("%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y")),
    *(day.replace("%b", month) for month in ("%b", "%B") for day in _WITH_NAMES),
    *("%Y-%m", "%Y年%m月%d日"),
)


def find_format_2_parsers(table: TableReader, columns: NDArray) -> dict[int, CellParser]:
    """Today's parsers, for the columns that had one."""
    parsers: dict[int, CellParser] = {}
    for column, parser in find_parsers(table, columns).items():
        if isinstance(parser, TagList):
            parsers[column] = TagList(ignores_case=False)
        elif isinstance(parser, Vector) and _was_vector(table, column, parser):
            parsers[column] = Vector(parser.size, parser.keys)
        elif isinstance(parser, DateText) and _had_one_form(present_cells(table, column)):
            parsers[column] = DateText(parser.day_format)
    return parsers


def _was_vector(table: TableReader, column: int, parser: Vector) -> bool:
    """Text had to be in JSON, and of more than two numbers."""
    first = table.values(slice(0, 1), column)[0]
    return not isinstance(first, str) or (parser.size > 2 and "[" in first and "," in first)


def _had_one_form(cells: Iterator[object]) -> bool:
    formats, differ = list(_DAY_FORMATS), False
    for text in {str(cell).strip() for cell in cells}:
        with suppress(ValueError):
            if _MISSING.fullmatch(text) or datetime.fromisoformat(text.replace(" UTC", "Z")):
                continue
        time = ("", " %H:%M", " %H:%M:%S")[min(text.count(":"), 2)]
        if text[-2:].upper() in ("AM", "PM"):
            time = time.replace("%H", "%I") + " %p"
        dates = {}
        for day in formats:
            with suppress(ValueError):
                dates[day] = datetime.strptime(text, day + time)
        formats, differ = list(dates), differ or len(set(dates.values())) > 1
    return len(formats) == 1 if differ else bool(formats)


def looked_like_values(counts: Counts) -> bool:
    """Text that spelled numbers or dates was not cut into tokens, nor were codes between spaces."""
    texts = Counter(
        dict.fromkeys(filter(None, counts.levels[:: 1 + len(counts.levels) // 2000]), 1)
    )
    are_codes = all(text.replace(" ", "").isdigit() for text in texts)
    return are_codes or any(find_text_parser(texts, Counter(), None))
