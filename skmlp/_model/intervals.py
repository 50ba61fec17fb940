"""A regressor's error model: from a row's prediction to the quantiles of its target.

A score is an error over the row's error size on its side of the prediction. The quantiles of the
scores depend on the prediction, and on the members' own quantiles if they have learned any.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from skmlp._base.typing import Matrix, NDArray
from skmlp._data.values import Values
from skmlp._model.distribution import LEVELS, LOGITS, MEDIAN, segments
from skmlp._model.error_sizes import ErrorSizes
from skmlp._model.lines import Move, moved
from skmlp._model.novelty import Novelty
from skmlp._model.support import Support
from skmlp._network.inputs import numbers_of

#: Why a model knows nothing of its errors, by the word that it keeps in their place.
CAUSES = {
    "unvalidated": "this model held out no rows, or only one. Fit it with early_stopping=True, or "
    "pass X_val",
    "continued": "partial_fit and warm_start leave none that describe the present weights. Fit "
    "the model afresh",
    "part": "they describe the whole model, and not one of its members or an unfinished fit",
    "older": "the release that fitted this model did not keep them. Fit it again",
}
#: No size is less than this many standard deviations of the members' predictions.
DISAGREEMENT = 1.5
#: The quantiles of what `Novelty` adds: a logistic distribution of variance 1.
UNIT_QUANTILES = LOGITS * np.sqrt(3) / np.pi


def linked(predictions: NDArray, link: str) -> NDArray:
    """The predictions as `ErrorSizes` reads them."""
    return np.log(np.maximum(predictions, 1e-300)) if link == "log" else predictions


def chosen_inputs(matrix: Matrix, columns: NDArray) -> NDArray:
    """Some of a network's inputs, dense and in float64."""
    chosen = numbers_of(matrix)[:, columns]
    return (chosen if isinstance(chosen, np.ndarray) else chosen.toarray()).astype(np.float64)


def as_scores(errors: NDArray, sizes: NDArray) -> NDArray:
    """Errors by row and level, over each row's size below or above."""
    return errors / np.where(errors < 0, sizes[:, :1], sizes[:, 1:])


def learns_quantiles(target: Values) -> bool:
    """Whether a candidate's outputs say something of the spread."""
    return len(target.quantiles) > 1


def level_segments(target: Values) -> tuple[NDArray, NDArray]:
    """The `segments` that take a candidate's quantiles to the `LEVELS`. Its outermost go on."""
    before, share = segments(np.sort(logit(target.quantiles)), LOGITS)
    return before, share.clip(0, 1)


def learned_quantiles(target: Values, raw: NDArray) -> NDArray:
    """A member's quantiles at the `LEVELS`, by row, target and level."""
    own = replace(target, averaged=False).predictions(raw)
    before, share = level_segments(target)
    return own[:, :, before] * (1 - share) + own[:, :, before + 1] * share


class NewRows(NamedTuple):
    """What the error model needs to know of new rows. The second axis is the target."""

    predictions: NDArray
    spread: NDArray  # of the members' predictions
    learned: (
        NDArray | None
    )  # the members' mean `learned_quantiles` as latent values, less the predictions
    hidden: NDArray  # these two are the `Novelty.variances`
    outside: NDArray

    def of(self, target: int) -> "NewRows":
        """The same for one target."""
        learned = None if self.learned is None else self.learned[:, target]
        novelty = self.hidden[:, target], self.outside[:, target]
        return NewRows(self.predictions[:, target], self.spread[:, target], learned, *novelty)


@dataclass(frozen=True, eq=False)
class Band:
    """The error model of one target."""

    sizes: ErrorSizes
    #: Outside this range of the `linked` prediction, the sizes' logarithms go on at these slopes.
    seen: NDArray
    slopes: NDArray
    knots: NDArray  # two or more values of the `linked` prediction
    scores: NDArray  # (knots, levels): their quantiles, which are linear between the knots
    #: The share of the members' own quantiles, and what calibrates that mixture at each level. A
    #: model that has no such members, as after distillation, does without both.
    mix: float
    shifts: NDArray
    n_rows: float  # held out

    def quantiles(self, rows: NewRows, inputs: NDArray, link: str) -> tuple[NDArray, NDArray]:
        """Each row's latent quantiles, and its error sizes below and above."""
        position = linked(rows.predictions, link)
        beyond = position - position.clip(*self.seen)
        usual = self.sizes.of(position, inputs) * np.exp(beyond[:, None] * self.slopes)
        sizes = np.maximum(usual, DISAGREEMENT * rows.spread[:, None])

        scores = scores_at(position, self.knots, self.scores)
        if rows.learned is not None and self.mix:
            scores += self.mix * (as_scores(rows.learned, sizes) - scores) + self.shifts
        scores.sort(axis=1)
        errors = scores * np.where(scores < 0, sizes[:, :1], sizes[:, 1:])

        # Members disagree about a hidden effect, so the sizes that this has raised would square it.
        hidden = np.sqrt(rows.hidden) * usual.mean(axis=1)
        outside = np.sqrt(rows.outside) * sizes.mean(axis=1)
        # Independent errors add in squares. That is exact for the quantiles of normal ones.
        median = errors[:, MEDIAN, None]
        added = np.hypot(hidden, outside)[:, None] * UNIT_QUANTILES
        errors = median + np.sign(LOGITS) * np.hypot(errors - median, added)
        return rows.predictions[:, None] + errors, sizes


def scores_at(position: NDArray, knots: NDArray, scores: NDArray) -> NDArray:
    """A row of `Band.scores` for each `linked` prediction."""
    before, share = segments(knots, position.clip(knots[0], knots[-1]))
    return scores[before] + share[:, None] * (scores[before + 1] - scores[before])


@dataclass(frozen=True, eq=False)
class Intervals:
    """A regressor's error model, fitted on held-out rows. It holds none of those rows."""

    columns: NDArray  # of the first member's inputs: those that the bands read
    bands: list[Band | None]  # None for a target with fewer than two held-out values
    support: Support
    novelty: Novelty | None  # None where X has no columns that skmlp reads itself

    @property
    def n_rows(self) -> float:
        """The fewest rows that were held out for any target."""
        return min(band.n_rows if band else 0 for band in self.bands)

    @property
    def mixes(self) -> bool:
        """Whether it has a use for the members' own quantiles."""
        return any(band and band.mix for band in self.bands)

    def describe(self, rows: NewRows, matrix: Matrix, moves: list[Move], link: str) -> NDArray:
        """By row and target: the latent quantiles, and then the least and the greatest value."""
        inputs, shape = chosen_inputs(matrix, self.columns), rows.predictions.shape
        quantiles, sizes = np.full((*shape, len(LEVELS)), np.nan), np.full((*shape, 2), np.nan)
        for j, band in enumerate(self.bands):
            if band:
                quantiles[:, j], sizes[:, j] = band.quantiles(rows.of(j), inputs, link)
        # A prediction far beyond a bound may follow a trend that has left it behind.
        near = moved(rows.predictions[:, :, None] + sizes * [-1, 1], moves)
        low = np.where(near[:, :, 1] >= self.support.low, self.support.low, -np.inf)
        high = np.where(near[:, :, 0] <= self.support.high, self.support.high, np.inf)
        return np.dstack([moved(quantiles, moves), low, high])
