"""Give a class defined in a private file its public address."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def public(module: str) -> Callable[[T], T]:
    """Name the module that pickles record, so that private files can move between releases."""

    def place(definition: T) -> T:
        definition.__module__ = module
        return definition

    return place
