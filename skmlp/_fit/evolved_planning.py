"""From an evolved estimator's settings to the plan of its search."""

from dataclasses import replace

from skmlp._base.checks import invalid
from skmlp._base.memory import require_memory
from skmlp._base.warn import warn
from skmlp._data.target import Target
from skmlp._evolution.search import GraphSearch, SearchSolver
from skmlp._fit.planning import plain_plan
from skmlp._params.conflicts import can_calibrate
from skmlp._params.evolved_fields import EvolvedSettings
from skmlp._params.profile import DataProfile
from skmlp._training.plan import LayerSettings, Plan
from skmlp.regularizers import Penalty


def search_plan(
    settings: EvolvedSettings, profile: DataProfile, target: Target, weight_scale: float
) -> Plan:
    """The plan. The engine sees sample weights divided by ``weight_scale``."""
    search = GraphSearch(
        n_inputs=profile.n_inputs,
        baseline=target.baseline(profile.sample),
        activation=settings.activation,
        n_hidden=settings.preheat_nodes,
        n_edges=settings.preheat_edges,
        depth=settings.preheat_depth,
        population_size=settings.population_size,
        n_survivors=settings.n_survivors,
        mutation_rate=settings.mutation_rate,
        odds=settings.mutation_odds,
        max_weights=settings.max_weights,
        size_penalty=settings.size_penalty,
        n_updates=settings.n_updates,
        polish=settings.polish,
        refit=bool(settings.refit and settings.polish and not profile.has_validation_set),
    )
    if settings.refit and not search.refit:
        warn("refit=True has no effect with polish=0, or when X_val is given.")
    _check_sizes(search)
    alpha = 0.0 if settings.solver._name == "adamw" else 1e-4  # as in the classic preset
    layers = LayerSettings(
        alpha / weight_scale, (settings.penalty or Penalty(),), (settings.weight_decay,)
    )
    calibration = can_calibrate(settings, profile)
    plan = plain_plan(settings, profile, target, search, layers)
    return replace(plan, solver=SearchSolver, tol=1e-12, calibration=calibration)


def _check_sizes(search: GraphSearch) -> None:
    if search.n_survivors >= search.population_size:
        raise invalid("n_survivors", search.n_survivors, "less than population_size")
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
        f"This search, for {len(search.baseline):,} outputs (classes or targets),",
        "Use a smaller population_size, n_updates, polish, preheat_nodes or preheat_edges.",
    )
