"""Every gradient matches finite differences of its own loss."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from samples import problem

from skmlp import Trainer, classic
from skmlp._network.activations import ACTIVATIONS
from skmlp.losses import Huber, Loss, Quantile, Tweedie
from skmlp.preprocessing import Embedding
from skmlp.regularizers import Dropout, InputScales, Penalty


class LogCosh(Loss):
    def loss(self, y, raw):
        return np.log(np.cosh(raw - y))

    def gradient(self, y, raw):
        return np.tanh(raw - y)


def check_gradient(engine, task="multiclass", sparse=False, **params):
    X, y = problem(task, n_rows=17, n_columns=3)
    X = scipy.sparse.csr_array(np.where(X > -0.3, X, 0)) if sparse else X
    kind = classic.MLPClassifier if y.dtype == int else classic.MLPRegressor
    model = kind(
        (4, 3), engine=engine, random_state=0, **{"activation": "tanh", "alpha": 0.3} | params
    )
    run = Trainer(model, X, y, np.linspace(0.5, 3, len(y)))._space
    weights = run.engine.read("weights").copy()
    weights += 0.1 * np.random.default_rng(0).normal(size=len(weights))

    def cost(values):
        run.engine.write("weights", values)
        return sum(run.gradient(run.rows))

    steps = 1e-6 * np.eye(len(weights))
    expected = [(cost(weights + step) - cost(weights - step)) / 2e-6 for step in steps]
    cost(weights)
    assert_allclose(run.engine.read("gradient"), expected, atol=1e-7)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("learn_slopes", [False, True])
def test_activations(activation, learn_slopes, engine):
    check_gradient(engine, activation=activation, learn_slopes=learn_slopes)


@pytest.mark.parametrize(
    "loss",
    [
        *("squared_error", "absolute_error", Huber(0.7), "poisson", "gamma"),
        *(Tweedie(1.3), Tweedie(3), Quantile(0.2), LogCosh()),
    ],
    ids=str,
)
def test_regression_losses(loss, engine):
    check_gradient(engine, "positive", loss=loss)


@pytest.mark.parametrize("loss", ["squared_error", Quantile([0.9, 0.2]), LogCosh()], ids=str)
def test_several_targets(loss, engine):
    check_gradient(engine, "multioutput", loss=loss, dropout=0.2)


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
@pytest.mark.parametrize("class_weight", [None, "effective"])
def test_classification_losses(task, class_weight, engine):
    check_gradient(engine, task, class_weight=class_weight)


@pytest.mark.parametrize("kind", ["bernoulli", "gaussian", "alpha"])
def test_dropout_under_a_penalty(kind, engine):
    noise = {"dropout": Dropout(0.4, kind), "input_dropout": Dropout(0.3, kind)}
    penalty = Penalty(l1=0.1, l2=0.2, l1_bias=True, l2_bias=True)
    check_gradient(engine, activation="selu", penalty=penalty, input_scales=True, **noise)


def test_sparse_rows(engine):
    check_gradient(engine, sparse=True, input_dropout=0.3)


@pytest.mark.parametrize(("n_frequencies", "n_bins"), [(2, 0), (0, 3), (2, 3)])
def test_embedding_and_input_scales(n_frequencies, n_bins, engine):
    embedding = Embedding(n_frequencies=n_frequencies, n_bins=n_bins, n_outputs=2)
    check_gradient(engine, embedding=embedding, input_scales=InputScales(l1=0.1), input_dropout=0.2)
