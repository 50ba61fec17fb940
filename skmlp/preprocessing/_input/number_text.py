"""Numbers that are written as text, with thousands separators, a currency or a unit."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

from skmlp._base.plain import saved_as
from skmlp.preprocessing._input.patterns import (
    SPACE,
    Digits,
    Field,
    GroupedDigits,
    Pattern,
    Words,
    any_of,
)

#: What may stand before a number and changes nothing: a spreadsheet's quotes, and a bound.
OPENING = f"""(?:[='"<>≤≥~≈]|{SPACE})*"""
_MINUS = {"-", "\N{MINUS SIGN}", "\N{EN DASH}", "("}
SIGNS = {"+": 1} | dict.fromkeys(sorted(_MINUS), -1)


@saved_as("reading.numbers")
@dataclass(frozen=True)
class NumberText:
    """A number is read as it is written: "5%" is 5. Its currency and its unit may be left out."""

    meaning: ClassVar[str] = "numbers"

    decimal: str = "."
    thousands: str = ""  # besides spaces and apostrophes, which can mean nothing else
    currency: str = ""  # or any other label that may come first, in lower case
    units: dict[str, float] = field(default_factory=dict)  # in lower case, each with its factor
    has_levels: bool = False  # whether its other cells recur, so that it is a category as well

    @cached_property
    def pattern(self) -> Pattern:
        fields: dict[str, Field] = {
            "sign": Words("sign", SIGNS),
            "inner": Words("inner_sign", SIGNS),
            "last": Words("last_sign", {"+": 1, "-": -1}),
            "whole": GroupedDigits("whole", f"[{self.thousands}'’_{SPACE[1:]}"),
            "fraction": Digits("fraction", 1, 24, is_fraction=True),
            "exponent": Digits("exponent", 1, 3),
            "exponent_sign": Words("exponent_sign", {"+": 1, "-": -1}),
            "unit": Words("unit", self.units),
        }
        currency = any_of([self.currency])
        before = f"{OPENING}(?:<sign>{SPACE}*)?"
        after = f"<last>?(?:{SPACE}*<unit>)?" if self.units else "<last>?"
        if self.currency:
            before += f"(?:{currency}{SPACE}*<inner>?)?"
            after += f"(?:{SPACE}*{currency})?"
        # "12,-" is a price without cents, and "12-" a negative amount in bookkeeping.
        mark, exponent = f"[{self.decimal}]", "(?:e<exponent_sign>?<exponent>)?"
        ends = [f"(?:{mark}<fraction>)?{exponent}{after}", f"{mark}[-–]*(?:{SPACE}*{currency})?"]
        numbers = [*(f"<whole>{end}" for end in ends), f"{mark}<fraction>{exponent}{after}"]
        return Pattern([f'{before}{number}[)"]?' for number in numbers], fields)

    def parse(self, text: str) -> float | None:
        """Return the number that a text spells, if any."""
        if (parts := self.pattern.split(text)) is None:
            return None
        get = parts.get
        value: float = self.pattern.fields["whole"].value(get("whole") or "0")
        if get("fraction") or get("exponent"):
            exponent = f"{get('exponent_sign', '')}{get('exponent') or 0}"
            value = float(f"{value}.{parts['fraction']}e{exponent}")
        if unit := get("unit"):
            value *= self.pattern.fields["unit"].value(unit)
        signs = get("sign"), get("inner"), get("last")
        return value if _MINUS.isdisjoint(signs) else -value
