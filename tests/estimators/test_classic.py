"""The classic preset is scikit-learn's model."""

import inspect
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.neural_network
from numpy.testing import assert_allclose
from samples import initialised, outputs_of, problem, weights_of
from sklearn.exceptions import ConvergenceWarning, DataConversionWarning

from skmlp import classic

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def twins(task, X, y, engine="native", **params):
    """Our estimator, and scikit-learn's made to start from the same weights."""
    name = "MLPClassifier" if task in ("binary", "multiclass", "multilabel") else "MLPRegressor"
    params = {"hidden_layer_sizes": (7, 4), "max_iter": 8, "random_state": 0, **params}
    ours = getattr(classic, name)(engine=engine, **params)
    start = initialised(ours, X, y)
    layers = iter(zip(start.coefs_, start.intercepts_, strict=True))
    theirs = getattr(sklearn.neural_network, name)(**params)
    theirs._init_coef = lambda *_: next(layers)
    return ours, theirs


def assert_same_run(ours, theirs, X):
    assert ours.n_iter_ == theirs.n_iter_
    assert ours.t_ == theirs.t_
    assert_allclose(ours.loss_curve_, theirs.loss_curve_, rtol=1e-9)
    assert_allclose(ours.best_loss_, theirs.best_loss_, rtol=1e-9)
    assert_allclose(weights_of(ours), weights_of(theirs), rtol=1e-7, atol=1e-10)
    assert_allclose(outputs_of(ours, X), outputs_of(theirs, X), rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize(
    "task", ["binary", "multiclass", "multilabel", "regression", "multioutput"]
)
@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic", "identity"])
@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_run_follows_scikit_learn(task, activation, solver, engine):
    X, y = problem(task)
    params = {"solver": solver, "activation": activation, "batch_size": 32, "alpha": 0.1}
    ours, theirs = twins(task, X, y, engine, shuffle=False, learning_rate_init=0.01, **params)
    assert_same_run(ours.fit(X, y), theirs.fit(X, y), X)


@pytest.mark.parametrize(
    "params",
    [
        {"learning_rate": "invscaling", "power_t": 0.2},
        {"learning_rate": "adaptive", "tol": 0.05, "n_iter_no_change": 2, "max_iter": 200},
        {"tol": 0.01, "n_iter_no_change": 3, "max_iter": 200},
        {"nesterovs_momentum": False, "momentum": 0.5},
        {"hidden_layer_sizes": ()},
    ],
)
def test_schedules_and_stopping_follow_scikit_learn(params):
    X, y = problem("multiclass")
    fixed = {"solver": "sgd", "shuffle": False, "batch_size": 40, "learning_rate_init": 0.05}
    ours, theirs = twins("multiclass", X, y, **fixed, **params)
    assert_same_run(ours.fit(X, y), theirs.fit(X, y), X)


@pytest.mark.skipif(
    "loss" not in sklearn.neural_network.MLPRegressor().get_params(),
    reason="Sample weights and the Poisson loss came with scikit-learn 1.7.",
)
@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_weighted_sparse_run_follows_scikit_learn(loss, engine):
    X, y = problem("positive")
    X = scipy.sparse.csr_array(np.where(X > 0, X, 0))
    weights = np.random.default_rng(0).uniform(0.1, 30, len(y))
    ours, theirs = twins("positive", X, y, engine, loss=loss, shuffle=False, batch_size=25, alpha=5)
    assert_same_run(ours.fit(X, y, weights), theirs.fit(X, y, weights), X)


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_lbfgs_follows_scikit_learn(task, engine):
    X, y = problem(task)
    ours, theirs = twins(task, X, y, engine, solver="lbfgs", activation="tanh", max_iter=12)
    ours.fit(X, y), theirs.fit(X, y)
    assert ours.n_iter_ == theirs.n_iter_
    assert_allclose(ours.loss_, theirs.loss_, rtol=1e-7)
    assert_allclose(weights_of(ours), weights_of(theirs), atol=1e-7)


@pytest.mark.filterwarnings("error::UserWarning", "ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_parameters_and_attributes_are_scikit_learns(name):
    X, y = problem("multiclass", n_rows=300)
    theirs = getattr(sklearn.neural_network, name)(random_state=0)
    ours = getattr(classic, name)(random_state=0).fit(X, y)
    assert {**theirs.get_params(), "batch_size": 200}.items() <= ours.resolved_params_.items()
    assert np.array_equal(weights_of(type(ours)(**theirs.get_params()).fit(X, y)), weights_of(ours))
    for attribute, value in vars(theirs.fit(X, y)).items():
        if attribute.endswith("_") and not attribute.startswith("_"):
            assert isinstance(
                getattr(ours, attribute), float if isinstance(value, float) else type(value)
            )
    assert [c.shape for c in ours.coefs_] == [c.shape for c in theirs.coefs_]
    assert (ours.n_layers_, ours.out_activation_) == (theirs.n_layers_, theirs.out_activation_)
    positional = inspect.signature(type(ours)).parameters.values()
    assert [p.name for p in positional if p.kind is not p.KEYWORD_ONLY] == [
        "hidden_layer_sizes",
        "activation",
    ]


@pytest.mark.parametrize(("activation", "factor"), [("relu", 6), ("logistic", 2)])
def test_first_weights_have_scikit_learns_range(activation, factor):
    X, y = problem("multioutput", n_columns=40)
    model = initialised(classic.MLPRegressor(300, activation, random_state=0), X, y)
    for coef in model.coefs_:
        assert 0.98 < np.abs(coef).max() / np.sqrt(factor / sum(coef.shape)) <= 1
    assert (model.n_iter_, model.loss_curve_) == (0, [])


@pytest.mark.parametrize(
    ("given", "expected"), [(np.float32, np.float32), (np.float64, np.float64), (int, np.float64)]
)
def test_dtype_follows_the_input(given, expected, engine):
    X, y = problem("binary")
    X = X.astype(given)
    model = classic.MLPClassifier(max_iter=2, engine=engine).fit(X, y)
    assert model.coefs_[0].dtype == model.predict_proba(X).dtype == expected
    assert model.predict_proba(X.astype(float)).dtype == np.float64
    assert model.engine_ == engine


def test_differences_that_the_manual_lists():
    X, y = problem("binary")
    assert classic.MLPRegressor((3,), "tanh").hidden_layer_sizes == (3,)
    with pytest.raises(ValueError, match="hidden_layer_sizes.*'poisson'"):
        classic.MLPRegressor("poisson").fit(X, y)
    with pytest.raises(ValueError, match="must hold only 0 and 1"):
        classic.MLPClassifier().fit(X, np.where(X > 0, 1, -1))
    frame = pd.DataFrame({"size": X[:, 0].astype("float32"), "flag": X[:, 1] > 0})
    assert classic.MLPClassifier(max_iter=1).fit(frame, y).coefs_[0].dtype == np.float64


def test_reaching_max_iter_warns_and_a_column_target_is_flattened():
    X, y = problem("regression")
    with pytest.warns(ConvergenceWarning, match="max_iter=3"), pytest.warns(DataConversionWarning):
        assert classic.MLPRegressor(max_iter=3).fit(X, y[:, None]).predict(X).shape == y.shape


@pytest.mark.parametrize(
    ("prepare", "params", "copies"),
    [
        (lambda X: X, {}, 0),
        (lambda X: X, {"early_stopping": True}, 0),
        (np.asfortranarray, {}, 1),
        (lambda X: np.asfortranarray(X, dtype=float), {"dtype": "float32"}, 1),
    ],
)
def test_x_is_copied_at_most_once(prepare, params, copies):
    X = np.random.default_rng(0).random((10_000, 400), dtype=np.float32)
    y, weights, size = X[:, 0] > 0.5, np.arange(len(X)) % 7, X.nbytes
    X = prepare(X)
    tracemalloc.start()
    classic.MLPClassifier(4, max_iter=1, **params).fit(X, y, weights)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (copies + 0.25) * size


def test_memory_mapped_read_only_input(tmp_path):
    X, y = problem("binary")
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    a, b = (classic.MLPClassifier(max_iter=3, random_state=0).fit(rows, y) for rows in (X, mapped))
    assert np.array_equal(a.predict_proba(X), b.predict_proba(mapped))
