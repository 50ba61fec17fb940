"""Small seeded problems, and ways to compare models."""

import numpy as np
import pandas as pd
from sklearn.base import clone

#: Keeps a fit of the tabular preset short.
QUICK = {"hidden_layer_sizes": (16,), "max_iter": 6, "random_state": 0}


def problem(task, n_rows=90, n_columns=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    signal = X @ np.random.default_rng(0).normal(size=(n_columns, 3)) / n_columns**0.5
    signal += 0.2 * rng.normal(size=signal.shape)
    return X, {
        "binary": (signal[:, 0] > 0).astype(int),
        "multiclass": signal.argmax(axis=1),
        "multilabel": (signal > 0).astype(int),
        "regression": signal[:, 0],
        "multioutput": signal,
        "positive": np.exp(signal[:, 0] / 2),
    }[task]


def raw_table(n_rows=200, seed=0):
    rng = np.random.default_rng(seed)
    size, colour = rng.normal(50, 10, n_rows), rng.choice(["red", "green", "blue"], n_rows)
    target = (size - 50) / 10 + 2 * (colour == "red") + 0.1 * rng.normal(size=n_rows)
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(n_rows) < 0.05, np.nan, size),
            "colour": colour,
            "open": rng.random(n_rows) < 0.5,
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n_rows), "D"),
        }
    )
    return X, target


def weights_of(model):
    return np.concatenate([array.ravel() for array in (*model.coefs_, *model.intercepts_)])


def initialised(model, X, y, **fit_params):
    """The model as it is before its first update."""
    return clone(model).set_params(max_iter=0).fit(X, y, **fit_params)


def outputs_of(model, X):
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)
