"""Costs that lie outside the kernels."""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import replace
from functools import partial
from typing import Any, TextIO

from joblib.externals.loky import get_reusable_executor
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

from benchmarks.speed.peers import ours, scikit_learn
from benchmarks.speed.results import Result
from benchmarks.speed.timing import Settings, race
from benchmarks.speed.workloads import DEFAULT, Fit, Predictor

GRID = {
    "hidden_layer_sizes": [(50,), (100,), (50, 50)],
    "alpha": [1e-4, 1e-2],
    "learning_rate_init": [1e-3, 1e-2],
}


def fixed_cost(settings: Settings) -> Iterator[Result]:
    """CPU time of a classic fit that has next to nothing to train: one update on 200 rows."""
    shape, n_fits = replace(DEFAULT, n_batches=1, epochs=1), settings.scaled(50)
    data = shape.data()

    def run(model: Any) -> None:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            for _ in range(n_fits):
                model.fit(data.X, data.y)

    contenders = {
        "skmlp": partial(run, ours.estimator(shape, settings.engine, n_threads=1)),
        "scikit-learn": partial(run, scikit_learn.estimator(shape)),
    }
    with threadpool_limits(1):
        outcome = race(str(shape), contenders, 5 * settings.rounds, None, clock=time.process_time)
    yield from outcome.times("ms", 1e3 / n_fits)
    yield outcome.ratio("time over scikit-learn's", "skmlp", "scikit-learn")


def search(settings: Settings) -> Iterator[Result]:
    """A 5-fold, 12-point grid search with n_jobs=-1, against scikit-learn's MLP."""
    shape = replace(DEFAULT, n_batches=10, epochs=settings.scaled(40))
    data = shape.data()

    def run(model: Any) -> Predictor:
        grid = GridSearchCV(model, GRID, cv=5, n_jobs=-1, error_score="raise")
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return grid.fit(data.X, data.y).predict

    contenders = {
        "skmlp": partial(run, ours.estimator(shape, settings.engine)),
        "scikit-learn": partial(run, scikit_learn.estimator(shape)),
    }
    case = f"{shape.n_rows:,} rows, epochs {shape.epochs}"
    # Only the first search of a script starts the workers. skmlp goes last, so that the workers
    # that stay have imported both packages.
    for name in reversed(contenders):
        get_reusable_executor().shutdown()
        first = race(f"{case}, starting the workers", {name: contenders[name]}, 1, data.skill)
        yield from first.times("s", 1)
    outcome = race(f"{case}, workers running", contenders, settings.rounds, data.skill)
    yield from outcome.times("s", 1)
    yield outcome.speed_up("scikit-learn", 8)


def progress(settings: Settings) -> Iterator[Result]:
    """The cost of the progress bar on the default shape, in a terminal and in a log file."""
    shape = replace(DEFAULT, epochs=settings.scaled(100))
    data = shape.data()
    silent = ours.prepare(shape, data, settings.engine)
    verbose = ours.prepare(shape, data, settings.engine, verbose=1)
    silent()
    with _terminal() as terminal, tempfile.TemporaryFile("w") as log:
        contenders = {
            "terminal": partial(_printing_to, terminal, verbose),
            "silent": silent,
            "log file": partial(_printing_to, log, verbose),
        }
        outcome = race(str(shape), contenders, 5 * settings.rounds, data.skill, settle=0)
        if not log.tell():
            raise RuntimeError("verbose=1 printed nothing, so its cost was not measured.")
    yield from outcome.times("ms", 1e3)
    for name in "terminal", "log file":
        costs = 100 * (outcome.seconds[name] / outcome.seconds["silent"] - 1)
        yield outcome.figure(f"cost in a {name}", costs, "%", [name, "silent"], at_most=3)


def _printing_to(stream: TextIO, fit: Fit) -> Predictor:
    with redirect_stdout(stream), redirect_stderr(stream):
        return fit()


@contextmanager
def _terminal() -> Iterator[TextIO]:
    """A real pseudo-terminal, with a reader that keeps it from filling up."""
    screen, device = os.openpty()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["cat"], stdin=screen, **quiet), open(device, "w") as stream:
        os.close(screen)
        yield stream


def import_time(settings: Settings) -> Iterator[Result]:
    """Starting Python and importing the estimator, against scikit-learn's MLP."""
    modules = {"skmlp": "skmlp", "scikit-learn": "sklearn.neural_network"}
    contenders = {
        name: partial(
            subprocess.run,
            [sys.executable, "-c", f"from {module} import MLPClassifier"],
            check=True,
        )
        for name, module in modules.items()
    }
    # The first import compiles the sources to bytecode.
    contenders["skmlp"]()
    outcome = race("import MLPClassifier", contenders, 2 * settings.rounds + 1, None, settle=0)
    yield from outcome.times("ms", 1e3)
    yield outcome.ratio("time over scikit-learn's", "skmlp", "scikit-learn")
