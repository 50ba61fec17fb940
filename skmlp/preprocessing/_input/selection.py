"""Parameters that pick columns by name, by position or with a mask."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from skmlp._base.checks import invalid
from skmlp.preprocessing._input.column_names import column_names
from skmlp.preprocessing._input.reader import TableReader


def chosen_columns(parameter: str, selection: Any, word: str, table: TableReader) -> np.ndarray:
    """Turn a selection into a mask. `word` is the parameter's default, which the caller handles."""
    n_columns = table.n_columns
    chosen = np.asarray([] if selection is None else selection)
    if chosen.shape == (0,):
        return np.zeros(n_columns, bool)
    if chosen.dtype.kind == "b" and chosen.shape == (n_columns,):
        return chosen
    if chosen.ndim == 1 and (
        chosen.dtype.kind in "iu" or all(isinstance(k, str) for k in selection)
    ):
        names = column_names(table.source)
        found = [_positions(parameter, key, names, n_columns) for key in chosen.tolist()]
        return np.isin(np.arange(n_columns), np.concatenate(found))
    raise invalid(
        parameter,
        selection,
        f'"{word}", None, or a list of column names, of positions from 0 to {n_columns - 1}, '
        f"or of {n_columns} booleans",
    )


def chosen_column(parameter: str, key: Any, columns: Mapping[str, Any]) -> int:
    """The position of one column, given the fitted attributes that describe those of X."""
    names, n_columns = columns.get("feature_names_in_"), columns.get("n_features_in_", 0)
    found = _positions(parameter, key, names, n_columns)
    if len(found) > 1:
        raise ValueError(f"{parameter} names {key!r}, but X has {len(found)} columns of that name.")
    return found[0]


def _positions(parameter: str, key: Any, names: np.ndarray | None, n_columns: int) -> list[int]:
    if isinstance(key, str):
        if names is None:
            raise ValueError(f"{parameter} names {key!r}, but X has no column names.")
        if key not in names:
            raise ValueError(f"{parameter} names {key!r}, but X has no column of that name.")
        return np.flatnonzero(names == key).tolist()
    if isinstance(key, Integral) and not isinstance(key, bool) and 0 <= int(key) < n_columns:
        return [int(key)]
    raise invalid(
        parameter, key, f"the name of a column of X, or a position from 0 to {n_columns - 1}"
    )
