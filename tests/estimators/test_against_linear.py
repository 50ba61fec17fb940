"""The default is never much worse than a tuned linear model, even where the truth is linear."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skmlp import MLPClassifier, MLPRegressor

pytestmark = pytest.mark.slow

N_TEST = 2000
#: Each turns independent normal columns into those of a table.
SHAPES = {
    "normal": lambda z: z,
    "correlated": lambda z: 0.9 * z[:, :1] + 0.45 * z,
    "close": lambda z: z[:, :1] + 0.02 * z * (np.arange(z.shape[1]) > 0),
    "skewed": lambda z: np.exp(z),
    "counts": lambda z: np.floor(np.abs(z) * 1.5),
}
TABLES = {
    "shape": st.sampled_from(sorted(SHAPES)),
    "n_rows": st.sampled_from([30, 60, 200, 600]),
    "n_columns": st.sampled_from([2, 8, 30]),
    "noise": st.sampled_from([0.1, 0.5, 1.5]),
    "seed": st.integers(0, 1000),
}


def linear_table(shape, n_rows, n_columns, noise, seed):
    """New rows are kept to the training range, beyond which a network need not follow a line."""
    rng = np.random.default_rng(seed)
    X = SHAPES[shape](rng.normal(size=(n_rows + N_TEST, n_columns)))
    X[n_rows:] = X[n_rows:].clip(X[:n_rows].min(axis=0), X[:n_rows].max(axis=0))
    signal = X[:, 1] - X[:, 0] if shape == "close" else X @ rng.normal(size=n_columns)
    y = (signal - np.median(signal)) / signal.std() + rng.normal(0, noise, len(X))
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]


def regression_shortfall(**table):
    X, y, X_new, y_new = linear_table(**table)
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-4, 4, 17))).fit(X, y)
    model = MLPRegressor(random_state=0).fit(X, y)
    return r2_score(y_new, ridge.predict(X_new)) - model.score(X_new, y_new)


def classification_shortfall(**table):
    X, y, X_new, y_new = linear_table(**table)
    search = GridSearchCV(
        LogisticRegression(max_iter=500), {"C": np.logspace(-2, 3, 6)}, scoring="neg_log_loss", cv=3
    )
    models = MLPClassifier(random_state=0), make_pipeline(StandardScaler(), search)
    ours, theirs = (log_loss(y_new > 0, m.fit(X, y > 0).predict_proba(X_new)) for m in models)
    return (ours - theirs) / np.log(2)


@pytest.mark.parametrize("shortfall", [regression_shortfall, classification_shortfall])
@settings(max_examples=8, deadline=None, derandomize=True, phases=[Phase.generate])
@given(st.fixed_dictionaries(TABLES))
def test_the_share_of_the_loss_that_is_explained(shortfall, table):
    # On few rows, chance has a large part in which model is better.
    assert shortfall(**table) < 0.04 + 3 / table["n_rows"]
