"""What must hold for every kind of stage. A new kind needs only an entry in EXAMPLES."""

import pickle
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from native.cases import (
    TOKEN_STAGES,
    Problem,
    assert_close,
    assert_matches_array_engine,
    assert_same_bits,
)
from numpy.testing import assert_allclose, assert_array_equal

from skmlp._base.plain import from_plain, to_plain
from skmlp._engine import native
from skmlp._engine.array import ArrayEngine
from skmlp._engine.settings import DropoutSettings
from skmlp._network.inputs import Inputs, numbers_of
from skmlp._network.stages import STAGES

#: For each tag, the fields of a `Case` whose network has such a stage.
EXAMPLES = {
    "embedder": {"embedding": (2, 3, 2)},
    "scales": {"input_scales": True},
    "linear": {"hidden": ()},
    "nonlinearity": {"slopes": True},
    "linear_path": {"linear_path": True},
    **{tag: {"tokens": (tag,)} for tag in TOKEN_STAGES},
    "mute": {"offset": True},
    "offset": {"offset": True},
}
ALL_AT_ONCE = {name: value for case in EXAMPLES.values() for name, value in case.items()}
ALL_AT_ONCE |= {"hidden": (4, 3), "tokens": TOKEN_STAGES, "monotone": True}
SMALL = {"n_inputs": 3, "hidden": (4, 3), "n_targets": 2, "n_rows": 40, "batch_size": 17}
NOISY = {"dropouts": (DropoutSettings(0, "bernoulli", 0.3),)}


@pytest.fixture(params=[*STAGES, "all"])
def problem(request):
    changes = EXAMPLES.get(request.param, ALL_AT_ONCE)
    problem = Problem(**SMALL | changes, options=NOISY, penalties=True, weighted=True)
    expected = STAGES if request.param == "all" else [request.param]
    assert set(expected) <= {stage.tag for stage in problem.network.stages}
    return problem


def arrays_of(problem, weights=None):
    network = problem.network
    return network.split(problem.weights if weights is None else weights) | network.constants


def moved(X, step):
    return replace(X, numbers=X.numbers + step) if isinstance(X, Inputs) else X + step


def test_derivatives_by_the_weights_and_the_inputs(problem):
    network, X, weights = problem.network, problem.data.X, problem.weights
    delta = problem.rng.normal(size=(X.shape[0], network.n_outputs))

    def by_row(weights, X):
        return (network.forward(np, arrays_of(problem, weights), X).outputs * delta).sum(1)

    steps = 1e-6 * np.eye(len(weights))
    expected = np.array([by_row(weights + s, X) - by_row(weights - s, X) for s in steps]) / 2e-6
    arrays, gradient = arrays_of(problem), np.zeros_like(weights)
    tape = network.forward(np, arrays, X)
    network.backward(np, arrays, tape, delta, network.split(gradient))
    assert_allclose(gradient, expected.sum(1), atol=1e-7)
    shares = [
        (a[:, None] * b).reshape(-1, len(delta)) for a, b in network.row_gradients(tape, delta)
    ]
    assert_allclose(np.vstack(shares), expected, atol=1e-8)

    steps = 1e-6 * np.eye(network.n_inputs)
    expected = (
        np.array([by_row(weights, moved(X, s)) - by_row(weights, moved(X, -s)) for s in steps])
        / 2e-6
    )
    assert_allclose(network.backward(np, arrays, tape, delta, None), expected.T, atol=1e-8)


def test_first_weights_fill_every_block(problem):
    for stage, width in problem.network.given_widths.items():
        arrays = stage.initialize(width, problem.rng)
        assert {b.name: b.shape for b in stage.blocks(width)} == {
            name: array.shape for name, array in arrays.items()
        }


@pytest.mark.parametrize("instruction_set", native.instruction_sets())
def test_the_kernels_agree(problem, instruction_set):
    with native.using_instruction_set(instruction_set):
        for dtype in ("float32", "float64"):
            assert_matches_array_engine(Problem(problem.case, dtype=dtype))


def test_threads_change_no_bit(problem):
    large = Problem(problem.case, n_inputs=150, hidden=(200,), n_rows=300, batch_size=160)
    assert_same_bits(large.trained(n_threads=3), large.trained())


def test_torch_agrees(problem):
    pytest.importorskip("torch")
    from skmlp._engine.torch_engine import TorchEngine

    for pair in zip(problem.trained(TorchEngine), problem.trained(ArrayEngine), strict=True):
        assert_close(*pair, "float64")


def test_saving(problem):
    saved = pickle.dumps(to_plain(problem.network))
    assert b"skmlp." not in saved
    loaded, X = from_plain(pickle.loads(saved)), problem.data.X
    assert loaded.blocks == problem.network.blocks
    outputs = [native.predict(n, arrays_of(problem), X, 1) for n in (loaded, problem.network)]
    assert_array_equal(*outputs)


def test_export(problem):
    onnxruntime = pytest.importorskip("onnxruntime")
    from skmlp._onnx.graph import FLOAT, INTEGER, Graph, Value, describe
    from skmlp._onnx.networks import raw_outputs

    network, X, graph = problem.network, problem.data.X, Graph()
    member = SimpleNamespace(network=network, arrays=lambda _: network.split(problem.weights))
    inputs = Inputs(Value(graph, "X", FLOAT), {})
    for kind, start, stop in problem.fields if problem.case.tokens else ():
        values = X.tokens[:, start:stop].toarray()
        tokens = graph.constant(np.indices(values.shape)[1], INTEGER) if kind == "id" else None
        inputs.tokens[start] = tokens, graph.constant(values, FLOAT)
    graph.output("raw", raw_outputs(member, inputs), [network.n_outputs])
    model = graph.model("stages", [describe("X", FLOAT, [network.n_inputs])])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    expected = network.forward(np, arrays_of(problem), X).outputs
    assert_close(session.run(None, {"X": numbers_of(X).astype(FLOAT)})[0], expected, "float32")


@pytest.mark.parametrize("order", [(1, 0, 2, 3, 4), (0, 1, 2, 4), (0, 1, 2, 3), (2, 3, 3, 4), ()])
def test_the_kernels_refuse_an_order_that_they_cannot_run(order):
    problem = Problem(embedding=(1, 1, 1), input_scales=True)
    network = replace(problem.network, stages=tuple(problem.network.stages[i] for i in order))
    with pytest.raises(ValueError, match="stages in this order"):
        native._shape(network)
