"""The full-batch solvers against the default one on noisy tables, with nothing else set.

    python benchmarks/second_order_tables.py FOLDER airfoil magic [--rows 2000]

FOLDER is laid out as for ``accuracy/protocol.py``. Each cell is the test RMSE or log loss, and the
processor seconds of the fit on one thread.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

from accuracy.protocol import evaluate, read_tables

from skmlp import MLPClassifier, MLPRegressor

SOLVERS = ("auto", "lm", "lbfgs")


def make_model(solver, table, seed):
    kind = MLPRegressor if table.is_regression else MLPClassifier
    return kind(solver=solver, random_state=seed, n_threads=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="+")
    parser.add_argument("--rows", type=int, default=2000, help="the most rows to take of a table")
    args = parser.parse_args()
    print(" " * 16 + "".join(f"{solver:>20}" for solver in SOLVERS))
    for whole in read_tables(args.folder, args.tables):
        X = whole.X.sample(min(args.rows, len(whole.X)), random_state=0)
        table = replace(whole, X=X, y=whole.y[X.index])
        results = (evaluate(partial(make_model, solver), table, seed=0) for solver in SOLVERS)
        cells = (f"{result['loss']:12.4g} {result['fit_s']:5.1f} s" for result in results)
        print(f"{table.name:16}" + "".join(cells), flush=True)


if __name__ == "__main__":
    main()
