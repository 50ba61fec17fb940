"""No result depends on threads, on how work is cut into calls, or on other rows."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings

from skmlp._engine import native
from skmlp._engine.interface import BLOCK_ROWS, Engine
from skmlp._engine.settings import DropoutSettings, NormSettings

from .cases import Problem, assert_same_bits, cases

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("instruction_set")]
ANY_CASE = cases(dtypes=("float32", "float64"))
seeded = settings(
    max_examples=60,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "changes",
    [
        {"batch_size": 256},
        {"batch_size": 520, "hidden": (70, 50)},  # groups of rows
        {"batch_size": 17, "n_rows": 60},  # more threads than panels
        {"batch_size": 17, "n_rows": 60, "embedding": (3, 3, 4), "input_scales": True},
        {"batch_size": 40, "n_rows": 100, "sparse": "int32", "n_inputs": 2000},
        {"batch_size": 1100, "n_rows": 1200, "hidden": (70, 50)},
        {"batch_size": 30, "n_rows": 60, "rule": "muon"},  # a matrix for each thread
        {"batch_size": 30, "n_rows": 30, "rule": "muon", "hidden": (400, 380)},  # threads share one
    ],
    ids=str,
)
def test_thread_count(changes, dtype):
    options = {
        "dropouts": (DropoutSettings(0, "gaussian", 0.1), DropoutSettings(1, "bernoulli", 0.2)),
        "norms": (NormSettings(1, 0.0, 0.8, True),),
    }
    large = {"n_inputs": 50, "hidden": (300, 257), "n_rows": 600, "slopes": True, "penalties": True}
    for clip_norm in (0, 0.5):
        problem = Problem(
            **large | changes, options=options | {"clip_norm": clip_norm}, dtype=dtype
        )
        results = []
        for n_threads in (1, 2, 8):
            engine = problem.engine(n_threads=n_threads)
            costs, data, rows = problem.train(engine), problem.data, problem.rows
            results.append([costs, engine.read("weights"), engine.read("slots")])
            results[-1] += [engine.outputs(data, rows), engine.loss(data, rows)]
            assert_same_bits(results[-1], results[0])


@seeded
@given(ANY_CASE)
def test_train_equals_its_three_parts(case):
    problem = Problem(case)
    engine = problem.engine()
    arguments = problem.rows, case.batch_size, 0, problem.rates, problem.strengths
    costs = Engine.train(engine, engine.stage(problem.data), *arguments)
    assert_same_bits((costs, engine.read("weights"), engine.read("slots")), problem.trained())


@seeded
@given(ANY_CASE)
def test_an_epoch_cut_into_calls(case):
    problem, size = Problem(case), case.batch_size
    engine, costs = problem.engine(), []
    for i in range(len(problem.rates)):
        rows, one = problem.rows[i * size : (i + 1) * size], slice(i, i + 1)
        costs.append(
            engine.train(problem.data, rows, size, i, problem.rates[one], problem.strengths[one])
        )
        # Writing makes the engine forget what it knew of the weights, as resuming would.
        engine.write("weights", engine.read("weights").copy())
    found = np.concatenate(costs), engine.read("weights"), engine.read("slots")
    assert_same_bits(found, problem.trained())


def test_a_gradient_added_in_whole_blocks():
    options = {"dropouts": (DropoutSettings(1, "bernoulli", 0.2),)}
    problem = Problem(n_rows=3500, batch_size=3500, weighted=True, options=options, dtype="float32")
    engine, data, rows = problem.engine(), problem.data, problem.rows
    strength, positions = problem.strengths[0], np.arange(len(rows))
    for start, stop in pairwise([0, 0, BLOCK_ROWS, 3 * BLOCK_ROWS, len(rows)]):
        piece = slice(start, stop)
        engine.add_gradient(data, rows[piece], positions[piece], 0, strength, fresh=stop == 0)
    engine.finish_gradient(engine.total_weight(data, rows))
    engine.apply(0, problem.rates[0], strength, 0.0)
    assert_same_bits((engine.read("weights"), engine.read("slots")), problem.trained()[1:])


@seeded
@given(ANY_CASE)
def test_a_prediction_ignores_the_other_rows(case):
    problem = Problem(case)
    network, X = problem.network, problem.data.X
    arrays = {name: array.copy() for name, array in network.split(problem.weights).items()}
    together = native.predict(network, arrays, X, 2)
    assert_same_bits(
        [together[problem.rows]], [problem.engine().outputs(problem.data, problem.rows)]
    )
    for rows in (problem.rows[:1], problem.rows[:3], problem.rows[::2]):
        assert_same_bits([native.predict(network, arrays, X[rows], 1)], [together[rows]])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("n_inputs", "n_threads"), [(6000, 1), (50_000, 3)])
def test_passing_over_absent_columns_changes_no_bit(n_inputs, n_threads, dtype):
    noise = {"dropouts": (DropoutSettings(0, "bernoulli", 0.2),), "clip_value": 0.05}
    problem = Problem(sparse="int32", rule="adagrad", options=noise, dtype=dtype, linear_path=True)
    problem = Problem(problem.case, n_inputs=n_inputs, n_rows=700, batch_size=300)
    problem.data.X.indices[::2] = n_inputs // 2  # One column has more entries than a task takes.
    whole, rates = problem.engine(), (problem.rates, problem.strengths)
    Engine.train(whole, whole.stage(problem.data), problem.rows, 300, 0, *rates)
    expected = whole.read("weights"), whole.read("slots")
    assert_same_bits(problem.trained(n_threads=n_threads)[1:], expected)
