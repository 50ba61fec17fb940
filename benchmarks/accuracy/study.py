"""Judge candidates, alone and blended, without looking at any test row.

    python benchmarks/accuracy/study.py FOLDER [--blends first,muon first,muon,wavy ...]

A table's training rows are split again. Each candidate is trained on the same folds of one part,
and predicts the other. Its out-of-fold predictions, those others and its processor time are kept
in ``--cache``, so a further blend costs nothing. Delete that folder after changing skmlp.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch
from warnings import catch_warnings, simplefilter

import numpy as np
import pandas as pd
from protocol import Table, answers, read_tables, scores
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from skmlp._params.recipes import MLP_RECIPES, portfolio
from skmlp._params.recipes.styles import Style
from threadpoolctl import threadpool_limits
from variants import skmlp

from skmlp._model.selection import choose_weights

#: Add a style here to try it.
CANDIDATES = {
    "first": None,
    "muon": portfolio.MUON,
    "muon_without_generated": replace(portfolio.MUON, generated=()),
    "muon_without_quantiles": replace(portfolio.MUON, quantiles=False),
    "adamw": replace(portfolio.MUON, muon=False),
    "shallow": portfolio.SHALLOW,
    "wavy": portfolio.WAVY,
}


def skmlp_of_style(table: Table, style: Style | None, n_folds: int) -> Any:
    """An estimator whose only candidate is that style."""
    make = skmlp(n_members=n_folds)
    if style is None:
        return make(table, 0)
    # A style is relative to the first candidate, so a fit with no time shows what it comes to.
    found = []

    def propose(first: Any, fixed: Any, facts: Any, seed: int) -> portfolio.Portfolio:
        found.append(style.changes(first, facts, portfolio.first_length(facts)))
        return portfolio.Portfolio([])

    X, _, y, _ = table.split(0)
    with patch.dict(MLP_RECIPES, {2: MLP_RECIPES[2]._replace(propose=propose)}), catch_warnings():
        simplefilter("ignore", ConvergenceWarning)
        skmlp(max_time=1e-6)(table, 0).fit(X, y)
    return make(table, 0).set_params(candidates=found)


def inner_table(table: Table, most_rows: int) -> Table:
    """The training rows, of which a third, or more of a large table, now serve as test rows."""
    X, _, y, _ = table.split(0)
    size, stratify = min(most_rows, 2 * len(y) // 3), None if table.is_regression else y
    fitted, _ = train_test_split(y.index, train_size=size, random_state=1, stratify=stratify)
    return replace(table, X=X, y=y, is_test=pd.Series(~y.index.isin(fitted), y.index))


def trained(table: Table, candidate: str, n_folds: int, cache: Path) -> dict[str, np.ndarray]:
    X, X_other, y, _ = table.split(0)
    path = cache / f"{table.name}-{len(y)}-{n_folds}-{candidate}.npz"
    if not path.exists():
        with threadpool_limits(1):
            model = skmlp_of_style(table, CANDIDATES[candidate], n_folds)
            start = time.process_time()
            model.fit(X, y)
            seconds = time.process_time() - start
            other = answers(model, table, X_other)
        held = model.oob_prediction_ if table.is_regression else model.oob_decision_function_
        np.savez(path, held=held.reshape(len(y), -1), other=other, seconds=seconds)
    return dict(np.load(path))


def blended_error(table: Table, results: list[dict[str, np.ndarray]]) -> float:
    _, _, y, y_other = table.split(0)
    link = "identity" if table.is_regression else "softmax"
    truth = y.to_numpy() if table.is_regression else np.unique(y, return_inverse=True)[1]
    weights = choose_weights([result["held"] for result in results], truth[:, None], link)
    blend = np.tensordot(weights, [result["other"] for result in results], 1)
    return scores(table, y_other, blend)["error"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="holds index.csv and NAME.csv.gz")
    parser.add_argument("--tables", nargs="+", help="default: all")
    parser.add_argument("--blends", nargs="+", default=[*CANDIDATES], help="names with commas")
    parser.add_argument("--rows", type=int, default=3000, help="the most to train on")
    parser.add_argument("--folds", type=int, default=4)
    parser.add_argument("--cache", type=Path, default=Path("study"))
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    rows = []
    for whole in read_tables(arguments.folder, arguments.tables):
        table = inner_table(whole, arguments.rows)
        for blend in dict.fromkeys(["first", *arguments.blends]):
            parts = [trained(table, c, arguments.folds, arguments.cache) for c in blend.split(",")]
            seconds = sum(float(part["seconds"]) for part in parts)
            rows.append((table.name, blend, blended_error(table, parts), seconds))
    results = pd.DataFrame(rows, columns=["name", "blend", "error", "seconds"])
    errors = results.pivot(index="name", columns="blend", values="error")
    ratios = errors.div(errors["first"], axis=0)
    seconds = results.groupby("blend")["seconds"].sum()
    summary = {
        "median": ratios.median(),
        "geometric_mean": np.exp(np.log(ratios).mean()),
        "won": (ratios < 1).sum(),
        "time": seconds / seconds["first"],
    }
    print("Error over that of the first candidate\n")
    print(ratios.round(3).to_string(), end="\n\n")
    print(pd.DataFrame(summary).sort_values("median").round(3).to_string())


if __name__ == "__main__":
    main()
