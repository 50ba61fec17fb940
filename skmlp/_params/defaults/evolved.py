"""What ``"auto"`` stands for in an evolutionary search."""

import math

from skmlp._params import validators
from skmlp._params.declare import Params
from skmlp._params.defaults import classic, solvers, validation
from skmlp._params.profile import DataProfile
from skmlp.regularizers import Penalty

#: By default a graph at the size limit must have a loss this much lower than an empty one's.
_FULL_SIZE_PENALTY = 0.02
_RATES = {"sgd": 0.02, "adadelta": 1.0, "adagrad": 0.1, "padam": 0.1, "rprop": 0.01}


def after_data(fixed: Params, profile: DataProfile) -> Params:
    """The values that follow from the data."""
    usual, n_rows, n_outputs = solvers.usual({}, profile), profile.n_rows, profile.n_outputs
    solver = fixed.get("solver") or validators.solver("solver", usual)
    # A tenth of the weights of one hidden layer of 100 units, as far as the rows support them.
    limit = 10 * n_outputs + min(10 * (profile.n_inputs + 1), max(n_rows, 100), 1000)
    limit = fixed.get("max_weights", limit)
    n_nodes = fixed.get("preheat_nodes", 0 if fixed.get("preheat_edges") == 0 else None)
    if n_nodes is None:
        n_nodes = max(0, min((limit - 2 * n_outputs) // 16, 32))
    n_edges = max(0, limit // 2 - n_nodes - n_outputs) if n_nodes else 0
    rate = solver.default_rate if solver._name == "custom" else _RATES.get(solver._name, 0.04)
    return {
        "solver": usual,
        **classic.momentum(solver),
        "clip_norm": None if solver._name in solvers.NORMALIZED and not profile.is_text else 1.0,
        "early_stopping": validation.is_possible(fixed, profile),
        "max_weights": limit,
        "size_penalty": _FULL_SIZE_PENALTY / limit,
        "preheat_nodes": n_nodes,
        "preheat_edges": n_edges,
        "max_iter": int(min(max(n_rows / 16, 3), 1.5 * math.sqrt(n_rows) + 3, 60)),
        "n_updates": int(min(max(n_rows / 2, 20), max(n_rows / 32, 500), 2000)),
        "batch_size": "full" if solver._full_batch else min(n_rows, 128),
        "learning_rate_init": rate,
        # Few held-out rows cannot show overfitting reliably, so a small table starts out cautious.
        "weight_decay": min(max(100 / n_rows, 0.02), 0.2) * 0.04 / max(rate, 0.04),
        "penalty": Penalty(l1=0.002 / math.sqrt(n_rows)),
        "beta_2": 0.99,
        "generated_features": None,
    }
