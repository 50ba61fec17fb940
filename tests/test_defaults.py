"""The defaults: they learn, whatever the table's size, units and flaws."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_diabetes, load_wine, make_blobs
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, log_loss, r2_score
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score
from sklearn.multiclass import OneVsRestClassifier

from skmlp import MLPClassifier, MLPRegressor
from skmlp._network.initializers import _knots
from skmlp.losses import Quantile
from skmlp.preprocessing import AffineScaler, TabularPreprocessor

pytestmark = pytest.mark.slow

FIRST_ORDER = [
    "adam",
    "muon",
    "adamax",
    "adabelief",
    "padam",
    "adagrad",
    "adadelta",
    "rmsprop",
    "sgd",
    "rprop",
]


def curved(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] / 2 + rng.normal(0, 0.1, n_rows)


def quick_regressor(**params):
    return MLPRegressor(n_members=1, max_iter=40, random_state=0, **params)


def test_diabetes():
    folds = KFold(5, shuffle=True, random_state=0)
    X, y = load_diabetes(return_X_y=True)
    assert cross_val_score(MLPRegressor(random_state=0), X, y, cv=folds).mean() >= 0.45


def test_the_candidates_beat_boosted_trees_on_a_curved_table():
    training, test = curved(800, 0), curved(2000, 1)
    model = MLPRegressor(random_state=0).fit(*training)
    trees = HistGradientBoostingRegressor(random_state=0).fit(*training)
    assert len(model.candidates_["params"]) > 3
    assert 1 - model.score(*test) < 0.5 * (1 - trees.score(*test))


def test_wine():
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    X, y = load_wine(return_X_y=True)
    assert cross_val_score(MLPClassifier(random_state=0), X, y, cv=folds).mean() >= 0.96


@pytest.mark.parametrize(
    "params",
    [*({"solver": s} for s in FIRST_ORDER), {"solver": "rmsprop", "momentum": 0.9}],
    ids=str,
)
def test_each_solver_learns_at_its_own_rate(params):
    # The last weights are scored. A handful of validation rows would choose an epoch by chance, and
    # would hide a run that went astray after it.
    params = params | {"n_members": 1, "early_stopping": False}
    X, y = load_wine(return_X_y=True)
    for seed in range(4):
        model = MLPRegressor(random_state=seed, **params).fit(*curved(300, 0))
        assert model.score(*curved(500, 1)) > 0.9  # A line scores 0.1.
        model = MLPClassifier(random_state=seed, **params).fit(X[::2], y[::2])
        assert model.score(X[1::2], y[1::2]) > 0.88


@pytest.mark.parametrize("sparse", [False, True])
def test_resolved_parameters_repeat_the_fit(sparse):
    X, y = curved(80, 0)
    X = scipy.sparse.csr_array(X) if sparse else X
    first = MLPRegressor(random_state=0).fit(X, y)
    again = MLPRegressor(**first.resolved_params_).fit(X, y)
    np.testing.assert_array_equal(again.predict(X), first.predict(X))


@pytest.mark.parametrize(
    ("x_scale", "x_shift", "y_scale", "weight"),
    [(1, 0, 1e6, 1), (1, 0, 1e-6, 1), (3600, 1.7e9, 1, 1), (1e200, 0, 1, 1), (1, 0, 1, 1e-30)],
)
def test_units_do_not_matter(x_scale, x_shift, y_scale, weight):
    (X, y), (X_new, y_new) = curved(400, 0), curved(500, 1)
    plain = quick_regressor().fit(X, y).score(X_new, y_new)
    for table in (X, X_new):
        table[:, 0] = table[:, 0] * x_scale + x_shift
    model = quick_regressor().fit(X, y * y_scale, sample_weight=np.full(len(y), weight))
    assert plain > 0.8
    assert model.score(X_new, y_new * y_scale) == pytest.approx(plain, abs=0.03)


def test_wild_inputs_do_little_harm():
    X, y = curved(400, 0)
    X[[0, 1, 2, 3], [0, 1, 2, 0]] = [1e9, -1e12, 1e30, -1e6]
    assert quick_regressor().fit(X, y).score(*curved(500, 1)) > 0.8


@pytest.mark.parametrize("share", [0.002, 0.05, 1])
def test_a_heavy_tail_is_not_wild(share):
    rng = np.random.default_rng(0)
    y = (rng.random((3000, 20)) < share) * rng.lognormal(0, 1.5, (3000, 20))
    assert AffineScaler(cut_wild=True).fit(y).limits_ is None


def test_quantiles_are_calibrated_under_dropout():
    (X, y), (X_new, y_new) = curved(1500, 0), curved(3000, 1)
    model = quick_regressor(loss=Quantile([0.2, 0.8]), dropout=0.3, validation_fraction=0.3)
    coverage = (y_new[:, None] < model.fit(X, y).predict_quantiles(X_new)).mean(axis=0)
    np.testing.assert_allclose(coverage, [0.2, 0.8], atol=0.06)


@pytest.mark.parametrize("value", [5.0, 1e-6, 0.0])
def test_a_constant_target_is_met_exactly(value):
    model = quick_regressor().fit(curved(60, 0)[0], np.full(60, value))
    np.testing.assert_allclose(model.predict(curved(20, 1)[0]), value, rtol=1e-12)


def test_a_few_large_groups_are_validated_on():
    model = MLPRegressor(max_iter=2).fit(*curved(120, 0), groups=np.arange(120) % 3)
    assert model.resolved_params_["n_members"] == 3  # for each candidate that is kept
    assert model.validation_scores_


def test_a_trend_is_followed_outside_the_range():
    rng = np.random.default_rng(0)
    x = rng.random((300, 1))
    model = MLPRegressor(random_state=0).fit(x, x[:, 0] + rng.normal(0, 0.02, len(x)))
    below, low, high, above = model.predict([[-0.2], [0.0], [1.0], [1.2]])
    assert 0.1 < low - below < 0.3
    assert 0.1 < above - high < 0.3


def test_useless_columns_are_muted():
    (X, y), (X_new, y_new) = curved(600, 0), curved(500, 1)
    noise = np.random.default_rng(2).normal(size=(1100, 30))
    model = MLPRegressor(n_members=1, max_iter=80, random_state=0).fit(np.c_[X, noise[:600]], y)
    assert model.score(np.c_[X_new, noise[600:]], y_new) > 0.8


def test_ten_rows_of_one_column():
    x = np.arange(10.0)[:, None]
    assert MLPRegressor(random_state=0).fit(x, 3 * x[:, 0]).score(x + 0.5, 3 * x[:, 0] + 1.5) > 0.9
    labels = x[:, 0] > 4
    assert MLPClassifier(random_state=0).fit(x, labels).score(x + 0.2, labels) == 1


def test_many_more_columns_than_rows():
    X, y = make_blobs(600, 2000, centers=2, cluster_std=20, random_state=0)
    model = MLPClassifier(n_members=1, random_state=0).fit(X[:80], y[:80])
    assert model.score(X[80:], y[80:]) > 0.85


def test_no_hidden_layer_is_a_linear_model():
    X = curved(200, 0)[0]
    model = MLPRegressor((), random_state=0).fit(X, X @ [1, 2, 3])
    assert model.predict([[10, 10, 10]]) == pytest.approx(60, rel=0.02)


def test_many_classes():
    X, y = make_blobs(1500, 8, centers=100, random_state=0)
    model = MLPClassifier(n_members=1, max_iter=6, random_state=0).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.9


def test_an_untidy_table():
    rng = np.random.default_rng(0)
    x, colour = rng.normal(size=400), rng.choice(["red", "green", "blue"], 400)
    y = np.where(x + 2 * (colour == "red") > 0.5, "high", "low")
    y[0] = "one"
    table = pd.DataFrame({"x": x, "copy": x, "constant": 1.0, "empty": np.nan, "colour": colour})
    table["id"] = [f"row-{i}" for i in range(400)]
    model = MLPClassifier(n_members=2, random_state=0).fit(table[:300], y[:300])
    new = table[300:].astype({"colour": pd.CategoricalDtype(["red", "pink", "green", "blue"])})
    assert model.score(new, y[300:]) > 0.93
    assert np.isfinite(model.predict_proba(new.assign(colour="pink"))).all()


def test_a_dozen_levels_get_one_hot_columns_and_target_means():
    codes = np.arange(240) % 12
    table = pd.DataFrame({"month": [f"m{code}" for code in codes]})
    encoded = TabularPreprocessor().set_output(transform="pandas").fit_transform(table, codes / 7)
    assert encoded.shape[1] == 12 + 2
    assert np.corrcoef(encoded["month_target0"], codes)[0, 1] > 0.95


def documents(topics):
    """TF-IDF of long-tailed words, a tenth of which depend on the row's topics."""
    rng, n_words = np.random.default_rng(0), 2000
    common = 1 / np.arange(10, n_words + 10)
    own = common * rng.gamma(0.1, size=(topics.shape[1], n_words))
    shares = 0.9 * common / common.sum() + 0.1 * topics @ (own / own.sum(axis=1, keepdims=True))
    return TfidfTransformer().fit_transform(scipy.sparse.csr_array(rng.poisson(80 * shares)))


def test_text_is_learned_as_well_as_by_logistic_regression():
    y = np.arange(1200) % 4
    X = documents(np.eye(4)[y])
    ours = MLPClassifier(random_state=0).fit(X[:600], y[:600])
    linear = LogisticRegression(C=10).fit(X[:600], y[:600])
    assert ours.score(X[600:], y[600:]) > linear.score(X[600:], y[600:]) - 0.02
    losses = [log_loss(y[600:], model.predict_proba(X[600:])) for model in (ours, linear)]
    assert losses[0] < 1.05 * losses[1]


def test_multilabel_text_is_learned_as_well_as_by_logistic_regression():
    Y = (np.random.default_rng(1).random((1200, 5)) < 0.3).astype(int)
    X = documents(Y)
    ours, linear = (
        f1_score(Y[600:], model.fit(X[:600], Y[:600]).predict(X[600:]), average="micro")
        for model in (MLPClassifier(random_state=0), OneVsRestClassifier(LogisticRegression(C=10)))
    )
    assert ours > linear - 0.01


def test_streaming_learns():
    model, (X, y), (X_new, y_new) = MLPRegressor(random_state=0), curved(2000, 0), curved(500, 1)
    for rows in np.tile(np.arange(2000), 3).reshape(-1, 200):
        model.partial_fit(X[rows], y[rows])
    assert r2_score(y_new, model.predict(X_new)) > 0.8


@settings(deadline=None, derandomize=True, max_examples=50)
@given(st.lists(st.integers(-30, 30), min_size=1, max_size=200), st.integers(1, 20))
def test_knots_span_the_values(values, n_ramps):
    knots = _knots(np.sort(np.array(values, dtype=float)), n_ramps)
    assert (knots[0], knots[-1]) == (min(values), max(values))
    assert len(knots) <= n_ramps + 1
    assert (np.diff(knots) > 0).all()


def test_a_mostly_zero_column_keeps_its_knots():
    assert len(_knots(np.r_[np.zeros(950), np.arange(1.0, 51)], 8)) >= 7
