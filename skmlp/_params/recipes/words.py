"""Recipe 2: the solver for sparse rows that are like bags of words."""

from typing import Any

from skmlp._params.profile import DataProfile
from skmlp._params.recipes.first import Params
from skmlp.optimizers import Adagrad

_RATE = 0.1
#: Of the first steps, on the gradient of one row: for classification, and for regression.
_RATES_PER_ROW = 0.14, 0.025


def solver(fixed: Params, profile: DataProfile, batch_size: int) -> dict[str, Any]:
    """A damped Adagrad, whose update visits only the batch's words, however many there are.

    A rare word moves as under SGD. Common ones damp their own steps, so nothing is clipped.
    """
    asks_for_sgd = {"momentum", "nesterovs_momentum"} & fixed.keys()
    if fixed["preset"] == "classic" or not profile.is_text or "solver" in fixed or asks_for_sgd:
        return {}
    X = profile.sample.X
    squared_length = max(1.0, float(X.multiply(X).sum()) / X.shape[0])  # TF-IDF's is 1.
    first_rate = batch_size * _RATES_PER_ROW[profile.task == "regression"]
    initial_square = float(f"{squared_length * (_RATE / first_rate) ** 2:.2g}")
    return {"solver": Adagrad(initial_square), "learning_rate_init": _RATE, "clip_norm": None}
