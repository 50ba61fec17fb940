"""Looking up the levels of a categorical column, as `_levels.find_level` does."""

import re
import unicodedata
from functools import cache
from typing import Any

import numpy as np
from onnx import numpy_helper

from skmlp._onnx import table
from skmlp._onnx.graph import DOUBLE, FLOAT, INTEGER, STRING, Value, encodable, side_by_side
from skmlp.preprocessing._encoders.levels import Levels
from skmlp.preprocessing._input.cells import (
    ANY_DATE,
    DURATION,
    MISSING_WORDS,
    NUMBER,
    TEXT,
    fold_case,
    level_name,
    number_name,
)

#: From here on, float64 cannot tell all whole numbers apart.
EXACT = 2**53
# RE2 limits the size of a pattern.
_BLOCK = 1023


def form_of(category: Levels) -> str:
    """How the column is passed. What float64 cannot hold exactly is passed as text."""
    kinds = category["kinds"]
    if kinds == DURATION:
        return table.DURATIONS
    if kinds and not kinds & ~ANY_DATE:
        return table.DATES
    if kinds & ~NUMBER or any(abs(float(name or 0)) >= EXACT for name in category["levels"]):
        return table.TEXT
    return table.NUMBERS


def find_levels(inputs: table.GraphInputs, column: table.Column, category: Levels) -> Value:
    """The level of each cell, as a column. It is 0 for an unknown one."""
    form, missing = form_of(category), category["levels"].get("", 0)
    levels = {name: level for name, level in category["levels"].items() if name}
    keys: dict[Any, int]
    if form == table.TEXT:
        text = _stripped(inputs.text(column))
        inputs.mark_unreadable(text.apply("RegexFullMatch", pattern=_other_padding()))
        levels |= category.get("spellings", {})
        keys = _text_keys(levels, missing, bool(category["kinds"] & NUMBER))
        return _look_up_text(text, keys, category)
    numbers = inputs.numbers_without_infinity([column])
    if form == table.DATES:
        numbers = (numbers * 1000).apply("Round")
        keys = {np.datetime64(name, "ms").astype(np.int64): n for name, n in levels.items()}
    elif form == table.DURATIONS:
        keys = {float(name.removesuffix(" s")): n for name, n in levels.items()}
    else:
        keys = {x: n for name, n in levels.items() for x in _numbers_named(name)}
    return look_up(numbers, keys).replace(numbers.apply("IsNaN"), missing)


def find_parsed_levels(numbers: Value, text: Value, category: Levels) -> Value:
    """The same for text that has been parsed as numbers. Its other cells may be levels too."""
    levels = category["levels"]
    words = {name: level for name, level in levels.items() if name and number_name(name) != name}
    missing = levels.get("", 0)
    found = _look_up_text(_stripped(text), _text_keys(words, 0, False), category)
    is_missing = text.apply("RegexFullMatch", pattern=rf"(?i)\s*(?:{MISSING_WORDS.pattern})\s*")
    others = found.replace(is_missing, missing) if words else found.like(missing)
    # The last bit of a parsed fraction may differ, so those are compared in float32.
    rounded = numbers.cast(FLOAT).cast(DOUBLE)
    rounded = rounded.replace(numbers.apply("Floor").apply("Equal", numbers), numbers)
    values = {float(name): level for name, level in levels.items() if name and name not in words}
    keys = {x if x.is_integer() else float(np.float32(x)): level for x, level in values.items()}
    return look_up(rounded, keys).replace(numbers.apply("IsNaN"), others)


def _look_up_text(text: Value, keys: dict[str, int], category: Levels) -> Value:
    """Find the keys as they are, and else the levels in another case.

    ONNX lowers only ASCII without a locale. So the levels are numbered within blocks, and one
    pattern for each bit lists those that have it.
    """
    if "cases" not in category or not category["kinds"] & TEXT:
        return look_up(text, keys)
    by_fold = {name: level for name, level in category["levels"].items() if name == fold_case(name)}
    by_fold |= category["cases"]
    names = sorted(name for name, level in by_fold.items() if level and name != name.upper())
    spelled = {
        word: level for word in table.MISSING_SPELLINGS if (level := by_fold.get(word.lower()))
    }
    found, caseless = look_up(text, keys | spelled), text.fill(0, INTEGER)
    if len(names) > _BLOCK:  # That many patterns are slow, and ids are mostly ASCII.
        caseless = look_up(_lowered(text), {n: by_fold[n] for n in names if n.isascii()})
        names = [name for name in names if not name.isascii()]
    for start in range(0, len(names), _BLOCK):
        block, place = names[start : start + _BLOCK], text.fill(0, INTEGER)
        patterns = [any_case(name) for name in block]
        for bit in range(len(block).bit_length()):
            listed = "|".join(p for k, p in enumerate(patterns, 1) if k >> bit & 1)
            has_bit = text.apply("RegexFullMatch", pattern=f"(?i){listed}")
            place += has_bit.cast(INTEGER) * 2**bit
        known = text.graph.constant([0, *(by_fold[name] for name in block)], INTEGER)
        caseless = caseless.apply("Max", known.shaped("Gather", place))
    return found.replace(found.apply("Equal", 0), caseless)


def _lowered(text: Value) -> Value:
    """A column of strings with small ASCII letters. The operator needs at least one string."""
    cells = text.like(["x"]).apply("Concat", text.columns(0), axis=0)
    lowered = cells.apply("StringNormalizer", case_change_action="LOWER", locale="C")
    bounds = [text.graph.constant([place], INTEGER) for place in (1, 2**62)]
    return text.graph.node("Slice", [lowered, *bounds], STRING).reshape_rows(1)


def any_case(folded: str) -> str:
    """A pattern that, under the flag i, matches the texts that `fold_case` spells like this."""
    return re.sub("ss|[^a-hj-z0-9]", lambda found: _any_form(found[0]), encodable(folded))


def _any_form(letters: str) -> str:
    special = {"ss": "(?:ss|ß)", "i": "[iİı]", " ": "[ \N{NO-BREAK SPACE}]"}
    return special.get(letters) or rf"\x{{{ord(letters):x}}}"


def _numbers_named(name: str) -> set[float]:
    """A level such as "0.1" is met both as a float64 and as a widened float32."""
    double = float(name)
    if abs(double) >= EXACT:
        return {double} if str(int(double)) == name else set()
    return {x for x in (double, float(np.float32(name))) if level_name((NUMBER, x)) == name}


def _text_keys(levels: dict[str, int], missing: int, has_numbers: bool) -> dict[str, int]:
    """ONNX cannot normalize a string, so each level is listed in its usual spellings."""
    keys = dict.fromkeys(("", *table.MISSING_SPELLINGS), missing)
    for name, level in levels.items():
        keys[unicodedata.normalize("NFD", name)] = level
        keys[name.replace(" ", "\N{NO-BREAK SPACE}")] = level
        if has_numbers and number_name(name) == name:
            keys |= dict.fromkeys(map(repr, _numbers_named(name)), level)
    if has_numbers:
        keys |= {str(flag): levels[n] for flag, n in ((False, "0"), (True, "1")) if n in levels}
    return {encodable(key): level for key, level in (keys | levels).items()}


def _stripped(text: Value) -> Value:
    """A column of strings without their surrounding spaces."""
    graph = text.graph
    pieces, counts = graph.fresh("pieces", STRING), graph.fresh("counts", INTEGER)
    graph.compute([pieces, counts], "StringSplit", [text.columns(0)], maxsplit=0)
    # There is one column of pieces, or none if every string is blank.
    return side_by_side([pieces, text.fill("")]).columns([0])


@cache
def _other_padding() -> str:
    """A pattern for the white space that ``str.strip`` removes but StringSplit leaves."""
    spaces = re.findall(r"\s", "".join(map(chr, range(0x10000))))
    space = "[" + "".join(f"\\x{{{ord(character):x}}}" for character in spaces) + "]"
    return f"(?s){space}.*|.*{space}"


def look_up(cells: Value, keys: dict[Any, int]) -> Value:
    """The integer that each cell is the key of, or else 0."""
    if not keys:
        return cells.fill(0, INTEGER)
    return cells.graph.node(
        "LabelEncoder",
        [cells],
        INTEGER,
        domain="ai.onnx.ml",
        keys_tensor=numpy_helper.from_array(np.array(list(keys), cells.dtype)),
        values_int64s=list(keys.values()),
        default_int64=0,
    )
