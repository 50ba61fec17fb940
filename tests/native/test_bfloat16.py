"""The products on rounded inputs, against their twin in NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skmlp._engine import native
from skmlp._engine.array import ArrayEngine
from skmlp._engine.native import NativeEngine
from skmlp._engine.precision import has_bfloat16, roundable_layers
from skmlp._engine.settings import DropoutSettings
from skmlp._network.stages.layers import as_bfloat16

from .cases import Problem, assert_same_bits

needs_the_instruction = pytest.mark.skipif(not has_bfloat16(), reason="no AVX512_BF16")


def rounded(**changes):
    problem = Problem(**{"dtype": "float32", "hidden": (33, 16)} | changes)
    layers = roundable_layers(problem.case.hidden, bool(problem.case.sparse))
    problem.method = replace(problem.method, rounded_layers=layers)
    return problem


def gradient_of(problem, kind):
    engine, rows = problem.engine(kind), problem.rows
    engine.add_gradient(engine.stage(problem.data), rows, np.arange(len(rows)), 0, 1.0, fresh=True)
    return engine.read("gradient")


def test_the_twin_rounds_as_torch_does():
    torch = pytest.importorskip("torch")
    # Every pattern of the low 18 bits, and so every kind of tie, at a few magnitudes.
    high = np.array([0x3F800000, 0xBFFC0000, 0x20000000, 0x5F040000], np.uint32)
    values = (high[:, None] + np.arange(2**18, dtype=np.uint32)).view(np.float32)
    expected = torch.tensor(values).bfloat16().float().numpy()
    np.testing.assert_array_equal(as_bfloat16(values), expected)


@needs_the_instruction
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"n_inputs": 1, "hidden": (17, 5, 31), "n_rows": 1},
        {"n_inputs": 0},
        {"n_inputs": 261, "hidden": (130, 47), "n_rows": 301},
        {"hidden": (20, 2047, 2049), "n_rows": 70},
        {"n_rows": 1100},
        {"sparse": "int32"},
        {"embedding": (2, 5, 3)},
        {"embedding": (2, 5, 3), "input_scales": True, "slopes": True},
        {"options": {"dropouts": (DropoutSettings(0, "gaussian", 0.2),)}},
    ],
    ids=str,
)
def test_the_gradient_is_the_twins(changes):
    problem = rounded(**changes)
    ours, twin = gradient_of(problem, NativeEngine), gradient_of(problem, ArrayEngine)
    problem.method = replace(problem.method, rounded_layers=())
    effect = np.linalg.norm(twin - gradient_of(problem, ArrayEngine))
    assert 1e-4 < effect / np.linalg.norm(twin) < 2e-2
    # The last digit of a sum now and then decides a rounding, so the two cannot be equal.
    assert np.linalg.norm(ours - twin) < 0.1 * effect


@needs_the_instruction
@settings(max_examples=15)
@given(
    st.integers(1, 300),
    st.lists(st.integers(16, 300), min_size=1, max_size=2),
    st.sampled_from([17, 64, 161, 260]),
)
def test_threads_change_no_bit(n_inputs, hidden, batch_size):
    sizes = {"n_inputs": n_inputs, "hidden": tuple(hidden), "batch_size": batch_size}
    problem = rounded(**sizes, n_rows=batch_size + 9, embedding=(1, 2, 1))
    assert_same_bits(problem.trained(n_threads=7), problem.trained())


def test_outputs_are_never_rounded():
    problem, plain = rounded(), Problem(dtype="float32", hidden=(33, 16))
    for kind in (NativeEngine, ArrayEngine):
        outputs = [p.engine(kind).outputs(p.data, p.rows) for p in (problem, plain)]
        np.testing.assert_array_equal(*outputs)


def test_without_the_instruction_nothing_is_rounded():
    with native.using_instruction_set(native.instruction_sets()[-1]):
        assert not has_bfloat16()
        assert_same_bits(rounded().trained(), Problem(dtype="float32", hidden=(33, 16)).trained())


@pytest.mark.parametrize("layer", [-1, 1, 2, 3])
def test_a_layer_that_the_kernels_cannot_round_is_refused(layer):
    problem = Problem(hidden=(16, 2049), options={"rounded_layers": (layer,)})
    with pytest.raises(ValueError, match="16 to 2,048 units"):
        problem.engine()
