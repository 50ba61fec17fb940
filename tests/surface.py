"""The public surface, as lines of text. `python tests/surface.py` pins it anew."""

import importlib
import inspect
from pathlib import Path

PINNED = Path(__file__).with_name("public_api.txt")
MODULES = [
    "skmlp",
    *(f"skmlp.{name}" for name in ("classic", "optimizers", "schedules", "losses", "regularizers")),
    *(f"skmlp.{name}" for name in ("callbacks", "preprocessing", "metrics", "plotting")),
    "skmlp.distributed",
]


def public_objects():
    """Each public class and function, by its full name."""
    modules = map(importlib.import_module, MODULES)
    return {f"{m.__name__}.{name}": getattr(m, name) for m in modules for name in m.__all__}


def own_members(kind):
    """The public attributes that a class gets from skmlp, and not from scikit-learn."""
    bases = [base for base in kind.__mro__ if base.__module__.startswith("skmlp")]
    fields = getattr(kind, "__dataclass_fields__", {})
    names = {name for base in bases for name in vars(base) if not name.startswith("_")}
    generated = {name for name in names if name.endswith("_request") or name == "set_callbacks"}
    return {name: getattr(kind, name) for name in sorted(names - generated - set(fields))}


def _line(name, value):
    if not callable(value):
        return name
    parameters = inspect.signature(value).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def lines():
    for name, value in public_objects().items():
        yield _line(name, value)
        if inspect.isclass(value):
            yield from (_line(f"{name}.{k}", member) for k, member in own_members(value).items())


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in lines()))
