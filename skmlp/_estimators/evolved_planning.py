"""From an evolved estimator's parameters to the plan of its search."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from skmlp._base.checks import (
    check_choice,
    check_integer,
    check_real,
    invalid,
    is_sequence,
    is_word,
)
from skmlp._base.memory import require_memory
from skmlp._base.typing import NDArray
from skmlp._engine.settings import LossSettings
from skmlp._estimators import auto, options
from skmlp._estimators.auto import Facts
from skmlp._estimators.planning import make_plan
from skmlp._evolution.individual import Mutations
from skmlp._evolution.search import Search, SearchSolver
from skmlp._network.activations import ACTIVATIONS
from skmlp._training.plan import Plan
from skmlp.regularizers import Penalty

Params = Mapping[str, Any]

#: By default a graph at the size limit must have a loss this much lower than an empty one's.
_FULL_SIZE_PENALTY = 0.02
_RATES = {"sgd": 0.02, "adadelta": 1.0, "adagrad": 0.1, "padam": 0.1, "rprop": 0.01}


def _odds(name: str, value: Any) -> Mutations:
    if not (is_sequence(value) and len(value) == 4):
        raise invalid(name, value, "four numbers: " + ", ".join(Mutations._fields))
    odds = [check_real(f"{name}[{i}]", number, high=1, ends="[]") for i, number in enumerate(value)]
    if abs(sum(odds) - 1) > 1e-3:
        raise invalid(name, value, "four numbers that add up to 1")
    return Mutations(*odds)


_count = partial(check_integer, low=0)

#: The checks of the parameters that the MLPs lack, or read more widely.
_READERS: dict[str, Callable[[str, Any], Any]] = {
    "activation": partial(check_choice, choices=ACTIVATIONS),
    "engine": partial(check_choice, choices=("auto", "native", "numpy")),
    "mutation_odds": _odds,
    "mutation_rate": partial(check_real, high=1, ends="[]"),
    "preheat_depth": partial(check_integer, low=2),
    **dict.fromkeys(("population_size", "n_survivors", "max_weights", "n_updates"), check_integer),
    **dict.fromkeys(("preheat_nodes", "preheat_edges", "polish"), _count),
    **dict.fromkeys(("size_penalty", "weight_decay"), check_real),
}


def check_parameters(given: Params, defaults: Params) -> None:
    """Refuse what a search cannot use, before any data is read."""
    for name, read in _READERS.items():
        if not (is_word(given[name], "auto") and is_word(defaults[name], "auto")):
            read(name, given[name])
    if (
        not is_word(given["solver"], "auto")
        and not options.read("solver", given["solver"])._first_order
    ):
        raise invalid("solver", given["solver"], "a solver that follows a learning rate")
    if is_word(given["learning_rate"], "adaptive") or is_word(given["learning_rate"], "invscaling"):
        raise invalid("learning_rate", given["learning_rate"], "'cosine', 'constant' or a Schedule")
    if given["n_survivors"] >= given["population_size"]:
        raise invalid("n_survivors", given["n_survivors"], "less than population_size")


def automatic_values(fixed: Params, params: Params, facts: Facts) -> dict[str, Any]:
    """What ``"auto"`` stands for in a search. ``fixed`` holds the user's own values."""
    solver, n_rows, n_outputs = params["solver"], facts.n_rows, facts.n_outputs
    # A tenth of the weights of one hidden layer of 100 units, as far as the rows support them.
    limit = 10 * n_outputs + min(10 * (facts.n_inputs + 1), max(n_rows, 100), 1000)
    limit = fixed.get("max_weights", limit)
    n_nodes = fixed.get("preheat_nodes", 0 if fixed.get("preheat_edges") == 0 else None)
    if n_nodes is None:
        n_nodes = max(0, min((limit - 2 * n_outputs) // 16, 32))
    n_edges = max(0, limit // 2 - n_nodes - n_outputs) if n_nodes else 0
    rate = solver.default_rate if solver._name == "custom" else _RATES.get(solver._name, 0.04)
    return {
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
    }


def search_plan(
    params: Params, own: Params, facts: Facts, baseline: NDArray, loss: LossSettings, scale: float
) -> Plan:
    """The plan. ``own`` holds the estimator's parameters, and ``params`` also the MLPs' others."""
    search = Search(
        n_inputs=facts.n_inputs,
        baseline=baseline,
        activation=own["activation"],
        n_hidden=int(own["preheat_nodes"]),
        n_edges=int(own["preheat_edges"]),
        depth=int(own["preheat_depth"]),
        population_size=int(own["population_size"]),
        n_survivors=int(own["n_survivors"]),
        mutation_rate=float(own["mutation_rate"]),
        odds=_odds("mutation_odds", own["mutation_odds"]),
        max_weights=int(own["max_weights"]),
        size_penalty=float(own["size_penalty"]),
        n_updates=int(own["n_updates"]),
        polish=int(own["polish"]),
        refit=bool(own["refit"] and own["polish"] and not facts.has_validation_set),
    )
    if own["refit"] and not search.refit:
        message = "refit=True has no effect with polish=0, or when X_val is given."
        warnings.warn(message, UserWarning, stacklevel=6)
    _check_sizes(search)
    # The classic preset switches off everything that only a layered network has.
    plain = auto.after_data({**params, "preset": "classic"}, facts) | {"hidden_layer_sizes": ()}
    plain |= {"calibration": params["calibration"], "tol": 1e-12}
    params = {**params, **{name: options.read(name, value) for name, value in plain.items()}, **own}
    return replace(make_plan(params, facts, search, loss, scale), solver=SearchSolver, refit=False)


def _check_sizes(search: Search) -> None:
    if search.n_hidden and search.depth == 2:
        raise ValueError("preheat_depth=2 leaves no layer for hidden nodes; set preheat_nodes=0.")
    if search.most_weights > search.max_weights:
        raise ValueError(
            f"max_weights={search.max_weights} is too small: with {len(search.baseline)} outputs, "
            f"preheat_nodes={search.n_hidden} and preheat_edges={search.n_edges}, the first graphs "
            f"need up to {search.most_weights} weights."
        )
    require_memory(
        32 * search.population_size * search.most_weights
        + 32 * search.n_updates * max(search.polish, 1)
        + 32 * (search.n_hidden + len(search.baseline)) ** 2,
        "This search",
        "Use a smaller population_size, n_updates, polish, preheat_nodes or preheat_edges.",
    )
