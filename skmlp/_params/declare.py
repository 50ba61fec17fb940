"""How a parameter is declared: once, with its default, its reader and its documentation.

The dataclass that lists the parameters is the estimator's base, and so writes its ``__init__``.
With `Frozen` mixed in, the same class is the type of the settings of a fit.
"""

from collections.abc import Mapping
from dataclasses import FrozenInstanceError, field, fields
from functools import cache
from inspect import cleandoc
from textwrap import indent
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, TypeAlias, TypeVar, overload

from skmlp._params.readers import Reader

Auto: TypeAlias = Literal["auto"]
Given = TypeVar("Given")
Read = TypeVar("Read")


class Frozen:
    """The values in force: checked, with no ``"auto"`` left, and in the form of their readers."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        vars(self).update(values)

    def __setattr__(self, name: str, value: Any) -> None:
        raise FrozenInstanceError(f"cannot assign to the setting {name!r}")


if TYPE_CHECKING:

    class As(Generic[Given, Read]):
        """A parameter's two types: as a user gives it, and as `Frozen` settings hold it."""

        @overload
        def __get__(self, instance: Frozen, owner: Any) -> Read: ...  # type: ignore[overload-overlap]
        @overload
        def __get__(self, instance: object, owner: Any) -> Given: ...
        def __get__(self, instance: object, owner: Any) -> Any: ...
        def __set__(self, instance: object, value: Given) -> None: ...

else:

    class As:
        def __class_getitem__(cls, types: tuple[Any, Any]) -> Any:
            return types[0]  # Signatures show what a user may give.


class Declaration(NamedTuple):
    """``text`` is the type as the docstring puts it, and then the lines of the description."""

    default: Any
    read: Reader
    text: str


def parameter(default: Any, read: Reader, text: str) -> Any:
    """A dataclass field that is a parameter."""
    return field(default=default, metadata={"declaration": Declaration(default, read, text)})


def like(other: type, name: str, **changes: Any) -> Any:
    """A parameter as another class declares it, but for some fields of its `Declaration`."""
    return parameter(*declarations(other)[name]._replace(**changes))


@cache
def declarations(kind: type) -> dict[str, Declaration]:
    """The parameters of a class, by name."""
    return {f.name: f.metadata["declaration"] for f in fields(kind) if "declaration" in f.metadata}


def documentation(kind: type) -> str:
    """The entries of the "Parameters" section of its docstring."""
    entries = []
    for name, (default, _, text) in declarations(kind).items():
        form, _, description = text.partition("\n")
        shown = f'"{default}"' if isinstance(default, str) else default
        entries.append(f"{name} : {form}, default={shown}\n{indent(cleandoc(description), '    ')}")
    return "\n".join(entries)
