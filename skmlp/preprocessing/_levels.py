"""Find the level of a categorical cell, from its name. Level 0 stands for an unknown one."""

from typing import TypedDict

import numpy as np

from skmlp.preprocessing import _cells
from skmlp.preprocessing._cells import MISSING, NUMBER, TEXT, Cell, UnreadableCell, number_name
from skmlp.preprocessing._readers import Table


class Levels(TypedDict):
    """The known levels of one column."""

    column: int
    kinds: int  # an unknown cell of any other kind is an error
    levels: dict[str, int]  # by `level_name`, from 1
    aliases: dict[str, int]  # for cells that are numbers: "7" finds the text level "007"


def changed_kind(fitted: int, given: int) -> str:
    """Say that a column holds other cells than it did, continuing "Column 'name' ..."."""
    before, now = map(_cells.describe_kinds, (fitted, given))
    return (
        f"held {before} during fit, but now holds {now}. "
        "Convert it to the dtype that it had during fit."
    )


def find_level(category: Levels, cell: Cell) -> int:
    kind, name = cell[0], _cells.level_name(cell)
    level = category["levels"].get(name)
    if level is not None:
        return level
    fitted = category["kinds"]
    if kind == NUMBER and name in category["aliases"]:
        if category["aliases"][name] == 0:
            raise UnreadableCell(changed_kind(TEXT, NUMBER))
        return category["aliases"][name]
    if kind == MISSING or kind & fitted:
        return 0
    if kind == TEXT and fitted == NUMBER and (number := number_name(name)) is not None:
        return category["levels"].get(number, 0)
    raise UnreadableCell(changed_kind(fitted, kind))


def column_levels(category: Levels, table: Table, rows: slice) -> np.ndarray:
    """Look up the level of each cell of one categorical column."""
    cells, codes = table.coded(rows, category["column"])
    try:
        return np.array([find_level(category, cell) for cell in cells])[codes]
    except UnreadableCell as problem:
        raise table.error(category["column"], problem) from None


def admit_numbers(category: Levels, is_wide: bool) -> None:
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
