"""The methods that torch lacks, and the corners where older trainers go wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import initialised, problem, weights_of
from sklearn.base import clone

from skmlp import MLPRegressor, classic
from skmlp._engine import noise
from skmlp._engine.backend import Backend
from skmlp._engine.settings import DropoutSettings
from skmlp.optimizers import GroupRates, Optimizer, RMSProp, Rprop
from skmlp.regularizers import NormConstraint, Penalty
from skmlp.schedules import Cosine, Inverse, Schedule, Sigmoid, Throttle

pytestmark = pytest.mark.filterwarnings("ignore:Maximum iterations")
X, y = problem("regression")


def descend(engine, n_steps, start=1.0, **params):
    """The path of an intercept b under the loss ½b², whose gradient is b."""
    model = classic.MLPRegressor((), alpha=0, max_iter=0, warm_start=True, engine=engine, **params)
    model.fit([[0.0]], [0.0])
    path = []
    for n in range(1, n_steps + 1):
        trial = clone(model).fit([[0.0]], [0.0])
        trial.intercepts_[0][:] = start
        trial.set_params(max_iter=n, n_iter_no_change=np.inf).fit([[0.0]], [0.0])
        path.append(trial.intercepts_[0][0])
    return path


def test_adabelief(engine):
    # m = 0.5, s = 0.5·0.5² + ε = 0.25; then g = 1 − 0.1·√0.5/0.5·0.5/0.625.
    first = 1 - 0.08 * 2**0.5
    mean = 0.25 + 0.5 * first
    surprise = 0.125 + 0.5 * (first - mean) ** 2 + 0.125
    second = first - 0.1 * 0.75**0.5 / 0.75 * mean / (surprise**0.5 + 0.125)
    settings = {"beta_1": 0.5, "beta_2": 0.5, "epsilon": 0.125, "learning_rate_init": 0.1}
    assert_allclose(descend(engine, 2, solver="adabelief", **settings), [first, second])


def test_first_steps(engine):
    # Adamax corrects its bias once, so its first step is exactly its rate.
    assert_allclose(descend(engine, 1, solver="adamax"), [1 - 0.002])
    padam = 0.01 * 0.001**0.5 / (0.001**0.5 + 1e-8) ** 0.25
    assert_allclose(descend(engine, 1, solver="padam"), [1 - padam])
    adadelta = ((1e-4 + 1e-8) / (0.95e-4 + 0.05 + 1e-8)) ** 0.5
    assert_allclose(descend(engine, 1, solver="adadelta"), [1 - adadelta])


@pytest.mark.parametrize("solver", ["adamax", "rprop", RMSProp(0.0, centered=True)])
def test_a_zero_gradient_or_variance_moves_nothing(solver, engine):
    assert descend(engine, 2, start=0.0, solver=solver) == [0, 0]


def test_rprop_takes_a_move_back_only_if_the_cost_rose(engine):
    settings = {"solver": Rprop(max_step=10), "learning_rate_init": 0.8}
    # 0.2 → −0.76 overshoots to a higher cost and is undone; the halved step 0.48 follows.
    assert_allclose(descend(engine, 4, **settings), [0.2, -0.76, 0.2, -0.28])
    # 0.7 → −0.26 overshoots to a lower cost, and stays.
    assert_allclose(descend(engine, 4, start=1.5, **settings), [0.7, -0.26, -0.26, 0.22])


def test_sgd_keeps_the_rate_inside_the_velocity(engine):
    settings = {"momentum": 0.5, "nesterovs_momentum": False, "learning_rate_init": 0.2}
    path = descend(engine, 2, solver="sgd", learning_rate=Inverse(1, 1), **settings)
    assert_allclose(path, [0.8, 0.8 - 0.5 * 0.2 - 0.1 * 0.8])


def test_adamw_decays_by_itself_alone():
    resolved = classic.MLPRegressor(solver="adamw", max_iter=0).fit(X, y).resolved_params_
    assert (resolved["alpha"], resolved["weight_decay"], resolved["beta_1"]) == (0, 0.01, 0.9)


def rates(schedule, n_epochs):
    settings = {"learning_rate_init": 1e-3, "n_iter_no_change": np.inf}
    model = classic.MLPRegressor((), learning_rate=schedule, max_iter=n_epochs, **settings)
    return 1e3 * np.array(model.fit(X, y).history_["learning_rate"])


class Halving(Schedule):
    def factor(self, clock):
        return 1.0 if clock.update < 2 else 0.5


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (Throttle(0.4), [1, 0.8, 0.6, 0.4]),
        (Throttle(0.4, last_epoch_ratio=0.75), [1, 0.7, 0.4, 0.4]),
        (Throttle(0.4, last_epoch_ratio=0.25), [1, 0.4, 0.4, 0.4]),
        (Throttle(0.4), [1]),
        (Inverse(gamma=3, power=0.5), [1, 0.5, 7**-0.5]),
        (Sigmoid(midpoint=1, gamma=np.log(3)), [0.25, 0.5, 0.75]),
        (Sigmoid(midpoint=1, gamma=-1e4), [1, 0.5, 0]),
        (Cosine(warmup=0.5), [0.5, 1, 1, 0.5]),
        (Cosine(warmup=0, hold=0.5, floor=0.2), [1, 1, 1, 0.6]),
        (Halving(), [1, 1, 0.5]),
    ],
)
def test_schedule_values(schedule, expected):
    assert_allclose(rates(schedule, len(expected)), expected)


def test_the_throttle_valves_published_value():
    assert rates(Throttle(0.1, slope=4), 101)[50] == pytest.approx(0.25)


def test_the_regularization_schedule_scales_dropout_and_decay(engine):
    class Half(Schedule):
        def factor(self, clock):
            return 0.5

    model = classic.MLPRegressor(6, max_iter=3, random_state=0, engine=engine)
    halved = clone(model).set_params(dropout=0.4, weight_decay=2, regularization_schedule=Half())
    model.set_params(dropout=0.2, weight_decay=1)
    assert_allclose(weights_of(halved.fit(X, y)), weights_of(model.fit(X, y)))


def test_a_users_optimizer_equals_the_built_in_one(engine):
    class MyAdagrad(Optimizer):
        n_slots = 1
        default_rate = 0.01

        def step(self, weights, gradient, slots, rate, t):
            slots[0] += gradient**2
            return -rate * gradient / (np.sqrt(slots[0]) + 1e-8)

    shared = {"dropout": 0.2, "clip_norm": 0.5, "weight_decay": 0.1, "group_rates": GroupRates()}
    mine, built_in = (
        classic.MLPRegressor(6, solver=s, max_iter=3, batch_size=20, random_state=0, **shared)
        .set_params(engine=engine)
        .fit(X, y)
        .partial_fit(X, y)
        for s in (MyAdagrad(), "adagrad")
    )
    assert_allclose(weights_of(mine), weights_of(built_in))


def test_group_rates(engine):
    factors = GroupRates(output=0.5, intercepts=0.25)
    model = classic.MLPRegressor(
        9, solver="adamax", group_rates=factors, max_iter=1, random_state=0
    )
    start, model = initialised(model, X, y), model.set_params(engine=engine).fit(X, y)
    before, after = ([*m.coefs_, *m.intercepts_] for m in (start, model))
    moves = [np.abs(a - b).max() / 0.002 for a, b in zip(after, before, strict=True)]
    assert_allclose(moves, [5**-0.5, 0.5 / 3, 0.25, 0.25])


def test_weight_averaging(engine):
    settings = {"solver": "sgd", "momentum": 0, "learning_rate_init": 0.5}
    # The weights are ½, ¼, ⅛, 1/16, and the mean spans half of the epochs so far.
    third = 1 / 4 + (1 / 8 - 1 / 4) / 1.5
    expected = [1 / 2, 1 / 4, third, (third + 1 / 16) / 2]
    assert_allclose(descend(engine, 4, weight_averaging=0.5, **settings), expected)


def test_accumulated_batches_equal_one_large_batch(engine):
    shared = {"dropout": 0.3, "clip_norm": 0.2, "alpha": 1, "max_iter": 3, "random_state": 0}
    small = classic.MLPRegressor(6, batch_size=10, accumulate=4, engine=engine, **shared).fit(X, y)
    large = classic.MLPRegressor(6, batch_size=40, engine=engine, **shared).fit(X, y)
    assert np.array_equal(weights_of(small), weights_of(large))


@pytest.mark.parametrize(
    ("n_rows", "size"), [(20, 20), (1000, 32), (4449, 44), (4450, 45), (20000, 128)]
)
def test_proportional_batches(n_rows, size):
    rows, target = problem("regression", n_rows)
    a, b = (
        classic.MLPRegressor(2, batch_size=batch, max_iter=1, random_state=0).fit(rows, target)
        for batch in ("proportional", size)
    )
    assert np.array_equal(weights_of(a), weights_of(b))


def test_every_row_counts_once_in_an_epoch_with_a_short_last_batch(engine):
    model = classic.MLPRegressor(3, batch_size=41, learning_rate_init=1e-14, alpha=0, max_iter=1)
    model.set_params(engine=engine).fit(X, y)
    assert model.loss_ == pytest.approx(0.5 * np.mean((model.predict(X) - y) ** 2))


def test_dropout_does_not_weaken_a_penalty(engine):
    model = classic.MLPRegressor(50, solver="sgd", momentum=0, alpha=0, max_iter=1, random_state=0)
    model.set_params(dropout=0.9, learning_rate_init=0.1, engine=engine)
    start, plain = initialised(model, X[:1], y[:1]), clone(model).fit(X[:1], y[:1])
    model.set_params(penalty=Penalty(l2=2)).fit(X[:1], y[:1])
    assert_allclose(plain.coefs_[1] - model.coefs_[1], 0.2 * start.coefs_[1])


def test_a_minimum_norm_works_alone_and_leaves_a_zero_vector(engine):
    limits = [NormConstraint(min_norm=3, include_bias=True), None]
    model = classic.MLPRegressor(4, norm_constraint=limits, max_iter=0, engine=engine).fit(X, y)
    model.coefs_[0][:, 0] = model.intercepts_[0][0] = 0
    model.partial_fit(X, y)
    norms = np.linalg.norm(np.vstack([model.coefs_[0], model.intercepts_[0]]), axis=0)
    assert_allclose(norms, [0, 3, 3, 3])


@pytest.mark.parametrize(
    ("kind", "variance"), [("bernoulli", 4 / 3), ("gaussian", 4 / 3), ("alpha", 1)]
)
def test_dropout_keeps_the_mean_and_draws_independently(kind, variance):
    values = np.random.default_rng(0).normal(size=(1000, 200))

    def drop(values, update=0, seed=0, layer=1):
        dropout, backend = DropoutSettings(layer, kind, 0.25), Backend(values.dtype)
        return noise.drop(backend, dropout, values, seed, update, 1.0, np.arange(len(values)))

    noisy, mask = drop(values)
    assert_allclose([noisy.mean(), noisy.var()], [0, variance], atol=0.02)
    if kind != "gaussian":
        assert (mask == 0).mean() == pytest.approx(0.25, abs=0.005)
    others = [drop(values, **{name: 2})[1] for name in ("update", "seed", "layer")]
    for other in (*others, np.roll(mask, 1, axis=0), np.roll(mask, 1, axis=1)):
        assert abs(np.corrcoef(mask.ravel(), other.ravel())[0, 1]) < 0.01


@pytest.mark.parametrize(
    ("rule", "variances"),
    [
        ("he", [2 / 5, 2 / 8, 2 / 6]),
        ("lecun", [1 / 5, 1 / 8, 1 / 6]),
        ("glorot", [2 / 13, 2 / 14, 2 / 7]),
        ("by_activation", [2 / 5, 1 / 8, 2 / 7]),
    ],
)
def test_initial_weights_have_exactly_their_variance(rule, variances):
    model = classic.MLPRegressor((8, 6), ["gelu", "selu"], weight_init=rule, max_iter=0).fit(X, y)
    assert_allclose([coef.var() for coef in model.coefs_], variances)
    assert_allclose([coef.mean() for coef in model.coefs_], 0, atol=1e-15)
    assert not np.concatenate(model.intercepts_).any()
    single = classic.MLPRegressor((), weight_init=rule, max_iter=0).fit(X[:, :1], y)
    assert 0 < abs(single.coefs_[0].item()) < 10


@pytest.mark.parametrize("activation", ["softplus", "mish", "silu", "gelu", "logistic", "elu"])
def test_activations_survive_huge_inputs(activation, engine):
    model = MLPRegressor(1, activation, preset="classic", max_iter=0, engine=engine).fit([[0]], [0])
    model.coefs_, model.intercepts_ = [[[1]], [[1]]], [[0], [0]]
    low, high = model.predict([[-1e6], [1e6]])
    assert low == pytest.approx(-1 if activation == "elu" else 0, abs=1e-12)
    assert high == pytest.approx(1 if activation == "logistic" else 1e6)


@pytest.mark.parametrize("kind", ["bernoulli", "gaussian", "alpha"])
def test_dropout_keeps_float32(kind):
    backend, values = Backend(np.dtype("float32")), np.ones((4, 3), np.float32)
    dropout = DropoutSettings(0, kind, 0.2)
    noisy, factor = noise.drop(backend, dropout, values, 0, 0, 1.0, np.arange(4))
    assert noisy.dtype == factor.dtype == np.float32
