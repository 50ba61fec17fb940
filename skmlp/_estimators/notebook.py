"""What a fitted model shows first in a notebook."""

from html import escape
from typing import Any

_MOST_NAMES = 30
_KINDS = "number", "category", "date", "text", "tags", "vector", "ignored"


def overview(model: Any) -> str:
    """What each column was taken for, and the out-of-fold score. Empty for an unfitted model."""
    kinds, rows = getattr(model, "feature_kinds_", ()), []
    names = getattr(
        model, "feature_names_in_", vars(model).get("_column_labels", range(len(kinds)))
    )
    for kind in _KINDS:
        if own := [str(name) for name, taken in zip(names, kinds, strict=False) if taken == kind]:
            more = [f"and {len(own) - _MOST_NAMES} more"] if len(own) > _MOST_NAMES else []
            rows.append((kind, ", ".join(own[:_MOST_NAMES] + more)))
    if (score := getattr(model, "oob_score_", None)) is not None:
        scoring = model.resolved_params_["scoring"]
        unit = "minus the loss" if scoring == "loss" else scoring or "score"
        rows.append(("out-of-fold score", f"{score:.4g} ({unit})"))
    left = 'style="text-align: left"'
    cells = (f"<tr><th {left}>{key}</th><td {left}>{escape(text)}</td></tr>" for key, text in rows)
    # MathJax would take the dollar signs of two column names for a formula.
    return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(cells)}</table>' if rows else ""
