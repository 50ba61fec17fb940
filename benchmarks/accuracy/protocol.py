"""The protocol: how a table is read, split, fitted and scored.

A data folder holds ``index.csv`` (columns ``name`` and ``task``) and one
``NAME.csv.gz`` per table, whose last column is ``target``.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

PROBABILITY_FLOOR = 1e-7


@dataclass(frozen=True)
class Table:
    """One data set, as ``read_csv`` gives it."""

    name: str
    task: str
    X: pd.DataFrame
    y: pd.Series

    @property
    def is_regression(self) -> bool:
        return self.task == "regression"

    def split(self, seed: int) -> list[Any]:
        """Hold out a quarter of the rows, stratified for classification."""
        stratify = None if self.is_regression else self.y
        return train_test_split(
            self.X, self.y, test_size=0.25, random_state=seed, stratify=stratify
        )


ModelFactory = Callable[[Table, int], Any]


def read_tables(folder: Path, names: list[str] | None = None) -> list[Table]:
    """Read the tables of a data folder: all of them, or the named ones."""
    tasks = pd.read_csv(folder / "index.csv", index_col="name")["task"]
    tables = []
    for name in names or tasks.index:
        X = pd.read_csv(folder / f"{name}.csv.gz")
        y = X.pop("target")
        tables.append(Table(name, tasks[name], X, y))
    return tables


def evaluate(make_model: ModelFactory, table: Table, seed: int) -> dict[str, float]:
    """Fit on one thread; give processor seconds, and test log loss or RMSE.

    ``seed`` seeds both the split and the model.
    """
    X_train, X_test, y_train, y_test = table.split(seed)
    model = make_model(table, seed)
    with threadpool_limits(1):
        start = time.process_time()
        model.fit(X_train, y_train)
        fit_s = time.process_time() - start
        if table.is_regression:
            residuals = model.predict(X_test) - y_test.to_numpy()
            return {"fit_s": fit_s, "loss": float(np.sqrt(np.mean(residuals**2)))}
        probabilities = model.predict_proba(X_test)
    truth = pd.Index(model.classes_).get_indexer(y_test)
    of_truth = probabilities[np.arange(len(truth)), truth]
    return {
        "fit_s": fit_s,
        "loss": float(-np.log(np.maximum(of_truth, PROBABILITY_FLOOR)).mean()),
        "error": float(np.mean(probabilities.argmax(axis=1) != truth)),
    }
