"""Recipe 2: what has changed in the tabular preset since recipe 1."""

from typing import Any

from skmlp._params.facts import Facts
from skmlp._params.recipes import first
from skmlp._params.recipes.first import Params


def after_data(fixed: Params, facts: Facts) -> dict[str, Any]:
    """As `Recipe.after_data`."""
    values = first.after_data(fixed, facts)
    if fixed["preset"] != "classic" and getattr(fixed.get("solver"), "_name", None) == "rmsprop":
        values["learning_rate_init"] *= _rmsprop_share(fixed, facts)
    return values


def _rmsprop_share(fixed: Params, facts: Facts) -> float:
    """Of Adam's rate. Adam averages the gradients' noise away, but RMSProp takes each one whole.

    Its momentum adds steps up, where Adam's takes their mean.
    """
    share = 1.0 if facts.is_text else 0.2 if facts.task == "regression" else 0.5
    return share * max(1 - fixed.get("momentum", 0.0), 0.01)
