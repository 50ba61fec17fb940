"""What ``"auto"`` stands for: the two presets.

Each function takes ``fixed``, the parameters that are not ``"auto"`` in the form that
`options.read` gives them, and returns values as a user would write them. Its value for a parameter
that is fixed, or that the solver cannot use, is dropped afterwards.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from skmlp._embedding_option import Embedding
from skmlp._engine.settings import Data
from skmlp.optimizers import LBFGS, GroupRates, Optimizer
from skmlp.preprocessing import TabularPreprocessor
from skmlp.regularizers import InputScales
from skmlp.schedules import Cosine

Params = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Facts:
    """What the rules may know of the preprocessed data."""

    task: str  # "binary", "multiclass", "multilabel" or "regression"
    out_activation: str  # "identity", "exp", "logistic" or "softmax"
    n_rows: int
    n_units: int  # groups, or else rows: what a split can tell apart
    n_inputs: int
    n_numeric: int  # inputs with more than two values
    n_outputs: int
    nonzeros_per_row: float | None  # None for dense data
    sample: Data  # a few thousand random rows
    has_validation_set: bool
    can_split: bool
    incremental: bool


def before_data(fixed: Params, float32_input: bool) -> dict[str, Any]:
    """The values that reading the table needs. They may depend only on other parameters."""
    if fixed["preset"] == "classic":
        dtype = "float32" if float32_input else "float64"
        return {"solver": "adam", "preprocessor": None, "target_transformer": None, "dtype": dtype}
    precise = "solver" in fixed and not fixed["solver"]._first_order
    affine = precise and fixed["solver"]._name == "lm"
    log_link = "loss" in fixed and fixed["loss"].link == "log"
    return {
        "solver": "adamw",
        "preprocessor": TabularPreprocessor(scaling="standard", clip=None) if affine else "tabular",
        "target_transformer": "mean" if log_link else "standard",
        "dtype": "float64" if precise else "float32",
    }


def after_data(fixed: Params, facts: Facts) -> dict[str, Any]:
    """All other values. ``fixed`` now includes those of `before_data`."""
    values = _classic(fixed, facts)
    if fixed["preset"] == "tabular":
        values |= _tabular(fixed, facts)
    return values


def _classic(fixed: Params, facts: Facts) -> dict[str, Any]:
    solver: Optimizer = fixed["solver"]
    decoupled = solver._name == "adamw"
    n_layers = _layers_implied(fixed, default=1)
    return {
        "hidden_layer_sizes": (100,) * n_layers,
        "activation": "relu",
        "weight_init": "glorot_uniform",
        "embedding": None,
        "input_scales": False,
        "learn_slopes": False,
        "learning_rate": "constant",
        "learning_rate_init": solver.default_rate,
        "group_rates": None,
        "momentum": 0.0 if solver._name == "rmsprop" else 0.9,
        "nesterovs_momentum": not getattr(solver, "dampening", 0),
        "beta_2": 0.999,
        "batch_size": 200 if facts.incremental else min(200, facts.n_rows),
        "alpha": 0.0 if decoupled else 1e-4,
        "weight_decay": 0.01 if decoupled else 0.0,
        "dropout": 0.0,
        "input_dropout": 0.0,
        "regularization_schedule": "constant",
        "weight_averaging": 0.0,
        "clip_norm": None,
        "max_iter": 200,
        "tol": 1e-4,
        "n_iter_no_change": 10,
        "early_stopping": facts.has_validation_set or fixed["validation_split"] is not None,
        "scoring": "r2" if facts.task == "regression" else "accuracy",
        "refit": False,
        "calibration": False,
        "n_members": 1,
    }


def _layers_implied(fixed: Params, default: int) -> int:
    """The number of hidden layers that the user's per-layer lists call for."""
    lists = [fixed[name] for name in ("activation", "dropout") if isinstance(fixed.get(name), list)]
    return len(lists[0]) if lists and fixed["preset"] == "tabular" else default


def _tabular(fixed: Params, facts: Facts) -> dict[str, Any]:
    solver: Optimizer = fixed["solver"]
    told_how = facts.has_validation_set or fixed["validation_split"] is not None
    validates = told_how or (facts.can_split and facts.n_units >= 25)
    single = facts.incremental or fixed["validation_fraction"] != 0.1
    values: dict[str, Any] = {
        "early_stopping": validates,
        "scoring": "loss",
        "n_members": 1 if single else 5,
        "calibration": True,
        "alpha": 0.0,
        "tol": 0.0,
    }
    if solver._first_order:
        return values | _first_order(fixed, facts)
    return values | _full_batch(fixed, facts)


def _first_order(fixed: Params, facts: Facts) -> dict[str, Any]:
    solver: Optimizer = fixed["solver"]
    regression, sparse = facts.task == "regression", facts.nonzeros_per_row is not None
    batch_size = 2 ** int(math.log2(min(max(facts.n_rows / 16, 32), 256)))
    if isinstance(fixed.get("batch_size"), int):
        batch_size = fixed["batch_size"]
    n_epochs = min(max(round(3000 * batch_size / facts.n_rows), 24), 128)
    rate = {"sgd": 0.02, "adadelta": 1.0, "rprop": 0.0025, "adagrad": 0.3, "padam": 0.1}
    normalised = solver._name in ("adam", "adamw", "adamax", "adabelief", "rmsprop", "adagrad")
    usual_rate = (0.1 if regression else 0.04) if normalised else solver.default_rate
    return {
        "hidden_layer_sizes": (64,) * _layers_implied(fixed, default=1 if sparse else 3),
        "activation": "silu" if regression else "selu",
        "weight_init": "data",
        "embedding": [Embedding(frequency_scale=scale) for scale in (0.1, 0.3, 0.3, 1.0, 3.0)],
        "input_scales": InputScales(decay=0.72 if normalised else 0.0),
        "learn_slopes": True,
        "learning_rate": "constant" if facts.incremental else "cosine",
        "learning_rate_init": rate.get(solver._name, usual_rate) / (4 if facts.incremental else 1),
        "group_rates": GroupRates() if normalised else None,
        "beta_2": 0.95,
        "batch_size": batch_size,
        "weight_decay": 0.02 if normalised else 0.0,
        "dropout": 0.05,
        "regularization_schedule": Cosine(warmup=0.0, hold=0.5),
        "clip_norm": None if normalised else 1.0,
        "max_iter": 300 if solver._full_batch else n_epochs,
        "n_iter_no_change": math.inf,
    }


def _full_batch(fixed: Params, facts: Facts) -> dict[str, Any]:
    values = {
        "activation": "tanh",
        "weight_init": "glorot",
        "max_iter": 500,
        "n_iter_no_change": 30,
    }
    if isinstance(fixed["solver"], LBFGS):
        return values | {"hidden_layer_sizes": (32, 32), "alpha": 0.1, "tol": 1e-9}
    return values | {"hidden_layer_sizes": (16,), "n_members": 1, "tol": 1e-14}
