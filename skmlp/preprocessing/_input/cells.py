"""What one cell of a table means, whichever library or dtype held it."""

import datetime
import decimal
import enum
import math
import numbers
import re
import sys
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from skmlp.preprocessing._input.containers import is_instance

# Kinds of cell. They are bits, so that a column's kind is the union of its cells' kinds and an
# all-missing column has none. Saved models hold these numbers.
MISSING, NUMBER, DATE, ZONED_DATE, DURATION, TEXT = 0, 1, 2, 4, 8, 16
ANY_DATE = DATE | ZONED_DATE
_KIND_NAMES = {
    NUMBER: "numbers",
    DATE: "dates",
    ZONED_DATE: "dates with a time zone",
    DURATION: "durations",
    TEXT: "text",
}

# A kind and a value: a number, seconds (since 1970 in UTC, for a date) or a string.
Cell = tuple[int, Any]
MISSING_CELL: Cell = (MISSING, math.nan)

DAY = 86_400
_EPOCH_DAY = datetime.date(1970, 1, 1).toordinal()

#: What programs write for a missing value. Among numbers or dates it needs no mention.
MISSING_WORDS = re.compile(r"|#?n/?a|nan|nat|<na>|null|none", re.IGNORECASE)
#: What people and spreadsheets write. However many there are, the other cells decide the kind.
PLACEHOLDERS = re.compile(
    r"[-–—?.*_/\s]+|n\.[ad]\.?|nil|missing|unknown|tb[acd]|\\n|#[a-z/0]+[!?]|(?:0+[-/.: ]){2,}0+",
    re.IGNORECASE,
)
_FLAGS = ("0", "0.0", "false", "False", "FALSE"), ("1", "1.0", "true", "True", "TRUE")
# Leading zeros make a code, and "1.10" may be another version than "1.1".
_WHOLE = re.compile(r"(?<![\w.])(-?(?:0|[1-9][0-9]*))(?:\.0)?(?![\w.])")

INFINITY = (
    "contains infinity, or a value too large for float64. Replace it with a finite number, or "
    "with NaN if the value is unknown."
)


class UnreadableCell(ValueError):
    """A cell that no model can use. The message continues "Column 'name' ..."."""


def describe_kinds(kinds: int) -> str:
    """Put a union of kinds into words."""
    return " and ".join(name for kind, name in _KIND_NAMES.items() if kinds & kind)


def to_seconds(times: np.ndarray) -> np.ndarray:
    """Convert datetime64 or timedelta64 of any resolution to seconds, and NaT to NaN.

    Whole seconds and the fraction are converted apart, here and in `read_cell`, so that every
    resolution and every library gives the same bits.
    """
    whole = times.astype(f"{times.dtype.kind}8[s]")
    return whole.view(np.int64) + (times - whole) / np.timedelta64(1, "s")


def read_cell(value: Any) -> Cell:
    """Classify a Python or NumPy scalar. An object of an unknown type counts as its text."""
    if type(value) is str:
        text = value.strip().replace("\N{NO-BREAK SPACE}", " ")
        return (TEXT, unicodedata.normalize("NFC", text)) if text else MISSING_CELL
    if type(value) is float:
        return (NUMBER, value) if value == value else MISSING_CELL
    if type(value) is datetime.datetime:  # Parsers make many, so they skip the tests below.
        return _read_time(value)
    if isinstance(value, enum.Enum):
        return read_cell(value.value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        kind = DATE if isinstance(value, np.datetime64) else DURATION
        return MISSING_CELL if np.isnat(value) else (kind, float(to_seconds(np.array([value]))[0]))
    if isinstance(value, int | np.integer | np.bool_):
        if abs(whole := int(value)) > sys.float_info.max:
            raise UnreadableCell(INFINITY)
        return NUMBER, whole
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return MISSING_CELL
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return _read_time(value)
    if isinstance(value, decimal.Decimal | numbers.Real):
        return read_cell(float(value))
    if isinstance(value, numbers.Complex):
        raise UnreadableCell("holds complex numbers. Complex data not supported.")
    if isinstance(value, list | np.ndarray):
        raise UnreadableCell("holds lists. Give each of their elements a column of its own.")
    if isinstance(value, bytes):
        return read_cell(value.decode(errors="backslashreplace"))
    if is_instance(value, "pandas", "Period"):
        return _read_time(value.start_time)
    return read_cell(str(value))


def _read_time(value: Any) -> Cell:
    """Read a date, a time of day or a duration."""
    # pandas' subclasses carry nanoseconds in an attribute of their own.
    if isinstance(value, datetime.timedelta):
        nanoseconds = value.microseconds * 1000 + getattr(value, "nanoseconds", 0)
        return DURATION, value.days * DAY + value.seconds + nanoseconds / 1e9
    if hasattr(value, "asm8") and not 1 <= value.year <= 9999:
        return ZONED_DATE if value.tzinfo else DATE, read_cell(value.asm8)[1]
    kind, seconds, nanoseconds = DURATION, 0, 0
    if isinstance(value, datetime.date):
        kind, seconds = DATE, (value.toordinal() - _EPOCH_DAY) * DAY
    if isinstance(value, datetime.datetime | datetime.time):
        seconds += value.hour * 3600 + value.minute * 60 + value.second
        nanoseconds = value.microsecond * 1000 + getattr(value, "nanosecond", 0)
    if isinstance(value, datetime.datetime) and (offset := value.utcoffset()) is not None:
        kind, seconds = ZONED_DATE, seconds - int(offset.total_seconds())
    return kind, seconds + nanoseconds / 1e9


def level_name(cell: Cell) -> str:
    """Spell a cell as a category: 1, 1.0, True and "1" are all "1", and missing is ""."""
    kind, value = cell
    if kind == TEXT:
        return value
    if kind == MISSING:
        return ""
    if kind & ANY_DATE:
        return str(np.datetime64(round(value * 1000), "ms")).removesuffix("T00:00:00.000")
    if kind == DURATION:
        return f"{value!r} s"
    if isinstance(value, int) or value.is_integer():
        return str(int(value))
    if math.isinf(value):
        raise UnreadableCell(INFINITY)
    # A float32 0.1 is the category 0.1, not 0.10000000149.
    single = np.float32(value)
    return str(single) if float(single) == value else repr(value)


def fold_case(text: str) -> str:
    """Spell a text so that its capitals make no difference, in Turkish either."""
    return text.replace("İ", "i").replace("ı", "i").casefold()


def number_name(text: str) -> str | None:
    """Return the `level_name` of the number or boolean that a text spells, if it spells one."""
    if text.lower() in ("false", "true"):
        return "1" if text.lower() == "true" else "0"
    try:
        value = int(text) if text.isdecimal() else float(text)
        return level_name((NUMBER, value)) if value == value else None
    except ValueError:
        return None


def spellings(name: str) -> Sequence[str]:
    """List the texts that spell a level's value: "TRUE" and "True", "7.0" and "7", "(0, 5]"...

    The list is the same for all of them, and is empty for a level that has one spelling.
    """
    for flag in _FLAGS:
        if name in flag:
            return flag
    if _WHOLE.fullmatch(name) or (name[:1] in "([" and name[-1:] in ")]" and _WHOLE.search(name)):
        return _WHOLE.sub(r"\1", name), _WHOLE.sub(r"\1.0", name)
    return ()
