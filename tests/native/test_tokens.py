"""The tables of tokens: their rule, by hand, and what an update leaves alone."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from skmlp._engine.array import ArrayEngine
from skmlp._engine.interface import Engine
from skmlp._engine.native import NativeEngine
from skmlp._engine.settings import (
    BlockSettings,
    Data,
    LossSettings,
    Method,
    RuleSettings,
    TableSettings,
)
from skmlp._network.dense import layered
from skmlp._network.inputs import Field, Inputs, stack_rows
from skmlp._network.stages import Products, TokenPath

from .cases import RULE_CASES, TOKEN_STAGES, Problem, assert_matches_array_engine, assert_same_bits

both_engines = pytest.mark.parametrize("kind", [NativeEngine, ArrayEngine])
WITH_TOKENS = {"tokens": TOKEN_STAGES, "penalties": True, "weighted": True, "seed": 1}


def linear_in_tokens(kind, tokens, y, weights, settings):
    """An engine whose output is only a sum of tokens' weights, and its data."""
    network = layered(0, (1,), ()).with_stages(TokenPath(0, (("text", 0, tokens.shape[1]),)))
    blocks = BlockSettings(frozen=True), BlockSettings(frozen=True), settings
    method = Method(LossSettings("squared_error"), RULE_CASES["adam"], blocks)
    engine = kind(network, method, np.r_[0.0, weights], np.zeros((2, 1 + len(weights))), 0)
    X = Inputs(np.empty((len(y), 0)), scipy.sparse.csr_array(tokens))
    return engine, engine.stage(Data(X, np.array(y, float)[:, None], None))


@both_engines
def test_a_step_by_hand(kind):
    settings = BlockSettings(rate=2, alpha=1, table=TableSettings(damping=3))
    tokens = np.array([[1.0, 0, 0], [2, 1, 0]])
    engine, data = linear_in_tokens(kind, tokens, [1, 4], [1, 1, 5], settings)
    engine.train(data, np.arange(2), 2, 0, np.array([0.1]), np.ones(1))
    # The errors are 0 and −1, so the sums are −2 and −1, and with the penalty −1 and 0. The
    # third token is in no row, and escapes the penalty.
    assert_allclose(engine.read("weights")[1:], [1 + 0.2 / np.sqrt(1 + 1 / 3), 1, 5])
    assert_allclose(engine.read("slots")[:, 1:], [[1, 0, 0], [0, 0, 0]])


@both_engines
def test_dropout_takes_its_share_of_the_tokens(kind):
    settings = BlockSettings(table=TableSettings(dropout=0.3, gain=2))
    engine, data = linear_in_tokens(kind, np.ones((1, 4000)), [1], np.zeros(4000), settings)
    masks = []
    for update in (0, 1):
        engine.add_gradient(data, np.arange(1), np.arange(1), update, 0.0, fresh=True)
        masks.append(-engine.read("gradient")[1:])
    assert set(masks[0]) == {0, 2}
    assert np.mean(masks[0] == 0) == pytest.approx(0.3, abs=0.03)
    assert np.mean(masks[0] + masks[1] == 0) == pytest.approx(0.09, abs=0.03)


def test_products_are_the_dot_product_of_two_ids():
    fields = ("id", 0, 2), ("id", 2, 5)
    network = layered(0, (1,), ()).with_stages(Products(0, fields, np.ones((4, 1))))
    arrays = network.split(np.random.default_rng(0).normal(size=network.n_parameters))
    tokens = scipy.sparse.csr_array([[1.0, 0, 0, 0, 1], [0, 1, 1, 0, 0], [0, 1, 0, 0, 0]])
    outputs = network.forward(np, arrays | network.constants, Inputs(np.empty((3, 0)), tokens))
    dots = arrays["products_0"] @ arrays["products_1"].T
    assert_allclose(outputs.outputs[:, 0] - arrays["intercept_0"], [dots[0, 2], dots[1, 0], 0])


@pytest.mark.parametrize(
    "changes",
    [
        {"n_rows": 2500, "batch_size": 2100},
        {"options": {"clip_norm": 0.1, "clip_value": 0.02}},
        {"frozen": (0, 6, 8)},
        {"n_tokens": 3000, "n_targets": 17},
        {"rule": "rprop"},
    ],
    ids=str,
)
def test_the_kernels_agree(changes, instruction_set):
    assert_matches_array_engine(Problem(**WITH_TOKENS | changes), n_threads=3)


@pytest.mark.parametrize("batch_size", [50, 1100])
def test_single_updates_give_the_bits_of_a_run_of_them(batch_size):
    problem = Problem(**WITH_TOKENS, n_tokens=300, n_rows=1300, batch_size=batch_size)
    engine, rows = problem.engine(), problem.rows
    Engine.train(
        engine, engine.stage(problem.data), rows, batch_size, 0, problem.rates, problem.strengths
    )
    assert_same_bits([engine.read("weights"), engine.read("slots")], problem.trained()[1:])


@pytest.mark.parametrize("left_by", ["add_gradient", "write"])
def test_a_gradient_that_was_left_in_the_buffer_is_not_used(left_by):
    problem = Problem(**WITH_TOKENS)
    engines = problem.engine(), problem.engine()
    for engine in engines:
        problem.train(engine)
    if left_by == "write":
        engine.write("gradient", np.ones_like(problem.weights))
    else:
        engine.add_gradient(problem.data, problem.rows, problem.rows, 0, 1.0, fresh=False)
    assert_same_bits(*([problem.train(engine), engine.read("weights")] for engine in engines))


def test_a_users_rule_leaves_the_tables_to_theirs():
    problem = Problem(**WITH_TOKENS)
    rule = RuleSettings("custom", (0.0,), custom=lambda w, g, slots, rate, t: -rate * g)
    problem.method = replace(problem.method, rule=rule)
    assert_matches_array_engine(problem)
    problem.method = replace(problem.method, rule=replace(rule, slots=()))
    with pytest.raises(ValueError, match="at least one slot"):
        problem.trained()


@both_engines
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda X: X.numbers, "network's tokens"),
        (lambda X: replace(X, tokens=X.tokens[:, :-1]), "network's tokens"),
    ],
)
def test_missing_parts_are_refused(kind, damage, message):
    problem = Problem(**WITH_TOKENS)
    problem.data = problem.data._replace(X=damage(problem.data.X))
    with pytest.raises(ValueError, match=message):
        problem.trained(kind)


def out_of_range(X):
    X.tokens.indices[-1] = X.tokens.shape[1]
    return X


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (out_of_range, "column index is out of range"),
        (lambda X: replace(X, tokens=X.tokens[1:]), "rows of X"),
        (lambda X: replace(X, tokens=X.tokens.astype("float32")), "dtype float64"),
        (lambda X: replace(X, tokens=X.tokens.tocsc()), "CSR"),
    ],
)
def test_damaged_parts_never_reach_the_kernels(damage, message):
    problem = Problem(**WITH_TOKENS)
    problem.data = problem.data._replace(X=damage(problem.data.X))
    with pytest.raises(ValueError, match=message):
        problem.trained()


def test_inputs_are_cut_and_stacked_by_rows():
    X = Problem(**WITH_TOKENS).data.X
    whole = stack_rows([X[:10], X[np.arange(10, len(X))]]).astype(np.float32)
    assert (whole.shape, whole.dtype, whole.fields[0]) == (X.shape, np.float32, Field("id", 3))
    assert_array_equal(whole.numbers, X.numbers.astype(np.float32))
    assert_allclose(whole.tokens.toarray(), X.tokens.toarray(), atol=1e-6)
