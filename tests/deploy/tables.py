"""Small seeded tables, and settings that fit them quickly."""

import numpy as np
import pandas as pd

#: They leave the defaults' ingredients on, so that a new one is met by the tests.
QUICK = {"hidden_layer_sizes": (8, 6), "max_iter": 3, "random_state": 0}
QUICK_SEARCH = {
    "max_iter": 4,
    "n_updates": 10,
    "polish": 2,
    "population_size": 6,
    "random_state": 0,
}


def numeric_table(n_rows=120, n_columns=4, seed=0):
    """Rows, and a smooth target."""
    X = np.random.default_rng(seed).normal(size=(n_rows, n_columns))
    return X, X[:, 0] - 0.5 * X[:, -1] + np.sin(X[:, n_columns // 2])


def classes_of(y, labels=(0, 1)):
    """A continuous target cut into classes of equal size."""
    ranks = np.argsort(np.argsort(y))
    return np.asarray(labels)[ranks * len(labels) // len(y)]


def mixed_table(n_rows=400, seed=0):
    """A frame with every kind of column and gaps in most, and a target."""
    rng = np.random.default_rng(seed)

    def with_gaps(values):
        return pd.Series(values).mask(rng.random(n_rows) < 0.1)

    size, shop = (
        rng.normal(size=n_rows),
        rng.integers(90, size=n_rows) * rng.integers(2, size=n_rows),
    )
    city = rng.choice(["Oslo", "São Paulo", "Pune", "東京"], n_rows)
    start = pd.Timestamp("1968-01-01")
    X = pd.DataFrame(
        {
            "size": with_gaps(size),
            "stamp": 1.7e9 + rng.random(n_rows),
            "count": rng.poisson(3, n_rows),
            "paid": rng.random(n_rows) < 0.4,
            "constant": 7.0,
            "city": with_gaps(city),
            "side": rng.choice(["left", "right"], n_rows),
            "shop": [f"shop {number}" for number in shop],
            "ticket": [f"ticket {seed}-{row}" for row in range(n_rows)],
            "grade": with_gaps(rng.choice([0.1, 2.0, -3.5], n_rows)).astype("category"),
            "sold": with_gaps(start + pd.to_timedelta(rng.integers(10**8, size=n_rows), "s")),
            "waited": with_gaps(pd.to_timedelta(rng.integers(10**4, size=n_rows), "s")),
        }
    )
    return X, size + (city == "Oslo") + shop % 3 + 0.1 * rng.normal(size=n_rows)


def worded_table(n_rows=500, seed=0):
    """A frame with prose, short text, tags, ids and dates as text, and a target."""
    rng = np.random.default_rng(seed)
    words = np.array([f"{a}{b}" for a in ("ta", "mi", "lo", "ke", "su") for b in "bdfglmnprs"])
    prose = rng.choice(words, (n_rows, 9))
    user, size = rng.integers(n_rows // 5, size=n_rows), rng.normal(size=n_rows)
    days = np.datetime64("2021-01-01") + rng.integers(900, size=n_rows)
    X = pd.DataFrame(
        {
            "size": size,
            "review": [" ".join(row) for row in prose],
            "title": [" ".join(row) for row in rng.choice(words, (n_rows, 2))],
            "tags": [list(row) for row in rng.choice(words[:12], (n_rows, 2))],
            "user": [f"u{number}" for number in user],
            "day": days.astype(str),
        }
    )
    liked = np.isin(prose, words[:10]).sum(axis=1)
    return X, size + 0.5 * liked + user % 3 + 0.1 * rng.normal(size=n_rows)
