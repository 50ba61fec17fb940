"""What ``"auto"`` stands for. Recipes are numbered, and a released one never changes.

A fit that is resumed or trained further keeps the recipe that it began with.

Each rule takes ``fixed``, the parameters that are not ``"auto"`` as their readers give them, and
returns values as a user would write them. Its value for a parameter that is fixed, or that the
solver cannot use, is dropped afterwards.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from skmlp._params.profile import DataProfile
from skmlp._params.recipes import evolved, first, portfolio, second
from skmlp._params.recipes.first import Params


class Recipe(NamedTuple):
    """The values that reading the table needs, given whether it is float32; and all others."""

    before_data: Callable[[Params, bool], dict[str, Any]]
    after_data: Callable[[Params, DataProfile], dict[str, Any]]
    #: The candidates beside the first, given its settings, ``fixed``, the profile and a seed.
    propose: Callable[[Params, Params, DataProfile, int], portfolio.Portfolio] | None = None


MLP_RECIPES = {
    1: Recipe(first.before_data, first.after_data),
    2: Recipe(first.before_data, second.after_data, portfolio.propose),
}
EVOLVED_RECIPES = dict.fromkeys(MLP_RECIPES, Recipe(first.before_data, evolved.after_data))
LATEST_RECIPE = max(MLP_RECIPES)
