"""``max_time`` allows for reading the table."""

import time

import numpy as np
import pytest
from sklearn.preprocessing import FunctionTransformer

from skmlp import MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
RNG = np.random.default_rng(0)


def test_a_preprocessor_that_takes_all_the_time_still_leaves_some_for_training(monkeypatch):
    clock, delay = time.time, [0]
    monkeypatch.setattr(time, "time", lambda: clock() + delay[0])

    def slow(X):
        delay[0] += 3600
        return X

    X = RNG.normal(size=(100, 2))
    model = MLPRegressor(
        preprocessor=FunctionTransformer(slow), max_time=600, max_iter=3, n_members=1
    )
    assert model.fit(X, X[:, 0]).n_iter_ == 3
