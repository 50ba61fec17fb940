"""What cannot fit in memory is refused before the work, and the message names the cause."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from samples import QUICK, problem
from sklearn.preprocessing import FunctionTransformer

from skmlp import EvolvedClassifier, EvolvedRegressor, MLPClassifier, MLPRegressor, classic
from skmlp._base import memory
from skmlp.preprocessing import TabularPreprocessor

pytestmark = pytest.mark.filterwarnings("ignore:y has .* classes")

X, y = problem("regression", n_rows=200)
LONG = np.arange(50_000.0)[:, None]


def sparse(n_columns):
    return scipy.sparse.csr_array((y, (np.arange(200), np.arange(200))), shape=(200, n_columns))


CASES = {
    "n_members=1,000,000": [
        lambda: MLPRegressor(n_members=10**6).fit(X, y),
        lambda: MLPRegressor((), n_members=10**6, early_stopping=False).fit(X, y),
        lambda: MLPRegressor(n_members=10**6, validation_split=3).fit(X, y),
        lambda: classic.MLPRegressor(n_members=10**6).partial_fit(X, y),
    ],
    "n_members=40,000": [lambda: MLPRegressor((), n_members=40_000).fit(LONG, LONG[:, 0])],
    "n_init=1,000,000": [lambda: MLPRegressor(n_init=10**6).fit(X, y)],
    "50,000 classes": [
        lambda: MLPClassifier().fit(LONG, np.arange(50_000)),
        lambda: EvolvedClassifier().fit(LONG, np.arange(50_000)),
        lambda: MLPClassifier((2**14,)).partial_fit(X, y > 0, classes=np.arange(50_000)),
    ],
    "1,000,000,000 columns": [
        lambda: MLPRegressor().fit(sparse(10**9), y),
        lambda: classic.MLPRegressor().partial_fit(sparse(10**9), y),
        lambda: EvolvedRegressor().fit(sparse(10**9), y),
        lambda: TabularPreprocessor().fit(sparse(10**9)),
    ],
    "20,000,000 columns": [lambda: MLPRegressor().fit(sparse(2 * 10**7), y)],
    "60,000 targets": [lambda: MLPRegressor().fit(LONG, np.broadcast_to(LONG, (50_000, 60_000)))],
    "1,000,000,000 labels": [lambda: MLPClassifier().fit(X, sparse(10**9))],
}


@pytest.mark.parametrize(
    ("cause", "call"), [(k, call) for k, each in CASES.items() for call in each]
)
def test_the_refusal_names_the_cause_and_comes_before_the_work(cause, call, monkeypatch):
    monkeypatch.setattr(memory, "_ceiling", lambda: 2**33)
    tracemalloc.start()
    try:
        with pytest.raises(MemoryError, match=cause):
            call()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2**25


def test_an_allocation_that_no_check_foresaw_gets_the_sizes_and_advice():
    greedy = FunctionTransformer(lambda rows: np.empty((len(rows), 2**50)))
    with pytest.raises(MemoryError, match=r"Fitting X of shape \(200, .*partial_fit"):
        MLPRegressor(preprocessor=greedy).fit(X, y)


def test_more_members_than_rows_cannot_take_a_fold_each():
    with pytest.raises(ValueError, match="too small.*n_members"):
        MLPRegressor(**QUICK, n_members=2000, early_stopping=True).fit(X, y)


def test_a_million_layers_are_refused():
    with pytest.raises(ValueError, match="hidden_layer_sizes lists 1,000,000 layers"):
        MLPRegressor((1,) * 10**6).fit(X, y)
