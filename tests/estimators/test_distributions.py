"""Predictive distributions and prediction sets, against the known laws of made-up tables."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from scipy.stats import kstest, norm, poisson
from sklearn.pipeline import make_pipeline

from skmlp import MLPClassifier, MLPRegressor, plotting
from skmlp._base.plain import to_plain
from skmlp._model.support import Support
from skmlp.losses import Quantile, QuantileMean

pytestmark = pytest.mark.slow

QUICK = {"hidden_layer_sizes": (16,), "max_iter": 12, "n_members": 3, "random_state": 0}
rng = np.random.default_rng(0)
X, X_NEW = rng.uniform(-1, 1, (2000, 3)), rng.uniform(-1, 1, (1000, 3))
NOISE, CHANCE = rng.normal(size=2000), rng.random(2000)


def covered(model, rows, targets, coverage=0.9):
    low, high = model.predict_interval(rows, coverage).T
    return np.mean((low <= targets) & (targets <= high))


@pytest.fixture(scope="module")
def model():
    return MLPRegressor(**QUICK).fit(X, 3 * X[:, 0] + NOISE)


@pytest.fixture(scope="module")
def counts():
    return MLPRegressor(**QUICK).fit(X, poisson.ppf(CHANCE, 0.4 * np.exp(X[:, 0])))


def test_it_is_the_law_of_the_target(model):
    found, true = model.predict_distribution(X_NEW), norm(3 * X_NEW[:, 0])
    points, levels = np.array([[-2], [0], [1.0]]), np.array([[0.02], [0.3], [0.9]])
    assert np.abs(found.cdf(points) - true.cdf(points)).mean() < 0.025
    assert np.abs(found.ppf(levels) - true.ppf(levels)).mean() < 0.15
    assert np.abs(found.mean() - model.predict(X_NEW)).mean() < 0.08
    draws = found.rvs(random_state=1)
    assert kstest(true.cdf(draws), "uniform").pvalue > 0.001
    assert_array_equal(found.rvs((3, 1000), random_state=1)[0], draws)
    assert_array_equal(np.transpose(found.interval(0.8)), model.predict_interval(X_NEW, 0.8))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.floats(1e-6, 1 - 1e-6))
def test_a_quantile_is_the_least_value_whose_cdf_reaches_its_level(model, counts, level):
    found = model.predict_distribution(X_NEW[:20])
    assert_allclose(found.cdf(found.ppf(level)), level, rtol=1e-6)
    found = counts.predict_distribution(X_NEW[:20])
    assert (found.cdf(found.ppf(level)) >= level * (1 - 1e-9)).all()
    assert (found.cdf(found.ppf(level) - 0.01) <= level * (1 + 1e-9)).all()


def test_the_ends_of_a_distribution(model, counts):
    found = model.predict_distribution(X_NEW[:1])
    assert_array_equal(found.ppf([0, 1]), [-np.inf, np.inf])
    assert_array_equal(found.cdf([-np.inf, np.nan, np.inf]), [0, np.nan, 1])
    assert counts.predict_distribution(X_NEW[:1]).ppf(0) == 0


def test_counts_get_whole_quantiles_and_their_probabilities(counts):
    found, true = counts.predict_distribution(X_NEW), poisson(0.4 * np.exp(X_NEW[:, 0]))
    assert np.abs(found.cdf([[0], [1], [2]]) - true.cdf([[0], [1], [2]])).mean() < 0.025
    for coverage in 0.5, 0.8, 0.9:
        low, high = counts.predict_interval(X_NEW, coverage).T
        assert np.isin([low, high], range(9)).all()
        assert (true.cdf(high) - true.cdf(low - 1)).mean() > coverage


@pytest.mark.parametrize("loss", ["squared_error", QuantileMean()], ids=["mean", "quantiles"])
def test_two_modes_leave_a_gap(loss):
    y = X[:, 1] + np.where(CHANCE < 0.5, 3, -3) + 0.4 * NOISE
    found = MLPRegressor(**QUICK, loss=loss).fit(X, y).predict_distribution(X_NEW)
    below = found.cdf(X_NEW[:, 1] + np.array([[-4.5], [-1.5], [1.5], [4.5]])).mean(axis=1)
    assert_allclose(below, [0, 0.5, 0.5, 1], atol=0.07)


@pytest.mark.parametrize("amounts", [np.exp(NOISE / 2), 2 * NOISE + 1], ids=["positive", "signed"])
def test_a_mass_at_zero_is_kept(amounts):
    fitted = MLPRegressor(**QUICK).fit(X, amounts * (expit(2 * X[:, 0]) < CHANCE))
    found = fitted.predict_distribution(X_NEW)
    errors = found.cdf(0) - found.cdf(-1e-9) - expit(2 * X_NEW[:, 0])
    assert abs(errors.mean()) < 0.05
    assert np.abs(errors).mean() < 0.1
    assert (found.rvs(random_state=0) == 0).mean() == pytest.approx(0.5, abs=0.08)


def test_the_members_quantiles_show_a_shape_that_the_prediction_does_not():
    y = np.sign(X[:, 0] * X[:, 1]) * (np.exp(NOISE) - np.exp(0.5))
    wider = QUICK | {"hidden_layer_sizes": (32, 32), "max_iter": 40}
    found = MLPRegressor(**wider, loss=QuantileMean()).fit(X, y).predict_distribution(X_NEW)
    low, median, high = found.ppf([[0.1], [0.5], [0.9]])
    assert np.mean((high - median > median - low) == (X_NEW[:, 0] * X_NEW[:, 1] > 0)) > 0.8


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.sampled_from([0, 1, 5]))
def test_every_latent_value_of_a_target_gives_it_back(seed, step):
    own = np.random.default_rng(seed)
    y = 50 * own.normal(size=(300, 1))
    y = np.rint(y) * step if step else y
    y[:180] = own.choice(y[:, 0], 3).repeat(60)[:, None]
    support = Support.of(y, np.array([40.0]))
    assert support.gaps.any()
    for share in 0.01, 0.99:
        latent = support.lower_edge(y) * (1 - share) + support.upper_edge(y) * share
        assert_allclose(support.observed(latent), y, atol=1e-9)


def test_several_targets_are_the_last_axis():
    both = np.column_stack([X[:500, 0] + NOISE[:500], np.rint(10 * CHANCE[:500]) * 5])
    found = MLPRegressor(**QUICK).fit(X[:500], both).predict_distribution(X_NEW[:7])
    assert found.mean().shape == found.rvs().shape == found.cdf([0, 20]).shape == (7, 2)
    assert not (found.ppf(0.3)[:, 1] % 5).any()
    assert (found.ppf(0.3)[:, 0] % 1).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: d.ppf(90), "q must lie between"),
        (lambda d: d.ppf(np.nan), "q must lie between"),
        (lambda d: d.interval(-0.1), "confidence must lie between"),
        (lambda d: d.ppf([0.1, 0.9]), r"q gives the shape \(2,\).*\(2, 5\)"),
        (lambda d: d.cdf("high"), "x must hold real numbers"),
        (lambda d: d.rvs(100), r"size gives.*\(100, 5\)"),
    ],
)
def test_a_bad_argument_is_named(model, call, message):
    with pytest.raises(ValueError, match=message):
        call(model.predict_distribution(X_NEW[:5]))


def test_the_error_model_holds_no_rows_target_or_residual():
    y = 3 * X[:99, 0] + NOISE[:99]
    fitted = MLPRegressor(**QUICK).fit(X[:99], y)

    def numbers(state):
        if isinstance(state, dict | list):
            values = state.values() if isinstance(state, dict) else state
            return [number for value in values for number in numbers(value)]
        return [] if isinstance(state, str | None) else np.ravel(state).tolist()

    kept = np.array(numbers(to_plain(fitted.compact()._predictor.intervals)))
    assert not np.isclose(kept[:, None], np.r_[y, y - fitted.oob_prediction_], 1e-9, 0).any()


# What held-out rows cannot show

EFFECTS = 2 * rng.normal(size=400)


def shops(numbers):
    own = np.random.default_rng(len(numbers))
    x, idle, noise = own.normal(size=(3, len(numbers)))
    rows = pd.DataFrame({"shop": [f"S{k}" for k in numbers], "x": x, "idle": idle})
    return rows, 2 * np.sin(2 * x) + EFFECTS[numbers] + 0.4 * noise


@pytest.fixture(scope="module")
def of_shops():
    wider = QUICK | {"hidden_layer_sizes": (32,), "max_iter": 40}
    return MLPRegressor(**wider).fit(*shops(np.arange(100).repeat(10)))


def test_unseen_ids_are_covered_beside_known_ones(of_shops):
    rows, targets = shops(np.arange(400).repeat(3))
    assert 0.85 < covered(of_shops, rows[:300], targets[:300]) < 0.97
    low, high = of_shops.predict_interval(rows).T
    assert 0.8 < np.mean(((low <= targets) & (targets <= high))[300:]) < 0.97


@pytest.mark.filterwarnings("ignore:Column")
def test_an_unseen_level_is_central_and_as_wide_as_the_levels_differ():
    level = np.arange(600) % 12
    rows = pd.DataFrame({"x": X[:600, 0], "shop": [f"S{k}" for k in level]})
    fitted = MLPRegressor(random_state=0).fit(rows, 150 * rows["x"] + 5 * level + 2 * NOISE[:600])
    ideal = np.diff(norm(0, np.std(5 * level)).interval(0.9))
    unseen = rows.assign(shop="new")
    assert 0.8 < np.diff(fitted.predict_interval(unseen)).mean() / ideal < 1.4
    assert abs(np.mean(fitted.predict(unseen) - fitted.predict(rows))) < 5


@pytest.mark.filterwarnings("ignore:Column")
def test_a_first_missing_value_widens_as_far_as_its_column_matters(of_shops):
    rows, targets = shops(np.arange(100).repeat(5))
    assert 0.8 < covered(of_shops, rows.assign(x=np.nan), targets) < 0.99
    usual, idle = (np.diff(of_shops.predict_interval(r)) for r in (rows, rows.assign(idle=np.nan)))
    assert idle.mean() < 1.1 * usual.mean()


@pytest.mark.filterwarnings("ignore:Column")
@pytest.mark.parametrize("preprocessor", ["tabular", "standard", None])
def test_they_widen_beyond_the_range_of_a_column_that_matters(preprocessor):
    fitted = MLPRegressor(**QUICK | {"max_iter": 40}, preprocessor=preprocessor)
    fitted.fit(X[:600], np.sin(2 * X[:600, 0]) + 0.2 * NOISE[:600])
    inside, near, far, idle = np.diff(
        fitted.predict_interval([[0.9, 0, 0], [1.5, 0, 0], [3, 0, 0], [0.9, 1.5, 0]])
    )
    assert idle < 1.5 * inside < near < far
    assert covered(fitted, [[2.0, 0, 0], [-2, 0, 0]], np.sin([4, -4])) == 1


@pytest.mark.filterwarnings("ignore:.*well past")
def test_later_dates_of_a_wandering_level_are_covered_without_time_feature():
    shares = []
    for seed in range(3):
        x, steps, noise = np.random.default_rng(seed).normal(size=(3, 1000))
        rows = pd.DataFrame({"day": pd.date_range("2021", periods=1000), "x": x})
        y = 0.3 * steps.cumsum() + 2 * x + 0.5 * noise
        fitted = MLPRegressor(**QUICK | {"max_iter": 30}).fit(rows[:800], y[:800])
        shares.append(covered(fitted, rows[800:], y[800:]))
    assert np.mean(shares) > 0.75


# ONNX


@pytest.mark.filterwarnings("ignore:Column")
@pytest.mark.parametrize("kind", ["shops", "zeros", "counts", "two targets"])
def test_onnx_has_the_quantiles_on_request(kind, of_shops):
    runtime = pytest.importorskip("deploy.runtime")
    rows, levels = 1.5 * X_NEW[:200], np.array([0.9, 0.0001, 0.05, 0.5, 0.61])
    rows[::7, 0] = np.nan
    mass = np.exp(X[:, 1] + NOISE / 2) * (expit(4 * X[:, 0]) < CHANCE)
    if kind == "shops":
        fitted, rows = of_shops, shops(np.arange(200))[0].assign(x=4 * rows[:, 0])
    elif kind == "zeros":
        fitted = MLPRegressor(**QUICK, candidates=[{}, {"loss": QuantileMean()}]).fit(X, mass)
    elif kind == "counts":
        fitted = MLPRegressor(**QUICK, loss="poisson").fit(X[:500], np.rint(3 * mass[:500]))
    else:
        fitted = MLPRegressor(**QUICK, loss=Quantile([0.1, 0.4, 0.6, 0.9]))
        fitted.fit(X, np.column_stack([-mass, np.sign(X[:, 0]) * np.exp(NOISE)]))
    found = fitted.predict_distribution(rows)
    expected = np.stack([found.ppf(level) for level in levels], axis=-1)
    exported = runtime.run(fitted, rows, quantiles=levels)["quantiles"]
    assert_allclose(exported, expected, rtol=1e-3, atol=1e-3)


def test_onnx_refuses_quantiles_that_it_cannot_give(model, classifier):
    runtime = pytest.importorskip("deploy.runtime")
    for estimator, levels, message in [
        (model, [0.5, 95], "'quantiles' parameter"),
        (model, [], "at least one"),
        (model.members_[0], [0.5], "held-out rows"),
        (classifier, [0.5], "for regressors"),
    ]:
        with pytest.raises(ValueError, match=message):
            runtime.run(estimator, X_NEW, quantiles=levels)


# Sets

NAMES = np.array(["ash", "elm", "fir", "oak"])


def chances(rows):
    return softmax(2 * np.column_stack([rows, -rows[:, 0]]), axis=1)


LABELS = NAMES[(chances(X).cumsum(axis=1) < CHANCE[:, None]).sum(axis=1)]


@pytest.fixture(scope="module")
def classifier():
    return MLPClassifier(**QUICK).fit(X, LABELS)


@pytest.mark.parametrize("coverage", [0.7, 0.9, 0.99])
def test_sets_hold_their_share_of_the_classes(classifier, coverage):
    sets = classifier.predict_set(X_NEW, coverage)
    error = 3.5 * np.sqrt(coverage * (1 - coverage) / len(X))
    assert (sets * chances(X_NEW)).sum(axis=1).mean() == pytest.approx(coverage, abs=error)


def test_sets_are_nested_and_never_empty(classifier):
    shipped = pickle.loads(pickle.dumps(classifier.compact()))
    least, usual, most = (shipped.predict_set(X_NEW, c) for c in (0.01, 0.9, 0.999))
    assert_array_equal(least, classifier.predict(X_NEW)[:, None] == NAMES)
    assert (least <= usual).all()
    assert (usual <= most).all()
    assert_array_equal(classifier.predict_set(X_NEW[:1]), usual[:1])


def test_sets_count_rows_by_their_weight_and_not_by_their_class_weight():
    is_noise = np.arange(len(X)) % 2 == 0
    labels = np.where(is_noise, NOISE > 0, expit(4 * X[:, 0] - 2) > CHANCE)
    fitted = MLPClassifier(**QUICK, class_weight="balanced")
    sets = fitted.fit(X, labels, np.where(is_noise, 1e-3, 1)).predict_set(X_NEW, 0.95)
    chance = expit(4 * X_NEW[:, 0] - 2)
    assert np.mean(sets[:, 1] * chance + sets[:, 0] * (1 - chance)) == pytest.approx(0.95, abs=0.02)


def test_a_model_without_sets_says_why(classifier):
    for fitted, coverage, message in [
        (classifier, 90, "'coverage'"),
        (MLPClassifier(**QUICK).fit(X[:50], X[:50] > 0), 0.9, "multilabel"),
        (MLPClassifier(**QUICK, early_stopping=False).fit(X[:50], LABELS[:50]), 0.9, "no rows"),
        (pickle.loads(pickle.dumps(classifier)).partial_fit(X[:50], LABELS[:50]), 0.9, "partial"),
    ]:
        with pytest.raises(ValueError, match=message):
            fitted.predict_set(X_NEW, coverage)
    with pytest.warns(UserWarning, match="takes 9999 held-out rows"):
        classifier.predict_set(X_NEW, 0.9999)


# Plots


def test_the_bars_of_a_plot_are_the_probabilities(counts, model):
    plt = pytest.importorskip("matplotlib.pyplot")
    found = counts.predict_distribution([[1, 0, 0], [0, 0, 0]])
    bars = plotting.plot_distribution(found, 1).containers[0]
    assert_allclose([bar.get_center()[0] for bar in bars], range(len(bars)), atol=1e-9)
    assert_allclose(bars.datavalues, poisson.pmf(range(len(bars)), 0.4), atol=0.06)
    bars = plotting.plot_distribution(model.predict_distribution(X_NEW[:1])).containers[0]
    assert 0.99 <= bars.datavalues.sum() <= 1
    with pytest.raises(ValueError, match="'row'"):
        plotting.plot_distribution(found, 2)
    plt.close("all")


def test_the_plot_of_calibration_shows_a_wrong_spread(counts, model, classifier):
    plt = pytest.importorskip("matplotlib.pyplot")

    def line(estimator, y):
        return plotting.plot_calibration(estimator, X_NEW, y).lines[-1].get_data()

    levels, shares = line(make_pipeline("passthrough", model), 3 * X_NEW[:, 0] + 2 * NOISE[:1000])
    assert_allclose(shares, norm.cdf(norm.ppf(levels) / 2), atol=0.05)
    assert_allclose(*line(counts, poisson.ppf(CHANCE[:1000], 0.4 * np.exp(X_NEW[:, 0]))), atol=0.05)
    labels = NAMES[(chances(X_NEW).cumsum(axis=1) < CHANCE[:1000, None]).sum(axis=1)]
    levels, shares = line(classifier, labels)
    assert_allclose(shares, np.maximum(levels, classifier.score(X_NEW, labels)), atol=0.04)
    with pytest.raises(ValueError, match="y has the shape"):
        line(model, NOISE)
    plt.close("all")
