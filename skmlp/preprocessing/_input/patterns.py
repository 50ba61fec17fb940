"""Regular expressions with fields that stand for numbers.

They keep to the syntax that Python shares with RE2, so that an ONNX graph reads text by the same
rules. No text may match a pattern in two ways. Case is ignored.
"""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

SPACE = "[ \t\r\n\N{NO-BREAK SPACE}\N{THIN SPACE}\N{NARROW NO-BREAK SPACE}]"
_PLACEHOLDER = re.compile(r"<(\w+)>")


def any_of(words: Iterable[str]) -> str:
    """A pattern for some literal words, in which a space is any run of spaces."""
    escaped = (re.sub(r"([\\.^$*+?()[\]{}|])", r"\\\1", word) for word in words)
    return "(?:" + "|".join(word.replace(" ", f"{SPACE}+") for word in escaped) + ")"


@dataclass(frozen=True)
class Digits:
    """A whole number, or the digits after a decimal mark."""

    quantity: str
    fewest: int
    most: int
    is_fraction: bool = False

    @property
    def regex(self) -> str:
        return f"[0-9]{{{self.fewest},{self.most}}}"

    def value(self, text: str) -> float:
        return float(f"0.{text}") if self.is_fraction else int(text)


@dataclass(frozen=True)
class GroupedDigits:
    """A whole number that may have marks between its thousands, or between India's lakhs."""

    quantity: str
    mark: str  # a pattern
    most: int = 21

    @property
    def regex(self) -> str:
        groups = f"(?:(?:{self.mark}[0-9]{{2}}){{0,5}}|(?:{self.mark}[0-9]{{3}}){{0,5}})"
        return f"(?:[0-9]{{1,{self.most}}}|[1-9][0-9]{{0,2}}{groups}{self.mark}[0-9]{{3}})"

    def value(self, text: str) -> float:
        return int(text if text.isdigit() else "".join(filter(str.isdigit, text)))


@dataclass(frozen=True)
class Words:
    """One of some words, which are given in lower case."""

    quantity: str
    values: Mapping[str, float]

    @cached_property
    def regex(self) -> str:
        return any_of(self.values)

    def value(self, text: str) -> float:
        # A few letters, such as the long s, match another one and yet have their own lower case.
        return self.values.get(" ".join(text.lower().split()), math.nan)


Field = Digits | GroupedDigits | Words


@dataclass(frozen=True)
class Pattern:
    """Forms of text that exclude each other. ``<name>`` in a form stands for one of the fields."""

    forms: list[str]
    fields: Mapping[str, Field]

    def split(self, text: str) -> dict[str, str] | None:
        """Return the parts of a text by the name of their field, or None if it has no such form."""
        for regex in self._compiled:
            if found := regex.fullmatch(text):
                return found.groupdict("")
        return None

    def read(self, text: str) -> dict[str, float] | None:
        """The same as numbers, by quantity. Those that the text lacks are left out."""
        if (parts := self.split(text)) is None:
            return None
        fields = self.fields
        return {fields[k].quantity: fields[k].value(part) for k, part in parts.items() if part}

    def names(self, form: str) -> list[str]:
        """The fields of a form, in order."""
        return _PLACEHOLDER.findall(form)

    def filled(self, form: str, **regexes: str) -> str:
        """A form as a regular expression. A field that is not given here has its own."""
        return _PLACEHOLDER.sub(lambda m: regexes.get(m[1]) or self.fields[m[1]].regex, form)

    @cached_property
    def _compiled(self) -> list[re.Pattern[str]]:
        groups = {name: f"(?P<{name}>{field.regex})" for name, field in self.fields.items()}
        return [re.compile(self.filled(form, **groups), re.IGNORECASE) for form in self.forms]
