"""Time and peak memory of a fit as rows of ids or of reviews grow.

    python benchmarks/work/scaling.py ids 100000 1000000 10000000
    python benchmarks/work/scaling.py reviews 10000 100000 1000000

Each size is generated and fitted in a process of its own, with one member on one thread.
"""

import argparse
import multiprocessing
import resource
import time

import numpy as np
import pandas as pd

from skmlp import MLPRegressor

N_TEST = 10_000


def ids(n_rows: int, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """Users and items with 100 rows each, and so 100,000 levels at ten million rows."""
    n_levels = n_rows // 100
    codes = rng.integers(n_levels, size=(2, n_rows))
    y = rng.normal(0, 0.5, n_rows)
    for _ in range(2):
        y += rng.normal(size=n_levels)[codes[0]] * rng.normal(0, 0.5, n_levels)[codes[1]]
    y += rng.normal(0, 0.5, n_levels)[codes].sum(axis=0)
    names = [f"id{level}" for level in range(n_levels)]
    columns = (pd.Categorical.from_codes(part, names) for part in codes)
    return pd.DataFrame(dict(zip(["user", "item"], columns, strict=True))), y


def reviews(n_rows: int, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """Fifty words each, drawn by Zipf's law from 50,000."""
    words = np.array([f"w{rank}" for rank in range(50_000)], dtype=object)
    effects, texts, y = rng.normal(0, 0.15, len(words)), [], []
    for start in range(0, n_rows, 10_000):
        ranks = (len(words) ** rng.random((min(10_000, n_rows - start), 50))).astype(int) - 1
        texts += map(" ".join, words[ranks].tolist())
        y.append(effects[ranks].sum(axis=1) + rng.normal(0, 0.5, len(ranks)))
    return pd.DataFrame({"review": pd.Series(texts, dtype=object)}), np.concatenate(y)


TABLES = {"ids": ids, "reviews": reviews}


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(kind: str, n_rows: int, epochs: int | None) -> None:
    X, y = TABLES[kind](n_rows + N_TEST, np.random.default_rng(0))
    before, start = peak_megabytes(), time.process_time()
    model = MLPRegressor(max_iter=epochs or "auto", n_members=1, n_threads=1, random_state=0).fit(
        X[:n_rows], y[:n_rows]
    )
    seconds, peak = time.process_time() - start, peak_megabytes()
    score = model.score(X[n_rows:], y[n_rows:])
    print(
        f"{n_rows:>10} {seconds:>9.1f} {model.n_iter_:>7} {before:>9.0f} {peak:>8.0f} {score:>7.3f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kind", choices=list(TABLES))
    parser.add_argument("rows", nargs="+", type=int)
    parser.add_argument("--epochs", type=int, help="default: fewer as rows grow")
    arguments = parser.parse_args()
    print("      rows   seconds  epochs MB before  peak MB      R²", flush=True)
    for n_rows in arguments.rows:
        process = multiprocessing.Process(
            target=measure, args=(arguments.kind, n_rows, arguments.epochs)
        )
        process.start()
        process.join()


if __name__ == "__main__":
    main()
