"""The rank of a number among the training rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skmlp._base.plain import saved_as
from skmlp.preprocessing._encoders.base import Chunk
from skmlp.preprocessing._encoders.generated import Generated

_N_KNOTS = 65


def fit_rank(position: int, column: int, sample: np.ndarray, weights: np.ndarray) -> dict[str, Any]:
    """Tabulate a varying column's ranks at some quantiles, from a sample of `Chunk.numbers`."""
    known = ~np.isnan(sample[:, position])
    values, places = np.unique(sample[known, position], return_inverse=True)
    shares = np.bincount(places, weights[known]) / weights[known].sum()
    running = np.cumsum(shares)
    kept = np.unique([*running[:-1].searchsorted(np.linspace(0, 1, _N_KNOTS)), len(values) - 1])
    return {
        "parents": [column],
        "names": ["{}_rank"],
        "at": position,
        "knots": values[kept],
        "ranks": 3 * (running - shares / 2)[kept] - 1.5,
    }


@saved_as("encoder.ranks")
@dataclass(eq=False)
class Ranks(Generated):
    """Straight lines through the `ranks` at the `knots` of the column `at` of `Chunk.numbers`.

    Ranks run from −1.5 to 1.5, and are flat beyond the knots. A missing value gives 0.
    """

    rising = True

    def transform(self, rows: Chunk, out: np.ndarray) -> None:
        for k, f in enumerate(self.features):
            out[:, k] = np.interp(rows.numbers[:, f["at"]], f["knots"], f["ranks"])
        out[np.isnan(out)] = 0

    def derivative(self, rows: Chunk, out: np.ndarray) -> None:
        for k, f in enumerate(self.features):
            slopes = np.pad(np.diff(f["ranks"]) / np.diff(f["knots"]), 1)
            out[:, k] = slopes[f["knots"].searchsorted(rows.numbers[:, f["at"]], "right")]
