"""What each training option adds to a plain fit of the medium shape."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from benchmarks.speed.peers import ours
from benchmarks.speed.results import Result
from benchmarks.speed.timing import Settings, race
from benchmarks.speed.workloads import MEDIUM, Data, Shape
from skmlp import losses, optimizers, regularizers, schedules

WORST_COST = 25
#: Options are timed in groups this small, each with a plain fit of its own, to keep drift out.
GROUP_SIZE = 6
#: Some options, such as a step activation, slow learning a great deal and are right to.
LEAST_SKILL = 0.1

CLASSIFICATION: dict[str, list[Any]] = {
    "solver": [
        *["adamw", "adamax", "adabelief", "padam", "adagrad", "adadelta", "rmsprop", "sgd"],
        "muon",
        optimizers.Adam(amsgrad=True),
        optimizers.RMSProp(centered=True),
    ],
    "learning_rate": [
        *["invscaling", "adaptive", "cosine", schedules.Throttle(), schedules.Polynomial()],
        *[schedules.Step(), schedules.MultiStep([40]), schedules.Exponential()],
        *[schedules.Inverse(), schedules.Sigmoid()],
    ],
    "activation": [
        *["leaky_relu", "elu", "selu", "gelu", "silu", "mish", "softplus", "tanh", "logistic"],
        *["softsign", "bent_identity", "sine", "radial_basis", "hard_limit", "identity"],
    ],
    "dropout": [0.1, *(regularizers.Dropout(0.1, kind=kind) for kind in ("gaussian", "alpha"))],
    "input_dropout": [0.1],
    "penalty": [regularizers.Penalty(l1=1e-5, l2=1e-4)],
    "weight_decay": [0.01],
    "norm_constraint": [regularizers.NormConstraint(max_norm=1.0)],
    "clip_value": [0.01],
    "clip_norm": [0.5],
    "class_weight": ["balanced"],
    "accumulate": [2],
    "flat_spot": [0.1],
}
REGRESSION: dict[str, list[Any]] = {
    "loss": [
        *["absolute_error", "huber", "poisson", "gamma"],
        losses.Tweedie(1.5),
        losses.Quantile([0.1, 0.5, 0.9]),
    ],
}
#: What an option needs in order to take effect.
COMPANIONS = {"flat_spot": {"activation": "logistic"}}


def options(settings: Settings) -> Iterator[Result]:
    """The cost of each single training option on the medium shape."""
    shape = replace(MEDIUM, epochs=settings.scaled(2))
    data = shape.data()
    yield from _costs(f"{shape}, classification", CLASSIFICATION, shape, data, settings)
    yield from _costs(f"{shape}, regression", REGRESSION, shape, data.for_regression(), settings)


def _costs(
    case: str, table: dict[str, list[Any]], shape: Shape, data: Data, settings: Settings
) -> Iterator[Result]:
    choices = {
        f"{key}={value!r}": {key: value} | COMPANIONS.get(key, {})
        for key, values in table.items()
        for value in values
    }
    names = [name for name in choices if settings.only in name]
    plain = ours.prepare(shape, data, settings.engine)
    plain()
    for start in range(0, len(names), GROUP_SIZE):
        group = names[start : start + GROUP_SIZE]
        fits = [
            (name, ours.prepare(shape, data, settings.engine, **choices[name])) for name in group
        ]
        fits.insert(len(fits) // 2, ("plain", plain))
        outcome = race(
            case, dict(fits), settings.rounds, data.skill, least_skill=LEAST_SKILL, settle=0
        )
        for name in group:
            costs = 100 * (outcome.seconds[name] / outcome.seconds["plain"] - 1)
            note = f"skill {outcome.skills[name]:.2f}"
            yield outcome.figure(name, costs, "%", [name, "plain"], at_most=WORST_COST, note=note)
