"""The column along which predictions lie in the future."""

import numpy as np

from skmlp._base.typing import NDArray, Preprocessor, Table
from skmlp._data.shards import Sharded
from skmlp.preprocessing import TabularPreprocessor
from skmlp.preprocessing._input.cells import TEXT
from skmlp.preprocessing._input.detection import find_parsers
from skmlp.preprocessing._input.reader import TableReader


def read_time(X: Table, column: int) -> NDArray:
    """Each row's number, or its date in seconds."""
    if isinstance(X, Sharded):
        raise ValueError("time_feature needs all rows in one process, so fit_mpi cannot use it.")
    table, columns = _table(X, column, None), np.array([column])
    parts = [table.numbers(span, columns) for span in table.chunks(table.n_columns)]
    if any(kinds[0] & TEXT for _, kinds in parts):
        raise table.error(column, "is the time_feature, but holds text. Convert it to dates.")
    time = np.concatenate([values[:, 0] for values, _ in parts])
    if np.isnan(time).any():
        raise table.error(column, "is the time_feature, but has missing values.")
    return time


def read_new_time(X: Table, column: int, preprocessor: Preprocessor) -> NDArray:
    """The same for rows that a fitted preprocessor accepts, read as it reads them. Gaps are NaN."""
    table, columns = _table(X, column, preprocessor), np.array([column])
    spans = table.chunks(table.n_columns)
    return np.concatenate([table.numbers(span, columns)[0][:, 0] for span in spans])


def _table(X: Table, column: int, preprocessor: Preprocessor) -> TableReader:
    if isinstance(preprocessor, TabularPreprocessor):
        return TableReader(X, preprocessor.table_encoder_.parsers)
    table = TableReader(X)
    table.parsers = find_parsers(table, np.array([column]))
    return table
