"""Cancel and ``max_time``. How soon they act is measured in benchmarks/reaction.py."""

import copy
import pickle
import sys
import threading

import joblib
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from skmlp._training.plan import TrainingJob
from skmlp.callbacks import Callback, CancelToken
from steering.cases import ENDLESS, RICH, On, X, essence, full_batch, regressor, y

pytestmark = pytest.mark.filterwarnings("ignore:Maximum iterations")


class Ready(Callback):
    def __init__(self, path):
        self.path = path

    def on_epoch_end(self, state):
        if state.epoch == 50:
            self.path.touch()


def test_copies_of_a_token_are_the_same_token():
    token = CancelToken()
    model = regressor(callbacks=[token])
    copies = [clone(model), copy.deepcopy(model), pickle.loads(pickle.dumps(model.fit(X, y)))]
    token.cancel()
    assert [each.callbacks[0].cancelled for each in copies] == [True] * 3
    assert not CancelToken().cancelled
    copies[2].callbacks[0].reset()
    assert not token.cancelled


@pytest.mark.parametrize("parallel", [{"n_threads": 1}, {"n_threads": 2}, {"n_jobs": 2}])
def test_another_thread_cancels_an_endless_fit(tmp_path, parallel):
    token, ready = CancelToken(), tmp_path / "ready"

    def cancel_when_ready():
        while not ready.exists():
            threading.Event().wait(0.01)
        token.cancel()

    threading.Thread(target=cancel_when_ready, daemon=True).start()
    params = RICH | ENDLESS | parallel | {"learning_rate": "constant", "n_members": 4}
    # Forked workers need not import anew, which takes seconds.
    with joblib.parallel_config("multiprocessing" if sys.platform == "linux" else "loky"):
        model = regressor(**params, callbacks=[token, Ready(ready)]).fit(X, y)
    assert model.stop_reason_ == "cancelled"
    assert len(model.members_) <= 2
    assert model.score(X, y) > 0.2


def test_a_token_reaches_the_clones_of_a_search():
    token = CancelToken()
    model = regressor(**ENDLESS, callbacks=[token, On(epoch_end=lambda state: token.cancel())])
    search = GridSearchCV(model, {"alpha": [0.0, 0.1]}, cv=2).fit(X, y)
    assert search.best_estimator_.stop_reason_ == "cancelled"
    assert np.isfinite(search.predict(X)).all()


@pytest.mark.parametrize("batch_size", [8, "full"])
def test_a_cancel_acts_inside_an_epoch_and_inside_a_large_batch(batch_size):
    token, calls = CancelToken(), []
    trigger = On(progress=lambda state: (calls.append(0), len(calls) == 2 and token.cancel()))
    model = regressor(
        hidden_layer_sizes=(512, 512), batch_size=batch_size, callbacks=[trigger, token]
    )
    model.fit(np.tile(X, (50, 1)), np.tile(y, 50))
    assert (model.stop_reason_, model.n_iter_) == ("cancelled", 0)
    assert np.isfinite(model.predict(X)).all()


def test_a_cancel_in_the_refit_keeps_the_validated_weights():
    token = CancelToken()
    trigger = On(update=lambda state: state.refit and token.cancel())
    params = RICH | {"n_members": 1}
    model = regressor(**params, callbacks=[token, trigger]).fit(X, y)
    assert model.stop_reason_ == "cancelled"
    validated = regressor(**params | {"refit": False}).fit(X, y)
    assert essence(model)["weights"] == essence(validated)["weights"]


def test_a_member_cancelled_in_its_first_epoch_does_not_spoil_the_others():
    token = CancelToken()
    trigger = On(update=lambda state: state.member == 1 and token.cancel())
    model = regressor(n_members=3, n_threads=1, callbacks=[token, trigger]).fit(X, y)
    assert model.stop_reason_ == "cancelled"
    assert essence(model)["weights"] == essence(regressor().fit(X, y))["weights"]


@pytest.fixture
def clock(monkeypatch):
    """A callback under which each update takes an hour."""
    real, hours = TrainingJob.now, []
    monkeypatch.setattr(TrainingJob, "now", lambda self: real(self) + 3600 * len(hours))
    return On(update=hours.append), hours


def test_max_time_is_shared_and_the_schedules_shorten(clock):
    params = RICH | ENDLESS | {"refit": False, "n_threads": 1}
    model = regressor(**params, max_time=3600 * 200.5, callbacks=[clock[0]]).fit(X, y)
    assert model.stop_reason_ == "max_time"
    assert len(clock[1]) == 201
    record = {name: np.array(column) for name, column in model.history_.items()}
    for member, attempt in np.ndindex(2, 2):
        own = (record["member"] == member) & (record["attempt"] == attempt)
        rates = record["learning_rate"][own]
        assert rates.max() > 0.015 and rates[-1] < 0.001
        assert np.isfinite(record["validation_score"][own][-1])


@pytest.mark.parametrize("solver", ["lbfgs", "lm"])
def test_max_time_with_full_batch_solvers(clock, solver):
    model = full_batch(solver, max_time=3600 * 2.5, callbacks=[clock[0]]).fit(X, y)
    assert (model.stop_reason_, model.n_iter_) == ("max_time", 3)
    assert essence(model)["weights"] == essence(full_batch(solver, max_iter=3).fit(X, y))["weights"]


@pytest.mark.parametrize("seconds", [1e-9, 0.1])
def test_max_time_on_the_real_clock_leaves_a_usable_model(seconds):
    model = regressor(**RICH | ENDLESS, max_time=seconds).fit(X, y)
    assert model.stop_reason_ == "max_time"
    assert np.isfinite(model.predict(X)).all()
