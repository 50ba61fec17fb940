"""Large targets are learned, and only a plain code for a missing value is left out."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skmlp import MLPRegressor
from skmlp.preprocessing import AffineScaler

QUICK = {"n_members": 1, "max_iter": 3, "hidden_layer_sizes": (8,), "random_state": 0}
RNG = np.random.default_rng(0)
X = RNG.random((200, 2))
Y = 10 * X[:, 0] + RNG.random(200)


def with_cells(y, rows, values):
    y = np.array(y)
    y[rows] = values
    return y


def test_rare_wholesale_orders_are_learned_and_the_total_is_kept():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=400), "channel": "retail"})
    table.loc[:5, "channel"] = "wholesale"
    y = with_cells(50 + 10 * table["x"], range(6), rng.normal(20_000, 500, 6))
    predicted = MLPRegressor(random_state=0).fit(table, y).predict(table)
    assert predicted[:6] == pytest.approx(20_000, rel=0.1)
    assert predicted.sum() == pytest.approx(y.sum(), rel=0.05)


@pytest.mark.parametrize(
    ("codes", "params"),
    [
        ([99999, 99999], {}),
        ([-999, 99], {}),
        (np.float32([9999.9, 9999.9]), {"time_feature": 1}),
        ([9999, 9999], {"loss": "poisson", "offset_feature": 1}),
    ],
)
def test_a_code_is_a_row_of_weight_zero(codes, params):
    y, weights = with_cells(Y, [7, 30], codes), with_cells(np.ones(200), 3, 0)
    with pytest.warns(UserWarning, match=r"y holds -?9.* positions \[7, 30\]"):
        model = MLPRegressor(**QUICK | params).fit(X, y, weights)
        again = MLPRegressor(**model.resolved_params_).fit(X, y, weights)
    without = MLPRegressor(**QUICK | params).fit(X, Y, with_cells(weights, [7, 30], 0))
    assert_array_equal(model.predict(X), without.predict(X))
    assert_array_equal(model.predict(X), again.predict(X))


def test_among_several_targets_only_the_cell_is_left_out():
    y = np.column_stack([Y, -Y])
    with pytest.warns(UserWarning, match=r"positions \[5\]"):
        coded, missing = (
            MLPRegressor(**QUICK).fit(X, with_cells(y, (5, 1), cell)) for cell in (999, np.nan)
        )
    assert_array_equal(coded.predict(X), missing.predict(X))


def test_a_code_among_the_validation_rows():
    with pytest.warns(UserWarning, match=r"y_val holds 999, .* positions \[0\]"):
        model = MLPRegressor(**QUICK).fit(X, Y, X_val=X[:4], y_val=with_cells(Y[:4], 0, 999))
    assert model.best_validation_score_ > -2


@pytest.mark.parametrize(
    ("y", "params"),
    [
        (with_cells(Y, 0, 99998), {}),
        (with_cells(100 * Y, 0, 999), {}),
        (with_cells(0 * Y, range(5), 999), {}),
        (with_cells(np.floor(Y) + 0.99, range(5), 999.99), {}),
        (with_cells(Y, 0, 99999), {"target_transformer": "standard"}),
    ],
    ids=["not all nines", "not far", "the only sales", "prices", "asked for"],
)
def test_other_targets_count_in_full(y, params):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "y holds")
        model = MLPRegressor(**QUICK | params).fit(X, y)
    assert model.target_transformer_.offset_ == pytest.approx(y.mean())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("transformer", ["auto", AffineScaler(cut_wild=True)])
def test_no_limit_outlives_its_call(transformer):
    model = MLPRegressor(n_members=1, max_iter=40, target_transformer=transformer, random_state=0)
    model.fit(X, with_cells(Y, 7, 99999)).set_params(warm_start=True).fit(X, 30 * X[:, 0])
    assert model.predict([[0.9, 0.5]]) == pytest.approx(27, abs=3)


def test_a_stream_skips_a_batch_that_is_only_a_code():
    model = MLPRegressor(random_state=0).partial_fit(X, Y)
    before = model.predict(X)
    with pytest.warns(UserWarning, match="y holds 99999"):
        assert_array_equal(model.partial_fit(X[:1], [99999]).predict(X), before)


@pytest.mark.parametrize("loss", ["huber", "absolute_error"])
def test_a_robust_loss_is_robust_to_a_typo_of_any_size(loss):
    model = MLPRegressor(loss=loss, n_members=1, random_state=0).fit(X, with_cells(Y, 3, 1e9))
    assert model.score(X, Y) > 0.9


def test_one_target_that_outweighs_all_others_is_named_and_kept():
    with pytest.warns(UserWarning, match="position 3 .* learned as it is"):
        model = MLPRegressor(**QUICK).fit(X, y := with_cells(Y, 3, 1e9))
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.01)
