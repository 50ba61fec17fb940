"""Private objects as plain state, and back: the form in which models and checkpoints are saved.

Plain state holds no private path, its dicts have string keys, and its dates are integers. Objects
that this module does not know, such as public classes and the user's own, pass through.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

#: Raised whenever a saved field changes its meaning, together with a migration from the old one.
FORMAT_VERSION = 1

_TAG = "__skmlp__"
_CLASSES: dict[str, type] = {}
_TAGS: dict[type, str] = {}

T = TypeVar("T", bound=type)


def saved_as(tag: str) -> Callable[[T], T]:
    """Save a dataclass by its fields. The tag and the field names are part of the format."""

    def register(kind: T) -> T:
        _CLASSES[tag], _TAGS[kind] = kind, tag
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


def to_plain(value: Any) -> Any:
    """The plain form of a value. Containers are rebuilt; arrays are shared."""
    kind = type(value)
    if kind is list or kind is tuple:
        return kind(map(to_plain, value))
    if kind is dict:
        if all(type(key) is str for key in value) and _TAG not in value:
            return {key: to_plain(item) for key, item in value.items()}
        return {_TAG: "pairs", "items": [[to_plain(k), to_plain(v)] for k, v in value.items()]}
    if kind in _TAGS:
        fields = {f.name: to_plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
        return {_TAG: _TAGS[kind], **fields}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "mM":
        return {_TAG: "dates", "dtype": value.dtype.str, "ticks": np.asarray(value).view(np.int64)}
    if isinstance(value, np.ndarray) and value.dtype == object and any(map(_is_stamp, value.flat)):
        return {_TAG: "objects", "items": to_plain(value.tolist())}
    if _is_stamp(value):
        utc = to_plain(value.to_datetime64())
        return {_TAG: "timestamp", "utc": utc, "zone": value.tz and str(value.tz)}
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
    tag = fields.pop(_TAG, None)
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
    if tag not in _CLASSES:
        raise ValueError(f"This saved state is damaged: it holds an unknown part, {tag!r}.")
    try:
        return _CLASSES[tag](**fields)
    except TypeError as error:
        raise ValueError(f"This saved state is damaged: {error}.") from None
