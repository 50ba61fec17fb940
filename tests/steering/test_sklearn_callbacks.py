import pickle
import runpy
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV

from skmlp.callbacks import _sklearn
from steering.cases import RICH, Crash, X, crash_after, essence, regressor, y

sklearn_callback = pytest.importorskip("sklearn.callback")
pytestmark = pytest.mark.filterwarnings("ignore:Maximum iterations")


class Recorder:
    def __init__(self, stop_at=None):
        self.heard, self.models, self.stop_at = [], [], stop_at

    def setup(self, estimator, context):
        self.heard.append("setup")

    def teardown(self, estimator, context):
        self.heard.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.heard.append(f"<{context.task_name}")

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.heard.append(f"{context.task_name}>")
        self.models.append(fitted_estimator)
        return context.task_name == "epoch" and context.task_id == self.stop_at


class Propagated(Recorder):
    max_propagation_depth = None


def test_a_single_run_is_a_fit_of_epochs_whose_copies_stand_alone():
    recorder = Recorder(stop_at=1)
    model = regressor().set_callbacks(recorder).fit(X, y)
    assert recorder.heard == ["setup", "<fit", *["<epoch", "epoch>"] * 2, "fit>", "teardown"]
    assert (model.n_iter_, model.stop_reason_) == (2, "callback")
    for copy, n_epochs in zip(recorder.models, [1, 2, 2], strict=True):
        assert_array_equal(copy.predict(X), regressor(max_iter=n_epochs).fit(X, y).predict(X))
    assert not [name for name in vars(model) if "ctx" in name or "teardown" in name]


def test_members_attempts_and_refits_are_balanced_tasks():
    recorder = Recorder()
    model = regressor(**RICH, n_threads=2).set_callbacks(recorder).fit(X, y)
    assert essence(model) == essence(regressor(**RICH).fit(X, y))
    for name, count in {"attempt": 4, "refit": 2, "epoch": len(model.history_["epoch"])}.items():
        assert recorder.heard.count(f"<{name}") == recorder.heard.count(f"{name}>") == count


def test_a_copy_has_nothing_of_an_earlier_fit():
    pd = pytest.importorskip("pandas")
    model, recorder = regressor().fit(pd.DataFrame(X, columns=[*"abcde"]), y), Recorder()
    model.set_callbacks(recorder).fit(X[:, :3], y)
    assert not hasattr(recorder.models[0], "feature_names_in_")
    assert recorder.models[0].predict(X[:, :3]).shape == y.shape


def test_teardown_follows_an_error():
    recorder = Recorder()
    with pytest.raises(Crash):
        regressor(callbacks=[crash_after(2)]).set_callbacks(recorder).fit(X, y)
    assert recorder.heard[-1] == "teardown"


def test_they_survive_a_pickle_and_are_propagated_by_a_search():
    model = pickle.loads(pickle.dumps(regressor().set_callbacks(Recorder(stop_at=2))))
    assert model.fit(X, y).n_iter_ == 3
    recorder = Propagated()
    GridSearchCV(regressor(), {"max_iter": [1, 2]}, cv=2, refit=False).set_callbacks(recorder).fit(
        X, y
    )
    assert recorder.heard.count("epoch>") == 6
    assert recorder.heard.count("setup") == recorder.heard.count("teardown") == 1


def test_the_adapter_imports_where_scikit_learn_has_no_callbacks(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.callback", None)
    support = runpy.run_path(_sklearn.__file__)["CallbackSupport"]
    assert not hasattr(support, "set_callbacks")


def test_scoring_monitor():
    monitor = sklearn_callback.ScoringMonitor(scoring="r2")
    model = regressor().set_callbacks(monitor).fit(X, y, np.ones(120))
    scores = [row["r2"] for row in monitor.get_logs().data if row["task_name"] == "epoch"]
    assert len(scores) == 6
    assert scores[-1] == pytest.approx(model.score(X, y))
