"""Columns whose cells need a step before they can be read: dates as text, lists and vectors.

`fit` chooses each such column's parser once, and the fitted model keeps it.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from numbers import Number
from typing import Any

import numpy as np

from skmlp._base.plain import saved_as
from skmlp.preprocessing._input.cells import (
    INFINITY,
    MISSING,
    MISSING_WORDS,
    UnreadableCell,
    level_name,
    read_cell,
)

CONTAINERS = list, tuple, set, frozenset, np.ndarray, Mapping
LONGEST_VECTOR = 16_384

#: What may stand in the place of ISO 8601's day. Years of two digits say too little.
_DAY_FORMATS = (
    *(
        mark.join(order)
        for mark in "/-."
        for order in (("%Y", "%m", "%d"), ("%d", "%m", "%Y"), ("%m", "%d", "%Y"))
    ),
    *(
        form.replace("%b", month)
        for month in ("%b", "%B")
        for form in ("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y", "%b %Y", "%b-%Y")
    ),
    "%Y-%m",
    "%Y年%m月%d日",
)


@saved_as("reading.dates")
@dataclass(frozen=True)
class DateText:
    """Text in ISO 8601, or with another form of the day."""

    day_format: str = "%Y-%m-%d"
    assume_utc: bool = False  # where only some cells have a zone

    def parse(self, text: str) -> datetime | None:
        """Return the date that a text spells, if any."""
        if date := _from_iso(text):
            return date
        time = ("", " %H:%M", " %H:%M:%S")[min(text.count(":"), 2)]
        if text[-2:].upper() in ("AM", "PM"):
            time = time.replace("%H", "%I") + " %p"
        with suppress(ValueError):
            return datetime.strptime(text, self.day_format + time)
        return None

    def __call__(self, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        date = self.parse(text := value.strip())
        if date is None and not MISSING_WORDS.fullmatch(text):
            example = datetime(2001, 12, 31).strftime(self.day_format)
            raise UnreadableCell(
                f"held dates during fit, but now holds {text[:60]!r}. Give them as dates, or as "
                f"text like {example!r}."
            )
        return date.replace(tzinfo=UTC) if date and self.assume_utc and not date.tzinfo else date


def _from_iso(text: str) -> datetime | None:
    try:  # Eight digits without a hyphen may be any number.
        return datetime.fromisoformat(text.replace(" UTC", "Z")) if text[4:5] == "-" else None
    except ValueError:
        return None


def date_parsers(texts: Iterable[str]) -> list[DateText]:
    """Return the parsers that make a date of every text. Several leave the day in doubt."""
    parsers = [DateText(), *map(DateText, _DAY_FORMATS)]
    zoned, differ = set(), False
    for text in texts:
        if date := _from_iso(text):
            zoned.add(date.tzinfo is not None)
        if date or MISSING_WORDS.fullmatch(text):
            continue
        dates = {parser: date for parser in parsers if (date := parser.parse(text))}
        if not (parsers := list(dates)):
            return []
        zoned.add(False)
        differ |= len(set(dates.values())) > 1
    parsers = parsers if differ else parsers[: bool(zoned)]
    return [DateText(parser.day_format, len(zoned) == 2) for parser in parsers]


@saved_as("reading.tags")
@dataclass(frozen=True)
class TagList:
    """Lists, tuples, sets and dicts, which are read as one text with a separator between tags."""

    separator: str = "|"

    def __call__(self, value: Any) -> Any:
        if not isinstance(value, CONTAINERS):
            return value
        if isinstance(value, Mapping):
            tags = {f"{key}={name}" for key, item in value.items() if (name := _tag(item))}
        else:
            tags = set(map(_tag, value.ravel() if isinstance(value, np.ndarray) else value))
        return self.separator.join(sorted(tag.replace(self.separator, "/") for tag in tags if tag))


def _tag(item: Any) -> str:
    if isinstance(item, set | frozenset):
        return TagList()(item)
    item = item.tolist() if isinstance(item, np.ndarray) else item
    return str(item) if isinstance(item, CONTAINERS) else level_name(read_cell(item))


@saved_as("reading.vectors")
@dataclass(frozen=True)
class Vector:
    """Arrays, tuples and dicts of numbers. Readers of single values see an empty column."""

    size: int
    keys: list[str] | None = None  # of dicts

    def __call__(self, value: Any) -> None:
        return None

    def matrix(self, values: Sequence[Any]) -> np.ndarray:
        """Return a row of float64 for each cell, with NaN for what is missing."""
        result = np.full((len(values), self.size), np.nan)
        for row, value in enumerate(values):
            if (value := unpacked(value)) is None:
                continue
            if isinstance(value, Mapping) and {*map(str, value)} == {*(self.keys or ())}:
                by_name = {str(key): item for key, item in value.items()}
                value = [by_name[key] for key in self.keys or ()]
            numbers = as_numbers(value)
            if numbers is None or len(numbers) != self.size:
                wanted = f"vectors of {self.size} numbers" + f" named {self.keys}" * bool(self.keys)
                raise UnreadableCell(f"should hold {wanted}, but holds {str(value)[:60]}.")
            result[row] = numbers
        if np.isinf(result).any():
            raise UnreadableCell(INFINITY)
        return result


def unpacked(value: Any) -> Any:
    """Return a cell's container, also from text such as "[1, 2, 3]"; None if it is missing."""
    if isinstance(value, str) and re.match(r"\s*\[\s*[-\d]", value):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, CONTAINERS):
        return value if getattr(value, "ndim", 1) and len(value) else None
    return None if read_cell(value)[0] == MISSING else value


def as_numbers(value: Any) -> np.ndarray | None:
    """Flatten a list, tuple or array, if it holds nothing but numbers and None."""
    if isinstance(value, list | tuple | np.ndarray):
        with suppress(ValueError, TypeError, OverflowError):
            array = np.asarray(value).ravel()
            if array.dtype.kind in "biuf" or all(
                x is None or isinstance(x, Number) for x in array.tolist()
            ):
                return array.astype(np.float64)
    return None


CellParser = DateText | TagList | Vector
