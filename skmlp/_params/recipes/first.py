"""Recipe 1: the classic preset, and the tabular one of skmlp 0.1."""

import math
from collections.abc import Mapping
from typing import Any

from skmlp._params import validators
from skmlp._params.profile import DataProfile
from skmlp.optimizers import LBFGS, GroupRates, Optimizer
from skmlp.preprocessing import AffineScaler, TabularPreprocessor
from skmlp.preprocessing._embedding import Embedding
from skmlp.regularizers import InputScales, Penalty
from skmlp.schedules import Cosine

Params = Mapping[str, Any]


def before_data(fixed: Params, float32_input: bool) -> dict[str, Any]:
    """The values that reading the table needs. They may depend only on other parameters."""
    if fixed.get("preset") == "classic":
        dtype = "float32" if float32_input else "float64"
        return {"preprocessor": None, "target_transformer": None, "dtype": dtype}
    precise = "solver" in fixed and not fixed["solver"]._first_order
    affine = _is_linear(fixed) or (precise and fixed["solver"]._name == "lm")
    tame = AffineScaler(cut_wild=True)  # One wild target would drown out all the others.
    log_link = "loss" in fixed and fixed["loss"].link == "log"
    whole = precise or fixed.get("offset_feature") is not None  # An offset may explain wild ones.
    return {
        "preprocessor": TabularPreprocessor(scaling="standard", clip=None) if affine else "tabular",
        "target_transformer": "mean" if log_link else "standard" if whole else tame,
        "dtype": "float64" if precise else "float32",
    }


def after_data(fixed: Params, profile: DataProfile) -> dict[str, Any]:
    """All other values. ``fixed`` now includes those of `before_data`."""
    tabular = fixed["preset"] != "classic"
    solver = usual_solver(profile) if tabular else "adam"
    fixed = {"solver": validators.solver("solver", solver), **fixed}
    values = {"solver": solver} | _classic(fixed, profile)
    return values | _tabular(fixed, profile) if tabular else values


def usual_solver(profile: DataProfile) -> str:
    """The tabular preset's."""
    return "sgd" if profile.is_text else "adamw"


def _is_linear(fixed: Params) -> bool:
    return "hidden_layer_sizes" in fixed and not fixed["hidden_layer_sizes"]


def momentum(solver: Optimizer) -> dict[str, Any]:
    """The two settings of momentum, under any preset."""
    return {
        "momentum": {"rmsprop": 0.0, "muon": 0.95}.get(solver._name, 0.9),
        "nesterovs_momentum": not getattr(solver, "dampening", 0),
    }


def _classic(fixed: Params, profile: DataProfile) -> dict[str, Any]:
    solver: Optimizer = fixed["solver"]
    decoupled = solver._name in ("adamw", "muon")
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
        **momentum(solver),
        "beta_2": 0.999,
        "batch_size": 200 if profile.incremental else min(200, profile.n_rows),
        "alpha": 0.0 if decoupled else 1e-4,
        "penalty": None,
        "validation_interval": 1,
        "weight_decay": 0.01 if decoupled else 0.0,
        "dropout": 0.0,
        "input_dropout": 0.0,
        "regularization_schedule": "constant",
        "weight_averaging": 0.0,
        "clip_norm": None,
        "precision": "full",
        "max_iter": 200,
        "tol": 1e-4,
        "n_iter_no_change": 10,
        "early_stopping": _told_how(fixed, profile),
        "scoring": "r2" if profile.task == "regression" else "accuracy",
        "refit": False,
        "calibration": False,
        "n_members": 1,
    }


#: The settings that may be lists, and whether they have an entry for the output layer.
PER_LAYER = {"activation": 0, "dropout": 0, "penalty": 1, "weight_decay": 1, "norm_constraint": 1}


def _layers_implied(fixed: Params, default: int) -> int:
    """The number of hidden layers that the user's per-layer lists call for."""
    if fixed["preset"] != "classic":
        for name, beyond_hidden in PER_LAYER.items():
            if isinstance(fixed.get(name), list):
                return max(0, len(fixed[name]) - beyond_hidden)
    return default


def _told_how(fixed: Params, profile: DataProfile) -> bool:
    return profile.has_validation_set or fixed["validation_split"] is not None


def can_validate(fixed: Params, profile: DataProfile) -> bool:
    """Whether the user has chosen validation rows, or there are enough to hold some out."""
    enough = profile.can_split and profile.n_rows >= 25 and profile.n_units >= 2
    return enough or _told_how(fixed, profile)


def _tabular(fixed: Params, profile: DataProfile) -> dict[str, Any]:
    solver: Optimizer = fixed["solver"]
    validates = can_validate(fixed, profile)
    single = profile.incremental or fixed["validation_fraction"] != 0.1
    n_members = 1 if single else _n_members(profile)
    if validates and not _told_how(fixed, profile):
        n_members = min(n_members, profile.n_units)
    values: dict[str, Any] = {
        "early_stopping": validates,
        "scoring": "loss",
        "n_members": n_members,
        "calibration": True,
        "alpha": 0.0,
        "tol": 0.0,
    }
    if not solver._first_order:
        return values | _full_batch(fixed, profile)
    n_training = _training_rows({**values, **fixed}, profile)
    if profile.is_text:
        return values | _text(fixed, profile, n_training)
    values |= _steps(fixed, profile) | _length(fixed, profile, n_training)
    if _is_linear(fixed):
        return values | {"weight_init": "data", "group_rates": None, "weight_decay": 0.0}
    values |= _network(fixed, profile) | _regularization(fixed, profile)
    if (
        profile.n_inputs > profile.n_rows
        and profile.task != "regression"
        and not profile.incremental
    ):
        # Some few columns separate so few rows by chance, so the network must lean on many.
        values |= {"weight_init": "lecun", "input_dropout": 0.15}
        if values["group_rates"]:
            values["group_rates"].set_params(input_scales=1.0)
    return values


def _n_members(profile: DataProfile) -> int:
    """Members buy more accuracy per second than width or epochs do, but less as rows grow."""
    if profile.is_text:
        return 5 if profile.n_inputs <= 200_000 else 2  # Each holds a weight per word and unit.
    if profile.n_units < 500:
        return 5  # Smaller folds could not tell a good epoch from a bad one.
    return 8 if profile.n_rows <= 20_000 else 6 if profile.n_rows <= 200_000 else 4


def _training_rows(params: Params, profile: DataProfile) -> float:
    """About how many rows a member trains on."""
    if profile.incremental or profile.has_validation_set or not params["early_stopping"]:
        return profile.n_rows
    held = 1 / params["n_members"] if params["n_members"] > 1 else params["validation_fraction"]
    return profile.n_rows * (1 - held)


def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


def _network(fixed: Params, profile: DataProfile) -> dict[str, Any]:
    by_rows = (0.35 if profile.task == "binary" else 0.5) * math.sqrt(profile.n_rows)
    by_rows = min(
        by_rows, 7.5 * profile.n_rows**0.25
    )  # The work grows with the square of the width.
    width = _clip(max(by_rows, 10 * profile.n_outputs**0.7), 64, 256)
    n_layers = _layers_implied(fixed, default=3)
    return {
        "hidden_layer_sizes": (32 * round(width / 32),) * n_layers,
        "activation": "silu",
        "weight_init": "data",
        "embedding": _embeddings(profile),
        "learn_slopes": True,
    }


def _embeddings(profile: DataProfile) -> list[Embedding] | None:
    """Fine ramps for some members, coarse ones and waves for others, within a limit on the work."""
    if not 0 < len(profile.numeric) <= 512:
        return None
    n_outputs = int(_clip(256 // len(profile.numeric), 1, 4))
    most = int(_clip(min(profile.n_rows / 16, 4096 / len(profile.numeric)), 2, 48))
    return [
        Embedding(
            n_frequencies=n_waves,
            frequency_scale=0.2,
            n_bins=min(n_bins, most),
            n_outputs=n_outputs,
        )
        for n_waves, n_bins in ((0, 24), (4, 8), (0, 48), (4, 16))
    ]


#: Each solver's rate for classification and for regression.
_RATES = {
    **dict.fromkeys(("adam", "adamw", "adabelief", "rmsprop"), (0.04, 0.1)),
    "muon": (0.02, 0.05),
    "adamax": (0.06, 0.2),
    "adagrad": (0.09, 0.15),
    "sgd": (0.03, 0.15),
    "padam": (0.04, 0.3),
    "adadelta": (1.0, 3.0),
}
#: The solvers whose steps do not depend on the gradient's size. The others need it clipped.
NORMALIZED = ("adam", "adamw", "muon", "adabelief", "rmsprop", "adamax", "adagrad")


def _steps(fixed: Params, profile: DataProfile) -> dict[str, Any]:
    solver: Optimizer = fixed["solver"]
    rate = _RATES.get(solver._name, (solver.default_rate,) * 2)[profile.task == "regression"]
    normalized = solver._name in NORMALIZED
    if normalized and not getattr(fixed.get("group_rates", GroupRates()), "fan_in", False):
        rate /= 8  # What the group rates would have done to a layer of 64 inputs.
    return {
        "learning_rate": "constant" if profile.incremental else Cosine(hold=0.3),
        "learning_rate_init": rate / 4 if profile.incremental else rate,
        "group_rates": GroupRates(output=0.25, embedding=0.3) if normalized else None,
        "clip_norm": None if normalized else 1.0,
        "beta_2": 0.95,
    }


def _even_batch(n_rows: float, about: float) -> int:
    """A batch size that leaves no sliver at the end of an epoch, whose step would be all noise."""
    if n_rows >= 64 * about:
        return int(about)
    needed = (n_rows + 2) / max(1, round(n_rows / about))  # Folds differ by a row or two.
    # The kernels work on 32 rows at a time, so the rows up to a multiple of that are free.
    sizes = (step * math.ceil(needed / step) for step in (32, 16, 8))
    return next((size for size in sizes if n_rows % size > size / 2), math.ceil(needed))


def _batches(
    fixed: Params, profile: DataProfile, n_training: float, about: float
) -> tuple[int, int]:
    """The batch size to suggest, and the number of updates in an epoch."""
    suggested = int(about) if profile.incremental else _even_batch(n_training, about)
    given = fixed.get("batch_size", suggested)
    size = n_training if given == "full" else 64 if given == "proportional" else given
    return suggested, math.ceil(n_training / (size * fixed["accumulate"]))


def _length(fixed: Params, profile: DataProfile, n_training: float) -> dict[str, Any]:
    n_rows = profile.n_rows
    about = 2 ** int(math.log2(_clip(n_rows / 6, 32, _clip(n_rows / 400, 256, 1024))))
    batch_size, n_batches = _batches(fixed, profile, n_training, about)
    # Labels say less than numbers do, so a classifier has learned what it can sooner.
    n_updates, fewest = (2400, 32) if profile.task == "regression" else (1500, 20)
    fewest = round(_clip(3e6 / n_rows, 4, fewest))
    n_epochs = round(_clip(min(n_updates / n_batches, n_rows / 2), fewest, 300))
    n_epochs = 300 if fixed["solver"]._full_batch else n_epochs
    planned = fixed.get("max_iter", n_epochs)
    patience = max(6, planned // 4)
    interval = min(planned / 64, fixed.get("n_iter_no_change", patience) / 3)
    return {
        "batch_size": batch_size,
        "max_iter": n_epochs,
        "validation_interval": max(1, int(interval)),
        "n_iter_no_change": patience,
    }


def _regularization(fixed: Params, profile: DataProfile) -> dict[str, Any]:
    normalized = fixed["solver"]._name in NORMALIZED
    # The gradient that a useless input gets by chance falls with the root of the rows.
    chance = 1 / math.sqrt(profile.n_rows)
    n_hidden = len(fixed.get("hidden_layer_sizes", range(_layers_implied(fixed, default=3))))
    return {
        "input_scales": InputScales(l1=0.015 * chance, decay=0.05 if normalized else 0.0),
        "penalty": [Penalty(l1=0.001 * chance), *[None] * n_hidden],
        "weight_decay": 0.03 if normalized else 0.0,
        "dropout": 0.0 if profile.task == "regression" else 0.05,  # Its noise blurs a precise fit.
        "regularization_schedule": Cosine(warmup=0.0, hold=0.5),
        "weight_averaging": 0.15,
    }


def _text(fixed: Params, profile: DataProfile, n_training: float) -> dict[str, Any]:
    """One narrow layer that starts near zero and is trained by SGD.

    Adam would give a word seen twice as large a step as a common one, and so learn its noise.
    """
    width = 32 * math.ceil(_clip(2 * profile.n_outputs, 32, 256) / 32)
    # Each update passes over all the weights, so an epoch should have few.
    batch_size, n_batches = _batches(fixed, profile, n_training, _clip(n_training // 48, 64, 1024))
    solver: Optimizer = fixed["solver"]
    rate = 10 * solver.default_rate if solver._name in NORMALIZED else solver.default_rate
    if solver._name == "sgd":
        X = profile.sample.X
        squared_length = float(X.multiply(X).sum()) / X.shape[0]
        rate = (
            0.1 if profile.task == "regression" else 1.0
        )  # For rows of length 1, as TF-IDF's are.
        rate /= math.sqrt(max(1.0, squared_length))
    return {
        "hidden_layer_sizes": (width,) * _layers_implied(fixed, default=1),
        "activation": "silu",
        "weight_init": "lecun",
        "learning_rate": "constant" if profile.incremental else "cosine",
        "learning_rate_init": float(f"{rate:.2g}"),
        "clip_norm": 1.0,
        "batch_size": batch_size,
        "input_dropout": 0.1,
        "weight_averaging": 0.15,
        "max_iter": round(_clip(600 / n_batches, 12, 30)),
        "n_iter_no_change": 6,
    }


def _full_batch(fixed: Params, profile: DataProfile) -> dict[str, Any]:
    """A small smooth network. Regression may be free of noise, so it gets no penalty."""
    regression, n_layers = profile.task == "regression", _layers_implied(fixed, default=2)
    values: dict[str, Any] = {"activation": "tanh", "weight_init": "glorot"}
    if isinstance(fixed["solver"], LBFGS):
        return values | {
            "hidden_layer_sizes": (32,) * n_layers,
            "alpha": 0.0 if regression else 0.1,
            "max_iter": 500,
            "n_iter_no_change": 30,
            "tol": 1e-9,
        }
    # An iteration costs the square of the weights, so many inputs get a narrow first layer.
    first = int(_clip(800 // profile.n_inputs, 4, 16 if regression else 20))
    if not regression:
        if profile.n_rows * profile.n_outputs > 15_000:  # Members then cost more than they give.
            values["n_members"] = 1
        return values | {
            "hidden_layer_sizes": (first,) * _layers_implied(fixed, default=1),
            "alpha": 0.5,
            "max_iter": 100,
            "n_iter_no_change": 4,
            "tol": 1e-5,
        }
    return values | {
        "hidden_layer_sizes": (first, *(16,) * n_layers)[:n_layers],
        "n_members": 1,
        # Validation guards against noise. Without noise, a small table cannot spare its rows.
        "refit": not _told_how(fixed, profile) and profile.n_rows <= 2000,
        "max_iter": 200,
        "n_iter_no_change": 15,
        "tol": 1e-14,
    }
