"""Several settings on shared folds: their weights, their out-of-fold predictions, and the whole."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import outputs_of, problem
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss, r2_score, roc_auc_score
from sklearn.model_selection import KFold

from skmlp import MLPClassifier, MLPRegressor, Trainer, classic
from skmlp._training.plan import TrainingJob
from skmlp.callbacks import Callback, Checkpoint
from skmlp.losses import Quantile, QuantileMean

pytestmark = pytest.mark.slow

SMALL = {"hidden_layer_sizes": (16,), "max_iter": 8, "random_state": 0}
RIVALS = [{}, {"activation": "tanh"}, {"generated_features": ["differences", "ratios"]}]
TASKS = ["binary", "multiclass", "multilabel", "regression", "multioutput"]


def model_for(task, **params):
    kind = MLPClassifier if task in TASKS[:3] else MLPRegressor
    return kind(**SMALL | {"n_members": 3, "candidates": RIVALS} | params)


def ratio_table(n_rows=600):
    """Its target hangs on a ratio, and on a pair of categories."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.lognormal(0, 1.5, (n_rows, 4)), columns=[*"abcd"])
    X["b"] = X["a"] * rng.uniform(0.9, 1.1, n_rows)
    X["shop"] = rng.choice([*"pqrstuvwxyz"], n_rows)
    return X, 10 * X["b"] / X["a"] + rng.normal(0, 0.1, n_rows)


def test_a_useless_candidate_gets_no_weight_and_no_members():
    X, y = problem("regression", 300)
    listed = [{"learning_rate_init": 1e-9, "group_rates": None}, {"dropout": 0.1}]
    model = model_for("regression", candidates=listed).fit(X, y)
    assert model.candidates_["params"] == listed
    assert model.candidates_["weight"].tolist() == [0, 1]
    assert model.candidates_["validation_score"].argmax() == 1
    assert (model.candidates_["fit_time"] > 0).all()
    assert_allclose(model.member_weights_, [1 / 3] * 3)
    assert [member.resolved_params_["dropout"] for member in model.members_] == [0.1] * 3
    history = pd.DataFrame(model.history_)
    assert set(history["candidate"]) == {1}
    assert history.query("member == 0 and not refit")["loss"].tolist() == model.loss_curve_


@pytest.mark.parametrize("task", TASKS)
def test_without_calibration_the_answers_are_the_members_weighted_means(task):
    X, y = problem(task, 150)
    folds = list(KFold(3).split(X))
    model = model_for(task, calibration=False, validation_split=folds).fit(X, y)
    each = np.array([outputs_of(member, X) for member in model.members_])
    assert_allclose(outputs_of(model, X), np.tensordot(model.member_weights_, each, 1), atol=1e-12)
    held = model.oob_prediction_ if task in TASKS[3:] else model.oob_decision_function_
    for fold, (_, rows) in enumerate(folds):
        expected = np.tensordot(3 * model.member_weights_[fold::3], each[fold::3], 1)
        assert_allclose(held[rows], expected[rows], atol=1e-5)


@pytest.mark.parametrize("task", TASKS[:3])
def test_a_calibrated_classifier_agrees_with_itself(task):
    X, y = problem(task, 150)
    model = model_for(task).fit(X, y)
    probabilities, scores = model.predict_proba(X), model.decision_function(X)
    assert not np.allclose(
        probabilities, clone(model).set_params(calibration=False).fit(X, y).predict_proba(X)
    )
    assert_allclose(np.exp(model.predict_log_proba(X)), probabilities)
    if task == "multiclass":
        assert_allclose(np.exp(scores), probabilities)
    else:
        positive = probabilities[:, 1] if task == "binary" else probabilities
        assert_allclose(1 / (1 + np.exp(-scores)), positive)


@pytest.mark.parametrize("task", TASKS)
def test_the_jacobian_and_the_export_go_through_weights_and_calibration(task):
    X, y = problem(task, 150)
    listed = [*RIVALS, {"loss": QuantileMean(4)}] if task in TASKS[3:] else RIVALS
    model, rows = (
        model_for(task, dtype="float64", embedding=None, candidates=listed).fit(X, y),
        X[:5] + 0.01,
    )
    steps = 1e-6 * np.eye(X.shape[1])
    slopes = [(outputs_of(model, rows + s) - outputs_of(model, rows - s)) / 2e-6 for s in steps]
    expected = np.stack(slopes, axis=-1).reshape(5, -1, X.shape[1])
    assert_allclose(model.input_jacobian(rows), expected, atol=1e-5)

    runtime = pytest.importorskip("onnxruntime")
    from skmlp import to_onnx

    served = runtime.InferenceSession(to_onnx(model).SerializeToString()).run(None, {"X": X})[-1]
    assert_allclose(served, outputs_of(model, X), atol=1e-4)


@pytest.mark.parametrize(
    ("task", "scoring", "metric"),
    [
        ("binary", "roc_auc", lambda y, p: roc_auc_score(y, p[:, 1])),
        ("multiclass", "loss", lambda y, p: -log_loss(y, p)),
        ("multiclass", None, lambda y, p: np.mean(p.argmax(axis=1) == y)),
        ("regression", "r2", r2_score),
        (
            "regression",
            lambda m, X, y: -abs(m.predict(X) - y).max(),
            lambda y, p: -abs(p - y).max(),
        ),
    ],
)
def test_the_out_of_fold_score_is_scorings(task, scoring, metric):
    X, y = problem(task, 150)
    model = model_for(task, scoring=scoring, max_iter=2).fit(X, y)
    held = model.oob_prediction_ if task == "regression" else model.oob_decision_function_
    assert model.oob_score_ == pytest.approx(metric(y, held))


def test_rows_that_were_never_held_out_have_no_prediction():
    X, y = problem("regression", 100)
    weights = np.r_[np.zeros(10), np.ones(90)]
    model = MLPRegressor(**SMALL, validation_split="last", n_members=1).fit(X, y, weights)
    assert np.flatnonzero(~np.isnan(model.oob_prediction_)).tolist() == [*range(91, 100)]
    model = model_for("regression").fit(X[:70], y[:70], X_val=X[70:], y_val=y[70:])
    assert np.isnan(model.oob_prediction_).sum() == 70
    assert np.isfinite(model.oob_score_)
    assert not hasattr(classic.MLPRegressor(max_iter=0).fit(X, y), "oob_score_")


def test_noise_looks_like_noise_through_target_statistics_and_column_search():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 150, (900, 4)).astype(str)).add_prefix("id").map("c{}".format)
    X = X.join(pd.DataFrame(rng.normal(size=(900, 12))).add_prefix("x"))
    y = rng.random(900) < 0.5
    listed = [{}, {"generated_features": ["differences", "ratios", "products", "pairs"]}]
    model = model_for("binary", candidates=listed).fit(X, y)
    assert roc_auc_score(y, model.oob_decision_function_[:, 1]) < 0.56


def test_the_default_finds_a_ratio_and_its_resolved_parameters_repeat_it():
    X, y = ratio_table()
    model = MLPRegressor(**SMALL).fit(X[:500], y[:500])
    alone = MLPRegressor(**SMALL, candidates=None).fit(X[:500], y[:500])
    assert model.score(X[500:], y[500:]) > 0.9 > alone.score(X[500:], y[500:])
    assert model.resolved_params_["hidden_layer_sizes"] == (16,)
    assert {member.resolved_params_["max_iter"] for member in model.members_} == {8}
    first = model.members_[0]
    assert first.coefs_[0].shape[0] >= len(first.preprocessor_.get_feature_names_out())
    for twin in (
        MLPRegressor(**model.resolved_params_).fit(X[:500], y[:500]),
        pickle.loads(pickle.dumps(model)),
    ):
        assert_array_equal(twin.predict(X), model.predict(X))
        assert_array_equal(twin.oob_prediction_, model.oob_prediction_)


def test_a_fixed_number_of_members_means_one_setting():
    X, y = ratio_table()
    assert len(MLPRegressor(**SMALL, n_members=3, preset="best").fit(X, y).members_) == 3
    model = model_for("regression", n_members=1, candidates=[{"dropout": 0.2}, {}]).fit(X, y)
    assert [member.resolved_params_["dropout"] for member in model.members_] == [0.2]


def test_the_classic_preset_gets_folds_for_listed_candidates():
    X, y = problem("binary", 150)
    listed = [{"learning_rate_init": 1e-9}, {"learning_rate_init": 0.05}]
    with pytest.warns(ConvergenceWarning):
        model = classic.MLPClassifier(**SMALL, candidates=listed).fit(X, y)
    assert model.candidates_["weight"].argmax() == 1


@pytest.mark.parametrize("how", ["threads", "workers", "trainer", "resumed"])
def test_one_seed_gives_the_same_bits(how, tmp_path):
    class Crash(Callback):
        def on_epoch_end(self, state):
            if state.candidate == 2 and state.epoch == 3:
                raise KeyboardInterrupt

    X, y = ratio_table(200)
    model = model_for("regression", n_threads=1)
    expected = clone(model).fit(X, y)
    if how == "trainer":
        model = Trainer(model, X, y).finish()
    elif how == "resumed":
        with pytest.raises(KeyboardInterrupt):
            model.set_params(callbacks=[Checkpoint(tmp_path, None), Crash()]).fit(X, y)
        model.set_params(callbacks=[Checkpoint(tmp_path, None)]).fit(X, y)
    else:
        model.set_params(**{"n_threads": 3} if how == "threads" else {"n_jobs": 2}).fit(X, y)
    assert_array_equal(model.predict(X), expected.predict(X))
    assert model.oob_score_ == expected.oob_score_


@pytest.mark.parametrize("listed", [RIVALS, "auto"])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.filterwarnings("error")
def test_training_further_continues_the_kept_members_and_drops_what_is_stale(method, listed):
    X, y = ratio_table()
    model = MLPRegressor(**SMALL, candidates=listed, warm_start=True).fit(X, y)
    weights, n_rows = model.member_weights_, len(model.history_["epoch"])
    for _ in range(2):
        getattr(model, method)(X, y)
    assert_array_equal(model.member_weights_, weights)
    assert len(model.history_["epoch"]) >= n_rows + 2 * len(weights)
    assert model.score(X, y) > 0.9
    assert not [name for name in vars(model) if name.startswith("oob_")]


def test_a_candidate_that_diverges_is_given_up():
    X, y = problem("regression", 150)
    wild = {"solver": "sgd", "learning_rate_init": 1e30, "clip_norm": None}
    with pytest.warns(ConvergenceWarning, match="Candidate 0 had to be given up"):
        model = model_for("regression", candidates=[wild, {}]).fit(X, y)
    assert model.candidates_["weight"].tolist() == [0, 1]
    with pytest.raises(ValueError, match="diverged"):
        model_for("regression", candidates=[wild, wild]).fit(X, y)


def test_a_cancel_leaves_the_candidates_so_far():
    class Stop(Callback):
        def on_epoch_end(self, state):
            if state.candidate == 1:
                state.stop("enough", scope="fit")

    X, y = problem("regression", 150)
    model = model_for("regression", callbacks=[Stop()], n_threads=1).fit(X, y)
    assert model.stop_reason_ == "enough"
    assert model.candidates_["weight"].tolist() == [1, 0, 0]


@pytest.fixture
def clock(monkeypatch):
    """Every look at it takes a second."""
    ticks = itertools.count()
    monkeypatch.setattr("time.time", lambda: 0.0)
    monkeypatch.setattr(TrainingJob, "now", lambda _: float(next(ticks)))
    return ticks


def test_time_that_does_not_reach_a_listed_candidate_leaves_its_row_empty(clock):
    X, y = problem("regression", 150)
    model = model_for("regression", max_time=60, n_threads=1).fit(X, y)
    assert model.stop_reason_ == "max_time"
    assert model.candidates_["params"] == RIVALS
    assert np.isnan(model.candidates_["validation_score"][-1])


def test_the_best_preset_uses_the_time_that_it_is_given(clock):
    X, y = ratio_table()
    params = {"preset": "best", "max_iter": 1, "random_state": 0, "n_threads": 1}
    fixed = MLPRegressor((8,), **params).fit(X, y)
    timed = MLPRegressor((8,), **params, max_time=6000).fit(X, y)
    assert 5400 < next(clock) < 6600
    assert len(timed.candidates_["params"]) > len(fixed.candidates_["params"])


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        ([], "at least one dict"),
        ([{}, {"droput": 0.1}], r"candidates\[1\] changes 'droput'"),
        ([{}, {"n_members": 2}], r"candidates\[1\] changes n_members"),
        ([{}, {"dropout": 2}], "'dropout' parameter"),
        ([{}, {"loss": Quantile([0.1, 0.9])}], "same quantiles"),
    ],
)
def test_wrong_candidates_are_refused_by_name(listed, message):
    with pytest.raises(ValueError, match=message):
        model_for("regression", candidates=listed).fit(*problem("regression"))


def test_the_mean_of_quantiles_keeps_the_total_of_a_skewed_target():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2))
    y = np.exp(0.3 * X[:, 0] + rng.normal(0, 1.5, 2000))
    model = MLPRegressor(**SMALL, loss=QuantileMean(8), n_members=3)
    assert model.fit(X, y).predict(X).sum() == pytest.approx(y.sum(), rel=0.03)
    assert model.set_params(calibration=False).fit(X, y).predict(X).sum() < 0.85 * y.sum()


def test_the_squared_error_judges_a_list_that_starts_with_a_mean_of_quantiles():
    X, y = problem("regression", 150)
    model = MLPRegressor(**SMALL, n_members=3, candidates=[{"loss": QuantileMean(4)}, {}])
    errors = model.fit(X, y).oob_prediction_ - y
    assert model.oob_score_ == pytest.approx(-np.mean(errors**2) / np.var(y) / 2, rel=1e-3)


def test_max_size_limits_the_weights():
    X, y = ratio_table()
    params = {"n_members": 2, "max_iter": 3, "embedding": None, "random_state": 0}

    def kept(candidates, most):
        model = MLPRegressor((8,), **params, candidates=candidates, max_size=most)
        return np.count_nonzero(model.fit(X[:200], y[:200]).candidates_["weight"])

    alike = [{"max_iter": 30, "dropout": k / 1000} for k in range(6)]
    assert kept(alike, None) > 2
    assert [kept(alike, most) for most in (0.5, 1, 2, 2.9)] == [1, 1, 2, 2]
    twice_as_wide = [alike[0], alike[0] | {"hidden_layer_sizes": (16,)}]
    assert [kept(twice_as_wide, most) for most in (2, 3)] == [1, 2]
