"""The same table gives the same result in every library and dtype, or a message."""

import datetime as dt
import enum
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skmlp.preprocessing import TabularPreprocessor

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error")]

Colour = enum.Enum("Colour", {"RED": "red", "BLUE": "blue", "GREEN": "green"})
NUMBERS = [3, None, 1, 40, 2, 2, 7]
FLAGS = [True, None, False, True, True, False, True]
WORDS = ["red", None, "blue", "green", "red", "blue", "red"]
TIMES = [dt.datetime(1965 + 11 * i, 1 + i, 3, 3 * i, 0, 1, 123000 * i) for i in range(6)] + [None]
ZONED = [time and time.replace(tzinfo=dt.UTC) for time in TIMES]
DAYS = [time and time.date() for time in TIMES]
SPANS = [time and time - TIMES[2] for time in TIMES]


def in_pandas(values, *dtypes):
    return [pd.Series(values, dtype=dtype) for dtype in (object, *dtypes)]


def in_polars(values, *dtypes):
    return [pl.Series(values).cast(dtype) for dtype in dtypes]


def in_arrow(values, *types):
    return [pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values, t))) for t in types]


SPELLINGS = {
    "numbers": [
        *in_pandas(NUMBERS, float, "float32", "Int8", "UInt64", "Float32", "Sparse[float]"),
        *in_arrow(NUMBERS, pa.int16(), pa.float64(), pa.decimal128(9, 2)),
        *in_pandas([pd.NA if n is None else Decimal(n) for n in NUMBERS]),
        *in_polars(NUMBERS, pl.Int64, pl.UInt8, pl.Float32, pl.Decimal(9, 2)),
    ],
    "flags": [
        *in_pandas(FLAGS, "boolean", "bool[pyarrow]", float),
        *in_polars(FLAGS, pl.Boolean, pl.Int8),
    ],
    "words": [
        *in_pandas(WORDS, "string[python]", "string[pyarrow]", "category"),
        *in_pandas([w and Colour(w) for w in WORDS], "category"),
        *in_pandas([f" {w} " if w else "" for w in WORDS]),
        *in_pandas([w and w.encode() for w in WORDS]),
        pd.Series(pd.Categorical(WORDS, ["unused", "red", "green", "blue"], ordered=True)),
        *in_arrow(WORDS, pa.string(), pa.dictionary(pa.int8(), pa.string())),
        *in_polars(WORDS, pl.String, pl.Categorical, pl.Enum(["red", "x", "green", "blue"])),
    ],
    "times": [
        *in_pandas(TIMES, "M8[ms]", "M8[us]", "M8[ns]"),
        *in_arrow(TIMES, pa.timestamp("ms"), pa.timestamp("ns")),
        *in_polars(TIMES, pl.Datetime("ms"), pl.Datetime("us"), pl.Datetime("ns")),
    ],
    "zoned": [
        *in_pandas(ZONED, "datetime64[ns, UTC]", "datetime64[ms, Asia/Kolkata]"),
        *in_arrow(ZONED, pa.timestamp("us", "America/New_York")),
        pl.Series(ZONED).dt.convert_time_zone("Europe/Berlin"),
    ],
    "days": [
        *in_pandas(DAYS, "M8[s]", "period[D]"),
        *in_arrow(DAYS, pa.date32(), pa.date64()),
        *in_polars(DAYS, pl.Date, pl.Datetime),
    ],
    "spans": [
        *in_pandas(SPANS, "m8[ms]", "m8[ns]"),
        *in_arrow(SPANS, pa.duration("us")),
        *in_polars(SPANS, pl.Duration("us"), pl.Duration("ns")),
    ],
}


def frame(column, **others):
    library = pd if isinstance(column, pd.Series) else pl
    return library.DataFrame({"c": column, **others})


@pytest.mark.parametrize("categorical", ["from_dtype", ["c"]])
@pytest.mark.parametrize("others", [{}, {"x": np.arange(7.0)}], ids=["alone", "beside floats"])
@pytest.mark.parametrize("kind", SPELLINGS)
def test_every_dtype_gives_the_same_bits_whole_or_by_row(kind, others, categorical):
    reference = TabularPreprocessor(categorical_features=categorical)
    expected = reference.fit_transform(frame(SPELLINGS[kind][0], **others))
    assert expected.shape[1] > 1 + len(others)
    for column in SPELLINGS[kind]:
        table, note = frame(column, **others), repr(column.dtype)
        refitted = TabularPreprocessor(categorical_features=categorical)
        assert_array_equal(refitted.fit_transform(table), expected, note)
        for rows in slice(None), slice(0, 1), slice(1, 2), slice(6, 7), slice(1, 4):
            assert_array_equal(reference.transform(table[rows]), expected[rows], note)


def test_nanoseconds_survive_in_a_single_row():
    times = np.arange(6).astype("M8[ns]")
    for table in pd.DataFrame({"t": times, "x": 1}), pl.DataFrame({"t": times, "x": 1}):
        fitted = TabularPreprocessor(clip=None).fit(table)
        assert_allclose(fitted.transform(table[4:5]), [[0.5]])


def test_lists_arrays_and_arrow_tables():
    rows = list(zip(NUMBERS, WORDS, TIMES, strict=True))
    table = pd.DataFrame(rows, columns=["n", "w", "t"])
    expected = TabularPreprocessor().fit_transform(table)
    for other in rows, np.array(rows, object), pa.Table.from_pandas(table):
        assert_array_equal(TabularPreprocessor().fit_transform(other), expected)
    fitted = TabularPreprocessor().fit([[1, "a"], [2.5, "b"]])
    assert list(fitted.is_categorical_) == [False, True]
    assert_array_equal(TabularPreprocessor().fit_transform(np.array([["a"], ["b"]])), [[-1], [1]])
    masked = np.ma.masked_equal([[1], [-999], [3]], -999)
    assert_array_equal(TabularPreprocessor().fit_transform(masked)[:, 1], [0, 1, 0])


def test_polars_needs_neither_pandas_nor_pyarrow():
    script = """
import datetime, sys
sys.modules["pandas"] = sys.modules["pyarrow"] = None
import polars as pl
from skmlp.preprocessing import TabularPreprocessor
X = pl.DataFrame({"w": ["a", "b"] * 3, "d": [datetime.date(2020, 1, d) for d in range(1, 7)]})
assert TabularPreprocessor().fit_transform(X).shape == (6, 2)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("frequency", "periods", "cycles"),
    [("min", 60, []), ("h", 72, ["day"]), ("D", 200, ["week"]), ("7D", 99, ["year"])],
)
def test_only_cycles_that_vary_are_added(frequency, periods, cycles):
    times = pd.date_range("2021-01-04", periods=periods, freq=frequency, tz="Europe/Berlin")
    names = TabularPreprocessor().fit(pd.DataFrame({"t": times})).get_feature_names_out()
    assert list(names) == ["t", *(f"t_{c}_{f}" for c in cycles for f in ("sin", "cos"))]


def test_the_daily_cycle_follows_the_hour():
    times = pd.date_range("1969-12-31", periods=72, freq="h")
    output = TabularPreprocessor().fit_transform(pd.DataFrame({"t": times}))
    angle = times.hour.to_numpy() / 24 * 2 * np.pi
    assert_allclose(output[:, 1:], np.column_stack([np.sin(angle), np.cos(angle)]), atol=1e-12)


@pytest.mark.parametrize("fitted_kind", ["numbers", "words", "times", "spans"])
def test_a_changed_kind_is_refused_but_an_empty_column_has_none(fitted_kind):
    fitted = TabularPreprocessor().fit(frame(SPELLINGS[fitted_kind][1]))
    for kind in {"numbers", "words", "times", "spans"} - {fitted_kind}:
        for column in SPELLINGS[kind][1], SPELLINGS[kind][-1]:
            for table in frame(column), frame(column)[:1]:
                with pytest.raises(ValueError, match="Column 'c' held .* but now holds"):
                    fitted.transform(table)
    expected = fitted.transform(pl.DataFrame({"c": [None]}))
    for dtype in float, object, "string", "M8[ns]", "Int64", "category", "null[pyarrow]":
        for n_rows in 1, 6:
            output = fitted.transform(frame(pd.Series([None] * n_rows, dtype=dtype)))
            assert_array_equal(output, expected.repeat(n_rows, axis=0))


def test_a_time_zone_that_appears_gets_a_warning():
    fitted = TabularPreprocessor().fit(frame(SPELLINGS["times"][1]))
    with pytest.warns(UserWarning, match="Column 'c' .* taken as UTC"):
        output = fitted.transform(frame(SPELLINGS["zoned"][2]))
    assert_array_equal(output, fitted.transform(frame(SPELLINGS["times"][1])))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.inf, "contains infinity"),
        (Decimal("-Infinity"), "contains infinity"),
        (10**400, "contains infinity"),
        (1j, "holds complex"),
        ([1, 2], "holds lists"),
        (dt.date(2020, 1, 1), "mixes numbers and dates"),
    ],
    ids=lambda value: str(value)[:20],
)
@pytest.mark.parametrize("n_rows", [2, 9])
def test_unusable_cells_are_refused_by_name(value, message, n_rows):
    column = pd.Series([1] * (n_rows - 1) + [value], dtype=object)
    with pytest.raises(ValueError, match=f"Column 'c' {message}"):
        TabularPreprocessor().fit(frame(column, x=1.0))
    with pytest.raises(ValueError, match=f"Column 0 {message}"):
        TabularPreprocessor().fit(column.to_numpy()[:, None])


@pytest.mark.parametrize(
    "values",
    [["jan", "may"], ["A1", "B2"], ["1-5", "6-10"], ["2", "4", "more"], ["<0", "0<=X<200", "no"]],
)
def test_ordinary_text_gets_no_warning(values):
    assert TabularPreprocessor().fit(pd.DataFrame({"c": values})).is_categorical_[0]


def test_a_file_read_with_the_wrong_separator_gets_a_warning():
    with pytest.warns(UserWarning, match="Column 'a;b' never repeats.*separator"):
        TabularPreprocessor().fit(pd.DataFrame({"a;b": [f"{n};x" for n in range(30)]}))


@pytest.mark.parametrize(
    "columns",
    [
        [np.array(["9999-12-31", "2020-01-01"], "M8[s]"), np.array([0, 10**9], "M8[ns]")],
        [np.float16([1, 2]), np.int8([3, 4])],
    ],
)
def test_a_row_whose_columns_have_an_awkward_common_dtype(columns):
    table = pd.DataFrame(dict(enumerate(columns)))
    fitted = TabularPreprocessor().fit(table)
    assert_array_equal(fitted.transform(table[:1]), fitted.transform(table)[:1])
