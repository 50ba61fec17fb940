import functools
import itertools
import pickle

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skmlp._io.fingerprint import digest, of_arguments


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(arrays(np.float64, (4, 3), elements=st.integers(-2, 2)), st.integers(0, 11))
def test_a_table_is_known_by_its_values_and_not_its_layout(table, cell):
    changed = table.copy()
    changed.flat[cell] += 1
    layouts = [np.asfortranarray(table), table.repeat(2, axis=0)[::2], table.astype(">f8")]
    assert {digest(layout) for layout in layouts} == {digest(table)}
    assert digest(changed) != digest(table) != digest(table.reshape(3, 4))
    sparse = [scipy.sparse.coo_array, scipy.sparse.csc_matrix, scipy.sparse.csr_array]
    assert len({digest(kind(table)) for kind in sparse}) == 1
    assert digest(sparse[0](changed)) != digest(sparse[0](table))


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_frames(library):
    module = pytest.importorskip(library)
    make = module.table if library == "pyarrow" else module.DataFrame
    columns = {"a": [1.0, None, 3.0], "b": ["xy", "xy", None], "c": [1, 2, 3]}
    frame = make(columns)
    rebuilt = make(columns | {"b": ["xy", "".join("xy"), None]})
    assert digest(frame) == digest(rebuilt) == digest(pickle.loads(pickle.dumps(frame)))
    others = [
        columns | {"b": ["xy", "x", None]},
        columns | {"c": [1, 2, 4]},
        dict(reversed(columns.items())),
    ]
    assert len({digest(frame), *(digest(make(other)) for other in others)}) == 4


def test_pandas_categories_and_dates_count_but_the_index_does_not():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"n": [1, 2], "t": pd.to_datetime(["2020-01-01", "2021-01-01"])})
    assert digest(frame) == digest(frame.set_axis([7, 3]))
    assert digest(frame) != digest(frame.astype({"n": "category"}))
    assert digest(frame) != digest(frame.assign(t=frame["t"] + pd.Timedelta(seconds=1)))


def test_lists_keep_numbers_and_text_apart():
    assert of_arguments({"X": [[1, "a"]]}) != of_arguments({"X": [["1", "a"]]})


def test_settings_differ_exactly_when_they_should():
    def scaled(factor):
        return lambda values: factor * values

    def build():
        return [
            lambda values: values + 1,
            lambda values: values + 2,
            scaled(2),
            scaled(3),
            functools.partial(np.clip, a_max=1),
            functools.partial(np.clip, a_max=2),
            make_scorer(fbeta_score, beta=1),
            make_scorer(fbeta_score, beta=2),
            make_pipeline(StandardScaler(), FunctionTransformer(np.log1p)),
            make_pipeline(StandardScaler(), FunctionTransformer(np.sqrt)),
            {"a": 1, 2: 3},
            np.random.RandomState(0),
            np.random.RandomState(1),
            np.dtype("float32"),
        ]

    digests = [digest(value) for value in build()]
    assert digests == [digest(value) for value in build()]
    assert all(a != b for a, b in itertools.combinations(digests, 2))
    assert digest({"a": 1, "b": 2}) == digest({"b": np.int64(2), "a": 1})


def test_every_column_that_fit_reads_has_a_digest_of_all_its_values():
    pd, pl, pa = map(pytest.importorskip, ("pandas", "polars", "pyarrow"))

    def frames(k):
        columns = [
            pa.array(["a", "b" * k], pa.string_view()),
            pa.array(
                np.array(["9999-12-31T23:59:59", f"202{k}"], "M8[s]"), pa.timestamp("s", "CET")
            ),
            pa.array([[0.0] * 2000, [0.0] * 1000 + [k] + [0.0] * 999]),
            pa.array([{"x": 1, "y": 2}, {"x": 1, "y": k}]),
        ]
        for table in (pa.table({"c": column}) for column in columns):
            yield from (table, table.to_pandas(), table.to_pandas(types_mapper=pd.ArrowDtype))
            yield pl.from_arrow(table)
        if hasattr(pl, "Int128"):  # The oldest polars lacks it.
            yield pl.DataFrame({"c": pl.Series([1, k], dtype=pl.Int128)})

    for one, same, other in zip(frames(2), frames(2), frames(3), strict=True):
        assert digest(one) == digest(same) != digest(other)
    assert digest(pd.DataFrame({"c": [{0, 8}]})) == digest(pd.DataFrame({"c": [{8, 0}]}))
