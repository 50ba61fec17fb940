"""The estimators inside scikit-learn's meta-estimators and tools, Optuna and SHAP."""

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import PartialDependenceDisplay, permutation_importance
from sklearn.metrics import log_loss
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    HalvingGridSearchCV,
    cross_validate,
    learning_curve,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from deploy.tables import classes_of, mixed_table, numeric_table
from skmlp import MLPClassifier, MLPRegressor, classic
from skmlp.callbacks import Callback
from skmlp.optimizers import Adam

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]

SMALL = {"hidden_layer_sizes": (16,), "max_iter": 15, "n_members": 1, "random_state": 0}
X, y = numeric_table(300)
NEW, NEW_Y = numeric_table(200, seed=1)


def street_table(n_rows, seed):
    """The target is 2·size, plus 3 in Oslo. Nothing else matters."""
    table = mixed_table(n_rows, seed)[0][["size", "city", "side", "count", "sold"]]
    return table, (2 * table["size"].fillna(0) + 3 * table["city"].isin(["Oslo"])).to_numpy()


TABLE, TARGET = street_table(400, 0)
NEW_TABLE, NEW_TARGET = street_table(200, 1)


@pytest.fixture(scope="module")
def regressor():
    return MLPRegressor(**SMALL | {"max_iter": 40}).fit(TABLE, TARGET)


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
@pytest.mark.parametrize("labels", [["no", "yes"], ["a", "b", "c"]], ids=len)
def test_calibration(method, labels):
    model = CalibratedClassifierCV(MLPClassifier(**SMALL | {"n_members": 2}), method=method, cv=2)
    model.fit(TABLE, classes_of(TARGET, labels), sample_weight=np.linspace(1, 2, len(TABLE)))
    assert_allclose(model.predict_proba(NEW_TABLE).sum(axis=1), 1)
    assert model.score(NEW_TABLE, classes_of(NEW_TARGET, labels)) > 0.75


def test_calibration_mends_a_timid_model():
    timid = classic.MLPClassifier(alpha=10.0, learning_rate_init=0.01, **SMALL).fit(X, y > 0)
    model = CalibratedClassifierCV(FrozenEstimator(timid)).fit(NEW[:100], NEW_Y[:100] > 0)
    before, after = (log_loss(NEW_Y[100:] > 0, m.predict_proba(NEW[100:])) for m in (timid, model))
    assert after < 0.8 * before


def test_stacking_on_a_raw_table():
    pair = [(name, MLPRegressor(activation=name, **SMALL)) for name in ("relu", "tanh")]
    model = ensemble.StackingRegressor(pair, MLPRegressor(**SMALL), cv=2).fit(TABLE, TARGET)
    assert model.score(NEW_TABLE, NEW_TARGET) > 0.85

    pair = [(name, MLPClassifier(activation=name, **SMALL)) for name in ("relu", "tanh")]
    model = ensemble.StackingClassifier(pair, cv=2).fit(TABLE, np.where(TARGET > 1, "hi", "lo"))
    assert model.score(NEW_TABLE, np.where(NEW_TARGET > 1, "hi", "lo")) > 0.85


def test_bagging_with_gaps_and_a_rare_class():
    rows = np.where(np.arange(4) * X > 5, np.nan, X)
    model = ensemble.BaggingRegressor(MLPRegressor(**SMALL), 3, random_state=0).fit(rows, y)
    assert model.score(NEW, NEW_Y) > 0.8
    assert len({member.random_state for member in model.estimators_}) == 3

    # Bagging leaves rows out by giving them no weight, so some members never meet class 0.
    labels = np.append(0, 1 + (y[1:] > 0))
    model = ensemble.BaggingClassifier(MLPClassifier(**SMALL), 4, max_samples=0.6, random_state=0)
    model.fit(rows, labels)
    assert {0 in drawn for drawn in model.estimators_samples_} == {False, True}
    assert model.score(NEW, 1 + (NEW_Y > 0)) > 0.85


def test_boosting_and_a_transformed_target():
    boosted = ensemble.AdaBoostClassifier(MLPClassifier(**SMALL), n_estimators=3, random_state=0)
    assert boosted.fit(X, y > 0).score(NEW, NEW_Y > 0) > 0.85
    logged = TransformedTargetRegressor(MLPRegressor(**SMALL), func=np.log, inverse_func=np.exp)
    assert logged.fit(TABLE, np.exp(TARGET / 5)).score(NEW_TABLE, np.exp(NEW_TARGET / 5)) > 0.8


@pytest.mark.parametrize(
    "resources",
    [{"min_resources": 100}, {"resource": "max_iter", "min_resources": 4, "max_resources": 16}],
    ids=["rows", "epochs"],
)
def test_halving_search(resources):
    grid = {"learning_rate_init": [1e-9, 0.05], "solver__amsgrad": [False, True]}
    search = HalvingGridSearchCV(
        MLPRegressor(solver=Adam(), **SMALL),
        grid,
        factor=2,
        cv=2,
        error_score="raise",
        random_state=0,
        **resources,
    )
    assert search.fit(TABLE, TARGET).best_params_["learning_rate_init"] == 0.05
    assert search.n_iterations_ > 1


@pytest.mark.parametrize("incremental", [False, True])
def test_learning_curve(incremental):
    options = {"cv": 2, "train_sizes": [0.1, 1.0], "exploit_incremental_learning": incremental}
    options["scoring"] = "neg_log_loss"  # The half dozen updates of one pass move no decision.
    scores = learning_curve(MLPClassifier(**SMALL), X, y > 0, error_score="raise", **options)[2]
    assert scores[1].mean() > scores[0].mean()


def test_permutation_importance(regressor):
    found = permutation_importance(regressor, NEW_TABLE, NEW_TARGET, n_repeats=2, random_state=0)
    importance = pd.Series(found.importances_mean, TABLE.columns)
    assert importance[["size", "city"]].min() > 0.3
    assert importance.drop(["size", "city"]).abs().max() < 0.03


def test_partial_dependence_display(regressor):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    display = PartialDependenceDisplay.from_estimator(
        regressor,
        NEW_TABLE.dropna(),
        ["size", "city"],
        categorical_features=["city"],
        grid_resolution=5,
        ax=figure.subplots(1, 2),
    )
    size, city = display.pd_results
    assert_allclose(np.polyfit(size.grid_values[0], size.average[0], 1)[0], 2, atol=0.2)
    effect = pd.Series(city.average[0], city.grid_values[0])
    assert_allclose(effect["Oslo"] - effect.drop("Oslo"), 3, atol=0.4)


def test_groups_reach_the_search_and_the_validation_split(routing):
    groups = np.arange(len(X)) // 10
    model = MLPRegressor(validation_split=GroupKFold(3), **SMALL)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), model), {}, cv=GroupKFold(2), error_score="raise"
    )
    search.fit(X, y, groups=groups)
    direct = clone(model).fit(StandardScaler().fit_transform(X), y, groups=groups)
    assert search.best_estimator_[-1].validation_scores_ == direct.validation_scores_


def test_a_pipeline_transforms_the_validation_rows(routing):
    model = classic.MLPRegressor(**SMALL)
    pipeline = Pipeline([("scale", StandardScaler()), ("mlp", model)], transform_input=["X_val"])
    pipeline.fit(50 * X + 9, y, X_val=50 * NEW + 9, y_val=NEW_Y)
    assert_allclose(model.best_validation_score_, pipeline.score(50 * NEW + 9, NEW_Y))


def test_requests_reach_worker_processes(routing):
    model = MLPRegressor(**SMALL).set_fit_request(sample_weight="exposure")
    model.set_score_request(sample_weight=False)
    exposure = np.arange(len(X)) % 2
    spoiled = np.where(exposure, y, 100)
    options = {"params": {"exposure": exposure}, "cv": 2, "return_estimator": True}
    with joblib.parallel_config(backend="multiprocessing"):  # Forked workers start at once.
        serial, parallel = (
            cross_validate(model, X, spoiled, n_jobs=n_jobs, **options)["estimator"][0]
            for n_jobs in (1, 2)
        )
    assert parallel.score(NEW, NEW_Y) > 0.5
    assert_array_equal(parallel.predict(NEW), serial.predict(NEW))


@pytest.mark.parametrize("n_members", [1, 3])
def test_optuna_prunes_through_a_callback(n_members):
    optuna = pytest.importorskip("optuna")

    class Pruning(Callback):
        def __init__(self, trial):
            self.trial = trial

        def on_validation(self, state):
            if state.member == 0:
                self.trial.report(state.validation_score, state.epoch)
                if self.trial.should_prune():
                    raise optuna.TrialPruned

    def objective(trial):
        rate = trial.suggest_float("rate", 1e-9, 1, log=True)
        model = MLPRegressor(learning_rate_init=rate, callbacks=[Pruning(trial)], **SMALL)
        return model.set_params(n_members=n_members).fit(X, y).score(NEW, NEW_Y)

    pruner = optuna.pruners.MedianPruner(n_startup_trials=1, n_warmup_steps=3)
    study = optuna.create_study(direction="maximize", pruner=pruner)
    for rate in 0.03, 1e-9:
        study.enqueue_trial({"rate": rate})
    study.optimize(objective, n_trials=2)
    good, bad = study.trials
    assert (good.state.name, good.last_step) == ("COMPLETE", SMALL["max_iter"])
    assert (bad.state.name, bad.last_step) == ("PRUNED", 3)


def test_shap_values_of_a_linear_network():
    shap = pytest.importorskip("shap")
    model = classic.MLPRegressor((), solver="lbfgs", random_state=0).fit(X, y)
    values = shap.KernelExplainer(model.predict, X[:20]).shap_values(NEW[:3], silent=True)
    assert_allclose(values, (NEW[:3] - X[:20].mean(axis=0)) * model.coefs_[0].T, atol=1e-8)


def test_shap_on_a_raw_table(regressor):
    shap = pytest.importorskip("shap")

    def predict(rows):
        return regressor.predict(pd.DataFrame(rows, columns=TABLE.columns))

    rows = NEW_TABLE[:10]
    explainer = shap.KernelExplainer(predict, TABLE[:20].to_numpy())
    values = explainer.shap_values(rows.to_numpy(), silent=True)
    assert_allclose(
        values.sum(axis=1) + explainer.expected_value, regressor.predict(rows), atol=1e-5
    )
    assert set(TABLE.columns[np.abs(values).mean(axis=0).argsort()[-2:]]) == {"size", "city"}
