"""The two estimators with ``preset="classic"`` as their default.

A script that uses ``sklearn.neural_network`` needs to change only its import.
"""

from dataclasses import dataclass

from skmlp._estimators import mlp

__all__ = ["MLPClassifier", "MLPRegressor"]


def _classic(docstring: str | None) -> str:
    return (
        (docstring or "")
        .replace('default="tabular"', 'default="classic"')
        .replace(
            'By default it takes a raw table and chooses its own recipe. With ``preset="classic"`` it is',
            'With ``preset="tabular"`` it takes a raw table and chooses its own recipe. By default it is',
        )
    )


@dataclass(eq=False, repr=False, kw_only=True)
class MLPClassifier(mlp.MLPClassifier):
    __doc__ = _classic(mlp.MLPClassifier.__doc__)

    preset: str = "classic"


@dataclass(eq=False, repr=False, kw_only=True)
class MLPRegressor(mlp.MLPRegressor):
    __doc__ = _classic(mlp.MLPRegressor.__doc__)

    preset: str = "classic"
