"""The column along which predictions lie in the future."""

from numbers import Integral
from typing import Any

import numpy as np

from skmlp._base.checks import invalid
from skmlp._base.typing import NDArray, Table
from skmlp._data.shards import Sharded
from skmlp.preprocessing import TabularPreprocessor
from skmlp.preprocessing._input.cells import TEXT
from skmlp.preprocessing._input.detection import find_readings
from skmlp.preprocessing._input.reader import TableReader


def time_column(time_feature: Any, columns: dict[str, Any]) -> int:
    """Its position, given the attributes that describe X's columns."""
    names, n_columns = list(columns.get("feature_names_in_", ())), columns.get("n_features_in_", 0)
    if isinstance(time_feature, str) and time_feature in names:
        return names.index(time_feature)
    is_whole = isinstance(time_feature, Integral) and not isinstance(time_feature, bool)
    if is_whole and 0 <= int(time_feature) < n_columns:
        return int(time_feature)
    wanted = f"None, the name of a column of X, or a position from 0 to {n_columns - 1}"
    raise invalid("time_feature", time_feature, wanted)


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


def read_new_time(X: Table, column: int, preprocessor: Any) -> NDArray:
    """The same for rows that a fitted preprocessor accepts, read as it reads them. Gaps are NaN."""
    table, columns = _table(X, column, preprocessor), np.array([column])
    spans = table.chunks(table.n_columns)
    return np.concatenate([table.numbers(span, columns)[0][:, 0] for span in spans])


def _table(X: Table, column: int, preprocessor: Any) -> TableReader:
    if isinstance(preprocessor, TabularPreprocessor):
        return preprocessor._table(X)
    table = TableReader(X)
    table.readings = find_readings(table, np.array([column]))
    return table
