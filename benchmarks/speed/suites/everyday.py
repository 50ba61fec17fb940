"""The default on real tables, beside CatBoost's defaults and on several threads.

``--data`` is the folder that benchmarks/accuracy/collect_everyday.py writes.
"""

import pickle
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.accuracy.protocol import Table, answers, read_tables, scores
from benchmarks.speed.results import Result
from benchmarks.speed.timing import Settings, race
from skmlp import MLPClassifier, MLPRegressor
from skmlp.callbacks import Callback

FEWEST_ROWS, MANY_ROWS, N_CALLS = 2000, 50_000, 50
#: The most that the geometric mean of each ratio should be.
TARGETS = {
    "fit over CatBoost's": 0.8,
    "50,000 rows over CatBoost's": 2,
    "one row over CatBoost's": None,
    "distilled, 50,000 rows over CatBoost's": 0.7,
    "distilled, one row over CatBoost's": 0.5,
    "distilled, test loss over the blend's": 1.015,
    "distilled, size over the compact blend's": 0.2,
    "distilled, size over the whole blend's": None,
    "distill over fit": None,
    "test loss over CatBoost's": None,
}


def everyday(settings: Settings) -> Iterator[Result]:
    """CPU time of the default's fit, predict and distill on one thread, against CatBoost's."""
    ratios = defaultdict(list)
    for table in _tables(settings):
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            found = _compare(table, settings)
        for measure, ratio in zip(TARGETS, found, strict=True):
            ratios[measure].append(ratio)
            yield Result(table.name, measure, ratio, "x")
    for measure, values in ratios.items():
        yield _summary(measure, values, at_most=TARGETS[measure])


def _compare(table: Table, settings: Settings) -> list[float]:
    """The ratios, in the order of `TARGETS`."""
    X, X_test, y, y_test = table.split(0)
    text = list(X.select_dtypes(exclude=["number", "bool"]))
    fill = partial(pd.DataFrame.fillna, value=dict.fromkeys(text, "missing"))  # CatBoost needs it.
    blend, booster = _default(table, settings, n_threads=1), _catboost(table, text)
    fit, _ = _cpu_seconds(partial(blend.fit, X, y))
    boosting, _ = _cpu_seconds(partial(booster.fit, fill(X), y))
    distilling, small = _cpu_seconds(partial(blend.distill, X))

    method = "predict" if table.is_regression else "predict_proba"
    many = X_test.sample(settings.scaled(MANY_ROWS), replace=True, random_state=0)
    predicting = []
    for rows, n_calls in (many, 1), (X_test[:1], N_CALLS):
        calls = {
            "blend": partial(getattr(blend, method), rows),
            "small": partial(getattr(small, method), rows),
            "CatBoost": partial(getattr(booster, method), fill(rows), thread_count=1),
        }
        repeated = {name: partial(_repeat, call, n_calls) for name, call in calls.items()}
        times = race(table.name, repeated, settings.rounds, None, settle=0, clock=time.process_time)
        predicting.append([times.ratio("", name, "CatBoost").value for name in ("blend", "small")])
    (blend_many, small_many), (blend_one, small_one) = predicting

    loss, small_loss, boosted_loss = (
        scores(table, y_test, answers(model, table, rows))["loss"]
        for model, rows in ((blend, X_test), (small, X_test), (booster, fill(X_test)))
    )
    size, compact_size, whole_size = (len(pickle.dumps(m)) for m in (small, blend.compact(), blend))
    return [
        *(fit / boosting, blend_many, blend_one, small_many, small_one, small_loss / loss),
        *(size / compact_size, size / whole_size, distilling / fit, loss / boosted_loss),
    ]


def cores(settings: Settings) -> Iterator[Result]:
    """The default's fit on two threads and on one, and what that implies for more cores.

    It takes wall time, so the machine must be idle.
    """
    speed_ups, outside = [], []
    for table in _tables(settings):
        X, _, y, _ = table.split(0)
        watch = _Stopwatch()
        fits = {
            "one": partial(_default(table, settings, n_threads=1, callbacks=[watch]).fit, X, y),
            "two": partial(_default(table, settings, n_threads=2).fit, X, y),
        }
        with warnings.catch_warnings(action="ignore"):
            times = race(table.name, fits, settings.rounds, None)
        speed_ups.append(times.ratio("two threads over one", "one", "two"))
        outside.append(1 - watch.seconds / times.seconds["one"].sum())
        yield speed_ups[-1]
        yield Result(table.name, "time outside the members' training", 100 * outside[-1], "%")
    if not speed_ups:
        return
    yield (mean := _summary("two threads over one", [r.value for r in speed_ups], at_least=1.85))
    yield Result(mean.case, "time outside the members' training", 100 * np.mean(outside), "%")
    # This also counts waiting for the GIL, for memory, and for the last member of each job.
    serial = max(2 / mean.value - 1, 0)
    yield Result(mean.case, "serial share, by Amdahl's law", 100 * serial, "%")
    for n_cores in 8, 16:
        implied = 1 / (serial + (1 - serial) / n_cores)
        yield Result(mean.case, f"implied speed-up on {n_cores} cores", implied, "x")


class _Stopwatch(Callback):
    """Adds up the members' time, in fits on one thread."""

    seconds = 0.0

    def on_member_begin(self, fit: Any, member: int) -> None:
        self.seconds -= time.perf_counter()

    def on_member_end(self, fit: Any, member: int) -> None:
        self.seconds += time.perf_counter()


def _tables(settings: Settings) -> Iterator[Table]:
    """Those of enough rows. ``--only`` may list several, with commas."""
    if settings.data is None:
        print("  skipped: it needs --data")
        return
    index = pd.read_csv(settings.data / "index.csv")
    for name in index["name"][index["rows"] >= FEWEST_ROWS]:
        if any(text in name for text in settings.only.split(",")):
            yield from read_tables(settings.data, [name])


def _default(table: Table, settings: Settings, **options: Any) -> Any:
    kind = MLPRegressor if table.is_regression else MLPClassifier
    return kind(engine=settings.engine, random_state=0, verbose=False, **options)


def _catboost(table: Table, text: list[str]) -> Any:
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostRegressor if table.is_regression else CatBoostClassifier
    return kind(cat_features=text, thread_count=1, verbose=False, allow_writing_files=False)


def _cpu_seconds(call: Callable[[], Any]) -> tuple[float, Any]:
    start, result = time.process_time(), call()
    return time.process_time() - start, result


def _repeat(call: Callable[[], Any], n_calls: int) -> None:
    for _ in range(n_calls):
        call()


def _summary(measure: str, values: list[float], **target: float | None) -> Result:
    case, mean = f"geometric mean of {len(values)} tables", float(np.exp(np.log(values).mean()))
    return Result(case, measure, mean, "x", (min(values), max(values)), **target)
