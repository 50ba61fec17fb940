"""Find the level of a categorical cell, from its name. Level 0 stands for an unknown one."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NotRequired, TypedDict, TypeVar

import numpy as np

from skmlp._base.warn import warn
from skmlp.preprocessing._encoders.counts import Counts, merge_counts, merge_spellings
from skmlp.preprocessing._input.cells import (
    MISSING,
    NUMBER,
    TEXT,
    Cell,
    UnreadableCell,
    describe_kinds,
    fold_case,
    level_name,
    number_name,
    spellings,
)
from skmlp.preprocessing._input.reader import TableReader

#: The share of known levels below which a column is thought to be spelled in another way.
HARDLY_ANY = 0.1
_ENOUGH_ROWS = 10


class Levels(TypedDict):
    """The known levels of one column."""

    column: int
    kinds: int  # an unknown cell of any other kind is an error
    levels: dict[str, int]  # by `level_name`, from 1
    aliases: dict[str, int]  # for cells that are numbers: "7" finds the text level "007"
    spellings: NotRequired[dict[str, int]]  # for text: "7.0" finds the level "7"
    #: By `fold_case`, where that changes the name. Level 0 marks one that `fit` saw in two cases.
    cases: NotRequired[dict[str, int]]
    is_open: NotRequired[bool]  # whether new rows are expected to have new levels


L = TypeVar("L", bound=Levels)


def changed_kind(fitted: int, given: int) -> str:
    """Say that a column holds other cells than it did, continuing "Column 'name' ..."."""
    before, now = map(describe_kinds, (fitted, given))
    return (
        f"held {before} during fit, but now holds {now}. "
        "Convert it to the dtype that it had during fit."
    )


def find_level(category: Levels, cell: Cell) -> int:
    kind, name = cell[0], level_name(cell)
    level = category["levels"].get(name)
    if level is not None:
        return level
    fitted = category["kinds"]
    if name in category.get("spellings", ()):
        return category["spellings"][name]
    if kind == TEXT and fitted & TEXT and "cases" in category:
        folded = fold_case(name)
        return category["cases"].get(folded, category["levels"].get(folded, 0))
    if kind == NUMBER and name in category["aliases"]:
        if category["aliases"][name] == 0:
            raise UnreadableCell(changed_kind(TEXT, NUMBER))
        return category["aliases"][name]
    if kind == MISSING or kind & fitted:
        return 0
    if kind == TEXT and fitted == NUMBER and (number := number_name(name)) is not None:
        return category["levels"].get(number, 0)
    raise UnreadableCell(changed_kind(fitted, kind))


def column_levels(category: Levels, table: TableReader, rows: slice) -> np.ndarray:
    """Look up the level of each cell of one categorical column."""
    cells, codes = table.coded(rows, category["column"])
    try:
        known = category["levels"].get  # It finds text, which is its own name, much sooner.
        return np.array([known(cell[1]) or find_level(category, cell) for cell in cells])[codes]
    except UnreadableCell as problem:
        raise table.error(category["column"], problem) from None


def table_levels(category: Levels, table: TableReader) -> np.ndarray:
    """The same for all rows."""
    return np.hstack([column_levels(category, table, span) for span in table.chunks(1)])


def warn_if_unmatched(category: Levels, table: TableReader) -> None:
    """Warn if hardly any cell of a column is a known level, as when their codes have changed."""
    levels, column = category["levels"], category["column"]
    if category.get("is_open") or not any(levels):
        return
    rows_by_name: Counter[str] = Counter()
    n_matched = 0
    for span in table.chunks(1):
        cells, codes = table.coded(span, column)
        for cell, n_rows in zip(cells, np.bincount(codes % len(cells)).tolist(), strict=False):
            if cell[0] != MISSING and find_level(category, cell):
                n_matched += n_rows
            elif cell[0] != MISSING and n_rows:
                rows_by_name[level_name(cell)] += n_rows
        if n_matched > HARDLY_ANY * table.n_rows:
            return
    if not rows_by_name or n_matched > HARDLY_ANY * (n_matched + rows_by_name.total()):
        return
    if rows_by_name.total() >= _ENOUGH_ROWS:  # A few rows may all be new by chance.
        example, known = rows_by_name.most_common(1)[0][0], next(filter(None, levels))
        problem = (
            f"has hardly any value that fit saw: it holds {example[:60]!r}, and held "
            f"{known[:60]!r}. Such values count as unknown. Check their spelling."
        )
        warn(str(table.error(column, problem)))


def admit_numbers(category: Levels, is_wide: bool) -> None:
    """Let text levels that spell values be found in the other forms that CSV files give them."""
    if not category["kinds"] & TEXT:
        return
    levels = category["levels"]
    category["spellings"] = {
        other: level
        for name, level in levels.items()
        for other in spellings(name)
        if other not in levels
    }
    spelled = {name: number_name(name) for name in levels if name}
    for name, number in spelled.items():
        if number is not None and number not in levels:
            # Level 0 marks a number with two spellings, which finds neither.
            category["aliases"][number] = 0 if number in category["aliases"] else levels[name]
    if spelled and not is_wide and None not in spelled.values():
        category["kinds"] |= NUMBER


def other_cases(levels: dict[str, int], seen: Iterable[str]) -> dict[str, int]:
    """Make the `cases` of some levels, given all the names that `fit` saw."""
    n_names = Counter(map(fold_case, seen))
    pairs = ((fold_case(name), name) for name in levels)
    return {
        folded: levels[name] if n_names[folded] == 1 else 0
        for folded, name in pairs
        if folded != name or n_names[folded] > 1
    }


def with_levels(category: L, added: dict[str, int]) -> L:
    """Return a copy that also knows the new levels of a stream."""
    grown = category.copy()
    grown["levels"] = category["levels"] | added
    if "cases" in category:
        grown["cases"] = other_cases(added, added) | category["cases"]
    return grown


def distinct_levels(counts: Counts) -> Counts:
    """Merge equal values, and take a spelling of one row for a slip in the case of a common one."""
    counts, common = merge_spellings(counts), defaultdict(list)
    for k in np.flatnonzero(counts.rows > 1).tolist():
        common[fold_case(counts.levels[k])].append(counts.levels[k])
    names = list(counts.levels)
    for k in np.flatnonzero(counts.rows == 1).tolist() if common else ():
        if len(meant := common.get(fold_case(names[k]), [])) == 1:
            names[k] = meant[0]
    return counts if names == counts.levels else merge_counts([counts._replace(levels=names)])
