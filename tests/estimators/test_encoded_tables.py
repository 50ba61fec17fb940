"""The values decide the model, and not their container or an encoder that ran before."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler, normalize

from skmlp import MLPRegressor
from skmlp.preprocessing import TabularPreprocessor

pytestmark = pytest.mark.filterwarnings("error", "ignore:Maximum iterations")

QUICK = {"n_members": 1, "max_iter": 3, "random_state": 0}
N = 400
FORMS = [
    sparse.csr_array,
    sparse.csc_matrix,
    sparse.coo_array,
    lambda X: pd.DataFrame(X).add_prefix("c"),
    pl.DataFrame,
]


def one_hot(n_levels, seed, n_rows=N):
    return np.eye(n_levels)[np.random.default_rng(seed).integers(n_levels, size=n_rows)]


def bag_of_words(seed, n_rows=N, n_words=600):
    counts = np.random.default_rng(seed).poisson(3 / np.arange(1, n_words + 1), (n_rows, n_words))
    return normalize(counts * np.linspace(1, 3, n_words))


PARTS = {
    "numbers": lambda seed: np.random.default_rng(seed).normal(size=(N, 3)),
    "block": lambda seed: one_hot(12, seed + 1),
    "dropped first": lambda seed: one_hot(5, seed + 2)[:, 1:],
    "wide block": lambda seed: one_hot(90, seed + 3),
    "words": bag_of_words,
}


def table(*parts, seed=0):
    X = np.hstack([PARTS[part](seed) for part in parts])
    return X, X @ np.random.default_rng(seed).normal(size=X.shape[1])


def blocks_of(X):
    layout = TabularPreprocessor().fit(X).table_encoder_.layout
    if layout is None:
        return []
    return [layout.indicators[layout.blocks == k].tolist() for k in np.unique(layout.blocks)]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from(list(PARTS)), min_size=1, unique=True),
    st.sampled_from(FORMS),
    st.integers(0, 99),
)
def test_every_container_gives_the_same_model(parts, form, seed):
    X, y = table(*parts, seed=seed)
    plain, other = MLPRegressor(**QUICK).fit(X, y), MLPRegressor(**QUICK).fit(form(X), y)
    assert_array_equal(other.feature_kinds_, plain.feature_kinds_)
    assert_allclose(other.predict(form(X)), plain.predict(X), atol=1e-5)


def test_a_pipeline_of_encoders_is_as_good_as_the_raw_frame():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(4000, 2)), columns=["a", "b"])
    shop = rng.integers(600, size=4000)
    X["shop"] = [f"s{k}" for k in shop]
    y = np.sign(np.sin(4 * X["a"])) + rng.normal(size=600)[shop] + rng.normal(0, 0.2, 4000)
    encoders = make_column_transformer(
        (StandardScaler(), ["a", "b"]), (OneHotEncoder(handle_unknown="ignore"), ["shop"])
    )
    model = MLPRegressor(n_members=2, max_iter=20, random_state=0)
    raw, piped = (
        each.fit(X[:3000], y[:3000]).score(X[3000:], y[3000:])
        for each in (model, make_pipeline(encoders, model))
    )
    assert model.feature_kinds_[1:3].tolist() == ["number", "category"]
    assert piped > raw - 0.02 > 0.7


def test_a_users_preprocessor_may_return_either_container():
    X, y = table("numbers", "block")
    dense, stored = (
        MLPRegressor(preprocessor=FunctionTransformer(form), **QUICK).fit(X, y).predict(X)
        for form in (np.asarray, sparse.csr_array)
    )
    assert_allclose(stored, dense, atol=1e-5)


def test_blocks_are_found_as_they_were_made():
    X, _ = table("block", "numbers", "dropped first")
    expected = [[*range(12)], [*range(15, 19)]]
    assert blocks_of(X) == blocks_of(StandardScaler().fit_transform(X)) == expected
    order = np.random.default_rng(0).permutation(19)
    assert sorted(sorted(order[block]) for block in blocks_of(X[:, order])) == expected
    assert not TabularPreprocessor(categorical_features=[]).fit(X).is_categorical_.any()


def test_rare_flags_that_never_meet_by_chance_stay_apart():
    assert blocks_of(np.eye(N)[:, :12].reshape(N, 4, 3).sum(axis=2)) == []
    assert blocks_of(np.random.default_rng(0).random((N, 40)) < 0.02) == []


def test_a_row_that_breaks_its_block_takes_the_last_level():
    X, y = table("block", "numbers")
    model = MLPRegressor(**QUICK).fit(X, y)
    rows = np.tile(X[0], (4, 1))
    rows[:, :12] = 0
    rows[0, 7] = rows[1, 7] = rows[1, 2] = 1
    rows[3, :12] = np.nan
    predicted = model.predict(rows)
    assert predicted[0] == predicted[1] != predicted[2] == predicted[3]


def test_words_beside_numbers_are_tokens_and_alone_stay_sparse():
    X, y = table("numbers", "words")
    model = MLPRegressor(**QUICK).fit(sparse.csr_array(X), y)
    assert model.feature_kinds_.tolist() == ["number"] * 3 + ["text"] * 600
    assert model.resolved_params_["embedding"]
    alone = TabularPreprocessor().fit_transform(sparse.csr_array(X[:, 3:]))
    assert_array_equal(alone.toarray(), X[:, 3:])


def test_a_lone_preprocessor_returns_the_container_that_it_was_fitted_on():
    for X, _ in table("numbers", "block"), table("words"):
        dense, stored = (TabularPreprocessor().fit(form) for form in (X, sparse.csr_array(X)))
        assert_array_equal(stored.transform(X).toarray(), dense.transform(sparse.csr_array(X)))
        assert len(stored.get_feature_names_out()) == stored.transform(X).shape[1]


def test_a_huge_block_is_never_made_dense():
    rng = np.random.default_rng(0)
    levels = sparse.csr_array(
        (np.ones(5000), rng.integers(40_000, size=5000) // 20 * 20, range(5001))
    )
    X = sparse.hstack([rng.normal(size=(5000, 1)), levels], "csr")
    tracemalloc.start()
    TabularPreprocessor().fit_transform(X, rng.normal(size=5000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.02 * 8 * X.shape[0] * X.shape[1]


def test_constraints_follow_their_columns_past_a_block():
    X, _ = table("block", "numbers")
    model = MLPRegressor(monotonic_cst=[0] * 12 + [-1, 0, 0], offset_feature=14, **QUICK)
    model.fit(X, X[:, 12] + X[:, 14])
    moved = [model.predict(X + np.eye(15)[column]) - model.predict(X) for column in (12, 14)]
    assert (moved[0] <= 1e-6).all()
    assert_allclose(moved[1], 1, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "parts", [("dropped first", "numbers", "wide block"), ("words", "numbers")]
)
def test_saving_explaining_and_exporting(parts, form):
    runtime = pytest.importorskip("onnxruntime")
    from skmlp import to_onnx

    X, y = table(*parts)
    model = pickle.loads(pickle.dumps(MLPRegressor(**QUICK).fit(form(X), y)))
    expected = model.predict(form(X[:5]))
    explanation = model.explain(form(X[:5]))
    assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, expected, atol=1e-4)
    session = runtime.InferenceSession(to_onnx(model).SerializeToString())
    assert_allclose(session.run(None, {"X": X[:5]})[0].ravel(), expected, atol=1e-4)
