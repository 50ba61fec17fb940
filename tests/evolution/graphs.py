"""Random graphs, rows and engines for the tests of evolution."""

import numpy as np
import pytest

from skmlp._engine import native
from skmlp._engine.select import make_engine
from skmlp._engine.settings import BlockSettings, Data, LossSettings, Method, RuleSettings
from skmlp._network.graph import GraphNetwork

needs_core = pytest.mark.skipif(not native.AVAILABLE, reason="needs the compiled core")
ADAM = RuleSettings("adam", (0.0, 0.0), beta_1=0.9, beta_2=0.99, epsilon=1e-3)
SQUARED = LossSettings("squared_error")


def random_graph(rng, n_inputs=5, n_hidden=6, n_outputs=2, density=0.4, activation="tanh"):
    """Any valid graph: it may have unused inputs, dead nodes and unfed outputs."""
    n_nodes = n_inputs + n_hidden + n_outputs
    possible = np.tri(n_nodes, n_inputs + n_hidden, -1, dtype=bool)
    possible[:n_inputs] = False
    targets, sources = np.nonzero(possible & (rng.random(possible.shape) < density))
    network = GraphNetwork(n_inputs, n_hidden, n_hidden + n_outputs, sources, targets, activation)
    return network, rng.normal(0, 0.5, network.n_parameters)


def random_data(rng, network, n_rows, dtype=np.float64):
    X, y = (rng.normal(size=(n_rows, n)) for n in (network.n_inputs, network.n_outputs))
    return Data(X.astype(dtype), y.astype(dtype), rng.uniform(0.5, 2, n_rows).astype(dtype))


def engine_for(name, network, weights, loss=SQUARED, rule=ADAM, **settings):
    blocks = (BlockSettings(decay=0.1, l1=1e-3, l2=1e-2), BlockSettings(rate=0.5))
    slots = np.zeros((len(rule.slots), len(weights)), weights.dtype)
    method = Method(loss, rule, blocks, **settings)
    return make_engine(name, network, method, weights.copy(), slots, 0)


def gradient_of(engine, data, rows):
    loss = engine.add_gradient(engine.stage(data), rows, np.arange(len(rows)), 0, 1.0, fresh=True)
    return loss, engine.read("gradient").copy()


def assert_valid_and_live(network):
    """The rules of a graph hold, and every hidden node lies on a path from input to output."""
    first_output = network.n_inputs + network.n_hidden
    edges = list(zip(network.targets.tolist(), network.sources.tolist(), strict=True))
    assert edges == sorted(set(edges))
    for target, source in edges:
        assert 0 <= source < min(target, first_output)
        assert network.n_inputs <= target < network.n_inputs + network.n_units
    hidden = set(range(network.n_inputs, first_output))
    assert hidden <= set(network.sources.tolist()) & set(network.targets.tolist())
