"""Tables on which a flexible model goes wrong in silence: copies, ids, tails and claims."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss

from skmlp import MLPClassifier, MLPRegressor

pytestmark = pytest.mark.slow

SMALL = {"n_members": 3, "max_iter": 40, "random_state": 0}


def test_copies_of_rows_do_not_validate_each_other():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2200, 8))
    y = X[:, :5] @ [1, -1, 0.5, 0.5, 0.3] + rng.normal(0, 2, 2200) > 0
    copies = np.tile(X[:200], (4, 1)), np.tile(y[:200], 4)
    model = MLPClassifier(**SMALL).fit(*copies)
    linear = log_loss(y[200:], LogisticRegression().fit(*copies).predict_proba(X[200:]))
    assert log_loss(y[200:], model.predict_proba(X[200:])) < 1.15 * linear
    assert -model.oob_score_ > 0.8 * linear


@pytest.mark.parametrize("grouped", [False, True])
def test_new_patients_are_predicted_without_their_id(grouped):
    rng = np.random.default_rng(0)
    traits, patient = rng.normal(size=(600, 3)), np.repeat(np.arange(600), 3)
    y = (traits @ [1, -1, 0.5] + rng.normal(size=600))[patient]
    numbers = traits[patient] + rng.normal(0, 0.3, (1800, 3))
    X = pd.DataFrame(numbers).add_prefix("x").assign(patient=pd.Categorical(patient))
    model = MLPRegressor(**SMALL).fit(X[:900], y[:900], groups=patient[:900] if grouped else None)
    linear = LinearRegression().fit(numbers[:900], y[:900]).score(numbers[900:], y[900:])
    with warnings.catch_warnings(action="ignore"):  # It tells that no id matches.
        assert model.score(X[900:], y[900:]) > 0.7 * linear


def test_a_line_is_followed_along_a_long_tail():
    rng = np.random.default_rng(1)
    X = np.column_stack([rng.lognormal(0, 2, 4000), rng.normal(size=4000)])
    y = X.sum(axis=1) + rng.normal(0, 0.5, 4000)
    inside = 1000 + np.flatnonzero(X[1000:, 0] <= X[:1000, 0].max())
    assert MLPRegressor(**SMALL).fit(X[:1000], y[:1000]).score(X[inside], y[inside]) > 0.9


def test_sparse_years_and_a_wild_value():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    y = X[:, 0] + X[:, 1] + rng.normal(0, 0.2, 2000)
    X[:, 0], X[3, 1] = np.round(2010 + 5 * X[:, 0]), 1e6
    X = sparse.csr_array(X)
    assert MLPRegressor(**SMALL).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.9


def test_a_stream_learns_from_columns_and_levels_that_come_later():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=600), "late": rng.integers(2, size=600) * 50})
    X["city"] = rng.choice([*"abcd"], 600)
    X.loc[:99, ["late", "city"]] = 0, "a"
    y = X.x + X.late / 25 + X.city.map({"a": 0, "b": 2, "c": -2, "d": 1})
    model = MLPRegressor((16,), random_state=0)
    for start in [*range(0, 600, 100)] * 12:
        model.partial_fit(X[start : start + 100], y[start : start + 100])
    assert model.score(X, y) > 0.95


def test_a_warm_start_does_not_read_the_targets_from_their_means():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"id": pd.Categorical(rng.integers(300, size=900)), "x": rng.normal(size=900)})
    model = MLPRegressor(warm_start=True, **SMALL).fit(X, y := rng.normal(size=900))
    first = model.best_validation_score_
    # The target is noise, so further training has nothing to lower the loss with.
    assert -max(model.fit(X, y).validation_scores_) > -0.9 * first


@pytest.mark.parametrize("seed", range(3))
def test_the_total_of_claims_is_kept(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2000, 4))
    y = rng.poisson(0.1 * np.exp(X[:, 0] / 2)) * rng.lognormal(7, 1.5, 2000)
    weights = rng.uniform(0.5, 2, 2000)
    model = MLPRegressor(n_members=1, max_iter=20, random_state=0).fit(X, y, weights)
    assert_allclose(model.predict(X) @ weights, y @ weights, rtol=0.01)


def test_the_jacobian_runs_through_generated_columns():
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(600, 3))
    y = np.cos(2 * np.log(X[:, 0] / X[:, 1]))
    model = MLPRegressor(generated_features=["ratios", "ranks"], dtype="float64", **SMALL).fit(X, y)
    assert "x0 / x1" in model.preprocessor_.get_feature_names_out()
    rows = rng.lognormal(size=(10, 3))
    slopes = [(model.predict(rows + h) - model.predict(rows - h)) / 2e-7 for h in 1e-7 * np.eye(3)]
    assert_allclose(model.input_jacobian(rows)[:, 0], np.transpose(slopes), atol=1e-5)
