"""Intervals and quantiles, against the known noise of made-up tables."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm, poisson
from sklearn.exceptions import NotFittedError

from skmlp import EvolvedRegressor, MLPRegressor, classic
from skmlp._model.quantiles import interpolated, ranked
from skmlp.losses import Quantile

pytestmark = pytest.mark.slow

QUICK = {"hidden_layer_sizes": (16,), "max_iter": 12, "n_members": 3, "random_state": 0}


def table(n_rows, seed):
    """Rows, each one's mean, and the size of its noise, which the mean does not tell."""
    X = np.random.default_rng(seed).uniform(-1, 1, (n_rows, 3))
    return X, 3 * X[:, 0], np.exp(X[:, 1])


def noisy(n_rows, seed):
    X, mean, size = table(n_rows, seed)
    return X, mean + size * np.random.default_rng(seed + 100).normal(size=n_rows)


X, y = noisy(3000, 0)
X_NEW, MEAN, SIZE = table(2000, 1)


def covered(bounds, mean=MEAN, size=SIZE):
    """The probability that each row's target lies within its bounds."""
    return np.diff(norm.cdf(bounds, mean[:, None], size[:, None]))[:, 0]


@pytest.fixture(scope="module")
def model():
    return MLPRegressor(**QUICK).fit(X, y)


@pytest.mark.parametrize("coverage", [0.2, 0.5, 0.9, 0.99])
def test_intervals_cover_their_share(model, coverage):
    error = 4 * np.sqrt(coverage * (1 - coverage) / len(y))
    found = covered(model.predict_interval(X_NEW, coverage)).mean()
    assert found == pytest.approx(coverage, abs=error)


def test_they_are_wider_where_the_noise_is_greater(model):
    chances = covered(model.predict_interval(X_NEW))
    for third in np.array_split(SIZE.argsort(), 3):
        assert chances[third].mean() == pytest.approx(0.9, abs=0.035)


def test_they_are_nested_and_each_row_has_its_own(model):
    bounds = np.stack([model.predict_interval(X_NEW, c) for c in (1e-9, 0.3, 0.9, 0.999)])
    assert bounds.shape == (4, len(X_NEW), 2)
    assert (np.diff(np.r_[bounds[::-1, :, 0], bounds[:, :, 1]], axis=0) >= 0).all()
    for row in range(5):
        assert_array_equal(model.predict_interval(X_NEW[[row]])[0], bounds[2, row])


def test_threads_and_pickles_change_nothing(model):
    again = MLPRegressor(**QUICK, n_threads=3).fit(X, y)
    for other in again, pickle.loads(pickle.dumps(model)):
        assert_array_equal(other.predict_interval(X_NEW), model.predict_interval(X_NEW))


def test_a_skewed_target_has_as_many_below_as_above():
    target = np.exp(X[:, 0] + 0.8 * np.random.default_rng(2).normal(size=len(X)))
    bounds = MLPRegressor(**QUICK).fit(X, target).predict_interval(X_NEW)
    assert bounds.min() >= 0
    below = norm.cdf(np.log(bounds + 1e-300), X_NEW[:, :1], 0.8).mean(axis=0)
    assert_allclose(below, [0.05, 0.95], atol=0.02)


def test_each_target_has_its_own_bounds_whatever_its_unit_and_gaps():
    both = np.column_stack([y, 1e6 - 1e-3 * y])
    both[::2, 1] = np.nan
    bounds = MLPRegressor(**QUICK).fit(X, both).predict_interval(X_NEW)
    assert bounds.shape == (len(X_NEW), 2, 2)
    assert covered(bounds[:, 0]).mean() == pytest.approx(0.9, abs=0.025)
    assert covered(bounds[:, 1], 1e6 - MEAN / 1e3, SIZE / 1e3).mean() == pytest.approx(
        0.9, abs=0.03
    )


def test_rows_count_by_their_weight():
    wild = np.arange(len(y)) % 2 == 1
    target = np.where(wild, 3 * X[:, 0] + 4 * (y - 3 * X[:, 0]), y)
    weights = np.where(wild, 1e-3, 1) * (np.arange(len(y)) % 10 > 0)
    bounds = MLPRegressor(**QUICK).fit(X, target, weights).predict_interval(X_NEW)
    assert covered(bounds).mean() == pytest.approx(0.9, abs=0.03)


def test_with_groups_they_hold_for_new_groups():
    rng, groups = np.random.default_rng(3), np.arange(1500) // 5
    rows = pd.DataFrame(X[:1500]).rename(columns=str).assign(shop=[f"s{g}" for g in groups])
    target = 3 * X[:1500, 0] + rng.normal(size=300)[groups] + 0.1 * rng.normal(size=1500)
    fitted = MLPRegressor(**QUICK).fit(rows, target, groups=groups)
    new = pd.DataFrame(X_NEW).rename(columns=str).assign(shop="new")
    bounds = fitted.predict_interval(new)
    assert covered(bounds, size=np.ones(2000)).mean() == pytest.approx(0.9, abs=0.06)


def test_counts_are_covered_far_beyond_the_exposures_that_were_seen():
    rng = np.random.default_rng(4)
    rows = np.column_stack([X[:, 0], rng.uniform(2, 5, len(X))])
    fitted = MLPRegressor(**QUICK | {"max_iter": 40}, loss="poisson", offset_feature=1)
    fitted.fit(rows, rng.poisson(np.exp(rows.sum(axis=1))))
    relative_widths = []
    # At 12 times the largest exposure the model's own error shows.
    for exposure, least in (3.5, 0.87), (7.5, 0.75):
        low, high = fitted.predict_interval(np.column_stack([X_NEW[:, 0], 0 * MEAN + exposure])).T
        law = poisson(np.exp(X_NEW[:, 0] + exposure))
        assert (law.cdf(high) - law.cdf(np.ceil(low) - 1)).mean() > least
        relative_widths.append(np.median((high - low) / law.mean()))
    assert relative_widths[1] < relative_widths[0] / 2


@pytest.mark.parametrize(
    "regressor",
    [
        MLPRegressor(**QUICK, refit=True),
        MLPRegressor(**QUICK, loss=Quantile([0.8, 0.9])),
        MLPRegressor(
            **QUICK, candidates=[{"preprocessor": None}, {"generated_features": ["products"]}]
        ),
        classic.MLPRegressor((16,), early_stopping=True, validation_fraction=0.3, random_state=0),
        EvolvedRegressor(max_iter=2, validation_fraction=0.3, random_state=0),
    ],
    ids=["refit", "quantiles", "candidates", "classic", "evolved"],
)
def test_any_regressor_that_held_rows_out_has_them(regressor):
    bounds = regressor.fit(X, y).predict_interval(X_NEW)
    assert covered(bounds).mean() == pytest.approx(0.9, abs=0.035)


def wandering(pace, seed):
    """A day's number and an input, and a target whose level is a random walk."""
    rng = np.random.default_rng(seed)
    x, steps, noise = rng.normal(size=(3, 2500))
    return np.column_stack([np.arange(2500), x]), 2 * x + pace * steps.cumsum() + noise


@pytest.mark.filterwarnings("ignore:.*distributed very differently")
@pytest.mark.parametrize("given", [False, True], ids=["folds", "X_val"])
def test_forecasts_widen_with_time_as_far_as_the_errors_drift(given):
    growth, shares = {0: [], 0.15: []}, []
    for pace, seed in product(growth, range(3)):
        rows, target = wandering(pace, seed)
        fitted = MLPRegressor(**QUICK, time_feature=0)
        end = 1500 if given else 2000
        held = {"X_val": rows[end:2000], "y_val": target[end:2000]} if given else {}
        fitted.fit(rows[:end], target[:end], **held)
        low, high = fitted.predict_interval(rows[2000:]).T
        shares.append(((low <= target[2000:]) & (target[2000:] <= high)).mean())
        near, far = np.diff(fitted.predict_interval([[end, 0], [2500, 0]]))[:, 0]
        growth[pace].append(far / near)
    assert np.median(growth[0]) < 1.25
    assert np.median(growth[0.15]) > 1.5
    assert np.mean(shares[:3]) == pytest.approx(0.9, abs=0.05)
    assert np.mean(shares[3:]) > 0.85


def test_new_dates_are_read_as_the_training_dates_were():
    rows, target = wandering(0.15, 0)
    days = pd.date_range("2015-01-01", periods=len(rows)).strftime("%d/%m/%Y")
    frame = pd.DataFrame({"day": days, "x": rows[:, 1]})
    fitted = MLPRegressor(**QUICK, time_feature="day").fit(frame[:2000], target[:2000])
    row = days.get_loc("01/10/2021")  # Alone, it could be a day in January.
    assert_array_equal(
        fitted.predict_interval(frame[row:][:1]), fitted.predict_interval(frame)[[row]]
    )
    assert np.isfinite(fitted.predict_interval(frame[-3:].assign(day=[None, *days[-2:]]))).all()


def test_a_validation_set_gives_the_errors():
    X_val, y_val = noisy(1500, 5)
    quiet = 3 * X[:500, 0] + 0.5 * (y[:500] - 3 * X[:500, 0])
    fitted = MLPRegressor(**QUICK).fit(X[:500], quiet, X_val=X_val, y_val=y_val)
    assert covered(fitted.predict_interval(X_NEW)).mean() == pytest.approx(0.9, abs=0.03)


def test_many_sparse_columns_do_not_narrow_them():
    def wide(rows):
        junk = scipy.sparse.random(len(rows), 300, 0.02, random_state=len(rows))
        return scipy.sparse.hstack([junk, rows], format="csr")

    bounds = MLPRegressor(**QUICK).fit(wide(X[:1000]), y[:1000]).predict_interval(wide(X_NEW))
    assert covered(bounds).mean() == pytest.approx(0.9, abs=0.04)


def test_a_constant_target_lies_within_its_bounds():
    bounds = MLPRegressor(**QUICK).fit(X[:200], np.full(200, 7.0)).predict_interval(X_NEW)
    assert_allclose(bounds, 7, atol=0.2)


def test_a_coverage_that_the_rows_cannot_show_is_extrapolated_with_a_warning():
    small = MLPRegressor(**QUICK).fit(X[:99], y[:99])
    shown = small.predict_interval(X_NEW, 0.98)
    with pytest.warns(UserWarning, match="coverage=0.999 takes 1999 held-out rows"):
        beyond = small.predict_interval(X_NEW, 0.999)
    assert np.isfinite(beyond).all()
    assert (np.diff(beyond) > np.diff(shown)).all()


@pytest.mark.parametrize("coverage", [0, 1, 90, np.nan, "0.9", None, [0.5, 0.9]])
def test_a_bad_coverage_is_refused(model, coverage):
    with pytest.raises(ValueError, match="'coverage'"):
        model.predict_interval(X_NEW, coverage)


def test_a_model_without_honest_errors_says_why(model):
    warm = pickle.loads(pickle.dumps(model)).set_params(warm_start=True)
    for regressor, cause in [
        (MLPRegressor(**QUICK, early_stopping=False).fit(X[:100], y[:100]), "held out no rows"),
        (MLPRegressor(hidden_layer_sizes=(4,)).partial_fit(X, y), "partial_fit"),
        (pickle.loads(pickle.dumps(model)).partial_fit(X, y), "partial_fit"),
        (warm.fit(X[:300], y[:300]), "warm_start"),
        (model.members_[0], "one of its members"),
    ]:
        with pytest.raises(ValueError, match=cause):
            regressor.predict_interval(X_NEW)
    with pytest.raises(NotFittedError):
        MLPRegressor().predict_interval(X_NEW)


@pytest.mark.parametrize("refit", [False, True])
def test_quantiles_cover_their_share_on_small_tables(refit):
    shares, levels = [], [0.02, 0.5, 0.98]
    for seed in range(4):
        rng = np.random.default_rng(seed)
        rows, new = rng.normal(size=(100, 12)), rng.normal(size=(500, 12))
        fitted = MLPRegressor(loss=Quantile(levels), refit=refit, hidden_layer_sizes=(32,))
        fitted.set_params(max_iter=30, random_state=seed)
        fitted.fit(rows, 3 * rows[:, 0] + rng.normal(size=100))
        shares.append(norm.cdf(fitted.predict_quantiles(new), 3 * new[:, :1]).mean(axis=0))
    assert (abs(np.mean(shares, axis=0) - levels) < [0.02, 0.08, 0.02]).all()


def test_a_new_value_falls_below_the_ith_of_n_with_chance_i_over_n_plus_one():
    found = ranked(np.array([30.0, 10, 20]), np.full(3, 5.0))
    assert_allclose(interpolated(*found, np.array([0.25, 0.375, 0.5, 0.75])), [10, 15, 20, 30])
    assert_allclose(interpolated(*found, np.array([0.125, 0.875])), [0, 40], atol=1e-12)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(1, 3000), st.floats(0, 8), st.integers(0, 99))
def test_quantiles_of_any_weighted_sample_rise_and_cover(n_rows, imbalance, seed):
    rng, levels = np.random.default_rng(seed), np.linspace(0.001, 0.999, 41)
    sample, weights = rng.standard_cauchy(n_rows), np.exp(imbalance * rng.normal(size=n_rows))
    found = interpolated(*ranked(sample, weights), levels)
    assert np.isfinite(found).all()
    assert (np.diff(found) >= -1e-9).all()
    shares = weights / weights.sum()
    assert_allclose(shares @ (sample[:, None] <= found), levels, atol=0.01 + 2 * shares.max())
