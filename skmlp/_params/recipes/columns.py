"""The rules of recipe 2 for tables with text, tags, ids or a time column."""

import math
from typing import Any

from skmlp._params.facts import Facts
from skmlp._params.recipes.first import Params


def after_data(fixed: Params, facts: Facts, values: Params) -> dict[str, Any]:
    """Changes to the ``values`` that a table of numbers would get."""
    changes: dict[str, Any] = {"token_dropout": _token_dropout(facts)}
    if fixed["preset"] == "classic":
        return changes
    if fixed["time_feature"] is not None and not facts.has_validation_set:
        changes["refit"] = True
    return changes


def _token_dropout(facts: Facts) -> float:
    """A long text says the same in several ways. A short one has no word to spare."""
    if all(field.kind == "id" for field in facts.fields):
        return 0.0
    length = facts.sample.X.tokens.nnz / len(facts.sample.X)
    share = min(max(math.log2(max(length, 1) / 16) / 2.5, 0), 1)
    return round(share * (0.5 if facts.task == "regression" else 0.2), 2)
