"""A damaged saved state may be refused, but must never take the process down."""

import copy
import pickle
import warnings
from contextlib import suppress
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deploy.models import fitted, train_on

pytestmark = pytest.mark.slow

MEMBERS = ("predictor", "candidates", 0, "members")
NAMES = ["mixed classifier", "options", "sparse multilabel", "evolved regressor"]
#: What Python and NumPy raise for a wrong value. A SystemError is no refusal.
REFUSALS = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, MemoryError)


def places(value, path=()):
    """The path to every part of a state, and into the state of its preprocessor."""
    yield path
    items = vars(value) if hasattr(value, "n_features_in_") else value
    if isinstance(items, dict) and not {"history", "levels"} & set(path[-1:]):
        for key, item in items.items():
            yield from places(item, (*path, key))
    elif isinstance(items, list | tuple):
        for index, item in enumerate(items[:3]):
            yield from places(item, (*path, index))


def damaged(value, path, damage):
    if not path:
        return damage(value)
    if hasattr(value, "n_features_in_"):
        vars(value).update(damaged(vars(value), path, damage))
        return value
    items = dict(value) if isinstance(value, dict) else list(value)
    items[path[0]] = damaged(items[path[0]], path[1:], damage)
    return type(value)(items)


DAMAGES = {
    "none": lambda value: None,
    "text": lambda value: "relu",
    "zero": lambda value: value * 0,
    "negative": lambda value: -1 - value,
    "one more": lambda value: value + 1,
    "huge": lambda value: value + 2**40,
    "nan": lambda value: value * np.nan,
    "flipped": lambda value: not value,
    "shorter": lambda value: value[:-1],
    "empty": lambda value: value[:0],
    "longer": lambda value: (
        np.concatenate([value, value]) if hasattr(value, "shape") else value * 2
    ),
    "reversed": lambda value: value[::-1],
    "transposed": lambda value: value.T,
    "flat": lambda value: value.ravel(),
    "bytes": lambda value: value.astype(np.int8),
    "swapped": lambda value: value.astype(value.dtype.newbyteorder()),
    "a key less": lambda value: dict(list(value.items())[:-1]),
}


@cache
def fitted_paths(name, part):
    """The paths through one part of the state, leaving out the constructor's parameters."""
    paths = (path for path in places(fitted(name)[0].__getstate__()) if part in path and path[1:])
    return [path for path in paths if path[0] in ("predictor", "preprocessors")]


def damage_somewhere(data, state, paths):
    path, damage = data.draw(st.sampled_from(paths)), data.draw(st.permutations(list(DAMAGES)))
    state = pickle.loads(pickle.dumps(state))
    for name in damage:
        try:
            return damaged(state, path, DAMAGES[name])
        except (TypeError, ValueError, AttributeError, KeyError, IndexError, OverflowError):
            pass  # This damage does not apply to that kind of value.
    raise AssertionError("None can replace any value.")


@pytest.mark.parametrize("name", NAMES)
@given(data=st.data())
@settings(max_examples=50)
def test_damage_raises_or_gives_an_answer_for_each_row(name, data):
    model, X, y = fitted(name)
    state, expected = model.__getstate__(), model.predict(X)
    parts = data.draw(st.sampled_from(["network", "members", "predictor", "preprocessors"]))
    loaded = object.__new__(type(model))
    with warnings.catch_warnings(action="ignore"):
        state = damage_somewhere(data, state, fitted_paths(name, parts))
        with suppress(*REFUSALS):
            loaded.__setstate__(state)
            assert len(loaded.predict(X)) == len(expected)
            train_on(loaded, X, y)
    # Had a kernel written out of bounds, the sound model would be the first to show it.
    assert not (model.predict(X) != expected).sum()


@pytest.mark.parametrize(
    ("path", "damage", "message"),
    [
        (("format_version",), "none", "damaged"),
        ((*MEMBERS, 0, "__skmlp__"), "text", "damaged"),
        ((*MEMBERS, 0, "network"), "a key less", "damaged"),
        ((*MEMBERS, 0, "coefs", 1), "transposed", r"coefs_\[1\] must have shape"),
        ((*MEMBERS, 1, "intercepts"), "shorter", "intercepts_ must hold 3"),
        ((*MEMBERS, 0, "network", "stages", 0, "columns"), "huge", "column"),
    ],
)
def test_errors_name_the_damage(path, damage, message):
    model, X, _ = fitted("options")
    state = damaged(copy.deepcopy(model.__getstate__()), path, DAMAGES[damage])
    loaded = object.__new__(type(model))
    with pytest.raises(ValueError, match=message):
        loaded.__setstate__(state)
        loaded.predict(X)
