"""Small problems, and the cost of a model worked out from its public predictions."""

import numpy as np

from skmlp import Trainer

X = np.random.default_rng(0).uniform(-1, 1, (60, 2))
Y = np.sin(2 * X[:, 0]) * X[:, 1]
WEIGHTS = np.random.default_rng(1).uniform(0.2, 5, 60)
PLAIN = {"preset": "classic", "activation": "tanh", "random_state": 0, "solver": "lm"}


def start_run(model, X, y, sample_weight=None):
    """The run that ``fit`` would train, at its first weights."""
    return Trainer(model, X, y, sample_weight)._run


def flat(model):
    pairs = zip(model.coefs_, model.intercepts_, strict=True)
    return np.concatenate([array.ravel() for pair in pairs for array in pair])


def differences(function, at, h=1e-6):
    """Central differences, with a last axis for the entries of ``at``."""
    steps = h * np.eye(len(at))
    return np.stack([(function(at + s) - function(at - s)) / (2 * h) for s in steps], axis=-1)
