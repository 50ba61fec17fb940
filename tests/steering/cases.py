"""Small tables and pinned settings for the tests of steering, also in their child processes."""

import numpy as np

from skmlp import MLPClassifier, MLPRegressor
from skmlp.callbacks import Callback

_rng = np.random.default_rng(0)
X = _rng.normal(size=(120, 5))
y = X[:, 0] * X[:, 1] + X[:, 2] + 0.3 * _rng.normal(size=120)
labels = np.array(["high", "low", "middle"])[np.digitize(y, [-0.5, 0.5])]

PLAIN = {
    "hidden_layer_sizes": (8,),
    "preset": "classic",
    "batch_size": 32,
    "learning_rate_init": 0.02,
    "max_iter": 6,
    "n_iter_no_change": np.inf,
    "random_state": 0,
}
#: Everything that makes a run depend on more than its weights.
RICH = {
    "dropout": 0.2,
    "learning_rate": "cosine",
    "early_stopping": True,
    "scoring": "loss",
    "n_members": 2,
    "n_init": 2,
    "refit": True,
    "weight_averaging": 0.5,
}
ENDLESS = {"max_iter": 10**7, "tol": 0.0}


def regressor(**params):
    return MLPRegressor(**PLAIN | params)


def classifier(**params):
    return MLPClassifier(**PLAIN | params)


def full_batch(solver, **params):
    settings = {"preset": "classic", "max_iter": 6, "random_state": 0, "solver": solver}
    return MLPRegressor((4,), "tanh", **settings | params)


def essence(model):
    """All of a fitted model but its timings, in a form that compares bit for bit."""
    members = model.members_
    record = {k: v for k, v in model.history_.items() if k not in ("seconds", "gflops")}
    return {
        "weights": [[a.tobytes() for a in m.coefs_ + m.intercepts_] for m in members],
        "history": repr(sorted(record.items())),
        "summary": repr([(m.n_iter_, m.best_iter_, m.validation_scores_) for m in members]),
        "stop_reason": model.stop_reason_,
    }


class On(Callback):
    """A callback made of functions, as in ``On(epoch_end=print)``."""

    def __init__(self, **handlers):
        for event, handler in handlers.items():
            assert hasattr(Callback, f"on_{event}")
            setattr(self, f"on_{event}", handler)


class Crash(Exception):
    pass


def crash_after(n_calls, event="epoch_end", error=Crash):
    calls = []

    def count(*_):
        calls.append(None)
        if len(calls) == n_calls:
            raise error

    return On(**{event: count})


def epochs_trained(model, *data, **fit_params):
    """Fit, and count the epochs that this call really trained."""
    calls = []
    model.callbacks = [*model.callbacks, On(epoch_end=calls.append)]
    model.fit(*data or (X, y), **fit_params)
    return len(calls)
