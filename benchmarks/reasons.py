"""Compare `explain` with exact Shapley values and with SHAP's KernelExplainer, on one thread.

    python benchmarks/reasons.py FOLDER [--n-members 1]

FOLDER holds NAME.csv.gz, each with a column "target". Tables are cut to 3,000 rows and to their
first ten columns. The exact values and KernelExplainer have 100 training rows as their background.
"""

import argparse
import math
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import shap
from threadpoolctl import threadpool_limits

from skmlp import MLPClassifier, MLPRegressor
from skmlp._fit import assembling

TABLES = [
    "airfoil",
    "cps88_wages",
    "mammography",
    "kin8nm",
    "protein",
    "magic",
    "credit_g",
    "bike_sharing",
]
N_EXPLAINED, N_BACKGROUND, N_FOR_KERNEL = 20, 100, 2


def load(path):
    """Categories become codes, because mixing arrays of numbers is quickest for the rivals."""
    X = pd.read_csv(path).sample(frac=1, random_state=0)[:3000]
    y, X = X.pop("target").to_numpy(), X.iloc[:, :10]
    coded = np.array([dtype.kind not in "if" for dtype in X.dtypes])
    columns = [pd.factorize(X[name])[0] if c else X[name] for name, c in zip(X, coded, strict=True)]
    return np.column_stack(columns).astype(float), y, coded


def exact(answer, row, background):
    """Shapley's formula over all coalitions."""
    n = len(row)
    taken = (np.arange(2**n)[:, None] >> np.arange(n) & 1).astype(bool)
    worth = answer(np.where(taken[:, None], row, background).reshape(-1, n))
    worth, sizes = worth.reshape(2**n, -1).mean(axis=1), taken.sum(axis=1)
    weights = np.array([1 / (n * math.comb(n - 1, size)) for size in range(n)])
    without = [np.flatnonzero(~column) for column in taken.T]
    return [weights[sizes[s]] @ (worth[s + 2**j] - worth[s]) for j, s in enumerate(without)]


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def compare(X, y, coded, n_members):
    kind = MLPRegressor if y.dtype.kind in "if" else MLPClassifier
    model = kind(n_members=n_members, categorical_features=coded, n_threads=1, random_state=0)
    rows, background = X[:N_EXPLAINED], X[N_EXPLAINED:][:N_BACKGROUND]
    with mock.patch.object(assembling, "summarize", wraps=assembling.summarize) as summarize:
        _, fitting = timed(model.fit, X[N_EXPLAINED:], y[N_EXPLAINED:])
    answer = model.predict if kind is MLPRegressor else model.decision_function
    truth = np.ravel([exact(answer, row, background) for row in rows])
    ours, seconds = timed(model.explain, rows)
    kernel = shap.KernelExplainer(answer, background)
    _, theirs = timed(kernel.shap_values, rows[:N_FOR_KERNEL], silent=True)
    given = model.explain(rows, background=background)
    return {
        "columns": X.shape[1],
        "correlation": np.corrcoef(truth, ours.values.ravel())[0, 1],
        "same background": np.corrcoef(truth, given.values.ravel())[0, 1],
        "ms a row": 1000 * seconds / N_EXPLAINED,
        "times Kernel": theirs / N_FOR_KERNEL / (seconds / N_EXPLAINED),
        "% of fit": 100 * timed(assembling.summarize, *summarize.call_args.args)[1] / fitting,
        "ms importances": 1000 * timed(lambda: model.feature_importances_)[1],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--n-members", type=lambda n: n if n == "auto" else int(n), default=1)
    parser.add_argument("--tables", nargs="+", default=TABLES)
    options = parser.parse_args()
    with threadpool_limits(1):
        found = {
            name: compare(*load(options.folder / f"{name}.csv.gz"), options.n_members)
            for name in options.tables
        }
    print(pd.DataFrame(found).T.round(3).to_string())
