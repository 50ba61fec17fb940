"""The rules of recipe 2 for tables with text, tags, ids or a time column."""

import math
from typing import Any

from skmlp._params.profile import DataProfile
from skmlp._params.recipes.first import Params

#: From so many tokens a row, the text is most of what a table says.
_LONG_TEXT = 64


def after_data(fixed: Params, profile: DataProfile, values: Params) -> dict[str, Any]:
    """Changes to the ``values`` that a table of numbers would get."""
    changes: dict[str, Any] = {"token_dropout": _token_dropout(profile)}
    if fixed["preset"] == "classic":
        return changes
    if fixed["time_feature"] is not None and not profile.has_validation_set:
        changes["refit"] = True
    if has_long_text(profile) and "max_iter" not in fixed and not profile.incremental:
        # Words are learned in some ten epochs, and by heart after that.
        n_epochs = max(12, round(400 * values["batch_size"] / profile.n_rows))
        if n_epochs < values["max_iter"]:
            changes |= {"max_iter": n_epochs, "validation_interval": 1, "n_iter_no_change": 6}
    return changes


def varied(changes: dict[str, Any], place: int, profile: DataProfile) -> dict[str, Any]:
    """Some candidates do without tokens, which may be mere noise, unless text is long.

    Most do if there are only ids, whose target means say much the same.
    """
    without = place % 2 if _bag_length(profile) else place % 4 != 3
    if profile.fields and without and not has_long_text(profile):
        return changes | {"token_dropout": 1.0}
    return changes


def has_long_text(profile: DataProfile) -> bool:
    """Whether a network without tokens would miss most of what the rows say."""
    return _bag_length(profile) >= _LONG_TEXT


def _bag_length(profile: DataProfile) -> float:
    if all(field.kind == "id" for field in profile.fields):
        return 0.0
    return profile.sample.X.tokens.nnz / len(profile.sample.X)


def _token_dropout(profile: DataProfile) -> float:
    """A long text says the same in several ways. A short one has no word to spare."""
    share = min(math.log2(max(_bag_length(profile) / 16, 1)) / 2.5, 1)
    return round(share * (0.5 if profile.task == "regression" else 0.2), 2)
