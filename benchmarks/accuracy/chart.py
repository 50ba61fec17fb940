"""The chart of loss against fit time."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

LABELS = {
    "skmlp": "skmlp, defaults",
    "skmlp_quick": "skmlp, quick",
    "skmlp_best": "skmlp, best",
    "sklearn_mlp": "scikit-learn MLP",
    "hgb": "HistGradientBoosting",
    "catboost": "CatBoost",
    "realmlp": "RealMLP (stored run)",
}
OURS, OTHERS = "#0072b2", "#555555"


def draw(summary: pd.DataFrame, reference: str, path: Path) -> None:
    """Save one labelled point per model of a summary."""
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.axhline(1, color="#cccccc", linewidth=1, zorder=0)
    ours = summary[summary.index.str.startswith("skmlp")].sort_values("fit_s")
    axes.plot(ours["fit_s"], ours["geometric_mean"], color=OURS, linewidth=1)
    for model, row in summary.iterrows():
        point = row["fit_s"], row["geometric_mean"]
        color = OURS if model in ours.index else OTHERS
        axes.plot(*point, "o", color=color)
        axes.annotate(
            LABELS.get(model, model),
            point,
            xytext=(0, -15 if model in ours.index else 8),
            textcoords="offset points",
            ha="center",
            color=color,
        )
    axes.set(
        xscale="log",
        xlabel="Processor seconds to fit all tables",
        ylabel=f"Test loss over {LABELS.get(reference, reference)}'s\n(geometric mean)",
    )
    axes.set_title("Lower and further left is better", loc="left", fontsize=10)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.margins(x=0.2, y=0.12)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130)
