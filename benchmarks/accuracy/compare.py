"""Fit models on every table of a data folder, and summarise them against CatBoost.

    python benchmarks/accuracy/compare.py FOLDER [--stored dev_peers.csv] [--seeds 0 1 2]

Every fit is appended to ``--results`` and not repeated, so a run can be resumed or extended.
Delete that file after changing skmlp.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from peers import PEERS
from protocol import ModelFactory, evaluate, read_tables
from variants import SETTINGS

COLUMNS = ["name", "model", "seed", "fit_s", "predict_s", "weights", "loss", "error"]


def make_parser(description: str, models: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("folder", type=Path, help="holds index.csv and NAME.csv.gz")
    parser.add_argument("--tables", nargs="+", help="default: all")
    parser.add_argument("--models", nargs="+", choices=models, default=models)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--results", type=Path, default=Path("accuracy.csv"))
    return parser


def measure(models: dict[str, ModelFactory], arguments: argparse.Namespace) -> pd.DataFrame:
    """The results that the arguments ask for, fitting those not yet in the file."""
    path, tables = arguments.results, read_tables(arguments.folder, arguments.tables)
    if not path.exists():
        pd.DataFrame(columns=COLUMNS).to_csv(path, index=False)
    done = set(pd.read_csv(path)[COLUMNS[:3]].itertuples(index=False, name=None))
    for table in tables:
        for seed in arguments.seeds:
            for model in arguments.models:
                if (table.name, model, seed) not in done:
                    row = {"name": table.name, "model": model, "seed": seed}
                    row |= evaluate(models[model], table, seed)
                    frame = pd.DataFrame([row], columns=COLUMNS)
                    frame.to_csv(path, mode="a", header=False, index=False)
    results = pd.read_csv(path)
    return results[
        results["name"].isin([table.name for table in tables])
        & results["model"].isin(arguments.models)
        & results["seed"].isin(arguments.seeds)
    ]


def loss_ratios(results: pd.DataFrame, reference: str) -> pd.DataFrame:
    """Tables by models: loss over the reference's, as a geometric mean over the seeds."""
    logs = np.log(results.pivot(index=["name", "seed"], columns="model", values="loss"))
    return np.exp(logs.sub(logs[reference], axis=0).groupby("name").mean())


def summarize(results: pd.DataFrame, reference: str) -> pd.DataFrame:
    """One row per model. The seconds are those of one fit on each table."""
    ratios = loss_ratios(results, reference)
    seconds = results.groupby(["model", "name"])["fit_s"].mean().groupby("model").sum()
    summary = {
        "geometric_mean": np.exp(np.log(ratios).mean()),
        "median": ratios.median(),
        "worst": ratios.max(),
        "won": (ratios < 1).sum(),
        "fit_s": seconds,
    }
    return pd.DataFrame(summary).sort_values("geometric_mean")


def report(results: pd.DataFrame, reference: str) -> None:
    print(f"Loss over that of {reference}\n")
    print(loss_ratios(results, reference).round(3).to_string(), end="\n\n")
    print(summarize(results, reference).round(3).to_string())


def main() -> None:
    models = SETTINGS | PEERS
    parser = make_parser(__doc__, list(models))
    parser.add_argument("--stored", type=Path, help="scores at seed 0 of peers that are not run")
    parser.add_argument("--reference", default="catboost")
    arguments = parser.parse_args()
    results = measure(models, arguments)
    if arguments.stored:
        stored = pd.read_csv(arguments.stored).assign(seed=0)
        wanted = stored["name"].isin(results["name"]) & ~stored["model"].isin(results["model"])
        results = pd.concat(
            [results, stored.loc[wanted, ["name", "model", "seed", "fit_s", "loss"]]]
        )
    report(results, arguments.reference)


if __name__ == "__main__":
    main()
