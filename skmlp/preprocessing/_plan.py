"""Decide, from a table's summary, what becomes of each column."""

import warnings

import numpy as np

from skmlp.preprocessing._cells import (
    ANY_DATE,
    DATE,
    DAY,
    DURATION,
    MISSING,
    NUMBER,
    TEXT,
    ZONED_DATE,
    describe_kinds,
    number_name,
)
from skmlp.preprocessing._counts import Counts
from skmlp.preprocessing._formulas import cycle_angle, smooth_clip
from skmlp.preprocessing._moments import median_and_spread
from skmlp.preprocessing._state import Category, State, Wide
from skmlp.preprocessing._summary import Summary
from skmlp.preprocessing._tables import column_label
from skmlp.preprocessing._target_means import fit_target_means, smoothed_means
from skmlp.preprocessing._text import describe_misread_text

_CYCLES = {"day": DAY, "week": 7 * DAY, "year": 365.2425 * DAY}
# A sparse column whose largest magnitude is in this range stays as it is. Dividing TF-IDF by
# each column's largest value would undo its weighting and its rows' equal length.
_WELL_SCALED = 1e-3, 1.0
# Among more levels than this, one that was seen once could only be memorized.
_FEW_LEVELS = 16
# Above this many levels, their mean targets say at once what one-hot columns take long to learn.
_ONLY_ONE_HOT = 8
# In a wide column, a level needs this many rows and this share of them for a column of its own.
_COMMON_ROWS, _COMMON_SHARE = 5, 0.002
# A column is an identifier if this share of its cells occur nowhere else.
_IDENTIFIER_SHARE = 0.95


def plan(
    summary: Summary, *, scaling: str, clip: float | None, max_categories: int, dtype: str
) -> State:
    """Build the fitted state; `_state.py` describes it."""
    numeric = np.setdiff1d(np.arange(len(summary.kinds)), list(summary.counts), assume_unique=True)
    none = np.zeros(0, np.intp)
    state: State = {
        "dtype": dtype,
        "is_sparse": summary.is_sparse,
        "clip": None if summary.is_sparse else clip,
        "numeric": numeric,
        "kinds": summary.kinds[numeric],
        "scaled": none,
        "offset": np.zeros(0),
        "scale": np.zeros(0),
        "fill": np.zeros(0),
        "flagged": none,
        "cyclic": none,
        "periods": np.zeros(0),
        "categories": [],
        "hot_output": none,
        "hot_value": np.zeros(0),
        "sources": none,
        "suffixes": [],
    }
    if summary.is_sparse:
        _plan_sparse(state, summary.moments.magnitude)
        return state
    _refuse_mixed_kinds(summary, numeric)
    _plan_scaling(state, summary, scaling)
    _plan_indicators(state, summary)
    _plan_cycles(state, summary)
    for column in summary.counts:
        _plan_category(state, summary, column, max_categories)
    if len(state["sources"]) == 0:
        _add_outputs(state, 0, ["_constant"])
        for category in state["categories"]:
            if not category["levels"]:
                warnings.warn(
                    f"{column_label(summary.names, category['column'])} never repeats a value, and "
                    "no other column varies, so there is nothing to learn from. Check the file's "
                    "separator; or, for free text, use a vectorizer such as TfidfVectorizer.",
                    stacklevel=2,
                )
    return state


def _add_outputs(state: State, column: int, suffixes: list[str]) -> int:
    """Append outputs that come from one column, and return the index of the first."""
    first = len(state["sources"])
    state["sources"] = np.append(state["sources"], np.full(len(suffixes), column))
    state["suffixes"] += suffixes
    return first


def _plan_sparse(state: State, largest: np.ndarray) -> None:
    untouched = (largest == 0) | ((largest >= _WELL_SCALED[0]) & (largest <= _WELL_SCALED[1]))
    state["scale"] = np.where(untouched, 1.0, largest)
    state["offset"] = state["fill"] = np.zeros(len(largest))
    state["scaled"] = state["sources"] = state["numeric"]
    state["kinds"] = np.full(len(largest), NUMBER, np.int8)


def _refuse_mixed_kinds(summary: Summary, numeric: np.ndarray) -> None:
    pure = np.isin(summary.kinds[numeric], [MISSING, NUMBER, DATE, ZONED_DATE, DURATION])
    if not pure.all():
        column = numeric[pure.argmin()]
        raise ValueError(
            f"{column_label(summary.names, column)} mixes {describe_kinds(summary.kinds[column])}. "
            "Convert it to one dtype, or name it in categorical_features."
        )


def _plan_scaling(state: State, summary: Summary, scaling: str) -> None:
    moments = summary.moments
    state["scaled"] = np.flatnonzero(moments.varies[state["numeric"]])
    state["sources"] = columns = state["numeric"][state["scaled"]]
    median, spread = np.empty((2, len(columns)))
    for k, column in enumerate(columns):
        low, high = float(moments.low[column]), float(moments.high[column])
        values = summary.sample[:, column]
        median[k], spread[k] = median_and_spread(values, summary.sample_weights, low, high)
    if scaling == "robust":
        state["offset"], state["scale"] = median, spread
    else:
        state["offset"], state["scale"] = moments.mean[columns], moments.std[columns]
    state["fill"] = (median - state["offset"]) / state["scale"]


def _plan_indicators(state: State, summary: Summary) -> None:
    partly_missing = summary.has_gaps & (summary.moments.weight > 0)
    state["flagged"] = np.flatnonzero(partly_missing[state["numeric"]])
    for column in state["numeric"][state["flagged"]]:
        _add_outputs(state, column, ["_missing"])


def _plan_cycles(state: State, summary: Summary) -> None:
    for position in np.flatnonzero(state["kinds"] & ANY_DATE):
        column = state["numeric"][position]
        seconds = summary.sample[:, column]
        seconds = seconds[~np.isnan(seconds)]
        for name, period in _CYCLES.items():
            # Part of a cycle adds nothing to linear time, and the rest of it would be new ground.
            if len(seconds) == 0 or np.ptp(seconds) < 0.8 * period:
                continue
            # Local midnights an hour apart, as daylight saving makes them, are no daily cycle.
            if abs(np.exp(1j * cycle_angle(seconds, period)).mean()) < 0.98:
                state["cyclic"] = np.append(state["cyclic"], position)
                state["periods"] = np.append(state["periods"], period)
                _add_outputs(state, column, [f"_{name}_sin", f"_{name}_cos"])


def _plan_category(state: State, summary: Summary, column: int, max_categories: int) -> None:
    counts = summary.counts[column]
    if counts.kinds & TEXT and not summary.declared[column] and counts.levels:
        problem = describe_misread_text(counts)
        if problem is not None:
            warnings.warn(f"{column_label(summary.names, column)} {problem}", stacklevel=2)
    is_wide = len(counts.levels) > max_categories
    has_extras = is_wide or len(counts.levels) > _ONLY_ONE_HOT
    kept = _kept_levels(counts)
    names = [counts.levels[i] for i in kept.tolist()]
    hot = _hot_levels(counts, kept, max_categories)

    hot_output, hot_value = np.zeros(len(kept) + 1, np.intp), np.zeros(len(kept) + 1)
    suffixes = [f"_{names[i] or 'missing'}" for i in hot]
    if len(counts.levels) == len(hot) == 2:
        hot_output[1:], hot_value[1:] = _add_outputs(state, column, suffixes[1:]), [-1, 1]
    else:
        hot_output[hot + 1] = _add_outputs(state, column, suffixes) + np.arange(len(hot))
        hot_value[hot + 1] = 1
    category: Category = {
        "column": column,
        "kinds": counts.kinds,
        "levels": {name: i for i, name in enumerate(names, 1)},
        "aliases": {},
        "first_level": len(state["hot_value"]),
        "wide": _plan_wide(state, summary, column, kept) if has_extras and any(names) else None,
    }
    _admit_numbers(category, is_wide)
    state["categories"].append(category)
    state["hot_output"] = np.append(state["hot_output"], hot_output)
    state["hot_value"] = np.append(state["hot_value"], hot_value)


def _kept_levels(counts: Counts) -> np.ndarray:
    """Choose the levels to remember: all, except an identifier's unique values."""
    known = counts.rows[np.array([level != "" for level in counts.levels], bool)]
    if len(known) > _FEW_LEVELS and (known == 1).sum() >= _IDENTIFIER_SHARE * known.sum():
        return np.flatnonzero(counts.rows > 1)
    return np.arange(len(counts.levels))


def _hot_levels(counts: Counts, kept: np.ndarray, max_categories: int) -> np.ndarray:
    """Choose, among the kept levels, those that get a one-hot column."""
    n_levels, rows, weight = len(counts.levels), counts.rows[kept], counts.weight[kept]
    if n_levels <= max_categories:
        fewest_rows = 1 if n_levels <= _FEW_LEVELS else 2
        return np.flatnonzero((rows >= fewest_rows) & (n_levels > 1))
    common = np.flatnonzero((rows >= _COMMON_ROWS) & (rows >= _COMMON_SHARE * counts.rows.sum()))
    # Rounding lets ties fall the same way in any unit of weight.
    shares = np.round(weight[common] / weight.sum(), 12)
    return np.sort(common[np.argsort(-shares, kind="stable")[:max_categories]])


def _plan_wide(state: State, summary: Summary, column: int, kept: np.ndarray) -> Wide:
    counts = summary.counts[column]
    # An unknown level counts as one row, which is the least that a training row ever sees.
    sizes = np.log(np.maximum(counts.weight / (summary.weight / summary.n_rows), 1))
    mean = np.average(sizes, weights=counts.weight)
    std = np.sqrt(np.average((sizes - mean) ** 2, weights=counts.weight))
    # Counts that hardly differ are noise, and should stay small.
    values = (np.append(0.0, sizes[kept])[:, np.newaxis] - mean) / max(std, 1)
    means = fit_target_means(counts, kept, summary)
    if means is not None:
        values = np.hstack([values, smoothed_means(means)])
    suffixes = ["_frequency", *(f"_target{k}" for k in range(values.shape[1] - 1))]
    return {
        "first_output": _add_outputs(state, column, suffixes),
        "values": smooth_clip(values, state["clip"]),
        "target_means": means,
    }


def _admit_numbers(category: Category, is_wide: bool) -> None:
    """Let text levels that spell numbers be found by numbers, as a CSV reader may deliver them."""
    if not category["kinds"] & TEXT:
        return
    levels = category["levels"]
    spelled = {name: number_name(name) for name in levels if name}
    for name, number in spelled.items():
        if number is not None and number not in levels:
            # Level 0 marks a number with two spellings, which finds neither.
            category["aliases"][number] = 0 if number in category["aliases"] else levels[name]
    if spelled and not is_wide and None not in spelled.values():
        category["kinds"] |= NUMBER
