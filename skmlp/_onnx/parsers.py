"""Numbers, dates and times as text, read by the patterns of `preprocessing._input`.

ONNX can only tell whether a whole string matches. So each field is found bit by bit: the pattern is
matched again, with that field narrowed to the digits or words that have the bit.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import cache

import numpy as np

from skmlp._onnx.graph import DOUBLE, Value, encodable, side_by_side
from skmlp.preprocessing._input.cells import DAY
from skmlp.preprocessing._input.date_text import ANY_YEAR, DateText, TimeText
from skmlp.preprocessing._input.number_text import NumberText
from skmlp.preprocessing._input.parsers import TextParser
from skmlp.preprocessing._input.patterns import (
    SPACE,
    Digits,
    Field,
    GroupedDigits,
    Pattern,
    Words,
    any_of,
)

_NOTHING = r"[^\x00-\x{10ffff}]"
_MANY_WORDS = 64
_DIGITS_WITH_BIT = {1: "[13579]", 2: "[2367]", 4: "[4567]", 8: "[89]"}
# What `_days` gives for the 1st of January 1970, which was a Thursday.
_EPOCH, _EPOCH_WEEKDAY = 719_468, 3


class Matches:
    """The graph's twin of `Pattern.read`, for a column of strings."""

    def __init__(self, text: Value, pattern: Pattern) -> None:
        self.text, self.pattern = text, pattern
        self._matching: Callable[[str], Value] = cache(self._match)
        self.any = self._matching("|".join(map(pattern.filled, pattern.forms)))
        # Once that has been checked, any letters may stand for a month. It saves most of the size.
        self._loose = {
            name: f"[{''.join(sorted({*''.join(field.values)}))}]{{3,}}"
            for name, field in pattern.fields.items()
            if isinstance(field, Words) and len(field.values) > _MANY_WORDS
        }

    def has(self, quantity: str) -> Value:
        """1 where a text has the quantity, and else 0."""
        return self._total(quantity, lambda field: [(field.regex, 1)])

    def get(self, quantity: str, default: float = 0) -> Value:
        """Its value."""
        value = self._total(quantity, _probes)
        return value + (-self.has(quantity) + 1) * default if default else value

    def _total(self, quantity: str, probes: Callable[[Field], list[tuple[str, float]]]) -> Value:
        """Add up the weights of the probes that match in the place of the quantity's fields."""
        total = self.text.fill(0, DOUBLE)
        for name, field in self.pattern.fields.items():
            forms = [form for form in self.pattern.forms if name in self.pattern.names(form)]
            if field.quantity != quantity or not forms:
                continue
            regexes, weights = zip((_NOTHING, 0), *probes(field), strict=True)
            narrowed = (self._loose | {name: regex} for regex in regexes)
            absent, *found = (
                self._matching("|".join(self.pattern.filled(form, **fields) for form in forms))
                for fields in narrowed
            )
            # A text that leaves out an optional field matches whatever stands in its place.
            total += (side_by_side(found) - absent) @ np.array(weights[1:], float)[:, np.newaxis]
        return total

    def _match(self, regex: str) -> Value:
        padded = encodable(f"(?i){SPACE}*(?:{regex}){SPACE}*")
        return self.text.apply("RegexFullMatch", pattern=padded).cast(DOUBLE)


def _probes(field: Field) -> list[tuple[str, float]]:
    """Narrower patterns for a field, with weights. Those that match add up to its value."""
    if isinstance(field, Words):
        by_value = defaultdict(list)
        for word, value in field.values.items():
            by_value[value].append(word)
        return [(any_of(words), value) for value, words in by_value.items()]
    return [
        (_with_digit(field, place, digits), bit * 10.0 ** _power(field, place))
        for place in range(field.most)
        for bit, digits in _DIGITS_WITH_BIT.items()
    ]


def _power(field: Digits | GroupedDigits, place: int) -> int:
    return -1 - place if isinstance(field, Digits) and field.is_fraction else place


def _with_digit(field: Digits | GroupedDigits, place: int, digits: str) -> str:
    """The field with one of these digits at a place, which counts from the decimal mark."""
    if isinstance(field, GroupedDigits):
        return f"(?:[0-9]{field.mark}?)*{digits}(?:{field.mark}?[0-9]){{{place}}}"
    near = f"[0-9]{{{place}}}"
    far = f"[0-9]{{{max(field.fewest - place - 1, 0)},{field.most - place - 1}}}"
    return near + digits + far if field.is_fraction else far + digits + near


def parse(text: Value, parser: TextParser) -> tuple[Value, Value]:
    """A column's numbers or seconds, NaN where unread, and the dates' offsets from UTC."""
    found = Matches(text, parser.pattern)
    offset = text.fill(0, DOUBLE)
    if isinstance(parser, NumberText):
        value = _number(found)
    elif isinstance(parser, TimeText):
        value = found.get("sign", 1) * found.get("days") * DAY + _clock(found)
    else:
        ahead = found.get("zone_hours") * 60 + found.get("zone_minutes")
        offset = (found.get("zone") * 60 + found.get("sign") * ahead) * 60
        value = _local_time(found, parser) - offset
    return value.replace(found.any.apply("Equal", 0), np.nan), offset


def _number(found: Matches) -> Value:
    exponent = found.get("exponent") * found.get("exponent_sign", 1)
    size = (found.get("whole") + found.get("fraction")) * exponent.like(10).apply("Pow", exponent)
    signs = [found.get(quantity, 1) for quantity in ("sign", "inner_sign", "last_sign")]
    return size * found.get("unit", 1) * signs[0].apply("Min", *signs[1:])


def _hour(found: Matches) -> Value:
    hour, half = found.get("hour"), found.get("half")
    return (_modulo(hour, 12) + (half - 1) * 12).replace(half.apply("Equal", 0), hour)


def _clock(found: Matches) -> Value:
    minutes = _hour(found) * 60 + found.get("minute")
    return minutes * 60 + found.get("second") + found.get("fraction")


def _local_time(found: Matches, parser: DateText) -> Value:
    """Seconds since 1970 by a date's own clock, or NaN if there is no such day or hour."""
    short = _modulo(found.get("short_year") - parser.first_year, 100) + parser.first_year
    year = found.get("year", ANY_YEAR).replace(found.has("short_year").apply("Equal", 1), short)
    month, day = found.get("month", 1), found.get("day", 1)
    first = _days(year * 12 + month)
    # The first week of a year is the one that has the 4th of January.
    monday = first + 3 - _modulo(first + (3 + _EPOCH_WEEKDAY), 7)
    by_week = monday + (found.get("week") - 1) * 7 + found.get("weekday", 1) - 1
    days = (first + day - 1).replace(found.has("week").apply("Equal", 1), by_week)
    margins = [
        year - 1,
        month - 1,
        -month + 12,
        day - 1,
        _days(year * 12 + month + 1) - first - day,
    ]
    margins += [-_hour(found) + 23, -found.get("minute") + 59, -found.get("second") + 59]
    is_wrong = (-margins[0].apply("Min", *margins[1:])).apply("Greater", 0)
    return (days * DAY + _clock(found)).replace(is_wrong, np.nan)


def _days(months: Value) -> Value:
    """The days from 1970 to a month's start. Years count from March, so leap days come last."""
    year = _quotient(months - 3, 12)
    leap_days = _quotient(year, 4) - _quotient(year, 100) + _quotient(year, 400)
    return year * 365 + leap_days + _quotient((months - 3 - year * 12) * 153 + 2, 5) - _EPOCH


def _quotient(value: Value, divisor: int) -> Value:
    return (value / divisor).apply("Floor")


def _modulo(value: Value, divisor: int) -> Value:
    return value - _quotient(value, divisor) * divisor
