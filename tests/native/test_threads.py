"""The pool, and the limits on it."""

import gc
import os
import platform
import subprocess
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from skmlp._engine import native
from skmlp._engine.threads import thread_limit

from .cases import Problem, assert_same_bits

pytestmark = pytest.mark.slow

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc or sets affinity")


@pytest.fixture
def problem():
    """Just large enough for several threads."""
    return Problem(n_inputs=30, hidden=(64, 64), n_rows=256, batch_size=256, dtype="float32")


def test_the_limit_follows_the_environment(monkeypatch):
    processors = joblib.cpu_count()
    for text, expected in [
        ("1", 1),
        ("1,4", 1),
        ("999", processors),
        ("0", processors),
        ("x", processors),
    ]:
        monkeypatch.setenv("OMP_NUM_THREADS", text)
        assert (thread_limit(None), thread_limit(5)) == (expected, 5)


def test_threadpool_limits_cap_any_number_and_then_end():
    with threadpool_limits(3):
        assert (thread_limit(2), thread_limit(8)) == (2, 3)
        with threadpool_limits(1):
            assert thread_limit(None) == thread_limit(8) == 1
        assert [p["num_threads"] for p in threadpool_info() if p["user_api"] == "skmlp"] == [3]
    with threadpool_limits(1, user_api="blas"):
        assert thread_limit(64) == 64
    assert thread_limit(64) == 64


@linux_only
def test_the_limit_follows_affinity(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert thread_limit(None) == 1
    finally:
        os.sched_setaffinity(0, allowed)
    assert thread_limit(None) == joblib.cpu_count()


def test_concurrent_callers(problem):
    arrays = problem.network.split(problem.weights)

    def work(n_threads):
        outputs = native.predict(problem.network, arrays, problem.data.X, n_threads)
        return *problem.trained(n_threads=n_threads), outputs

    expected = work(1)
    with ThreadPoolExecutor(4) as executor:
        for result in executor.map(work, [1, 2, 3, 8] * 10):
            assert_same_bits(result, expected)


@linux_only
def test_threads_are_reused_and_sleep_when_idle(problem):
    def workers():
        tasks = Path("/proc/self/task").iterdir()
        return [task for task in tasks if (task / "comm").read_text() == "skmlp\n"]

    problem.trained(n_threads=3)
    before = workers()
    assert len(before) >= 2
    for _ in range(1000):
        problem.trained(n_threads=3)
    assert workers() == before
    for _ in range(500):
        if all("(skmlp) S" in (task / "stat").read_text() for task in before):
            return
        time.sleep(0.01)
    pytest.fail("idle workers are still running")


@linux_only
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_new_threads_and_the_same_bits(problem):
    expected = problem.trained(n_threads=2)[1]
    if (child := os.fork()) == 0:
        try:
            same = np.array_equal(problem.trained(n_threads=2)[1], expected)
            os._exit(0 if same and len(os.listdir("/proc/self/task")) > 1 else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_denormals_are_flushed_only_inside():
    problem = Problem(n_inputs=1, hidden=(), n_targets=1, dtype="float32")
    arrays, X = problem.network.split(np.float32([1e-20, 0])), np.float32([[1e-20]])
    assert native.predict(problem.network, arrays, X, 1) == 0
    assert (X * X).view(np.int32) != 0


@pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="It reads /proc/cpuinfo."
)
def test_no_instruction_set_is_offered_that_the_system_does_not_list():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    needs = {"avx2": {"avx2", "fma"}, "avx512": {"avx512f", "avx512dq", "avx512vl"}}
    assert all(needs.get(name, set()) <= flags for name in native.instruction_sets())


def test_the_environment_selects_an_instruction_set():
    code = "from skmlp._engine import native; print(native.instruction_set())"
    name = native.instruction_sets()[-1]
    environment = os.environ | {"SKMLP_INSTRUCTION_SET": name}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment).split() == [
        name.encode()
    ]
    with (
        pytest.raises(ValueError, match="no instruction set 'mmx'"),
        native.using_instruction_set("mmx"),
    ):
        pass


def test_nothing_keeps_an_engines_arrays_alive(problem):
    engine = problem.engine(n_threads=2)
    problem.train(engine)
    native.predict(problem.network, problem.network.split(problem.weights), problem.data.X, 2)
    held = [engine.read("weights"), problem.network, problem.data.X, problem.rows, problem.weights]
    references = [weakref.ref(value) for value in held]
    del engine, held
    vars(problem).clear()
    gc.collect()
    assert not any(reference() is not None for reference in references)
