"""The processes that test_signals.py kills and interrupts. Run as ``python -m steering.child``.

It imports everything once, then forks a process for each ``<scenario> <folder>`` that it reads.
It prints that process's id, and the exit status when it has ended.
"""

import os
import pickle
import signal
import stat
import sys
import threading
import warnings
from pathlib import Path

import joblib
import numpy as np
from sklearn.metrics import make_scorer, mean_absolute_error
from sklearn.model_selection import GridSearchCV

from skmlp import MLPClassifier
from skmlp.callbacks import Checkpoint
from steering.cases import ENDLESS, RICH, On, X, essence, labels, regressor, y


def ensemble(callbacks):
    table = np.c_[X.astype(object), [f"level {i % 3}" for i in range(len(X))]]
    model = MLPClassifier(
        (8, 8),
        **RICH | {"scoring": "loss"},
        max_iter=12,
        n_threads=2,
        random_state=0,
        callbacks=callbacks,
    )
    return essence(model.fit(table, labels))


def search(callbacks, n_jobs=2):
    scoring = make_scorer(mean_absolute_error, greater_is_better=False)
    model = regressor(**RICH | {"scoring": scoring, "n_members": 1}, callbacks=callbacks)
    found = GridSearchCV(
        model, {"alpha": [0.0, 0.1, 0.1]}, cv=2, n_jobs=n_jobs, error_score="raise"
    )
    with joblib.parallel_config("multiprocessing"):  # Forked workers need not import anew.
        found.fit(X, y)
    return found.cv_results_["mean_test_score"].tolist(), essence(found.best_estimator_)


def killed_in_mid_write(callbacks):
    calls = []

    def die(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):  # The folder is synced too.
            return
        calls.append(None)
        if len(calls) == 5:
            os.ftruncate(descriptor, 100)
            os.kill(os.getpid(), signal.SIGKILL)

    os.fsync = die
    return ensemble(callbacks)


def interrupted(folder, *callbacks, **params):
    """Run an endless search, and say what was left when Ctrl-C had ended it."""
    ready = On(progress=lambda state: state.update and (folder / "ready").touch())
    model = regressor(**ENDLESS | params, callbacks=[ready, *callbacks])
    try:
        GridSearchCV(model, {"alpha": [0.0, 0.1]}, cv=2).fit(X, y)
    except KeyboardInterrupt:
        return [t.name for t in threading.enumerate() if t.name.startswith("skmlp")]


def resumed_after_ctrl_c(folder):
    def press(state):
        if state.update == 9:
            os.kill(os.getpid(), signal.SIGINT)

    try:
        regressor(dropout=0.2, callbacks=[Checkpoint(folder, None), On(gradient=press)]).fit(X, y)
    except KeyboardInterrupt:
        begun = []
        callbacks = [Checkpoint(folder), On(attempt_begin=lambda state: begun.append(state.update))]
        return essence(regressor(dropout=0.2, callbacks=callbacks).fit(X, y)), begun


SCENARIOS = {
    "ensemble": lambda folder: ensemble([Checkpoint(folder)]),
    "search": lambda folder: search([Checkpoint(folder)]),
    "mid_write": lambda folder: killed_in_mid_write([Checkpoint(folder)]),
    "interrupted": interrupted,
    "interrupted_threads": lambda folder: interrupted(folder, n_members=3, n_threads=2),
    "interrupted_saving": lambda folder: interrupted(folder, Checkpoint(folder, None)),
    "resumed_after_ctrl_c": resumed_after_ctrl_c,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    warnings.filterwarnings("error", "The checkpoint")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    for line in sys.stdin:
        scenario, folder = line.rstrip("\n").split(" ", 1)
        if not (pid := os.fork()):
            os.setpgid(0, 0)
            print(os.getpid(), flush=True)
            result = SCENARIOS[scenario](Path(folder))
            Path(folder, "result").write_bytes(pickle.dumps(result))
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
