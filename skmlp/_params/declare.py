"""How a parameter is declared: once, with its default, its reader and its documentation.

The dataclass that lists the parameters is the estimator's base, and so writes its ``__init__``.
With `Frozen` mixed in, the same class is the type of the settings of a fit.
"""

from collections.abc import Mapping, Sequence
from dataclasses import FrozenInstanceError, field, fields
from functools import cache
from inspect import cleandoc
from textwrap import indent
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, TypeAlias, TypeVar, overload

from skmlp._params.validators import Reader

Auto: TypeAlias = Literal["auto"]
#: Parameters by name.
Params: TypeAlias = dict[str, Any]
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
    """``text`` is the type as the docstring puts it, and then the lines of the description.

    ``opens`` is the title of the group that it begins in the docstring.
    """

    default: Any
    read: Reader
    text: str
    opens: str = ""


def parameter(default: Any, read: Reader, text: str, opens: str = "") -> Any:
    """A dataclass field that is a parameter."""
    declaration = Declaration(default, read, text, opens)
    return field(default=default, metadata={"declaration": declaration})


def like(other: type, name: str, **changes: Any) -> Any:
    """A parameter as another class declares it, but for some fields of its `Declaration`."""
    return parameter(*declarations(other)[name]._replace(**changes))


@cache
def declarations(kind: type) -> dict[str, Declaration]:
    """The parameters of a class, by name."""
    return {f.name: f.metadata["declaration"] for f in fields(kind) if "declaration" in f.metadata}


def groups(kind: type, first: Sequence[str]) -> dict[str, list[str]]:
    """The names of its parameters by group, with those of ``first`` that it has taken ahead."""
    declared = declarations(kind)
    names = [name for name in first if name in declared]
    grouped = {"Most people need only": names}
    for name, declaration in declared.items():
        names = grouped.setdefault(declaration.opens, []) if declaration.opens else names
        if name not in first:
            names.append(name)
    return {title: names for title, names in grouped.items() if names}


def documentation(kind: type, name: str) -> str:
    """An entry of the "Parameters" section of its docstring."""
    declaration = declarations(kind)[name]
    form, _, description = declaration.text.partition("\n")
    default = declaration.default
    shown = f'"{default}"' if isinstance(default, str) else default
    return f"{name} : {form}, default={shown}\n{indent(cleandoc(description), '    ')}"
