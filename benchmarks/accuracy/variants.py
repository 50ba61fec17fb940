"""skmlp's settings: the defaults, the documented alternatives, and single candidates."""

from dataclasses import replace
from typing import Any
from unittest.mock import patch
from warnings import catch_warnings, simplefilter

from protocol import ModelFactory, Table
from sklearn.exceptions import ConvergenceWarning

from skmlp import MLPClassifier, MLPRegressor
from skmlp._params.recipes import MLP_RECIPES, portfolio
from skmlp._params.recipes.styles import Style


def skmlp(**params: Any) -> ModelFactory:
    def make(table: Table, seed: int) -> Any:
        estimator = MLPRegressor if table.is_regression else MLPClassifier
        return estimator(random_state=seed, **params)

    return make


SETTINGS = {
    "skmlp": skmlp(),
    "skmlp_one_setting": skmlp(candidates=None),
    "skmlp_quick": skmlp(n_members=1),
    "skmlp_best": skmlp(preset="best"),
}

#: For `study`. Add a style here to try it.
CANDIDATES = {
    "first": None,
    "deep": portfolio.DEEP,
    "deep_without_generated": replace(portfolio.DEEP, generated=()),
    "deep_without_quantiles": replace(portfolio.DEEP, quantiles=False),
    "shallow": portfolio.SHALLOW,
    "wavy": portfolio.WAVY,
    "muon": portfolio.MUON,
    "wide": portfolio.WIDE,
}


def skmlp_of_style(table: Table, style: Style | None, n_folds: int) -> Any:
    """An estimator whose only candidate is that style."""
    make = skmlp(n_members=n_folds)
    if style is None:
        return make(table, 0)
    # A style is relative to the first candidate, so a fit with no time shows what it comes to.
    found = []

    def propose(first: Any, facts: Any, seed: int) -> portfolio.Portfolio:
        found.append(style.changes(first, facts))
        return portfolio.Portfolio([])

    X, _, y, _ = table.split(0)
    with patch.dict(MLP_RECIPES, {2: MLP_RECIPES[2]._replace(propose=propose)}), catch_warnings():
        simplefilter("ignore", ConvergenceWarning)
        skmlp(max_time=1e-6)(table, 0).fit(X, y)
    return make(table, 0).set_params(candidates=found)
