"""A fit without a preprocessor makes its summary for ``explain`` only when that is needed."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from samples import problem

from skmlp._explain import summarizing
from skmlp.classic import MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def fitted(X, y):
    return MLPRegressor(max_iter=2, random_state=0).fit(X, y)


def test_fit_and_predict_make_none(monkeypatch):
    monkeypatch.delattr(summarizing, "_of_dense")
    X, y = problem("regression")
    model = fitted(X, y)
    model.predict(X)
    with pytest.raises(NameError):
        model.explain(X[:1])


@pytest.mark.parametrize("container", [np.array, np.ndarray.tolist])
def test_it_is_of_the_rows_as_they_were_and_a_pickle_holds_none_of_them(container):
    X, y = problem("regression")
    expected, given = fitted(X, y).explain(X[:3]).values, container(X)
    model = fitted(given, y)
    for row in given:
        row[0] = 100.0
    saved = pickle.dumps(model)
    assert not any(row.tobytes() in saved for row in X)
    for each in model, pickle.loads(saved):
        assert_array_equal(each.explain(X[:3]).values, expected)
