"""Fit skmlp and three peers on tables with text, ids, groups and time.

    python benchmarks/work/compare.py FOLDER [--stored SCORES.csv] [--tables loans] [--models skmlp]

collect.py writes the folder. skmlp is told only the groups and the time column. Every fit is
appended to ``--results`` and not repeated, so delete that file after changing skmlp.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from peers import PEERS
from sklearn.metrics import log_loss, root_mean_squared_error
from threadpoolctl import threadpool_limits

from skmlp import MLPClassifier, MLPRegressor

COLUMNS = ["name", "model", "fit_s", "loss"]


def evaluate(model_name: str, table: pd.DataFrame, about: Any) -> tuple[float, float]:
    """Processor seconds of a fit on one thread, and the test log loss or RMSE."""
    is_test, y = table["is_test"] == 1, table["target"]
    X, is_regression = table.drop(columns=["is_test", "target"]), about.task == "regression"
    if "date" in X:
        X["date"] = pd.to_datetime(X["date"])
    arguments = {}
    if model_name == "skmlp":
        model = (MLPRegressor if is_regression else MLPClassifier)(random_state=0, n_threads=1)
        if pd.notna(about.time):
            model.set_params(time_feature=about.time)
        if pd.notna(about.group):
            arguments["groups"] = X.loc[~is_test, about.group]
    else:
        model = PEERS[model_name](X[~is_test], is_regression)
    with threadpool_limits(1):
        start = time.process_time()
        model.fit(X[~is_test], y[~is_test], **arguments)
        seconds = time.process_time() - start
        if is_regression:
            return seconds, root_mean_squared_error(y[is_test], model.predict(X[is_test]))
        return seconds, log_loss(y[is_test], model.predict_proba(X[is_test]).clip(1e-7))


def report(results: pd.DataFrame) -> None:
    losses, seconds = (
        results.pivot(index="name", columns="model", values=v) for v in COLUMNS[:1:-1]
    )
    print(losses.round(4).to_string(), end="\n\n")
    if len(peers := losses.columns.intersection(list(PEERS))):
        ratios = losses.div(losses[peers].min(axis=1), axis=0)
        summary = {
            "geometric mean": np.exp(np.log(ratios).mean()),
            "median": ratios.median(),
            "worst": ratios.max(),
            "processor seconds": seconds.sum(),
        }
        print("Loss over that of the best peer\n")
        print(pd.concat([ratios, pd.DataFrame(summary).T]).round(3).to_string())


def main() -> None:
    models = ["skmlp", *PEERS]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="holds index.csv and NAME.csv.gz")
    parser.add_argument("--tables", nargs="+", help="default: all")
    parser.add_argument("--models", nargs="+", choices=models, default=models)
    parser.add_argument("--stored", type=Path, help="scores of the peers that are not run")
    parser.add_argument("--results", type=Path, default=Path("work.csv"))
    arguments = parser.parse_args()
    index, path = pd.read_csv(arguments.folder / "index.csv", index_col="name"), arguments.results
    names = arguments.tables or list(index.index)
    if not path.exists():
        pd.DataFrame(columns=COLUMNS).to_csv(path, index=False)
    done = set(pd.read_csv(path)[COLUMNS[:2]].itertuples(index=False, name=None))
    for name in names:
        for model in (model for model in arguments.models if (name, model) not in done):
            table = pd.read_csv(arguments.folder / f"{name}.csv.gz")
            row = [name, model, *evaluate(model, table, index.loc[name])]
            pd.DataFrame([row]).to_csv(path, mode="a", header=False, index=False)
    results = pd.read_csv(path)
    if arguments.stored:
        stored = pd.read_csv(arguments.stored)[COLUMNS]
        results = pd.concat([results, stored[stored["model"].isin(list(PEERS))]])
    report(results[results["name"].isin(names)].drop_duplicates(COLUMNS[:2]))


if __name__ == "__main__":
    main()
