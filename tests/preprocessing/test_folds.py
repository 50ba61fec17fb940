"""Fold-wise encoding: no target reaches an input that it must not."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from preprocessing.as_estimators import Folds
from skmlp.preprocessing import TabularPreprocessor
from skmlp.preprocessing._fold_encoding.feature_search import KINDS
from skmlp.preprocessing._fold_encoding.target_encoding import Split

N = 900
rng = np.random.default_rng(0)
SHOP, U, V = rng.integers(30, size=N), *rng.integers(4, size=(2, N))
GROUPS, TIME = np.arange(N) // 6, rng.integers(50, size=N)
X = pd.DataFrame({"shop": SHOP, "u": U, "v": V, "person": GROUPS}).astype("category")
X["a"], X["b"] = rng.normal(size=(2, N))
Y = rng.normal(size=30)[SHOP] + 2 * (U == V) + np.sin(3 * (X.a - X.b).to_numpy())
TRAINING, HELD = np.flatnonzero(GROUPS % 4), np.flatnonzero(GROUPS % 4 == 0)


def by_fold(y, data=X, weights=None, own=None, **kwargs):
    base = TabularPreprocessor(generated_features=own)
    return Folds(base.fit(data, y, weights), data, y, weights, **kwargs)


def encoded(folds, kinds=KINDS):
    member = folds.fit(TRAINING, kinds)
    return pd.DataFrame(folds.matrix(member, TRAINING), columns=member.get_feature_names_out())


@pytest.mark.parametrize("y", [Y, Y > 0, np.digitize(Y, [-1, 1]), np.column_stack([Y, Y**2])])
@pytest.mark.parametrize("kwargs", [{}, {"groups": GROUPS}, {"time": TIME}, {"own": KINDS}])
def test_held_out_targets_change_nothing(y, kwargs):
    other = y.copy()
    other[HELD] = 5 * y[HELD[::-1]] if y.dtype.kind == "f" else y[HELD[::-1]]
    first, second = (encoded(by_fold(target, **kwargs)) for target in (y, other))
    assert {"shop_target0", "u & v_target0", "a - b"} <= set(first)
    pd.testing.assert_frame_equal(first, second, atol=1e-9)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.booleans(), st.booleans())
def test_totals_are_over_the_rows_that_may_inform_a_row(seed, grouped, timed):
    rng = np.random.default_rng(seed)
    cells, groups, ticks, weights = rng.integers(4, size=(4, 40))
    split = Split.of(weights, groups if grouped else None, ticks if timed else None, seed)
    informs = split.totals(cells, np.diag(weights * 1.0)) > 0  # [informer, informed]
    allowed = (cells[:, None] == cells) & (weights[:, None] > 0) & ~np.eye(40, dtype=bool)
    if timed:
        allowed &= ticks[:, None] < ticks
    assert_array_equal(informs[:, weights == 0], allowed[:, weights == 0])
    if grouped:
        allowed &= groups[:, None] != groups
    assert not (informs & ~allowed)[:, weights > 0].any()
    assert informs[:, weights > 0].sum() >= 0.7 * allowed[:, weights > 0].sum()


def test_held_out_rows_get_what_a_fit_on_the_training_rows_gives():
    weights = np.ones(N)
    alone = TabularPreprocessor().fit(X.iloc[TRAINING], Y[TRAINING])
    expected = alone.transform(X)[:, alone.get_feature_names_out() == "shop_target0"]
    found = encoded(by_fold(Y, weights=weights), None)[["shop_target0"]].to_numpy()
    assert_allclose(found[HELD], expected[HELD], atol=1e-9)


def test_training_rows_look_like_new_ones():
    folds = by_fold(Y)
    member = folds.fit(TRAINING, KINDS)
    training, new = folds.matrix(member, TRAINING), member.transform(X)
    change = pd.Series(np.abs(training - new).mean(axis=0), member.get_feature_names_out())
    assert change[["a", "a - b", "a_rank", "u_0"]].max() == 0
    # In large cells, one row's own target hardly counts.
    assert change[["shop_target0", "u & v_target0", "u & v_frequency"]].between(1e-4, 0.15).all()


def test_the_matrix_is_not_copied_if_no_target_is_in_it():
    folds = by_fold(Y, X[["u", "a"]], groups=GROUPS)
    assert folds.matrix(folds.fit(TRAINING), TRAINING) is folds.by_fold.inputs


def test_a_column_that_names_the_groups_says_nothing():
    folds = by_fold(np.random.default_rng(0).normal(size=N)[GROUPS], groups=GROUPS)
    member = folds.fit(TRAINING, KINDS)
    own = ["person" in name for name in member.get_feature_names_out()]
    strangers = member.transform(X.assign(person=-1))[:, own]
    assert sum(own) > 16
    assert_array_equal(folds.matrix(member, TRAINING)[:, own], strangers)
    assert_array_equal(member.transform(X)[:, own], strangers)


def test_some_training_rows_do_without_an_id_that_gives_the_target_away():
    for y, shares in (np.random.default_rng(0).normal(size=N)[GROUPS], (0.15, 0.4)), (Y, (0, 0.01)):
        unknown = (encoded(by_fold(y), None)["person_target0"] == 0).to_numpy()
        assert shares[0] <= unknown[TRAINING].mean() < shares[1]


def test_threads_and_copies_agree():
    def encode(folds, k):
        rows = np.flatnonzero(np.arange(N) % 4 != k)
        return folds.matrix(folds.fit(rows, KINDS), rows, k)

    shared, used = by_fold(Y), by_fold(Y)
    encode(used, 3)
    with ThreadPoolExecutor(4) as pool:
        for k, matrix in enumerate(pool.map(encode, [shared] * 4, range(4))):
            assert_array_equal(matrix, encode(pickle.loads(pickle.dumps(used)), k))


@pytest.mark.parametrize("y", [Y, np.digitize(Y, [-1, 1])])
@pytest.mark.parametrize("groups", [None, GROUPS])
def test_further_training_gets_the_inputs_of_the_first(y, groups):
    folds = by_fold(y, groups=groups)
    member = pickle.loads(pickle.dumps(folds.fit(TRAINING, KINDS)))
    again = Folds(member, X, y, groups=groups, frozen=True)
    assert_allclose(again.matrix(member, TRAINING), folds.matrix(member, TRAINING), atol=1e-9)


def test_further_training_on_other_rows_keeps_each_mean_on_its_class():
    y = U == V
    member = by_fold(y).fit(TRAINING, "pairs")
    rows = np.flatnonzero(y | (np.arange(N) < 100))  # The other class is now the commoner.
    data = X.iloc[rows]
    plain = member.transform(data)
    again = Folds(member, data, y[rows], frozen=True)
    k = member.get_feature_names_out().tolist().index("u & v_target0")
    assert np.corrcoef(again.matrix(member, np.arange(len(rows)))[:, k], plain[:, k])[0, 1] > 0.9
