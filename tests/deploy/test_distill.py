"""One network that imitates a blend, and keeps all that the blend could do."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import OneHotEncoder

from deploy.make_fixtures import FIXTURES, read_tasks
from skmlp import MLPClassifier, MLPRegressor
from skmlp._params.defaults import student
from skmlp.losses import Quantile, QuantileMean

BLEND = {"n_members": 2, "hidden_layer_sizes": (16,), "max_iter": 15, "random_state": 0}

pytestmark = [
    pytest.mark.filterwarnings("error"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]


@pytest.fixture(autouse=True)
def short_lessons(monkeypatch):
    monkeypatch.setattr(student, "_FEWEST_ROWS", 3000)
    monkeypatch.setattr(student, "_MOST_ROWS", 3000)
    monkeypatch.setattr(student, "_SAMPLES", 45_000)


def table(n_rows=400, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["a", "b", "c"])
    X["kind"] = rng.choice(["red", "green", "blue"], n_rows)
    signal = X["a"] + np.sin(X["b"]) + (X["kind"] == "red")
    X.loc[::13, "c"] = np.nan
    return X, signal.to_numpy() + 0.3 * rng.normal(size=n_rows)


def assert_imitates(found, expected, tolerance=0.1):
    """The difference is small beside the spread of the blend's predictions."""
    assert found.shape == expected.shape
    assert np.sqrt(np.mean((found - expected) ** 2)) < tolerance * expected.std(axis=0).mean()


@pytest.fixture(scope="module")
def blend():
    X, y = table()
    candidates = [{}, {"loss": QuantileMean(), "generated_features": "differences"}]
    return MLPRegressor(**BLEND, candidates=candidates).fit(X, y)


def test_it_is_one_small_network_that_leaves_the_blend_alone(blend):
    X, new = table()[0], table(seed=1)[0]
    before = pickle.dumps(blend)
    small = blend.distill(X)
    assert type(small) is MLPRegressor and len(small.members_) == 1
    assert pickle.dumps(blend) == before
    assert_imitates(small.predict(new), blend.predict(new))
    assert not hasattr(small, "oob_prediction_") and not small.history_["epoch"]
    assert_array_equal(pickle.loads(pickle.dumps(small)).predict(new), small.predict(new))


def test_intervals_and_explanations_carry_over(blend):
    new, y = table(2000, seed=1)
    small = blend.distill(table()[0])
    (low, high), own = small.predict_interval(new, 0.8).T, blend.predict_interval(new, 0.8)
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(0.8, abs=0.06)
    assert np.mean(high - low) == pytest.approx(np.diff(own).mean(), rel=0.1)
    found = small.explain(new[:5])
    assert_allclose(found.values.sum(axis=1) + found.base_values, small.predict(new[:5]), atol=1e-5)


def test_threads_and_containers_do_not_change_it(blend):
    X = table()[0]
    expected = blend.compact().set_params(n_threads=1).distill(X).predict(X)
    records = X.to_dict("records")
    assert_array_equal(
        blend.compact().set_params(n_threads=2).distill(records).predict(X), expected
    )


def test_it_can_be_trained_further_and_cloned(blend):
    X, y = table()
    small = blend.distill(X)
    assert small.partial_fit(X, y).score(X, y) > 0.8
    assert small.set_params(warm_start=True, max_iter=3).fit(X, y).score(X, y) > 0.8
    assert len(clone(small).fit(X, y).members_) == 1


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_a_classifier_learns_the_probabilities_and_not_just_the_labels(task):
    (X, y), new = table(), table(seed=1)[0]
    y = y + np.random.default_rng(0).normal(size=len(y))
    labels = {
        "binary": y > 1,
        "multiclass": np.digitize(y, [0, 1]),
        "multilabel": y[:, None] > [0, 1],
    }
    model = MLPClassifier(**BLEND).fit(X, labels[task])
    small = model.distill(X)
    assert_imitates(small.predict_proba(new), model.predict_proba(new))
    assert_array_equal(small.classes_, model.classes_)
    if task != "multilabel":
        assert np.mean(small.predict_set(new) == model.predict_set(new)) > 0.95


def test_quantiles_of_several_targets():
    (X, y), new = table(), table(seed=1)[0]
    model = MLPRegressor(**BLEND, loss=Quantile([0.1, 0.5, 0.9])).fit(X, np.c_[y, 5 - 2 * y])
    assert_imitates(model.distill(X).predict_quantiles(new), model.predict_quantiles(new))


def test_constraints_and_offsets_hold_exactly():
    X, y = table()
    X["exposure"] = np.random.default_rng(0).normal(size=len(X))
    counts = np.random.default_rng(1).poisson(np.exp(0.5 * y + X["exposure"]))
    options = {"loss": "poisson", "monotonic_cst": {"b": 1}, "offset_feature": "exposure"}
    model = MLPRegressor(**BLEND, **options).fit(X, counts)
    small = model.distill(X)
    assert_imitates(np.log(small.predict(X)), np.log(model.predict(X)))
    assert_allclose(
        small.predict(X.assign(exposure=X["exposure"] + 1)), np.e * small.predict(X), 1e-5
    )
    curves = np.array([small.predict(X[:20].assign(b=b)) for b in np.linspace(-4, 4, 33)])
    assert (np.diff(curves, axis=0) >= 0).all()


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_it_follows_the_blend_into_the_future(zone):
    days = pd.Series(pd.date_range("2020-01-01", periods=700, tz=zone))
    X = pd.DataFrame({"day": days})
    y = (
        np.arange(700) / 100
        + (days.dt.day_of_week > 4)
        + np.random.default_rng(0).normal(0, 0.1, 700)
    )
    model = MLPRegressor(**BLEND, time_feature="day").fit(X[:500], y[:500])
    assert_imitates(model.distill(X[:500]).predict(X[500:]), model.predict(X[500:]), 0.15)


def words_and_ids(n_rows, seed):
    rng, effects = np.random.default_rng(seed), np.random.default_rng(9).normal(size=(3, 100))
    words, (users, items) = rng.integers(100, size=(n_rows, 8)), rng.integers(100, size=(2, n_rows))
    names = np.array([f"{a}{b}word" for a in "abcdefghij" for b in "klmnopqrst"])
    X = pd.DataFrame({"text": [" ".join(names[row]) for row in words]})
    X["user"], X["item"] = ([f"{k}{n}" for n in ids] for k, ids in (("u", users), ("i", items)))
    return X, effects[0, words].sum(axis=1) / 3 + effects[1, users] + effects[2, items]


def test_words_and_even_ids_that_x_lacks_are_still_known():
    (X, y), new = words_and_ids(1000, seed=0), words_and_ids(300, seed=1)[0]
    model = MLPRegressor(**BLEND, text_features=["text"]).fit(X, y)
    assert_imitates(model.distill(X[X["user"] < "u5"]).predict(new), model.predict(new), 0.15)


@pytest.mark.slow
def test_onnx():
    from deploy.runtime import assert_same_answers

    X, y = words_and_ids(1000, seed=0)
    X = X.drop(columns="text").join(table(1000)[0])
    assert_same_answers(MLPRegressor(**BLEND).fit(X, y).distill(X), X[:20])


def test_a_sparse_bag_of_words():
    X = scipy.sparse.random(900, 600, 0.03, "csr", random_state=0)
    y = X @ np.random.default_rng(0).normal(size=600) > 0
    model = MLPClassifier(n_members=3, random_state=0).fit(X[:700], y[:700])
    small = model.distill(X[:700])
    assert_imitates(small.predict_proba(X[700:]), model.predict_proba(X[700:]), 0.15)
    assert len(pickle.dumps(small)) < 0.6 * len(pickle.dumps(model.compact()))


@pytest.mark.parametrize("inside", [True, False])
def test_one_hot_columns_from_a_transformer_of_the_users(inside):
    (X, y), new = table(), table(seed=1)[0].fillna(0)
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    X = X.fillna(0)
    if not inside:
        X, new = map(scipy.sparse.csr_matrix, (encoder.fit_transform(X), encoder.transform(new)))
    model = MLPRegressor(**BLEND, preprocessor=encoder if inside else "auto").fit(X, y)
    assert_imitates(model.distill(X).predict(new), model.predict(new))


def test_the_classic_preset_with_large_targets_on_numpy():
    X, y = table()
    X = X[["a", "b"]].to_numpy()
    options = {"preset": "classic", "solver": "lbfgs", "engine": "numpy"}
    model = MLPRegressor(**BLEND, **options).fit(X, 1000 * y + 5000)
    assert_imitates(model.distill(X).predict(X), model.predict(X))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["format_1/mixed_regressor", "format_2/columns"])
def test_a_blend_of_an_earlier_release(name):
    path = FIXTURES / f"{name}.pickle"
    model, (X, _) = pickle.loads(path.read_bytes()), read_tasks(path.parent)[path.stem]
    assert len(model.members_) > 1
    assert_imitates(model.distill(X).predict(X), model.predict(X), 0.15)


def test_a_single_network_is_only_made_compact():
    X, y = table()
    model = MLPRegressor(**BLEND | {"n_members": 1}).fit(X, y)
    assert_array_equal(model.distill(X).predict(X), model.predict(X))


def test_bad_input(blend):
    X = table()[0]
    with pytest.raises(NotFittedError):
        MLPRegressor().distill(X)
    with pytest.raises(ValueError, match="kind"):
        blend.distill(X.drop(columns="kind"))
    with pytest.raises(ValueError, match="0 sample"):
        blend.distill(X[:0])
    assert np.isfinite(blend.distill(X[:1]).predict(X)).all()
