"""Members, attempts and searches on the worker processes of a Dask cluster."""

import os

import joblib
import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV

from skmlp import MLPClassifier, MLPRegressor
from skmlp.callbacks import Callback, Checkpoint

from .tables import child_environment, raw_table

distributed = pytest.importorskip("distributed")

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]

TABLE, LABELS, AMOUNTS = raw_table()
SMALL = {"hidden_layer_sizes": (8,), "max_iter": 3, "batch_size": 50, "random_state": 0}


@pytest.fixture(scope="module")
def client():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(child_environment()["PYTHONPATH"].split(os.pathsep)[1])
        patch.delenv("OMP_NUM_THREADS", raising=False)
        local = {"host": "127.0.0.1", "dashboard_address": None}
        local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
        with (
            distributed.LocalCluster(2, threads_per_worker=1, processes=True, **local) as cluster,
            distributed.Client(cluster, set_as_default=False) as client,
        ):
            yield client


def on_cluster(client):
    return joblib.parallel_config(backend="dask", client=client)


class Witness(Callback):
    """Logs where each epoch ran, and keeps the events that reach this very object."""

    def __init__(self):
        self.events = []

    def on_fit_begin(self, fit):
        self.events.append("begin")

    def on_epoch_end(self, state):
        state.log("process", os.getpid())
        state.log("threads", state._run.engine.n_threads)
        if state.member == 1 and state.epoch == 2:
            state.stop("enough")

    def on_member_end(self, fit, member):
        self.events.append(member)

    def on_fit_end(self, fit):
        self.events.append("end")


def assert_same_fit(ours, theirs):
    for mine, other in zip(ours.members_, theirs.members_, strict=True):
        np.testing.assert_equal(mine.coefs_, other.coefs_)
    np.testing.assert_array_equal(ours.predict(TABLE), theirs.predict(TABLE))
    for column in theirs.history_.keys() - {"seconds", "gflops", "process", "threads"}:
        np.testing.assert_array_equal(ours.history_[column], theirs.history_[column])


@pytest.mark.parametrize(
    "params",
    [
        {"n_members": 3, "dropout": 0.2},
        {"n_members": 1, "n_init": 3, "scoring": "r2"},
        {"n_members": 2, "n_init": 2, "refit": True, "loss": "poisson"},
        {"n_members": 2, "solver": "lbfgs", "batch_size": "auto"},
    ],
    ids=str,
)
def test_members_and_attempts_equal_local_ones_bit_for_bit(params, client):
    witness, params = Witness(), SMALL | params
    with on_cluster(client):
        remote = MLPRegressor(n_jobs=-1, callbacks=[witness], **params).fit(TABLE, AMOUNTS)
    assert_same_fit(remote, MLPRegressor(callbacks=[Witness()], **params).fit(TABLE, AMOUNTS))
    assert set(remote.history_["process"]) <= set(client.run(os.getpid).values())
    assert set(remote.history_["threads"]) == {1}
    assert witness.events == ["begin", *range(params["n_members"]), "end"]


@pytest.mark.parametrize("n_jobs", [None, -1])
def test_a_search_gives_local_results_on_one_thread_a_task(n_jobs, client):
    def threads(model, X, y):
        return max(model.history_["threads"])

    model = MLPClassifier(n_members=2, n_jobs=n_jobs, callbacks=[Witness()], **SMALL)
    scoring = {"loss": "neg_log_loss", "threads": threads}
    search = GridSearchCV(model, {"dropout": [0.0, 0.3]}, cv=2, scoring=scoring, refit=False)
    with on_cluster(client):
        remote = search.set_params(n_jobs=-1).fit(TABLE, LABELS).cv_results_
    local = search.set_params(n_jobs=None, estimator__n_jobs=None).fit(TABLE, LABELS).cv_results_
    np.testing.assert_array_equal(remote["mean_test_loss"], local["mean_test_loss"])
    assert list(remote["mean_test_threads"]) == [1, 1]


def test_workers_write_checkpoints_that_a_later_fit_loads(client, tmp_path):
    params = SMALL | {"n_members": 2, "callbacks": [Checkpoint(tmp_path), Witness()]}
    with on_cluster(client):
        remote = MLPRegressor(n_jobs=-1, **params).fit(TABLE, AMOUNTS)
    loaded = MLPRegressor(**params).fit(TABLE, AMOUNTS)
    assert_same_fit(loaded, remote)
    assert os.getpid() not in loaded.history_["process"]


class Failing(Callback):
    def on_epoch_end(self, state):
        raise KeyError("on a worker")


def test_a_workers_exception_reaches_the_caller(client):
    model = MLPRegressor(n_members=2, n_jobs=-1, callbacks=[Failing()], **SMALL)
    with on_cluster(client), pytest.raises(KeyError, match="on a worker"):
        model.fit(TABLE, AMOUNTS)
    assert not hasattr(model, "n_iter_")
