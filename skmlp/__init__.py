"""Fast, accurate multilayer perceptrons as plain scikit-learn estimators."""

from skmlp._config import __version__ as __version__
from skmlp._config import show_config
from skmlp._estimators.evolved import EvolvedClassifier, EvolvedRegressor
from skmlp._estimators.mlp import MLPClassifier, MLPRegressor
from skmlp._estimators.trainer import Trainer
from skmlp._onnx.export import to_onnx

__all__ = [
    "EvolvedClassifier",
    "EvolvedRegressor",
    "MLPClassifier",
    "MLPRegressor",
    "Trainer",
    "show_config",
    "to_onnx",
]
