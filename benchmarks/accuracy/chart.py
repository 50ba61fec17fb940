"""The chart of error against fit time."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

OURS = {"skmlp_quick": "n_members=1", "skmlp": "skmlp", "skmlp_best": 'preset="best"'}
NAMED = {
    "CAT (default)": "CatBoost",
    "CAT (tuned + ensemble)": "CatBoost, tuned",
    "REALMLP_GPU (tuned + ensemble)": "RealMLP, tuned",
    "TA-TABPFN-3 (default)": "TabPFN-3, pretrained",
}
BLUE, DARK, LIGHT = "#0072b2", "#444444", "#c4c4c4"


def draw(standings: pd.DataFrame, n_tables: int, path: Path) -> None:
    """Save a point for each method that is within a tenth of CatBoost's median error."""
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    points = standings.loc[standings["median"] < 1.1, ["fit_s", "median"]]
    axes.plot(*points.to_numpy().T, ".", color=LIGHT)
    axes.plot(*points.reindex(OURS).dropna().to_numpy().T, color=BLUE, linewidth=1)
    for name, label in (NAMED | OURS).items():
        if name in points.index:
            point, color = tuple(points.loc[name]), BLUE if name in OURS else DARK
            axes.plot(*point, "o", color=color)
            axes.annotate(label, point, (7, 2), textcoords="offset points", color=color)
    axes.set(
        xscale="log",
        xlabel="Seconds to fit: skmlp on one thread, the others as published, often on a GPU",
        ylabel="Median test error over CatBoost's",
    )
    title = f"{n_tables} tables of TabArena. Lower and further left is better"
    axes.set_title(title, loc="left", fontsize=10)
    axes.margins(x=0.12, y=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130)
