"""The solver: its steps, its safeguards, and how it works with the rest."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Lasso, LogisticRegression, PoissonRegressor, Ridge

from skmlp import MLPClassifier, MLPRegressor, Trainer
from skmlp._training.solvers import levenberg_marquardt
from skmlp.callbacks import Callback, Checkpoint
from skmlp.losses import Huber, Quantile
from skmlp.optimizers import LevenbergMarquardt
from skmlp.regularizers import Penalty

from .problems import PLAIN, WEIGHTS, X, Y, flat, start_run

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

EXACT = PLAIN | {"tol": 0.0, "alpha": 0.0}
LINEAR = EXACT | {"hidden_layer_sizes": (), "activation": "auto", "max_iter": 60}


def test_two_steps_by_hand():
    solver = LevenbergMarquardt(damping=1.0)
    run = start_run(MLPRegressor(**LINEAR | {"solver": solver}), [[-2.0], [2.0]], [-1.0, 7.0])
    run.space.engine.write("weights", np.zeros(2))
    run.step()  # H = diag(4, 1) and g = (−8, −3), so the step is (8/5, 3/2).
    assert_allclose(run.space.engine.read("weights"), [1.6, 1.5])
    assert run.progress.loss == pytest.approx((0.7**2 + 2.3**2) / 4)
    run.step()  # Now λ = 0.4 and g = (−1.6, −1.5).
    assert_allclose(run.space.engine.read("weights"), [1.6 + 1.6 / 4.4, 1.5 + 1.5 / 1.4])


@pytest.mark.parametrize(
    ("ours", "theirs", "y"),
    [
        (MLPRegressor(**LINEAR | {"alpha": 7.0}), Ridge(7.0), np.c_[Y, X[:, 0]]),
        (MLPRegressor(**LINEAR, penalty=Penalty(l1=0.05)), Lasso(0.05, tol=1e-12), Y + X[:, 0]),
        (MLPRegressor(**LINEAR, loss="poisson"), PoissonRegressor(alpha=0, tol=1e-10), np.exp(Y)),
        (MLPClassifier(**LINEAR | {"alpha": 1.0}), LogisticRegression(tol=1e-10), Y > 0),
        (
            MLPClassifier(**LINEAR | {"alpha": 1.0}),
            LogisticRegression(tol=1e-10),
            np.digitize(Y + X[:, 0], [-0.3, 0.3]),
        ),
    ],
)
def test_weighted_linear_models_reach_scikit_learns_optimum(ours, theirs, y):
    ours.fit(X, y, WEIGHTS)
    theirs.fit(X, y, WEIGHTS)
    assert_allclose(ours.coefs_[0].T, np.atleast_2d(theirs.coef_), atol=1e-5)


def test_huber_with_a_small_delta_ignores_outliers():
    y = X @ [2.0, -1.0] + 100 * (np.arange(60) < 4)
    model = MLPRegressor(**LINEAR, loss=Huber(1e-3)).fit(X, y)
    assert_allclose(model.coefs_[0].ravel(), [2, -1], atol=1e-3)


@pytest.mark.parametrize("engine", ["native", "numpy"])
def test_the_loss_only_falls_and_is_that_of_the_weights(engine):
    model = MLPRegressor((6, 6), **EXACT, max_iter=50, engine=engine).fit(X, Y)
    assert (np.diff(model.loss_curve_) < 0).all()
    assert model.loss_ == pytest.approx(np.mean((model.predict(X) - Y) ** 2) / 2, rel=1e-5)
    assert model.loss_ < 1e-11


def test_multilabel_sparse_float32():
    rows, labels = scipy.sparse.csr_array(X.astype(np.float32)), np.c_[Y > 0, X[:, 0] > 0.2]
    model = MLPClassifier((6,), **PLAIN, max_iter=40).fit(rows, labels)
    assert model.coefs_[0].dtype == np.float32
    assert model.score(rows, labels) == 1


# Safeguards


@pytest.mark.parametrize("poison", [np.nan, np.inf, 1e200])
def test_bad_trial_steps_leave_the_last_accepted_weights(monkeypatch, poison):
    run = start_run(MLPRegressor((4,), **EXACT), X, Y)
    run.step()
    weights, loss = run.space.engine.read("weights").copy(), run.progress.loss
    monkeypatch.setattr(
        levenberg_marquardt, "dpotrs", lambda _, b, lower: (np.full_like(b, poison), 0)
    )
    member = run.finish()
    assert (member.progress.stop_reason, member.progress.n_iter) == ("stalled", 1)
    assert member.progress.loss == pytest.approx(loss)
    assert_array_equal(run.space.engine.read("weights"), weights)


def test_damping_at_its_cap_leaves_the_first_weights():
    solver = LevenbergMarquardt(damping=1e-20, max_damping=1e-19)
    first = MLPRegressor((9,), **EXACT, max_iter=0).fit(X, Y)
    model = MLPRegressor((9,), **EXACT | {"solver": solver}).fit(X, Y)
    assert (model.stop_reason_, model.n_iter_) == ("stalled", 0)
    assert_array_equal(flat(model), flat(first))


def test_a_singular_matrix_raises_the_damping():
    twice = np.c_[X, X, np.zeros(60)]
    model = MLPRegressor(**LINEAR | {"solver": LevenbergMarquardt(damping=1e-300)})
    assert_allclose(model.fit(twice, X @ [1.0, 2.0]).predict(twice), X @ [1, 2], atol=1e-12)


def test_damping_has_a_floor():
    run = start_run(MLPRegressor(**LINEAR | {"solver": LevenbergMarquardt(damping=5e-324)}), X, Y)
    run.step()
    assert run.progress.solver_state["damping"] > 0


def test_a_network_too_large_is_refused_with_its_size():
    with pytest.raises(MemoryError, match=r"1,005,001 × 1,005,001 .* GiB .*'lbfgs'"):
        MLPRegressor((1000, 1000), solver="lm").fit(X, Y)


@pytest.mark.parametrize(
    ("loss", "name"), [("absolute_error", "absolute_error"), (Quantile(0.3), "quantile")]
)
def test_a_loss_without_curvature_is_refused(loss, name):
    with pytest.raises(ValueError, match=f"the {name} loss has none"):
        MLPRegressor(solver="lm", loss=loss).fit(X, Y)


# With the rest


def test_threads_and_members_give_the_same_bits():
    rows, y = np.tile(X, (20, 1)), np.tile(Y, 20)
    fits = [
        MLPRegressor((12, 12), **EXACT, max_iter=4, n_members=n, n_threads=threads).fit(rows, y)
        for n, threads in [(1, 1), (1, 3), (2, 2)]
    ]
    assert_array_equal(flat(fits[1]), flat(fits[0]))
    assert_array_equal(flat(fits[2]), flat(fits[0]))


def test_a_warm_start_keeps_the_damping():
    whole = MLPRegressor((5,), **EXACT, max_iter=8).fit(X, Y)
    halves = MLPRegressor((5,), **EXACT, max_iter=4, warm_start=True).fit(X, Y).fit(X, Y)
    assert_array_equal(flat(halves), flat(whole))


def test_validation_and_attempts_keep_the_best_iteration():
    noisy = Y + np.random.default_rng(2).normal(0, 0.2, 60)
    model = MLPRegressor((8,), **EXACT, n_init=2, scoring="loss", n_iter_no_change=4)
    model.fit(X, noisy, X_val=X, y_val=Y)
    assert model.stop_reason_ == "no_improvement"
    assert set(model.history_["attempt"]) == {0, 1}
    best = max(model.history_["validation_score"])
    assert -np.mean((model.predict(X) - Y) ** 2) / 2 == pytest.approx(best)


class StopsAtLook(Callback):
    """Cancels at a given ``on_progress``, and notes the weights that callbacks are shown."""

    def __init__(self, look):
        self.look, self.seen, self.accepted = look, [], []

    def on_attempt_begin(self, state):
        self.on_update(state)

    def on_update(self, state):
        self.accepted.append(state.weights["coef_0"].tobytes())

    def on_progress(self, state):
        self.seen.append(state.weights["coef_0"].tobytes())
        if len(self.seen) == self.look:
            state.stop("cancelled", scope="fit")


@pytest.mark.parametrize("look", [2, 7, 10])
def test_a_stop_between_blocks_leaves_accepted_weights(look):
    watcher = StopsAtLook(look)
    run = start_run(
        MLPRegressor((4,), **EXACT, callbacks=[watcher]), np.tile(X, (30, 1)), np.tile(Y, 30)
    )
    member = run.finish()
    assert member.progress.stop_reason == "cancelled"
    assert member.progress.n_iter <= look // 4
    assert member.coefs[0].tobytes() == watcher.accepted[-1]
    assert set(watcher.seen) <= set(watcher.accepted)


def test_max_time():
    model = MLPRegressor((4,), **EXACT, max_time=1e-6).fit(X, Y)
    assert model.stop_reason_ == "max_time"
    assert np.isfinite(model.predict(X)).all()


def test_frozen_blocks_stay():
    trainer = Trainer(MLPRegressor((5,), **PLAIN), X, Y).freeze("coef_0")
    before, frozen = trainer.weights.copy(), np.arange(21) < 10
    trainer.step(3)
    assert_array_equal(trainer.weights == before, frozen)
    matrix, gradient = trainer.gauss_newton()
    assert_array_equal(~matrix.any(axis=0), frozen)
    assert_array_equal(gradient == 0, frozen)


def test_a_fit_cancelled_inside_an_iteration_resumes_to_the_same_bits(tmp_path):
    rows, y = np.tile(X, (30, 1)), np.tile(Y, 30)
    whole = MLPRegressor((4,), **EXACT, max_iter=8).fit(rows, y)
    model = MLPRegressor((4,), **EXACT, max_iter=8)
    model.set_params(callbacks=[Checkpoint(tmp_path), StopsAtLook(15)]).fit(rows, y)
    n_done = model.n_iter_
    assert 0 < n_done < 8
    model.set_params(callbacks=[Checkpoint(tmp_path), watcher := StopsAtLook(None)]).fit(rows, y)
    assert len(watcher.accepted) == 1 + 8 - n_done
    assert_array_equal(flat(model), flat(whole))
