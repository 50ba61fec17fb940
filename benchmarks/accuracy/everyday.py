"""Fit skmlp on the everyday tables, and divide its loss by that of the best of three peers.

    python benchmarks/accuracy/everyday.py FOLDER [--peers SCORES.csv] [--part set-aside]

``collect_everyday.py`` writes the folder. The peers are CatBoost, a random forest and a linear
model. They are fitted too, unless ``--peers`` names a file with their ``name``, ``model`` and
``loss``. Leave the set-aside tables alone until a change is final.
Fits are appended to ``--results`` and not repeated, so delete that file after changing skmlp.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from collect_everyday import catalogue
from compare import make_parser, measure
from peers import PEERS
from variants import SETTINGS

RIVALS = ["catboost", "forest", "linear"]
PARTS = ["tuning", "set-aside", "all"]


def names_of(part: str) -> list[str]:
    """The tables of one of the `PARTS`."""
    tables = catalogue()
    if part != "all":
        tables = tables[tables["set_aside"] == (part == "set-aside")]
    return tables["name"].tolist()


def main() -> None:
    parser = make_parser(__doc__, list(SETTINGS))
    parser.set_defaults(models=["skmlp"], results=Path("everyday_results.csv"))
    parser.add_argument("--peers", type=Path, help="stored scores of the peers")
    parser.add_argument("--part", choices=PARTS, default="tuning")
    arguments = parser.parse_args()
    arguments.tables = arguments.tables or names_of(arguments.part)
    ours = arguments.models
    if not arguments.peers:
        arguments.models = ours + RIVALS
    results = measure(SETTINGS | PEERS, arguments)
    if arguments.peers:
        stored = pd.read_csv(arguments.peers)
        results = pd.concat([results, stored[stored["name"].isin(arguments.tables)]])

    losses = results.pivot_table("loss", "name", "model")
    ratios = losses[ours + RIVALS].div(losses[RIVALS].min(axis=1), axis=0)
    summary = {
        "geometric_mean": np.exp(np.log(ratios).mean()),
        "median": ratios.median(),
        "above_1.05": (ratios > 1.05).sum(),
        "worst": ratios.max(),
        "beats_catboost": ratios.lt(ratios["catboost"], axis=0).sum(),
        "fit_s": results.pivot_table("fit_s", "name", "model").sum(),
    }
    print(f"Loss over that of the best peer, on {len(ratios)} tables\n")
    print(ratios.round(3).to_string(), end="\n\n")
    print(pd.DataFrame(summary).round(3).to_string())


if __name__ == "__main__":
    main()
