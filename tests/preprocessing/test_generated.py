"""Generated columns: what the search finds, what they compute, and how they are shared."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from preprocessing.as_estimators import Folds
from skmlp._data.shared_encoding import SharedEncoding
from skmlp.preprocessing import AffineScaler, TabularPreprocessor
from skmlp.preprocessing._fold_encoding.feature_search import KINDS

N = 1500
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.lognormal(size=(N, 3)), columns=["a", "b", "c"])
X["close"] = X.a + rng.normal(0, 0.01, N)
X["code"] = rng.integers(60, size=N) / 10
for name in "uvw":
    X[name] = rng.choice(list("pqrs"), N)
X.loc[::17, ["b", "code", "u"]] = None
NOISE = rng.normal(0, 0.3, N)


def lottery(*columns):
    """A target with a random mean for each combination of levels."""
    cells = X.groupby(list(columns), dropna=False).ngroup()
    return np.random.default_rng(1).normal(size=N)[cells]


PLANTED = {
    "differences": ("a - close", np.sign(X.a - X.close)),
    "ratios": ("b / c", np.cos(2 * np.log(X.b / X.c)).fillna(0)),
    "products": ("b * c", np.cos(2 * np.log(X.b * X.c)).fillna(0)),
    "repeats": ("code_frequency", lottery("code")),
    "pairs": ("u & v_frequency", lottery("u", "v")),
    "triples": ("u & v & w_frequency", lottery("u", "v", "w")),
}
Y = np.asarray(sum(signal for _, signal in PLANTED.values()))
N_BASE = TabularPreprocessor().fit_transform(X, Y).shape[1]
TARGETS = {
    "regression": lambda y: y * 1e200,
    "binary": lambda y: np.where(y > np.median(y), "high", "low"),
    "multiclass": lambda y: np.digitize(y, np.quantile(y, np.arange(1, 6) / 6)),
    "outputs": lambda y: np.column_stack([NOISE[::-1], np.ones(N), y]),
    "labels": lambda y: np.column_stack([NOISE > 0, y > np.median(y)]),
}


def generated(preprocessor):
    return preprocessor.get_feature_names_out()[N_BASE:].tolist()


@pytest.fixture(scope="module")
def fitted():
    return TabularPreprocessor(generated_features=KINDS).fit(X, Y)


@pytest.mark.parametrize("task", TARGETS)
@pytest.mark.parametrize("kind", PLANTED)
def test_a_planted_column_is_found_first(kind, task):
    name, signal = PLANTED[kind]
    y = TARGETS[task](np.asarray(signal) + NOISE)
    assert generated(TabularPreprocessor(generated_features=kind).fit(X, y))[0] == name


def test_an_additive_target_gets_next_to_nothing():
    y = np.log(X.c) + (X.v == "p") + NOISE
    assert len(generated(TabularPreprocessor(generated_features=[*PLANTED]).fit(X, y))) <= 2


def test_weights_say_which_rows_choose():
    first = np.arange(N) < N // 2
    y = np.where(first, PLANTED["pairs"][1], lottery("v", "w")) + NOISE
    for weights, name in (first * 1.0, "u & v"), (1e-9 + ~first * 1e3, "v & w"):
        found = TabularPreprocessor(generated_features="pairs").fit(X, y, weights)
        assert generated(found) == [f"{name}_frequency", f"{name}_target0"]


def test_the_close_pair_is_found_in_a_wide_table():
    wide = np.random.default_rng(0).normal(size=(400, 300))
    wide[:, 250] = wide[:, 7] + 0.01 * wide[:, 250]
    found = TabularPreprocessor(generated_features="differences").fit(
        wide, wide[:, 7] > wide[:, 250]
    )
    assert found.get_feature_names_out()[300] in ("x7 - x250", "x250 - x7")


def test_the_values_are_those_of_the_names(fitted):
    output = pd.DataFrame(fitted.transform(X), columns=fitted.get_feature_names_out())
    assert_array_equal(output.iloc[:, :N_BASE], TabularPreprocessor().fit(X, Y).transform(X))
    for name in "a - close", "b / c", "b * c":
        alone = TabularPreprocessor().fit_transform(X.eval(name).to_frame("x"))
        assert_allclose(output[name], alone[:, 0], atol=1e-12)
    assert_allclose(output["b_rank"], 3 * X.b.rank(pct=True).fillna(0.5) - 1.5, atol=0.04)
    cells = pd.Series(Y).groupby(X.code.fillna(-1))
    assert np.corrcoef(output["code_target0"], cells.transform("mean"))[0, 1] > 0.995
    assert np.corrcoef(output["code_frequency"], np.log1p(cells.transform("size")))[0, 1] > 0.99999


def test_rows_are_independent_and_odd_ones_stay_finite(fitted):
    rows = X[:8].assign(c=[0, -0.0, 1e-320, 1e308, -1e308, 0, 1, np.nan], b=[1] * 5 + [0] * 3)
    rows = rows.assign(code=[99, *X.code[1:8]], v=["new", *X.v[1:8]])
    output = fitted.transform(rows)
    assert np.abs(output).max() <= 5
    assert_array_equal(output, np.vstack([fitted.transform(rows[i : i + 1]) for i in range(8)]))
    names = fitted.get_feature_names_out().tolist()
    assert_allclose(output[:2, names.index("b / c")], 3)
    assert output[0, names.index("code_target0")] == output[0, names.index("code_frequency")] == 0


def test_a_repeated_number_is_one_level_in_either_precision(fitted):
    column = fitted.get_feature_names_out().tolist().index("code_target0")
    single = fitted.transform(X.astype({"code": "float32"}))
    assert_array_equal(single[:, column], fitted.transform(X)[:, column])


@pytest.mark.parametrize("column", range(4))
def test_the_derivative_matches_finite_differences(fitted, column):
    rows = X[1:16].assign(**(X.iloc[1:16, :4] * 1.001))  # A training row may lie on a knot.
    step = 1e-7 * (X.columns == X.columns[column])[:4]
    outputs, sources, slopes = fitted._derivative(rows)
    moved = [rows.assign(**(rows.iloc[:, :4] + sign * step)) for sign in (1, -1)]
    expected = (fitted.transform(moved[0]) - fitted.transform(moved[1])) / 2e-7
    found = np.zeros_like(expected)
    found[:, outputs[sources == column]] = slopes[:, sources == column]
    assert found[:, N_BASE:].any()
    assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


def test_an_output_uses_all_its_columns(fitted):
    output = fitted.get_feature_names_out().tolist().index("b / c")
    assert X.columns[fitted.table_encoder_.used_columns([output])].tolist() == ["b", "c"]


@pytest.mark.parametrize(
    ("value", "data", "y", "message"),
    [
        ("powers", X, Y, "'generated_features' parameter"),
        (["pairs", 3], X, Y, "'generated_features' parameter"),
        (True, X, Y, "'generated_features' parameter"),
        ("pairs", X, None, "generated_features requires y"),
    ],
)
def test_refusals(value, data, y, message):
    with pytest.raises(ValueError, match=message):
        TabularPreprocessor(generated_features=value).fit(data, y)


@pytest.mark.parametrize("columns", [["u"], ["a"], ["a", "c"], ["u", "v"]])
@pytest.mark.parametrize("n_rows", [1, 2, 40])
def test_tables_with_nothing_to_find(columns, n_rows):
    data = X[columns][:n_rows]
    for y in np.zeros(n_rows), NOISE[:n_rows]:
        output = TabularPreprocessor(generated_features=[*PLANTED]).fit_transform(data, y)
        assert_array_equal(output, TabularPreprocessor().fit_transform(data, y))


@pytest.fixture(scope="module")
def family():
    folds = Folds(TabularPreprocessor().fit(X, Y), X, Y)
    kinds = None, KINDS, "pairs", ["ratios", "differences"]
    return [folds.fit(np.flatnonzero(np.arange(N) % 3 != k), g) for g in kinds for k in range(3)]


def test_shared_preprocessors_encode_once_and_give_the_same(family):
    shared = SharedEncoding.of(family)
    assert len(shared.pools) == 1
    pooled = shared.transform(X, [np.dtype(float)] * len(family))
    inputs = map(shared.select, range(len(family)), pooled)
    for before, after, matrix in zip(family, shared.preprocessors(), inputs, strict=True):
        assert_array_equal(matrix, before.transform(X))
        assert_array_equal(pickle.loads(pickle.dumps(after)).transform(X), before.transform(X))
        assert after.get_params() == before.get_params()


def test_shared_preprocessors_hold_each_part_once(family, fitted):
    assert len(pickle.dumps(SharedEncoding.of(family).pools)) < 1.5 * len(pickle.dumps(fitted))
    others = [None, AffineScaler(), family[0], TabularPreprocessor(clip=1).fit(X)]
    assert SharedEncoding.of(others).preprocessors() == others


def test_a_ratio_is_found_beside_integer_codes():
    rng = np.random.default_rng(0)
    table = X[["a", "c"]].assign(shop=rng.integers(60, size=N))
    y = np.log(table.a / table.c) ** 2 / 4 + rng.normal(size=60)[table.shop] + NOISE
    reader = TabularPreprocessor(generated_features=list(KINDS))
    names = reader.fit(table, y).get_feature_names_out().tolist()
    assert {"shop", "shop_frequency"} <= set(names)  # It is both a number and a category.
    assert {"a / c", "c / a"} & set(names)
