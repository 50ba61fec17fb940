"""The scales of a stream's inputs and targets settle as its rows arrive."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from skmlp import MLPRegressor
from skmlp.losses import Quantile

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1000, 2))
Y = 3 * X[:, 0] + X[:, 1]


def streamed(X, y, model=None, size=25):
    model = model or MLPRegressor(random_state=0)
    for start in range(0, len(X), size):
        model.partial_fit(X[start : start + size], y[start : start + size])
    return model


@pytest.mark.parametrize(
    ("unit", "loss"), [(2e4, "squared_error"), (1e-6, "huber"), (2e4, "poisson")]
)
def test_a_first_batch_without_sales(unit, loss):
    y = unit * np.maximum(Y, 0)
    rows = np.append(np.flatnonzero(y == 0)[:25], range(800))
    model = streamed(X[rows], y[rows], MLPRegressor(loss=loss, random_state=0))
    assert model.score(X[800:], y[800:]) > 0.7


@pytest.mark.parametrize(("factor", "shift"), [(1e-3, 0), (1e3, 0), (1, 50)])
def test_a_first_batch_of_untypical_inputs(factor, shift):
    first = X[:25] * factor + shift
    model = streamed(np.vstack([first, X[:800]]), np.append(Y[:25], Y[:800]))
    assert model.score(X[800:], Y[800:]) > 0.9


def test_an_early_typo_is_forgotten():
    model = MLPRegressor(random_state=0).partial_fit(X[:100], np.append(Y[:99], 123_456))
    assert streamed(np.tile(X, (50, 1)), np.tile(Y, 50), model, 1000).score(X, Y) > 0.95


def test_noise_and_outliers_do_not_move_the_inputs_scales():
    rows = np.column_stack([X, X[:, 0] > 0, RNG.poisson(1, 1000)])
    rows[500, 0] = 1e12
    model = MLPRegressor(random_state=0).partial_fit(rows[:100], Y[:100])
    before = model.preprocessor_.transform(rows)
    assert_array_equal(streamed(rows, Y, model, 100).preprocessor_.transform(rows), before)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "params", [{"linear_path": True}, {"offset_feature": "b"}, {"loss": Quantile([0.1, 0.5, 0.9])}]
)
def test_a_wider_scale_of_the_targets_keeps_the_predictions(params):
    table = pd.DataFrame(X, columns=["a", "b"])
    for name in "user", "item":
        table[name] = [f"{name}{k}" for k in RNG.integers(100, size=1000)]
    model = MLPRegressor(random_state=0, **params).partial_fit(table, Y)
    before, scale = model.predict(table), model.target_transformer_.scale_
    model.set_params(learning_rate="invscaling", power_t=10).partial_fit(table, 100 * Y + 500)
    assert model.target_transformer_.scale_ > 20 * scale
    assert_allclose(model.predict(table), before, atol=1e-3)


def test_a_pickle_goes_on_as_the_model_does():
    growing = np.linspace(1, 50, 400)
    rows, y = X[:400] * growing[:, None], Y[:400] * growing
    model = streamed(rows[:100], y[:100])
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(*(streamed(rows[100:], y[100:], m).predict(rows) for m in (model, copy)))


def test_a_first_batch_of_minutes_leaves_room_for_the_daily_cycle():
    times = pd.date_range("2024-01-01", periods=1000, freq="20min")
    table, y = pd.DataFrame({"time": times}), np.sin(times.hour.to_numpy() * np.pi / 12)
    assert streamed(table[:800], y[:800], size=40).score(table[800:], y[800:]) > 0.5


@pytest.mark.parametrize("n_first", [5, 20])
def test_a_few_first_rows_leave_room_for_many_levels(n_first):
    codes = np.append(range(n_first), RNG.integers(50, size=1000))
    table, y = (
        pd.DataFrame({"shop": [f"corner shop {k}" for k in codes]}),
        RNG.normal(size=50)[codes],
    )
    model = MLPRegressor(random_state=0).partial_fit(table[:n_first], y[:n_first])
    assert streamed(table, y, model).score(table, y) > 0.7


def test_a_later_typo_does_not_cost_a_robust_loss_its_scale():
    y = np.where(np.arange(1000) == 600, 1e12, Y)
    model = streamed(
        np.tile(X, (4, 1)), np.append(y, [Y] * 3), MLPRegressor(loss="huber", random_state=0), 100
    )
    assert model.score(X, Y) > 0.8


def test_a_column_of_a_bag_of_words_that_starts_empty_and_then_holds_amounts():
    amounts = np.where(np.arange(1000) < 25, 0, 5e4 * np.abs(X[:, 1]))
    words = scipy.sparse.random(1000, 5000, 0.004, random_state=0)
    rows = scipy.sparse.hstack([words, amounts[:, None]], "csr")
    model = MLPRegressor(random_state=0).partial_fit(rows[:25], Y[:25]).partial_fit(rows, Y)
    assert abs(model.preprocessor_.transform(rows)).max() < 10
