"""Rows and columns come out of every container alike."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from skmlp.preprocessing._input.indexing import take_column, take_rows

pa, pl = pytest.importorskip("pyarrow"), pytest.importorskip("polars")

CELLS = {"number": [0, 1, 2, 3], "word": ["a", "b", "c", "d"]}
VIEWS = pa.table(CELLS | {"word": pa.array(CELLS["word"], pa.string_view())})
INDEX = [3, 3, 1, 0]


class Frame(pd.DataFrame):
    pass


TABLES = {
    "numpy": np.array(list(CELLS.values()), object).T,
    "pandas": pd.DataFrame(CELLS, index=INDEX),
    "pandas with one name twice": pd.DataFrame(CELLS).set_axis([1, 1], axis=1),
    "pandas with views": VIEWS.to_pandas(types_mapper=pd.ArrowDtype).set_axis(INDEX),
    "subclass": Frame(CELLS),
    "polars": pl.DataFrame(CELLS),
    "table": pa.table(CELLS),
    "record batch": pa.RecordBatch.from_pydict(CELLS),
    "table with views": VIEWS,
    "record batch with views": VIEWS.to_batches()[0],
}
if int(pa.__version__.split(".")[0]) < 18:  # It can neither take from views nor cast them.
    TABLES = {name: table for name, table in TABLES.items() if "views" not in name}
ROWS = {"slice": (slice(1, 3), [1, 2]), "positions": (np.array([3, 0, 3]), [3, 0, 3])}


def cells(column):
    return column.to_pylist() if hasattr(column, "to_pylist") else list(column)


@pytest.mark.parametrize(("rows", "numbers"), ROWS.values(), ids=ROWS)
@pytest.mark.parametrize("X", TABLES.values(), ids=TABLES)
def test_tables_and_their_columns(X, rows, numbers):
    words, kind_before = ["abcd"[row] for row in numbers], str(take_column(X, 1))
    part = take_rows(X, rows)
    assert isinstance(X, type(part))
    assert [cells(take_column(part, j)) for j in (0, 1)] == [numbers, words]
    assert cells(take_rows(take_column(X, 1), rows)) == words
    assert str(take_column(X, 1)) == kind_before


@pytest.mark.parametrize(("rows", "numbers"), ROWS.values(), ids=ROWS)
def test_lists_and_sparse_matrices(rows, numbers):
    for kind in list, tuple, pd.Index, pd.Categorical:
        assert list(take_rows(kind(CELLS["number"]), rows)) == numbers
    sparse = scipy.sparse.csr_array(np.arange(4)[:, None])
    assert take_rows(sparse, rows).toarray().ravel().tolist() == numbers
