"""How time and memory grow with the rows. Peak memory is read from Linux's /proc."""

import multiprocessing
import re
import tempfile
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from benchmarks.speed.peers import ours
from benchmarks.speed.results import Result
from benchmarks.speed.timing import LEAST_SKILL, Settings
from benchmarks.speed.workloads import DEFAULT, clouds, raw_table
from skmlp import MLPClassifier

SIZES = (100_000, 1_000_000, 10_000_000)
#: The tabular preset is held to one network and one epoch, so that its work per row stays fixed.
PRESETS: dict[str, dict[str, Any]] = {"classic": {}, "tabular": {"n_members": 1, "refit": False}}


def scaling(settings: Settings) -> Iterator[Result]:
    """Time and peak memory of one epoch and of predict, up to 10 million memory-mapped rows."""
    shape = replace(DEFAULT, epochs=1)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    # A fresh process for each call, so that none can reuse memory that another freed.
    pool = ProcessPoolExecutor(1, context, max_tasks_per_child=1)
    with pool, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for size in SIZES:
            n_rows, mapped = settings.scaled(size), size == SIZES[-1]
            rows = f"{n_rows:,} rows{', memory-mapped' * mapped}"
            presets = [preset for preset in PRESETS if settings.only in f"{preset}, {rows}"]
            if not presets:
                continue
            data = clouds(n_rows, shape.n_features, shape.n_classes)
            np.save(folder / "X.npy", data.X)
            np.save(folder / "y.npy", data.y)
            for preset in presets:
                case = f"{preset}, {rows} (X is {data.X.nbytes / 1e6:,.0f} MB)"
                model = ours.estimator(shape, settings.engine, preset=preset, **PRESETS[preset])
                for method in "fit", "predict":
                    call = pool.submit(_measure, model, method, folder, mapped)
                    model, seconds, peak = call.result()
                    skill = data.skill(model.predict)
                    learned, note = skill >= LEAST_SKILL, f"{seconds:.2f} s, skill {skill:.2f}"
                    per_row = 1e6 * seconds / n_rows
                    yield Result(case, method, per_row, "us/row", learned=learned, note=note)
                    measure = f"{method}, peak memory beyond the data"
                    note = f"{peak / n_rows:.1f} bytes a row"
                    yield Result(case, measure, peak / 1e6, "MB", learned=learned, note=note)


def memory(settings: Settings) -> Iterator[Result]:
    """Peak memory of a default fit on a million raw rows, with one epoch for each network."""
    n_rows = settings.scaled(1_000_000)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        size, peak = pool.submit(_default_fit, n_rows, settings.engine).result()
    case = f"{n_rows:,} rows (X is {size / 1e6:,.0f} MB)"
    yield Result(case, "peak memory beyond the data", peak / 1e6, "MB")


def _default_fit(n_rows: int, engine: str) -> tuple[int, int]:
    """The bytes of the table, and those that the fit added at its peak."""
    data = raw_table(n_rows)
    Path("/proc/self/clear_refs").write_text("5")
    before = _peak_bytes()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        MLPClassifier(max_iter=1, engine=engine, random_state=0).fit(data.X, data.y)
    return data.X.memory_usage(deep=True).sum(), _peak_bytes() - before


def _measure(model: Any, method: str, folder: Path, mapped: bool) -> tuple[Any, float, int]:
    """The model after one call, the call's seconds, and the bytes it added at its peak."""
    X, y = np.load(folder / "X.npy", mmap_mode="r" if mapped else None), np.load(folder / "y.npy")
    # Reading a mapped file once makes its pages count as data, not as the call's memory.
    X.sum()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak to the present size.
    before, start = _peak_bytes(), time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(X, y) if method == "fit" else model.predict(X)
    return model, time.perf_counter() - start, _peak_bytes() - before


def _peak_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
