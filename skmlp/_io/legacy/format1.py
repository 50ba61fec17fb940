"""The estimators and the digests of format 1."""

from types import FunctionType
from typing import Any

import numpy as np

from skmlp._base.plain import TAG
from skmlp._io.fingerprint import Digester, SavedFormat, digest

#: The fields that its digests hold even at their defaults. For any other class that is all of them.
_DIGESTED = {
    **dict.fromkeys(("AdaBelief", "Adagrad", "Adamax"), ""),
    **dict.fromkeys(("Adam", "AdamW"), "amsgrad"),
    **dict.fromkeys(("Padam", "Polynomial", "Tweedie"), "power"),
    "LBFGS": "loss_tol memory",
    "SGD": "dampening",
    "Adadelta": "decay initial_square",
    "GroupRates": "embedding fan_in frequencies input_scales intercepts output slopes",
    "LevenbergMarquardt": "damping max_damping",
    "RMSProp": "centered decay",
    "Rprop": "growth max_step min_step shrinkage",
    "Cosine": "floor hold warmup",
    "Exponential": "gamma unit",
    "Inverse": "gamma power unit",
    "MultiStep": "gamma milestones unit",
    "Sigmoid": "gamma midpoint unit",
    "Step": "gamma step_size unit",
    "Throttle": "floor last_epoch_ratio slope",
    "Huber": "delta",
    "Quantile": "q",
    "Dropout": "kind rate",
    "InputScales": "decay l1",
    "NormConstraint": "include_bias max_norm min_norm",
    "Penalty": "l1 l1_bias l2 l2_bias",
    "AffineScaler": "cut_wild dtype method",
    "Embedding": "frequency_scale n_bins n_frequencies n_outputs",
    "TabularPreprocessor": "categorical_features clip dtype max_categories random_state scaling "
    "target_encoding target_type",
}
#: The attributes that are now read from the predictor.
_DERIVED = (
    *("engine_", "n_layers_", "n_iter_", "t_", "loss_", "loss_curve_", "best_loss_", "best_iter_"),
    *("validation_scores_", "best_validation_score_", "stop_reason_"),
)


class Format1Digester(Digester):
    """It took an option's fields even at their defaults, and a function's bytecode."""

    def _fields(self, value: Any) -> dict[str, Any]:
        kind, fields = type(value), value.get_params(deep=False)
        if not (kind.__module__.startswith("skmlp.") and kind.__name__ in _DIGESTED):
            return fields
        always = _DIGESTED[kind.__name__].split()
        return super()._fields(value) | {name: fields[name] for name in fields.keys() & always}

    def _code(self, function: FunctionType) -> Any:
        return function.__code__


class Format1(SavedFormat):
    """Its names did not include the version."""

    def _versioned(self, parts: list[Any]) -> str:
        return digest(parts)


def migrate(state: dict[str, Any]) -> dict[str, Any]:
    """An estimator's plain state in format 2. Format 1 held ``vars(estimator)``."""
    rest = {name: value for name, value in state["attributes"].items() if name not in _DERIVED}
    predictor = _take_predictor(rest) if "_members" in rest else None
    return {**state, "parameters": {}, "predictor": predictor, "attributes": rest}


def _take_predictor(attributes: dict[str, Any]) -> dict[str, Any]:
    take = attributes.pop
    form, n_outputs, activation = take("_target_form"), take("n_outputs_"), take("out_activation_")
    if "classes_" in attributes:
        target = {
            TAG: "classes",
            "classes": take("classes_"),
            "class_weight": take("class_weight_"),
        }
    else:
        target = {
            TAG: "values",
            "n_targets": n_outputs,
            "link": "log" if activation == "exp" else activation,
            "quantiles": take("quantiles_", np.empty(0)),
            "transformer": take("target_transformer_"),
        }
    members, params = take("_members"), take("resolved_params_")
    if "hidden_layer_sizes" in params:  # So that training further cannot switch them on.
        params = {"linear_path": False, "monotonic_cst": None, "offset_feature": None} | params
    candidate = {TAG: "candidate", "number": 0, "changes": {}, "target": target | {"form": form}}
    candidate |= {"members": members, "preprocessors": [take("preprocessor_")] * len(members)}
    return {
        TAG: "predictor",
        "columns": {k: take(k) for k in ("n_features_in_", "feature_names_in_") if k in attributes},
        "params": params,
        "intervals": "older",
        "streamed": take("_streamed"),
        "candidates": [candidate],
    }
