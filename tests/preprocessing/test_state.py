"""The fitted state: saving it, sharing it among threads, and agreeing on it across shards."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skmlp.preprocessing import AffineScaler, TabularPreprocessor

rng = np.random.default_rng(0)
Y = np.sort(rng.integers(3, size=300))
X = pd.DataFrame(
    {
        "x": np.where(np.arange(300) < 100, np.nan, rng.normal(size=300)),
        "when": pd.date_range("2020", periods=300, freq="41h"),
        "word": [None] * 100 + ["a", "b"] * 50 + ["b", "c"] * 50,
        "wide": [f"v{code}" for code in rng.integers(40, size=300) + 30 * Y],
        "n": rng.poisson(3, 300),
    }
)
WEIGHTS = rng.integers(0, 3, 300)


@pytest.fixture(params=["tabular", "affine"])
def fitted(request):
    if request.param == "affine":
        return AffineScaler().fit(X[["n"]]), X[["n"]]
    return TabularPreprocessor().fit(X, Y), X


def is_plain(value):
    if isinstance(value, dict):
        return all(type(key) is str and is_plain(item) for key, item in value.items())
    if isinstance(value, list):
        return all(map(is_plain, value))
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biuf"
    return type(value) in (str, int, float, bool, type(None))


def test_the_saved_state_is_plain(fitted):
    assert is_plain(fitted[0].__getstate__())
    assert b"skmlp.preprocessing._" not in pickle.dumps(fitted[0])


def test_round_trips(fitted, tmp_path):
    skops_io = pytest.importorskip("skops.io")
    transformer, data = fitted
    joblib.dump(transformer, tmp_path / "model")
    trusted = [f"skmlp.preprocessing.{type(transformer).__name__}"]
    for loaded in (
        copy.deepcopy(transformer),
        joblib.load(tmp_path / "model", mmap_mode="r"),
        skops_io.loads(skops_io.dumps(transformer), trusted=trusted),
    ):
        assert_array_equal(loaded.transform(data), transformer.transform(data))
        assert_array_equal(loaded.get_feature_names_out(), transformer.get_feature_names_out())


def test_a_newer_format_is_refused(fitted):
    with pytest.raises(ValueError, match="saved in format version 99"):
        type(fitted[0])().__setstate__({**fitted[0].__getstate__(), "_format_version": 99})


def test_rows_are_independent_across_threads_and_nothing_is_stored(fitted):
    transformer, data = fitted
    before = pickle.dumps(transformer)
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda i: transformer.transform(data[i : i + 1]), range(300)))
    assert_array_equal(np.vstack(rows), transformer.transform(data))
    assert pickle.dumps(transformer) == before


def test_a_failed_fit_keeps_the_earlier_state(fitted):
    transformer, data = fitted
    expected = transformer.transform(data)
    with pytest.raises(ValueError, match="infinity"):
        transformer.fit(pd.DataFrame({"other": [np.inf]}))
    assert_array_equal(transformer.transform(data), expected)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 300), max_size=3), st.sampled_from(["classes", "continuous"]))
def test_shards_agree_with_the_whole(cuts, target_type):
    shards = [slice(a, b) for a, b in pairwise([0, 0, *sorted([100, *cuts]), 300])]
    for whole, data in (
        (TabularPreprocessor(target_type=target_type), X),
        (AffineScaler(), X[["n"]]),
    ):
        merged = copy.copy(whole)
        summaries = [merged._summarize(data[s], Y[s], WEIGHTS[s]) for s in shards]
        merged._fit_summaries(pickle.loads(pickle.dumps(summaries)))
        assert_allclose(
            merged.transform(data), whole.fit(data, Y, WEIGHTS).transform(data), 0, 1e-12
        )


def test_a_shard_cross_fits_against_the_other_shards():
    transformer = TabularPreprocessor(target_type="classes")
    shards = slice(0, 0), slice(0, 299), slice(299, 300)
    transformer._fit_summaries([transformer._summarize(X[s], Y[s]) for s in shards])
    encoder = transformer.table_encoder_
    empty, _, last = (encoder.transform_training(X[s], Y[s], None) for s in shards)
    assert empty.shape == (0, last.shape[1])
    assert 0 < last[0, -1] < transformer.transform(X[299:])[0, -1]


def test_large_unequal_shards_are_sampled_in_proportion():
    column = np.linspace(0, 1, 400_000)[:, None]
    transformer = TabularPreprocessor(clip=None)
    summaries = [transformer._summarize(part) for part in np.split(column, [50_000])]
    assert max(len(summary.sample) for summary in summaries) == 100_000
    output = transformer._fit_summaries(summaries).transform([[0.5], [1]])
    assert_allclose(output, [[0], [1]], atol=0.02)


def test_shards_that_disagree_are_refused():
    transformer = TabularPreprocessor()
    for other, message in ({"c": ["a"]}, "Column 'c' is categorical in one"), ({"d": [1]}, "same"):
        summaries = [transformer._summarize(pd.DataFrame(part)) for part in ({"c": [1]}, other)]
        with pytest.raises(ValueError, match=message):
            transformer._fit_summaries(summaries)
