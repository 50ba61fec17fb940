"""Settings that cannot take effect beside the others."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from skmlp._base.checks import is_word
from skmlp._engine.precision import has_bfloat16, roundable_layers
from skmlp._params.defaults.validation import USUAL_FRACTION, is_share_of_a_fold, usual_members
from skmlp._params.evolved_fields import Settings
from skmlp._params.fields import MLPSettings
from skmlp._params.listed import Listed
from skmlp._params.profile import DataProfile
from skmlp.losses import Quantile, QuantileMean
from skmlp.preprocessing import TabularPreprocessor

#: In place of an "off" value: nothing reads the setting, so it may stay as it is.
UNREAD: Any = object()


class Conflict(NamedTuple):
    """A parameter without effect, why, and the value that switches it off."""

    name: str
    reason: str
    off: Any = UNREAD


def conflicts(settings: Settings, profile: DataProfile, continuing: bool) -> Iterator[Conflict]:
    """Those among the settings. Some may name a parameter that this estimator lacks."""
    yield from _of_solver(settings)
    if isinstance(settings, MLPSettings):
        yield from _of_layers(settings, profile)
        yield from _of_precision(settings, profile)
    yield from _of_validation(settings, profile)
    if profile.incremental:
        for name, off in (("n_init", 1), ("weight_averaging", 0.0), ("calibration", False)):
            yield Conflict(name, "in partial_fit", off)
        if isinstance(settings.candidates, Listed) and not continuing:
            yield Conflict("candidates", "in partial_fit, which trains only the first")
        if not continuing:
            yield Conflict("generated_features", "in partial_fit", None)
    if continuing:
        yield Conflict("n_init", "when training continues from earlier weights", 1)
    if settings.n_members * settings.n_init == 1 and settings.n_jobs != 1:
        yield Conflict("n_jobs", "on one member with one attempt; n_threads sets its threads")
    if not isinstance(settings.preprocessor, TabularPreprocessor):
        yield Conflict("categorical_features", "without the tabular preprocessor")
        yield Conflict("generated_features", "without the tabular preprocessor", None)
        yield Conflict("text_features", "without the tabular preprocessor", None)


def near_misses(
    settings: Settings, profile: DataProfile, automatic: frozenset[str], continuing: bool
) -> dict[str, str]:
    """By parameter, warnings of values that take effect, but hardly as the user meant."""
    found = {}
    if getattr(settings.solver, "dampening", 0) and not settings.momentum:
        found["solver"] = "The solver's dampening has no effect with momentum=0."
    fraction = settings.validation_fraction
    chosen = "n_members" in automatic and settings.preset != "classic" and not continuing
    if (
        chosen
        and fraction != USUAL_FRACTION
        and settings.n_members == 1 < usual_members(vars(settings), profile)
    ):
        found["validation_fraction"] = (
            f"validation_fraction={fraction} is not the size of one of 2 to 20 folds, so a "
            "single network is trained, which is less accurate. If that is meant, set "
            "n_members=1."
        )
    size = settings.batch_size
    if isinstance(size, int) and size > profile.n_rows and not profile.incremental:
        found["batch_size"] = (
            f"batch_size={size} is larger than the {profile.n_rows} rows, and is clipped."
        )
    return found


def _of_solver(settings: Settings) -> Iterator[Conflict]:
    solver = settings.solver
    reason = f"with the solver {type(solver).__name__}"
    for name in ("momentum", "nesterovs_momentum", "beta_1", "beta_2", "epsilon", "max_fun"):
        if name not in solver._reads:
            yield Conflict(name, reason)
    layered = isinstance(settings, MLPSettings) and len(settings.hidden_layer_sizes) > 1
    if solver._name == "muon" and not layered:
        yield Conflict("solver", "beyond AdamW's, without two hidden layers")
    if getattr(solver, "dampening", 0):
        yield Conflict("nesterovs_momentum", "with dampening", False)
    if solver._full_batch:
        reason += ", which takes full batches"
        yield Conflict("batch_size", reason, "full")
        yield from (Conflict(name, reason, 0.0) for name in ("dropout", "input_dropout"))
        yield Conflict("shuffle", reason)
    if solver._full_batch or is_word(settings.batch_size, "full"):
        yield Conflict("accumulate", "on full batches", 1)
    if not solver._first_order:
        reason = f"with the solver {type(solver).__name__}, which chooses its own steps"
        yield Conflict("learning_rate_init", reason)
        for name in ("learning_rate", "regularization_schedule"):
            yield Conflict(name, reason, "constant")
        yield from (
            Conflict(name, reason, 0.0)
            for name in ("weight_decay", "weight_averaging", "flat_spot")
        )
        for name in ("group_rates", "norm_constraint", "clip_value", "clip_norm"):
            yield Conflict(name, reason, None)
    if not (solver._first_order and is_word(settings.learning_rate, "invscaling")):
        yield Conflict("power_t", "unless learning_rate='invscaling'")


def can_calibrate(settings: Settings, profile: DataProfile) -> bool:
    """Whether the loss has a correction for the last layer."""
    if profile.out_activation == "exp" or isinstance(settings.loss, Quantile):
        return True
    # On a skewed target, the epoch that suits the validation rows may miss the total by far.
    tabular = isinstance(settings, MLPSettings) and settings.preset != "classic"
    return tabular and getattr(settings.loss, "name", None) == "squared_error" and profile.is_skewed


def _each(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _of_layers(settings: MLPSettings, profile: DataProfile) -> Iterator[Conflict]:
    if not settings.hidden_layer_sizes:
        yield Conflict("activation", "without hidden layers")
        yield Conflict("dropout", "without hidden layers; see input_dropout", 0.0)
        yield Conflict("learn_slopes", "without hidden layers", False)
        yield Conflict("linear_path", "without hidden layers", False)
    if not (settings.hidden_layer_sizes and "logistic" in _each(settings.activation)):
        yield Conflict("flat_spot", "without a logistic hidden layer", 0.0)
    if not profile.fields:
        yield Conflict("token_dropout", "without text, tags or ids", 0.0)
    if profile.nonzeros_per_row is not None:
        yield Conflict("embedding", "on sparse input", None)
        yield Conflict("input_scales", "on sparse input", False)
        yield Conflict("generated_features", "on sparse input", None)
    of_whole = isinstance(settings.candidates, Listed) or isinstance(settings.loss, QuantileMean)
    if not (can_calibrate(settings, profile) or of_whole):
        yield Conflict("calibration", "with this loss", False)
    noisy = any(dropout.rate for dropout in (*_each(settings.dropout), settings.input_dropout))
    if not (noisy or any(_each(settings.weight_decay)) or settings.input_scales):
        yield Conflict("regularization_schedule", "without dropout or weight decay", "constant")


def _of_precision(settings: MLPSettings, profile: DataProfile) -> Iterator[Conflict]:
    if not settings.solver._first_order:
        yield Conflict("precision", f"with the solver {type(settings.solver).__name__}", "full")
    if settings.dtype != "float32":
        yield Conflict("precision", "unless dtype is float32", "full")
    if not roundable_layers(settings.hidden_layer_sizes, profile.nonzeros_per_row is not None):
        reason = "without a hidden layer of 16 to 2,048 units whose inputs are dense"
        yield Conflict("precision", reason, "full")
    if settings.engine in ("auto", "native") and not has_bfloat16():
        yield Conflict("precision", "without the AVX512_BF16 instructions", "full")


def _of_validation(settings: Settings, profile: DataProfile) -> Iterator[Conflict]:
    last = is_word(settings.validation_split, "last")
    last |= (
        settings.validation_split is None and getattr(settings, "time_feature", None) is not None
    )
    fits_folds = is_share_of_a_fold(settings.validation_fraction, settings.n_members)
    if not settings.early_stopping:
        reason = "without early stopping"
        for name in ("validation_fraction", "validation_split", "validation_interval", "scoring"):
            yield Conflict(name, reason)
        yield Conflict("refit", reason, False)
        yield Conflict("overshoot", reason, 0.0)
        if settings.solver._name == "lbfgs":
            yield Conflict("n_iter_no_change", "with L-BFGS, unless it validates")
    elif profile.has_validation_set:
        yield Conflict("validation_fraction", "when X_val is given")
        yield Conflict("validation_split", "when X_val is given")
    elif not last and settings.validation_split is not None:
        yield Conflict("validation_fraction", "when validation_split is a splitter")
    elif not last and settings.n_members > 1 and not fits_folds:
        yield Conflict("validation_fraction", "with several members, which take a fold each")
