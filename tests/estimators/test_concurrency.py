"""One seed gives one model, however the work is spread; and nothing piles up."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from samples import QUICK, problem, raw_table, weights_of
from threadpoolctl import threadpool_info, threadpool_limits

from skmlp import MLPClassifier, MLPRegressor, classic, show_config

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Maximum iterations")]
linux = pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="It reads /proc.")
X, y = problem("multiclass", n_rows=1500, n_columns=60)


def wide_fit(**params):
    model = classic.MLPClassifier((130, 129), max_iter=2, dtype="float32", random_state=0)
    return model.set_params(**params).fit(X, y).predict_proba(X)


@pytest.mark.parametrize(
    "params",
    [
        {"dropout": 0.1, "clip_norm": 0.5},
        {"solver": "lbfgs"},
        {"preset": "tabular", "n_members": 3},
    ],
)
def test_the_thread_count_changes_no_bit(params):
    expected = wide_fit(n_threads=1, **params)
    assert all(np.array_equal(wide_fit(n_threads=n, **params), expected) for n in (2, 8))
    with threadpool_limits(1):
        assert np.array_equal(wide_fit(**params), expected)


def test_n_jobs_changes_no_bit():
    params = {"early_stopping": True, "n_members": 2, "n_init": 2, "refit": True, "dropout": 0.1}
    assert np.array_equal(wide_fit(n_jobs=2, **params), wide_fit(**params))


@linux
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_trains_the_same_model():
    expected = wide_fit(n_threads=2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(pool.apply_async(wide_fit, kwds={"n_threads": 2}).get(60), expected)


def test_the_engines_share_weights_splits_and_shuffles():
    params = {"early_stopping": True, "dtype": "float64", "dropout": 0.2}
    assert np.allclose(wide_fit(engine="numpy", **params), wide_fit(**params), atol=1e-10)
    assert not np.allclose(wide_fit(random_state=1, **params), wide_fit(**params), atol=1e-3)


def test_concurrent_fits_equal_lone_ones_and_leave_blas_as_it_was():
    def fit(seed):
        return weights_of(MLPClassifier(**QUICK | {"random_state": seed % 2}).fit(X[:300], y[:300]))

    before = [library["num_threads"] for library in threadpool_info()]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(fit, range(8)))
    assert all(np.array_equal(result, fit(seed)) for seed, result in enumerate(results[:4]))
    assert [library["num_threads"] for library in threadpool_info()] == before


def test_concurrent_predictions():
    table, target = raw_table(3000)
    model = MLPRegressor(**QUICK).fit(table, target)
    expected = model.predict(table)
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda start: (start, model.predict(table[start:])), range(0, 3000, 50))
        assert all(np.array_equal(result, expected[start:]) for start, result in results)


def run_script(code):
    result = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", code], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_fits_go_on_in_a_thread_that_outlives_the_main_one():
    output = run_script("""
import threading
import numpy as np
import skmlp

def train():
    threading.main_thread().join()
    X = np.random.default_rng(0).normal(size=(3000, 3))
    for model in (
        skmlp.MLPRegressor(n_members=2, verbose=1),
        skmlp.MLPRegressor(solver="lm", n_members=1),
        skmlp.EvolvedRegressor(n_updates=5, polish=1),
    ):
        model.set_params(max_iter=1, n_threads=2).fit(X, X[:, 0]).predict(X)
        print("fitted")

threading.Thread(target=train).start()
""")
    assert output.count("fitted") == 3


@linux
def test_a_thousand_fits_leave_memory_and_threads_flat():
    output = run_script("""
import numpy as np
from skmlp import classic
X = np.random.default_rng(0).random((256, 64), dtype=np.float32)
for i in range(1101):
    model = classic.MLPRegressor((128, 128), max_iter=1, n_threads=2, n_members=1 + i % 2)
    model.fit(X, X[:, 0]).predict(X)
    if i in (100, 1100):
        status = dict(line.split(":") for line in open("/proc/self/status"))
        print(status["VmRSS"].split()[0], status["Threads"].strip())
""")
    (memory, threads), (later_memory, later_threads) = np.array(output.split(), int).reshape(2, 2)
    assert later_threads <= threads + 2  # The last members' threads may still be exiting.
    assert later_memory - memory < 10_000  # kB; one fit allocates more than 1,000


@linux
def test_a_memory_cap_refuses_a_large_network_but_not_a_large_batch():
    output = run_script("""
import resource
import numpy as np
from skmlp import classic
X = np.random.default_rng(0).random((200_000, 2), dtype=np.float32)
classic.MLPRegressor(max_iter=1, n_threads=1).fit(X[:9], X[:9, 0])
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**29, used + 2**29))
model = classic.MLPRegressor(2000, batch_size="full", max_iter=1, n_threads=1)
print(model.fit(X, X[:, 0]).n_iter_)
try:
    classic.MLPRegressor((10_000, 10_000), max_iter=1).fit(X, X[:, 0])
except MemoryError as error:
    print(error)
""")
    assert output.startswith("1\nTraining networks of 100,050,001 weights")
    assert "needs 3." in output


def test_show_config(capsys):
    with threadpool_limits(1):
        show_config()
    facts = dict(line.split(":") for line in capsys.readouterr().out.splitlines())
    assert (facts["engine"].strip(), facts["threads"].strip()) == ("native", "1")
    assert "bits" in facts["vectors"]


def test_without_the_core_the_first_fit_warns_once():
    output = run_script("""
import sys, warnings
sys.modules["skmlp._engine._core"] = None
from skmlp import classic
with warnings.catch_warnings(record=True, action="always", category=RuntimeWarning) as caught:
    for _ in range(2):
        print(classic.MLPRegressor(max_iter=1).fit([[0], [1]], [0, 1]).engine_)
print(len(caught), caught[0].message)
try:
    classic.MLPRegressor(engine="native").fit([[0], [1]], [0, 1])
except ImportError:
    print("refused")
""")
    assert output.startswith("numpy\nnumpy\n1 Training on NumPy")
    assert output.endswith("refused\n")
