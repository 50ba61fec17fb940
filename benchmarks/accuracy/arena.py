"""Fit skmlp on tables of TabArena, and rank it among the published results.

    python benchmarks/accuracy/arena.py FOLDER [--models skmlp skmlp_best] [--tables NAME ...]

The tables mark the benchmark's first split in ``is_test``. ``FOLDER/published.csv`` has the
columns ``name``, ``method``, ``error`` and ``train_s``.
The win rate is the share of all pairs of a table and a published method that a model wins.
Fits are appended to ``--results`` and not repeated, so delete that file after changing skmlp.
"""

from pathlib import Path

import pandas as pd
from compare import make_parser, measure
from variants import SETTINGS

REFERENCE = "CAT (default)"
RIVALS = [
    REFERENCE,
    "CAT (tuned + ensemble)",
    "TABM_GPU (tuned + ensemble)",
    "REALMLP_GPU (tuned + ensemble)",
    "TA-TABPFN-3 (default)",
]


def standing(errors: pd.Series, published: pd.DataFrame) -> dict[str, float]:
    """One model's errors by table, among ``published``: tables by methods."""
    ratios = errors / published[REFERENCE]
    return {
        "win_rate": float((published.to_numpy() > errors.to_numpy()[:, None]).mean()),
        "median": ratios.median(),
        "won": (ratios < 1).sum(),
        "worst": ratios.max(),
    }


def main() -> None:
    parser = make_parser(__doc__, list(SETTINGS))
    parser.set_defaults(models=["skmlp"], results=Path("arena.csv"))
    arguments = parser.parse_args()
    results = measure(SETTINGS, arguments)
    ours = results.pivot_table("error", "name", "model")
    rows = pd.read_csv(arguments.folder / "published.csv")
    rows = rows[rows["name"].isin(ours.index)]
    # Only methods with a result for each of our tables take part.
    published = rows.pivot_table("error", "name", "method").dropna(axis=1)
    errors = published.join(ours)
    table = pd.DataFrame({name: standing(errors[name], published) for name in errors}).T
    theirs = table.loc[published.columns, "win_rate"]
    table["place"] = [1 + (theirs > rate).sum() for rate in table["win_rate"]]
    costs = results.groupby("model")[["fit_s", "predict_s", "weights"]].sum() / len(arguments.seeds)
    table = table.join(costs).fillna({"fit_s": rows.groupby("method")["train_s"].sum()})
    shown = [*ours, *errors.columns.intersection(RIVALS)]
    print(f"Error over that of {REFERENCE}\n")
    print(errors[shown].div(errors[REFERENCE], axis=0).round(3).to_string(), end="\n\n")
    print(f"{len(errors)} tables, {published.shape[1]} published methods\n")
    print(table.loc[shown].sort_values("place").round(3).to_string())


if __name__ == "__main__":
    main()
