"""The two estimators with ``preset="classic"`` as their default.

A script that uses ``sklearn.neural_network`` needs to change only its import.
"""

from dataclasses import dataclass

from skmlp._estimators import mlp
from skmlp._params.declare import like
from skmlp._params.fields import MLPParameters

__all__ = ["MLPClassifier", "MLPRegressor"]


def _classic(docstring: str | None) -> str:
    return (docstring or "").replace('default="tabular"', 'default="classic"')


@dataclass(eq=False, repr=False, kw_only=True)
class MLPClassifier(mlp.MLPClassifier):
    __doc__ = _classic(mlp.MLPClassifier.__doc__)

    preset: str = like(MLPParameters, "preset", default="classic")


@dataclass(eq=False, repr=False, kw_only=True)
class MLPRegressor(mlp.MLPRegressor):
    __doc__ = _classic(mlp.MLPRegressor.__doc__)

    preset: str = like(MLPParameters, "preset", default="classic")
