"""What threads gain on an idle machine, and what they lose on a busy one."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial

from joblib import Parallel, cpu_count, delayed

from benchmarks.speed.peers import ours
from benchmarks.speed.results import Result
from benchmarks.speed.timing import Settings, race
from benchmarks.speed.workloads import MEDIUM, WIDE, Data, Shape

ONE = "one thread"
GAIN = 1.8
WORST_LOSS = 1.2


def threads(settings: Settings) -> Iterator[Result]:
    """Two threads against one: alone, beside a busy process, and inside joblib workers."""
    for shape in settings.shapes([MEDIUM, WIDE]):
        yield from _alone(shape, settings)
    choices = {
        ONE: {"n_threads": 1},
        "default threads": {},
        "all cores": {"n_threads": cpu_count()},
    }
    for shape in settings.shapes():
        fits = {name: partial(_fit, shape, settings.engine, **kw) for name, kw in choices.items()}
        with _busy_process():
            yield from _crowded(f"{shape.name}, beside a busy process", fits, settings)
        in_workers = {name: partial(_in_workers, fit, cpu_count()) for name, fit in fits.items()}
        yield from _crowded(f"{shape.name}, in a joblib worker on each core", in_workers, settings)


def _alone(shape: Shape, settings: Settings) -> Iterator[Result]:
    single = partial(_fit, shape, settings.engine, n_threads=1)
    contenders = {
        "two threads": partial(_fit, shape, settings.engine, n_threads=2),
        ONE: single,
        "two fits in two processes": partial(_in_workers, single, 2),
    }
    contenders["two fits in two processes"]()
    single()
    outcome = race(str(shape), contenders, settings.rounds, _skill, settle=0)
    yield from outcome.times("us/step", 1e6 / shape.n_updates)
    gains = 2 * outcome.seconds[ONE] / outcome.seconds["two fits in two processes"]
    limit = outcome.figure("gain of two processes", gains, "x", list(contenders))
    yield limit
    # Two cores that share their arithmetic units, or a host, cannot give threads more than that.
    target = {"at_least": GAIN} if limit.value >= GAIN else {"note": "no target on these cores"}
    yield outcome.ratio("gain of two threads", ONE, "two threads", **target)


def _crowded(case: str, fits: dict[str, partial], settings: Settings) -> Iterator[Result]:
    fits["default threads"]()
    outcome = race(case, fits, settings.rounds, _skill, settle=0)
    for name in list(fits)[1:]:
        yield outcome.ratio(f"time of {name} over {ONE}", name, ONE, at_most=WORST_LOSS)


@cache
def _data(shape: Shape) -> Data:
    """Each process makes its own rows once, so that none are sent while the clock runs."""
    return shape.data()


def _fit(shape: Shape, engine: str, **options: int) -> float:
    """Fit, and return the skill: it is cheaper to send back than the model."""
    data = _data(shape)
    return data.skill(ours.prepare(shape, data, engine, **options)())


def _skill(returned: float) -> float:
    return returned


def _in_workers(fit: partial, n_workers: int) -> float:
    return min(Parallel(n_workers, batch_size=1)(delayed(fit)() for _ in range(n_workers)))


@contextmanager
def _busy_process() -> Iterator[None]:
    # It watches its parent, so that it ends even if the benchmark is killed.
    spin = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(10**6))"
    with subprocess.Popen([sys.executable, "-c", spin]) as process:
        try:
            yield
        finally:
            process.kill()
