"""The passes over a graph against finite differences, and the kernels against the twin."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from evolution.graphs import engine_for, gradient_of, needs_core, random_data, random_graph
from skmlp._engine import native
from skmlp._engine.settings import Data, LossSettings, RuleSettings
from skmlp._network.activations import ACTIVATIONS
from skmlp._network.graph import GraphNetwork

ENGINES = ["numpy", pytest.param("native", marks=needs_core)]
seeded = settings(deadline=None, derandomize=True, max_examples=25, database=None)


@pytest.mark.parametrize("name", ENGINES)
def test_hand_worked_graph_has_linear_outputs(name):
    # h = relu(2·x2 − 1), and y = −3·h + 0.5·x0 + 0.25. A negative output is not squashed.
    network = GraphNetwork(3, 1, 2, np.array([2, 0, 3]), np.array([3, 4, 4]), "relu")
    engine = engine_for(name, network, np.array([2, 0.5, -3, -1, 0.25]))
    data = Data(np.array([[4.0, 9, 2], [-2, 9, 0]]), np.zeros((2, 1)), None)
    assert_array_equal(engine.outputs(engine.stage(data), np.arange(2)), [[-6.75], [-0.75]])
    assert network.used_inputs.tolist() == [0, 2]
    assert network.n_parameters == 5  # Inputs have no bias.


@pytest.mark.parametrize("name", ENGINES)
@seeded
@given(
    seed=st.integers(0, 2**32),
    n_hidden=st.integers(0, 7),
    density=st.sampled_from([0, 0.2, 0.5, 1]),
    activation=st.sampled_from(["tanh", "silu", "sine", "softplus"]),
)
def test_gradient_matches_finite_differences(name, seed, n_hidden, density, activation):
    rng = np.random.default_rng(seed)
    network, weights = random_graph(rng, 4, n_hidden, 2, density, activation)
    data, rows = random_data(rng, network, 9), np.arange(9)
    engine = engine_for(name, network, weights)
    gradient = gradient_of(engine, data, rows)[1]

    def loss(at):
        engine.write("weights", at)
        return engine.loss(engine.stage(data), rows)

    steps = 1e-6 * np.eye(len(weights))
    expected = [(loss(weights + step) - loss(weights - step)) / 2e-6 for step in steps]
    assert_allclose(gradient, expected, rtol=1e-5, atol=1e-6)


def test_derivative_by_the_inputs_matches_finite_differences():
    rng = np.random.default_rng(0)
    network, weights = random_graph(rng, n_inputs=12, density=0.2)
    arrays, X, delta = network.split(weights), rng.normal(size=(4, 12)), rng.normal(size=(4, 2))
    found = network.backward(np, arrays, network.forward(np, arrays, X), delta, None)
    for column, step in enumerate(1e-6 * np.eye(12)):
        up, down = (network.forward(np, arrays, X + s).outputs for s in (step, -step))
        assert_allclose(found[:, column], (delta * (up - down)).sum(1) / 2e-6, atol=1e-7)


@needs_core
@pytest.mark.parametrize("instruction_set", native.instruction_sets())
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-10), (np.float32, 5e-4)])
def test_kernels_match_the_twin(instruction_set, dtype, tolerance):
    rng = np.random.default_rng(1)
    sizes = [1, 3, 4, 5, 8, 16, 17, 32, 33, 64, 127, 128, 129, 256, 257, 700]
    for activation, n_rows in zip(ACTIVATIONS, sizes, strict=True):
        network, weights = random_graph(rng, 19, 5, 3, 0.2, activation)
        data, rows = random_data(rng, network, 50, dtype), rng.integers(50, size=n_rows)
        if n_rows % 2:
            data = Data(scipy.sparse.csr_array(data.X * (data.X > 0)), data.y, None)
        results = []
        for name in ("native", "numpy"):
            with native.using_instruction_set(instruction_set):
                engine = engine_for(name, network, weights.astype(dtype), flat_spot=0.1)
            staged = engine.stage(data)
            passes = engine.outputs(staged, rows), engine.loss(staged, rows)
            results.append([*passes, *gradient_of(engine, data, rows)])
        for found, expected in zip(*results, strict=True):
            assert_allclose(found, expected, atol=tolerance * np.abs(expected).max(), rtol=0)


def _own_loss(y, outputs):
    return np.cosh(outputs - y).sum(1), np.sinh(outputs - y)


@needs_core
@pytest.mark.parametrize(
    ("loss", "n_targets", "others"),
    [
        (LossSettings("huber", 0.5), 4, {"clip_norm": 0.1}),
        (LossSettings("softmax", constants=np.arange(4.0)), 1, {}),
        (LossSettings("logistic", constants=np.ones((2, 4))), 4, {"clip_value": 0.01}),
        (LossSettings("quantile", constants=np.array([0.2, 0.8])), 2, {}),
        (LossSettings("custom", custom=_own_loss), 4, {}),
        (
            LossSettings("poisson"),
            4,
            {"rule": RuleSettings("custom", custom=lambda w, g, slots, rate, t: -rate * g)},
        ),
    ],
)
def test_training_matches_the_twin(loss, n_targets, others):
    rng = np.random.default_rng(2)
    network, weights = random_graph(rng, n_outputs=4)
    data = random_data(rng, network, 200)._replace(y=rng.integers(2, size=(200, n_targets)) * 1.0)
    rows, rates = rng.integers(200, size=3500), np.array([0.1, 0.05, 0.02])
    results = []
    for name in ("native", "numpy"):
        engine = engine_for(name, network, weights, loss, **others)
        costs = engine.train(engine.stage(data), rows, 1300, 0, rates, np.array([1, 0.5, 2]))
        results.append(np.append(costs, engine.read("weights")))
    assert np.abs(results[0][6:] - weights).max() > 1e-3
    assert_allclose(*results, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", ENGINES)
def test_softmax_takes_huge_outputs(name):
    network = GraphNetwork(1, 0, 3, np.array([0]), np.array([1]), "relu")
    loss = LossSettings("softmax", constants=np.arange(3.0))
    engine = engine_for(name, network, np.float32([5000, 0, 0, 0]), loss)
    summed, gradient = gradient_of(
        engine, Data(*np.ones((2, 1, 1), np.float32), None), np.arange(1)
    )
    assert summed == 5000
    assert_allclose(gradient, [1, 1, -1, 0], atol=1e-30)


@needs_core
def test_threads_and_neighbours_change_no_bit():
    rng = np.random.default_rng(3)
    network, weights = random_graph(rng, 20, 20, 2)
    data, rows = random_data(rng, network, 20_000, np.float32), np.arange(20_000)
    results = []
    for n_threads in (1, 2, 5):
        engine = engine_for("native", network, weights.astype(np.float32))
        engine.n_threads, staged = n_threads, engine.stage(data)
        outputs = engine.outputs(staged, rows)
        results.append(np.hstack([engine.loss(staged, rows), *gradient_of(engine, data, rows)]))
        assert_array_equal(engine.outputs(staged, rows[777:778]), outputs[777:778])
    assert_array_equal(results[0], results[1])
    assert_array_equal(results[0], results[2])
    twin = gradient_of(engine_for("numpy", network, weights), data, rows)[1]
    assert_allclose(results[0][2:], twin, atol=1e-4 * np.abs(twin).max())


@needs_core
@pytest.mark.parametrize(
    "damage",
    [
        {"sources": np.array([-1, 0, 3])},
        {"sources": np.array([3, 0, 3])},  # a loop
        {"sources": np.array([2, 3, 0])},  # out of order
        {"sources": np.array([2, 0, 0])},  # repeated
        {"sources": np.array([2, 0])},
        {"sources": np.array([2.0, 0, 3])},
        {"targets": np.array([1, 4, 4])},  # into an input
        {"targets": np.array([3, 4, 5])},
        {"n_hidden": 0},  # out of an output
        {"n_hidden": 2},
        {"n_inputs": -1},
        {"activation": "swish"},
    ],
)
def test_damaged_graph_is_refused(damage):
    network = GraphNetwork(3, 1, 2, np.array([2, 0, 3]), np.array([3, 4, 4]), "relu")
    arrays = network.split(np.ones(5))
    assert native.predict(network, arrays, np.ones((1, 3)), 1) == 4
    with pytest.raises(ValueError, match="damaged|must have|no activation"):
        native.predict(replace(network, **damage), arrays, np.ones((1, 3)), 1)


@needs_core
def test_rows_that_do_not_fit_are_refused():
    rng = np.random.default_rng(4)
    network, weights = random_graph(rng)
    data, engine = random_data(rng, network, 5), engine_for("native", network, weights)
    for wrong, rows, message in [
        (data, [5], "row index"),
        (data._replace(X=data.X[:, :4]), [0], "column for each input"),
        (data._replace(y=np.ones((5, 3))), [0], "targets"),
    ]:
        with pytest.raises(ValueError, match=message):
            gradient_of(engine, wrong, np.array(rows))
    with pytest.raises(ValueError, match="shape"):
        engine_for("native", network, weights[1:])
