"""Prediction intervals: a row's error sizes, times quantiles of the held-out errors over theirs."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from skmlp._base.typing import Matrix, NDArray
from skmlp._model.drift import Drift
from skmlp._model.error_sizes import ErrorSizes
from skmlp._network.inputs import numbers_of

#: Why a model has no intervals, by the word that it keeps in their place.
CAUSES = {
    "unvalidated": "this model held out no rows, or only one. Fit it with early_stopping=True, or "
    "pass X_val",
    "continued": "partial_fit and warm_start leave none that describe the present weights. Fit "
    "the model afresh",
    "part": "they describe the whole model, and not one of its members or an unfinished fit",
    "older": "the release that fitted this model did not keep them. Fit it again",
}
#: No size is less than this many standard deviations of the members' predictions.
_DISAGREEMENT = 1.5
_MOST_KNOTS = 257


@dataclass(frozen=True, eq=False)
class Distribution:
    """The quantile function of a new value, given a sample of values like it."""

    levels: NDArray
    values: NDArray

    @classmethod
    def of(cls, sample: NDArray, weights: NDArray) -> "Distribution":
        """A new value falls below the i-th of n with probability i / (n + 1).

        Unequal weights count as (Σw)² / Σw² rows.
        """
        order = np.argsort(sample, kind="stable")
        weights = as_counts(weights)[order]
        levels = (np.cumsum(weights) + (1 - weights) / 2) / (weights.sum() + 1)
        if len(levels) <= _MOST_KNOTS:
            return cls(levels, sample[order])
        knots = expit(np.linspace(logit(levels[0]), logit(levels[-1]), _MOST_KNOTS))
        return cls(knots, np.interp(knots, levels, sample[order]))

    def reaches(self, level: float) -> bool:
        """Whether the sample is large enough to show this quantile and its mirror image."""
        return min(level, 1 - level) >= min(self.levels[0], 1 - self.levels[-1]) * (1 - 1e-9)

    def quantiles(self, levels: NDArray) -> NDArray:
        """Beyond the sample's ends, each tail falls off exponentially from the median on."""
        found = np.interp(levels, self.levels, self.values)
        median = np.interp(0.5, self.levels, self.values)
        for wanted, seen, last in (
            (levels, self.levels[0], self.values[0]),
            (1 - levels, 1 - self.levels[-1], self.values[-1]),
        ):
            if seen < 0.5:
                found += (last - median) * np.log(np.maximum(seen / wanted, 1)) / np.log(0.5 / seen)
        return found


def as_counts(weights: NDArray) -> NDArray:
    """The weights, scaled to add up to the number of equal rows that they are worth."""
    shares = weights.astype(np.float64) / weights.max()
    return shares * (shares.sum() / (shares**2).sum())


def linked(predictions: NDArray, link: str) -> NDArray:
    """The predictions as `ErrorSizes` reads them."""
    return np.log(np.maximum(predictions, 1e-300)) if link == "log" else predictions


def chosen_inputs(matrix: Matrix, columns: NDArray) -> NDArray:
    """Some of a network's inputs, dense and in float64."""
    chosen = numbers_of(matrix)[:, columns]
    return (chosen if isinstance(chosen, np.ndarray) else chosen.toarray()).astype(np.float64)


class NewRows(NamedTuple):
    """What a band needs to know of new rows."""

    predictions: NDArray
    spread: NDArray  # of the members' predictions
    inputs: NDArray
    ahead: NDArray  # the time since the training rows


@dataclass(frozen=True, eq=False)
class Band:
    """The intervals of one target."""

    sizes: ErrorSizes
    scores: Distribution  # of an error over the size on its side
    #: Outside this range of the `linked` prediction, the sizes' logarithms go on at these slopes.
    seen: NDArray
    slopes: NDArray
    signed: bool  # whether any target was negative
    drift: Drift = field(default_factory=Drift)

    def bounds(self, rows: NewRows, link: str, coverage: float) -> NDArray:
        """The lower and upper bound of each row. As many targets lie below as above."""
        predictions, spread, inputs, ahead = rows
        position = linked(predictions, link)
        beyond = position - position.clip(*self.seen)
        sizes = self.sizes.of(position, inputs) * np.exp(beyond[:, None] * self.slopes)
        sizes = np.maximum(sizes, _DISAGREEMENT * spread[:, None])
        scores = self.scores.quantiles(0.5 + np.array([-0.5, 0.5]) * coverage)
        errors = scores * sizes[:, (scores > 0).astype(np.intp)]
        bounds = predictions[:, None] + errors * self.drift.stretch(ahead)[:, None]
        bounds += (self.drift.reach(ahead, coverage) * sizes.mean(axis=1))[:, None] * [-1, 1]
        if self.signed:
            return bounds
        # A prediction far below zero may follow a trend that has left the targets behind.
        return np.where(predictions[:, None] < -sizes[:, 1:], bounds, np.maximum(bounds, 0))


@dataclass(frozen=True, eq=False)
class Intervals:
    """What the held-out rows have told of a regressor's errors."""

    columns: NDArray  # of the first member's inputs: those that the bands read
    bands: list[Band | None]  # None for a target with fewer than two held-out values
    time_column: int | None = None  # of X
    last_time: float = 0.0  # that the members trained on

    def reaches(self, coverage: float) -> bool:
        """Whether enough rows were held out to show the bounds of this coverage."""
        return all(band and band.scores.reaches((1 - coverage) / 2) for band in self.bands)

    def bounds(
        self,
        predictions: NDArray,
        spread: NDArray,
        matrix: Matrix,
        time: NDArray | None,
        link: str,
        coverage: float,
    ) -> NDArray:
        """(rows, targets, 2), from the predictions, the members' spread and the first's inputs."""
        inputs = chosen_inputs(matrix, self.columns)
        ahead = np.zeros(len(inputs)) if time is None else time - self.last_time
        bounds = np.tile([-np.inf, np.inf], (*predictions.shape, 1))
        for j, band in enumerate(self.bands):
            if band:
                rows = NewRows(predictions[:, j], spread[:, j], inputs, ahead)
                bounds[:, j] = band.bounds(rows, link, coverage)
        return bounds
