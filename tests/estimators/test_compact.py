"""A compact copy answers as its model does, and holds less."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError

from skmlp import EvolvedClassifier, EvolvedRegressor, MLPClassifier, MLPRegressor

X = np.random.default_rng(0).normal(size=(400, 3))
Y = X[:, 0] * X[:, 1] + X[:, 2]
LAYERED = {"hidden_layer_sizes": (48, 48), "max_iter": 5, "n_members": 2, "random_state": 0}
MODELS = [
    MLPRegressor(**LAYERED, candidates=[{}, {"dropout": 0.2}]),
    MLPClassifier(**LAYERED),
    EvolvedRegressor(max_iter=2, random_state=0),
    EvolvedClassifier(max_iter=2, random_state=0),
]
METHODS = "predict", "predict_proba", "predict_interval", "input_jacobian"


def target_of(model):
    return Y > 0 if is_classifier(model) else Y


@pytest.fixture(params=MODELS, ids=lambda model: type(model).__name__, scope="module")
def model(request):
    return clone(request.param).fit(X, target_of(request.param))


def test_the_answers_are_the_same(model):
    small = pickle.loads(pickle.dumps(model.compact()))
    for method in filter(lambda name: hasattr(model, name), METHODS):
        assert_array_equal(getattr(small, method)(X), getattr(model, method)(X))
    for name in "oob_score_", "best_validation_score_", "n_iter_":
        assert getattr(small, name, None) == getattr(model, name, None)


def test_it_holds_no_record_and_spares_the_model(model):
    before, small = pickle.dumps(model), model.compact()
    assert not any(small.history_.values())
    assert not small.loss_curve_
    assert not hasattr(small, "oob_prediction_")
    assert not hasattr(small, "oob_decision_function_")
    if hasattr(small, "coefs_"):
        assert len(pickle.dumps(small)) < 0.5 * len(before)
        small.coefs_[0][:] = 0
    assert pickle.dumps(model) == before


def test_it_trains_further(model):
    small, y = model.compact().set_params(warm_start=True), target_of(model)
    assert small.fit(X, y).score(X, y) > model.score(X, y) - 0.05
    assert small.history_["epoch"]
    if hasattr(small, "partial_fit"):
        assert model.compact().partial_fit(X, y).score(X, y) > model.score(X, y) - 0.2


def test_its_optimizer_starts_afresh():
    """Adam's first step moves every weight by the rate."""
    model = MLPRegressor(preset="classic", hidden_layer_sizes=(), batch_size=400, random_state=0)
    for _ in range(3):
        model.partial_fit(X, Y)
    step = model.compact().partial_fit(X, -Y).coefs_[0] - model.coefs_[0]
    assert abs(step) == pytest.approx(np.full((3, 1), 1e-3), rel=1e-3)


def test_there_must_be_a_model():
    with pytest.raises(NotFittedError):
        MLPClassifier().compact()
