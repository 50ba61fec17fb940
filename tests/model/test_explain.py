"""explain and feature_importances_, against Shapley's formula and hand-worked values."""

import math
import pickle
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from samples import QUICK, problem, raw_table
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, PolynomialFeatures

from skmlp import EvolvedRegressor, MLPClassifier, MLPRegressor
from skmlp.losses import Quantile

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]

ONE = QUICK | {"n_members": 1}
TRAINED = {"n_members": 1, "random_state": 0}
LINEAR = {"preset": "classic", "hidden_layer_sizes": (), "max_iter": 1, "random_state": 0}


def answers(model, X):
    return model.decision_function(X) if hasattr(model, "classes_") else model.predict(X)


def adds_up(model, X, **arguments):
    found = model.explain(X, **arguments)
    assert_allclose(found.base_values + found.values.sum(axis=1), answers(model, X), atol=1e-9)
    return found


def shapley(model, row, background):
    """By the definition, on whole data frames."""
    names, worth = list(row.columns), {}
    for size in range(len(names) + 1):
        for taken in combinations(names, size):
            own = row.iloc[[0] * len(background)].set_axis(background.index)
            mixed = background.assign(**{name: own[name] for name in taken})
            worth[frozenset(taken)] = answers(model, mixed).mean(axis=0)
    return np.array(
        [
            sum(
                (worth[taken | {name}] - value) / math.comb(len(names) - 1, len(taken))
                for taken, value in worth.items()
                if name not in taken
            )
            / len(names)
            for name in names
        ]
    )


def table_of_every_kind(n_rows=500):
    rng = np.random.default_rng(0)
    X, y = raw_table(n_rows)
    liked, shop = rng.random(n_rows) < 0.5, rng.integers(80, size=n_rows)
    words = [f"word{k}" for k in range(200)]
    X["review"] = [
        f"the {' '.join(rng.choice(words, 9))} was {'fine' if good else 'awful'} secret{row}"
        for row, good in enumerate(liked)
    ]
    X["tags"] = [list(rng.choice(list("abcdef"), 2)) for _ in y]
    X["shop"] = [f"shop{k}" for k in shop]
    X["vector"] = list(rng.normal(size=(n_rows, 3)))
    X["paid"] = (X["day"] + pd.to_timedelta(rng.integers(30, size=n_rows), "D")).dt.tz_localize(
        "UTC"
    )
    X["wait"], X["constant"] = pd.to_timedelta(rng.random(n_rows), "h"), 1.0
    return X, y + 2 * liked + shop % 2 + np.stack(X["vector"])[:, 0]


@pytest.fixture(scope="module")
def every_kind():
    X, y = table_of_every_kind()
    return MLPRegressor(**TRAINED, hidden_layer_sizes=(16,), max_iter=40).fit(X, y), X


@pytest.mark.parametrize(
    "task", ["binary", "multiclass", "multilabel", "regression", "multioutput"]
)
def test_values_add_up_through_candidates_and_calibration(task, engine):
    X, y = problem(task)
    kind = MLPRegressor if y.dtype == float else MLPClassifier
    candidates = [{}, {"preprocessor": "standard"}, {"generated_features": "products"}]
    model = kind(**QUICK, n_members=2, candidates=candidates, calibration=True, engine=engine)
    found = adds_up(model.fit(X, y), X[:3])
    outputs = () if task in ("binary", "regression") else (3,)
    assert (found.values.shape, found.base_values.shape) == ((3, 5, *outputs), (3, *outputs))
    assert found.feature_names == ["x0", "x1", "x2", "x3", "x4"]
    assert_array_equal(found.data, X[:3])
    assert model.feature_importances_.min() >= 0
    assert model.feature_importances_.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    "model",
    [
        MLPRegressor(**ONE, loss="poisson", offset_feature=1, monotonic_cst=[1, 0, 0, 0, 0]),
        MLPRegressor(**ONE, loss=Quantile([0.1, 0.5, 0.9])),
        EvolvedRegressor(max_iter=2, random_state=0),
    ],
    ids=["constrained", "quantiles", "evolved"],
)
def test_other_models_match_the_definition(model):
    X, y = problem("positive")
    X = pd.DataFrame(X, columns=list("abcde"))
    found = adds_up(model.fit(X, y), X[:1], background=X[1:60])
    expected = shapley(model, X[:1], X[1:60])
    assert_allclose(found.values[0], expected, atol=0.05 * np.abs(expected).max())


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_a_linear_model_gives_weight_times_distance(form):
    X, y = problem("regression", 600)
    X = (X + 0.3) * (np.abs(X) > 0.5)
    model = MLPRegressor(**LINEAR).fit(form(X), y)
    model.coefs_[0][:, 0] = weights = np.array([3.0, -2, 1, 0, 0.5])
    found = adds_up(model, form(X[:4]), background=form(X[10:17]))
    assert_allclose(found.values, (X[:4] - X[10:17].mean(axis=0)) * weights, atol=1e-5)
    assert_allclose(adds_up(model, form(X[:4])).values, (X[:4] - X.mean(0)) * weights, atol=0.15)
    variances = X.var(axis=0) * weights**2
    assert_allclose(model.feature_importances_, variances / variances.sum(), atol=0.02)
    assert model.feature_importances_[3] == 0


def test_two_columns_are_exact_through_generated_ones():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.uniform(1, 3, 400), "b": rng.uniform(-3, 3, 400)})
    model = MLPRegressor(**QUICK, n_members=2, generated_features="products").fit(X, X.a * X.b)
    assert len(model.preprocessor_.get_feature_names_out()) == 3
    assert_allclose(
        model.explain(X[:1], background=X[1:6]).values[0], shapley(model, X[:1], X[1:6])
    )


def test_two_categories_are_exact_through_their_cross():
    codes = np.random.default_rng(0).integers(6, size=(900, 2))
    X = pd.DataFrame(codes, columns=["a", "b"]).astype("category")
    y = np.random.default_rng(1).normal(size=(6, 6))[*codes.T]
    model = MLPRegressor(**ONE, generated_features="pairs").fit(X, y)
    assert len(model.preprocessor_.get_feature_names_out()) > 12
    assert_allclose(
        model.explain(X[:1], background=X[1:6]).values[0], shapley(model, X[:1], X[1:6])
    )


def test_the_summary_stands_in_for_the_training_rows():
    X, y = raw_table(400)
    model = MLPClassifier(**TRAINED).fit(X, y + (X["open"] & (X["size"] > 50)) > 1)
    rows = pd.concat([X[:4], X[X["size"].isna()][:1]])
    expected = np.array([shapley(model, rows[k : k + 1], X) for k in range(5)])
    found = adds_up(model, rows).values
    assert np.corrcoef(found.ravel(), expected.ravel())[0, 1] > 0.98


def test_the_summary_keeps_correlations_shares_and_weights():
    rng = np.random.default_rng(0)
    a, heavy = rng.normal(size=2000), np.arange(2000) % 2
    X = pd.DataFrame(
        {"a": a, "b": rng.normal(size=2000) / 3 - a, "kind": np.where(heavy, "p", "q")}
    )
    rows = MLPRegressor(**ONE).fit(X, a, 1 + 2 * heavy)._predictor.background.rows(128)
    assert np.corrcoef(rows[:, :2].astype(float).T)[0, 1] == pytest.approx(-0.95, abs=0.04)
    assert np.mean(rows[:, 2] == "p") == pytest.approx(0.75, abs=0.04)


@pytest.mark.parametrize("name", ["review", "tags", "shop", "vector", "day", "paid", "wait"])
def test_a_column_of_any_kind_gets_its_own_change(every_kind, name):
    model, X = every_kind
    other = X[:1].assign(**{name: X[name].iloc[[7]].set_axis([0])}, size=70.0)
    found = adds_up(model, X[:1], background=other).values[0]
    expected = shapley_of_two(model, X[:1], other, name)
    assert expected != 0
    assert found[X.columns.get_loc(name)] == pytest.approx(expected, abs=1e-6)
    assert np.count_nonzero(found) == 2


def shapley_of_two(model, row, other, name):
    mixed = other, other.assign(**{name: row[name]}), row.assign(**{name: other[name]}), row
    neither, only, without, both = (model.predict(table)[0] for table in mixed)
    return (only - neither + both - without) / 2


def test_importances_of_every_kind(every_kind):
    model, X = every_kind
    shares = pd.Series(model.feature_importances_, X.columns)
    assert {*shares.nlargest(5).index} == {"size", "colour", "review", "shop", "vector"}
    assert shares["constant"] == 0
    found = adds_up(model, X[:20])
    fine = X["review"][:20].str.contains("fine")
    assert_array_equal(found.values[:, 4] > 0, fine)
    assert found.feature_names == list(X.columns)


def test_the_model_keeps_no_rows_and_does_not_change_on_use(every_kind):
    model, X = every_kind
    saved, names = pickle.dumps(model), list(vars(model))
    summary = pickle.dumps(model._predictor.background)
    assert b"secret" not in saved
    assert not any(value.tobytes() in summary for value in X["size"].dropna().to_numpy()[:50])
    assert not any(vector[0].tobytes() in summary for vector in X["vector"])
    values, shares = model.explain(X[:2]).values, model.feature_importances_
    assert (pickle.dumps(model), list(vars(model))) == (saved, names)
    for other in pickle.loads(saved), model.compact():
        assert_array_equal(other.explain(X[:2]).values, values)
        assert_array_equal(other.feature_importances_, shares)


@settings(max_examples=5)
@given(rows=st.lists(st.integers(0, 499), min_size=2, max_size=6))
def test_a_row_does_not_depend_on_the_others(every_kind, rows):
    model, X = every_kind
    together, alone = model.explain(X.iloc[rows]), model.explain(X.iloc[rows[-1:]])
    assert_array_equal(together.values[-1:], alone.values)
    assert_array_equal(together.base_values[-1:], alone.base_values)


def test_many_rows_and_other_containers():
    pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    X, y = raw_table(300)
    model = MLPRegressor(**ONE).fit(X, y)
    found = adds_up(model, X)
    for table in pl.from_pandas(X[-2:]), pa.Table.from_pandas(X[-2:]), X[-2:].to_dict("records"):
        other = model.explain(table)
        assert_array_equal(other.values, found.values[-2:])
        assert other.data.tolist() == found.data[-2:].tolist()


def test_selectors_find_the_columns_that_matter():
    X = np.random.default_rng(0).normal(size=(600, 8))
    y = X[:, 1] + X[:, 4] * X[:, 6]
    selector = SelectFromModel(MLPRegressor(**TRAINED)).fit(X, y)
    assert selector.get_support(indices=True).tolist() == [1, 4, 6]
    assert np.delete(selector.estimator_.feature_importances_, [1, 4, 6]).max() < 0.01
    ranked = RFE(MLPRegressor(**TRAINED), n_features_to_select=3, step=5).fit(X, y)
    assert ranked.get_support(indices=True).tolist() == [1, 4, 6]


@pytest.mark.parametrize("preprocessor", ["auto", MaxAbsScaler()])
def test_wide_sparse_rows(preprocessor):
    rng = np.random.default_rng(0)
    signal = (rng.random((400, 1)) < 0.3).astype(float)
    X = scipy.sparse.hstack([scipy.sparse.random(400, 5000, 0.002, random_state=rng), signal])
    X = X.tocsr()
    model = MLPRegressor(**ONE, preprocessor=preprocessor).fit(X, signal[:, 0])
    assert model.feature_importances_.argmax() == 5000
    assert np.count_nonzero(adds_up(model, X[:1]).values) <= X[0].nnz + 1


def test_a_users_preprocessor_gets_whole_tables():
    X, y = raw_table()
    steps = (SimpleImputer(), ["size"]), (OneHotEncoder(), ["colour", "open"])
    model = MLPRegressor(**ONE, preprocessor=make_column_transformer(*steps)).fit(X, y)
    expected = shapley(model, X[:1], X[1:20])
    assert_allclose(model.explain(X[:1], background=X[1:20]).values[0], expected, atol=0.02)
    assert not adds_up(model, X[:3]).values[:, 3].any()
    assert (model.feature_importances_ > 0).tolist() == [True, True, True, False]
    X, y = problem("regression")
    adds_up(MLPRegressor(**ONE, preprocessor=PolynomialFeatures()).fit(X, y), X[:2])


def test_what_only_a_users_preprocessor_can_read_is_refused_by_name():
    X, y = table_of_every_kind(60)
    reader = make_column_transformer((TfidfVectorizer(), "review"))
    model = MLPRegressor(**ONE, preprocessor=reader).fit(X := X[["size", "review"]], y)
    assert not hasattr(model, "feature_importances_")
    with pytest.raises(ValueError, match="ColumnTransformer can read them.*background=rows"):
        model.explain(X)
    assert adds_up(model, X[:2], background=X[2:5]).values[:, 1].all()
    model.set_params(preprocessor=TfidfVectorizer()).fit(list(X["review"]), y)
    with pytest.raises(ValueError, match="TfidfVectorizer was not given a table"):
        model.explain(["fine"])


def test_a_model_of_the_first_format_needs_a_background():
    folder = Path(__file__).parents[1] / "deploy" / "fixtures" / "format_1"
    model = pickle.loads((folder / "classic_classifier.pickle").read_bytes())
    X = np.random.default_rng(0).normal(size=(9, model.n_features_in_))
    with pytest.raises(AttributeError, match="saved by skmlp 0.1"):
        _ = model.feature_importances_
    with pytest.raises(ValueError, match="background=rows"):
        model.explain(X)
    adds_up(model, X[:2], background=X)


def test_a_stream_renews_its_summary():
    X, y = problem("regression", 400)
    model = MLPRegressor(hidden_layer_sizes=(8,), random_state=0).partial_fit(X[:2], y[:2])
    with pytest.raises(ValueError, match="too few rows at a time"):
        model.explain(X)
    model.partial_fit(X[:50] * [0, 1, 1, 1, 1], y[:50])
    assert model.feature_importances_[0] == 0
    assert model.partial_fit(X[50:], y[50:]).feature_importances_[0] > 0


def test_bad_calls():
    X, y = problem("regression")
    with pytest.raises(NotFittedError):
        MLPRegressor().explain(X)
    model = MLPRegressor(**ONE).fit(X, y)
    for own, background in (X[:, :3], None), (X, X[:, :3]):
        with pytest.raises(ValueError, match="expecting 5 features"):
            model.explain(own, background=background)
    for own, background in (X[:0], None), (X, X[:0]):
        with pytest.raises(ValueError, match="0 sample"):
            model.explain(own, background=background)


def test_to_shap():
    shap = pytest.importorskip("shap")
    X, y = raw_table()
    found = MLPClassifier(**ONE).fit(X, pd.qcut(y, 3, ["low", "mid", "top"])).explain(X[:3])
    theirs = found.to_shap()
    assert isinstance(theirs, shap.Explanation)
    assert_array_equal(theirs[:, "colour", "top"].values, found.values[:, 1, 2])
