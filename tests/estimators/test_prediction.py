import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from samples import QUICK, outputs_of, problem, raw_table
from scipy.special import expit, logit, softmax
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from skmlp import MLPClassifier, MLPRegressor, classic
from skmlp._model import predictor

pytestmark = pytest.mark.filterwarnings("ignore:Maximum iterations")


@pytest.mark.parametrize(
    "classes",
    [
        np.array([False, True]),
        np.array([-5, 2, 2**60 + 1]),
        np.array([1.0, 2.0, 7.0]),
        np.array(["a", "b", "é"]),
        np.array(["a", "b", "c"], dtype=object),
        np.array(["2020-01-01", "2021-01-01"], dtype="datetime64[D]"),
    ],
    ids=lambda classes: classes.dtype.name,
)
def test_labels_of_any_type_come_back(classes):
    X, y = problem("binary" if len(classes) == 2 else "multiclass")
    model = pickle.loads(pickle.dumps(MLPClassifier(**QUICK).fit(X, classes[y])))
    assert model.predict(X).dtype == classes.dtype
    assert np.array_equal(model.predict(X), classes[MLPClassifier(**QUICK).fit(X, y).predict(X)])


@pytest.mark.parametrize(
    "column",
    [
        lambda y: pd.Series(y, dtype="Int64"),
        lambda y: pd.Series(y, dtype=object),
        lambda y: pd.Series(pd.Categorical(y, categories=[2, 0, 1])),
        lambda y: pd.Series(y, index=np.arange(len(y))[::-1]),
        pl.Series,
        tuple,
    ],
)
def test_the_container_of_the_labels_does_not_matter(column):
    X, y = problem("multiclass")
    weights = np.arange(len(y)) % 5
    expected = MLPClassifier(**QUICK).fit(X, y, weights).predict(X)
    assert np.array_equal(MLPClassifier(**QUICK).fit(X, column(y), weights).predict(X), expected)


def test_sparse_multilabel_targets():
    X, y = problem("multilabel")
    dense, sparse = (MLPClassifier(**QUICK).fit(X, t) for t in (y, scipy.sparse.csr_array(y)))
    assert np.array_equal(sparse.predict(X).toarray(), dense.predict(X))
    assert np.array_equal(dense.predict(X), dense.predict_proba(X) > 0.5)


def test_a_single_class_is_certain():
    X, _ = problem("binary")
    model = MLPClassifier(**QUICK).fit(X, ["only"] * len(X))
    assert model.predict(X[:2]).tolist() == ["only"] * 2
    assert model.predict_proba(X[:2]).tolist() == [[1.0]] * 2


@pytest.mark.parametrize("shape", [(90,), (90, 1), (90, 3)])
def test_predict_has_the_shape_of_y(shape):
    X, y = problem("multioutput")
    y = y[:, : shape[-1]] if len(shape) == 2 else y[:, 0]
    mean, spread = MLPRegressor(**QUICK, n_members=2).fit(X, y).predict(X, return_std=True)
    assert mean.shape == spread.shape == shape
    assert mean.dtype == np.float64


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
@pytest.mark.parametrize("n_members", [1, 3])
def test_probabilities_and_decisions_agree(task, n_members):
    X, y = problem(task)
    model = MLPClassifier(**QUICK, n_members=n_members).fit(X, y)
    proba, decisions = model.predict_proba(X), model.decision_function(X)
    assert_allclose(proba, np.mean([m.predict_proba(X) for m in model.members_], axis=0))
    assert_allclose(model.predict_log_proba(X), np.log(proba), atol=1e-12)
    if task == "multiclass":
        assert_allclose(softmax(decisions, axis=1) if n_members == 1 else np.exp(decisions), proba)
    else:
        assert_allclose(decisions, logit(proba[:, 1] if task == "binary" else proba), atol=1e-7)


def test_log_probabilities_stay_finite():
    X, y = problem("binary")
    model = classic.MLPClassifier((), max_iter=0).fit(X, y)
    model.coefs_[0][:], model.intercepts_[0][:] = 0, 5000
    assert model.predict_log_proba(X[:1]).tolist() == [[-5000, 0]]


def test_members_take_raw_rows_and_disagree_by_the_std():
    X, y = raw_table()
    model = MLPRegressor(**QUICK, n_members=3).fit(X, y)
    each = [member.predict(X) for member in model.members_]
    assert_allclose(model.predict(X, return_std=True), [np.mean(each, 0), np.std(each, 0)])
    first = model.members_[0]
    assert first.coefs_[0] is model.coefs_[0]
    assert (first.n_members, first.loss_curve_) == (1, model.loss_curve_)
    with pytest.raises(ValueError, match="n_members > 1"):
        first.predict(X, return_std=True)


def test_hidden_features_are_the_layers_values():
    X, y = problem("binary")
    model = classic.MLPClassifier((6, 3), ["tanh", "logistic"], max_iter=2).fit(X, y)
    first = np.tanh(X @ model.coefs_[0] + model.intercepts_[0])
    assert_allclose(model.hidden_features(X, layer=0), first)
    assert_allclose(model.hidden_features(X), expit(first @ model.coefs_[1] + model.intercepts_[1]))
    with pytest.raises(ValueError, match="layer=2"):
        model.hidden_features(X, layer=2)


@pytest.mark.parametrize("frame", [lambda X: X, pl.from_pandas])
@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_a_rows_prediction_does_not_depend_on_the_others(kind, frame, engine, monkeypatch):
    X, y = raw_table()
    X, y = frame(X), np.digitize(y, np.linspace(-1, 3, 10))
    model = kind(**QUICK, n_members=2, engine=engine).fit(X, y)
    state, together = pickle.dumps(model), outputs_of(model, X)
    alone = np.concatenate([outputs_of(model, X[i : i + 1]) for i in range(20)])
    monkeypatch.setattr(predictor, "_CHUNK_VALUES", 1)
    tolerance = 0 if engine == "native" else 1e-12
    assert_allclose(alone, together[:20], rtol=tolerance)
    assert_allclose(outputs_of(model, X), together, rtol=tolerance)
    assert pickle.dumps(model) == state


def test_large_offsets_keep_their_digits():
    X, y = problem("regression")
    small = MLPRegressor(**QUICK).fit(X, y).predict(X)
    assert_allclose(
        MLPRegressor(**QUICK).fit(X + 1e9, y + 1e9).predict(X + 1e9) - 1e9, small, atol=1e-3
    )


def test_the_users_own_transformers():
    X, y = raw_table()
    columns = make_column_transformer((OneHotEncoder(), ["colour"]))
    logarithm = FunctionTransformer(np.log, np.exp)
    model = MLPRegressor(preprocessor=columns, target_transformer=logarithm, random_state=0)
    model.set_params(preprocessor__onehotencoder__drop="first", max_iter=20).fit(X, np.exp(y))
    assert model.preprocessor_ is not columns
    assert model.coefs_[0].shape[0] == 2
    red = (X["colour"] == "red").to_numpy()
    assert np.log(model.predict(X)[red]).mean() == pytest.approx(y[red].mean(), abs=0.3)


@pytest.mark.parametrize("column", [list, pd.Series, np.array])
def test_a_transformer_of_plain_texts(column):
    texts, labels = column(["a good film", "a bad film"] * 30), [1, 0] * 30
    model = MLPClassifier(preprocessor=TfidfVectorizer(), n_members=2, random_state=0)
    model.fit(texts, labels, np.arange(60), X_val=texts[:4], y_val=labels[:4])
    assert model.predict(column(["A bad film!", "a film, good"])).tolist() == [0, 1]


def test_minmax_stretches_columns_to_plus_and_minus_one():
    X, y = problem("regression")
    scaled = MLPRegressor(**QUICK, preprocessor="minmax").fit(X, y).preprocessor_.transform(X)
    assert_allclose([scaled.min(axis=0), scaled.max(axis=0)], [[-1] * 5, [1] * 5], atol=1e-6)
