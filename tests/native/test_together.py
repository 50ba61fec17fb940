"""Several networks in one pass over the rows, against each by itself."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from native.cases import TOKEN_STAGES, Problem
from skmlp._engine import native
from skmlp._engine.interface import Trained
from skmlp._network.inputs import numbers_of, take_columns, with_numbers

KINDS = [
    {"hidden": ()},
    {"embedding": (2, 3, 3), "input_scales": True, "slopes": True, "linear_path": True},
    {"hidden": (40, 9), "offset": True, "n_targets": 1},
    {"tokens": TOKEN_STAGES},
]


def trained(problem, columns=None):
    return Trained(problem.network, problem.network.split(problem.weights), columns)


def assert_as_alone(members, X, n_threads):
    found = native.predict_together(members, X, n_threads)
    for (network, arrays, columns), outputs in zip(members, found, strict=True):
        assert_array_equal(outputs, native.predict(network, arrays, take_columns(X, columns), 1))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("n_rows", [0, 1, 65, 700])
def test_each_network_reads_its_own_columns(n_rows, dtype, instruction_set):
    rng, problems = np.random.default_rng(0), [Problem(n_rows=700, dtype=dtype, **k) for k in KINDS]
    X = with_numbers(problems[-1].data.X, rng.normal(size=(700, 12)).astype(dtype))[:n_rows]
    members = [trained(problem, np.r_[0, 1, 2, 3 + rng.permutation(9)[:4]]) for problem in problems]
    assert_as_alone([*members, trained(Problem(n_inputs=12, dtype=dtype))], X, n_threads=2)


def test_sparse_rows():
    problems = [Problem(sparse="int32", n_rows=300, hidden=hidden) for hidden in ((), (17,))]
    assert_as_alone([*map(trained, problems)], problems[0].data.X, n_threads=2)
    with pytest.raises(ValueError, match="all the columns of sparse rows"):
        native.predict_together([trained(problems[0], np.arange(7))], problems[0].data.X, 1)


@pytest.mark.parametrize("columns", [np.arange(1, 8), np.arange(-1, 6), np.arange(6), np.ones(7)])
def test_columns_that_do_not_fit_are_refused(columns):
    problem = Problem()
    with pytest.raises(ValueError, match="column"):
        native.predict_together([trained(problem, columns)], numbers_of(problem.data.X), 1)
