"""Recipe 2: what has changed in the tabular preset since recipe 1."""

from typing import Any

from skmlp._engine.precision import bfloat16_is_faster
from skmlp._params.profile import DataProfile
from skmlp._params.recipes import columns, first, monotone, portfolio, words
from skmlp._params.recipes.first import Params
from skmlp._params.recipes.limits import within_limits
from skmlp.preprocessing import TabularPreprocessor


def after_data(fixed: Params, profile: DataProfile) -> dict[str, Any]:
    """As `Recipe.after_data`."""
    values = within_limits(_values, fixed, profile)
    chosen = not {"candidates", "n_members"} & fixed.keys() and fixed["preset"] != "classic"
    validates = fixed.get("early_stopping", values["early_stopping"]) and not profile.incremental
    if chosen and validates and values["n_members"] > 1:
        values |= portfolio.as_first(fixed, profile, values)
        if fixed["preset"] == "tabular":  # At most twice the weights of one setting.
            alone = within_limits(_values, {**fixed, "candidates": None}, profile)["n_members"]
            values["max_size"] = 2 * alone / values["n_members"]
    return values


def _values(fixed: Params, profile: DataProfile) -> dict[str, Any]:
    folds = _folds_for_candidates(fixed, profile)
    values = first.after_data({**folds, **fixed}, profile) | folds
    values |= words.solver(fixed, profile, values["batch_size"])
    if fixed["preset"] != "classic" and getattr(fixed.get("solver"), "_name", None) == "rmsprop":
        values["learning_rate_init"] *= _rmsprop_share(fixed, profile)
    values |= columns.after_data(fixed, profile, values)
    if monotone.is_constrained(fixed):
        values = monotone.suited(values)
    return values | {"precision": _precision(fixed, profile)}


def _precision(fixed: Params, profile: DataProfile) -> str:
    """Eight bits are enough for centred columns, and batches are noisier than the rounding."""
    scaled = fixed["preset"] != "classic" and isinstance(fixed["preprocessor"], TabularPreprocessor)
    noisy = not ("solver" in fixed and fixed["solver"]._full_batch)
    # A small fit has little to gain, and engines that are chosen by name should agree.
    faster = profile.n_rows > 400 and fixed["engine"] == "auto" and bfloat16_is_faster()
    return "bfloat16" if scaled and noisy and faster else "full"


def _folds_for_candidates(fixed: Params, profile: DataProfile) -> dict[str, Any]:
    """Listed candidates are told apart on held-out rows, also where one setting would have none."""
    if profile.incremental or not first.can_validate(fixed, profile):
        return {}
    usual = first.after_data(fixed, profile)["n_members"]
    if "candidates" not in fixed and fixed.get("early_stopping", True):
        styled = portfolio.has_styles(fixed)
        return {"n_members": portfolio.n_folds(fixed, profile, usual)} if styled else {}
    if len(fixed.get("candidates") or ()) < 2:
        return {}
    return {"early_stopping": True, "n_members": max(usual, min(5, profile.n_units))}


def _rmsprop_share(fixed: Params, profile: DataProfile) -> float:
    """Of Adam's rate. Adam averages the gradients' noise away, but RMSProp takes each one whole.

    Its momentum adds steps up, where Adam's takes their mean.
    """
    share = 1.0 if profile.is_text else 0.2 if profile.task == "regression" else 0.5
    return share * max(1 - fixed.get("momentum", 0.0), 0.01)
