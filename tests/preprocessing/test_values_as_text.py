"""Numbers, dates and times that come as text give what the typed values give."""

import datetime as dt
import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skmlp import MLPRegressor
from skmlp.preprocessing import TabularPreprocessor

from .as_text import AMOUNTS, DATE_FORMS, NUMBER_FORMS, TIME_FORMS, TIMES, in_zones, table

pytestmark = pytest.mark.filterwarnings("error")


def assert_read_as(cells, values):
    """At fit and afterwards, whole or by row, and also if typed values follow."""
    X, typed = table(cells), pd.DataFrame({"c": values})
    expected, fitted = TabularPreprocessor().fit_transform(typed), TabularPreprocessor().fit(X)
    for rows in X, X[:1], X[:3], typed, pl.DataFrame({"c": list(cells)}):
        assert_allclose(fitted.transform(rows), expected[: len(rows)], atol=1e-9)
    return fitted


@pytest.mark.parametrize("form", NUMBER_FORMS)
def test_numbers(form):
    write, values = NUMBER_FORMS[form]
    fitted = assert_read_as([write(value) for value in values], values)
    assert not fitted.is_categorical_[0]


def test_plain_numbers_keep_their_bits():
    values = np.random.default_rng(0).normal(size=50) * 10.0 ** np.arange(-25, 25)
    expected = TabularPreprocessor(clip=None).fit_transform(values[:, None])
    assert_array_equal(
        TabularPreprocessor(clip=None).fit_transform(table(map(str, values))), expected
    )


@pytest.mark.parametrize("form", DATE_FORMS)
def test_dates(form):
    write, values = DATE_FORMS[form]
    assert_read_as([write(value) for value in values], values)


@pytest.mark.parametrize("form", TIME_FORMS)
def test_times_alone(form):
    write, values = TIME_FORMS[form]
    assert_read_as([write(value) for value in values], values)


@pytest.mark.parametrize(
    "stray", ["?", "-", "#DIV/0!", "TBD", "0000-00-00", "ask Ann", "2023-02-30"]
)
@pytest.mark.parametrize("values", [pd.Series(AMOUNTS), pd.Series(TIMES)], ids=["numbers", "dates"])
def test_stray_cells_are_missing_and_named(values, stray):
    typed, message = values.mask(values.index == 0).to_frame("c"), re.escape(repr(stray))
    on_typed = TabularPreprocessor().fit(typed)
    expected = on_typed.transform(typed)
    for others in map(str, values[1:]), values[1:]:
        X = table([stray, *others])
        with pytest.warns(UserWarning, match=f"Column 'c' is read as .* 1 of its 200 .*{message}"):
            fitted = TabularPreprocessor().fit(X)
        for model, rows in (fitted, X), (fitted, X[:1]), (on_typed, X):
            with pytest.warns(UserWarning, match=f"Column 'c' .*{message}"):
                assert_array_equal(model.transform(rows), expected[: len(rows)])


def test_what_programs_write_for_missing_needs_no_warning():
    assert_read_as(["n/a", "nan", "", "NULL", "1.5", "2"], [np.nan] * 4 + [1.5, 2])


@pytest.mark.parametrize("place", [0, 12_345, 19_999])
@pytest.mark.parametrize("n_values", [3, 20_000])
def test_one_stray_cell_is_found_in_a_long_column_of_objects(place, n_values):
    cells = [float(k % n_values) for k in range(20_000)]
    cells[place] = "oops"
    with pytest.warns(UserWarning, match="'oops'"):
        names = TabularPreprocessor().fit(table(cells)).get_feature_names_out()
    assert names.tolist() == ["c", "c_missing"]


def test_the_few_cells_of_a_long_column_that_show_its_form_are_found():
    values = np.zeros(20_000)
    values[[300, 9000, 9001]] = 1234.5, 7.25, 0.5
    assert_read_as([f"{value:g}".replace(".", ",") for value in values], values)


def test_words_that_recur_among_numbers_stay_apart():
    cells = [f"{value:.2f}" for value in AMOUNTS] + ["too low", "too high"] * 30
    with pytest.warns(UserWarning, match="'too low', 'too high'"):
        output = TabularPreprocessor().set_output(transform="pandas").fit_transform(table(cells))
    assert np.corrcoef(output["c"][:200].rank(), pd.Series(AMOUNTS).rank())[0, 1] > 0.999
    assert_array_equal(output["c_too low"], np.array(cells) == "too low")


def test_a_column_that_changes_its_form_is_refused():
    text = TabularPreprocessor().fit(table(f"${value:.2f}" for value in AMOUNTS))
    with pytest.raises(ValueError, match="Column 'c' held numbers during fit, but now holds '€"):
        text.transform(table(f"€{value:.2f}" for value in AMOUNTS))
    with pytest.raises(ValueError, match="Column 'c' held numbers .* now holds '1,234'"):
        TabularPreprocessor().fit(table(AMOUNTS)).transform(table(["950", "1,234"]))


@pytest.mark.parametrize(
    "cells",
    [
        [f"{k * 997 % 30000:05}" for k in range(40)],
        [str(4 * 10**15 + k) for k in range(40)],
        [f"shop {k}" for k in range(40)],
        [f"E{k}.{k % 3}" for k in range(40)],
        [f"1.{k % 13}.{k % 7}" for k in range(40)],
        [f"{k}-{k + 4}" for k in range(0, 200, 5)],
        [f"{year}-{(year + 1) % 100:02}" for year in range(1990, 2024)],
        [f"{10 + k % 3}/{60 + k}" for k in range(40)],
        [f"10.{k}.{7 * k}.{100 + k}" for k in range(30)],
        [f"+47 460 925 {700 + k}" for k in range(40)],
        [f"{10 + k}{'ACDEF'[k % 5]}" for k in range(40)],
        [f"[{k}, {k + 5}]" for k in range(0, 100, 5)],
        ["<=50K", ">50K"],
        ["1st", "2nd", "3rd"],
        ["2", "4", "more"],
        ["January", "May"],
    ],
    ids=lambda cells: cells[1],
)
def test_codes_and_labels_stay_categories(cells):
    fitted = TabularPreprocessor().fit(table(cells * 3))
    assert fitted.table_encoder_.feature_kinds().tolist() == ["category"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (
            [f"{d:02}/{m:02}/2024" for d in range(1, 9) for m in (9, 10)],
            "'01/09/2024'.* day or the",
        ),
        (
            [f"{d}/3/2024" for d in range(9, 25)] + [f"4/{d}/2024" for d in range(9, 25)],
            "day or the",
        ),
        ([f"{k}{'.,'[k % 2]}5" for k in range(40)], r"decimal mark.*'0\.5' and '1,5'"),
        ([f"{'$€'[k % 2]}{k}.5" for k in range(40)], r"currency.*'\$0.5' and '€1.5'"),
        (
            [f"{k}.5 {('kg', 'pieces')[k % 2]}" for k in range(40)],
            "unit.*'0.5 kg' and '1.5 pieces'",
        ),
    ],
    ids=range(5),
)
def test_doubt_names_its_cause_and_a_cell(cells, message):
    with pytest.warns(UserWarning, match=f"Column 'c' .*{message}.*categorical_features"):
        assert TabularPreprocessor().fit(table(cells * 2)).is_categorical_[0]
    TabularPreprocessor(categorical_features=["c"]).fit(table(cells * 2))


@pytest.mark.parametrize("mark", ",.")
def test_a_mark_before_three_digits_is_read_as_its_neighbours_suggest(mark):
    values = np.arange(400, 5000, 37)
    assert_read_as([f"{value:,}".replace(",", mark) for value in values], values)
    with pytest.warns(UserWarning, match="Column 'c' holds '1,400', whose mark .* read as 1400"):
        assert_read_as([f"{value + 1000:,}" for value in values], values + 1000)


def test_cycles_follow_the_local_hour_and_time_stays_universal():
    zoned = in_zones(TIMES)
    utc = pd.DataFrame({"c": pd.to_datetime(zoned, utc=True)})
    line = TabularPreprocessor().fit_transform(utc)[:, :1]
    cycles = TabularPreprocessor().fit_transform(pd.DataFrame({"c": TIMES}))[:, 1:]
    for X in table(zoned), table(date.isoformat() for date in zoned):
        fitted = pickle.loads(pickle.dumps(TabularPreprocessor().fit(X)))
        for rows in X, X[:1], pd.DataFrame({"c": zoned[:1]}), pa.table({"c": zoned[:1]}):
            assert_allclose(fitted.transform(rows), np.hstack([line, cycles])[: len(rows)])


def test_no_locale_has_a_say(monkeypatch):
    monkeypatch.setattr("_strptime._strptime_datetime", None)
    assert_read_as(
        ["May 05, 2023 03:15 PM", "5. März 2024"],
        [dt.datetime(2023, 5, 5, 15, 15), dt.datetime(2024, 3, 5)],
    )


def test_shards_may_differ_in_what_their_cells_show():
    X = pd.DataFrame(
        {"n": [f"{value:.2f}" for value in AMOUNTS], "t": [*map(str, in_zones(TIMES))]}
    )
    X = X.sort_values("t", key=lambda text: text.str[-6:])
    shards = X[:20].astype({"n": float}), X[20:]
    joint = TabularPreprocessor()
    joint._fit_summaries([joint._summarize(shard) for shard in shards])
    assert_allclose(joint.transform(X), TabularPreprocessor().fit_transform(X), atol=1e-9)


@pytest.mark.parametrize(
    "write",
    [str, lambda pair: str(tuple(pair)), lambda pair: str(np.array(pair)), "{0[0]}, {0[1]}".format],
)
def test_printed_pairs_are_vectors(write):
    pairs = np.column_stack([AMOUNTS, -AMOUNTS[::-1]]).tolist()
    expected = TabularPreprocessor().fit_transform(table([None, *pairs]))
    found = TabularPreprocessor().fit_transform(table([None, *map(write, pairs)]))
    assert_array_equal(found, expected)


def test_arrow_dictionaries_of_string_views():
    pytest.importorskip("pyarrow", "18")  # Older ones cannot cast string views at all.
    X = pl.DataFrame({"c": pl.Series(["b", "a", None, "b", "c", "a"], dtype=pl.Categorical)})
    expected = TabularPreprocessor().fit_transform(X)
    levels, codes = pa.array([*"abc"], pa.string_view()), pa.array([1, 0, None, 1, 2, 0], "uint32")
    arrow = pa.table({"c": pa.DictionaryArray.from_arrays(codes, levels)})
    for other in arrow, pa.table(X), pa.table({"c": pa.array(X["c"].to_list(), pa.string_view())}):
        assert_array_equal(TabularPreprocessor().fit_transform(other), expected)


def test_an_estimator_learns_from_untidy_text_and_explains_it():
    days = (TIMES - TIMES[0]).days.to_numpy()
    prices = [f"${value:,.2f}" for value in AMOUNTS[:-8]] + ["on request", "sold out"] * 4
    X = pd.DataFrame({"price": prices, "day": ["TBD", *TIMES.strftime("%d-%b-%y")[1:]]})
    y = AMOUNTS / 1000 + days / 300
    with pytest.warns(UserWarning, match="is read as"):
        model = MLPRegressor(n_members=1, random_state=0).fit(X, y)
    assert model.feature_kinds_.tolist() == ["number", "date"]
    assert model.score(X[1:-8], y[1:-8]) > 0.9
    reasons = model.explain(X[1:-8][:40])
    assert np.corrcoef(reasons.values[:, 0], AMOUNTS[1:41])[0, 1] > 0.9


@pytest.mark.filterwarnings("ignore")
def test_offsets_and_time_may_be_text():
    typed = pd.DataFrame({"base": AMOUNTS / 1000, "day": TIMES})
    text = typed.map(str)
    model = MLPRegressor(offset_feature="base", time_feature="day", max_iter=2, random_state=0)
    expected = model.fit(typed, np.sin(AMOUNTS)).predict(typed)
    assert_array_equal(model.predict(text), expected)
    assert_array_equal(model.fit(text, np.sin(AMOUNTS)).predict(text), expected)
