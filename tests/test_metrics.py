import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import metrics as reference
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.multiclass import OneVsRestClassifier

from skmlp.metrics import (
    AveragePrecisionScorer,
    ErrorStatistics,
    average_precision,
    mean_average_precision,
)

TASKS = ["regression", "binary", "multiclass", "multilabel"]
CLASSES = {"binary": ["no", "yes"], "multiclass": ["ant", "bee", "cat"]}
VERSIONS = ["integral", "max_integral", "11_point"]
quick = settings(max_examples=12, deadline=None, derandomize=True)


def draw(task, seed=0, n=40):
    """Targets, predictions, and whole weights of which some are zero."""
    rng = np.random.default_rng(seed)
    weights = rng.integers(0, 4, n).astype(float)
    if task == "regression":
        return rng.normal(size=(n, 3)), rng.normal(size=(n, 3)), weights
    if task == "multilabel":
        return rng.integers(0, 2, (n, 3)), rng.random((n, 3)), weights
    return rng.choice(CLASSES[task], n), rng.dirichlet(np.ones(len(CLASSES[task])), n), weights


def measure(task, y, predicted, weights=None):
    if task == "regression":
        return ErrorStatistics.from_predictions(y, predicted, sample_weight=weights)
    return ErrorStatistics.from_probabilities(
        y, predicted, classes=CLASSES.get(task), sample_weight=weights
    )


def assert_same(actual, expected):
    assert actual.summary() == pytest.approx(expected.summary())
    for name, column in expected.per_output().items():
        assert actual.per_output()[name] == pytest.approx(column)


def test_regression_by_hand():
    y = pd.DataFrame({"a": [0.0, 0, 0], "b": [1.0, 1, 1]})
    stats = measure("regression", y, [[1, 1], [-2, 4], [99, 99]], [3, 1, 0])
    assert (stats.n_samples, stats.total_weight) == (2, 4)
    assert stats.summary() == pytest.approx({"mse": 2, "rmse": 2**0.5, "max_error": 3})
    assert stats.per_output() == {
        "output": ["a", "b"],
        "rmse": pytest.approx([1.75**0.5, 1.5]),
        "min_error": [1, 0],
        "max_error": [2, 3],
        "confidence": pytest.approx([1.75**-0.5, 1 / 1.5]),
    }


def test_a_tie_is_wrong_and_one_half_is_a_yes():
    probabilities = [[0.5, 0.5, 0], [0.4, 0.3, 0.3], [0.2, 0.3, 0.5], [0.7, 0.2, 0.1]]
    stats = measure("multiclass", ["ant", "ant", "cat", "bee"], probabilities)
    expected = {"accuracy": 0.5, "wrong": 2, "low_probability": 1, "label_wrong": 4}
    assert {name: stats.summary()[name] for name in expected} == expected
    assert stats.summary()["label_accuracy"] == pytest.approx(8 / 12)
    assert stats.summary()["log_loss"] == pytest.approx(-np.log(0.5 * 0.4 * 0.5 * 0.2) / 4)
    assert stats.per_output()["false_positives"] == [1, 1, 0]
    assert stats.per_output()["false_negatives"] == [1, 1, 0]


def test_multilabel_agrees_with_scikit_learn():
    y, p, w = draw("multilabel")
    stats = measure("multilabel", y, p, w)
    expected = reference.precision_recall_fscore_support(y, p >= 0.5, beta=0.5, sample_weight=w)
    columns = stats.per_output()
    assert_allclose(
        [columns[k] for k in ("precision", "recall", "confidence", "support")], expected
    )
    accuracy = 1 - reference.hamming_loss(y, p >= 0.5, sample_weight=w)
    assert stats.summary()["accuracy"] == pytest.approx(accuracy)
    losses = -np.log(np.where(y, p, 1 - p)).mean(axis=1)
    assert stats.summary()["log_loss"] == pytest.approx(np.average(losses, weights=w))


def test_binary_agrees_with_scikit_learn():
    y, p, w = draw("binary")
    stats = measure("binary", y, p, w)
    assert stats.outputs == ["yes"]
    decided = np.where(p[:, 1] >= 0.5, "yes", "no")
    assert_allclose(
        [stats.summary()[name] for name in ("accuracy", "log_loss", "mse")],
        [
            reference.accuracy_score(y, decided, sample_weight=w),
            reference.log_loss(y, p, sample_weight=w),
            reference.brier_score_loss(y == "yes", p[:, 1], sample_weight=w),
        ],
    )
    assert_same(ErrorStatistics.from_probabilities(y, p[:, 1], sample_weight=w), stats)


@pytest.mark.parametrize("task", TASKS)
@quick
@given(seed=st.integers(0, 999), cuts=st.lists(st.integers(0, 40), max_size=3))
def test_weighted_chunks_add_up_to_the_repeated_rows(task, seed, cuts):
    y, p, w = draw(task, seed)
    chunks = np.split(np.arange(40), sorted([1, *cuts]))
    merged = sum(measure(task, y[rows], p[rows], w[rows]) for rows in chunks)
    repeated = np.arange(40).repeat(w.astype(int))
    assert_same(merged, measure(task, y[repeated], p[repeated]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("task", TASKS)
def test_no_rows_give_nan_means(task):
    y, p, w = draw(task)
    stats = measure(task, y, p, 0 * w)
    assert np.isnan(stats.summary()["rmse"])
    assert "on 0 rows" in repr(stats)


@pytest.mark.parametrize(
    ("task", "container"),
    [
        ("multilabel", sparse.csr_array),
        ("multilabel", sparse.csr_matrix),
        ("multilabel", lambda y: pd.DataFrame(y).astype("boolean")),
        ("multilabel", np.ndarray.tolist),
        ("multiclass", lambda y: pd.Series(pd.Categorical(y, ["cat", "ant", "bee"]))),
        ("multiclass", pl.Series),
        ("binary", pd.DataFrame),
        ("regression", lambda y: pd.DataFrame(y).astype("Float64")),
    ],
)
def test_the_container_of_y_makes_no_difference(task, container):
    y, p, w = draw(task)
    assert_same(measure(task, container(y), p, pd.Series(w)), measure(task, y, p, w))


def test_from_estimator_follows_the_models_classes():
    y, X, _ = draw("multiclass")
    model = LogisticRegression().fit(X, y)
    rows = y != "ant"
    stats = ErrorStatistics.from_estimator(model, X[rows], y[rows])
    assert stats.outputs == CLASSES["multiclass"]
    assert stats.summary()["accuracy"] == pytest.approx(model.score(X[rows], y[rows]))
    line = LinearRegression().fit(X, X[:, 0])
    shifted = ErrorStatistics.from_estimator(line, X, X[:, 0] + 2)
    assert shifted.summary()["rmse"] == pytest.approx(2)


def test_printing_and_pickling():
    y = pd.DataFrame({"price": [0.0, 0.0], "two\nlines": [0.0, 0.0]})
    pickled = pickle.dumps(measure("regression", y, [[2000, 0.5], [2000, 0.5]], [1, 2]))
    assert b"skmlp.metrics._" not in pickled
    assert str(pickle.loads(pickled)).splitlines() == [
        "Regression errors on 2 rows of total weight 3",
        "",
        "mse        2,000,000",
        "rmse           1,414",
        "max_error      2,000",
        "",
        "output         rmse  min_error  max_error  confidence",
        "price         2,000      2,000      2,000      0.0005",
        "'two\\nlines'    0.5        0.5        0.5           2",
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: measure("regression", [1, 2], [1, np.nan]), "y_pred contains NaN"),
        (lambda: measure("regression", [1, 2], [[1, 2], [3, 4]]), "y_true has shape"),
        (lambda: measure("regression", [1], [1], [-1]), "sample_weight must not be negative"),
        (lambda: measure("regression", [1], [1], [1, 1]), "sample_weight has shape"),
        (lambda: measure("binary", ["maybe"], [0.5]), "not among.*maybe"),
        (lambda: measure("binary", ["no"], [1.5]), "between 0 and 1"),
        (lambda: measure("binary", ["no"], [0.5, 0.5]), "inconsistent numbers"),
        (lambda: measure("multilabel", [[0, 2]], [[0.5, 0.5]]), "only 0 and 1"),
        (lambda: measure("multilabel", [[0, 1]], [[0.5, 0.2, 0.3]]), "y_true has shape"),
        (lambda: ErrorStatistics.from_probabilities([0, 2], np.eye(3)[:2]), "Pass classes="),
        (lambda: sum(measure(task, *draw(task)) for task in TASKS), "Cannot add binary"),
        (lambda: average_precision([1], [1], version="voc"), "version must be one of"),
        (lambda: average_precision([1], [1], n_missed=-1), "n_missed"),
        (lambda: average_precision(["a"], [1]), "y_true must hold only 0 and 1"),
        (lambda: average_precision([1], [[0.2, 0.8]]), "use mean_average_precision"),
        (lambda: mean_average_precision(np.eye(3), np.eye(3), n_missed=[1, 2]), "n_missed"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("version", "expected"), [("integral", 29 / 48), ("max_integral", 5 / 8), ("11_point", 27 / 44)]
)
def test_average_precision_by_hand(version, expected):
    found = average_precision([1, 0, 1, 1], [4, 3, 2, 1], version=version, n_missed=1)
    assert found == pytest.approx(expected)


@pytest.mark.parametrize("hits", range(1, 11))
def test_a_recall_reaches_the_level_that_it_equals(hits):
    found = average_precision([1] * hits, range(hits), version="11_point", n_missed=10 - hits)
    assert found == pytest.approx((hits + 1) / 11)


@quick
@given(seed=st.integers(0, 999))
def test_the_integral_is_scikit_learns_also_with_ties(seed):
    y, p, w = draw("multilabel", seed)
    expected = reference.average_precision_score(y, p.round(1), sample_weight=w)
    assert mean_average_precision(y, p.round(1), sample_weight=w) == pytest.approx(expected)


@pytest.mark.parametrize("version", VERSIONS)
def test_weights_act_as_repeated_rows(version):
    y, p, w = draw("multiclass")
    rows = np.arange(40).repeat(w.astype(int))
    expected = mean_average_precision(y[rows], p[rows], version=version, n_missed=[0, 2, 5])
    found = mean_average_precision(y, p, version=version, n_missed=[0, 2, 5], sample_weight=w)
    assert found == pytest.approx(expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("version", VERSIONS)
def test_a_class_without_positives_is_left_out_and_one_never_retrieved_counts_zero(version):
    y, scores = [[1, 0], [0, 0]], [[0.9, 0.1], [0.2, 0.3]]
    assert mean_average_precision(y, scores, version=version) == 1
    assert mean_average_precision(y, scores, version=version, n_missed=[0, 3]) == 0.5
    assert average_precision([], [], version=version) == 0
    assert average_precision([0, 0], [1, 2], version=version, n_missed=2) == 0


@pytest.mark.parametrize("task", TASKS[1:])
def test_the_scorer_agrees_with_scikit_learn(task):
    if task == "multiclass":  # The oldest supported scorer fails on several string labels.
        pytest.importorskip("sklearn", minversion="1.7")
    y, X, _ = draw(task)
    model = OneVsRestClassifier(LogisticRegression())
    scorer = pickle.loads(pickle.dumps(AveragePrecisionScorer()))
    theirs = reference.make_scorer(
        reference.average_precision_score,
        response_method="predict_proba",
        **({"pos_label": "yes"} if task == "binary" else {}),
    )
    assert_allclose(
        cross_val_score(model, X, y, scoring=scorer, cv=2, error_score="raise"),
        cross_val_score(model, X, y, scoring=theirs, cv=2, error_score="raise"),
    )


def test_the_scorer_takes_its_version_and_routed_weights():
    y, X, w = draw("multiclass")
    train, test = next(KFold(2).split(X))
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = AveragePrecisionScorer("11_point").set_score_request(sample_weight=True)
        model = LogisticRegression().set_fit_request(sample_weight=False)
        search = GridSearchCV(model, {}, scoring=scorer, cv=[(train, test)], error_score="raise")
        search.fit(X, y, sample_weight=w)
    scores = model.fit(X[train], y[train]).predict_proba(X[test])
    expected = mean_average_precision(y[test], scores, version="11_point", sample_weight=w[test])
    assert search.best_score_ == pytest.approx(expected)
