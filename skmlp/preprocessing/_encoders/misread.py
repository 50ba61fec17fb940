"""Notice text that was probably meant as numbers or dates, and say why a column is ignored."""

import re
from collections import Counter

import numpy as np

from skmlp.preprocessing._encoders.counts import Counts
from skmlp.preprocessing._input.cells import MISSING_WORDS
from skmlp.preprocessing._input.parsers import date_parsers

_NEARLY_ALL = 0.8
_LEVELS_READ = 2000
_LONGEST = 64
# A few levels such as "36 months" and "60 months" lose nothing by being categories.
_FEW_QUANTITIES = 16

_CURRENCY = r"(?:[a-z]{0,2}[$€£¥₹₩₽]|usd|eur|gbp|chf|kr\.?|zł)"
_DIGITS = r"(?:\d+(?:[\s.,'’_]\d{2,3})*(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?"
_NUMBER = (
    rf"""[='"(<>~]*\s?[-+−–]?\s?{_CURRENCY}?\s?[-+−(]?(?:{_DIGITS}|inf|infinity)"""
    rf"""\s?(?:[%‰]|{_CURRENCY})?[-)"]?"""
)
_UNIT = r"\s[a-zµ°/²³]{1,8}\.?|[kmc]?[mg]|lbs?|k|m?s|min|h|[kmgt]b|kwh?|mph|km/h|°[cf]?"
_MONTH = r"(?:jan|feb|m[aä]r|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\s?\d\d?[-/.]\s?\d\d(?:\d\d)?|[12]\d{3}[-/][01]\d"
    rf"|\d\d?(?:st|nd|rd|th|\.)?[-\s]?{_MONTH}[-,\s]*\d{{2,4}}"
    rf"|{_MONTH}[-\s](?:\d\d?(?:st|nd|rd|th)?,?\s)?\d{{2,4}}|\d{{4}}年\d\d?月\d\d?日"
)
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?\s?(?:[ap]\.?m\.?)?\s?(?:[a-z]{1,4})?(?:[-+][\d:]+)?"
_DATE = rf"(?:[a-z]{{3,9}},?\s)?(?:{_DAY})(?:(?:t|,?\s+){_TIME})?|{_TIME}|\d{{8}}t\d{{4,6}}z?"

_ADVICE = {
    "dates": (_DATE, "pandas.to_datetime or polars' str.to_datetime, giving their format"),
    "numbers": (
        _NUMBER,
        "read_csv's decimal=, thousands= and na_values= options, or pandas.to_numeric",
    ),
}


def describe_misread_text(counts: Counts) -> str | None:
    """Say what is wrong with a text column, if anything, continuing "Column 'name' ..."."""
    spaced = range(0, len(counts.levels), -(-len(counts.levels) // _LEVELS_READ))
    read = [i for i in spaced if not MISSING_WORDS.fullmatch(counts.levels[i])]
    if not read:
        return None
    levels, rows = [counts.levels[i] for i in read], counts.rows[read]
    for meaning, (pattern, tools) in _ADVICE.items():
        if meaning == "numbers" and len(counts.levels) > _FEW_QUANTITIES:
            pattern += f"(?:{_UNIT})?"
        matches = re.compile(pattern, re.IGNORECASE).fullmatch
        found = np.array([len(level) <= _LONGEST and bool(matches(level)) for level in levels])
        if max(found.mean(), np.average(found, weights=rows)) >= _NEARLY_ALL:
            example = levels[found.argmax()]
            stray = next((level for level in counts.levels if level and not matches(level)), None)
            but = "" if stray is None else f" (but not {stray[:_LONGEST]!r})"
            if meaning == "dates" and len(date_parsers(levels)) > 1:
                but = ", in which either the day or the month may come first"
            return _advice(f"{meaning}, such as {example!r}{but}", tools)
    if len(counts.levels) > _FEW_QUANTITIES and (amount := _with_unit(levels)):
        return _advice(f"numbers with a unit, such as {amount!r}", "pandas' str.extract")
    return None


def _advice(looks: str, tools: str) -> str:
    return (
        f"is text, but nearly all of its values look like {looks}. It is treated as unordered "
        f"categories, and ignored if they never repeat. Convert it with {tools}; or, if these are "
        "categories, name the column in categorical_features."
    )


def _with_unit(levels: list[str]) -> str | None:
    """Return a level, if nearly all are the same words around one number. "E11.9" is a code."""
    around = [
        tuple(re.split(r"\d(?:[\d,.]*\d)?", level[:_LONGEST], maxsplit=1)) for level in levels
    ]
    unit, n_levels = Counter(around).most_common(1)[0]
    if len(unit) < 2 or re.search("[;,|\t]", "".join(unit)) or n_levels < _NEARLY_ALL * len(levels):
        return None
    if not unit[0]:
        return levels[around.index(unit)] if unit[1] else None
    fractions = (level for level in levels if re.search(r"\d[.,]\d", level))
    return next(fractions, None) if len("".join(unit)) > 1 else None


def describe_ignored(counts: Counts, name: str | None) -> str:
    """Say why a column whose values never repeat is ignored, continuing "Column 'name' ..."."""
    example = counts.levels[len(counts.levels) // 2]
    if any(mark in (name or "") and mark in example for mark in ";,\t|"):
        advice = "Check the file's separator."
    elif example.count(" ") > 2:
        advice = "If it is free text, the estimators' text_features or a vectorizer can read it."
    else:
        advice = "If it is an identifier, leave it out; if not, convert it to numbers or dates."
    shown = example[:_LONGEST]
    return f"never repeats a value, or hardly ever, so it is ignored. It holds {shown!r}. {advice}"
