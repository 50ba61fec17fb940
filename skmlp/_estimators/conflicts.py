"""Settings that cannot take effect beside the others."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from skmlp._base.checks import is_word
from skmlp._estimators.auto import Facts
from skmlp._training.calibration import CALIBRATED
from skmlp.losses import Quantile
from skmlp.preprocessing import TabularPreprocessor

#: In place of an "off" value: nothing reads the setting, so it may stay as it is.
UNREAD: Any = object()


class Conflict(NamedTuple):
    """A parameter without effect, why, and the value that switches it off."""

    name: str
    reason: str
    off: Any = UNREAD


def conflicts(params: Mapping[str, Any], facts: Facts, continuing: bool) -> Iterator[Conflict]:
    """Those among resolved parameters, in the form that `options.read` gives them."""
    yield from _of_solver(params)
    yield from _of_network(params, facts)
    yield from _of_validation(params, facts)
    if facts.incremental:
        for name, off in (("n_init", 1), ("weight_averaging", 0.0), ("calibration", False)):
            yield Conflict(name, "in partial_fit", off)
    if continuing:
        yield Conflict("n_init", "when training continues from earlier weights", 1)
    if params["n_members"] * params["n_init"] == 1 and params["n_jobs"] != 1:
        yield Conflict("n_jobs", "on one member with one attempt; n_threads sets its threads")
    if not isinstance(params["preprocessor"], TabularPreprocessor):
        yield Conflict("categorical_features", "without the tabular preprocessor")


def _of_solver(params: Mapping[str, Any]) -> Iterator[Conflict]:
    solver = params["solver"]
    reason = f"with the solver {type(solver).__name__}"
    for name in ("momentum", "nesterovs_momentum", "beta_1", "beta_2", "epsilon", "max_fun"):
        if name not in solver._reads:
            yield Conflict(name, reason)
    if getattr(solver, "dampening", 0):
        yield Conflict("nesterovs_momentum", "with dampening", False)
    if solver._full_batch:
        reason += ", which takes full batches"
        yield Conflict("batch_size", reason, "full")
        yield from (Conflict(name, reason, 0.0) for name in ("dropout", "input_dropout"))
        yield Conflict("shuffle", reason)
    if solver._full_batch or is_word(params["batch_size"], "full"):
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
    if not (solver._first_order and is_word(params["learning_rate"], "invscaling")):
        yield Conflict("power_t", "unless learning_rate='invscaling'")


def _each(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _of_network(params: Mapping[str, Any], facts: Facts) -> Iterator[Conflict]:
    if not params["hidden_layer_sizes"]:
        yield Conflict("activation", "without hidden layers")
        yield Conflict("dropout", "without hidden layers; see input_dropout", 0.0)
        yield Conflict("learn_slopes", "without hidden layers", False)
    if not (params["hidden_layer_sizes"] and "logistic" in _each(params["activation"])):
        yield Conflict("flat_spot", "without a logistic hidden layer", 0.0)
    if facts.nonzeros_per_row is not None:
        yield Conflict("embedding", "on sparse input", None)
        yield Conflict("input_scales", "on sparse input", False)
    if facts.out_activation not in CALIBRATED and not isinstance(params.get("loss"), Quantile):
        yield Conflict("calibration", "with this loss", False)
    noisy = any(dropout.rate for dropout in (*_each(params["dropout"]), params["input_dropout"]))
    if not (noisy or any(_each(params["weight_decay"])) or params["input_scales"]):
        yield Conflict("regularization_schedule", "without dropout or weight decay", "constant")


def _of_validation(params: Mapping[str, Any], facts: Facts) -> Iterator[Conflict]:
    last = is_word(params["validation_split"], "last")
    if not params["early_stopping"]:
        reason = "without early stopping"
        for name in ("validation_fraction", "validation_split", "validation_interval", "scoring"):
            yield Conflict(name, reason)
        yield Conflict("refit", reason, False)
        if params["solver"]._name == "lbfgs":
            yield Conflict("n_iter_no_change", "with L-BFGS, unless it validates")
    elif facts.has_validation_set:
        yield Conflict("validation_fraction", "when X_val is given")
        yield Conflict("validation_split", "when X_val is given")
    elif not last and params["validation_split"] is not None:
        yield Conflict("validation_fraction", "when validation_split is a splitter")
    elif not last and params["n_members"] > 1:
        yield Conflict("validation_fraction", "with several members, which take a fold each")
