"""The tabular preset's first candidate. `candidates.py` has those that are tried beside it."""

import math

from skmlp._engine.precision import bfloat16_is_faster
from skmlp._params import validators
from skmlp._params.declare import Params
from skmlp._params.defaults import candidates, classic, monotone, solvers, tokens, validation
from skmlp._params.defaults.solvers import NORMALIZED
from skmlp._params.fields import PER_LAYER
from skmlp._params.profile import DataProfile
from skmlp.optimizers import LBFGS, Optimizer
from skmlp.preprocessing import Embedding, TabularPreprocessor
from skmlp.regularizers import InputScales, Penalty
from skmlp.schedules import Cosine

#: A generous ``max_iter`` is only a limit. Patience grows with it up to so many usual runs.
_MOST_PATIENT = 8


def before_data(fixed: Params) -> Params:
    """The values that encoding the table needs."""
    precise = "solver" in fixed and not fixed["solver"]._first_order
    affine = _is_linear(fixed) or (precise and fixed["solver"]._name == "lm")
    return {
        "preprocessor": TabularPreprocessor(scaling="standard", clip=None) if affine else "tabular",
        "target_transformer": "tabular",
        "dtype": "float64" if precise else "float32",
    }


def after_data(fixed: Params, profile: DataProfile) -> Params:
    """All other values."""
    solver = fixed.get("solver") or validators.solver("solver", solvers.usual(fixed, profile))
    early_stopping = fixed.get("early_stopping", validation.is_possible(fixed, profile))
    n_members = fixed.get("n_members") or validation.n_members(fixed, profile)
    n_training: float = profile.n_rows
    if early_stopping and not (profile.incremental or profile.has_validation_set):
        n_training *= 1 - (1 / n_members if n_members > 1 else fixed["validation_fraction"])

    values: Params = classic.plain(solver, profile) | {
        "solver": solvers.usual(fixed, profile),
        "early_stopping": validation.is_possible(fixed, profile),
        "n_members": n_members,
        "scoring": "loss",
        "calibration": True,
        "alpha": 0.0,
        "tol": 0.0,
        "precision": _precision(solver, fixed, profile),
    }
    if not solver._first_order:
        values |= _for_full_batches(solver, fixed, profile)
    elif profile.is_text:
        values |= _for_words(solver, fixed, profile, n_training)
    else:
        values |= _for_dense_rows(solver, fixed, profile, n_training)
    if fixed["time_feature"] is not None and not profile.has_validation_set:
        values["refit"] = True  # The latest rows were held out, and say most about the future.
    if monotone.is_constrained(fixed):
        values = monotone.suited(values)

    if early_stopping and n_members > 1 and validation.compares_listed(fixed, profile):
        values |= candidates.in_a_blend(fixed, profile)
    is_alone = {"candidates", "n_members"} & fixed.keys() or n_members == 1
    if early_stopping and not (is_alone or profile.incremental):
        if "max_iter" in fixed and solver._first_order:  # The other candidates need time too.
            values["n_iter_no_change"] = min(
                values["n_iter_no_change"], _patience(values["max_iter"])
            )
        values |= candidates.as_first(fixed, profile, values["max_iter"])
        if fixed["preset"] == "tabular":  # At most twice the weights of one setting.
            n_alone = validation.n_members(fixed | {"candidates": None}, profile)
            values["max_size"] = (1.5 if profile.n_rows < 500 else 2) * n_alone / n_members
    return values


def _is_linear(fixed: Params) -> bool:
    return "hidden_layer_sizes" in fixed and not fixed["hidden_layer_sizes"]


def _n_layers(fixed: Params, default: int) -> int:
    """The number of hidden layers that the user's per-layer lists call for."""
    for name, beyond_hidden in PER_LAYER.items():
        if isinstance(fixed.get(name), list):
            return max(0, len(fixed[name]) - beyond_hidden)
    return default


def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


def _precision(solver: Optimizer, fixed: Params, profile: DataProfile) -> str:
    """Eight bits are enough for centred columns, and batches are noisier than the rounding."""
    harmless = isinstance(fixed["preprocessor"], TabularPreprocessor) and not solver._full_batch
    # A small fit has little to gain, and engines that are chosen by name should agree.
    faster = profile.n_rows > 400 and fixed["engine"] == "auto" and bfloat16_is_faster()
    return "bfloat16" if harmless and faster else "full"


# Dense rows


def _for_dense_rows(
    solver: Optimizer, fixed: Params, profile: DataProfile, n_training: float
) -> Params:
    values = solvers.for_dense_rows(solver, fixed, profile)
    values |= _length(solver, fixed, profile, n_training, solvers.slowness(values, fixed))
    if _is_linear(fixed):
        return values | {"weight_init": "data", "group_rates": None, "weight_decay": 0.0}
    values |= _network(fixed, profile) | _regularization(solver, fixed, profile)
    is_wide = profile.n_inputs > profile.n_rows and not profile.incremental
    if is_wide and profile.task != "regression":
        # Some few columns separate so few rows by chance, so the network must lean on many.
        values |= {"weight_init": "lecun", "input_dropout": 0.15}
        if values["group_rates"]:
            values["group_rates"].set_params(input_scales=1.0)
    if fixed.get("early_stopping") is False and not (profile.incremental or solver._full_batch):
        values |= _without_validation(values, fixed, profile)
    if solvers.has_plain_rate(fixed) and (rates := values["group_rates"]):
        plain = solvers.with_plain_rate(rates, values["learning_rate_init"], fixed)
        values |= {"group_rates": plain, "learning_rate_init": solvers.own_rate(values, fixed)}
    return values


def _without_validation(values: Params, fixed: Params, profile: DataProfile) -> Params:
    """Nothing stops a classifier from memorizing its labels, so it is regularized more instead."""
    if profile.task == "regression" or profile.n_rows < 100:
        return {}
    strength = min(1, math.sqrt(3000 / profile.n_rows))
    n_epochs = round(30 * solvers.slowness(values, fixed))
    return {
        "max_iter": min(values["max_iter"], n_epochs),
        "dropout": round(0.2 * strength, 2),
        "input_dropout": round(0.1 * strength, 2),
        "weight_decay": values["weight_decay"] and round(0.3 * strength, 2),
    }


def _network(fixed: Params, profile: DataProfile) -> Params:
    by_rows = (0.35 if profile.task == "binary" else 0.5) * math.sqrt(profile.n_rows)
    by_rows = min(by_rows, 7.5 * profile.n_rows**0.25)  # The work grows with the width's square.
    width = _clip(max(by_rows, 10 * profile.n_outputs**0.7), 64, 256)
    return {
        "hidden_layer_sizes": (32 * round(width / 32),) * _n_layers(fixed, default=3),
        "activation": "silu",
        "weight_init": "data",
        "embedding": _embeddings(profile),
        "learn_slopes": True,
    }


def _embeddings(profile: DataProfile) -> list[Embedding] | None:
    """Fine bins for some members, coarse and periodic ones for others, within a limit on work."""
    if not 0 < len(profile.numeric) <= 512:
        return None
    n_outputs = int(_clip(256 // len(profile.numeric), 1, 4))
    most = int(_clip(min(profile.n_rows / 16, 4096 / len(profile.numeric)), 2, 48))
    return [
        Embedding(
            n_frequencies=n_frequencies,
            frequency_scale=0.2,
            n_bins=min(n_bins, most),
            n_outputs=n_outputs,
        )
        for n_frequencies, n_bins in ((0, 24), (4, 8), (0, 48), (4, 16))
    ]


def _regularization(solver: Optimizer, fixed: Params, profile: DataProfile) -> Params:
    normalized = solver._name in NORMALIZED
    # The gradient that a useless input gets by chance falls with the root of the rows.
    # In a stream, a stretch without signal would let the L1 terms switch off every input for good.
    chance = 0.0 if profile.incremental else 1 / math.sqrt(profile.n_rows)
    n_hidden = len(fixed.get("hidden_layer_sizes", range(_n_layers(fixed, default=3))))
    return {
        "input_scales": InputScales(l1=0.015 * chance, decay=0.05 if normalized else 0.0),
        "penalty": [Penalty(l1=0.001 * chance), *[None] * n_hidden],
        "weight_decay": 0.03 if normalized else 0.0,
        "dropout": 0.0 if profile.task == "regression" else 0.05,  # Its noise blurs a precise fit.
        "regularization_schedule": Cosine(warmup=0.0, hold=0.5),
        "weight_averaging": 0.15,
    }


def _length(
    solver: Optimizer, fixed: Params, profile: DataProfile, n_training: float, slowness: float
) -> Params:
    """The batches, the epochs, and how closely they are watched."""
    n_rows = profile.n_rows
    about = 2 ** int(math.log2(_clip(n_rows / 6, 32, _clip(n_rows / 400, 256, 1024))))
    batch_size, n_batches = _batches(fixed, profile, n_training, about)
    # Labels say less than numbers do, so a classifier has learned what it can sooner.
    n_updates, fewest = (2400, 32) if profile.task == "regression" else (1500, 20)
    fewest = round(_clip(3e6 / n_rows, 4, fewest))
    n_epochs = round(slowness * _clip(min(n_updates / n_batches, n_rows / 2), fewest, 300))
    n_epochs = 300 if solver._full_batch else n_epochs
    usual = int(min(n_epochs, tokens.most_epochs(profile, batch_size)))
    planned = fixed.get("max_iter", usual)

    # A long run begins as the usual one does, since its best epoch may come just as early.
    watched = min(planned, usual)
    interval = min(watched / 64, fixed.get("n_iter_no_change", _patience(watched)) / 3)
    schedule = Cosine(hold=0.3)
    # Under a time limit the schedule follows the clock, and the run may be short after all.
    if planned > usual and fixed["max_time"] is None:
        schedule.set_params(warmup=schedule.warmup * usual / planned)
    return {
        "batch_size": batch_size,
        "max_iter": usual,
        "learning_rate": "constant" if profile.incremental else schedule,
        "validation_interval": 1 if usual < n_epochs else max(1, int(interval)),
        "n_iter_no_change": 6
        if usual < n_epochs and "max_iter" not in fixed
        else _patience(min(planned, _MOST_PATIENT * usual)),
    }


def _patience(n_epochs: int) -> int:
    return max(6, n_epochs // 4)


def _batches(
    fixed: Params, profile: DataProfile, n_training: float, about: float
) -> tuple[int, int]:
    """The batch size to suggest, and the number of updates in an epoch."""
    suggested = int(about) if profile.incremental else _even_batch(n_training, about)
    given = fixed.get("batch_size", suggested)
    size = n_training if given == "full" else 64 if given == "proportional" else given
    return suggested, math.ceil(n_training / (size * fixed["accumulate"]))


def _even_batch(n_rows: float, about: float) -> int:
    """A batch size that leaves no sliver at the end of an epoch, whose step would be all noise."""
    if n_rows >= 64 * about:
        return int(about)
    needed = (n_rows + 2) / max(1, round(n_rows / about))  # Folds differ by a row or two.
    # The kernels work on 32 rows at a time, so the rows up to a multiple of that are free.
    sizes = (step * math.ceil(needed / step) for step in (32, 16, 8))
    return next((size for size in sizes if n_rows % size > size / 2), math.ceil(needed))


# Other kinds of network


def _for_words(solver: Optimizer, fixed: Params, profile: DataProfile, n_training: float) -> Params:
    """One narrow layer that starts near zero, for sparse rows that are like bags of words."""
    width = 32 * math.ceil(_clip(2 * profile.n_outputs, 32, 256) / 32)
    # Each update passes over all the weights, so an epoch should have few.
    batch_size, n_batches = _batches(fixed, profile, n_training, _clip(n_training // 48, 64, 1024))
    return solvers.for_words(solver, fixed, profile, batch_size) | {
        "hidden_layer_sizes": (width,) * _n_layers(fixed, default=1),
        "activation": "silu",
        "weight_init": "lecun",
        "learning_rate": "constant" if profile.incremental else "cosine",
        "batch_size": batch_size,
        "input_dropout": 0.1,
        "weight_averaging": 0.15,
        "max_iter": round(_clip(600 / n_batches, 12, 30)),
        "n_iter_no_change": 6,
    }


def _for_full_batches(solver: Optimizer, fixed: Params, profile: DataProfile) -> Params:
    """A small smooth network. Regression may be free of noise, so it gets no penalty."""
    regression, n_layers = profile.task == "regression", _n_layers(fixed, default=2)
    values: Params = {"activation": "tanh", "weight_init": "glorot"}
    if isinstance(solver, LBFGS):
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
        return values | {
            "hidden_layer_sizes": (first,) * _n_layers(fixed, default=1),
            "alpha": 0.5,
            "max_iter": 100,
            "n_iter_no_change": 4,
            "tol": 1e-5,
        }
    return values | {
        "hidden_layer_sizes": (first, *(16,) * n_layers)[:n_layers],
        # Validation guards against noise. Without noise, a small table cannot spare its rows.
        "refit": not validation.is_given(fixed, profile) and profile.n_rows <= 2000,
        "max_iter": 200,
        "n_iter_no_change": 15,
        "tol": 1e-14,
    }
