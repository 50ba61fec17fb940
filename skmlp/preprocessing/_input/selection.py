"""Parameters that pick columns by name, by position or with a mask."""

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
    is_whole = chosen.ndim == 1 and chosen.dtype.kind in "iu"
    if is_whole and 0 <= min(chosen) <= max(chosen) < n_columns:
        return np.isin(np.arange(n_columns), chosen)
    if chosen.ndim == 1 and all(isinstance(name, str) for name in selection):
        names = column_names(table.source)
        if names is None:
            raise ValueError(f"{parameter} holds names, but X has no column names.")
        if unknown := sorted(set(chosen.tolist()) - set(names)):
            raise ValueError(f"{parameter} holds {unknown}, which are not columns of X.")
        return np.isin(names, chosen)
    raise invalid(
        parameter,
        selection,
        f'"{word}", None, or a list of column names, of positions from 0 to {n_columns - 1}, '
        f"or of {n_columns} booleans",
    )
