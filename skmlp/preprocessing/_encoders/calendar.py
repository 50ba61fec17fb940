"""Where a date lies in the calendar: its weekday, its month, and whether it is a special day."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from skmlp._base.plain import saved_as
from skmlp.preprocessing._encoders.base import Chunk, Encoder
from skmlp.preprocessing._input.cells import DAY

#: Whole numbers as floats: an array, or a tensor of an ONNX graph.
T = TypeVar("T", bound=Any)

#: A rule picks some days. These are the numbers of rules of each kind that `rules_of` lists.
_SIZES = (7, 12, 31, 31, 12 * 31, 12 * 7 * 5, 12 * 7 * 5, 12 * 7 * 6)
_STARTS = np.cumsum([0, *_SIZES]).tolist()
WEEKDAYS, MONTHS, N_RULES = np.arange(*_STARTS[:2]), np.arange(*_STARTS[1:3]), _STARTS[-1]
#: The kinds from this one on are those of special days.
FIRST_SPECIAL = 2
LAST_DAY = 1e9


def rules_of(days: T, floor: Callable[[T], T]) -> list[T]:
    """For days since 1970, the number of the rule of each kind that picks them."""
    month, day = _civil(days, floor)
    days_left = -_civil(days - day + 31, floor)[1] - day + 30  # in the month
    weekday = days + 3 - floor((days + 3) / 7) * 7  # from Monday on
    in_month = month * 7 + weekday
    kinds = [
        weekday,
        month,
        day,  # such as a payday
        days_left,
        month * 31 + day,  # a fixed holiday
        in_month * 5 + floor(day / 7),  # the fourth Thursday of November
        in_month * 5 + floor(days_left / 7),  # the last Monday of May
        in_month * 6 + floor((day + 6) / 7),  # the day after the fourth Thursday
    ]
    return [kind + start for kind, start in zip(kinds, _STARTS, strict=False)]


def _civil(days: T, floor: Callable[[T], T]) -> tuple[T, T]:
    """The month and its day, both from 0, by Howard Hinnant's formulas for years from March."""
    days = days + 719468
    of_era = days - floor(days / 146097) * 146097
    leap_days = floor(of_era / 1460) - floor(of_era / 36524) + floor(of_era / 146096)
    year = floor((of_era - leap_days) / 365)
    of_year = of_era - (year * 365 + floor(year / 4) - floor(year / 100))
    month = floor((of_year * 5 + 2) / 153)
    return month + 2 - floor(month / 10) * 12, of_year - floor((month * 153 + 2) / 5)


def rule_numbers(days: np.ndarray) -> np.ndarray:
    """`rules_of` as integers, by kind and day. A day that no calendar has gets `N_RULES`."""
    known = np.abs(days) < LAST_DAY
    return np.where(known, rules_of(np.where(known, days, 0), np.floor), N_RULES).astype(np.intp)


@saved_as("encoder.calendar")
@dataclass(eq=False)
class Calendar(Encoder):
    """Each output is the sum of some values, one for each of its rules that picks the date."""

    position: int  # in `Chunk.numbers`
    rules: np.ndarray
    outputs: np.ndarray  # for each rule
    values: np.ndarray

    @cached_property
    def table(self) -> np.ndarray:
        """The values by rule and output, with a last row of zeros."""
        table = np.zeros((N_RULES + 1, len(self.sources)))
        table[self.rules, self.outputs] = self.values
        return table

    def days(self, rows: Chunk) -> np.ndarray:
        """Each row's day since 1970."""
        return np.floor(rows.local_times(np.array([self.position]), self.sources[:1])[:, 0] / DAY)

    def transform(self, rows: Chunk, out: np.ndarray) -> None:
        days, places = np.unique(self.days(rows), return_inverse=True)
        out[:] = self.table[rule_numbers(days)].sum(axis=0)[places]

    def derivative(self, rows: Chunk, out: np.ndarray) -> None:
        pass  # It is flat within a day.
