"""Scaling that leaves zeros alone."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from skmlp.preprocessing._formulas import representable
from skmlp.preprocessing._input.cells import INFINITY
from skmlp.preprocessing._input.reader import TableReader
from skmlp.preprocessing._moments import Moments


def read_sparse(table: TableReader) -> Any:
    """Return a sparse table as CSR with sorted, distinct entries, none of them infinite."""
    matrix = table.source.tocsr()
    if matrix.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    infinite = np.isinf(matrix.data)
    if infinite.any():
        raise table.error(matrix.indices[infinite.argmax()], INFINITY)
    return matrix


def sparse_moments(matrix: Any, weights: np.ndarray) -> Moments:
    """Find each column's largest magnitude, the one statistic that sparse scaling uses."""
    if not weights.all():
        matrix = matrix[np.flatnonzero(weights)]
    largest = np.zeros(matrix.shape[1])
    np.maximum.at(largest, matrix.indices, np.nan_to_num(np.abs(matrix.data, dtype=np.float64)))
    return Moments.empty(len(largest))._replace(low=-largest, high=largest)


def log_moments(matrix: Any, weights: np.ndarray) -> Moments:
    """Describe log |x| over each column's nonzeros, unweighted. `low` and `high` are signs."""
    matrix = matrix if weights.all() else matrix[np.flatnonzero(weights)]
    kept = np.abs(matrix.data) > 0
    columns, x = matrix.indices[kept], matrix.data[kept].astype(np.float64)
    total = partial(np.bincount, columns, minlength=matrix.shape[1])
    count, n_negative, logs = total(), total(x < 0), np.log(np.abs(x))
    mean = total(logs) / np.maximum(count, 1)
    std = np.sqrt(total((logs - mean[columns]) ** 2) / np.maximum(count, 1))
    low, high = np.where(n_negative > 0, -1.0, 1.0), np.where(n_negative < count, 1.0, -1.0)
    return Moments(count, low, high, mean, std)


def compress(table: TableReader, read_rows: Callable[[TableReader, slice], np.ndarray]) -> Any:
    """Return any table as CSR, reading a dense one in chunks through `read_rows`."""
    if sparse.issparse(table.source):
        return read_sparse(table)
    parts = [sparse.csr_array(read_rows(table, rows)) for rows in table.chunks(table.n_columns)]
    return sparse.csr_array(sparse.vstack(parts) if parts else (0, table.n_columns))


def divide_columns(matrix: Any, scale: np.ndarray, dtype: str) -> Any:
    """Scale a CSR matrix into a new one, in which missing values are zero."""
    values = matrix.data.astype(np.float64)
    values[np.isnan(values)] = 0
    with np.errstate(over="ignore"):
        values /= scale[matrix.indices]
    return with_values(matrix, representable(values, dtype).astype(dtype, copy=False))


def with_values(matrix: Any, values: np.ndarray) -> Any:
    """Make a CSR matrix with another's pattern."""
    return type(matrix)((values, matrix.indices.copy(), matrix.indptr.copy()), shape=matrix.shape)
