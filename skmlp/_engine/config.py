"""A report of how this installation computes."""

from importlib.metadata import version

from skmlp._base.public import public
from skmlp._engine import native
from skmlp._engine.precision import has_bfloat16
from skmlp._engine.threads import thread_limit

__version__ = "0.3.0"


@public("skmlp")
def show_config() -> None:
    """Print which engine, vector width and thread count this installation uses."""
    profile = {"skmlp": __version__}
    if native.AVAILABLE:
        profile["engine"] = "native"
        profile["vectors"] = f"{native.instruction_set()}, {native.vector_bits()} bits"
        profile["bfloat16"] = "yes" if has_bfloat16() else "no"
    else:
        profile["engine"] = "numpy (the compiled core was not found)"
    profile["threads"] = str(thread_limit(None))
    profile |= {name: version(name) for name in ("scikit-learn", "numpy", "scipy")}
    for name, value in profile.items():
        print(f"{name + ':':14}{value}")
