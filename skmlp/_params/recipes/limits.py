"""Recipe 2: keeping a generous ``max_iter`` or another ``validation_fraction`` from backfiring."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from skmlp._params.profile import DataProfile
from skmlp._params.recipes.first import Params, can_validate
from skmlp.schedules import Cosine

_USUAL_FRACTION, _MOST_FOLDS = 0.1, 20

Rule = Callable[[Params, DataProfile], dict[str, Any]]


def is_share_of_a_fold(fraction: float, n_folds: int) -> bool:
    """Whether each of that many folds holds about this share of the rows."""
    return abs(n_folds * fraction - 1) <= 0.15


def within_limits(rule: Rule, fixed: Params, profile: DataProfile) -> dict[str, Any]:
    """The rule's values, fitted to the user's limits on rows and epochs."""
    if fixed["preset"] == "classic" or profile.incremental:
        return rule(fixed, profile)
    members = _members(rule, fixed, profile)
    fixed = {**fixed, **members}
    values = rule(fixed, profile) | members
    if "max_iter" in fixed:
        values |= _as_closely_watched(rule, fixed, profile, values)
    return values


def _members(rule: Rule, fixed: Params, profile: DataProfile) -> dict[str, Any]:
    """As many as there are folds of the share that the user wants held out."""
    fraction = fixed["validation_fraction"]
    if fraction == _USUAL_FRACTION or "n_members" in fixed:
        return {}
    usual = rule({**fixed, "validation_fraction": _USUAL_FRACTION}, profile)["n_members"]
    splits = fixed.get("early_stopping", can_validate(fixed, profile))
    if (
        usual == 1
        or not splits
        or profile.has_validation_set
        or fixed["validation_split"] is not None
    ):
        return {"n_members": usual}
    n_folds = round(1 / max(fraction, 1e-9))
    fits = is_share_of_a_fold(fraction, n_folds) and n_folds <= min(_MOST_FOLDS, profile.n_units)
    return {"n_members": n_folds if fits else 1}


def _as_closely_watched(
    rule: Rule, fixed: Params, profile: DataProfile, values: Params
) -> dict[str, Any]:
    """A long run begins as the usual one does, since its best epoch may come just as early."""
    usual = rule({name: value for name, value in fixed.items() if name != "max_iter"}, profile)
    if fixed["max_iter"] <= usual["max_iter"]:
        return {}
    changes = {"validation_interval": usual["validation_interval"]}
    # Under a time limit the schedule follows the clock, and the run may be short after all.
    if isinstance(schedule := values["learning_rate"], Cosine) and fixed["max_time"] is None:
        warmup = schedule.warmup * usual["max_iter"] / fixed["max_iter"]
        changes["learning_rate"] = replace(schedule, warmup=warmup)
    return changes
