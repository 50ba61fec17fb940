"""``monotonic_cst``, ``offset_feature`` and ``linear_path``."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from deploy.runtime import assert_same_answers
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.linear_model import LinearRegression, PoissonRegressor
from sklearn.metrics import r2_score
from sklearn.preprocessing import PowerTransformer, StandardScaler

from skmlp import MLPClassifier, MLPRegressor, classic
from skmlp.losses import Quantile
from skmlp.preprocessing import AffineScaler, Embedding

pytestmark = pytest.mark.slow

QUICK = {"hidden_layer_sizes": (8, 8), "max_iter": 8, "n_members": 2, "random_state": 0}
RISE_AND_FALL = {"up": 1, "down": -1}


def table(n_rows=600, seed=0):
    """Rows whose target runs against both constraints in places, and invites generated columns."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["up", "free", "down"])
    X["down"] = X["down"].round(1)
    X["shop"] = rng.choice(list("abcdefghijkl"), n_rows)
    y = np.sin(3 * X["up"]) + 2 * X["up"] * X["free"] + X["down"] ** 2 + abs(X["free"] - X["down"])
    X.loc[::17, "up"] = np.nan
    return X, y + 0.1 * rng.normal(size=n_rows)


X, y = table()
NUMBERS = X[["up", "free", "down"]].fillna(0)
FAR = np.r_[-np.logspace(6, 1, 6), np.linspace(-4, 4, 41), np.logspace(1, 6, 6)]


def answers(model, rows):
    if hasattr(model, "decision_function"):
        return model.decision_function(rows)
    return getattr(model, "predict_quantiles", model.predict)(rows)


def least_step(model, rows, column, grid=FAR):
    """The least change of any answer between neighbours on a grid, relative to their size."""
    swept = rows.iloc[np.arange(30).repeat(len(grid))].assign(**{column: np.tile(grid, 30)})
    values = answers(model, swept).reshape(30, len(grid), -1)
    return (
        np.diff(values, axis=1) / (1 + np.maximum(abs(values[:, 1:]), abs(values[:, :-1])))
    ).min()


def assert_monotone(model, rows=X):
    assert least_step(model, rows, "up") > -1e-5
    assert least_step(model, rows, "down", FAR[::-1]) > -1e-5


def test_a_free_model_would_fail_these_tests():
    model = MLPRegressor(**QUICK).fit(X, y)
    assert max(least_step(model, X, "up"), least_step(model, X, "down", FAR[::-1])) < -1e-2


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"engine": "numpy", "linear_path": True, "learn_slopes": True},
        {"max_iter": 0, "weight_init": "he"},
        {
            "learning_rate_init": 1.0,
            "learn_slopes": True,
            "embedding": Embedding(n_frequencies=4, n_bins=6),
        },
        {"generated_features": ["differences", "ratios", "products", "repeats", "pairs", "ranks"]},
        {"candidates": [{}, {"solver": "muon"}, {"hidden_layer_sizes": ()}], "n_members": 3},
        {"solver": "lbfgs"},
        {"solver": "rprop", "activation": "tanh"},
        {"loss": Quantile([0.1, 0.5, 0.9]), "refit": True},
    ],
    ids=str,
)
def test_monotone_however_far_out(changes):
    assert_monotone(MLPRegressor(monotonic_cst=RISE_AND_FALL, **QUICK | changes).fit(X, y))


@settings(max_examples=12)
@given(
    st.sampled_from(["relu", "leaky_relu", "elu", "selu", "softplus", "logistic", "bent_identity"]),
    st.sampled_from([None, "standard", "minmax", "tabular"]),
    st.booleans(),
    st.integers(0, 99),
)
def test_monotone_under_any_activation_and_scaling(activation, preprocessor, linear_path, seed):
    model = MLPClassifier(
        activation=activation, preprocessor=preprocessor, linear_path=linear_path, **QUICK
    ).set_params(monotonic_cst=[1, 0, -1], random_state=seed, learning_rate_init=0.3)
    assert_monotone(model.fit(NUMBERS, y > y.median()), NUMBERS)


def test_the_default_candidates_are_monotone():
    model = MLPClassifier(monotonic_cst=RISE_AND_FALL, max_iter=4, random_state=0)
    assert_monotone(model.fit(X, y > y.median()))
    assert len(model.candidates_["params"]) > 1


def test_it_lasts_through_saving_export_and_further_training():
    model = MLPRegressor(monotonic_cst=RISE_AND_FALL, generated_features="products", **QUICK)
    model = pickle.loads(pickle.dumps(model.fit(X, y)))
    assert_same_answers(model, X)
    for _ in range(5):
        model.partial_fit(X, y)
    assert_monotone(model)
    with pytest.raises(ValueError, match="monotonic_cst changed"):
        model.set_params(monotonic_cst={"up": -1}).partial_fit(X, y)


def test_a_date_loses_its_cycles():
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=800)})
    weekly = np.arange(800) / 800 + (days["day"].dt.day_of_week > 4)
    predicted = MLPRegressor(monotonic_cst={"day": 1}, **QUICK).fit(days, weekly).predict(days)
    assert np.diff(predicted).min() > -1e-5
    assert predicted[-1] - predicted[0] > 0.5


def test_beside_text_ids_and_time_and_on_numbers_that_look_like_codes():
    rng, n_rows = np.random.default_rng(0), 1500
    codes, users = rng.integers(60, size=n_rows), rng.integers(100, size=n_rows)
    words = rng.choice([f"word{i}" for i in range(50)], (n_rows, 9))
    rows = pd.DataFrame({"up": codes, "down": np.arange(n_rows) / 300, "base": users % 3 / 10})
    rows = rows.assign(user=[f"u{i}" for i in users], note=list(map(" ".join, words)))
    target = rng.normal(size=60)[codes] + np.sin(4 * rows["down"]) + (words == "word0").any(axis=1)
    model = MLPRegressor(monotonic_cst=RISE_AND_FALL, time_feature="down", **QUICK)
    model.set_params(offset_feature="base").fit(rows, target)
    assert model.feature_kinds_.tolist() == ["number"] * 3 + ["category", "text"]
    assert least_step(model, rows, "up", np.arange(-5, 70)) > -1e-5
    assert_monotone(model, rows)
    with pytest.raises(ValueError, match="'note' does not hold numbers"):
        model.set_params(monotonic_cst={"note": 1}).fit(rows, target)


def test_sparse_rows_can_be_constrained():
    model = MLPRegressor(monotonic_cst=[1, 0, -1], **QUICK)
    model.fit(scipy.sparse.csr_array(NUMBERS.to_numpy()), y)
    slopes = model.input_jacobian(NUMBERS.to_numpy())[:, 0]
    assert slopes[:, 0].min() >= 0 >= slopes[:, 2].max()
    assert slopes[:, 1].min() < 0 < slopes[:, 1].max()


def test_a_constrained_column_interacts_with_a_free_one():
    rows = np.random.default_rng(0).normal(size=(3000, 2))
    truth = np.tanh(2 * rows[:, 0]) * (1 + np.sin(2 * rows[:, 1]))  # both convex and concave
    model = MLPRegressor(monotonic_cst=[1, 0], n_members=1, random_state=0)
    # No sum of a function of each column explains more than two thirds of it.
    assert r2_score(truth[2000:], model.fit(rows[:2000], truth[:2000]).predict(rows[2000:])) > 0.97


def test_constraints_of_zero_are_none():
    fits = (MLPRegressor(monotonic_cst=c, **QUICK).fit(X, y) for c in (None, [0] * 4, {"up": 0}))
    first, *others = (model.predict(X) for model in fits)
    assert_array_equal(others, [first, first])


# Offsets


def policies(n_rows=1500):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"age": rng.normal(size=n_rows), "log_years": rng.normal(7, 1, n_rows)})
    return frame, rng.poisson(np.exp(frame["log_years"] - 7 + 0.5 * frame["age"]))


POLICIES, CLAIMS = policies()
LATER = POLICIES.assign(log_years=POLICIES["log_years"] + 1)


@pytest.mark.parametrize("preprocessor", ["auto", "standard", None])
def test_a_linear_model_with_an_offset_is_poisson_regression(preprocessor):
    years = np.exp(POLICIES["log_years"] - 7)
    peer = PoissonRegressor(alpha=0, tol=1e-10).fit(POLICIES[["age"]], CLAIMS / years, years)
    model = MLPRegressor((), solver="lbfgs", loss="poisson", early_stopping=False, n_members=1)
    model.set_params(offset_feature="log_years", preprocessor=preprocessor, random_state=0)
    predicted = model.fit(POLICIES, CLAIMS).predict(POLICIES)
    assert_allclose(predicted, years * peer.predict(POLICIES[["age"]]), rtol=1e-3)


@pytest.mark.parametrize("changes", [{}, {"candidates": [{}, {"linear_path": True}]}], ids=str)
def test_counts_are_proportional_to_the_exposure_and_add_up(changes):
    model = MLPRegressor(loss="poisson", offset_feature=1, **QUICK | changes).fit(POLICIES, CLAIMS)
    predicted = model.predict(POLICIES)
    assert_allclose(model.predict(LATER), np.e * predicted, rtol=1e-5)
    assert predicted.sum() == pytest.approx(CLAIMS.sum(), rel=0.01)
    assert_allclose(model.input_jacobian(POLICIES)[:, 0, 1], predicted, rtol=1e-4)
    assert_same_answers(pickle.loads(pickle.dumps(model)), LATER)


@pytest.mark.parametrize(
    "changes",
    [
        {"candidates": [{}, {"dropout": 0.1}]},
        {"loss": Quantile([0.2, 0.5, 0.8])},
        {"loss": "huber", "engine": "numpy", "monotonic_cst": [1, 0]},
        {"solver": "lm", "preprocessor": "minmax"},
    ],
    ids=str,
)
def test_a_network_learns_what_a_much_larger_offset_leaves(changes):
    frame = POLICIES.assign(log_years=100 * POLICIES["log_years"])
    target = frame["log_years"] + np.tanh(frame["age"])
    model = MLPRegressor(offset_feature="log_years", **QUICK | changes).fit(frame, target)
    assert np.abs(model.predict(frame) - target).mean() < 0.1
    moved = frame.assign(log_years=frame["log_years"] + 5)
    assert_allclose(answers(model, moved), answers(model, frame) + 5, atol=1e-3)


def test_an_offset_is_added_to_the_logit():
    logits = 2 * POLICIES["log_years"] - 14 + POLICIES["age"]
    labels = np.random.default_rng(0).random(len(logits)) < expit(logits)
    frame = POLICIES.assign(log_years=2 * POLICIES["log_years"])
    model = MLPClassifier(offset_feature="log_years", **QUICK | {"n_members": 1}).fit(frame, labels)
    decisions = model.decision_function(frame)
    assert np.abs(decisions - logits).mean() < 0.3
    moved = frame.assign(log_years=frame["log_years"] + 1)
    assert_allclose(model.decision_function(moved), decisions + 1, atol=1e-4)


def test_a_stream_keeps_its_offset():
    model = MLPRegressor(loss="poisson", offset_feature="log_years", random_state=0)
    for rows in np.split(np.arange(len(CLAIMS)), 3):
        model.partial_fit(POLICIES.iloc[rows], CLAIMS[rows])
    assert_allclose(model.predict(LATER), np.e * model.predict(POLICIES), rtol=1e-5)
    for value in (np.nan, -np.inf, 1e39):
        with pytest.raises(ValueError, match="'log_years' is the offset_feature"):
            model.predict(POLICIES.assign(log_years=value))
    with pytest.raises(ValueError, match="offset_feature changed"):
        model.set_params(offset_feature=None).partial_fit(POLICIES, CLAIMS)


# The linear path


def test_a_linear_path_carries_a_line_past_units_that_cannot_learn():
    line = NUMBERS @ [1.0, -2.0, 0.5]
    model = classic.MLPRegressor((3,), "hard_limit", solver="lbfgs", alpha=0, tol=1e-9)
    model.set_params(random_state=0, linear_path=True).fit(NUMBERS, line)
    expected = LinearRegression().fit(NUMBERS, line).predict(100 * NUMBERS)
    assert_allclose(model.predict(100 * NUMBERS), expected, atol=0.1)
    assert model.set_params(linear_path=False).fit(NUMBERS, line).score(NUMBERS, line) < 0.9


# Refusals

UP = {"monotonic_cst": {"up": 1}}
FREE = {"offset_feature": "free"}


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"monotonic_cst": [1, 0, 2, 0]}, "monotonic_cst"),
        ({"monotonic_cst": {0: 1}}, "monotonic_cst"),
        ({"monotonic_cst": "up"}, "monotonic_cst"),
        ({"monotonic_cst": [1, 0]}, "2 entries, but X has 4 columns"),
        ({"monotonic_cst": {"upp": 1}}, "monotonic_cst names 'upp'"),
        ({"monotonic_cst": {"shop": 1}}, "'shop' does not hold numbers"),
        (UP | {"categorical_features": ["up"]}, "'up' does not hold numbers"),
        (UP | {"activation": ["relu", "silu"]}, "monotonic_cst.*'silu'"),
        (UP | {"candidates": [{}, {"activation": "sine"}]}, "monotonic_cst.*'sine'"),
        (UP | {"candidates": [{"monotonic_cst": None}]}, "monotonic_cst, which all"),
        (UP | {"solver": "lm"}, "monotonic_cst.*'lm'"),
        (UP | {"preprocessor": StandardScaler()}, "monotonic_cst.*StandardScaler"),
        (UP | {"target_transformer": PowerTransformer()}, "monotonic_cst.*PowerTransformer"),
        ({"offset_feature": -1}, "offset_feature"),
        ({"offset_feature": 4}, "offset_feature.*Got 4"),
        ({"offset_feature": "up"}, "'up' is the offset_feature"),
        ({"offset_feature": "shop"}, "'shop' is the offset_feature"),
        (FREE | {"categorical_features": ["free"]}, "'free' is the offset_feature"),
        (FREE | {"monotonic_cst": {"free": 1}}, "'free' is the offset_feature"),
        (FREE | {"preprocessor": StandardScaler()}, "offset_feature.*StandardScaler"),
        (FREE | {"target_transformer": AffineScaler(cut_wild=True)}, "offset_feature.*cut_wild"),
    ],
    ids=str,
)
def test_what_cannot_hold_is_refused_by_name(params, message):
    with pytest.raises(ValueError, match=message):
        MLPRegressor(**QUICK | params).fit(X, y)


@pytest.mark.parametrize("params", [UP, FREE], ids=str)
def test_both_need_two_classes_and_names_need_a_frame(params):
    (name,) = params
    with pytest.raises(ValueError, match=f"{name} is for regression and two classes"):
        MLPClassifier(**params).fit(X, X["shop"])
    with pytest.raises(ValueError, match=f"{name} names .* no column names"):
        MLPRegressor(**params).fit(NUMBERS.to_numpy(), y)


def test_an_offset_needs_dense_rows():
    with pytest.raises(ValueError, match="offset_feature needs dense input"):
        MLPRegressor(offset_feature=0).fit(scipy.sparse.csr_array(NUMBERS.to_numpy()), y)
