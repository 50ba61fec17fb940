"""A generous or unusual setting gives about as good a model as the default, or says why not."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from numpy.testing import assert_array_equal
from samples import QUICK
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

from skmlp import EvolvedRegressor, MLPClassifier, MLPRegressor, classic
from skmlp.preprocessing import TabularPreprocessor

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error", "ignore:Maximum iterations")]

RNG = np.random.default_rng(0)
X = RNG.normal(size=(3000, 12))
y = np.sin(2 * X[:, 0]) + X[:, 1] + RNG.normal(0, 0.1, 3000)
NOISY = X[:, :4].sum(axis=1) + RNG.normal(0, 3, 3000) > 0
ONLY_LAYERS = {"embedding": None, "input_scales": False, "learn_slopes": False}
SMALL = {"hidden_layer_sizes": (32, 32), "n_members": 3, "random_state": 0}


def test_a_generous_max_iter_does_not_miss_an_early_best_epoch():
    usual, generous = (
        MLPClassifier(**SMALL, max_iter=limit, n_iter_no_change=30).fit(X[:600], NOISY[:600])
        for limit in ("auto", 100_000)
    )
    assert usual.best_iter_ < 30
    losses = [log_loss(NOISY[600:], model.predict_proba(X[600:])) for model in (usual, generous)]
    assert losses[1] == pytest.approx(losses[0], rel=0.005)


def test_under_a_time_limit_too_it_validates_as_often_as_usual():
    usual = MLPClassifier(**SMALL).fit(X[:100], NOISY[:100]).resolved_params_
    with pytest.warns(ConvergenceWarning, match="max_time ran out"):
        timed = MLPClassifier(**SMALL, max_iter=100_000, max_time=1e-9).fit(X[:100], NOISY[:100])
    assert timed.resolved_params_["validation_interval"] == usual["validation_interval"]


def test_the_other_candidates_validate_as_often_too():
    def intervals(**params):
        model = MLPClassifier((4,), n_iter_no_change=12, random_state=0, **params)
        tried = model.fit(X[:500, :4], NOISY[:500]).candidates_["params"]
        return [changes["validation_interval"] for changes in tried if "dropout" in changes]

    usual, generous = intervals(), intervals(max_iter=100_000)
    assert usual and max(generous) <= max(usual) + 1


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"validation_interval": 40}, "validation_interval=40 no validation was better"),
        ({"learning_rate_init": 1e-5, **ONLY_LAYERS}, "init=1e-05 is far from.*still improving"),
        ({"learning_rate_init": 3.0}, "learning_rate_init=3 is far from.*unstable"),
    ],
)
def test_a_value_that_spoils_the_fit_is_named(params, message):
    with pytest.warns(ConvergenceWarning, match=message):
        MLPClassifier(**SMALL, **params).fit(X[:400], NOISY[:400])


@pytest.mark.parametrize(("fraction", "n_members"), [(0.05, 20), (0.15, 7), (0.2, 5), (0.5, 2)])
def test_validation_fraction_sets_the_size_of_the_members_folds(fraction, n_members):
    model = MLPRegressor(**QUICK, validation_fraction=fraction, candidates=None)
    assert len(model.fit(X[:200], y[:200]).members_) == n_members
    again = MLPRegressor(**model.resolved_params_).fit(X[:200], y[:200])
    assert_array_equal(again.predict(X), model.predict(X))


@pytest.mark.parametrize("fraction", [0.02, 0.4, 0.9])
def test_a_fraction_that_leaves_one_member_says_so(fraction):
    with pytest.warns(UserWarning, match=f"validation_fraction={fraction}.*single network"):
        model = MLPRegressor(**QUICK, validation_fraction=fraction).fit(X[:200], y[:200])
    assert np.isfinite(model.oob_prediction_).sum() == round(200 * fraction)
    MLPRegressor(**QUICK, validation_fraction=fraction, n_members=1).fit(X[:200], y[:200])


def test_a_fraction_of_the_last_rows_keeps_the_members():
    model = MLPRegressor(**QUICK, validation_fraction=0.4, validation_split="last", candidates=None)
    assert len(model.fit(X[:200], y[:200]).members_) > 1


def fit_with_validation(model, X, y):
    with sklearn.config_context(enable_metadata_routing=True):
        return model.fit(X[:300], y[:300], X_val=X[300:380], y_val=y[300:380])


@pytest.mark.parametrize(
    "model",
    [
        MLPRegressor(**QUICK, n_members=1),
        classic.MLPRegressor(**QUICK),
        EvolvedRegressor(max_iter=1, n_updates=5, polish=1, random_state=0),
    ],
    ids=["tabular", "classic", "evolved"],
)
@pytest.mark.parametrize(
    ("scaler", "rows"),
    [
        (StandardScaler(), 1000 + 50 * X),
        (StandardScaler(), 20 * X),
        (StandardScaler(), X / 20),
        (MinMaxScaler(), X),
        (
            MaxAbsScaler(),
            50 * scipy.sparse.random(len(X), 500, density=0.01, format="csr", random_state=0),
        ),
    ],
    ids=["shifted", "wide", "narrow", "unit range", "sparse"],
)
def test_an_x_val_that_skipped_a_step_is_named(model, scaler, rows):
    pipeline = make_pipeline(scaler, model)
    with pytest.warns(
        UserWarning, match="X_val is distributed very differently|far outside"
    ) as caught:
        fit_with_validation(pipeline, rows, y)
    assert any("X_val" in str(warning.message) for warning in caught)
    fit_with_validation(Pipeline(pipeline.steps, transform_input=["X_val"]), rows, y)


def test_a_y_val_that_skipped_a_transformer_is_named():
    model = MLPRegressor(**QUICK, n_members=1)
    logged = TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp)
    with pytest.warns(UserWarning, match="y_val is distributed very differently"):
        fit_with_validation(logged, X, np.exp(y + 2))


@pytest.mark.parametrize("n_rows", [2, 5, 20, 1000])
def test_later_rows_of_the_same_table_do_not_count_as_unlike(n_rows):
    table = pd.DataFrame(X[:, :4], columns=list("abcd")).assign(
        day=pd.date_range("2020", periods=3000, freq="h"), shop=RNG.choice(list("xyz"), 3000)
    )
    given = {"X_val": table[-n_rows:], "y_val": y[-n_rows:]}
    with pytest.warns(UserWarning, match="time_feature") as caught:
        MLPRegressor(**QUICK, n_members=1).fit(table[:1000], y[:1000], **given)
    assert all("time_feature" in str(warning.message) for warning in caught)


def test_the_manuals_advice_for_extrapolation_works_beside_a_text_column():
    def table(size):
        return pd.DataFrame({"size": size, "shop": np.resize(["north", "south"], len(size))})

    plain = TabularPreprocessor(scaling="standard", clip=None)
    model = MLPRegressor(**SMALL, embedding=None, preprocessor=plain)
    model.fit(table(X[:300, 0]), X[:300, 0] + np.resize([0, 2], 300))
    assert model.predict(table([6.0, 6.0])) == pytest.approx([6, 8], abs=1)


def test_later_rows_may_differ_where_time_is_declared():
    day = np.arange(400.0)[:, None]
    given = {"X_val": day[300:], "y_val": day[300:, 0]}
    model = MLPRegressor(**QUICK, n_members=1, time_feature=0)
    assert model.fit(day[:300], day[:300, 0], **given).predict([[400.0]]) > 300
