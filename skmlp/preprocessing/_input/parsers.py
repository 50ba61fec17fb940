"""Columns whose cells need a step before they can be read: lists, vectors, and values as text.

`fit` chooses each such column's parser once, and the fitted model keeps it.
"""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any

import numpy as np

from skmlp._base.plain import saved_as
from skmlp.preprocessing._input.cells import (
    ANY_DATE,
    DURATION,
    INFINITY,
    MISSING,
    NUMBER,
    UnreadableCell,
    fold_case,
    level_name,
    read_cell,
)
from skmlp.preprocessing._input.date_text import ISO, DateText, TimeText
from skmlp.preprocessing._input.number_text import NumberText

CONTAINERS = list, tuple, set, frozenset, np.ndarray, Mapping
LONGEST_VECTOR = 16_384

_NUMBER = r"-?\d+(?:\.\d*)?(?:e[-+]\d+)?"
#: A tuple, a NumPy array, or coordinates.
_PRINTED_NUMBERS = re.compile(
    rf"\({_NUMBER}(?:, {_NUMBER})+\)|\[\s*{_NUMBER}(?:\s+{_NUMBER})*\s*\]"
    r"|-?\d+\.\d+, ?-?\d+\.\d+"
)


@saved_as("reading.tags")
@dataclass(frozen=True)
class TagList:
    """Lists, tuples, sets and dicts, which are read as one text with a separator between tags."""

    separator: str = "|"
    ignores_case: bool = True  # in the order of the tags

    def __call__(self, value: Any) -> Any:
        if not isinstance(value, CONTAINERS):
            return value
        if isinstance(value, Mapping):
            tags = {f"{key}={name}" for key, item in value.items() if (name := _tag(item))}
        else:
            tags = set(map(_tag, value.ravel() if isinstance(value, np.ndarray) else value))
        names = sorted(tag.replace(self.separator, "/") for tag in tags if tag)
        return self.separator.join(sorted(names, key=fold_case) if self.ignores_case else names)


def _tag(item: Any) -> str:
    if isinstance(item, set | frozenset):
        return TagList(ignores_case=False)(item)
    item = item.tolist() if isinstance(item, np.ndarray) else item
    return str(item) if isinstance(item, CONTAINERS) else level_name(read_cell(item))


@saved_as("reading.vectors")
@dataclass(frozen=True)
class Vector:
    """Arrays, tuples and dicts of numbers. Readers of single values see no more than tags."""

    size: int
    keys: list[str] | None = None  # of dicts
    has_tags: bool = False  # whether the numbers may just as well be codes

    def __call__(self, value: Any) -> Any:
        return TagList()(unpacked(value)) if self.has_tags else None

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
    if isinstance(value, str) and _PRINTED_NUMBERS.fullmatch(value := value.strip()):
        value = [float(number) for number in re.findall(_NUMBER, value)]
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


TextParser = NumberText | DateText | TimeText
CellParser = TextParser | TagList | Vector


def plain_parser(kinds: int) -> TextParser | None:
    """Return the parser for text among typed cells. It takes only forms that have one meaning."""
    if kinds and not kinds & ~ANY_DATE:
        return DateText()
    return NumberText() if kinds == NUMBER else TimeText() if kinds == DURATION else None


def parsed_with_levels(parsers: Mapping[int, CellParser]) -> set[int]:
    """Return the columns of numbers whose other cells are the levels of a category."""
    return {
        k for k, parser in parsers.items() if isinstance(parser, NumberText) and parser.has_levels
    }


def joint_parser(parsers: Sequence[CellParser]) -> CellParser | None:
    """Return a parser that reads the cells of several shards as their own did, if there is one."""
    first = parsers[0]
    if all(parser == first for parser in parsers):
        return first
    numbers = [parser for parser in parsers if isinstance(parser, NumberText)]
    if len(numbers) == len(parsers):
        # A shard may lack the cells that show a currency or a unit.
        joint = max(numbers, key=lambda parser: len(parser.units) + bool(parser.currency))
        agree = (
            (p.decimal, p.currency or joint.currency) == (joint.decimal, joint.currency)
            and p.units.items() <= joint.units.items()
            for p in numbers
        )
        return joint if all(agree) else None
    dates = [parser for parser in parsers if isinstance(parser, DateText)]
    forms = {(p.day_format, p.first_year) for p in dates} - {(ISO, DateText.first_year)}
    if len(dates) < len(parsers) or len(forms) > 1:
        return None
    offsets = sorted({offset for parser in dates for offset in parser.offsets})
    joint_date = DateText(*forms.pop()) if forms else DateText()
    return replace(joint_date, offsets=tuple(sorted({*offsets[:1], *offsets[-1:]})))
