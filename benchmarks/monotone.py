"""Monotone models against each other, and against skmlp's free one.

    python benchmarks/monotone.py [FOLDER] [--seeds 3] [--rows 3000]

The generated tables have a monotone truth, and noise that explains about a fifth of the variance.
FOLDER, laid out as for ``accuracy/protocol.py``, adds those of TABLES that it holds; there the
constraints are only plausible. Each cell is the test RMSE or log loss over that of the free model.
The trees stop early, and get the best of three tree sizes on their validation rows.
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from skmlp import MLPClassifier, MLPRegressor

#: A function of eight standard normal columns, and the directions of its first ones.
TRUTHS = {
    "smooth": (
        lambda x: np.tanh(2 * x[0]) + np.exp(0.4 * x[1]) - 0.5 * x[2] + np.sin(2 * x[3]),
        (1, 1, -1),
    ),
    "interacting": (
        lambda x: x[0] * (1.2 + np.sin(2 * x[2])) - 3 * expit(2 * x[1] + x[3]) + 0.5 * x[3] * x[4],
        (1, -1),
    ),
    "steps": (
        lambda x: np.floor(x[0]) * (x[2] > 0) + 1.0 * (x[1] > 0.5) + 0.5 * abs(x[3]),
        (1, 1),
    ),
    "bottleneck": (
        lambda x: np.minimum(x[0], x[1]) + np.maximum(x[2], x[3]) - np.logaddexp(x[4], x[5]),
        (1, 1, 1, 1, -1, -1, 1, 1),
    ),
}
TABLES = {
    "airfoil": {"velocity": 1},
    "ames_housing": {"area": 1, "Lot.Area": 1, "Overall.Qual": 1, "Overall.Cond": 1},
    "churn": {"number_customer_service_calls": 1},
    "cps88_wages": {"education": 1},
    "credit_g": {"duration": -1, "installment_commitment": -1},
    "wine_quality": {"alcohol": 1, "volatile_acidity": -1, "sulphates": 1},
}


def generated(seed, n_rows):
    """Name, whether it is a regression, the split, and the constraints."""
    rng = np.random.default_rng(seed)
    for (name, (truth, directions)), regression in product(TRUTHS.items(), (True, False)):
        X = pd.DataFrame(rng.normal(size=(n_rows + 20_000, 8))).add_prefix("x")
        z = truth(X.to_numpy().T)
        z = (z - z.mean()) / z.std()
        y = z + 0.5 * rng.normal(size=len(z)) if regression else rng.random(len(z)) < expit(3 * z)
        split = X[:n_rows], X[n_rows:], y[:n_rows], y[n_rows:]
        label = f"{name}, {'RMSE' if regression else 'log loss'}"
        yield label, regression, split, dict(zip(X, directions, strict=False))


def public(folder, seed, n_rows):
    for name, constraints in TABLES.items():
        if (path := folder / f"{name}.csv.gz").exists():
            X = pd.read_csv(path)
            y = X.pop("target")
            X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
            regression = y.dtype.kind in "if"
            n_training = min(n_rows, len(y) * 3 // 4)
            split = train_test_split(X, y, train_size=n_training, random_state=seed)
            yield name, regression, split, constraints


def loss(model, regression, X, y):
    if regression:
        return root_mean_squared_error(y, model.predict(X))
    return log_loss(y, model.predict_proba(X))


def network(regression, X, y, constraints, seed):
    kind = MLPRegressor if regression else MLPClassifier
    return kind(monotonic_cst=constraints, random_state=seed).fit(X, y)


def free(regression, X, y, constraints, seed):
    return network(regression, X, y, None, seed)


def best_trees(fit, regression, X, y, seed):
    X, X_val, y, y_val = train_test_split(X, y, test_size=0.15, random_state=seed)
    models = [fit(X, y, X_val, y_val, n_leaves) for n_leaves in (4, 12, 31)]
    return min(models, key=lambda model: loss(model, regression, X_val, y_val))


def lightgbm(regression, X, y, constraints, seed):
    import lightgbm

    def fit(X, y, X_val, y_val, n_leaves):
        model = (lightgbm.LGBMRegressor if regression else lightgbm.LGBMClassifier)(
            n_estimators=2000,
            learning_rate=0.05,
            num_leaves=n_leaves,
            monotone_constraints=[constraints.get(name, 0) for name in X],
            monotone_constraints_method="intermediate",
            n_jobs=1,
            verbose=-1,
        )
        stop = lightgbm.early_stopping(50, verbose=False)
        return model.fit(X, y, eval_X=X_val, eval_y=y_val, callbacks=[stop])

    return best_trees(fit, regression, X, y, seed)


def hgb(regression, X, y, constraints, seed):
    def fit(X, y, X_val, y_val, n_leaves):
        model = (HistGradientBoostingRegressor if regression else HistGradientBoostingClassifier)(
            max_iter=1000,
            max_leaf_nodes=n_leaves,
            monotonic_cst=constraints,
            early_stopping=True,
            n_iter_no_change=25,
        )
        return model.fit(X, y, X_val=X_val, y_val=y_val)

    return best_trees(fit, regression, X, y, seed)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--rows", type=int, default=3000, help="the most rows to train on")
    args = parser.parse_args()
    for tables in [generated] + [partial(public, args.folder)] * bool(args.folder):
        rows = []
        for seed in range(args.seeds):
            for name, regression, (X, X_test, y, y_test), constraints in tables(seed, args.rows):
                losses = {
                    fit.__name__: loss(
                        fit(regression, X, y, constraints, seed), regression, X_test, y_test
                    )
                    for fit in (free, network, lightgbm, hgb)
                }
                rows.append(pd.Series(losses, name=name))
        ratios = np.log(pd.DataFrame(rows)).groupby(level=0, sort=False).mean()
        ratios = ratios.sub(ratios.pop("free"), axis=0)
        ratios.loc["geometric mean"] = ratios.mean()
        print(np.exp(ratios).round(3), flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
