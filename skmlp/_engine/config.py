"""A report of how this installation computes."""

from importlib.metadata import version

from skmlp._base.public import public
from skmlp._engine import native
from skmlp._engine.precision import has_bfloat16
from skmlp._engine.threads import thread_limit

__version__ = "0.2.0"


@public("skmlp")
def show_config() -> None:
    """Print which engine, vector width and thread count this installation uses."""
    facts = {"skmlp": __version__}
    if native.AVAILABLE:
        facts["engine"] = "native"
        facts["vectors"] = f"{native.instruction_set()}, {native.vector_bits()} bits"
        facts["bfloat16"] = "yes" if has_bfloat16() else "no"
    else:
        facts["engine"] = "numpy (the compiled core was not found)"
    facts["threads"] = str(thread_limit(None))
    facts |= {name: version(name) for name in ("scikit-learn", "numpy", "scipy")}
    for name, value in facts.items():
        print(f"{name + ':':14}{value}")
