"""The column along which predictions lie in the future."""

import numpy as np

from skmlp._base.typing import NDArray, Table
from skmlp._data.shards import Sharded
from skmlp.preprocessing._input.cells import TEXT
from skmlp.preprocessing._input.detection import find_parsers
from skmlp.preprocessing._input.reader import TableReader


def read_time(X: Table, column: int) -> NDArray:
    """Each row's number, or its date in seconds."""
    if isinstance(X, Sharded):
        raise ValueError("time_feature needs all rows in one process, so fit_mpi cannot use it.")
    table, columns = TableReader(X), np.array([column])
    table.parsers = find_parsers(table, columns)
    parts = [table.numbers(span, columns) for span in table.chunks(table.n_columns)]
    if any(kinds[0] & TEXT for _, kinds in parts):
        raise table.error(column, "is the time_feature, but holds text. Convert it to dates.")
    time = np.concatenate([values[:, 0] for values, _ in parts])
    if np.isnan(time).any():
        raise table.error(column, "is the time_feature, but has missing values.")
    return time
