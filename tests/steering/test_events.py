import pickle
import threading

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from skmlp._training.callback import EVENTS
from skmlp._training.solvers.batches import BatchSolver
from skmlp.callbacks import CancelToken, Checkpoint, RecordErrors, Smoothing
from steering.cases import (
    RICH,
    Crash,
    On,
    X,
    classifier,
    crash_after,
    essence,
    labels,
    regressor,
    y,
)

pytestmark = pytest.mark.filterwarnings("ignore:Maximum iterations")


def test_the_order_of_events(tmp_path):
    heard = []
    names = [event.removeprefix("on_") for event in EVENTS if event != "on_progress"]
    listener = On(**{name: lambda *_, name=name: heard.append(name) for name in names})
    callbacks = [listener, Checkpoint(tmp_path)]
    regressor(max_iter=1, batch_size=60, early_stopping=True, callbacks=callbacks).fit(X, y)
    assert heard == [
        *("fit_begin", "member_begin", "attempt_begin"),
        *("gradient", "update", "gradient", "update"),
        *("validation", "new_best", "epoch_end", "checkpoint"),
        *("attempt_end", "member_end", "fit_end"),
    ]


def test_watching_changes_no_bit():
    watcher = On(gradient=lambda state: state.gradients, update=lambda state: state.estimator())
    watched = classifier(**RICH, callbacks=[watcher]).fit(X, labels)
    assert essence(watched) == essence(classifier(**RICH).fit(X, labels))


def test_only_per_update_events_leave_the_engines_loop(tmp_path, monkeypatch):
    def single(run):
        raise Crash

    monkeypatch.setattr(BatchSolver, "_one_update", single)
    others = [Checkpoint(tmp_path), CancelToken(), Smoothing(), RecordErrors()]
    regressor(callbacks=others, verbose=2).fit(X, y)
    for callback in [On(update=print), On(gradient=print), Smoothing(per="update")]:
        with pytest.raises(Crash):
            regressor(callbacks=[callback]).fit(X, y)


def test_the_gradient_is_replaced_before_clipping_and_the_rate_overridden():
    def steer(state):
        state.gradient = np.zeros_like(state.gradient)
        state.gradients["intercept_1"][...] = 10
        state.override_learning_rate(0.5 if state.update < 4 else None)

    plain = {"solver": "sgd", "momentum": 0.0}
    first = regressor(**plain, max_iter=0).fit(X, y)
    model = regressor(**plain, max_iter=2, clip_norm=2.0, callbacks=[On(gradient=steer)]).fit(X, y)
    assert_array_equal(model.coefs_[0], first.coefs_[0])
    assert_allclose(model.intercepts_[1], first.intercepts_[1] - 2 * 4 * (0.5 + 0.02))
    assert model.history_["learning_rate"] == [0.5, 0.02]


def test_accumulated_batches_are_averaged_before_clipping():
    summed = regressor(batch_size=16, accumulate=2, clip_norm=0.1, solver="sgd").fit(X, y)
    assert essence(summed) == essence(regressor(clip_norm=0.1, solver="sgd").fit(X, y))


@pytest.mark.parametrize(
    ("scope", "runs"),
    [
        ("attempt", [(0, 0), (0, 1), (1, 0), (1, 1)]),
        ("member", [(0, 0), (1, 0)]),
        ("fit", [(0, 0)]),
    ],
)
def test_the_scopes_of_a_stop(scope, runs):
    stopper = On(epoch_end=lambda state: state.stop("enough", scope=scope))
    model = regressor(n_members=2, n_init=2, n_threads=1, callbacks=[stopper]).fit(X, y)
    assert list(zip(model.history_["member"], model.history_["attempt"], strict=True)) == runs
    assert model.stop_reason_ == "enough"


def test_a_forced_validation_keeps_the_very_weights_that_it_scored():
    seen = {}

    def judge(state):
        seen[state.update] = state.weights["coef_0"]
        state.validation_score = -1.0 if state.update == 6 else -2.0  # All of them below zero.

    force = On(update=lambda state: state.update == 6 and state.request_validation())
    model = regressor(max_iter=3, early_stopping=True, callbacks=[force, On(validation=judge)])
    assert model.fit(X, y).validation_scores_ == [-2, -1, -2, -2]
    assert_array_equal(model.coefs_[0], seen[6])


def test_attempts_are_ranked_on_validation_alone_and_a_tie_is_no_gain():
    scores = iter([1, 2, 2, 0, 1, 4, 0, 4, 4, 0, 0])
    judge = On(validation=lambda state: setattr(state, "validation_score", next(scores)))
    params = {"n_init": 3, "n_iter_no_change": 1, "early_stopping": True}
    record = regressor(**params, callbacks=[judge]).fit(X, y).history_
    assert record["attempt"] == [0] * 4 + [1] * 4 + [2] * 3
    assert record["best"].index(True) == 5


def test_every_row_counts_once_and_throughput_is_of_training_alone():
    model = regressor(batch_size=50, early_stopping=True, scoring="loss", max_iter=1)
    weights = np.arange(1.0, 8)
    model.fit(X, y, X_val=X[:7], y_val=y[:7], sample_weight_val=weights)
    errors = (model.predict(X[:7]) - y[:7]) ** 2 / 2
    assert model.best_validation_score_ == pytest.approx(-np.average(errors, weights=weights))
    assert model.t_ == 120
    flops = 1e9 * model.history_["gflops"][0] * model.history_["seconds"][0]
    assert flops == pytest.approx(6 * 120 * (5 * 8 + 8))


@pytest.mark.parametrize("event", [e.removeprefix("on_") for e in EVENTS if e != "on_abort"])
@pytest.mark.parametrize("parallel", [{"n_threads": 1}, {"n_threads": 2}, {"n_jobs": 2}])
def test_an_exception_reaches_the_caller_and_leaves_no_thread(tmp_path, event, parallel):
    model = regressor(**RICH, **parallel, callbacks=[crash_after(1, event)], max_iter=2)
    model.callbacks += [Checkpoint(tmp_path)] * (event == "checkpoint")
    heard = []
    model.callbacks.append(On(progress=heard.append))
    with joblib.parallel_config("threading"), pytest.raises(Crash):
        model.fit(X, y)
    n_heard = len(heard)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("skmlp")]
    if event != "fit_end":
        with pytest.raises(NotFittedError):
            model.predict(X)
    assert len(heard) == n_heard


def test_abort_is_told_the_exception():
    errors = []
    listener = On(abort=lambda state: errors.append(state.error))
    with pytest.raises(Crash) as caught:
        regressor(callbacks=[crash_after(2), listener]).fit(X, y)
    assert errors == [caught.value]


def test_ctrl_c_outranks_a_divergence_that_another_attempt_would_forgive():
    def spoil(state):
        if state.attempt == 0:
            state.gradient[...] = np.nan

    callbacks = [On(gradient=spoil), crash_after(1, "update", KeyboardInterrupt)]
    with pytest.raises(KeyboardInterrupt):
        regressor(n_init=2, batch_size=120, callbacks=callbacks).fit(X, y)


def spoiling(name, value, update):
    def spoil(state):
        if state.update == update:
            state.gradients[name].flat[0] = value

    return On(gradient=spoil)


@pytest.mark.parametrize("engine", ["auto", "numpy"])
@pytest.mark.parametrize(
    ("name", "value", "update", "message"),
    [
        ("coef_1", np.nan, 5, r"epoch 2: the gradient of coef_1 \(layer 1\) was not finite"),
        ("intercept_0", np.inf, 11, r"epoch 3: the gradient of intercept_0 \(layer 0\)"),
        ("coef_0", 1e15, 3, r"epoch 1: the values of coef_0 \(layer 0\) reached"),
    ],
)
def test_divergence_names_epoch_layer_and_array(engine, name, value, update, message):
    model = regressor(solver="sgd", engine=engine, callbacks=[spoiling(name, value, update)])
    with pytest.raises(
        ValueError, match=f"non-finite parameter weights.*{message}.*lower learning"
    ):
        model.fit(X, y)


def test_divergence_names_the_layer_whose_values_overflow():
    with pytest.raises(ValueError, match="epoch 1: the output values of layer 0"):
        regressor().fit(np.sign(X).astype("f4") * np.float32(3e38), y)


def test_divergence_falls_back_on_the_validated_best():
    model = regressor(early_stopping=True, callbacks=[spoiling("coef_0", np.nan, 9)])
    with pytest.warns(ConvergenceWarning, match="diverged in epoch 3.*were restored"):
        model.fit(X, y)
    assert model.stop_reason_ == "diverged"
    assert_array_equal(
        model.predict(X), regressor(early_stopping=True, max_iter=2).fit(X, y).predict(X)
    )


@pytest.mark.parametrize(
    "params",
    [{}, {"solver": "sgd", "learning_rate": "invscaling"}, {"dropout": 0.3, "n_members": 2}],
)
def test_partial_fits_with_pickles_between_equal_one_classic_fit(params):
    model = classifier(**params)
    for _ in range(6):
        model = pickle.loads(pickle.dumps(model.partial_fit(X, labels, classes=np.unique(labels))))
    whole = clone(model).fit(X, labels)
    assert essence(model)["weights"] == essence(whole)["weights"]
    assert model.loss_curve_ == whole.loss_curve_
