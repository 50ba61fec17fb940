import pickle
import re
import warnings

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import QUICK, outputs_of, problem, raw_table
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags

from skmlp import MLPClassifier, MLPRegressor, classic, optimizers, schedules
from skmlp.losses import Huber, Quantile
from skmlp.optimizers import SGD, Adam, RMSProp
from skmlp.preprocessing import Embedding
from skmlp.regularizers import Dropout, NormConstraint, Penalty

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Maximum iterations")]
X, y = problem("regression")


@pytest.mark.filterwarnings("error", "ignore:Maximum iterations")
@pytest.mark.parametrize("solver", optimizers._BY_NAME)
@pytest.mark.parametrize("preset", ["tabular", "classic"])
def test_resolved_params_repeat_the_fit_under_either_preset(solver, preset):
    sizes = (16, 16) if (preset, solver) == ("classic", "muon") else "auto"  # It needs two layers.
    model = MLPRegressor(sizes, solver=solver, preset=preset, max_iter=3).fit(X, y)
    resolved = model.resolved_params_
    assert resolved.keys() == model.get_params(deep=False).keys()
    assert not [
        name for name, value in resolved.items() if isinstance(value, str) and value == "auto"
    ]
    assert np.array_equal(MLPRegressor(**resolved).fit(X, y).predict(X), model.predict(X))
    other = {**resolved, "preset": "classic" if preset == "tabular" else "tabular"}
    with warnings.catch_warnings(action="ignore"):
        assert np.array_equal(MLPRegressor(**other).fit(X, y).predict(X), model.predict(X))


def test_resolved_params_of_a_raw_table_repeat_the_fit():
    table, target = raw_table()
    model = MLPClassifier(max_iter=3).fit(table, target > 0)
    again = MLPClassifier(**model.resolved_params_).fit(table, target > 0)
    assert np.array_equal(again.predict_proba(table), model.predict_proba(table))


def test_nested_keys_turn_names_into_objects():
    model = MLPRegressor(solver="adam", dropout=0.2, loss="huber", preprocessor="tabular")
    model.set_params(penalty=None)
    model.set_params(solver__amsgrad=True, dropout__kind="gaussian", loss__delta=2, penalty__l1=0.1)
    assert (model.solver, model.dropout) == (Adam(amsgrad=True), Dropout(0.2, "gaussian"))
    assert (model.loss, model.penalty) == (Huber(2), Penalty(l1=0.1))
    assert model.set_params(preprocessor__clip=2.0).preprocessor.clip == 2.0
    assert model.set_params(solver="sgd", solver__dampening=0.5).solver == SGD(0.5)
    assert MLPRegressor(loss="huber").set_params(loss__delta=3).loss is not model.loss
    with pytest.raises(ValueError, match=r"solver='auto'.*skmlp.optimizers.Adam\(\)"):
        MLPRegressor().set_params(solver__amsgrad=True)


def test_options_are_tuned_in_a_grid():
    grid = {"solver__amsgrad": [False, True], "penalty__l1": [0.0, 1.0]}
    model = classic.MLPRegressor(
        8, solver="adam", penalty=None, beta_2=0.5, max_iter=30, random_state=0
    )
    search = GridSearchCV(model, grid, cv=2, error_score="raise").fit(X, y)
    assert len(set(search.cv_results_["mean_test_score"])) == 4
    assert model.solver == "adam"


def test_a_fitted_model_keeps_its_settings_when_an_option_is_changed():
    model = MLPRegressor(**QUICK, solver=Adam()).fit(X, y).set_params(solver__amsgrad=True)
    assert model.resolved_params_["solver"] == Adam()


@pytest.mark.parametrize("preset", ["classic", "tabular"])
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("momentum", {"solver": "adam", "momentum": 0.5}),
        ("beta_1", {"solver": "sgd", "beta_1": 0.5}),
        ("epsilon", {"solver": "adamax", "epsilon": 1e-3}),
        ("max_fun", {"max_fun": 10}),
        ("nesterovs_momentum", {"solver": SGD(0.1), "nesterovs_momentum": True}),
        ("dampening", {"solver": SGD(0.1), "momentum": 0}),
        ("dropout", {"solver": "lbfgs", "dropout": 0.2}),
        ("dropout", {"hidden_layer_sizes": (), "dropout": 0.2}),
        ("batch_size", {"solver": "rprop", "batch_size": 16}),
        ("batch_size", {"batch_size": 999}),
        ("accumulate", {"batch_size": "full", "accumulate": 2}),
        ("learning_rate", {"solver": "lbfgs", "learning_rate": "cosine"}),
        ("clip_norm", {"solver": "lbfgs", "clip_norm": 1}),
        ("power_t", {"power_t": 0.2}),
        ("flat_spot", {"flat_spot": 0.1}),
        ("refit", {"early_stopping": False, "refit": True}),
        ("scoring", {"early_stopping": False, "scoring": "explained_variance"}),
        ("validation_fraction", {"n_members": 2, "validation_fraction": 0.3}),
        ("categorical_features", {"preprocessor": None, "categorical_features": [0]}),
    ],
)
def test_a_setting_without_effect_warns(name, params, preset):
    with pytest.warns(UserWarning, match=f"{name}.*(no effect|clipped)"):
        MLPRegressor(**{**QUICK, "preset": preset, **params}).fit(X, y)


def test_a_bag_of_words_is_not_embedded():
    sparse = scipy.sparse.random(len(X), 500, density=0.02, random_state=0)
    with pytest.warns(UserWarning, match="embedding.*no effect on sparse"):
        model = MLPRegressor(**QUICK, embedding="periodic").fit(sparse, y)
    assert model.coefs_[0].shape == (500, 16)
    with pytest.raises(ValueError, match="would make sparse input dense"):
        MLPRegressor(**QUICK, input_dropout=Dropout(kind="alpha")).fit(sparse, y)


def test_tags_follow_the_preprocessor():
    takes_gaps = [
        get_tags(MLPRegressor(**params)).input_tags.allow_nan
        for params in (
            {},
            {"preset": "classic"},
            {"preprocessor": "standard"},
            {"preset": "classic", "preprocessor": "tabular"},
            {"preprocessor": StandardScaler()},
        )
    ]
    assert takes_gaps == [True, False, False, True, True]


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_every_parameter_and_attribute_is_documented(kind):
    model = kind(**QUICK).fit(X, y > 0)
    documented = set(re.findall(r"\w+", " ".join(re.findall(r"^(.+?) : ", kind.__doc__, re.M))))
    attributes = {name for name in vars(model) if name.endswith("_")}
    assert set(model.get_params(deep=False)) | attributes <= documented


def test_a_subclass_with_few_parameters_works():
    class Small(MLPRegressor):
        def __init__(self, width=4):
            super().__init__((width,), max_iter=2)
            self.width = width

    assert clone(Small(3)).fit(X, y).coefs_[-1].shape[0] == 3


OPTIONS = {
    "solver": [Adam(True), RMSProp(centered=True), SGD(0.1), "padam", "adadelta", "rprop", "lbfgs"],
    "learning_rate": ["adaptive", "invscaling", schedules.Throttle(), schedules.Step(3)],
    "activation": ["gelu", ["logistic", "sine"]],
    "weight_init": ["by_activation", "data"],
    "dropout": [0.1, [Dropout(0.2, "alpha"), Dropout(0.1, "gaussian")]],
    "input_dropout": [0.1],
    "penalty": [Penalty(l1=1e-3, l2_bias=True), [None, Penalty(l2=0.1), None]],
    "weight_decay": [0.1, [0.0, 0.1, 0.0]],
    "weight_averaging": [0.9],
    "norm_constraint": [NormConstraint(min_norm=0.1, max_norm=2)],
    "clip_value": [0.1],
    "clip_norm": [0.5],
    "batch_size": ["full", "proportional", 7],
    "accumulate": [3],
    "loss": ["absolute_error", Huber(0.5), Quantile([0.2, 0.6])],
    "embedding": [None, "piecewise", Embedding(n_bins=3)],
    "preset": ["classic"],
    "n_init": [2],
    "refit": [True],
    "early_stopping": [True, False],
    "validation_interval": [2],
}


@pytest.mark.filterwarnings("ignore:.*no effect")
@settings(max_examples=60)
@given(st.fixed_dictionaries({}, optional={k: st.sampled_from(v) for k, v in OPTIONS.items()}))
def test_any_combination_clones_pickles_and_agrees_between_the_engines(params):
    fixed = {"max_iter": 3, "n_members": 2, "dtype": "float64", "random_state": 0}
    model = MLPRegressor((6, 5), learning_rate_init=0.003, **fixed)
    model = pickle.loads(pickle.dumps(clone(model.set_params(**params)))).fit(X, y)
    twin = clone(model).set_params(engine="numpy").fit(X, y)
    reloaded = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(outputs_of(reloaded, X), outputs_of(twin, X), atol=1e-6)
