"""Predictions beyond the training rows: straight lines, and forecasts."""

import calendar
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import root_mean_squared_error as rmse

from skmlp import MLPClassifier, MLPRegressor
from skmlp.preprocessing import TabularPreprocessor
from skmlp.preprocessing._encoders.calendar import rule_numbers
from skmlp.preprocessing._fold_encoding.special_days import find_special_days

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*far outside the training")]

QUICK = {"hidden_layer_sizes": (32,), "max_iter": 40, "n_members": 3, "random_state": 0}
rng = np.random.default_rng(0)
NOISE = rng.normal(size=5000)

# Straight lines

ORDERS = pd.DataFrame(
    rng.uniform([10, -2, 0], [100, 2, 6], (1000, 3)), columns=["n", "age", "dose"]
)
PRICES = 3 * ORDERS["n"] + 30 * ORDERS["age"] ** 2 + 90 * np.tanh(ORDERS["dose"]) + 5 * NOISE[:1000]


def orders(n=50.0, age=1.0, dose=5.0):
    return pd.DataFrame({"n": np.ravel(n), "age": age, "dose": dose})


@pytest.fixture(scope="module")
def of_orders():
    return MLPRegressor(**QUICK | {"max_iter": 80}).fit(ORDERS, PRICES)


def test_a_line_goes_on_beside_curved_columns(of_orders):
    n = np.array([-50, 100.01, 200, 300])
    assert_allclose(of_orders.predict(orders(n)), 3 * n + 120, atol=25)
    low, high = of_orders.predict_interval(orders(n)).T
    assert ((low < 3 * n + 120) & (3 * n + 120 < high)).all()


def test_an_effect_that_has_levelled_off_stays_level(of_orders):
    assert of_orders.predict(orders(dose=20.0))[0] == pytest.approx(270, abs=25)


def test_a_typo_does_not_go_on_for_ever_and_is_still_warned_of(of_orders):
    with pytest.warns(UserWarning, match="'n' holds values far outside"):
        assert of_orders.predict(orders(1e300))[0] < 1500


def test_a_line_keeps_to_a_constraint():
    fitted = MLPRegressor(**QUICK, monotonic_cst={"age": 1, "n": 1}).fit(ORDERS, PRICES)
    assert (np.diff(fitted.predict(orders([50] * 40, np.linspace(-6, 6, 40)))) >= -1e-3).all()


def test_columns_that_move_together_do_not_stop_one_by_one():
    rows = NOISE[:300, None] + 0.1 * NOISE[300:600, None] * np.cos(np.arange(30) / 3)
    fitted = MLPRegressor(**QUICK).fit(rows, NOISE[300:600])
    assert fitted.oob_score_ > -0.1
    assert not fitted._predictor.lines


def test_unclipped_inputs_are_left_to_the_networks():
    unclipped = TabularPreprocessor(scaling="standard", clip=None)
    fitted = MLPRegressor(**QUICK, preprocessor=unclipped, embedding=None).fit(ORDERS, PRICES)
    assert fitted.predict(orders(3000))[0] > 3000


# Forecasts

DAYS = pd.date_range("2021-01-01", "2024-03-31")
DATES, PAST = pd.DataFrame({"date": DAYS}), DAYS < "2024"
WEEKS = 100 + 20 * (DAYS.day_of_week >= 5) + 5 * NOISE[: len(DAYS)]


def forecast(y, rows=DATES, past=PAST, **params):
    return MLPRegressor(**QUICK, time_feature="date", **params).fit(rows[past], y[past])


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.dates())
def test_the_rules_of_a_day_are_those_of_the_calendar(date):
    def rules(date):
        return rule_numbers(np.array([np.datetime64(date, "D").astype(float)]))[:, 0]

    left = calendar.monthrange(date.year, date.month)[1] - date.day
    weekday, month, day, days_left = (rules(date) - [0, 7, 19, 50, 0, 0, 0, 0])[:4]
    assert (weekday, month + 1, day + 1, days_left) == (date.weekday(), date.month, date.day, left)


def test_paydays_month_ends_and_holidays_are_learned():
    days = pd.date_range("2019-01-01", "2023-12-31")
    special = [
        days.day == 15,
        days.is_month_end,
        (days.month == 7) & (days.day == 4),
        (days.month == 11) & (days.day_of_week == 3) & ((days.day - 1) // 7 == 3),
        (days.month == 5) & (days.day_of_week == 0) & (days.day > 24),
    ]
    usual, rows = 100 + 20 * (days.day_of_week >= 5), pd.DataFrame({"date": days})
    y = usual + np.array([50, 30, -60, -60, -40]) @ special + 5 * NOISE[: len(days)]
    lifts = (forecast(y, rows, days < "2023").predict(rows) - usual)[days >= "2023"]
    found = [lifts[chosen[days >= "2023"]].mean() for chosen in special]
    assert_allclose(found, [50, 30, -60, -60, -40], atol=15)
    assert np.median(np.abs(lifts)) < 3


def test_a_classifier_learns_them_too_without_time_feature():
    fitted = MLPClassifier(**QUICK).fit(DATES[PAST], (WEEKS + 60 * (DAYS.day == 25) > 140)[PAST])
    assert_array_equal(fitted.predict(DATES[~PAST][:50]), DAYS[~PAST][:50].day == 25)


@pytest.mark.parametrize("kind", ["rare events", "long tail", "one outlier"])
def test_chance_makes_no_special_days(kind):
    noise, days = NOISE[:1200], np.arange(1200.0)
    y = {
        "rare events": noise > 2,
        "long tail": np.exp(noise),
        "one outlier": noise + 50 * (days == 9),
    }
    assert not find_special_days(days, 1.0 * y[kind], np.ones(1200)).effects.any()


def test_a_fold_does_not_know_the_special_days_that_only_its_held_out_rows_show():
    is_new = (DAYS.day == 10) & (DAYS > "2023-03-01")
    fitted = forecast(WEEKS + 80 * is_new, validation_split="last", validation_fraction=0.3)
    assert "date_special_day0" in fitted.preprocessor_.get_feature_names_out()
    errors = (fitted.oob_prediction_ - WEEKS[PAST])[is_new[PAST]]
    assert abs(errors.mean()) < 12


@pytest.mark.parametrize(("step", "loss"), [(50, "squared_error"), (-30, "absolute_error")])
def test_a_forecast_starts_from_the_latest_level(step, loss):
    y = WEEKS + step * (DAYS >= "2023-11-17")
    assert abs(np.mean(forecast(y, loss=loss).predict(DATES[~PAST]) - y[~PAST])) < 10


def test_a_useless_date_changes_nothing_however_late():
    y = rng.poisson(2, len(DAYS))
    later = pd.DataFrame({"date": pd.date_range("2024", "2200", freq="1000D")})
    assert_allclose(forecast(y, loss="poisson").predict(later), 2, atol=0.8)


def stores(names):
    """Twelve of different sizes, of which some grow and some shrink."""
    days = pd.date_range("2022-01-03", periods=130, freq="7D")
    rows = pd.MultiIndex.from_product([days, names], names=["date", "store"]).to_frame(index=False)
    week, store = np.divmod(np.arange(len(rows)), 12)
    y = 100 + 20 * store + week * np.linspace(-0.4, 1, 12)[store * 5 % 12] + 3 * NOISE[: len(rows)]
    return rows, y, week < 104


@pytest.fixture(scope="module", params=[[*"abcdefghijkl"], [*range(12)]], ids=["names", "numbers"])
def of_stores(request):
    rows, y, past = stores(request.param)
    model = MLPRegressor(**QUICK, time_feature="date")
    with pytest.warns(UserWarning, match="by time, and not by groups"):
        return model.fit(rows[past], y[past], groups=rows["store"][past]), rows[~past], y[~past]


def test_groups_that_go_on_keep_their_level_and_trend(of_stores):
    fitted, rows, y = of_stores
    assert rmse(y, fitted.predict(rows)) < 5.5
    low, high = fitted.predict_interval(rows).T
    assert np.mean((low <= y) & (y <= high)) > 0.8


def test_groups_that_come_and_go_are_still_forgotten():
    rows = DATES[:600].assign(visit=[f"v{k // 20}" for k in range(600)])
    with pytest.warns(UserWarning, match="by time, and not by groups"):
        fitted = MLPRegressor(**QUICK | {"max_iter": 2}, time_feature="date")
        fitted.fit(rows, NOISE[:30].repeat(20), groups=rows["visit"])
    assert not np.ptp(fitted.predict(rows[::20].assign(date=DAYS[300])))


# The other methods agree with predict


def agree(fitted, rows, column, step):
    predicted = fitted.predict(rows)
    shipped = pickle.loads(pickle.dumps(fitted.compact()))
    assert_array_equal(shipped.predict(rows), predicted)
    assert_array_equal([shipped.predict(rows[k : k + 1])[0] for k in range(4)], predicted[:4])
    assert_array_equal(fitted.predict(rows, return_std=True)[0], predicted)
    members = np.array([member.predict(rows) for member in fitted.members_])
    assert_allclose(fitted.member_weights_ @ members, predicted, rtol=1e-6)
    why = fitted.explain(rows[:4])
    assert_allclose(why.base_values + why.values.sum(axis=1), predicted[:4], rtol=1e-5)

    before, after = (
        fitted.predict(rows.assign(**{column: rows[column] + s})) for s in (-step, step)
    )
    seconds = getattr(step, "seconds", step)
    slopes = fitted.input_jacobian(rows)[:, 0, rows.columns.get_loc(column)]
    assert_allclose(slopes * 2 * seconds, after - before, rtol=0.05, atol=2e-4)

    runtime = pytest.importorskip("deploy.runtime")
    exported = runtime.run(fitted, rows, quantiles=[0.05, 0.95])
    assert_allclose(exported["prediction"], predicted, rtol=1e-4)
    assert_allclose(exported["quantiles"], fitted.predict_interval(rows), rtol=1e-3)


def test_along_lines(of_orders):
    agree(of_orders, orders([-20, 50, 150, 900], [1, 3, -4, np.nan]), "n", 0.05)


def test_along_lines_under_a_log_link():
    y = np.exp(ORDERS["n"] / 50 + ORDERS["age"] / 2 + NOISE[:1000] / 20)
    fitted = MLPRegressor(**QUICK, loss="gamma", generated_features=["products", "differences"])
    rows = orders([-20, 50, 110, 900], [1, 3, 0, -4])
    agree(fitted.fit(ORDERS, y), rows, "n", 0.05)
    assert fitted.predict(rows)[2] == pytest.approx(np.exp(2.2), rel=0.15)


def test_in_a_forecast_of_stores(of_stores):
    fitted, rows, _ = of_stores
    agree(fitted, rows[::29], "date", pd.Timedelta(hours=2))


def test_in_a_forecast_with_a_calendar():
    fitted = forecast(WEEKS - 150 + 40 * (DAYS.day == 1) + 50 * (DAYS > "2023-11-17"))
    agree(fitted, DATES[-97:][::3] + pd.Timedelta(hours=9), "date", pd.Timedelta(minutes=5))
