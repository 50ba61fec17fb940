"""The protocol: how a table is read, split, fitted and scored.

A data folder holds ``index.csv`` (columns ``name`` and ``task``) and one
``NAME.csv.gz`` per table, whose last column is ``target``. A column ``is_test``, if there is
one, fixes the split.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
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
    is_test: pd.Series | None = None

    @property
    def is_regression(self) -> bool:
        return self.task == "regression"

    def split(self, seed: int) -> list[Any]:
        """Hold out a quarter of the rows, stratified for classification, unless they are marked."""
        if (test := self.is_test) is not None:
            return [self.X[~test], self.X[test], self.y[~test], self.y[test]]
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
        X = pd.read_csv(folder / f"{name}.csv.gz", low_memory=False)
        y, is_test = X.pop("target"), X.pop("is_test").astype(bool) if "is_test" in X else None
        tables.append(Table(name, tasks[name], X, y, is_test))
    return tables


def answers(model: Any, table: Table, X: pd.DataFrame) -> np.ndarray:
    """Values, or probabilities with the classes in sorted order."""
    if table.is_regression:
        return model.predict(X)
    return model.predict_proba(X)[:, np.argsort(model.classes_)]


def scores(table: Table, y: pd.Series, predicted: np.ndarray) -> dict[str, float]:
    """``loss`` is the log loss or RMSE. So is ``error``, but for two classes it is 1 − ROC AUC."""
    if table.is_regression:
        loss = float(np.sqrt(np.mean((predicted - y.to_numpy()) ** 2)))
        return {"loss": loss, "error": loss}
    truth = np.searchsorted(np.unique(table.y), y)
    of_truth = predicted[np.arange(len(truth)), truth]
    loss = float(-np.log(np.maximum(of_truth, PROBABILITY_FLOOR)).mean())
    error = 1 - roc_auc_score(truth, predicted[:, 1]) if table.task == "binary" else loss
    return {"loss": loss, "error": error}


def evaluate(make_model: ModelFactory, table: Table, seed: int) -> dict[str, float]:
    """Fit on one thread; give processor seconds, the number of weights, and the test scores.

    ``seed`` seeds both the split and the model.
    """
    X_train, X_test, y_train, y_test = table.split(seed)
    model = make_model(table, seed)
    with threadpool_limits(1):
        start = time.process_time()
        model.fit(X_train, y_train)
        fitted = time.process_time()
        predicted = answers(model, table, X_test)
        costs = {"fit_s": fitted - start, "predict_s": time.process_time() - fitted}
    matrices = (matrix for member in getattr(model, "members_", ()) for matrix in member.coefs_)
    return costs | {"weights": sum(m.size for m in matrices)} | scores(table, y_test, predicted)
