"""What the tests of this folder share."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

import skmlp


def raw_table(n_rows=240):
    """A table, labels and a positive target. One class and one colour are only in the last rows."""
    rng = np.random.default_rng(0)
    size, late = rng.normal(50, 10, n_rows), np.arange(n_rows) >= n_rows - 30
    colour = np.where(late, "violet", rng.choice(["red", "green", "blue"], n_rows))
    table = pd.DataFrame(
        {
            "size": size,
            "age": np.where(rng.random(n_rows) < 0.1, np.nan, rng.gamma(2.0, 3.0, n_rows)),
            "colour": colour,
            "day": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(rng.integers(400, size=n_rows), "D"),
        }
    )
    labels = np.where(late, "elephant", np.where(size + rng.normal(0, 5, n_rows) > 53, "ox", "ant"))
    return table, labels, np.exp(size / 25 + (colour == "red") + rng.normal(0, 0.1, n_rows))


def child_environment():
    """Variables under which another process imports this very skmlp, and these tests."""
    folders = Path(skmlp.__file__).parents[1], Path(__file__).parents[1]
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders)), "OMP_NUM_THREADS": "1"}
