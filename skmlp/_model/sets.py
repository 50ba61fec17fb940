"""Prediction sets: the most probable class, and all others above a threshold.

Of all sets with a given coverage, those are the smallest on average (Sadinle, Lei and Wasserman,
2019). The threshold is a quantile of the held-out rows' probabilities for their own classes.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from skmlp._base.typing import NDArray
from skmlp._model.quantiles import as_counts, ranked

_N_KNOTS = 128


@dataclass(frozen=True, eq=False)
class Sets:
    """The threshold for each share of rows whose class a set may miss."""

    misses: NDArray  # rising from 0 to the error rate, beyond which one class is enough
    thresholds: NDArray
    n_rows: float  # held out

    @classmethod
    def of(cls, probabilities: NDArray, classes: NDArray, weights: NDArray) -> Self:
        """From held-out rows, and the number of each one's class."""
        own = probabilities[np.arange(len(classes)), classes]
        # No set misses the most probable class.
        chances, scores = ranked(np.where(probabilities.argmax(axis=1) == classes, 1, own), weights)
        error_rate = chances[min(int(np.sum(scores < 1)), len(scores) - 1)]
        shares = 2 * expit(np.linspace(-9, 0, _N_KNOTS))
        misses = error_rate * np.append(0, shares)
        thresholds = np.interp(misses, np.append(0, chances), np.append(0, scores))
        return cls(misses, thresholds, float(as_counts(weights).sum()))

    def members(self, probabilities: NDArray, coverage: float) -> NDArray:
        """Whether each class is in each row's set."""
        chosen = probabilities >= np.interp(1 - coverage, self.misses, self.thresholds, right=1)
        chosen[np.arange(len(chosen)), probabilities.argmax(axis=1)] = True
        return chosen
