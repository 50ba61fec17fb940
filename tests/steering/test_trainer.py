import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

from skmlp import MLPClassifier, MLPRegressor, Trainer
from skmlp.callbacks import CancelToken, Checkpoint
from steering.cases import (
    RICH,
    Crash,
    On,
    X,
    classifier,
    crash_after,
    essence,
    full_batch,
    labels,
    regressor,
    y,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

MOVES = {
    "step": Trainer.step,
    "seven": lambda trainer: trainer.step(7),
    "epoch": Trainer.run_epoch,
    "attempt": Trainer.run_attempt,
    "parts": lambda t: (t.forward(), t.loss("training"), t.apply(t.gradient()), t.to_estimator()),
}
CASES = {
    "plain": (regressor(), y),
    "rich": (classifier(**RICH), labels),
    "numpy": (regressor(**RICH, engine="numpy"), y),
    "patience": (regressor(n_iter_no_change=1, tol=0.1, n_init=3, max_iter=30), y),
    "tabular": (MLPClassifier(max_iter=3, n_members=2, random_state=0), labels),
    "calibrated": (MLPRegressor(loss="poisson", max_iter=3, n_members=2, random_state=0), y**2),
}


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("case", CASES)
def test_stepping_by_hand_equals_fit(case, move):
    estimator, target = CASES[case]
    trainer = Trainer(estimator, X, target)
    while not trainer.done:
        MOVES[move](trainer)
    assert essence(trainer.to_estimator()) == essence(clone(estimator).fit(X, target))
    assert not hasattr(estimator, "n_iter_")
    with pytest.raises(RuntimeError, match="Training is over"):
        trainer.step()


def test_full_batch_solvers():
    for solver, move in [("lm", Trainer.step), ("lbfgs", Trainer.run_attempt)]:
        estimator = full_batch(solver, n_init=2)
        trainer = Trainer(estimator, X, y)
        assert trainer.gradient().shape == trainer.weights.shape
        with pytest.raises(ValueError, match="follows a learning rate"):
            trainer.apply()
        while not trainer.done:
            move(trainer)
        assert essence(trainer.to_estimator()) == essence(estimator.fit(X, y))
    with pytest.raises(ValueError, match="L-BFGS"):
        Trainer(estimator, X, y).step()


def test_the_order_of_runs():
    trainer, seen = Trainer(regressor(**RICH), X, y), []
    while True:
        seen.append(
            (trainer.status.member, "refit" if trainer.status.refit else trainer.status.attempt)
        )
        trainer.run_epoch()
        if not trainer.next_attempt():
            break
    assert seen == [(m, run) for m in (0, 1) for run in (0, 1, "refit")]
    assert trainer.done
    assert trainer.to_estimator().history_["epoch"] == [1] * 6


def test_forward_gradient_and_apply_by_hand():
    estimator = regressor(hidden_layer_sizes=(), solver="sgd", momentum=0.0, alpha=0.0)
    weights = np.r_[np.zeros(10), np.ones(110)]
    trainer = Trainer(estimator, X.tolist(), y, weights)
    trainer.step()
    before, rows = trainer.weights, trainer.batch_indices
    assert len(rows) == 32 and rows.min() >= 10
    residuals = X[rows] @ before[:5] + before[5] - y[rows]
    assert_allclose(trainer.forward()[:, 0] - y[rows], residuals)
    assert trainer.loss() == pytest.approx(np.mean(residuals**2) / 2)
    assert_allclose(trainer.gradient(), np.r_[X[rows].T @ residuals, residuals.sum()] / 32)
    assert_array_equal(trainer.weights, before)
    assert trainer.status.update == 1

    assert trainer.apply(np.arange(6)) == pytest.approx(np.mean(residuals**2) / 2)
    assert_allclose(trainer.weights, before - 0.02 * np.arange(6))


def test_gauss_newton_of_a_linear_model_also_when_done(monkeypatch):
    monkeypatch.setattr("skmlp._training.workspace._PIECE_WORK", 1)
    many = np.tile(X, (20, 1))  # More than one piece.
    trainer = Trainer(regressor(hidden_layer_sizes=(), alpha=0.0, max_iter=0), many, many[:, 0])
    assert trainer.done
    design = np.c_[X, np.ones(120)]
    matrix, gradient = trainer.gauss_newton()
    assert_allclose(matrix, design.T @ design / 120)
    assert_allclose(gradient, design.T @ (design @ trainer.weights - X[:, 0]) / 120)


@pytest.mark.parametrize("engine", ["auto", "numpy"])
def test_frozen_parameters_stay_under_momentum_decay_and_a_given_gradient(engine):
    trainer = Trainer(regressor(solver="adamw", weight_decay=0.5, engine=engine), X, y)
    trainer.step(3)
    before = trainer.split(trainer.freeze().unfreeze("*_1").weights)
    assert trainer.frozen == ["coef_0", "intercept_0"]
    assert not trainer.split(trainer.gradient())["coef_0"].any()
    trainer.apply(np.ones_like(trainer.weights))
    trainer.run_epoch()
    same = [k for k, v in trainer.split(trainer.weights).items() if (v == before[k]).all()]
    assert same == trainer.frozen
    trainer.unfreeze().step()
    assert (trainer.split(trainer.weights)["coef_0"] != before["coef_0"]).all()


def test_calibration_leaves_a_frozen_intercept():
    estimator, counts = CASES["calibrated"]
    trainer = Trainer(clone(estimator).set_params(n_members=1), X, counts).freeze("intercept_*")
    first = trainer.status.estimator().intercepts_[-1]
    assert_array_equal(trainer.finish().intercepts_[-1], first)


@pytest.mark.parametrize("random_state", [0, None])
def test_state_out_and_in_at_every_kind_of_moment(random_state):
    estimator = classifier(**RICH, random_state=random_state, max_iter=2)
    trainer, states = Trainer(estimator, X, labels), []
    trainer.freeze("intercept_0")
    while not trainer.done:
        trainer.step(3)
        states.append(trainer.get_state())
    expected = essence(trainer.to_estimator())
    for state in states:
        saved = pickle.dumps(state)
        assert b"skmlp._" not in saved
        other = Trainer(estimator, X, labels).set_state(pickle.loads(saved))
        assert essence(other.finish()) == expected
        assert other.to_estimator().random_state == random_state
    for _ in range(2):
        assert essence(trainer.set_state(states[0]).finish()) == expected


def test_a_foreign_state_is_refused():
    state = Trainer(regressor(), X, y).get_state()
    for estimator, target in [
        (regressor(alpha=1.0), y),
        (regressor(random_state=1), y),
        (regressor(), -y),
    ]:
        with pytest.raises(ValueError, match="other settings or data"):
            Trainer(estimator, X, target).set_state(state)
    with pytest.raises(ValueError, match="newer skmlp"):
        Trainer(regressor(), X, y).set_state(state | {"format_version": 999})


def test_from_estimator_is_a_warm_start_that_leaves_the_original():
    fitted = regressor(n_members=2, dropout=0.1).fit(X, y)
    before = essence(fitted)
    trainer = Trainer.from_estimator(fitted, X[:80], y[:80])
    assert_array_equal(trainer.to_estimator().predict(X), fitted.predict(X))
    tuned = trainer.finish()
    assert essence(fitted) == before
    assert tuned.warm_start is False
    assert essence(tuned) == essence(fitted.set_params(warm_start=True).fit(X[:80], y[:80]))
    with pytest.raises(NotFittedError):
        Trainer.from_estimator(regressor(), X, y)


def test_an_estimator_from_mid_fit_shares_nothing():
    trainer = Trainer(regressor(), X, y)
    trainer.step(5)
    model = trainer.to_estimator()
    assert model.stop_reason_ == "unfinished"
    assert_array_equal(model.coefs_[0], trainer.split(trainer.weights)["coef_0"])
    trainer.finish().coefs_[0][...] = 0
    assert essence(trainer.to_estimator()) == essence(regressor().fit(X, y))


def test_validate_sees_assigned_weights():
    trainer = Trainer(regressor(early_stopping=True, scoring="loss"), X, y, X_val=X, y_val=y)
    trainer.run_epoch()
    assert trainer.validate() == pytest.approx(-trainer.loss("validation"))
    trainer.weights = np.zeros_like(trainer.weights)
    assert trainer.validate() == pytest.approx(-np.mean(y**2) / 2)


@pytest.mark.parametrize("event", ["gradient", "update", "epoch_end", "validation"])
def test_training_goes_on_after_an_exception_in_a_callback(event):
    trainer = Trainer(regressor(**RICH, callbacks=[crash_after(3, event)]), X, y)
    with pytest.raises(Crash):
        trainer.finish()
    assert essence(trainer.finish()) == essence(regressor(**RICH).fit(X, y))


def test_callbacks_cancel_and_checkpoints_work_as_in_fit(tmp_path):
    token, ends = CancelToken(), []
    estimator = regressor(**RICH, callbacks=[token, Checkpoint(tmp_path), On(fit_end=ends.append)])
    trainer = Trainer(estimator, X, y)
    trainer.step(6)
    token.cancel()
    assert trainer.finish().stop_reason_ == ends[0].estimator.stop_reason_ == "cancelled"
    token.reset()
    again = Trainer(estimator, X, y)
    assert again.status.update > 6
    assert essence(again.finish()) == essence(regressor(**RICH).fit(X, y))


def test_divergence_raises_and_a_state_recovers():
    trainer = Trainer(regressor(solver="sgd"), X, y)
    state = trainer.get_state()
    trainer.status.override_learning_rate(1e30)
    with pytest.raises(ValueError, match="non-finite parameter weights"):
        trainer.finish()
    with pytest.raises(RuntimeError, match="no model"):
        trainer.to_estimator()
    assert essence(trainer.set_state(state).finish()) == essence(regressor(solver="sgd").fit(X, y))


def test_bad_arguments_are_named():
    trainer = Trainer(regressor(), X, y)
    bad = trainer.weights
    bad[-1] = np.nan
    for call, message in [
        (lambda: trainer.apply(np.zeros(3)), r"gradient must have shape \(57,\)"),
        (lambda: trainer.apply(bad), "not finite, first in intercept_1"),
        (lambda: trainer.freeze("coef_9"), "'coef_9' matches none"),
        (lambda: trainer.step(0), "n_updates"),
        (lambda: trainer.forward("test"), "rows"),
        (trainer.validate, "no validation rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert trainer.status.update == 0
    with pytest.raises(TypeError, match="not Ridge"):
        Trainer(Ridge(), X, y)
    with pytest.warns(UserWarning, match="max_time has no effect"):
        Trainer(regressor(max_time=1.0), X, y)
