"""How to read a parameter: its check, and the object that a name or a number stands for.

``reader(name, value)`` raises on a bad value, and returns the one form that later code expects.
"""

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
    InvalidParameterError,
    check_choice,
    check_integer,
    check_real,
    invalid,
    is_sequence,
    is_word,
)
from skmlp._base.option import Option
from skmlp._training.callback import Callback
from skmlp.preprocessing import AffineScaler, TabularPreprocessor
from skmlp.preprocessing._base import check_dtype
from skmlp.preprocessing._embedding import EMBEDDINGS, Embedding
from skmlp.preprocessing._fold_encoding.feature_search import check_kinds
from skmlp.regularizers import Dropout, InputScales, NormConstraint, Penalty
from skmlp.schedules import Cosine, Schedule

_MOST_LAYERS = 10_000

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


def optional(read: Reader) -> Reader:
    return lambda name, value: None if value is None else read(name, value)


def one_or_list(read: Reader) -> Reader:
    def read_all(name: str, value: Any) -> Any:
        if is_sequence(value):
            return [read(f"{name}[{i}]", item) for i, item in enumerate(value)]
        return read(name, value)

    return read_all


def sizes(name: str, value: Any) -> tuple[int, ...]:
    widths = list(value) if is_sequence(value) else [value]
    if len(widths) > _MOST_LAYERS:
        raise InvalidParameterError(
            f"{name} lists {len(widths):,} layers, but the limit is {_MOST_LAYERS:,}."
        )
    if not all(isinstance(width, Integral) and int(width) > 0 for width in widths):
        raise invalid(name, value, "a positive integer for each hidden layer")
    return tuple(map(int, widths))


def dropout(name: str, value: Any) -> Dropout:
    if value is None or isinstance(value, Real):
        return Dropout(check_real(name, value or 0.0, 0, 1))
    return _instance(Dropout, name, value, "a rate")


def input_scales(name: str, value: Any) -> InputScales | None:
    if value is None or isinstance(value, bool | np.bool_):
        return InputScales() if value else None
    return _instance(InputScales, name, value, "True or False")


def embedding(name: str, value: Any) -> Any:
    if is_sequence(value) and not len(value):
        raise invalid(name, value, "an Embedding, a list of at least one, or None")
    return one_or_list(optional(_named(Embedding, EMBEDDINGS)))(name, value)


def batch_size(name: str, value: Any) -> int | str:
    if isinstance(value, str):
        return check_choice(name, value, ("auto", "full", "proportional"), "an integer")
    return check_integer(name, value)


def patience(name: str, value: Any) -> float:
    return math.inf if isinstance(value, Real) and value == math.inf else check_integer(name, value)


def _transformer(named: Mapping[str, Callable[[], Any]], method: str) -> Reader:
    def read(name: str, value: Any) -> Any:
        if value is None or (
            not isinstance(value, type) and hasattr(value, "fit") and hasattr(value, method)
        ):
            return value
        return named[check_choice(name, value, named, f"None, or a transformer with {method}")]()

    return read


def split(name: str, value: Any) -> Any:
    if isinstance(value, Integral):
        return check_integer(name, value, 2)
    if is_sequence(value) or (hasattr(value, "split") and not isinstance(value, str)):
        return value
    return check_choice(name, value, ("last",), "None, a splitter, or a list of index pairs")


def scoring(name: str, value: Any) -> Any:
    if callable(value) or (
        isinstance(value, str) and (value == "loss" or value in get_scorer_names())
    ):
        return value
    raise invalid(name, value, "'loss', the name of a scikit-learn scorer, a scorer, or None")


def callbacks(name: str, value: Any) -> list[Callback]:
    if value is None or (is_sequence(value) and all(isinstance(c, Callback) for c in value)):
        return list(value or ())
    raise invalid(name, value, "a list of skmlp.callbacks.Callback objects, or None")


def random_state(name: str, value: Any) -> Any:
    if isinstance(value, np.random.RandomState):
        return value
    if isinstance(value, Integral) and 0 <= int(value) < 2**32:
        return int(value)
    raise invalid(name, value, "an integer from 0 to 2**32 - 1, a RandomState, or None")


def count_or_all(name: str, value: Any) -> int:
    if isinstance(value, Integral) and (int(value) > 0 or value == -1):
        return int(value)
    raise invalid(name, value, "a positive integer, -1 or None")


def n_jobs(name: str, value: Any) -> int:
    if isinstance(value, Integral) and value != 0:
        return int(value)
    raise invalid(name, value, "an integer other than 0, or None")


def class_weight(name: str, value: Any) -> Any:
    dicts = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(weights, Mapping) for weights in dicts):
        return check_choice(name, value, ("balanced", "effective"), "a dict, or a list of dicts")
    for weights in dicts:
        for label, weight in weights.items():
            check_real(f"{name}[{label!r}]", weight)
    return value


def generated_features(name: str, value: Any) -> tuple[str, ...] | None:
    return check_kinds(value) or None


def directions(name: str, value: Any) -> dict[str, int] | tuple[int, ...]:
    named = isinstance(value, Mapping) and all(isinstance(key, str) for key in value)
    if named or is_sequence(value):
        signs = list(value.values() if named else value)
        if all(isinstance(sign, Real) and sign in (1, 0, -1) for sign in signs):
            signs = list(map(int, signs))
            return dict(zip(value, signs, strict=True)) if named else tuple(signs)
    raise invalid(name, value, "1, -1 or 0 for each column, a dict of those by name, or None")


def column(name: str, value: Any) -> str | int:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 0:
        return int(value)
    raise invalid(name, value, "the name or the position of a column, or None")


def verbosity(name: str, value: Any) -> int | str:
    if isinstance(value, str):
        return check_choice(name, value, ("auto",), "a bool or an int")
    return bool(value) if isinstance(value, np.bool_) else check_integer(name, value, 0)


def dtype(name: str, value: Any) -> np.dtype:
    return np.dtype(check_dtype(value, "'auto'"))


def on_use(name: str, value: Any) -> Any:
    """For a parameter that only the data, or the machine, can show to be wrong."""
    return value


def one_of(*choices: str) -> Reader:
    return partial(check_choice, choices=choices)


def optional_instance(kind: type[Option]) -> Reader:
    return optional(partial(_instance, kind))


count = partial(check_integer, low=0)
positive = partial(check_real, ends="()")
share = partial(check_real, high=1)
probability = partial(check_real, high=1, ends="[]")
solver = _named(optimizers.Optimizer, optimizers._BY_NAME)
loss = _named(losses.Loss, losses._BY_NAME)
learning_rate = _named(
    Schedule,
    {"constant": None, "invscaling": "invscaling", "adaptive": "adaptive", "cosine": Cosine},
)
strength = _named(Schedule, {"constant": None, "cosine": Cosine(warmup=0.0)})
preprocessor = _transformer({"tabular": TabularPreprocessor, **_SCALERS}, "transform")
target_transformer = _transformer(
    {"tabular": lambda: "tabular", **_SCALERS, "mean": partial(AffineScaler, "mean")},
    "inverse_transform",
)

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


def per_layer(name: str, value: Any, n_layers: int, layers: str) -> list[Any]:
    """A setting that has been read, as a list with an entry for each layer."""
    if not isinstance(value, list):
        return [value] * n_layers
    if len(value) != n_layers:
        raise ValueError(
            f"{name} has {len(value)} entries, but needs one for each of the {n_layers} {layers}."
        )
    return value


def as_object(read: Reader, name: str, value: Any, key: str) -> Any:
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
