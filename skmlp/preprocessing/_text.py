"""Notice text that was probably meant as numbers or dates."""

import re

import numpy as np

from skmlp.preprocessing._counts import Counts

_NEARLY_ALL = 0.8
_LEVELS_READ = 2000
_LONGEST = 64
# A few levels such as "36 months" and "60 months" lose nothing by being categories.
_FEW_QUANTITIES = 16

_GAP = r"|[-–—?.*_/]+|#?n[./]?a\.?|nan|nat|<na>|null|none|nil|missing|unknown|\\n|#[a-z/0]+[!?]"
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
    read = [i for i in spaced if not re.fullmatch(_GAP, counts.levels[i], re.IGNORECASE)]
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
            return (
                f"is text, but nearly all of its values look like {meaning}, such as {example!r}"
                f"{'' if stray is None else f' (but not {stray[:_LONGEST]!r})'}. It is treated as "
                f"unordered categories. Convert it with {tools}; or, if these are categories, "
                "name the column in categorical_features."
            )
    return None
