"""Whole float64 runs equal torch's, from the same weights and batches."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import initialised, problem, weights_of

from skmlp import classic, schedules
from skmlp.losses import Huber
from skmlp.optimizers import SGD, Adadelta, Adam, AdamW, Padam, RMSProp, Rprop
from skmlp.regularizers import NormConstraint, Penalty

torch = pytest.importorskip("torch")
F, optim = torch.nn.functional, torch.optim
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Maximum iterations")]

RATE, EPOCHS, BATCH, UPDATES = 0.01, 4, 32, 12


def compare(
    engine,
    params,
    optimizer=lambda groups: optim.SGD(groups, RATE),
    *,
    task="multiclass",
    activation=torch.tanh,
    loss=F.cross_entropy,
    penalty=lambda coefs, intercepts: 0,
    before_step=lambda optimizer, t: None,
    after_step=lambda coefs, intercepts: None,
    scheduler=None,
):
    X, y = problem(task)
    fixed = {"activation": "tanh", "batch_size": BATCH, "learning_rate_init": RATE, "alpha": 0}
    fixed |= {"max_iter": EPOCHS, "shuffle": params.get("batch_size") == "full", "random_state": 0}
    fixed |= {} if "solver" in params else {"solver": "sgd", "momentum": 0}
    kind = classic.MLPClassifier if y.dtype == int else classic.MLPRegressor
    model = kind((6, 4), engine=engine, **fixed | params)
    start = initialised(model, X, y)
    coefs, intercepts = (
        [torch.tensor(array, requires_grad=True) for array in arrays]
        for arrays in (start.coefs_, start.intercepts_)
    )
    optimizer = optimizer([{"params": coefs}, {"params": intercepts, "weight_decay": 0}])
    scheduler = scheduler and scheduler(optimizer)
    size = len(X) if params.get("batch_size") == "full" else BATCH
    batches = list(zip(torch.tensor(X).split(size), torch.tensor(y).split(size), strict=True))
    for t, (values, target) in enumerate(batches * EPOCHS, start=1):
        for coef, intercept in zip(coefs[:-1], intercepts[:-1], strict=True):
            values = activation(values @ coef + intercept)
        optimizer.zero_grad()
        outputs = (values @ coefs[-1] + intercepts[-1]).squeeze(1)
        (loss(outputs, target) + penalty(coefs, intercepts)).backward()
        before_step(optimizer, t)
        optimizer.step()
        with torch.no_grad():
            after_step(coefs, intercepts)
        if scheduler:
            scheduler.step()
    expected = torch.cat([array.detach().ravel() for array in coefs + intercepts])
    assert np.abs(expected.numpy() - weights_of(start)).max() > 1e-5
    assert_allclose(weights_of(model.fit(X, y)), expected, rtol=1e-9, atol=1e-11)


def uncorrected_epsilon(optimizer, t):
    """scikit-learn's Adam adds epsilon before the bias correction, torch's after it."""
    for group in optimizer.param_groups:
        group["eps"] = 1e-8 / np.sqrt(1 - 0.999**t)


@pytest.mark.parametrize(
    ("solver", "amsgrad"), [(Adam(), False), (Adam(True), True), (Padam(0.5), True)]
)
def test_adam(solver, amsgrad, engine):
    twin = lambda groups: optim.Adam(groups, RATE, amsgrad=amsgrad)  # noqa: E731
    compare(engine, {"solver": solver}, twin, before_step=uncorrected_epsilon)


@pytest.mark.parametrize(
    ("params", "kind", "settings"),
    [
        ({"solver": "sgd"}, "SGD", {"momentum": 0.9, "nesterov": True}),
        ({"solver": "sgd", "nesterovs_momentum": False}, "SGD", {"momentum": 0.9}),
        ({"solver": SGD(0.3), "momentum": 0.7}, "SGD", {"momentum": 0.7, "dampening": 0.3}),
        ({"solver": "adamw"}, "AdamW", {}),
        (
            {"solver": AdamW(True), "weight_decay": 0.5, "beta_1": 0.5, "beta_2": 0.6},
            "AdamW",
            {"amsgrad": True, "weight_decay": 0.5, "betas": (0.5, 0.6)},
        ),
        ({"solver": "adamax"}, "Adamax", {"eps": 0}),
        ({"solver": "adagrad"}, "Adagrad", {"eps": 1e-8}),
        ({"solver": Adadelta(0.9, initial_square=0)}, "Adadelta", {"eps": 1e-8}),
        ({"solver": "rmsprop"}, "RMSprop", {}),
        (
            {"solver": RMSProp(0.9, centered=True), "momentum": 0.5},
            "RMSprop",
            {"alpha": 0.9, "centered": True, "momentum": 0.5},
        ),
        # While the cost falls, iRprop+ is torch's iRprop-.
        (
            {"solver": Rprop(max_step=0.015), "batch_size": "full"},
            "Rprop",
            {"step_sizes": (1e-6, 0.015)},
        ),
    ],
)
def test_optimizer(params, kind, settings, engine):
    compare(engine, params, lambda groups: getattr(optim, kind)(groups, RATE, **settings))


@pytest.mark.parametrize(
    ("name", "function"),
    [
        *[(n, getattr(F, n)) for n in ("relu", "leaky_relu", "elu", "selu", "silu", "mish")],
        *[(n, getattr(F, n)) for n in ("softplus", "softsign")],
        ("gelu", lambda z: F.gelu(z, approximate="tanh")),
        ("logistic", torch.sigmoid),
        ("sine", torch.sin),
        ("identity", lambda z: z),
        ("radial_basis", lambda z: torch.exp(-z.square())),
        ("bent_identity", lambda z: (torch.hypot(z, torch.ones_like(z)) - 1) / 2 + z),
        ("hard_limit", lambda z: (z >= 0).double()),
    ],
)
def test_activation(name, function, engine):
    compare(engine, {"activation": name}, activation=function)


def test_flat_spot_adds_to_the_logistic_derivative_only(engine):
    flat = lambda z: torch.sigmoid(z) + 0.1 * (z - z.detach())  # noqa: E731
    compare(engine, {"activation": "logistic", "flat_spot": 0.1}, activation=flat)


@pytest.mark.parametrize(
    ("params", "task", "loss"),
    [
        ({"loss": "absolute_error"}, "regression", F.l1_loss),
        ({"loss": Huber(0.4)}, "regression", lambda z, y: F.huber_loss(z, y, delta=0.4)),
        ({"loss": "poisson"}, "positive", F.poisson_nll_loss),
        (
            {"class_weight": {0: 3, 2: 0.5}},
            "multiclass",
            lambda z, y: F.cross_entropy(z, y, torch.tensor([3, 1, 0.5], dtype=z.dtype)),
        ),
        (
            {"class_weight": [{1: 2}, {}, {0: 1, 1: 0.25}]},
            "multilabel",
            lambda z, y: (
                3
                * F.binary_cross_entropy_with_logits(
                    z, y.double(), pos_weight=torch.tensor([2, 1, 0.25])
                )
            ),
        ),
    ],
)
def test_loss(params, task, loss, engine):
    compare(engine, params, task=task, loss=loss)


@pytest.mark.parametrize(
    ("schedule", "kind", "settings"),
    [
        (schedules.Step(5, 0.5), "StepLR", {"step_size": 5, "gamma": 0.5}),
        (schedules.Step(1, 0.5, "epoch"), "StepLR", {"step_size": 3, "gamma": 0.5}),
        (
            schedules.MultiStep([7, 2, 7], 0.5),
            "MultiStepLR",
            {"milestones": [2, 7, 7], "gamma": 0.5},
        ),
        (schedules.Exponential(0.8), "ExponentialLR", {"gamma": 0.8}),
        (schedules.Polynomial(2), "PolynomialLR", {"total_iters": UPDATES, "power": 2}),
        (schedules.Cosine(0, 0.1), "CosineAnnealingLR", {"T_max": UPDATES, "eta_min": 0.1 * RATE}),
    ],
)
def test_schedule(schedule, kind, settings, engine):
    compare(
        engine,
        {"solver": "adamw", "learning_rate": schedule},
        lambda groups: optim.AdamW(groups, RATE),
        scheduler=lambda optimizer: getattr(optim.lr_scheduler, kind)(optimizer, **settings),
    )


def test_penalties_then_clipping_by_value_then_by_norm(engine):
    def penalty(coefs, intercepts):
        first = (
            0.03 * (coefs[0].abs().sum() + intercepts[0].abs().sum())
            + 0.1 * coefs[0].square().sum()
        )
        return first + 0.25 * (coefs[2].square().sum() + intercepts[2].square().sum())

    def clip(optimizer, _):
        arrays = [array for group in optimizer.param_groups for array in group["params"]]
        torch.nn.utils.clip_grad_value_(arrays, 0.2)
        norm = torch.cat([array.grad.ravel() for array in arrays]).norm()
        assert norm > 0.3
        for array in arrays:  # torch's own clip_grad_norm_ adds 1e-6 to the norm.
            array.grad *= 0.3 / norm

    penalties = [Penalty(l1=0.03, l2=0.2, l1_bias=True), None, Penalty(l2=0.5, l2_bias=True)]
    params = {"penalty": penalties, "clip_value": 0.2, "clip_norm": 0.3}
    compare(engine, params, penalty=penalty, before_step=clip)


def test_max_norm(engine):
    def limit(coefs, _):
        for coef in coefs:
            coef /= (coef.norm(dim=0) / 0.8).clamp(min=1)

    compare(engine, {"norm_constraint": NormConstraint(max_norm=0.8)}, after_step=limit)
