"""Ranges in which a random search finds good settings."""

from scipy.stats import loguniform, uniform
from sklearn.base import BaseEstimator

from skmlp._base.checks import is_word
from skmlp._base.public import public
from skmlp._estimators.mlp import BaseMLP
from skmlp._params import validators as read
from skmlp._params.declare import Params
from skmlp._params.defaults.solvers import NORMALIZED
from skmlp._params.defaults.styles import GENERATED
from skmlp._params.fields import PER_LAYER
from skmlp.losses import QuantileMean
from skmlp.preprocessing import Embedding

_OF_HIDDEN_LAYERS = ("activation", "dropout", "linear_path")


@public("skmlp")
def search_space(estimator: BaseEstimator) -> Params:
    """Return the values of an MLP's parameters that are worth searching.

    Parameters
    ----------
    estimator : MLPClassifier, MLPRegressor, or an estimator that holds one
        Such as a Pipeline. Parameters that you have set are left out of the search, and so are
        those that its solver cannot use.

    Returns
    -------
    space : dict
        Lists and SciPy distributions, for ``RandomizedSearchCV`` and ``ParameterSampler``. The keys
        are those that ``estimator.set_params`` takes, with the prefix of the MLP inside.

    Examples
    --------
    >>> from sklearn.model_selection import ParameterSampler
    >>> from sklearn.pipeline import make_pipeline
    >>> from skmlp import MLPClassifier, search_space
    >>> "mlpclassifier__dropout" in search_space(make_pipeline(MLPClassifier()))
    True

    As ``candidates``, the draws are compared within one fit, and the good ones form an ensemble:

    >>> model = MLPClassifier()
    >>> model = model.set_params(candidates=ParameterSampler(search_space(model), 20))
    """
    found: Params = {"": estimator}
    if hasattr(estimator, "get_params") and not isinstance(estimator, type):
        found |= {f"{name}__": value for name, value in estimator.get_params(deep=True).items()}
    inside = {prefix: value for prefix, value in found.items() if isinstance(value, BaseMLP)}
    if not inside:
        raise ValueError(
            "search_space needs skmlp's MLPClassifier or MLPRegressor, or an estimator that holds "
            f"one, not {estimator!r}."
        )
    return {
        prefix + name: values
        for prefix, mlp in inside.items()
        for name, values in _open_space(mlp).items()
    }


def _open_space(mlp: BaseMLP) -> Params:
    given = {k: v for k, v in mlp.get_params(deep=False).items() if not is_word(v, "auto")}
    solver = read.solver("solver", given.get("solver", "adamw"))
    if not solver._first_order:
        space = {
            "hidden_layer_sizes": [(8,), (16,), (32,), (16, 16)],
            "alpha": loguniform(1e-4, 10),
        }
    elif mlp.preset == "classic":
        space = _classic()
    else:
        space = _tabular(given)
    if solver._first_order:
        rate = 1e-3 if solver._name in NORMALIZED else solver.default_rate
        space["learning_rate_init"] = loguniform(4 * rate, 25 * rate)
    if given.get("group_rates"):  # They put the learning rate on another scale.
        space.pop("learning_rate_init", None)
    if "beta_2" not in solver._reads:
        space.pop("beta_2", None)
    if solver._full_batch:
        space = {name: values for name, values in space.items() if "dropout" not in name}
    if solver._name == "muon":  # It acts only between hidden layers.
        space["hidden_layer_sizes"] = [s for s in space["hidden_layer_sizes"] if len(s) > 1]
    if any(isinstance(given.get(name), list | tuple) for name in PER_LAYER):
        del space["hidden_layer_sizes"]
    if not read.sizes("hidden_layer_sizes", given.get("hidden_layer_sizes", 1)):
        space = {name: values for name, values in space.items() if name not in _OF_HIDDEN_LAYERS}
    if given.get("loss") == "squared_error":
        del given["loss"]
    return {name: values for name, values in space.items() if name not in given}


def _classic() -> Params:
    return {
        "hidden_layer_sizes": [(64,), (128,), (256,), (64, 64), (128, 128), (128, 64, 32)],
        "activation": ["relu", "silu", "tanh"],
        "alpha": loguniform(1e-5, 10),
        "dropout": uniform(0, 0.3),
    }


def _tabular(given: Params) -> Params:
    space: Params = {
        "hidden_layer_sizes": [(64,), (128,), (32, 32), (64, 64), (64, 64, 64)],
        "weight_init": ["data", "lecun"],
        "linear_path": [True],
        "beta_2": [0.99],
        "dropout": loguniform(0.01, 0.4),
        "input_dropout": loguniform(0.005, 0.2),
        "weight_decay": loguniform(0.1, 3),
        "embedding": [
            None,
            Embedding(n_frequencies=0, n_bins=16, n_outputs=2),
            Embedding(n_frequencies=8, frequency_scale=0.3, n_bins=8, n_outputs=2),
            Embedding(n_frequencies=8, frequency_scale=0.2, n_bins=24, n_outputs=3),
            Embedding(n_frequencies=8, frequency_scale=2.0, n_bins=8, n_outputs=2),
        ],
    }
    if "preprocessor" not in given:
        searched = [*GENERATED["a"], *GENERATED["x"]]
        space["generated_features"] = [None, ["components"], searched, [*searched, "ranks"]]
    if given.get("loss") == "squared_error":
        space["loss"] = ["squared_error", QuantileMean()]
    return space
