"""On few rows, or many collinear columns, the default is never far behind a linear model."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skmlp import MLPClassifier, MLPRegressor

pytestmark = pytest.mark.slow


def test_a_small_peak_under_a_large_baseline():
    rng, channels = np.random.default_rng(1), np.linspace(0, 1, 120)
    peaks = np.exp(-(((channels - np.linspace(0.2, 0.8, 6)[:, None]) / 0.12) ** 2))
    amounts = rng.random((420, 6))
    baselines = rng.normal(3, 0.5, (420, 1)) + rng.normal(0, 0.2, (420, 1)) * channels
    X = baselines + 0.05 * amounts @ peaks + rng.normal(0, 1e-4, (420, 120))
    y = 40 * amounts[:, 3] + rng.normal(size=420)
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-6, 3, 20)))
    ours, theirs = (
        root_mean_squared_error(y[120:], model.fit(X[:120], y[:120]).predict(X[120:]))
        for model in (MLPRegressor(random_state=0), ridge)
    )
    assert ours < 1.25 * theirs


def test_probabilities_from_sixteen_noisy_rows():
    losses = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1016, 6))
        y = X[:, 0] + rng.normal(size=len(X)) > 0
        models = MLPClassifier(random_state=0), LogisticRegression()
        answers = [model.fit(X[:16], y[:16]).predict_proba(X[16:]) for model in models]
        losses.append([log_loss(y[16:], probabilities) for probabilities in answers])
    ours, theirs = np.mean(losses, axis=0)
    assert ours < 1.15 * theirs
