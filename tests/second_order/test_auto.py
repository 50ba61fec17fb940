"""What the full-batch solvers do with nothing else set."""

import numpy as np
import pytest
from sklearn.datasets import load_diabetes, load_wine
from sklearn.model_selection import train_test_split

from skmlp import MLPClassifier, MLPRegressor

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error")]


def test_lm_is_precise_on_every_output_whatever_the_units():
    Z = np.random.default_rng(0).uniform(-1, 1, (300, 2))
    X = Z * [1e-4, 1e3] + [0, 1e6]
    y = np.c_[1e-3 * np.sin(Z.sum(axis=1)), Z.prod(axis=1), 1e3 * np.exp(Z[:, 0])]
    model = MLPRegressor(solver="lm", random_state=0).fit(X[:200], y[:200])
    errors = ((model.predict(X) - y) / y.std(axis=0)) ** 2
    assert errors[:200].mean(axis=0).max() < 1e-10
    assert errors[200:].mean(axis=0).max() < 1e-7


@pytest.mark.parametrize("solver", ["lm", "lbfgs"])
@pytest.mark.parametrize(
    ("kind", "load", "least"),
    [(MLPRegressor, load_diabetes, 0.35), (MLPClassifier, load_wine, 0.9)],
)
def test_noisy_tables_are_not_overfitted(solver, kind, load, least):
    X, new, y, truth = train_test_split(*load(return_X_y=True), random_state=1)
    models = [kind(solver=solver, random_state=seed).fit(X, y) for seed in range(3)]
    assert np.median([model.score(new, truth) for model in models]) > least
