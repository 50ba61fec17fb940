"""The native engine equals the array engine, at every vector width that this machine has."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings

from skmlp._engine import native
from skmlp._engine.losses import LOSSES
from skmlp._engine.rules import RULES
from skmlp._engine.settings import (
    BlockSettings,
    DropoutSettings,
    LossSettings,
    NormSettings,
    RuleSettings,
)
from skmlp._network.activations import ACTIVATIONS

from .cases import DROPOUT_KINDS, RULE_CASES, Problem, assert_matches_array_engine, cases

pytestmark = pytest.mark.usefixtures("instruction_set")
both_dtypes = pytest.mark.parametrize("dtype", ["float32", "float64"])


@both_dtypes
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activation(name, dtype):
    for slopes in (False, True):
        options = {"flat_spot": 0.1}
        problem = Problem(activations=(name,), slopes=slopes, options=options, dtype=dtype)
        assert_matches_array_engine(problem)


@both_dtypes
@pytest.mark.parametrize("name", LOSSES)
def test_loss(name, dtype):
    assert_matches_array_engine(Problem(loss=name, dtype=dtype))
    assert_matches_array_engine(Problem(loss=name, n_targets=17, weighted=True, dtype=dtype))
    assert_matches_array_engine(Problem(loss=name, missing=True, dtype=dtype))


@both_dtypes
@pytest.mark.parametrize("name", RULE_CASES)
def test_rule(name, dtype):
    assert {rule.name for rule in RULE_CASES.values()} == set(RULES)
    assert_matches_array_engine(Problem(rule=name, batch_size=17, penalties=True, dtype=dtype))


@both_dtypes
@pytest.mark.parametrize("kind", DROPOUT_KINDS)
def test_dropout(kind, dtype):
    options = {"dropouts": tuple(DropoutSettings(layer, kind, 0.3) for layer in range(2))}
    assert_matches_array_engine(Problem(options=options, dtype=dtype))
    learned = {"input_scales": True, "slopes": True, "embedding": (2, 3, 3)}
    assert_matches_array_engine(Problem(options=options, dtype=dtype, **learned))
    if kind != "alpha":
        assert_matches_array_engine(Problem(options=options, dtype=dtype, sparse="int32"))


@both_dtypes
@pytest.mark.parametrize(
    "changes",
    [
        {"options": {"clip_value": 0.02}},
        {"options": {"clip_norm": 0.1}},
        {"options": {"clip_norm": 0.1, "clip_value": 0.02}},
        {"options": {"norms": (NormSettings(0, 0.7, 0.9, True), NormSettings(1, 0, 0.8, False))}},
        {"frozen": (0, 3), "penalties": True},
        {"embedding": (16, 0, 3)},
        {"embedding": (0, 9, 4), "input_scales": True},
        {"embedding": (3, 2, 9), "frozen": (1,)},
        {"embedding": (2, 32, 4), "n_rows": 600, "batch_size": 260},
        {"embedding": (0, 300, 2)},
        {"embedding": (0, 17, 5)},
        {"embedding": (1, 64, 3)},
        {"rule": "muon", "n_inputs": 70, "hidden": (33, 100), "frozen": (1,)},
        {"hidden": ()},
        {"n_inputs": 0},
        {"sparse": "int64", "n_inputs": 3000},
        {"n_rows": 2500, "batch_size": 2100},
        {"n_inputs": 300, "hidden": (270, 190)},
    ],
    ids=str,
)
def test_option(changes, dtype):
    assert_matches_array_engine(Problem(dtype=dtype, **changes))


@both_dtypes
@pytest.mark.parametrize("size", [1, 7, 17, 129])
def test_awkward_size(size, dtype):
    sizes = {"n_inputs": size, "hidden": (size, size), "n_targets": size, "batch_size": size}
    assert_matches_array_engine(Problem(n_rows=2 * size + 1, dtype=dtype, **sizes))


@settings(
    max_examples=100,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(cases())
def test_any_combination(case):
    # These two divide by the gradient's size, so one that is 0 but for rounding decides a step.
    rule = "adam" if case.rule in ("rprop", "adamax") else case.rule
    assert_matches_array_engine(Problem(case, rule=rule), n_threads=3)


@pytest.mark.parametrize("n_rows", [129, 2100])
def test_a_users_loss_and_rule(n_rows):
    def cosh(y, outputs):
        return np.log(np.cosh(outputs - y)).sum(1), np.tanh(outputs - y)

    def momentum(weights, gradient, slots, rate, t):
        slots[0] += gradient
        return -rate * slots[0] / t

    options = {"dropouts": (DropoutSettings(1, "bernoulli", 0.3),), "clip_norm": 0.5}
    problem = Problem(weighted=True, penalties=True, options=options, n_rows=n_rows)
    plain = problem.method
    problem.method = replace(plain, loss=LossSettings("custom", custom=cosh))
    assert_matches_array_engine(problem)
    problem.method = replace(plain, rule=RuleSettings("custom", (0.0,), custom=momentum))
    assert_matches_array_engine(problem)


@both_dtypes
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activation_from_tiny_to_huge_sums(name, dtype):
    problem = Problem(n_inputs=1, hidden=(1,), n_targets=1, activations=(name,), dtype=dtype)
    arrays = problem.network.split(np.array([1, 0, 1, 0], dtype))
    sizes = np.geomspace(1e-8, 1e3, 2000)
    z = np.r_[-sizes, 0, sizes].astype(dtype)
    expected = ACTIVATIONS[name].value(np, z.astype(float))
    actual = native.predict(problem.network, arrays, z[:, None], 1)[:, 0]
    eps = np.finfo(dtype).eps
    # These are near 0 through cancellation, or as the exponential of a large rounded number.
    atol = 4 * eps if name in ("sine", "bent_identity", "gelu", "radial_basis") else 1e-35
    np.testing.assert_allclose(actual, expected, rtol=8 * eps, atol=atol)
    if name != "hard_limit":
        assert np.isnan(native.predict(problem.network, arrays, np.full((1, 1), np.nan, dtype), 1))


@pytest.mark.parametrize("number", [int, np.int64, np.float32, np.float64])
@pytest.mark.parametrize("name", ["rate", "decay", "alpha", "l1", "l2"])
def test_each_block_setting_alone_in_any_numeric_type(name, number):
    problem = Problem(options={"clip_norm": number(3)}, slopes=np.True_, loss="huber")
    block = BlockSettings(frozen=np.False_)._replace(**{name: number(2)})
    problem.method = replace(
        problem.method,
        blocks=[block] * len(problem.method.blocks),
        loss=LossSettings("huber", number(1)),
        rule=RuleSettings("sgd", [number(0)], beta_1=0.5, variant=np.True_),
    )
    assert_matches_array_engine(problem)
