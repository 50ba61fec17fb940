"""Find out whether a column of text spells numbers, dates or times, and in which form.

Every form is tried on a sample of the distinct cells, and the one that reads most of them wins.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple, TypeVar

import numpy as np

from skmlp.preprocessing._input import date_text
from skmlp.preprocessing._input.date_text import DateText, TimeText
from skmlp.preprocessing._input.number_text import OPENING, SIGNS, NumberText
from skmlp.preprocessing._input.parsers import TextParser
from skmlp.preprocessing._input.patterns import any_of

#: A form must read this share of the rows or of the distinct cells.
_MOST = 0.75
#: So few levels lose nothing as categories. They become numbers only if that loses nothing either.
_FEW_LEVELS, _FEW_ROWS = 16, 0.05
_CELLS_SCREENED, _LONGEST = 48, 80
# More "years" than this are the days of a month.
_MANY_YEARS = 26

_SIGN = f"{any_of(SIGNS)}?"
_AMOUNT = re.compile(
    rf"{OPENING}{_SIGN}\s*(?P<before>[^-−+(\d]*?)\s*{_SIGN}"
    r"(?P<digits>\d+(?:[.,'’_\s]\d+)*|[.,]\d+)(?:e[-+]?\d+|[.,][-–]*(?!\w))?[-+]?"
    r"""\s*(?P<after>(?:[^\W\d]|[%‰°/($¢-¥₠-₿])[^,;|"]{0,40}?)?[)"]?"""
)
_CURRENCY = re.compile(
    r"(?:\b[a-z]{1,2})?[$¢-¥฿₠-₿]|\b(?:usd|eur|gbp|chf|jpy|cny|cad|aud|nzd|inr|brl|mxn|sek|nok|dkk"
    r"|pln|czk|huf|zar|rub|krw|sgd|hkd|aed|thb|idr|myr|vnd|twd|ils|sar|ngn|kes|ars|clp|uah|isk"
    r"|zł|kč|kr\.|rs\.|fr\.|(?:kr|rs|rp)(?= |$))"
)
#: Units that may share a column, each with its size.
_SCALES: tuple[dict[str, float], ...] = (
    {"mg": 1e-3, "g": 1, "kg": 1e3, "oz": 28.349523125, "lb": 453.59237, "lbs": 453.59237},
    {"mm": 1, "cm": 10, "m": 1e3, "km": 1e6, "in": 25.4, "ft": 304.8, "mi": 1_609_344},
    {"ml": 1, "cl": 10, "l": 1e3},
    {"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12},
    {"ms": 1e-3, "s": 1, "sec": 1, "second": 1, "min": 60, "minute": 60, "h": 3600, "hr": 3600}
    | {"hour": 3600, "day": 86_400, "week": 604_800, "month": 2_629_746, "year": 31_556_952},
)
_MULTIPLES: dict[str, float] = {
    "k": 1e3,
    "m": 1e6,
    "b": 1e9,
    "bn": 1e9,
    "million": 1e6,
    "billion": 1e9,
}

P = TypeVar("P", bound=TextParser)


class Finding(NamedTuple):
    """A column's parser, if it has one, and a warning that continues "Column 'name' ..."."""

    parser: TextParser | None = None
    doubt: str = ""


def find_text_parser(
    texts: Counter[str], typed: Counter[float], of_typed: TextParser | None
) -> Finding:
    """Choose from the rows of each text and of each typed value. `of_typed` suits the latter."""
    cells = [text for text in texts if len(text) <= _LONGEST]
    screened = [
        cells[k] for k in np.random.default_rng(0).permutation(len(cells))[:_CELLS_SCREENED]
    ]
    findings = []
    for find in _dates, _numbers, _times:
        rough = find(screened) if screened else Finding()
        if rough.doubt or (rough.parser and 3 * len(_read(rough.parser, screened)) > len(screened)):
            findings.append(find(cells))
    if of_typed:
        findings = [f for f in findings if type(f.parser) is type(of_typed)] + [Finding(of_typed)]
    readings = [(parser, doubt, _read(parser, cells)) for parser, doubt in findings if parser]
    for parser, doubt, values in sorted(readings, key=lambda reading: -len(reading[2])):
        if not _is_enough(values, texts, typed):
            continue
        # Cells such as "refused" and "V57" may say as much as the numbers among which they stand.
        recurring = [n_rows for text, n_rows in texts.items() if n_rows > 1 and text not in values]
        matter = len(recurring) > 1 and 100 * sum(recurring) > texts.total() + typed.total()
        if isinstance(parser, NumberText) and matter:
            parser = replace(parser, has_levels=True)
        return Finding(parser, doubt)
    return next((f for f in findings if f.doubt and f.parser is None), Finding())


def _read(parser: TextParser, cells: Iterable[str]) -> dict:
    return {text: value for text in cells if (value := parser.parse(text)) is not None}


def _is_enough(values: dict, texts: Counter[str], typed: Counter[float]) -> bool:
    n_levels, n_read = len(texts) + len(typed), len(values) + len(typed)
    rows = (typed.total() + sum(texts[text] for text in values)) / max(
        typed.total() + texts.total(), 1
    )
    if n_levels > _FEW_LEVELS:
        return max(n_read / n_levels, rows) >= _MOST and 2 * n_read > n_levels
    merges_levels = len(set(values.values())) < len(values)  # as of "<50" and ">50"
    return rows >= 1 - _FEW_ROWS and not merges_levels


def _rivals(readings: list[tuple[P, dict]]) -> list[tuple[P, dict]]:
    """The reading of most cells, and then those that differ and that the cells do not rule out."""
    best = max(readings, key=lambda reading: len(reading[1]))
    return [best] + [
        (parser, values)
        for parser, values in readings
        if values
        and values != best[1]
        and 10 * len(values.keys() - best[1].keys()) >= len(best[1].keys() - values.keys())
    ]


def _unread(cause: str, remedy: str) -> Finding:
    return Finding(
        None,
        f"{cause}. It is treated as categories, and ignored if they never repeat. Convert it with "
        f"{remedy}; or, if these are categories, name the column in categorical_features.",
    )


def _narrowest(readings: list[tuple[P, dict]]) -> P:
    """A wrong reading makes some values far too large, or too small, beside the others."""

    def spread(reading: tuple[P, dict]) -> float:
        sizes = np.abs(np.array([*reading[1].values()], float))
        return round(np.log(sizes[sizes > 0]).std(), 6) if sizes.any() else 0.0

    return min(readings, key=spread)[0]


# Dates and times


def _dates(cells: list[str]) -> Finding:
    plain = _read(DateText(), cells)
    rest = [text for text in cells if text not in plain]
    parsers = map(DateText, date_text.USUAL_FORMATS + date_text.RARE_FORMATS)
    rivals = _plausible(_rivals([(parser, _read(parser, rest)) for parser in parsers]))
    parser, dates = rivals[0]
    if len(rivals) > 1:
        others = rivals[1][1]
        if len(plain) + len(dates.keys() | others.keys()) < _MOST * len(cells):
            return Finding()
        example = next(text for text in rest if dates.get(text) != others.get(text))
        return _unread(
            f"looks like dates, such as {example!r}, in which either the day or the month may "
            "come first",
            "pandas.to_datetime or polars' str.to_datetime, giving their format",
        )
    # Scores such as "12/80" would leave most months out.
    are_pairs = all(re.fullmatch(r"\d+\D\d+", text) for text in dates)
    if dates and are_pairs and np.ptp([date.month for date in dates.values()]) < 9:
        parser, dates = DateText(), {}
    years = [date.year for date in (plain | dates).values()]
    if not 1500 < np.median(years or [0]) < 2500:
        return Finding()
    return Finding(replace(parser, first_year=_first_year(years)))


def _plausible(rivals: list[tuple[DateText, dict]]) -> list[tuple[DateText, dict]]:
    """Drop the readings of "01/03/24" and "Mar 24" that hardly anyone would mean."""
    usual = [r for r in rivals if r[0].day_format in date_text.USUAL_FORMATS]
    if not usual or len(rivals) == 1:
        return rivals
    fewest = min(rivals, key=lambda rival: len(_years(rival[1].values())))
    if all(len(_years(dates.values())) > _MANY_YEARS for _, dates in usual) and fewest not in usual:
        return [fewest]
    monthly = [
        (parser, dates)
        for parser, dates in usual
        if {date.day for date in dates.values()} == {1} and len(_years(dates.values())) > 1
    ]
    return monthly or usual


def _years(dates: Iterable[datetime]) -> set[int]:
    return {date.year for date in dates}


def _first_year(years: Sequence[int]) -> int:
    """Start the century of two-digit years in their widest gap, if the usual one splits them."""
    usual = DateText().first_year
    seen = np.unique(years)
    if seen[0] < usual or seen[-1] >= usual + 100:  # They were written in full.
        return usual
    gaps = np.diff(seen, prepend=seen[-1] - 100)
    # The years before the gap stay where they are, and those after it go back by a century.
    widest = int(gaps.argmax())
    return usual if widest == 0 else int(seen[widest] - gaps[widest] // 2) - 100


def _times(cells: list[str]) -> Finding:
    readings = [
        (parser, {text: t.total_seconds() for text in cells if (t := parser.parse(text))})
        for parser in (TimeText(), TimeText(minutes_first=True))
    ]
    return Finding(_narrowest(_rivals(readings)))


# Numbers


def _numbers(cells: list[str]) -> Finding:
    amounts = {text: found for text in cells if (found := _AMOUNT.fullmatch(text.lower()))}
    if 2 * len(amounts) < len(cells) or _are_codes(list(amounts.values())):
        return Finding()
    currency, units = _labels(amounts.values())
    parsers = [NumberText(*marks, currency, units) for marks in ((".", ","), (",", "."))]
    rivals = _rivals([(parser, _read(parser, cells)) for parser in parsers])
    values = rivals[0][1]
    other = next((text for text in amounts if text not in values), None)
    is_torn = len(rivals) > 1 and values.keys() != rivals[1][1].keys()
    if len(values) < _MOST * len(amounts) or is_torn:
        if len(cells) <= _FEW_LEVELS or not values or not _are_amounts(amounts.values()):
            return Finding()
        example = next((t for t in values if t not in rivals[-1][1]), next(iter(values)))
        return _unread(
            f"looks like numbers, but they differ in their decimal mark, currency or unit: it "
            f"holds {example!r} and {other or next(iter(rivals[1][1]))!r}",
            "pandas' str.extract and to_numeric",
        )
    parser = _narrowest(rivals)
    example = next((text for text in values if values[text] != rivals[-1][1].get(text)), "")
    # If cells without a mark decide, the order of the readings makes no difference.
    is_decided = _narrowest(rivals[::-1]) == parser and len(cells) > _FEW_LEVELS
    if len(rivals) == 1 or is_decided or (parser.decimal == "." and "," not in example):
        return Finding(parser)
    return Finding(
        parser,
        f"holds {example!r}, whose mark may stand before decimals or between thousands. It is "
        f"read as {parser.parse(example):g}. If that is wrong, use read_csv's decimal= option.",
    )


def _are_amounts(amounts: Collection[re.Match[str]]) -> bool:
    """Whether most are one well-formed number each, as "10.0.0.1" and "22/08" are not."""
    parsers = NumberText(".", ","), NumberText(",", ".")
    single = [a["digits"] for a in amounts if not re.search(r"\d\d", a["after"] or "")]
    n_formed = sum(any(p.parse(digits) is not None for p in parsers) for digits in single)
    return n_formed >= _MOST * len(amounts)


def _are_codes(amounts: list[re.Match[str]]) -> bool:
    """Whether the digits are those of zip codes, of labels ("12A", "shop 12"), or of lists."""
    digits = [amount["digits"] for amount in amounts]
    bare = [amount[0] for amount in amounts if amount[0].isdigit()]
    if 50 * sum((text[0] == "0" and text != "0") or len(text) > 15 for text in bare) > len(digits):
        return True
    if all(re.fullmatch(r"\+[\d ]{8,}", amount[0]) for amount in amounts):  # Telephone numbers.
        return True
    if len({a["after"] for a in amounts if len(a["after"] or "") == 1} - {*_MULTIPLES, "%"}) > 3:
        return True
    labelled = [a for a in amounts if a["before"] and not _CURRENCY.fullmatch(a["before"])]
    # Only a fraction shows that "pH 7.2" is an amount, and "E11.9" is a code all the same.
    measured = [a for a in labelled if a.start("digits") > 1 and not a["digits"].isdigit()]
    if 2 * len(labelled) > len(amounts):
        return 2 * len(measured) < len(labelled)
    lists = [re.split("[, ]", text) for text in digits]
    # The parts of "101,205" come from one stock, and thousands or cents would have leading zeros.
    first, later = {parts[0] for parts in lists}, {part for parts in lists for part in parts[1:]}
    if not all(part.isdigit() and str(int(part)) == part for part in later):
        return False
    has_long = any(len(parts) > 2 for parts in lists)
    shared = [part for part in first & later if has_long or len(part) > 1]
    return 2 * len(shared) > max(len(first), 8)


def _labels(amounts: Iterable[re.Match[str]]) -> tuple[str, dict[str, float]]:
    """The commonest currency, and the units that can be converted to the commonest one."""
    currencies: Counter[str] = Counter()
    units: Counter[str] = Counter()
    for amount in amounts:
        currency, unit = amount["before"], " ".join((amount["after"] or "").split())
        if not currency and (found := _CURRENCY.search(unit)) and found.end() == len(unit):
            currency, unit = found[0], unit[: found.start()].strip()
        currencies[" ".join(currency.split())] += 1
        units[unit] += 1
    n_amounts = units.total()
    # What few cells have is a stray remark. Multiples are rare by nature.
    currency = next((c for c, n in currencies.most_common() if c and 4 * n > n_amounts), "")
    has_multiples = "k" in units or len(units.keys() & _MULTIPLES.keys()) > 1
    if has_multiples and sum(units[unit] for unit in ("", *_MULTIPLES)) >= _MOST * n_amounts:
        return currency, dict(_MULTIPLES)
    del units[""]
    if 4 * units.total() <= n_amounts:
        return currency, {}
    unit = units.most_common(1)[0][0]
    for scale in map(_with_plurals, _SCALES):
        if unit in scale and len({scale[name] for name in units if name in scale}) > 1:
            return currency, {name: size / scale[unit] for name, size in scale.items()}
    return currency, _with_plurals({unit.removesuffix("s") if len(unit) > 3 else unit: 1})


def _with_plurals(units: dict[str, float]) -> dict[str, float]:
    return {f"{name}s": size for name, size in units.items() if len(name) > 1} | units
