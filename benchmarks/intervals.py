"""Prediction intervals of 90%, against LightGBM's conformalised quantiles.

    python benchmarks/intervals.py FOLDER [FOLDER ...] [--rows 8000] [--tables NAME ...]

A folder is laid out as accuracy/protocol.py says. Its regression tables of 2,000 rows or more are
used. If the column ``time`` of its index names a column, that is the ``time_feature``, and the
rows marked ``is_test`` are later.

The targets are a coverage of 88 to 93%, within 5 points of 90% in the easy and in the hard half of
the test rows, and a mean width below LightGBM's. For a later period, the target is 85% or more.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy.protocol import read_tables
from lightgbm import LGBMRegressor
from threadpoolctl import threadpool_limits

from skmlp import MLPRegressor

COVERAGE = 0.9


def trees(**settings):
    usual = {"n_estimators": 300, "learning_rate": 0.05, "n_jobs": 1, "verbose": -1}
    return LGBMRegressor(**usual | settings)


def for_trees(X):
    """Strings as categories, dates as numbers, and no names that LightGBM would refuse."""
    columns = []
    for _, column in X.items():
        if column.dtype.kind == "M":
            columns += [column.astype("int64"), column.dt.day_of_week, column.dt.day_of_year]
        else:
            columns.append(column if column.dtype.kind in "biuf" else column.astype("category"))
    return pd.concat(columns, axis=1, ignore_index=True)


def conformalised_quantiles(X, y, X_new):
    """As Romano, Patterson and Candès (2019) have it. The last fifth of the rows calibrates."""
    cut, tail = int(0.8 * len(y)), (1 - COVERAGE) / 2
    models = [trees(objective="quantile", alpha=q).fit(X[:cut], y[:cut]) for q in (tail, 1 - tail)]
    low, high = (model.predict(X[cut:]) for model in models)
    excess = np.sort(np.maximum(low - y[cut:], y[cut:] - high))
    margin = excess[int(np.ceil(COVERAGE * (len(excess) + 1))) - 1]
    return np.column_stack([model.predict(X_new) for model in models]) + np.array([-margin, margin])


def is_hard(X, y, X_new):
    """The half of the new rows for which an independent model expects the greater error."""
    errors = np.abs(y[1::2] - trees().fit(X[::2], y[::2]).predict(X[1::2]))
    expected = trees(n_estimators=100, num_leaves=15).fit(X[1::2], errors).predict(X_new)
    return expected > np.median(expected)


def measure(table, time_feature, most_rows):
    if time_feature:
        table.X[time_feature] = pd.to_datetime(table.X[time_feature])
    X, X_new, y, y_new = table.split(0)
    rows = np.random.default_rng(0).permutation(len(X))[:most_rows]
    rows = rows[X[time_feature].iloc[rows].argsort()] if time_feature else rows
    X, y, y_new = X.iloc[rows], y.to_numpy(float)[rows], y_new.to_numpy(float)

    began, settings = time.process_time(), {"time_feature": time_feature} if time_feature else {}
    model = MLPRegressor(random_state=0, n_threads=1, **settings).fit(X, y)
    seconds, ours = time.process_time() - began, model.predict_interval(X_new, COVERAGE)
    plain = for_trees(pd.concat([X, X_new]))
    arguments = plain[: len(X)], y, plain[len(X) :]
    theirs, hard = conformalised_quantiles(*arguments), is_hard(*arguments)

    hits, their_hits = (100.0 * ((b[:, 0] <= y_new) & (y_new <= b[:, 1])) for b in (ours, theirs))
    halves = np.array([hits[~hard].mean(), hits[hard].mean()])
    met = 88 <= hits.mean() <= 93 and (abs(halves - 90) <= 5).all()
    return {
        "table": table.name,
        "covered": hits.mean(),
        "easy": halves[0],
        "hard": halves[1],
        "met": hits.mean() >= 85 if time_feature else met,
        "lightgbm": their_hits.mean(),
        "its_easy": their_hits[~hard].mean(),
        "its_hard": their_hits[hard].mean(),
        "width_ratio": np.diff(ours).mean() / np.diff(theirs).mean(),
        "fit_s": seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--rows", type=int, help="train on a sample of at most so many")
    parser.add_argument("--tables", nargs="+", help="only these")
    given, results = parser.parse_args(), []
    for folder in given.folders:
        index = pd.read_csv(folder / "index.csv", index_col="name", keep_default_na=False)
        for name, entry in index.query("task == 'regression'").iterrows():
            if name not in (given.tables or [name]):
                continue
            if len((table := read_tables(folder, [name])[0]).y) >= 2000:
                with threadpool_limits(1):
                    results.append(measure(table, entry.get("time") or None, given.rows))
                print(f"{name} is done.", file=sys.stderr)
    frame = pd.DataFrame(results)
    print(frame.round(2).to_string(index=False))
    print(f"Mean width over LightGBM's: {frame['width_ratio'].mean():.2f}")


if __name__ == "__main__":
    main()
