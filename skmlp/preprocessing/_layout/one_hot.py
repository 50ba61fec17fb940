"""Find blocks of indicators that are never on together, as a one-hot encoder makes them."""

import math

import numpy as np
from scipy import sparse

from skmlp._base.typing import Matrix, NDArray

#: Independent columns would avoid each other as a block's do less often than e to the minus this.
_LEAST_EVIDENCE = 3.0
#: So many of the largest blocks may take in columns from elsewhere in the table.
_MOST_GROWING = 32


def find_blocks(on: Matrix) -> NDArray:
    """For each column of a CSR matrix of ones, the number of its block from 0, or else −1.

    Rare flags that merely happen not to meet stay apart, since new rows may have several.
    """
    n_rows, n_columns = on.shape
    needed = _LEAST_EVIDENCE + math.log(n_columns + 1)  # Many columns give chance many tries.
    runs = _runs(on)
    counts = np.bincount(on.indices, minlength=n_columns).astype(np.float64)
    expected_meetings = (np.bincount(runs, counts) ** 2 - np.bincount(runs, counts**2)) / 2 / n_rows
    parts = np.where(expected_meetings[runs] >= needed, runs, np.arange(n_columns))
    parts = _joined(on, parts, needed)
    is_block = np.bincount(parts, counts > 0)[parts] > 1
    blocks = np.full(n_columns, -1)
    blocks[is_block] = np.unique(parts[is_block], return_inverse=True)[1]
    return blocks


def _runs(on: Matrix) -> NDArray:
    """For each column, the first of a run of neighbours of which no two are on together."""
    earlier = np.append(-1, on.indices[:-1])
    earlier[on.indptr[:-1][np.diff(on.indptr) > 0]] = -1  # A row's first entry follows none.
    latest_met = np.full(on.shape[1], -1)
    np.maximum.at(latest_met, on.indices, earlier[: on.nnz])
    runs, start = [], 0
    for column, met in enumerate(latest_met.tolist()):
        if met >= start:
            start = column
        runs.append(start)
    return np.array(runs, np.intp)


def _joined(on: Matrix, parts: NDArray, needed: float) -> NDArray:
    """Let the largest parts take in others that avoid them, for columns that are out of order."""
    n_rows, n_columns = on.shape
    rows_of = sparse.csr_matrix((on.data, parts[on.indices], on.indptr), on.shape).T.tocsr()
    sizes, owners = np.diff(rows_of.indptr), np.arange(n_columns)
    by_size = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    for place, host in enumerate(by_size[:_MOST_GROWING].tolist()):
        if owners[host] != host:
            continue
        covered = np.zeros(n_rows, np.float32)
        covered[rows_of[host].indices] = 1
        n_covered, smaller = sizes[host], by_size[place + 1 :]
        is_free = (owners[smaller] == smaller) & ((rows_of @ covered)[smaller] == 0)
        for part in smaller[is_free].tolist():
            if n_covered == n_rows or -sizes[part] * math.log1p(-n_covered / n_rows) < needed:
                break
            rows = rows_of.indices[rows_of.indptr[part] : rows_of.indptr[part + 1]]
            if not covered[rows].any():
                covered[rows], owners[part] = 1, host
                n_covered += len(rows)
    return owners[parts]
