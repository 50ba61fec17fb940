"""``max_time`` allows for reading the table."""

import time

import numpy as np
import pandas as pd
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


def documents(n_rows, length):
    words = ["".join(letters) for letters in RNG.choice(list("abcdefghij"), (500, 7))]
    return [" ".join(row) for row in RNG.choice(words, (n_rows, length))]


@pytest.fixture
def frozen_clock(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1e9)


def test_long_texts_are_cut_to_what_the_time_allows(frozen_clock):
    texts = documents(200, 100)
    X = pd.DataFrame({"text": texts, "x": RNG.normal(size=200)})
    model = MLPRegressor(max_time=0.05, max_iter=2, n_members=1, random_state=0)
    with pytest.warns(UserWarning, match=r"'text' .* first 1\d\d characters, since max_time"):
        model.fit(X, X["x"])
    starts = X.assign(text=[text[:200] for text in texts])
    np.testing.assert_array_equal(model.predict(X), model.predict(starts))
    assert (model.set_params(max_time=60).fit(X, X["x"]).predict(X) != model.predict(starts)).any()


def test_text_of_which_too_little_could_be_read_is_named(frozen_clock):
    X = pd.DataFrame({"text": documents(200, 20), "x": RNG.normal(size=200)})
    with pytest.warns(UserWarning) as caught:
        model = MLPRegressor(max_time=0.001, max_iter=2, n_members=1).fit(X, X["x"])
    assert "'text' has more text than max_time allows" in str(caught[0].message)
    assert model.feature_kinds_.tolist() == ["ignored", "number"]
