"""The record of a run: columns of equal length, with a row per epoch."""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

History: TypeAlias = dict[str, list[Any]]

COLUMNS = (
    *("candidate", "member", "attempt", "epoch", "refit"),
    *("loss", "validation_score", "learning_rate", "seconds", "gflops"),
)


def new_history() -> History:
    """A history with no rows."""
    return {name: [] for name in COLUMNS}


def length(history: History) -> int:
    """Its number of rows."""
    return len(history["epoch"])


def append(history: History, row: Mapping[str, Any]) -> None:
    """Add a row. Columns that it lacks get NaN."""
    for name, column in history.items():
        column.append(row.get(name, math.nan))


def set_last(history: History, name: str, value: Any) -> None:
    """Set one cell of the last row, adding the column if it is new."""
    if name not in history:
        history[name] = [math.nan] * length(history)
    history[name][-1] = value


def extend(history: History, more: History) -> None:
    """Add the rows of another history. Columns that only one of them has are filled with NaN."""
    before, added = length(history), length(more)
    for name in more:
        if name not in history:
            history[name] = [math.nan] * before
    for name, column in history.items():
        column.extend(more.get(name) or [math.nan] * added)
