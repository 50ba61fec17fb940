"""Whitened principal components as generated features."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from skmlp import MLPRegressor
from skmlp.preprocessing import TabularPreprocessor

pytestmark = pytest.mark.filterwarnings("ignore:Column")


def collinear(n_rows=120, n_columns=5):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 1)) + 0.01 * rng.normal(size=(n_rows, n_columns))
    return X * np.arange(1, n_columns + 1), 100 * (X[:, 1] - X[:, 0])


def components(X, y, rows=None, **fit_params):
    fitted = TabularPreprocessor(generated_features="components").fit(X, y, **fit_params)
    own = ["component" in name for name in fitted.get_feature_names_out()]
    return fitted.transform(X if rows is None else rows)[:, own]


def test_they_are_scikit_learns_up_to_their_signs():
    X, y = collinear()
    expected = scale(PCA().fit_transform(scale(X)))
    assert_allclose(abs(components(X, y)), abs(expected), atol=1e-8)
    assert_allclose(abs(components(X * 1e200, y)), abs(expected), atol=1e-8)


def test_a_weight_counts_as_copies_of_its_row():
    (X, y), counts = collinear(), np.arange(120) % 3
    repeated = components(X.repeat(counts, axis=0), y.repeat(counts), rows=X)
    assert_allclose(abs(components(X, y, sample_weight=counts)), abs(repeated), atol=1e-8)


def test_there_are_none_of_independent_columns_of_a_sum_or_of_single_rows():
    X, y = collinear()
    assert not components(np.random.default_rng(0).normal(size=X.shape), y).size
    assert components(np.c_[X, X[:, 0] + X[:, 1]], y).shape[1] == 5
    assert components(*collinear(20, 50)).shape[1] == 4


def test_a_model_with_them_is_exact_in_every_form():
    X, y = collinear()
    X[::9, 4] = np.nan
    params = {"generated_features": "components", "n_members": 2, "dtype": "float64"}
    model = MLPRegressor((8,), **params, embedding=None, max_iter=60, random_state=0).fit(X, y)
    predicted = model.predict(X)
    assert model.score(X, y) > 0.9
    assert_array_equal([model.predict(X[[k]])[0] for k in range(5)], predicted[:5])
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), predicted)

    rows, steps = X[1:4] + 1e-3, 1e-7 * np.eye(5)
    slopes = [(model.predict(rows + step) - model.predict(rows - step)) / 2e-7 for step in steps]
    assert_allclose(model.input_jacobian(rows)[:, 0], np.transpose(slopes), atol=1e-4)
    assert set(abs(model.explain(X[:9]).values).mean(axis=0).argsort()[-2:]) == {0, 1}

    runtime = pytest.importorskip("onnxruntime")
    from skmlp import to_onnx

    served = runtime.InferenceSession(to_onnx(model).SerializeToString()).run(None, {"X": X})[-1]
    assert_allclose(served.ravel(), predicted, atol=1e-4)
