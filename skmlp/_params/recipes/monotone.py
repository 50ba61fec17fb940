"""What ``"auto"`` stands for under ``monotonic_cst``."""

from collections.abc import Mapping
from typing import Any

from skmlp._network.monotone import RISING
from skmlp._params.recipes.first import Params
from skmlp._params.recipes.portfolio import Portfolio


def is_constrained(fixed: Params) -> bool:
    """Whether some column has a direction."""
    given = fixed.get("monotonic_cst") or ()
    return any(given.values() if isinstance(given, Mapping) else given)


def suited(values: dict[str, Any]) -> dict[str, Any]:
    """The same values, with the nearest that can be monotone in place of those that cannot."""
    if values.get("activation", "relu") not in RISING:
        values = values | {"activation": "softplus"}
    if values.get("learn_slopes"):  # z + a·(f(z) − z) cancels far out, and its rounding wiggles.
        values = values | {"learn_slopes": False}
    if getattr(solver := values.get("solver"), "_name", solver) == "lm":
        values = values | {"solver": "lbfgs"}
    return values


def portfolio(found: Portfolio, first: Params) -> Portfolio:
    """The same for each of the recipe's candidates."""
    if not is_constrained(first):
        return found
    more = found.more and map(suited, found.more)
    return found._replace(candidates=[*map(suited, found.candidates)], more=more)
