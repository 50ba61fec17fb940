"""The tabular preset's solver, and the learning rate that suits it."""

import math

from skmlp._params.declare import Params
from skmlp._params.profile import DataProfile
from skmlp.optimizers import Adagrad, GroupRates, Optimizer

#: The solvers whose steps do not depend on the gradient's size. The others need it clipped.
NORMALIZED = ("adam", "adamw", "muon", "adabelief", "rmsprop", "adamax", "adagrad")

#: Each solver's learning rate for classification and for regression.
_RATES = {
    **dict.fromkeys(("adam", "adamw", "adabelief", "rmsprop"), (0.04, 0.1)),
    "muon": (0.02, 0.05),
    "adamax": (0.06, 0.2),
    "adagrad": (0.09, 0.15),
    "sgd": (0.03, 0.15),
    "padam": (0.04, 0.3),
    "adadelta": (1.0, 3.0),
}
#: What ``GroupRates(fan_in=True)`` does to the learning rate of a layer of 64 inputs.
_USUAL_DIVISOR = 8
_MOST_SLOWNESS = 4
_ADAGRAD_RATE = 0.1
#: Of Adagrad's first steps, on the gradient of one row: for classification, and for regression.
_RATES_PER_ROW = 0.14, 0.025


def usual(fixed: Params, profile: DataProfile) -> str:
    """Adam would give a word seen twice as large a step as a common one, and so learn its noise.

    But a learning rate that comes without a solver is meant for Adam, as in scikit-learn.
    """
    return "sgd" if profile.is_text and "learning_rate_init" not in fixed else "adamw"


def has_plain_rate(fixed: Params) -> bool:
    """Whether the user's learning rate is to be that of every layer, as in scikit-learn."""
    return "learning_rate_init" in fixed and "group_rates" not in fixed


def with_plain_rate(rates: GroupRates, own_rate: float, fixed: Params) -> GroupRates:
    """Factors of 1 for the layers. Parts that scikit-learn lacks keep the pace of ``own_rate``."""
    ratio = min(own_rate / fixed["learning_rate_init"], 1000)  # A rate near 0 still stops all.
    others = ("input_scales", "slopes", "embedding", "frequencies")
    factors = {name: float(f"{getattr(rates, name) * ratio:.3g}") for name in others}
    return GroupRates(fan_in=False, intercepts=1.0, **factors)


def own_rate(values: Params, fixed: Params) -> float:
    """The automatic learning rate among ``values``, on the scale of one that the user gives."""
    is_divided = "group_rates" not in fixed and values.get("group_rates")
    return values["learning_rate_init"] / (_USUAL_DIVISOR if is_divided else 1)


def slowness(values: Params, fixed: Params) -> float:
    """How many times the usual epochs a learning rate of the user's gets."""
    if "learning_rate_init" not in fixed:
        return 1
    return min(max(own_rate(values, fixed) / fixed["learning_rate_init"], 1), _MOST_SLOWNESS)


def for_dense_rows(solver: Optimizer, fixed: Params, profile: DataProfile) -> Params:
    """The size of the steps."""
    regression, normalized = profile.task == "regression", solver._name in NORMALIZED
    rate = _RATES.get(solver._name, (solver.default_rate,) * 2)[regression]
    if normalized and not getattr(fixed.get("group_rates", GroupRates()), "fan_in", False):
        rate /= _USUAL_DIVISOR
    if profile.incremental:
        rate /= 4  # It is held constant, and not the peak of a schedule.
    if solver._name == "rmsprop":  # It takes each noisy gradient whole, where Adam averages.
        rate *= (0.2 if regression else 0.5) * _without_momentum(fixed)
    return {
        "learning_rate_init": rate,
        "group_rates": GroupRates(output=0.25, embedding=0.3) if normalized else None,
        "clip_norm": None if normalized else 1.0,
        "beta_2": 0.95,
    }


def for_words(solver: Optimizer, fixed: Params, profile: DataProfile, batch_size: int) -> Params:
    """Unless the user asks for another, a damped Adagrad, whose update visits only a batch's words.

    A rare word moves as under SGD. Common ones damp their own steps, so nothing is clipped.
    """
    X, regression = profile.sample.X, profile.task == "regression"
    squared_length = max(1.0, float(X.multiply(X).sum()) / X.shape[0])  # TF-IDF's is 1.
    if not {"solver", "learning_rate_init", "momentum", "nesterovs_momentum"} & fixed.keys():
        first_rate = batch_size * _RATES_PER_ROW[regression]
        damped = Adagrad(float(f"{squared_length * (_ADAGRAD_RATE / first_rate) ** 2:.2g}"))
        return {"solver": damped, "learning_rate_init": _ADAGRAD_RATE, "clip_norm": None}
    rate = 10 * solver.default_rate if solver._name in NORMALIZED else solver.default_rate
    if solver._name == "sgd":
        rate = (0.1 if regression else 1.0) / math.sqrt(squared_length)
    rate = float(f"{rate:.2g}")
    if solver._name == "rmsprop":
        rate *= _without_momentum(fixed)
    return {"learning_rate_init": rate, "clip_norm": 1.0}


def _without_momentum(fixed: Params) -> float:
    """RMSProp's momentum adds steps up, where Adam's takes their mean."""
    return max(1 - fixed.get("momentum", 0.0), 0.01)
