"""The torch engine equals the native one: run plainly, replayed from a record, and on a GPU."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from native.cases import DROPOUT_KINDS, RULE_CASES, Problem, assert_close, cases

from skmlp._engine import native
from skmlp._engine.array import ArrayEngine
from skmlp._engine.losses import LOSSES
from skmlp._engine.settings import DropoutSettings, LossSettings, NormSettings, RuleSettings
from skmlp._network.activations import ACTIVATIONS

torch = pytest.importorskip("torch")

from skmlp._engine import torch_data  # noqa: E402
from skmlp._engine.torch_backend import CapturedStep, CudaBackend, TorchBackend  # noqa: E402
from skmlp._engine.torch_engine import TorchEngine  # noqa: E402

from .recorded_graph import RecordedGraph, capture  # noqa: E402

pytestmark = pytest.mark.slow

REFERENCE = native.NativeEngine if native.AVAILABLE else ArrayEngine
ON_CUDA = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
SHORT = {"n_rows": 58, "batch_size": 9}  # three warm-ups, a capture, replays, and a short batch


class RecordingBackend(TorchBackend):
    def new_replay(self):
        return CapturedStep(stream=None)


@pytest.fixture(params=["cpu", "recorded", pytest.param("cuda", marks=ON_CUDA)])
def backend(request, monkeypatch):
    if request.param == "recorded":
        monkeypatch.setattr(torch.cuda, "CUDAGraph", RecordedGraph)
        monkeypatch.setattr(torch.cuda, "graph", capture)
    kinds = {"cpu": TorchBackend, "recorded": RecordingBackend}
    return kinds.get(request.param, partial(CudaBackend, name="cuda"))


def engines(problem, backend, seed=2**32 - 5):
    on_torch = partial(TorchEngine, backend=backend(np.dtype(problem.case.dtype)))
    return problem.engine(on_torch, seed=seed), problem.engine(REFERENCE, seed=seed)


def assert_equals_reference(problem, backend):
    results, rows, case = [], problem.rows, problem.case
    for engine in engines(problem, backend):
        data = engine.stage(problem.data)
        total = engine.total_weight(data, rows)
        found = [total, engine.outputs(data, rows), engine.loss(data, rows)]
        found.append(engine.add_gradient(data, rows, 3 * rows + 1, 5, 0.9, fresh=True))
        found += [engine.finish_gradient(total), engine.read("gradient").copy()]
        for epoch, order in enumerate((rows, rows[::-1].copy())):
            first, rates = epoch * len(problem.rates), problem.rates / (1 + epoch)
            found.append(
                engine.train(data, order, case.batch_size, first, rates, problem.strengths)
            )
        found += [engine.read("weights"), engine.read("slots")]
        results.append([*found, engine.largest_weight(), engine.previous_cost])
    for actual, expected in zip(*results, strict=True):
        assert_close(actual, expected, case.dtype)


def noisy(kind):
    return {"dropouts": tuple(DropoutSettings(layer, kind, 0.3) for layer in range(2))}


OPTIONS = [
    *({"activations": (a,), "slopes": True, "options": {"flat_spot": 0.1}} for a in ACTIVATIONS),
    *({"loss": name, "weighted": True} for name in LOSSES),
    *({"loss": name, "missing": True} for name in ("quantile", "logistic")),
    *({"rule": name, "penalties": True} for name in RULE_CASES),
    *({"options": noisy(kind)} for kind in DROPOUT_KINDS),
    *({"options": noisy(kind), "sparse": "int32"} for kind in DROPOUT_KINDS[:2]),
    {"options": {"clip_norm": 0.1, "clip_value": 0.02}},
    {"options": {"norms": (NormSettings(0, 0.7, 0.9, True), NormSettings(1, 0, np.inf, False))}},
    {"frozen": (0, 3), "penalties": True},
    {"embedding": (2, 3, 3), "input_scales": True, "options": noisy("bernoulli")},
    {"embedding": (0, 4, 2)},
    {"embedding": (4, 0, 2), "dtype": "float32", "options": noisy("gaussian"), "weighted": True},
    {"hidden": ()},
    {"sparse": "int64", "n_inputs": 3000},
    {"sparse": "int32", "dtype": "float32"},
    {"sparse": "int32", "n_inputs": 1, "batch_size": 1},  # some batches have no entry
    {"sparse": "int32", "n_rows": 4500, "batch_size": 1100},
    {"n_rows": 4500, "batch_size": 1100, "options": noisy("alpha")},
]


@pytest.mark.parametrize("changes", OPTIONS, ids=str)
def test_option(changes, backend):
    assert_equals_reference(Problem(**SHORT | changes), backend)


@settings(max_examples=20, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(case=cases(sizes=(1, 2, 7, 13)))
def test_any_combination(case, backend):
    # These two divide by the gradient's size, so one that is 0 but for rounding decides a step.
    rule = "adam" if case.rule in ("rprop", "adamax") else case.rule
    assert_equals_reference(Problem(case, rule=rule), backend)


@pytest.mark.parametrize("sparse", [None, "int32"])
@pytest.mark.parametrize("window_bytes", [1, 2500])
def test_data_that_does_not_fit_is_streamed(sparse, window_bytes, backend, monkeypatch):
    monkeypatch.setattr(torch_data, "WINDOW_BYTES", window_bytes)
    for kind in (TorchBackend, CudaBackend):
        monkeypatch.setattr(kind, "can_hold", lambda self, arrays: False)
    problem = Problem(sparse=sparse, weighted=True, batch_size=9, options=noisy("bernoulli"))
    assert_equals_reference(problem, backend)
    engine = engines(problem, backend)[0]
    data = engine.stage(problem.data)
    engine.train(data, problem.rows, 9, 0, problem.rates, problem.strengths)
    assert len(data.X.tensors["y"]) < len(problem.rows) / 2


@pytest.mark.parametrize("bad_update", [0, 5])
def test_an_update_with_an_infinite_loss_is_not_made(bad_update, backend):
    problem = Problem(**SHORT)
    problem.data.y[problem.rows[9 * bad_update]] = np.inf
    ours, theirs = engines(problem, backend)
    with np.errstate(all="ignore"):
        costs, expected = problem.train(ours), problem.train(theirs)
    assert len(costs) == bad_update + 1
    np.testing.assert_allclose(costs, expected)
    assert ours.previous_cost == pytest.approx(theirs.previous_cost)
    for buffer in ("weights", "slots"):
        assert_close(ours.read(buffer), theirs.read(buffer), "float64")


def test_a_users_loss_and_rule(backend):
    def cosh(y, outputs):
        return np.log(np.cosh(outputs - y)).sum(1), np.tanh(outputs - y)

    def momentum(weights, gradient, slots, rate, t):
        slots[0] += gradient
        return -rate * slots[0] / t

    problem = Problem(weighted=True, penalties=True, **SHORT)
    plain = problem.method
    problem.method = replace(plain, loss=LossSettings("custom", custom=cosh))
    assert_equals_reference(problem, backend)
    problem.method = replace(plain, rule=RuleSettings("custom", (0.0,), custom=momentum))
    assert_equals_reference(problem, backend)


@pytest.mark.parametrize("backend", ["recorded"], indirect=True)
def test_updates_are_replayed_and_the_host_reads_once(backend, monkeypatch):
    problem = Problem(n_rows=200, batch_size=10)
    engine, reads = engines(problem, backend)[0], []
    monkeypatch.setattr(RecordedGraph, "replays", 0)
    monkeypatch.setattr(engine.backend, "to_numpy", lambda x: reads.append(x) or x.numpy())
    problem.train(engine)
    assert (RecordedGraph.replays, len(reads)) == (17, 1)


@pytest.mark.parametrize(
    "step", [lambda x: float(x[0]), lambda x: x[x > 0], lambda x: x + torch.tensor([1.0, 2.0])]
)
def test_the_record_refuses_what_cuda_cannot_capture(step):
    x = torch.ones(2)
    with pytest.raises(AssertionError), RecordedGraph():
        step(x)


@pytest.mark.parametrize("backend", [pytest.param("cuda", marks=ON_CUDA)], indirect=True)
def test_the_host_waits_once_in_an_epoch_on_a_gpu(backend):
    problem = Problem(n_rows=2000, batch_size=10)
    engine = engines(problem, backend)[0]
    arguments = engine.stage(problem.data), problem.rows, 10, 0, problem.rates, problem.strengths
    engine.train(*arguments)
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with pytest.warns(UserWarning, match="synchronizing CUDA operation") as waits:
            engine.train(*arguments)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert len(waits) == 1
