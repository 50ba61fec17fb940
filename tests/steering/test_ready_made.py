import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import log_loss, mean_absolute_error, root_mean_squared_error

from skmlp.callbacks import (
    CancelToken,
    Checkpoint,
    PerfectFit,
    RecordErrors,
    RelativeConvergence,
    Smoothing,
    TargetScore,
    ValidateAtStart,
    ValidationSet,
)
from steering.cases import RICH, On, X, classifier, essence, full_batch, labels, regressor, y

pytestmark = pytest.mark.filterwarnings("ignore:Maximum iterations")


def scripted(scores, *callbacks, **params):
    """A fit whose validation scores are given."""
    script = iter(scores)
    params = {"max_iter": len(scores), "early_stopping": True} | params
    return regressor(scoring=lambda *_: next(script), callbacks=callbacks, **params).fit(X, y)


@pytest.mark.parametrize(
    ("callback", "text"),
    [
        (CancelToken(), "CancelToken()"),
        (Checkpoint("runs", 5), "Checkpoint(directory='runs', every=5)"),
        (PerfectFit(), "PerfectFit()"),
        (RecordErrors(["rmse"]), "RecordErrors(statistics=['rmse'])"),
        (RelativeConvergence(2), "RelativeConvergence(patience=2)"),
        (Smoothing(select=True), "Smoothing(select=True)"),
        (TargetScore(0.9), "TargetScore(score=0.9)"),
        (ValidateAtStart(), "ValidateAtStart()"),
        (ValidationSet("test", X, y, every=2), "ValidationSet('test', <120 rows>, every=2)"),
    ],
)
def test_they_are_plain_settings(callback, text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved = pickle.dumps(callback)
    assert repr(callback) == text
    assert b"skmlp._" not in saved
    assert pickle.loads(saved) == clone(callback).set_params(**callback.get_params()) == callback
    model = regressor(**RICH, max_iter=2, callbacks=[callback])
    assert essence(clone(model).fit(X, y)) == essence(model.fit(X, y))
    assert pickle.dumps(callback) == saved
    assert type(callback).__name__ in repr(model)


def test_relative_convergence_counts_epochs_and_keeps_the_best():
    losses = [1.0, 0.9995, 0.9989, 0.9985, 0.998, 0.9981, 0.5]
    model = scripted([-loss for loss in losses], RelativeConvergence(3))
    assert (model.stop_reason_, model.n_iter_, model.best_iter_) == ("converged", 6, 5)
    model = scripted([0.5] * 20, RelativeConvergence(4), validation_interval=2)
    assert model.n_iter_ == 6


def test_relative_convergence_follows_the_loss_without_validation():
    curve = regressor(max_iter=100, callbacks=[RelativeConvergence(1, 0.05)]).fit(X, y).loss_curve_
    ratios = np.divide(curve[1:], curve[:-1])
    assert ratios[-1] >= 0.95 > ratios[:-1].max()


def test_target_score_skips_the_other_attempts():
    model = scripted([-3, -2, -1, 0], TargetScore(-2), n_init=3)
    assert (model.stop_reason_, model.validation_scores_) == ("target_score", [-3, -2])
    with pytest.warns(UserWarning, match="TargetScore.* no effect without validation"):
        regressor(callbacks=[TargetScore(0)]).fit(X, y)


def test_perfect_fit_stops_at_the_first_perfect_epoch():
    rows = X[np.abs(X[:, 0]) > 0.5]
    target = np.where(rows[:, 0] > 0, "yes", "no")
    callbacks = [PerfectFit(), RecordErrors(["wrong"])]
    model = classifier(max_iter=200, n_init=3, callbacks=callbacks).fit(rows, target)
    assert (model.stop_reason_, model.score(rows, target)) == ("perfect_fit", 1)
    assert model.history_["training_wrong"].index(0) == len(model.history_["epoch"]) - 1

    model.set_params(early_stopping=True, scoring="accuracy", callbacks=callbacks[:1])
    model.fit(rows, target, X_val=rows, y_val=target)
    assert (model.stop_reason_, model.score(rows, target)) == ("perfect_fit", 1)
    assert model.n_iter_ == model.best_iter_ + 1


def test_a_regressor_is_perfect_in_the_units_of_y():
    model = full_batch("lbfgs", max_iter=500, tol=0.0, alpha=0.0, target_transformer="standard")
    model.set_params(callbacks=[PerfectFit(20.0)]).fit(X, 1000 * X[:, 0])
    assert model.stop_reason_ == "perfect_fit"
    assert 2 < root_mean_squared_error(1000 * X[:, 0], model.predict(X)) < 20


def test_validating_at_the_start_lets_the_first_weights_win():
    model = scripted([5, 1, 2], ValidateAtStart(), ValidationSet("all", X, y), max_iter=2)
    first = regressor(max_iter=0).fit(X, y)
    assert (model.history_["epoch"], model.best_iter_) == ([0, 1, 2], 0)
    assert model.history_["all_score"][0] == first.score(X, y)
    assert_array_equal(model.coefs_[0], first.coefs_[0])


def test_each_validation_set_is_scored_whole_and_steers_nothing():
    weights = np.arange(7.0)
    sets = [
        ValidationSet("big", X, y, every=4),
        ValidationSet("small", X[:7], y[:7], weights, scoring="neg_mean_absolute_error"),
    ]
    model = regressor(preprocessor="standard", callbacks=sets).fit(X, y)
    assert_array_equal(model.predict(X), regressor(preprocessor="standard").fit(X, y).predict(X))
    assert np.isfinite(model.history_["big_score"]).tolist() == [0, 0, 0, 1, 0, 1]
    assert model.history_["big_score"][-1] == model.score(X, y)
    error = mean_absolute_error(y[:7], model.predict(X[:7]), sample_weight=weights)
    assert model.history_["small_score"][-1] == -error
    assert np.isnan(model.history_["validation_score"]).all()
    with pytest.raises(ValueError, match="named 'big'"):
        regressor(callbacks=[sets[0], sets[0]]).fit(X, y)


def test_only_a_fitted_models_state_drops_the_rows():
    model = regressor(callbacks=[ValidationSet("all", X, y)])
    assert X.tobytes() in pickle.dumps(model)
    saved = pickle.dumps(model.fit(X, y))
    assert X.tobytes() not in saved
    assert_array_equal(clone(model).callbacks[0].X, X)
    with pytest.warns(UserWarning, match="'all' has no rows"):
        assert "all_score" not in pickle.loads(saved).fit(X, y).history_


def test_smoothing_averages_what_was_seen_and_forgets_a_nan():
    model = scripted([4, 2, np.nan, 6, 8, 2], Smoothing(2))
    assert_array_equal(model.history_["smoothed_score"], [4, 3, np.nan, np.nan, 7, 5])
    assert model.history_["smoothed_loss"][-1] == np.mean(model.loss_curve_[-2:])
    assert model.best_iter_ == 5


def test_a_smoothed_score_can_select():
    scores = [1, 9, 1, 6, 6, 0]
    model = scripted(scores, Smoothing(2, select=True))
    assert (model.best_iter_, model.best_validation_score_) == (5, 6)
    assert model.history_["raw_score"] == scores


def test_smoothing_over_updates():
    losses = []
    callbacks = [Smoothing(6, per="update"), On(update=lambda s: losses.append(s.batch_loss))]
    smoothed = regressor(max_iter=2, callbacks=callbacks).fit(X, y).history_["smoothed_loss"]
    assert_allclose(smoothed, [np.mean(losses[:4]), np.mean(losses[2:])])


def test_recorded_errors_are_in_the_users_terms():
    targets, weights = np.c_[1000 * y + 5, y], np.arange(120.0)
    model = regressor(dropout=0.3, target_transformer="standard", callbacks=[RecordErrors()])
    record = model.fit(X, targets, weights).history_
    squares = np.average((model.predict(X) - targets) ** 2, axis=0, weights=weights)
    assert record["training_rmse"][-1] == pytest.approx(np.sqrt(squares.mean()))

    model = classifier(preprocessor="standard", callbacks=[RecordErrors(["accuracy", "log_loss"])])
    record = model.fit(X[:90], labels[:90], X_val=X[90:], y_val=labels[90:]).history_
    assert_allclose(record["validation_accuracy"], record["validation_score"])
    expected = log_loss(labels[:90], model.predict_proba(X[:90]))
    assert record["training_log_loss"][model.best_iter_ - 1] == pytest.approx(expected)

    model = classifier(callbacks=[RecordErrors()]).fit(X, X[:, :2] > 0)
    assert model.history_["training_wrong"][-1] == (model.predict(X) != (X[:, :2] > 0)).sum()
    with pytest.raises(ValueError, match="'statistics' parameter must be one of 'mse'"):
        regressor(callbacks=[RecordErrors(["accuracy"])]).fit(X, y)
