"""The Gauss-Newton matrix against finite differences."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skmlp import MLPClassifier, MLPRegressor
from skmlp._training.solvers.gauss_newton import gauss_newton
from skmlp.losses import Huber, Tweedie
from skmlp.preprocessing import Embedding
from skmlp.regularizers import Penalty

from .problems import PLAIN, WEIGHTS, X, Y, differences, start_run


def workspace(*arguments):
    return start_run(*arguments).space


def at(run, compute):
    def function(weights):
        run.engine.write("weights", weights)
        return compute()

    return function


def assert_is_weighted_square_of_jacobian(run):
    (matrix, _), weights = gauss_newton(run), run.engine.read("weights").copy()
    J = differences(at(run, lambda: run.outputs(run.training())), weights)
    assert_allclose(matrix, np.einsum("n,nki,nkj->ij", WEIGHTS / WEIGHTS.sum(), J, J), atol=1e-7)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    sizes=st.lists(st.integers(1, 4), min_size=1, max_size=3),
    activation=st.sampled_from(["tanh", "silu", "logistic", "sine", "gelu", "radial_basis"]),
    n_outputs=st.sampled_from([1, 2, 4, 5]),
    scales=st.booleans(),
    slopes=st.booleans(),
    embedding=st.sampled_from(
        [None, *(Embedding(n_frequencies=w, n_bins=b, n_outputs=2) for w, b in [(2, 3), (0, 2)])]
    ),
)
def test_any_architecture(sizes, activation, n_outputs, scales, slopes, embedding):
    model = MLPRegressor(sizes, **PLAIN | {"activation": activation}, alpha=0, embedding=embedding)
    model.set_params(input_scales=scales, learn_slopes=slopes)
    run = workspace(model, X, Y if n_outputs == 1 else np.tile(Y[:, None], n_outputs), WEIGHTS)
    run.engine.write(
        "weights", np.random.default_rng(0).normal(0, 0.6, run.engine.network.n_parameters)
    )
    assert_is_weighted_square_of_jacobian(run)


LINEAR = PLAIN | {"hidden_layer_sizes": (), "activation": "auto", "alpha": 3.0}
CLASSES = np.digitize(Y, [-0.2, 0.1, 0.3])


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (MLPRegressor(**LINEAR, penalty=Penalty(l2=0.3)), np.c_[Y, -Y]),
        (MLPRegressor(**LINEAR, loss="poisson"), np.exp(X)),
        (MLPRegressor(**LINEAR, loss="gamma"), np.exp(Y)),
        (MLPRegressor(**LINEAR, loss=Tweedie(1.4)), np.maximum(Y, 0)),
        (MLPRegressor(**LINEAR, loss=Huber(100.0)), Y),
        (MLPClassifier(**LINEAR, class_weight={False: 1, True: 4}), Y > 0),
        (MLPClassifier(**LINEAR, class_weight="balanced"), CLASSES),
        (MLPClassifier(**LINEAR, class_weight="balanced"), (X > 0.4).astype(int)),
    ],
)
def test_for_a_linear_model_it_is_the_hessian(model, y):
    run = workspace(model, X, y, WEIGHTS)
    (matrix, gradient), weights = gauss_newton(run), run.engine.read("weights").copy()
    cost = at(run, lambda: sum(run.gradient(run.rows)))
    assert_allclose(gradient, differences(cost, weights), atol=1e-8)
    assert_allclose(matrix, differences(at(run, lambda: gauss_newton(run)[1]), weights), atol=1e-8)


def test_softmax_through_hidden_layers():
    run = workspace(MLPClassifier((3, 2), **PLAIN, alpha=0), X, CLASSES)
    (matrix, _), weights = gauss_newton(run), run.engine.read("weights").copy()
    p = np.exp(run.outputs(run.training()))
    p /= p.sum(axis=1, keepdims=True)
    C = p[:, :, None] * (np.eye(4) - p[:, None, :])
    J = differences(at(run, lambda: run.outputs(run.training())), weights)
    assert_allclose(matrix, np.einsum("nki,nkl,nlj->ij", J, C, J) / len(X), atol=1e-8)


def test_huber_weighs_a_far_row_by_delta_over_its_error():
    model = MLPRegressor(**LINEAR | {"alpha": 0}, loss=Huber(1.0))
    run = workspace(model, [[1.0], [2.0]], [0.5, 4.0])
    run.engine.write("weights", np.zeros(2))
    assert_allclose(gauss_newton(run)[0], np.array([[1 + 4 / 4, 1 + 2 / 4], [1.5, 1.25]]) / 2)


def test_dropout_and_flat_spot_are_left_out_and_the_run_untouched():
    shared = PLAIN | {"activation": "logistic", "solver": "adam"}
    plain = workspace(MLPRegressor((4,), **shared), X, Y)
    noisy = workspace(MLPRegressor((4,), **shared, dropout=0.5, flat_spot=0.1), X, Y)
    for ours, theirs in zip(gauss_newton(plain), gauss_newton(noisy), strict=True):
        assert_array_equal(ours, theirs)
    assert not noisy.engine.read("gradient").any()


def test_sparse_rows_give_the_dense_matrix():
    rows = np.maximum(X, 0)
    dense = gauss_newton(workspace(MLPRegressor((4,), **PLAIN), rows, Y))
    sparse = gauss_newton(workspace(MLPRegressor((4,), **PLAIN), scipy.sparse.csr_array(rows), Y))
    assert_array_equal(sparse[0], dense[0])
    assert_allclose(sparse[1], dense[1], atol=1e-15)


def test_unequal_blocks_on_any_threads_count_every_row_once_and_no_jacobian_is_held():
    run = workspace(MLPRegressor((40,), **PLAIN, alpha=0), np.tile(X, (250, 1)), np.tile(Y, 250))
    few = workspace(MLPRegressor((40,), **PLAIN, alpha=0), X, Y)
    results = []
    tracemalloc.start()
    for run.engine.n_threads in (1, 2, 3):
        results.append(gauss_newton(run)[0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(results[0], gauss_newton(few)[0], atol=1e-13)
    assert_array_equal(results[1], results[0])
    assert_array_equal(results[2], results[0])
    assert peak < 0.5 * 8 * len(run.rows) * run.engine.network.n_parameters
