"""Every table that has column names is matched by them, whatever holds it."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
from numpy.testing import assert_array_equal
from sklearn.feature_extraction import DictVectorizer
from sklearn.preprocessing import StandardScaler

from skmlp import MLPRegressor
from skmlp.callbacks import Checkpoint
from skmlp.preprocessing import AffineScaler, TabularPreprocessor

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error")]

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 3)), columns=list("abc"))
CONTAINERS = {
    "table": pa.table,
    "batch": pa.RecordBatch.from_pandas,
    "stream": lambda frame: pa.table(frame).to_reader(),
    "structs": lambda frame: pa.table(frame).to_struct_array(),
    "data set": lambda frame: pyarrow.dataset.dataset(pa.table(frame)),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("index", [range(9), np.arange(9) ** 2, pd.Index([*"rstuvwxyz"], name="k")])
def test_arrow_containers_have_names_and_no_index(container, index):
    frame, wrap = FRAME.set_axis(index), CONTAINERS[container]
    if container == "structs":  # They do not say which field was an index.
        frame = FRAME
    fitted = TabularPreprocessor()
    expected = TabularPreprocessor().fit_transform(frame)
    assert_array_equal(fitted.fit_transform(wrap(frame)), expected)
    assert_array_equal(fitted.transform(wrap(frame)), expected)
    assert fitted.feature_names_in_.tolist() == ["a", "b", "c"]
    with pytest.raises(ValueError, match="same order"):
        fitted.transform(wrap(frame[["b", "a", "c"]]))


def test_arrow_needs_no_pandas():
    script = """
import sys
sys.meta_path.insert(0, type("Block", (), {"find_spec": lambda name, *_: (
    exec("raise ImportError") if name == "pandas" else None)}))
import pyarrow as pa
from skmlp.preprocessing import TabularPreprocessor
X = pa.table({
    "w": pa.array(["a", "b", None]).dictionary_encode(),
    "t": pa.array([1, 2, 4], pa.timestamp("ns", "UTC")),
    "h": pa.array([1, 2, 4], pa.time64("ns")),
    "n": [1, None, 3],
})
assert TabularPreprocessor().fit_transform(X).shape == (3, 7)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_periods_and_intervals_survive_arrow():
    frame = pd.DataFrame({"p": pd.period_range("2020", periods=6, freq="M")})
    frame["i"] = pd.arrays.IntervalArray.from_breaks(range(7))
    fitted = TabularPreprocessor().fit(frame)
    assert_array_equal(fitted.transform(pa.table(frame)), fitted.transform(frame))


@pytest.mark.parametrize("kind", [TabularPreprocessor, AffineScaler])
@pytest.mark.parametrize(
    "labels",
    [
        [2021, 2022, 2023],
        [0, 1, 2],
        [0.5, 1.0, 1.5],
        pd.MultiIndex.from_product([["x"], [1, 2, 3]]),
    ],
)
def test_labels_that_are_not_strings(kind, labels):
    frame = FRAME.set_axis(labels, axis=1)
    fitted = kind().fit(frame)
    assert not hasattr(fitted, "feature_names_in_")
    assert_array_equal(fitted.transform(frame), fitted.transform(frame.to_numpy()))
    with pytest.raises(ValueError, match="same order"):
        fitted.transform(frame.iloc[:, [1, 0, 2]])


def test_other_labels_are_refused_unless_they_are_only_positions():
    years = FRAME.set_axis([2021, 2022, 2023], axis=1)
    fitted = TabularPreprocessor().fit(years)
    assert_array_equal(fitted.transform(years.rename(columns=str)), fitted.transform(years))
    with pytest.raises(ValueError, match="unseen at fit time:\n- 2024"):
        fitted.transform(years.rename(columns=lambda year: year + 1))
    with pytest.warns(UserWarning, match="taken in order"):
        fitted.transform(pd.DataFrame(years.to_numpy()))


def test_dicts_and_structured_arrays_are_matched_by_key():
    frame = FRAME.assign(c=list("xyzxyzxyz"))
    fitted = TabularPreprocessor().fit(frame)
    rows = frame[["c", "a", "b"]].to_dict("records")
    structured = np.array(frame[["b", "c", "a"]].to_records(index=False))
    for other in rows, structured:
        for part in slice(None), slice(1):
            assert_array_equal(fitted.transform(other[part]), fitted.transform(frame[part]))
    with pytest.raises(ValueError, match="yet now missing:\n- c"):
        fitted.transform([{"a": 1, "b": 2}])
    with pytest.raises(ValueError, match=r"Rows 0 and 1 of X differ in the keys \['c'\]"):
        fitted.transform([rows[0], {"a": 1, "b": 2}])
    with pytest.raises(TypeError, match="list with a dict for each row"):
        fitted.transform(rows[0])


@pytest.mark.parametrize("zone", [None, "Europe/Oslo", "America/New_York", "+02:00"])
@pytest.mark.parametrize("categorical", ["from_dtype", ["t"]])
def test_the_ends_of_the_calendar(zone, categorical):
    times = np.array(["9999-12-31T23:59:59", "0001-01-01", "12000-01-01", "2020-01-01"], "M8[us]")
    table = pa.table(
        {"a": np.arange(8.0), "t": pa.array(np.tile(times, 2), pa.timestamp("us", zone))}
    )
    fitted = TabularPreprocessor(categorical_features=categorical).fit(table)
    expected = fitted.transform(table)
    frames = table, table.to_pandas(), table.to_pandas(types_mapper=pd.ArrowDtype)
    for frame in *frames, pl.from_arrow(table):
        for rows in slice(None), slice(0, 1), slice(1, 2), slice(2, 3):
            assert_array_equal(fitted.transform(frame[rows]), expected[rows])


QUICK = {"hidden_layer_sizes": (4,), "n_members": 1, "max_iter": 2, "random_state": 0}
quiet = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@quiet
@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("preprocessor", ["tabular", None])
def test_estimators_read_arrow_containers(container, preprocessor, tmp_path):
    wrap, y, weights = CONTAINERS[container], FRAME["a"], np.arange(9)
    frame = FRAME if container == "structs" else FRAME.set_axis(weights**2)
    model = MLPRegressor(**QUICK, preprocessor=preprocessor)
    expected = model.fit(FRAME, y, weights).predict(FRAME)
    model.set_params(callbacks=[Checkpoint(tmp_path)]).fit(wrap(frame), y, weights)
    assert_array_equal(model.predict(wrap(frame)), expected)
    with pytest.raises(ValueError, match="same order"):
        model.predict(wrap(frame[["b", "a", "c"]]))


@quiet
def test_estimators_match_integer_labels_and_dicts():
    years = FRAME.set_axis([2021, 2022, 2023], axis=1)
    model = pickle.loads(pickle.dumps(MLPRegressor(**QUICK).fit(years, FRAME["a"])))
    rows = years[[2022, 2021, 2023]].to_dict("records")
    assert_array_equal(model.predict(rows), model.predict(years))
    with pytest.raises(ValueError, match="same order"):
        model.predict(pd.DataFrame(rows))
    model.set_params(preprocessor=StandardScaler()).fit(years, FRAME["a"])
    with pytest.raises(TypeError, match=r"DataFrame\(X\)"):
        model.predict(rows)
    assert (
        model.set_params(preprocessor=DictVectorizer()).fit(rows, FRAME["a"]).predict(rows).size
        == 9
    )


@quiet
@pytest.mark.parametrize("selection", [FRAME.columns[:1], FRAME.dtypes == "int64"])
def test_skops_keeps_a_selection_that_pandas_made(selection):
    skops = pytest.importorskip("skops.io")
    model = MLPRegressor(**QUICK, categorical_features=selection).fit(FRAME.round(), FRAME["a"])
    saved = skops.dumps(model)
    loaded = skops.loads(saved, trusted=skops.get_untrusted_types(data=saved))
    assert loaded.categorical_features.equals(selection)
    assert_array_equal(loaded.predict(FRAME.round()), model.predict(FRAME.round()))
