"""skmlp's settings: the defaults and the documented alternatives."""

from typing import Any

from protocol import ModelFactory, Table

from skmlp import MLPClassifier, MLPRegressor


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
