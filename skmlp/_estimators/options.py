"""Reading each parameter: its check, and the object that a name or a number stands for."""

import math
from collections.abc import Callable, Mapping
from copy import copy
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer_names

from skmlp import losses, optimizers
from skmlp._base.checks import (
    check_choice,
    check_flag,
    check_integer,
    check_real,
    invalid,
    is_sequence,
    is_word,
)
from skmlp._base.option import Option
from skmlp._network.activations import ACTIVATIONS
from skmlp._network.initializers import INITIALIZERS
from skmlp._training.callback import Callback
from skmlp.preprocessing import AffineScaler, TabularPreprocessor
from skmlp.preprocessing._base import check_dtype
from skmlp.preprocessing._embedding import EMBEDDINGS, Embedding
from skmlp.regularizers import Dropout, InputScales, NormConstraint, Penalty
from skmlp.schedules import Cosine, Schedule

Reader = Callable[[str, Any], Any]

_SCALERS: dict[str, Callable[[], Any]] = {
    "standard": partial(AffineScaler, "standard"),
    "minmax": partial(AffineScaler, "minmax"),
}


def _instance(kind: type[Option], name: str, value: Any, other: str = "None") -> Any:
    if not isinstance(value, kind):
        raise invalid(name, value, f"a {kind.__module__}.{kind.__name__} object, or {other}")
    value._check(name)
    return value


def _named(kind: type[Option], table: Mapping[str, Any]) -> Reader:
    def read(name: str, value: Any) -> Any:
        if isinstance(value, kind):
            return _instance(kind, name, value)
        meaning = table[check_choice(name, value, table, f"a {kind.__name__} object")]
        return meaning() if isinstance(meaning, type) else copy(meaning)

    return read


def _optional(read: Reader) -> Reader:
    return lambda name, value: None if value is None else read(name, value)


def _one_or_list(read: Reader) -> Reader:
    def read_all(name: str, value: Any) -> Any:
        if is_sequence(value):
            return [read(f"{name}[{i}]", item) for i, item in enumerate(value)]
        return read(name, value)

    return read_all


def _sizes(name: str, value: Any) -> tuple[int, ...]:
    sizes = list(value) if is_sequence(value) else [value]
    if not all(isinstance(size, Integral) and int(size) > 0 for size in sizes):
        raise invalid(name, value, "a positive integer for each hidden layer")
    return tuple(map(int, sizes))


def _dropout(name: str, value: Any) -> Dropout:
    if value is None or isinstance(value, Real):
        return Dropout(check_real(name, value or 0.0, 0, 1))
    return _instance(Dropout, name, value, "a rate")


def _input_scales(name: str, value: Any) -> InputScales | None:
    if value is None or isinstance(value, bool | np.bool_):
        return InputScales() if value else None
    return _instance(InputScales, name, value, "True or False")


def _embedding(name: str, value: Any) -> Any:
    if is_sequence(value) and not len(value):
        raise invalid(name, value, "an Embedding, a list of at least one, or None")
    return _one_or_list(_optional(_named(Embedding, EMBEDDINGS)))(name, value)


def _batch_size(name: str, value: Any) -> int | str:
    if isinstance(value, str):
        return check_choice(name, value, ("auto", "full", "proportional"), "an integer")
    return check_integer(name, value)


def _patience(name: str, value: Any) -> float:
    return math.inf if isinstance(value, Real) and value == math.inf else check_integer(name, value)


def _transformer(named: Mapping[str, Callable[[], Any]], method: str) -> Reader:
    def read(name: str, value: Any) -> Any:
        if value is None or (
            not isinstance(value, type) and hasattr(value, "fit") and hasattr(value, method)
        ):
            return value
        return named[check_choice(name, value, named, f"None, or a transformer with {method}")]()

    return read


def _split(name: str, value: Any) -> Any:
    if isinstance(value, Integral):
        return check_integer(name, value, 2)
    if is_sequence(value) or (hasattr(value, "split") and not isinstance(value, str)):
        return value
    return check_choice(name, value, ("last",), "None, a splitter, or a list of index pairs")


def _scoring(name: str, value: Any) -> Any:
    if callable(value) or (
        isinstance(value, str) and (value == "loss" or value in get_scorer_names())
    ):
        return value
    raise invalid(name, value, "'loss', the name of a scikit-learn scorer, a scorer, or None")


def _callbacks(name: str, value: Any) -> list[Callback]:
    if value is None or (is_sequence(value) and all(isinstance(c, Callback) for c in value)):
        return list(value or ())
    raise invalid(name, value, "a list of skmlp.callbacks.Callback objects, or None")


def _random_state(name: str, value: Any) -> Any:
    if isinstance(value, np.random.RandomState):
        return value
    if isinstance(value, Integral) and 0 <= int(value) < 2**32:
        return int(value)
    raise invalid(name, value, "an integer from 0 to 2**32 - 1, a RandomState, or None")


def _count_or_all(name: str, value: Any) -> int:
    if isinstance(value, Integral) and (int(value) > 0 or value == -1):
        return int(value)
    raise invalid(name, value, "a positive integer, -1 or None")


def _n_jobs(name: str, value: Any) -> int:
    if isinstance(value, Integral) and value != 0:
        return int(value)
    raise invalid(name, value, "an integer other than 0, or None")


def _class_weight(name: str, value: Any) -> Any:
    dicts = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(weights, Mapping) for weights in dicts):
        return check_choice(name, value, ("balanced", "effective"), "a dict, or a list of dicts")
    for weights in dicts:
        for label, weight in weights.items():
            check_real(f"{name}[{label!r}]", weight)
    return value


_positive = partial(check_real, ends="()")
_share = partial(check_real, high=1)

#: ``reader(name, value)`` raises on a bad value, and returns the one form that later code expects.
READERS: dict[str, Reader] = {
    "hidden_layer_sizes": _sizes,
    "activation": _one_or_list(partial(check_choice, choices=ACTIVATIONS)),
    "preset": partial(check_choice, choices=("tabular", "classic")),
    "weight_init": partial(check_choice, choices=INITIALIZERS),
    "embedding": _embedding,
    "input_scales": _input_scales,
    "solver": _named(optimizers.Optimizer, optimizers._BY_NAME),
    "learning_rate": _named(
        Schedule,
        {"constant": None, "invscaling": "invscaling", "adaptive": "adaptive", "cosine": Cosine},
    ),
    "regularization_schedule": _named(Schedule, {"constant": None, "cosine": Cosine(warmup=0.0)}),
    "group_rates": _optional(partial(_instance, optimizers.GroupRates)),
    "momentum": partial(check_real, high=1, ends="[]"),
    "batch_size": _batch_size,
    "penalty": _one_or_list(_optional(partial(_instance, Penalty))),
    "weight_decay": _one_or_list(check_real),
    "dropout": _one_or_list(_dropout),
    "input_dropout": _dropout,
    "norm_constraint": _one_or_list(_optional(partial(_instance, NormConstraint))),
    "max_iter": partial(check_integer, low=0),
    "n_iter_no_change": _patience,
    "validation_split": _optional(_split),
    "scoring": _optional(_scoring),
    "preprocessor": _transformer({"tabular": TabularPreprocessor, **_SCALERS}, "transform"),
    "target_transformer": _transformer(
        {"tabular": _SCALERS["standard"], **_SCALERS, "mean": partial(AffineScaler, "mean")},
        "inverse_transform",
    ),
    "loss": _named(losses.Loss, losses._BY_NAME),
    "class_weight": _optional(_class_weight),
    "callbacks": _callbacks,
    "verbose": lambda name, v: bool(v) if isinstance(v, np.bool_) else check_integer(name, v, 0),
    "random_state": _optional(_random_state),
    "dtype": lambda _, value: np.dtype(check_dtype(value, "'auto'")),
    "n_threads": _optional(_count_or_all),
    "n_jobs": _optional(_n_jobs),
    **dict.fromkeys(("alpha", "power_t", "tol", "flat_spot"), check_real),
    **dict.fromkeys(("learning_rate_init", "epsilon"), _positive),
    **dict.fromkeys(("clip_value", "clip_norm", "max_time"), _optional(_positive)),
    **dict.fromkeys(("beta_1", "beta_2", "validation_fraction", "weight_averaging"), _share),
    **dict.fromkeys(
        ("accumulate", "max_fun", "validation_interval", "n_init", "n_members"), check_integer
    ),
    **dict.fromkeys(("learn_slopes", "nesterovs_momentum", "shuffle", "warm_start"), check_flag),
    **dict.fromkeys(("early_stopping", "refit", "calibration"), check_flag),
}

#: What a nested key such as ``penalty__l1`` makes of a parameter that is switched off.
_BLANKS: dict[str, type[Option]] = {
    "penalty": Penalty,
    "norm_constraint": NormConstraint,
    "embedding": Embedding,
    "input_scales": InputScales,
    "group_rates": optimizers.GroupRates,
}
_EXAMPLES = {
    "solver": "skmlp.optimizers.Adam()",
    "learning_rate": "skmlp.schedules.Cosine()",
    "regularization_schedule": "skmlp.schedules.Cosine()",
    "dropout": "skmlp.regularizers.Dropout()",
    "input_dropout": "skmlp.regularizers.Dropout()",
    "preprocessor": "skmlp.preprocessing.TabularPreprocessor()",
    "target_transformer": "skmlp.preprocessing.AffineScaler()",
    "loss": "skmlp.losses.Huber()",
    **{name: f"{kind.__module__}.{kind.__name__}()" for name, kind in _BLANKS.items()},
}


def read(name: str, value: Any) -> Any:
    """One parameter, checked and in its one form. Those without a reader are checked on use."""
    return READERS[name](name, value) if name in READERS else value


def per_layer(name: str, value: Any, n_layers: int, layers: str) -> list[Any]:
    """A setting that has been `read`, as a list with an entry for each layer."""
    if not isinstance(value, list):
        return [value] * n_layers
    if len(value) != n_layers:
        raise ValueError(
            f"{name} has {len(value)} entries, but needs one for each of the {n_layers} {layers}."
        )
    return value


def as_object(name: str, value: Any, key: str) -> Any:
    """The object on which the nested ``key`` can be set, given the parameter's present value."""
    if hasattr(value, "set_params") or name not in _EXAMPLES:
        return value
    meaning = None if is_word(value, "auto") else read(name, value)
    if meaning is None and name in _BLANKS and not is_word(value, "auto"):
        return _BLANKS[name]()
    if not hasattr(meaning, "set_params") or isinstance(meaning, losses._Named):
        raise ValueError(
            f"Cannot set {key} while {name}={value!r}. Pass an object as well, such as "
            f"{name}={_EXAMPLES[name]}."
        )
    return meaning
