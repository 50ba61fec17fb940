import copy
import pickle

import numpy as np
import pytest
import scipy.sparse
from samples import QUICK, problem, raw_table, weights_of
from sklearn.base import clone

from skmlp import MLPClassifier, MLPRegressor, classic
from skmlp.losses import Quantile
from skmlp.schedules import Step

pytestmark = pytest.mark.filterwarnings("ignore:Maximum iterations")
X, y = problem("multiclass")


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"solver": "sgd", "learning_rate": "invscaling", "power_t": 0.1},
        {"solver": "muon", "hidden_layer_sizes": (9, 5)},
        {"solver": "rmsprop", "dropout": 0.3, "learning_rate": Step(4, 0.5), "n_members": 2},
    ],
)
def test_calls_of_partial_fit_equal_one_fit(params, engine):
    whole = classic.MLPClassifier(9, batch_size=32, max_iter=5, random_state=0)
    pieces = clone(whole.set_params(engine=engine, **params))
    for _ in range(5):
        pieces = pickle.loads(pickle.dumps(pieces.partial_fit(X, y, classes=[0, 1, 2])))
    whole.fit(X, y)
    assert np.array_equal(pieces.predict_proba(X), whole.predict_proba(X))
    assert (pieces.loss_curve_, pieces.t_) == (whole.loss_curve_, whole.t_)
    assert pieces.history_["epoch"] == whole.history_["epoch"]


@pytest.mark.parametrize("step", ["partial_fit", "fit"])
def test_optimizer_and_shuffles_carry_on_after_fit(step):
    whole = classic.MLPClassifier(9, batch_size=32, max_iter=4, random_state=0)
    model = clone(whole).set_params(max_iter=3, warm_start=True).fit(X, y).set_params(max_iter=1)
    assert np.array_equal(weights_of(getattr(model, step)(X, y)), weights_of(whole.fit(X, y)))


def test_a_warm_start_restarts_the_schedule_and_keeps_the_transformers():
    table, target = raw_table()
    model = MLPRegressor(**QUICK, n_members=1, warm_start=True).fit(table, target)
    preprocessor, scaler = model.preprocessor_, model.target_transformer_
    model.fit(table, target + 1)
    assert model.preprocessor_ is preprocessor
    assert model.target_transformer_ is scaler
    rates = model.history_["learning_rate"]
    assert rates[:6] == rates[6:]
    assert model.best_iter_ > 6
    assert sum(model.history_["best"]) == 1


def test_automatic_values_freeze_at_the_first_call():
    table, target = raw_table(4000)
    model = MLPRegressor(random_state=0).partial_fit(table[:100], target[:100])
    resolved, names = model.resolved_params_, model.preprocessor_.get_feature_names_out()
    for _ in range(3):
        model.partial_fit(table, target)
    assert model.resolved_params_ == resolved
    assert len(model.preprocessor_.get_feature_names_out()) == len(names)
    assert model.validation_scores_ is None
    assert model.score(table, target) > 0.85


@pytest.mark.filterwarnings("error")
def test_partial_fit_after_a_default_fit_trains_every_member_at_a_constant_rate():
    model = MLPClassifier(**QUICK, n_members=3).fit(X, y)
    before = [weights_of(member) for member in model.members_]
    model.partial_fit(X, y).partial_fit(X[:1], y[:1])
    for member, earlier in zip(model.members_, before, strict=True):
        assert not np.array_equal(weights_of(member), earlier)
        assert len(set(member.history_["learning_rate"][-2:])) == 1


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("hidden_layer_sizes", (8, 8)),
        ("activation", "sine"),
        ("n_members", 2),
        ("embedding", None),
        ("preprocessor", "minmax"),
        ("loss", Quantile([0.1, 0.9])),
    ],
)
def test_a_changed_architecture_is_refused_by_name(name, value):
    model = MLPRegressor(**QUICK, n_members=1, embedding="periodic", warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match=f"^{name} changed"):
        model.set_params(**{name: value}).fit(X, y)


def test_a_warm_start_takes_a_subset_of_the_classes_but_no_new_one():
    model = MLPClassifier(**QUICK, warm_start=True).fit(X, y)
    assert (
        model.set_params(hidden_layer_sizes=16).fit(X[y > 0], y[y > 0]).predict_proba(X).shape[1]
        == 3
    )
    with pytest.raises(ValueError, match=r"does not know: \[3\]"):
        model.fit(X, y + 1)
    with pytest.raises(ValueError, match="does not know"):
        model.fit(X, y.astype(str))


def test_the_solver_may_change_between_calls():
    model = classic.MLPClassifier(9, max_iter=5, warm_start=True, random_state=0).fit(X, y)
    loss = model.loss_
    assert model.set_params(solver="lbfgs").fit(X, y).loss_ < loss
    assert model.set_params(solver="sgd").partial_fit(X, y).loss_ < loss


def test_dense_and_sparse_rows_may_alternate():
    for first, second in [(X, scipy.sparse.csr_array(X)), (scipy.sparse.csr_array(X), X)]:
        model = MLPClassifier(**QUICK, preprocessor=None).fit(first, y)
        twin = copy.deepcopy(model).partial_fit(first, y)
        expected = twin.predict_proba(first)
        assert np.allclose(model.partial_fit(second, y).predict_proba(second), expected, atol=1e-4)


def test_partial_fit_is_refused_where_it_has_no_meaning():
    assert not any(hasattr(MLPRegressor(solver=s), "partial_fit") for s in ("lbfgs", "lm", "rprop"))
    with pytest.raises(ValueError, match="early_stopping=True"):
        MLPRegressor(early_stopping=True).partial_fit(X, y)
    with pytest.raises(ValueError, match="classes must be passed"):
        MLPClassifier().partial_fit(X, y)


def test_weights_are_live(engine):
    model = classic.MLPRegressor((), max_iter=0, solver="sgd", engine=engine).fit(X, y)
    model.coefs_[0][:] = 0
    model.intercepts_ = [[2.5]]
    assert (model.predict(X) == 2.5).all()
    model.coefs_[0] = np.ones((5, 1), dtype=int)
    assert np.allclose(model.predict(X), X.sum(axis=1) + 2.5)
    model.set_params(learning_rate_init=1e-9).partial_fit(X, y)
    assert np.allclose(model.coefs_[0], 1)
