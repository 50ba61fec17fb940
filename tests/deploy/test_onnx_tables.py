"""The exported automatic preprocessor, on untidy tables."""

import re
import unicodedata
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from deploy.runtime import assert_same_answers, feed, open_session, run, to_onnx
from deploy.tables import QUICK, mixed_table
from skmlp import MLPRegressor
from skmlp.preprocessing import TabularPreprocessor

pytestmark = pytest.mark.slow

START = pd.Timestamp("1969-06-01")
WORDS = ["red", " red ", "Red", "dark red", "é", "e\u0301", "a\u00a0b", "", "  ", "'\"\\", "7"]

#: Each makes a column from whole numbers.
COLUMNS = {
    "float": lambda k: k * 0.37,
    "float32": lambda k: (k * 0.1).astype("float32"),
    "outliers": lambda k: 10.0 ** (k % 40),
    "nullable": lambda k: k.astype("Int64"),
    "boolean": lambda k: (k % 2 == 0).astype("boolean"),
    "constant": lambda k: k * 0,
    "empty": lambda k: k * np.nan,
    "date": lambda k: START + pd.to_timedelta(k * 987_654.321, "s"),
    "zoned": lambda k: (START + pd.to_timedelta(k * 31, "h")).dt.tz_localize("Etc/GMT+5"),
    "duration": lambda k: pd.to_timedelta(k * 1.5, "s"),
    "words": lambda k: k.map(lambda i: WORDS[i % len(WORDS)]),
    "text": lambda k: k.map("level {}".format),
    "digits": lambda k: k.map("{:03}".format).astype("category"),
    "mixed": lambda k: k.map(lambda i: [2.0, "a", 3, 0.5, True][i % 5]).astype(object),
    "integer category": lambda k: (k - 1).astype("category"),
    "float category": lambda k: (k / 10).astype("category"),
    "float32 category": lambda k: (k / 10).astype("float32").astype("category"),
    "boolean category": lambda k: (k % 2 == 0).astype("category"),
    "long integer category": lambda k: (k + 2**60).astype("category"),
    "date category": lambda k: (START + pd.to_timedelta(k * 43_200_123, "ms")).astype("category"),
    "duration category": lambda k: pd.to_timedelta(k * 100, "ms").astype("category"),
}


def untidy_table(kinds, n_levels, gaps, seed, n_rows=150):
    rng = np.random.default_rng(seed)
    # Skewed, so that a wide column has common levels as well as rare ones.
    codes = [pd.Series((rng.random(n_rows) ** 3 * n_levels).astype(int)) for _ in kinds]
    columns = [COLUMNS[kind](k) for kind, k in zip(kinds, codes, strict=True)]
    frame = pd.DataFrame(
        {f"c{j}": c.mask(rng.random(n_rows) < gaps) for j, c in enumerate(columns)}
    )
    return frame, sum(np.sin(k) for k in codes) + rng.normal(size=n_rows)


def linear_model(X, y, **options):
    """Every output of the preprocessor has a weight of its own, so none can be wrong unseen."""
    preprocessor = TabularPreprocessor(**options)
    model = MLPRegressor((), preset="classic", preprocessor=preprocessor, max_iter=0)
    with warnings.catch_warnings(action="ignore"):
        model.fit(X, y)
    model.coefs_[0][:] = np.random.default_rng(0).uniform(1, 2, model.coefs_[0].shape)
    return model


@pytest.mark.parametrize("kind", COLUMNS)
def test_each_kind_of_column(kind):
    for n_levels, gaps in (2, 0.0), (40, 0.1):
        model = linear_model(*untidy_table([kind], n_levels, gaps, 0), max_categories=12)
        assert_same_answers(model, untidy_table([kind], 50, 0.2, 1)[0])


@pytest.mark.parametrize("kinds", [list(COLUMNS), ["float", "nullable", "boolean category"]])
def test_the_manuals_way_to_feed_a_frame(kinds):
    page = (Path(__file__).parents[2] / "docs" / "shipping.md").read_text(encoding="utf-8")
    names = {"np": np, "pd": pd}
    exec(re.search(r"^def feed\(.*?\n\n\n", page, re.MULTILINE | re.DOTALL)[0], names)
    model = linear_model(*untidy_table(kinds, 40, 0.1, 0), max_categories=12)
    new = untidy_table(kinds, 50, 0.2, 1)[0]
    served = open_session(model).run(None, names["feed"](to_onnx(model), new))[0]
    assert_allclose(served, model.predict(new), atol=1e-4)


@given(
    kinds=st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=6),
    n_levels=st.sampled_from([1, 2, 5, 30, 2000]),
    gaps=st.sampled_from([0, 0.1, 0.9]),
    options=st.fixed_dictionaries(
        {
            "scaling": st.sampled_from(["robust", "standard"]),
            "clip": st.sampled_from([3.0, 1.0, None]),
            "max_categories": st.sampled_from([1, 8, 64]),
            "target_encoding": st.booleans(),
        }
    ),
)
@settings(max_examples=40)
def test_generated_tables(kinds, n_levels, gaps, options):
    X, y = untidy_table(kinds, n_levels, gaps, seed=0)
    model = linear_model(X, y, **options)
    new = pd.concat([X, untidy_table(kinds, n_levels + 2, 0.2, seed=1)[0]])
    try:
        model.predict(new)
    except ValueError:  # The few cells of a column during fit were of another kind.
        new = X
    assert_same_answers(model, new)


@pytest.fixture(scope="module")
def fitted():
    X, y = mixed_table()
    return linear_model(X, y), X


def test_a_mixed_table_is_an_input_per_column(fitted):
    model, X = fitted
    declared = open_session(model).get_inputs()
    assert [(i.name, i.shape) for i in declared] == [(name, ["n_samples", 1]) for name in X]
    assert [i.name for i in declared if "string" in i.type] == ["city", "side", "shop", "ticket"]
    assert {i.type for i in declared} == {"tensor(string)", "tensor(double)"}


@pytest.mark.parametrize("n_rows", [0, 1])
def test_few_rows(fitted, n_rows):
    model, X = fitted
    assert_allclose(run(model, X[:n_rows])["prediction"], model.predict(X)[:n_rows], atol=1e-4)


@pytest.mark.parametrize("gap", ["", "   ", None, np.nan, pd.NA], ids=repr)
def test_ways_to_pass_a_missing_string(fitted, gap):
    model, X = fitted
    session, rows = open_session(model), X[:3].assign(city=None)
    given = feed(session, rows) | {"city": np.full((3, 1), gap, object)}
    assert_allclose(session.run(None, given)[0], model.predict(rows), atol=1e-4)
    assert abs(model.predict(rows) - model.predict(rows.assign(city="unseen"))).min() > 0.5


def test_spellings_of_a_level(fitted):
    model, X = fitted
    cities = [
        "São Paulo",
        "  São Paulo ",
        "São\u00a0Paulo",
        unicodedata.normalize("NFD", "São Paulo"),
    ]
    rows = X.iloc[[0] * 4].assign(city=cities)
    assert_allclose(run(model, rows)["prediction"], [model.predict(rows[:1])[0]] * 4, atol=1e-4)


def test_padding_that_onnx_cannot_strip_gives_nan(fitted):
    model, X = fitted
    rows = X[:5].assign(city=["Oslo\t", "\u3000Oslo", "Oslo\r\n ", "Os\tlo", "Oslo"])
    assert np.isnan(run(model, rows)["prediction"]).tolist() == [True, True, True, False, False]


def test_column_names_stay_text():
    names = ["prediction", "prediction_", "", "x2", "a b/../c:<d>", "skmlp.constant_1", "X", "a\0b"]
    X, y = untidy_table(["text", "float"] * 4 + ["float"], 5, 0.1, 0)
    X.columns = pd.Index([*names, "\udc80"], dtype=object)
    model = linear_model(X, y)
    assert [i.name for i in open_session(model).get_inputs()] == [
        *("prediction__", "prediction_", "x2", "x2_", "a b/../c:<d>", "_skmlp.constant_1"),
        *("X", "a\\0b", "\\udc80"),
    ]
    assert_same_answers(model, X)


def test_a_table_without_names():
    X, y = untidy_table(["text", "float"], 5, 0.1, 0)
    model = MLPRegressor(**QUICK).fit(X.to_numpy(), y)
    assert [i.name for i in open_session(model).get_inputs()] == ["x0", "x1"]
    assert_same_answers(model, X.to_numpy())


@pytest.mark.parametrize("part", ["encoder", "category", "wide", "outputs"])
def test_unknown_parts_of_the_state_are_refused(part):
    model = linear_model(*untidy_table(["text"], 40, 0, 0), max_categories=8)
    encoder = model.preprocessor_.table_encoder_.encoders[-1]
    category = encoder.categories[0]
    if part == "outputs":
        encoder.sources = np.append(encoder.sources, 1)
        del vars(model.preprocessor_.table_encoder_)["blocks"]
    elif part == "encoder":
        encoder.__class__ = type("Novel", (type(encoder),), {})
    else:
        {"category": category, "wide": category["wide"]}[part]["new"] = 1
    with pytest.raises(ValueError, match="TabularPreprocessor.*does not know"):
        to_onnx(model)


def test_generated_columns():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.lognormal(size=(1500, 3)), columns=[*"abc"])
    X["code"], X["u"] = rng.integers(40, size=1500) / 10, rng.choice([*"pqrs"], 1500)
    X["v"] = rng.integers(3, size=1500)
    X = X.mask(rng.random(X.shape) < 0.03)
    y = np.nansum([np.cos(np.log(X.a / X.b) * 3), np.sin(X.b * X.c), np.sign(X.a - X.c)], axis=0)
    y += np.nan_to_num(np.sin(1e3 * X.code)) + 2 * (X.u == "p") * (X.v == 1)
    kinds = ["differences", "ratios", "products", "repeats", "pairs", "ranks"]
    model = linear_model(X, y, generated_features=kinds)
    names = set(model.preprocessor_.get_feature_names_out())
    assert {"a - c", "a / b", "b * c", "code_target0", "u & v_target0", "a_rank"} <= names
    odd = X[:5].assign(a=[0, 1, 1, -1e300, 1], b=[0, 0, -0.0, 1e-300, 1], code=77.0, u="new")
    assert_same_answers(model, pd.concat([X, odd]))
    assert_same_answers(model, X.astype({"code": "float32"}))
