"""What a fitted model shows first in a notebook."""

from html import escape
from typing import Any

_MOST_NAMES = 30
_KINDS = "number", "category", "date", "text", "tags", "vector", "ignored"


def overview(model: Any) -> str:
    """How well it predicts, and what each column was taken for. Empty for an unfitted model."""
    if not model.__sklearn_is_fitted__():
        return ""
    rows, held = [], model._predictor.out_of_fold
    if held and held.metrics:
        figures = (f"{name} {_rounded(name, value)}" for name, value in held.metrics.items())
        rows.append(("held out", " · ".join(figures)))
    kinds = getattr(model, "feature_kinds_", ())
    names = getattr(
        model, "feature_names_in_", vars(model).get("_column_labels", range(len(kinds)))
    )
    for kind in _KINDS:
        if own := [str(name) for name, taken in zip(names, kinds, strict=False) if taken == kind]:
            more = [f"and {len(own) - _MOST_NAMES} more"] if len(own) > _MOST_NAMES else []
            rows.append((kind, ", ".join(own[:_MOST_NAMES] + more)))
    left = 'style="text-align: left"'
    cells = (f"<tr><th {left}>{key}</th><td {left}>{escape(text)}</td></tr>" for key, text in rows)
    # MathJax would take the dollar signs of two column names for a formula.
    return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(cells)}</table>' if rows else ""


def _rounded(name: str, value: float) -> str:
    if name == "accuracy":
        return f"{value:.1%}"
    if name == "RMSE":
        return f"{value:,.0f}" if 1e3 <= value < 1e12 else f"{value:.4g}"
    return f"{value:.3f}"
