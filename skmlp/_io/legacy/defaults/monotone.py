"""What ``"auto"`` stands for under ``monotonic_cst``."""

from collections.abc import Mapping

from skmlp._network.monotone import RISING
from skmlp._params.declare import Params


def is_constrained(fixed: Params) -> bool:
    """Whether some column has a direction."""
    given = fixed.get("monotonic_cst") or ()
    return any(given.values() if isinstance(given, Mapping) else given)


def suited(values: Params) -> Params:
    """The same values, with the nearest that can be monotone in place of those that cannot."""
    if values.get("activation", "relu") not in RISING:
        values = values | {"activation": "softplus"}
    if values.get("learn_slopes"):  # z + a·(f(z) − z) cancels far out, and its rounding wiggles.
        values = values | {"learn_slopes": False}
    if getattr(solver := values.get("solver"), "_name", solver) == "lm":
        values = values | {"solver": "lbfgs"}
    return values
