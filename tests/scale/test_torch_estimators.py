"""``engine="torch"`` and ``"cuda"`` as a user meets them."""

import gc
import pickle
import subprocess
import sys
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
import scipy.sparse

from skmlp import MLPClassifier, MLPRegressor, Trainer

from .tables import child_environment, raw_table

torch = pytest.importorskip("torch")

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]
ON_CUDA = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
SMALL = {"hidden_layer_sizes": (8, 8), "max_iter": 3, "batch_size": 32, "n_members": 2}
SMALL |= {"dtype": "float64", "random_state": 0}
RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(200, 5)), RNG.normal(size=200)


@pytest.fixture(params=["torch", pytest.param("cuda", marks=ON_CUDA)])
def engine(request):
    return request.param


def test_the_tabular_preset_on_a_raw_table(engine):
    table, labels, _ = raw_table()
    ours, theirs = (MLPClassifier(engine=e, **SMALL).fit(table, labels) for e in (engine, "auto"))
    assert ours.engine_ == engine
    np.testing.assert_allclose(ours.predict_proba(table), theirs.predict_proba(table), atol=1e-8)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("form", "params"),
    [
        (scipy.sparse.csr_array, {"input_dropout": 0.1}),
        (lambda X: scipy.sparse.csr_array(X.shape), {}),
        (read_only, {"preset": "classic"}),
        (np.asarray, {"solver": "lbfgs", "batch_size": "auto"}),
        (np.asarray, {"loss": "poisson", "scoring": "r2", "refit": True, "n_init": 2}),
    ],
)
def test_fit_equals_the_default_engine(form, params, engine):
    ours, theirs = (
        MLPRegressor(engine=name, **SMALL | params).fit(form(X), Y**2).predict(form(X))
        for name in (engine, "auto")
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-8)


def test_partial_fit_carries_on_under_another_engine(engine):
    ours, theirs = MLPRegressor(engine=engine, **SMALL), MLPRegressor(**SMALL)
    for name in (engine, "auto", engine):
        ours.set_params(engine=name).partial_fit(X, Y)
        theirs.partial_fit(X, Y)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-8)


def test_divergence_is_reported(engine):
    model = MLPRegressor(preset="classic", solver="sgd", learning_rate_init=1e4, engine=engine)
    with pytest.raises(ValueError, match="non-finite parameter weights"):
        model.set_params(batch_size=10, random_state=0).fit(X, Y)


@pytest.mark.parametrize("n_threads", [1, 2])
def test_torchs_thread_count_follows_n_threads_and_is_restored(n_threads, monkeypatch):
    seen, tanh, before = set(), torch.tanh, torch.get_num_threads()
    monkeypatch.setattr(torch, "tanh", lambda z: seen.add(torch.get_num_threads()) or tanh(z))
    torch.set_num_threads(3)
    try:
        model = MLPRegressor(activation="tanh", engine="torch", n_threads=n_threads, **SMALL)
        model.set_params(max_iter=1, batch_size=40, embedding=None).fit(X[:80], Y[:80])
        assert (seen, torch.get_num_threads()) == ({n_threads}, 3)
    finally:
        torch.set_num_threads(before)


@contextmanager
def fast_products(way):
    matmuls = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul
    if way == "by function":
        torch.set_float32_matmul_precision("medium")
    else:
        matmuls[0].fp32_precision, matmuls[1].fp32_precision = "tf32", "bf16"
    try:
        yield
        assert [matmul.fp32_precision for matmul in matmuls] == ["tf32", "bf16"]
        assert way != "by function" or torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")


@contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


SETTINGS = {
    "autocast": lambda engine: torch.autocast(engine.replace("torch", "cpu"), torch.bfloat16),
    "products by function": lambda _: fast_products("by function"),
    "products by attribute": lambda _: fast_products("by attribute"),
    "default dtype": lambda _: default_dtype(torch.float16),
    "default device": lambda _: torch.device("meta"),
    "inference mode": lambda _: torch.inference_mode(),
}


@pytest.mark.parametrize("setting", SETTINGS.values(), ids=SETTINGS)
def test_the_callers_torch_settings_stay_out_of_a_fit(setting, engine, monkeypatch):
    params = {"hidden_layer_sizes": (64, 64), "dtype": "float32", "dropout": 0.1, "max_iter": 1}
    model = MLPRegressor(engine=engine, n_threads=1, **SMALL | params | {"n_members": 1})
    expected = model.fit(X, Y).predict(X)
    # Only some processors make use of the permission to round, so it is looked at too.
    seen, exp = set(), torch.exp
    matmuls = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul
    monkeypatch.setattr(
        torch, "exp", lambda *z, **k: seen.update(m.fp32_precision for m in matmuls) or exp(*z, **k)
    )
    with setting(engine):
        trainer = Trainer(model, X, Y)
        trainer.step(5)
    np.testing.assert_array_equal(trainer.finish().predict(X), expected)
    assert seen and seen <= {"none", "ieee"}


def test_no_garbage_is_collected_during_a_capture(monkeypatch):
    from skmlp._engine.torch_backend import CapturedStep

    from .recorded_graph import RecordedGraph, capture

    monkeypatch.setattr(torch.cuda, "CUDAGraph", RecordedGraph)
    monkeypatch.setattr(torch.cuda, "graph", capture)
    replay, collecting = CapturedStep(stream=None), []
    for _ in range(5):
        replay(lambda: collecting.append(gc.isenabled()))
    assert collecting == [True, True, True, False]
    assert gc.isenabled()


@pytest.mark.parametrize("free_bytes", [2**30, 1000])
def test_the_cuda_backend_with_the_cpu_standing_in(free_bytes, monkeypatch):
    """Its calls of torch.cuda are checked against their signatures, and do nothing."""
    from skmlp._engine import torch_backend, torch_engine

    from .recorded_graph import RecordedGraph, capture

    answers = {"is_available": True, "device_count": 2, "mem_get_info": (free_bytes, 2**31)}
    answers |= {"memory_reserved": 0, "memory_allocated": 0}
    answers |= {"device": mock.MagicMock(), "stream": mock.MagicMock()}
    for name, value in answers.items():
        stub = mock.create_autospec(getattr(torch.cuda, name), return_value=value)
        monkeypatch.setattr(torch.cuda, name, stub)
    stream, cpu = mock.create_autospec(torch.cuda.Stream, instance=True), torch.device("cpu")
    monkeypatch.setattr(torch_backend, "_stream", {1: stream}.__getitem__)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", RecordedGraph)
    monkeypatch.setattr(torch.cuda, "graph", capture)
    monkeypatch.setattr(torch.Tensor, "pin_memory", torch.Tensor.clone)

    class OnCpu(torch_backend.CudaBackend):
        def __init__(self, dtype, name):
            super().__init__(dtype, name)
            self.device = cpu

    monkeypatch.setattr(torch_backend, "CudaBackend", OnCpu)
    reversed_rows = OnCpu(np.dtype(float), "cuda:1").keep(np.arange(3.0)[::-1])
    assert reversed_rows.tolist() == [2, 1, 0]
    train = torch_engine.TorchEngine.train
    with mock.patch.object(torch_engine.TorchEngine, "train", autospec=True) as calls:
        calls.side_effect = train
        ours = MLPRegressor(engine="cuda:1", **SMALL | {"batch_size": 4}).fit(X, Y)
    theirs = MLPRegressor(**SMALL | {"batch_size": 4}).fit(X, Y)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-8)
    assert ours.engine_ == "cuda:1"
    assert calls.call_count == len(ours.history_["epoch"])  # The host waits once an epoch.
    assert stream.record_event.called == (free_bytes == 1000)


WITHOUT_TORCH = """
import pickle, sys
import numpy as np
from skmlp import MLPRegressor

model, X, expected = pickle.load(sys.stdin.buffer)
np.testing.assert_array_equal(model.predict(X), expected)
MLPRegressor(max_iter=1).fit(X, expected)
assert not {"torch", "mpi4py", "dask"} & sys.modules.keys()
sys.modules["torch"] = None  # Importing it now fails.
try:
    model.fit(X, expected)
except ImportError as error:
    print(error)
np.testing.assert_array_equal(model.predict(X), expected)
"""


def test_a_model_loads_and_predicts_without_torch(engine):
    model = MLPRegressor(engine=engine, **SMALL).fit(X, Y)
    printed = subprocess.check_output(
        [sys.executable, "-P", "-c", WITHOUT_TORCH],
        input=pickle.dumps((model, X, model.predict(X))),
        env=child_environment(),
    )
    assert b"needs PyTorch" in printed and b"pip install" in printed


@pytest.mark.parametrize(
    ("built", "n_devices", "message"),
    [(False, 0, "built without CUDA. Install"), (True, 0, "no GPU"), (True, 2, "only .* 'cuda:1'")],
)
def test_a_missing_device_is_explained(built, n_devices, message, monkeypatch):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: built)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: n_devices > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: n_devices)
    with pytest.raises(RuntimeError, match=message):
        MLPRegressor(engine="cuda:2").fit(X, Y)
