"""How the portfolio adapts to a learning rate, a solver or a limit that the user has given."""

from functools import partial

from skmlp._params.declare import Params
from skmlp._params.defaults import monotone, solvers
from skmlp._params.defaults.candidates import Portfolio
from skmlp._params.defaults.styles import GENERATED
from skmlp._params.profile import DataProfile
from skmlp.optimizers import LBFGS
from skmlp.preprocessing import Embedding


def adapted(found: Portfolio, first: Params, fixed: Params, profile: DataProfile) -> Portfolio:
    """``first`` holds the first candidate's settings, and ``fixed`` those that the user gave."""
    adapt = partial(_adapted, first=first, fixed=fixed, profile=profile)
    candidates = [*_for_lbfgs(first, profile), *map(adapt, found.candidates)]
    return Portfolio(candidates, found.more and map(adapt, found.more))


def _adapted(changes: Params, first: Params, fixed: Params, profile: DataProfile) -> Params:
    if "learning_rate_init" not in changes:
        return changes
    changes = dict(changes)
    if "max_iter" in fixed and "n_iter_no_change" in changes:
        changes["n_iter_no_change"] = min(changes["n_iter_no_change"], first["n_iter_no_change"])
    if "group_rates" not in changes:  # Alone, its rate would be taken for one in the user's terms.
        changes |= {"solver": first["solver"], "group_rates": first["group_rates"]}
    elif solvers.has_plain_rate(fixed):
        own_rate = solvers.for_dense_rows(first["solver"], fixed, profile)["learning_rate_init"]
        own_rate *= changes["learning_rate_init"] / first["learning_rate_init"]
        changes["group_rates"] = solvers.with_plain_rate(changes["group_rates"], own_rate, fixed)
    return changes


def _for_lbfgs(first: Params, profile: DataProfile) -> list[Params]:
    """Its first network is small and smooth, which suits a formula better than most tables."""
    if not (isinstance(first["solver"], LBFGS) and first["hidden_layer_sizes"]):
        return []
    if not 0 < len(profile.numeric) <= 512:
        return []
    changes = {
        "embedding": Embedding(n_frequencies=0, n_bins=8, n_outputs=1),
        "generated_features": [*GENERATED["a"], *GENERATED["x"]],
        "activation": "silu",
        "alpha": 1.0,
        "linear_path": True,
    }
    return [monotone.suited(changes) if monotone.is_constrained(first) else changes]
