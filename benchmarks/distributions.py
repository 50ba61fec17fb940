"""Predictive distributions against LightGBM's quantile models and NGBoost, and prediction sets.

    python benchmarks/distributions.py FOLDER [--rows 3000] [--tables NAME ...] [--cache FILE]

A folder is laid out as accuracy/protocol.py says. Its tables of 900 rows or more are used. The loss
is the mean pinball loss at the levels 0.05, 0.15, ..., 0.95. LightGBM runs with its defaults, and
again with early stopping on a fifth of the training rows, as NGBoost does.
The coverage is that of 90% intervals, or of 90% sets for classes. The share of a fit's time is that
of the error model and the lines.
"""

import argparse
import json
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import lightgbm
import numpy as np
import pandas as pd
from accuracy.protocol import read_tables
from threadpoolctl import threadpool_limits

from skmlp import MLPClassifier, MLPRegressor
from skmlp._fit import blending

LEVELS = np.arange(0.05, 1, 0.1)
COVERAGE = 0.9


def pinball_loss(y, quantiles):
    errors = y[:, None] - quantiles
    return float(np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean())


def split(table, most_rows):
    """The training rows come shuffled."""
    X, X_new, y, y_new = table.split(0)
    rows = np.random.default_rng(0).permutation(len(X))[:most_rows]
    return X.iloc[rows], X_new, y.to_numpy()[rows], y_new.to_numpy()


def lightgbm_quantiles(X, y, X_new, stops=False):
    both = pd.concat([X, X_new])
    columns = [c if c.dtype.kind in "biuf" else c.astype("category") for _, c in both.items()]
    both, cut = pd.concat(columns, axis=1, ignore_index=True), int(0.8 * len(y))
    quantiles = []
    for level in LEVELS:
        model = lightgbm.LGBMRegressor(objective="quantile", alpha=level, n_jobs=1, verbose=-1)
        if stops:
            model.set_params(n_estimators=1000, learning_rate=0.05, early_stopping_round=30)
            model.fit(both[:cut], y[:cut], eval_set=[(both[cut : len(y)], y[cut:])])
        else:
            model.fit(both[: len(y)], y)
        quantiles.append(model.predict(both[len(y) :]))
    return np.sort(quantiles, axis=0).T


def ngboost_quantiles(X, y, X_new):
    from ngboost import NGBRegressor
    from sklearn.compose import ColumnTransformer, make_column_selector
    from sklearn.impute import SimpleImputer
    from sklearn.preprocessing import OneHotEncoder

    levels = OneHotEncoder(handle_unknown="ignore", max_categories=30, sparse_output=False)
    encoder = ColumnTransformer(
        [("levels", levels, make_column_selector(dtype_exclude="number"))],
        remainder=SimpleImputer(strategy="median", add_indicator=True),
    )
    X, X_new, cut = encoder.fit_transform(X), encoder.transform(X_new), int(0.8 * len(y))
    model = NGBRegressor(n_estimators=500, learning_rate=0.03, verbose=False, random_state=0)
    model.fit(X[:cut], y[:cut], X_val=X[cut:], Y_val=y[cut:], early_stopping_rounds=20)
    normal = model.pred_dist(X_new, max_iter=model.best_val_loss_itr + 1)
    return np.column_stack([normal.ppf(level) for level in LEVELS])


def losses_of_peers(X, X_new, y, y_new):
    peers = {
        "lightgbm": lightgbm_quantiles,
        "stopped_lightgbm": partial(lightgbm_quantiles, stops=True),
        "ngboost": ngboost_quantiles,
    }
    y = y.astype(float)
    return {name: pinball_loss(y_new, peer(X, y, X_new)) for name, peer in peers.items()}


@contextmanager
def timed(owner, name):
    """Yield a list that gets the CPU seconds of each call of a function."""
    function, seconds = getattr(owner, name), []

    def wrapper(*args, **kwargs):
        began = time.process_time()
        result = function(*args, **kwargs)
        seconds.append(time.process_time() - began)
        return result

    with patch.object(owner, name, wrapper):
        yield seconds


def measure_regressor(X, X_new, y, y_new):
    began = time.process_time()
    with timed(blending, "fit_intervals") as first, timed(blending.Beyond, "of") as second:
        model = MLPRegressor(random_state=0, n_threads=1).fit(X, y)
    seconds, error_model_seconds = time.process_time() - began, sum(first + second)
    distribution = model.predict_distribution(X_new)
    low, high = distribution.interval(COVERAGE)
    return {
        "loss": pinball_loss(y_new, distribution.ppf(LEVELS[:, None]).T),
        "covered": np.mean((low <= y_new) & (y_new <= high)),
        "inside": np.mean((low < y_new) & (y_new < high)),  # It differs where targets tie.
        "fit_s": seconds,
        "error_model_share": error_model_seconds / seconds,
    }


def measure_classifier(X, X_new, y, y_new):
    model = MLPClassifier(random_state=0, n_threads=1).fit(X, y)
    sets, is_true = model.predict_set(X_new, COVERAGE), y_new[:, None] == model.classes_
    return {
        "covered": (sets & is_true).any(axis=1).mean(),
        "accuracy": model.score(X_new, y_new),  # No set is empty, so none covers less.
        "set_size": sets.sum(axis=1).mean(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, help="train on a sample of at most so many")
    parser.add_argument("--tables", nargs="+", help="only these")
    parser.add_argument("--cache", type=Path, help="a JSON file that keeps the peers' losses")
    given, regressions, classifications = parser.parse_args(), {}, {}
    cache = json.loads(given.cache.read_text()) if given.cache and given.cache.exists() else {}
    for table in read_tables(given.folder, given.tables):
        if len(table.y) < 900:
            continue
        parts, key = split(table, given.rows), f"{table.name} {given.rows}"
        with threadpool_limits(1):
            if table.is_regression:
                cache[key] = cache.get(key) or losses_of_peers(*parts)
                row = regressions[table.name] = measure_regressor(*parts)
                row |= {f"over_{peer}": row["loss"] / loss for peer, loss in cache[key].items()}
            else:
                row = classifications[table.name] = measure_classifier(*parts)
        row["test_rows"] = len(parts[3])
        print(table.name, row, file=sys.stderr)
        if given.cache:
            given.cache.write_text(json.dumps(cache))
    for results in filter(None, (regressions, classifications)):
        frame = pd.DataFrame(results).T
        print(pd.concat([frame, frame.agg(["median", "max"])]).round(3).to_string())


if __name__ == "__main__":
    main()
