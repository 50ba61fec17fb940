"""Private objects as plain state, and back: the form in which models and checkpoints are saved.

Plain state holds no private path, its dicts have string keys, and its dates are integers. Objects
that this module does not know, such as public classes and the user's own, pass through.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

#: Raised whenever a saved field changes its meaning, together with a migration from the old one.
FORMAT_VERSION = 3

TAG = "__skmlp__"
_READERS: dict[str, Callable[..., Any]] = {}
_SCHEMA: dict[Any, tuple[str, Sequence[str]]] = {}
#: By the kind of state and its version, what turns it into the next version's.
MIGRATIONS: dict[tuple[str, int], Callable[[dict[str, Any]], dict[str, Any]]] = {}

T = TypeVar("T", bound=type)


def saved_as(tag: str, fields: Sequence[str] | None = None) -> Callable[[T], T]:
    """Save a class by these fields, or a dataclass by all. They and the tag are the format."""

    def register(kind: T) -> T:
        names = [field.name for field in dataclasses.fields(kind)] if fields is None else fields
        _READERS[tag], _SCHEMA[kind] = kind, (tag, names)
        return kind

    return register


def check_version(version: Any, what: str) -> None:
    """Refuse a state that this release cannot read."""
    if not isinstance(version, int) or version < 1:
        raise ValueError(f"This {what} is damaged: its format version is {version!r}.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This {what} was saved in format version {version} by a newer skmlp; this one reads "
            f"versions up to {FORMAT_VERSION}. Upgrade skmlp to open it."
        )


def upgraded(kind: str, state: dict[str, Any], version: Any, what: str = "") -> dict[str, Any]:
    """A plain state of any released version, as today's."""
    check_version(version, what or kind)
    for step in range(version, FORMAT_VERSION):
        if (kind, step) in MIGRATIONS:
            state = MIGRATIONS[kind, step](state)
    return state


def to_plain(value: Any) -> Any:
    """The plain form of a value. Containers are rebuilt; arrays are shared."""
    kind = type(value)
    if kind is list or kind is tuple:
        return kind(map(to_plain, value))
    if kind is dict:
        if all(type(key) is str for key in value) and TAG not in value:
            return {key: to_plain(item) for key, item in value.items()}
        return {TAG: "pairs", "items": [[to_plain(k), to_plain(v)] for k, v in value.items()]}
    if kind in _SCHEMA:
        tag, names = _SCHEMA[kind]
        return {TAG: tag, **{name: to_plain(getattr(value, name)) for name in names}}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "mM":
        return {TAG: "dates", "dtype": value.dtype.str, "ticks": np.asarray(value).view(np.int64)}
    if isinstance(value, np.ndarray) and value.dtype == object and any(map(_is_stamp, value.flat)):
        return {TAG: "objects", "items": to_plain(value.tolist())}
    if kind.__name__ in ("Index", "Series") and kind.__module__.startswith("pandas"):
        # They select columns, and skops cannot load them.
        parts = [value.tolist(), *([value.index] if kind.__name__ == "Series" else [])]
        return {TAG: "pandas", "kind": kind.__name__, "parts": to_plain(parts), "name": value.name}
    if _is_stamp(value):
        utc = to_plain(value.to_datetime64())
        return {TAG: "timestamp", "utc": utc, "zone": value.tz and str(value.tz)}
    return value


def _is_stamp(value: Any) -> bool:
    """skops cannot load pandas' Timestamp. One in a dateutil zone has no name to be saved by."""
    return (
        type(value).__name__ == "Timestamp"
        and type(value).__module__.startswith("pandas")
        and not type(value.tz).__module__.startswith("dateutil")
    )


def from_plain(value: Any) -> Any:
    """The inverse of `to_plain`."""
    kind = type(value)
    if kind is list or kind is tuple:
        return kind(map(from_plain, value))
    if kind is not dict:
        return value
    fields = {key: from_plain(item) for key, item in value.items()}
    tag = fields.pop(TAG, None)
    if tag is None:
        return fields
    if tag == "pairs":
        return dict(fields["items"])
    if tag == "dates":
        return np.asarray(fields["ticks"]).view(fields["dtype"])[()]
    if tag == "objects":
        return np.array(fields["items"], dtype=object)
    if tag == "timestamp":
        import pandas as pd

        return pd.Timestamp(fields["utc"], tz="UTC").tz_convert(fields["zone"])
    if tag == "pandas":
        import pandas as pd

        kind = pd.Series if fields["kind"] == "Series" else pd.Index
        return kind(*fields["parts"], name=fields["name"])
    if tag not in _READERS:
        raise ValueError(f"This saved state is damaged: it holds an unknown part, {tag!r}.")
    try:
        return _READERS[tag](**fields)
    except TypeError as error:
        raise ValueError(f"This saved state is damaged: {error}.") from None
