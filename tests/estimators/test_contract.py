"""Promises of the public interface, tried with the default's members and embeddings on."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from samples import outputs_of, problem, raw_table
from sklearn import neural_network
from sklearn.base import clone

import skmlp
from skmlp import MLPClassifier, MLPRegressor, classic
from skmlp.callbacks import Callback, Checkpoint
from skmlp.losses import Quantile

#: Shortens a fit, and leaves the other defaults alone.
SHORT = {"max_iter": 3, "random_state": 0}
NAMES = ["MLPClassifier", "MLPRegressor"]


def parameters_of(function, kind):
    return [p.name for p in inspect.signature(function).parameters.values() if p.kind is kind]


@pytest.mark.parametrize("module", [skmlp, classic])
@pytest.mark.parametrize("name", NAMES)
def test_signatures(module, name):
    kind, model = inspect.Parameter, getattr(module, name)()
    positional = parameters_of(type(model), kind.POSITIONAL_OR_KEYWORD)
    assert positional == ["hidden_layer_sizes", "activation"]
    assert parameters_of(model.fit, kind.POSITIONAL_OR_KEYWORD) == ["X", "y", "sample_weight"]
    by_keyword = parameters_of(model.fit, kind.KEYWORD_ONLY)
    assert by_keyword == ["X_val", "y_val", "sample_weight_val", "groups"]
    streamed = parameters_of(model.partial_fit, kind.POSITIONAL_OR_KEYWORD)
    assert streamed == ["X", "y", "sample_weight"] + ["classes"] * (name == "MLPClassifier")


@pytest.mark.parametrize("name", NAMES)
def test_a_default_is_scikit_learns_or_auto_and_the_classic_import_changes_only_the_preset(name):
    ours = getattr(skmlp, name)().get_params()
    for parameter, value in getattr(neural_network, name)().get_params().items():
        assert ours[parameter] in ("auto", value), parameter
    assert getattr(classic, name)().get_params() == {**ours, "preset": "classic"}


@pytest.mark.parametrize("name", NAMES)
def test_validation_arguments_are_requested_by_default(name):
    requests = getattr(skmlp, name)().get_metadata_routing().fit.requests
    requested = {argument for argument, request in requests.items() if request is True}
    assert requested == {"groups", "X_val", "y_val", "sample_weight_val"}


def test_the_record_of_an_ensemble_is_its_first_members():
    X, y = raw_table()
    model = MLPRegressor(**SHORT).fit(X, y)
    first, second = model.members_[:2]
    for name in ("n_iter_", "best_iter_", "loss_curve_", "validation_scores_"):
        assert getattr(model, name) == getattr(first, name)
    assert model.loss_curve_ != second.loss_curve_
    assert_array_equal(model.coefs_[0], first.coefs_[0])
    assert_array_equal(model.hidden_features(X), first.hidden_features(X))

    history = pd.DataFrame(model.history_)
    assert history["member"].nunique() == len(model.members_)
    assert not history.duplicated(["member", "attempt", "refit", "epoch"]).any()
    assert history.query("member == 0 and not refit")["loss"].tolist() == model.loss_curve_


def test_training_a_member_further_leaves_the_ensemble_alone():
    X, y = problem("regression")
    model = MLPRegressor(**SHORT).fit(X, y)
    before, member = pickle.dumps(model), model.members_[1]
    earlier = member.predict(X)
    assert not np.allclose(member.partial_fit(X, -y).predict(X), earlier)
    assert pickle.dumps(model) == before


def test_predicting_stores_nothing():
    X, y = raw_table()
    model = MLPClassifier(**SHORT).fit(X, y > 0)
    names, before = set(vars(model)), pickle.dumps(model)
    for method in ("predict", "predict_proba", "hidden_features", "input_jacobian"):
        getattr(model, method)(X.assign(colour="violet"))
    assert set(vars(model)) == names
    assert pickle.dumps(model) == before


def test_quantiles_of_a_raw_row_do_not_depend_on_the_other_rows():
    X, y = raw_table()
    model = MLPRegressor(loss=Quantile([0.9, 0.1, 0.45]), **SHORT).fit(X, y)
    together = model.predict_quantiles(X)
    assert_array_equal(model.quantiles_, [0.1, 0.45, 0.9])
    assert_array_equal(model.predict(X), together[:, 1])
    for row in [0, 1, *np.flatnonzero(X["size"].isna())[:2]]:
        assert_array_equal(model.predict_quantiles(X.iloc[[row]])[0], together[row])


@pytest.mark.parametrize(
    ("task", "settings", "n_rows", "convert"),
    [
        ("binary", {}, 10, np.asarray),
        ("multilabel", {}, 90, scipy.sparse.csr_array),
        ("multiclass", {"class_weight": "balanced", "refit": True}, 90, np.asarray),
        ("positive", {"loss": "gamma"}, 90, np.asarray),
        ("regression", {"solver": "sgd", "validation_split": "last"}, 90, np.asarray),
    ],
)
@pytest.mark.filterwarnings("error")
def test_resolved_params_repeat_the_fit_without_a_warning(task, settings, n_rows, convert):
    X, y = problem(task, n_rows)
    X, kind = convert(X), MLPRegressor if y.dtype.kind == "f" else MLPClassifier
    model = kind(max_iter=3, random_state=np.random.RandomState(0), **settings).fit(X, y)
    again = kind(**model.resolved_params_).fit(X, y)
    assert_array_equal(outputs_of(again, X), outputs_of(model, X))


def test_a_finished_checkpoint_is_calibrated_once(tmp_path):
    X, y = problem("positive")
    plain = MLPRegressor(loss="poisson", **SHORT)
    saving = clone(plain).set_params(callbacks=[Checkpoint(tmp_path, every=3)])
    expected = plain.fit(X, y).predict(X)
    assert_allclose(expected.sum(), y.sum(), rtol=1e-3)
    for _ in range(2):
        assert_array_equal(clone(saving).fit(X, y).predict(X), expected)


def test_an_interrupt_in_a_later_member_leaves_the_earlier_model():
    class Interrupt(Callback):
        def on_epoch_end(self, state):
            if state.member == 2:
                raise KeyboardInterrupt

    X, y = problem("regression")
    model = MLPRegressor(**SHORT).fit(X, y)
    before = model.predict(X)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(callbacks=[Interrupt()]).fit(X[:, :3], -y)
    assert_array_equal(model.predict(X), before)
