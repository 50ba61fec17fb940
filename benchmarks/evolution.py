"""Evolved networks against scikit-learn's default MLP, and against random graphs.

    python benchmarks/evolution.py DATA_FOLDER [--seeds 3] [--tables NAME ...]

The folder is laid out as for benchmarks/accuracy, whose protocol this follows. Its tables of fewer
than 12,000 rows are used; without a folder, only Friedman's problem is run. Every fit takes one
thread, and times are processor seconds.
"""

import argparse
import sys
import time
import warnings
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ShuffleSplit, StratifiedShuffleSplit

from skmlp import EvolvedClassifier, EvolvedRegressor

sys.path.insert(0, str(Path(__file__).parent / "accuracy"))
from peers import sklearn_mlp
from protocol import Table, evaluate, read_tables


class RandomGraphs:
    """Random graphs with an evolved model's numbers of nodes and edges, for as long as it took.

    Each round is a short search without mutations: a new population of random graphs is trained,
    selected and polished as the evolved ones were. The round with the best held-out loss is kept.
    """

    def __init__(self, evolved, seconds: float, split) -> None:
        self.evolved, self.seconds, self.split = evolved, seconds, split

    def fit(self, X, y):
        graph, params = self.evolved.graph_, self.evolved.resolved_params_
        settings = params | {
            "preheat_nodes": int((graph["kinds"] == "hidden").sum()),
            "preheat_edges": len(graph["weights"]),
            "max_weights": 3 * self.evolved.n_weights_,  # Nothing grows, and nothing is to be cut.
            "mutation_rate": 0,
            "max_iter": max(4, params["max_iter"] // 6),
            "validation_split": self.split,
        }
        del settings["validation_fraction"]
        started, rounds = time.process_time(), []
        for number in count():
            settings |= {"preheat_depth": (4, 3, 5)[number % 3], "random_state": number}
            rounds.append(type(self.evolved)(**settings).fit(X, y))
            if time.process_time() - started >= self.seconds:
                break
        self.best = max(rounds, key=lambda model: model.best_validation_score_)
        return self

    def __getattr__(self, name: str):
        return getattr(self.best, name)


def compare(table: Table, seed: int) -> dict:
    """Test losses and sizes on one split."""
    peer = sklearn_mlp(table, seed)
    evolved = (EvolvedRegressor if table.is_regression else EvolvedClassifier)(random_state=seed)
    theirs, ours = (evaluate(lambda *_, m=model: m, table, seed) for model in (peer, evolved))
    splitter = ShuffleSplit if table.is_regression else StratifiedShuffleSplit
    split = splitter(1, test_size=evolved.validation_fraction, random_state=seed)
    random = evaluate(lambda *_: RandomGraphs(evolved, ours["fit_s"], split), table, seed)
    mlp = getattr(peer[-1], "regressor_", peer[-1])
    mlp_weights = sum(array.size for array in mlp.coefs_ + mlp.intercepts_)
    return {
        "table": table.name,
        "loss / MLP's": ours["loss"] / theirs["loss"],
        "loss / random's": ours["loss"] / random["loss"],
        "weights": evolved.n_weights_,
        "weights / MLP's": evolved.n_weights_ / mlp_weights,
        "seconds": ours["fit_s"],
        "random's seconds": random["fit_s"],
        "MLP's seconds": theirs["fit_s"],
    }


def friedman(n_rows: int, seed: int) -> dict:
    """Friedman's first problem: five inputs that matter, ten that do not, and noise of 0.5."""
    X, y = make_friedman1(n_rows + 10_000, 15, noise=0.5, random_state=seed)
    started = time.process_time()
    model = EvolvedRegressor(random_state=seed, n_threads=1).fit(X[:n_rows], y[:n_rows])
    return {
        "rows": n_rows,
        "seconds": time.process_time() - started,
        "R2": model.score(X[n_rows:], y[n_rows:]),
        "weights": model.n_weights_,
        "useless inputs read": model.support_[5:].sum(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    seeds = range(arguments.seeds)

    if not arguments.tables:
        fits = pd.DataFrame([friedman(n_rows, seed) for n_rows in (200, 2000) for seed in seeds])
        print(fits.groupby("rows").mean().round(3).to_string(), flush=True)
    if arguments.data:
        results = []
        for table in read_tables(arguments.data, arguments.tables):
            for seed in seeds if len(table.y) < 12_000 else ():
                results.append(compare(table, seed))
                print(results[-1], file=sys.stderr)
        logarithms = np.log(pd.DataFrame(results).set_index("table"))
        by_table = logarithms.groupby("table", sort=False).mean()
        by_table.loc["geometric mean"] = by_table.mean()
        print(np.exp(by_table).round(3).to_string())


if __name__ == "__main__":
    main()
