"""Draw the "shapes" suite from its JSON, as the chart of the documentation."""

import argparse
import json
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

COLORS = {"skmlp": "#d9600b", "JAX": "#7d8fa3", "torch": "#7d8fa3", "scikit-learn": "#7d8fa3"}


def draw(report: dict[str, Any]) -> Figure:
    """A panel for each shape, with a bar for each contender's time per update."""
    cases: dict[str, dict[str, float]] = {}
    for result in report["results"]:
        if result["suite"] == "shapes":
            if not result["learned"]:
                raise SystemExit(f"A model did not learn: {result['case']}, {result['measure']}.")
            cases.setdefault(result["case"], {})[result["measure"]] = result["value"]
    if not cases:
        raise SystemExit('The file holds no results of the suite "shapes".')

    n_rows = (len(cases) + 1) // 2
    figure = Figure(figsize=(10, 0.7 + 1.9 * n_rows), layout="constrained")
    for index, (case, values) in enumerate(cases.items(), start=1):
        ax = figure.add_subplot(n_rows, 2, index)
        times = [values[name] for name in COLORS]
        labels = [f"{time:,.0f} µs" if time >= 10 else f"{time:.1f} µs" for time in times]
        for i, peer in enumerate(list(COLORS)[1:], start=1):
            labels[i] += f"  ({values[f'speed-up over {peer}']:.1f}×)"
        ax.bar_label(ax.barh(list(COLORS), times, color=list(COLORS.values())), labels, padding=4)
        ax.set_title(", ".join(case.split(", ")[:2]), loc="left", fontsize="medium", weight="bold")
        ax.set(xlim=(0, 1.42 * max(times)), xticks=[])
        ax.invert_yaxis()
        ax.tick_params(left=False)
        ax.spines[["top", "right", "bottom"]].set_visible(False)
    hardware = report["hardware"]
    details = [hardware[key] for key in ("processor", "instruction set", "GPU") if key in hardware]
    figure.suptitle("Time of a whole fit, per update (shorter is better)")
    caption = f"{hardware['cores']} cores, {', '.join(details)}. Float32, Adam."
    figure.supxlabel(f"{caption} JAX's compilation is not counted.", fontsize="small")
    return figure


def main() -> None:
    """Read the results, and write the picture."""
    parser = argparse.ArgumentParser("python -m benchmarks.speed.chart", description=__doc__)
    parser.add_argument("results", type=Path, help="written by: shapes --json FILE")
    parser.add_argument("picture", type=Path, nargs="?", default=Path("docs/images/speed.png"))
    arguments = parser.parse_args()
    figure = draw(json.loads(arguments.results.read_text()))
    arguments.picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(arguments.picture, dpi=130)


if __name__ == "__main__":
    main()
