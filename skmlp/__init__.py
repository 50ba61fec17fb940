"""Fast, accurate multilayer perceptrons as plain scikit-learn estimators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from skmlp._engine.config import __version__ as __version__
from skmlp._engine.config import show_config
from skmlp._estimators.mlp import MLPClassifier, MLPRegressor

if TYPE_CHECKING:
    from skmlp._estimators.evolved import EvolvedClassifier, EvolvedRegressor
    from skmlp._estimators.search_space import search_space
    from skmlp._estimators.trainer import Trainer
    from skmlp._onnx.export import to_onnx

__all__ = [
    "EvolvedClassifier",
    "EvolvedRegressor",
    "MLPClassifier",
    "MLPRegressor",
    "Trainer",
    "search_space",
    "show_config",
    "to_onnx",
]

#: Most programs need only the MLPs, so the rest is imported on first use.
_LATER = {
    "EvolvedClassifier": "skmlp._estimators.evolved",
    "EvolvedRegressor": "skmlp._estimators.evolved",
    "Trainer": "skmlp._estimators.trainer",
    "search_space": "skmlp._estimators.search_space",
    "to_onnx": "skmlp._onnx.export",
}


def __getattr__(name: str) -> Any:
    if name not in _LATER:
        raise AttributeError(f"module 'skmlp' has no attribute {name!r}")
    return getattr(import_module(_LATER[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
