"""``input_jacobian`` against central differences of the public predictions."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import QuantileTransformer, StandardScaler

from skmlp import MLPClassifier, MLPRegressor
from skmlp.losses import Quantile

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

UNITS = np.array([1e-3, 1.0, 1e4])
Z = np.random.default_rng(0).normal(size=(120, 3))
X = (Z + 2) * UNITS
NEW = (np.random.default_rng(1).normal(size=(6, 3)) + 2) * UNITS
SIGNAL = np.sin(Z[:, 0]) + Z[:, 1] * Z[:, 2]
QUICK = {"hidden_layer_sizes": (6, 5), "max_iter": 3, "dtype": "float64", "random_state": 0}
#: Embeddings and generated features have kinks and jumps at the values of training rows.
SMOOTH = {"embedding": None, "generated_features": None}


def differences(function, rows, units=UNITS):
    steps = np.diag(1e-6 * units)
    columns = [(function(rows + h) - function(rows - h)) / (2 * h.sum()) for h in steps]
    return np.stack(columns, axis=-1).reshape(len(rows), -1, len(units))


def assert_matches(model, function):
    jacobian, expected = model.input_jacobian(NEW) * UNITS, differences(function, NEW) * UNITS
    assert jacobian.shape == expected.shape
    size = np.abs(expected).max(axis=(0, 2), keepdims=True)
    assert_allclose(jacobian / size, expected / size, atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "y"),
    [
        ({}, SIGNAL),
        ({"solver": "lm"}, np.c_[1e-3 * SIGNAL, 1e3 * Z[:, 0]]),
        ({"solver": "lbfgs", "preprocessor": "minmax", "target_transformer": None}, SIGNAL),
        ({"preprocessor": "standard", "target_transformer": "minmax"}, SIGNAL[:, None]),
        ({"loss": "poisson"}, 50 * np.exp(Z[:, :2])),
        ({"loss": Quantile([0.4, 0.45, 0.5, 0.9]), "weight_init": "he"}, 7 * Z[:, :2]),
    ],
)
def test_regressor(settings, y):
    model = MLPRegressor(**QUICK, **settings).fit(X, y)
    assert_matches(model, model.predict)


@pytest.mark.parametrize("y", [SIGNAL > 0, np.digitize(SIGNAL, [-1, 0, 1]), (Z > 0).astype(int)])
def test_classifier(y):
    model = MLPClassifier(**QUICK).fit(X, y)
    assert_matches(model, model.predict_proba)


def test_one_class_has_no_slope():
    jacobian = MLPClassifier(**QUICK).fit(X, np.ones(len(X))).input_jacobian(NEW)
    assert jacobian.shape == (6, 1, 3)
    assert not jacobian.any()


def test_linear_model_gives_its_live_coefficients():
    model = MLPRegressor((), preset="classic", max_iter=1).fit(Z, SIGNAL)
    model.coefs_[0][:, 0] = [2, -3, 5]
    assert_allclose(model.input_jacobian(Z[:2]), [[[2, -3, 5]]] * 2)


@pytest.mark.parametrize("preprocessor", ["tabular", "standard", None])
def test_sparse_rows(preprocessor):
    rows = np.where(Z > 0, Z, 0)
    model = MLPRegressor(**QUICK, preprocessor=preprocessor, **SMOOTH).fit(
        scipy.sparse.csr_array(rows), SIGNAL
    )
    expected = differences(lambda x: model.predict(scipy.sparse.csr_array(x)), rows[:9], np.ones(3))
    assert_allclose(model.input_jacobian(scipy.sparse.csr_array(rows[:9])), expected, atol=1e-7)
    assert_allclose(model.input_jacobian(rows[:9]), expected, atol=1e-7)


def test_categories_and_gaps_are_nan_and_spoil_nothing_else():
    frame = pd.DataFrame({"kind": list("abc") * 40, "u": X[:, 1], "only": "x", "flat": 1.0})
    frame["v"] = np.where(np.arange(120) % 7 == 0, np.nan, X[:, 2])
    model = MLPRegressor(**QUICK, **SMOOTH).fit(frame, SIGNAL)
    jacobian = model.input_jacobian(frame)[:, 0]
    assert np.isnan(jacobian[:, [0, 2]]).all()
    assert np.array_equal(np.isnan(jacobian[:, 4]), frame["v"].isna())
    assert not jacobian[:, 3].any()
    ahead, behind = (model.predict(frame.assign(u=frame["u"] + h)) for h in (1e-6, -1e-6))
    assert_allclose(jacobian[:, 1], (ahead - behind) / 2e-6, atol=1e-7)


def test_dates_count_in_seconds():
    seconds = np.random.default_rng(2).integers(3e7, size=120)
    frame = pd.DataFrame({"when": pd.to_datetime(seconds, unit="s")})
    model = MLPRegressor(**QUICK, embedding=None).fit(frame, np.sin(seconds / 5e6))
    ahead, behind = (model.predict(frame + pd.Timedelta(seconds=s)) for s in (1, -1))
    expected = (ahead - behind) / 2
    assert_allclose(model.input_jacobian(frame)[:, 0, 0], expected, atol=1e-5 * expected.max())


@pytest.mark.parametrize(
    ("name", "transformer"),
    [
        ("preprocessor", QuantileTransformer(n_quantiles=9)),
        ("target_transformer", StandardScaler()),
    ],
)
def test_other_transformers_are_refused_by_name(name, transformer):
    model = MLPRegressor(**QUICK, **{name: transformer}).fit(X, SIGNAL)
    with pytest.raises(ValueError, match=f"{name} {type(transformer).__name__}"):
        model.input_jacobian(NEW)


def test_bad_calls():
    with pytest.raises(NotFittedError):
        MLPRegressor().input_jacobian(X)
    with pytest.raises(ValueError, match="features"):
        MLPRegressor(**QUICK).fit(X, SIGNAL).input_jacobian(X[:, :2])


def test_many_rows_go_in_chunks():
    model = MLPRegressor((500,), "tanh", preset="classic", max_iter=1).fit(Z, SIGNAL)
    many = np.tile(Z, (250, 1))
    tracemalloc.start()
    jacobian = model.input_jacobian(many)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(many) * 500 * 8  # one hidden layer for all rows
    assert_allclose(jacobian[-120:], model.input_jacobian(Z), atol=1e-12)
