"""A user's values mean what they mean in scikit-learn, and the automatic ones adapt to them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, RepeatedKFold

from skmlp import MLPClassifier, MLPRegressor
from skmlp.optimizers import GroupRates

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(500, 3))
y = np.sign(np.sin(5 * X[:, 0])) + X[:, 1] + RNG.normal(0, 0.1, 500)
ONE_STEP = {
    "n_members": 1,
    "early_stopping": False,
    "batch_size": "full",
    "learning_rate": "constant",
    "weight_init": "lecun",
    "weight_decay": 0.0,
    "penalty": None,
    "calibration": False,
    "random_state": 0,
}


def first_steps(rows, **params):
    """The size of each layer's first step. Adam's is its learning rate."""
    before, after = (MLPRegressor(max_iter=n, **ONE_STEP, **params).fit(rows, y) for n in (0, 1))
    pairs = zip(before.coefs_ + before.intercepts_, after.coefs_ + after.intercepts_, strict=True)
    return [np.abs(a - b).max() for a, b in pairs]


@pytest.mark.parametrize("rows", [X, sparse.random(500, 600, density=0.02, random_state=0)])
def test_a_given_learning_rate_is_that_of_every_layer(rows):
    assert_allclose(first_steps(rows, learning_rate_init=1e-3), 1e-3, rtol=0.01)


def test_given_group_rates_still_apply():
    steps = first_steps(X, learning_rate_init=0.08, group_rates=GroupRates())
    assert_allclose(steps[1], 0.08 / 8, rtol=0.01)


def test_every_candidate_takes_a_small_rate_as_given_and_trains_for_longer():
    usual, slow = (
        MLPRegressor((8,), random_state=0, **params).fit(X[:120], y[:120])
        for params in ({}, {"learning_rate_init": 1e-3})
    )
    params = slow.resolved_params_
    assert params["max_iter"] == pytest.approx(4 * usual.resolved_params_["max_iter"], abs=2)
    assert len(slow.candidates_["params"]) > 1
    assert not any((params | own)["group_rates"].fan_in for own in slow.candidates_["params"])
    assert_array_equal(MLPRegressor(**params).fit(X[:120], y[:120]).predict(X), slow.predict(X))


@pytest.mark.parametrize("split", [8, KFold(8), RepeatedKFold(n_splits=4, n_repeats=2)])
def test_every_given_fold_gets_a_member(split):
    model = MLPRegressor((4,), max_iter=1, validation_split=split).fit(X, y)
    assert model.resolved_params_["n_members"] == 8
    assert np.isfinite(model.oob_prediction_).all()


def test_a_generous_max_iter_is_only_a_limit():
    model = MLPRegressor((8,), max_iter=100_000, random_state=0).fit(X[:100], RNG.normal(size=100))
    assert max(model.history_["epoch"]) < 1000


def test_a_classifier_without_early_stopping_does_not_learn_noise_by_heart():
    labels = X[:, 1] + np.random.default_rng(1).logistic(size=500) > 0
    ours, linear = (
        log_loss(labels[300:], model.fit(X[:300], labels[:300]).predict_proba(X[300:]))
        for model in (MLPClassifier(early_stopping=False, random_state=0), LogisticRegression())
    )
    assert ours < 1.1 * linear


def test_lbfgs_learns_steps_too():
    def error(**params):
        model = MLPRegressor(solver="lbfgs", max_iter=100, random_state=0, **params)
        return 1 - model.fit(X[:350], y[:350]).score(X[350:], y[350:])

    assert error() < 0.8 * error(candidates=None)
