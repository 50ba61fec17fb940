"""Preheating and the mutations keep graphs valid, and do what they say."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from evolution.graphs import SQUARED, assert_valid_and_live, random_data
from skmlp._engine.settings import Data
from skmlp._evolution.individual import Individual, Mutations
from skmlp._evolution.mutation import mutate
from skmlp._evolution.preheating import Preheating
from skmlp._evolution.survey import survey
from skmlp._network.graph import GraphNetwork

seeded = settings(deadline=None, derandomize=True, max_examples=100, database=None)
FLOAT = np.dtype(np.float64)


def preheated(rng, n_inputs=4, n_outputs=2, n_hidden=5, n_edges=20, depth=4, activation="tanh"):
    design = Preheating(n_inputs, np.zeros(n_outputs), activation, n_hidden, n_edges, depth)
    return Individual(*design.draw(0, rng, None, FLOAT))


def child_of(parent, rng, data=None, limit=1000, **counts):
    data = data or random_data(rng, parent.network, 30)
    counts = Mutations(**dict.fromkeys(Mutations._fields, 0) | counts)
    return mutate(parent, survey(parent, data, SQUARED, rng), counts, limit, rng)


def outputs(individual, X):
    network = individual.network
    return network.forward(np, network.split(individual.weights), X).outputs


@seeded
@given(
    seed=st.integers(0, 2**32),
    n_inputs=st.sampled_from([1, 3, 600]),
    n_outputs=st.integers(1, 3),
    n_hidden=st.integers(0, 5),
    limit=st.integers(3, 60),
    counts=st.lists(st.tuples(*[st.integers(0, 9)] * 4), min_size=1, max_size=5),
)
def test_mutations_keep_graphs_valid(seed, n_inputs, n_outputs, n_hidden, limit, counts):
    rng = np.random.default_rng(seed)
    parent = preheated(rng, n_inputs, n_outputs, n_hidden, 3 * n_hidden)
    for numbers in counts:
        before = parent.weights.copy(), parent.network.sources.copy()
        child = child_of(parent, rng, limit=limit, **Mutations(*numbers)._asdict())
        assert_valid_and_live(child.network)
        assert len(child.weights) == child.network.n_parameters <= limit
        assert child.network.n_outputs == n_outputs
        assert np.isfinite(child.weights).all()
        assert np.array_equal(parent.weights, before[0])
        assert np.array_equal(parent.network.sources, before[1])
        parent = child


@pytest.mark.parametrize("seed", range(10))
def test_no_mutation_is_wasted(seed):
    rng = np.random.default_rng(seed)
    parent = preheated(rng)
    old = parent.network
    assert child_of(parent, rng, add_edge=3).network.n_edges == old.n_edges + 3
    split = child_of(parent, rng, split_edge=2).network
    assert (split.n_hidden, split.n_edges) == (old.n_hidden + 2, old.n_edges + 2)
    assert child_of(parent, rng, delete_edge=2).network.n_edges <= old.n_edges - 2
    assert child_of(parent, rng, delete_node=1).network.n_hidden < old.n_hidden


def test_growth_keeps_the_function_where_it_can():
    rng = np.random.default_rng(0)
    X, bent, straight = (
        rng.normal(size=(7, 4)),
        preheated(rng),
        preheated(rng, activation="identity"),
    )
    assert_allclose(outputs(child_of(bent, rng, add_edge=6), X), outputs(bent, X))
    assert_allclose(outputs(child_of(straight, rng, split_edge=9), X), outputs(straight, X))


def test_deletion_takes_the_dead_chain_and_keeps_the_mean():
    rng = np.random.default_rng(0)
    chain = GraphNetwork(1, 2, 3, np.array([0, 1, 2]), np.array([1, 2, 3]), "tanh")
    parent, data = Individual(chain, rng.normal(size=6)), random_data(rng, chain, 50)
    for _ in range(10):
        child = child_of(parent, rng, data, delete_edge=1)
        assert child.network.n_parameters == 1
        assert_allclose(child.weights, outputs(parent, data.X).mean())


def test_survey_of_a_wide_table_finds_the_input_that_matters():
    rng = np.random.default_rng(0)
    X = scipy.sparse.random(200, 20_000, 0.001, "lil", random_state=rng)
    X[:, 777] = y = rng.normal(size=(200, 1))
    parent = preheated(rng, 20_000, 1, 0, 0)
    found = survey(parent, Data(X.tocsr(), y, None), SQUARED, rng)
    assert len(found.inputs) <= 512
    assert found.inputs[found.gains.argmax()] == 777


def test_survey_points_to_the_missing_edge_and_the_idle_one():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 20))
    data = Data(X, X[:, :1] + X[:, 13:14], None)
    network = GraphNetwork(20, 0, 1, np.array([0, 5]), np.array([20, 20]), "tanh")
    parent = Individual(network, np.array([1, 0.01, 0]))
    children = [child_of(parent, rng, data, add_edge=1, delete_edge=1) for _ in range(20)]
    assert sum(child.network.sources.tolist() == [0, 13] for child in children) >= 16


@seeded
@given(
    seed=st.integers(0, 2**32),
    n_inputs=st.integers(1, 5),
    n_outputs=st.integers(1, 4),
    n_hidden=st.integers(0, 6),
    n_edges=st.integers(1, 80),
    depth=st.integers(2, 9),
)
def test_preheating_connects_everything(seed, n_inputs, n_outputs, n_hidden, n_edges, depth):
    n_hidden *= depth > 2
    design = Preheating(n_inputs, np.zeros(n_outputs), "tanh", n_hidden, n_edges, depth)
    network, weights = design.draw(0, np.random.default_rng(seed), None, FLOAT)
    assert_valid_and_live(network)
    assert len(set(network.targets.tolist())) == network.n_units == n_hidden + n_outputs
    assert len(weights) == network.n_parameters <= design.most_weights
    assert network.n_edges >= min(n_edges, n_inputs * network.n_units + n_hidden * n_outputs)


def test_preheating_at_the_extreme_depths():
    rng = np.random.default_rng(0)
    assert preheated(rng, 4, 2, 0, 99, depth=2).network.n_edges == 4 * 2
    # One node in each layer: every hidden node reads all before it.
    assert preheated(rng, 4, 2, 3, 99, depth=5).network.n_edges == 4 + 5 + 6 + 2 * 7
    assert preheated(rng, 4, 2, 0, 0).network.n_edges == 0
