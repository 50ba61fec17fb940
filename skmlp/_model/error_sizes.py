"""How far below and above its prediction a row's target is likely to lie.

The logarithms of the two sizes are piecewise-linear in the prediction and in the network's inputs.
A size s is fitted so that the mean of 1 / (1 + (s / e)⁸) over the errors e on its side is a small
share. That is a quantile with a soft edge: its loss is convex in log s, and no error weighs more
than any other beyond it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from skmlp._base.typing import NDArray

_SHARE, _SHARPNESS = 0.06, 8.0
#: An error counts on the other side too, at this share of its size, so that neither size vanishes.
_ECHO = 0.1
_PREDICTION_KNOTS = np.array([0, 0.02, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.98, 1])
_INPUT_KNOTS = np.array([0.01, 0.25, 0.5, 0.75, 0.99])
#: A term moves both sizes alike, or one against the other.
_ALIKE, _AGAINST = np.array([1.0, 1.0]), np.array([-1.0, 1.0])
#: The prior standard deviations of those two kinds of term.
_PREDICTION_PRIOR, _INPUT_PRIOR = (0.4, 0.25), (0.15, 0.1)
#: An input's term must stand this many standard errors from zero, and be among the best so many.
_SIGNIFICANT, _MOST_TERMS = 2.5, 24
_KNOT_ROWS = 2000


class Ramps(NamedTuple):
    """Functions that rise from 0 to 1 as a column goes from ``low`` to ``high``."""

    columns: NDArray
    low: NDArray
    high: NDArray

    @classmethod
    def between(cls, values: NDArray, levels: NDArray) -> "Ramps":
        """Those between the distinct quantiles of each column."""
        ordered = np.sort(values[:: -(-len(values) // _KNOT_ROWS)], axis=0)
        knots = ordered[np.rint(levels * (len(ordered) - 1)).astype(np.intp)].T.astype(np.float64)
        columns, places = np.nonzero(knots[:, :-1] < knots[:, 1:])
        return cls(columns, knots[columns, places], knots[columns, places + 1])

    def of(self, values: NDArray) -> NDArray:
        """A column for each ramp."""
        return (values[:, self.columns].clip(self.low, self.high) - self.low) / (
            self.high - self.low
        )


@dataclass(frozen=True, eq=False)
class ErrorSizes:
    """Those of one target. Column 0 is its prediction, and the inputs follow."""

    columns: NDArray
    low: NDArray
    high: NDArray
    coefs: NDArray  # (2, ramps)
    intercepts: NDArray  # (2,)

    def of(self, predictions: NDArray, inputs: NDArray) -> NDArray:
        """The size below and the size above, for each row."""
        ramps = Ramps(self.columns, self.low, self.high).of(np.column_stack([predictions, inputs]))
        logarithms = np.tile(self.intercepts, (len(ramps), 1))
        for ramp, coefs in zip(ramps.T, self.coefs.T, strict=True):
            logarithms += ramp[:, None] * coefs  # BLAS would round by the number of rows.
        return np.exp(logarithms)


def input_ramps(inputs: NDArray) -> Ramps:
    """The ramps that `fit_error_sizes` chooses from."""
    return Ramps.between(inputs, _INPUT_KNOTS)


def fit_error_sizes(
    errors: NDArray,
    predictions: NDArray,
    inputs: NDArray,
    offered: Ramps,
    weights: NDArray,
    halves: NDArray,
) -> tuple[ErrorSizes, NDArray]:
    """The mean of a model for each half of the rows, and each row's sizes by the other half's.

    ``halves`` is a mask, and ``weights`` add up to the number of rows that they are worth.
    """
    own = Ramps.between(predictions[:, None], _PREDICTION_KNOTS)
    design = np.column_stack([own.of(predictions[:, None]), offered.of(inputs)])
    unit = np.average(np.abs(errors), weights=weights) or 1.0
    sided = np.maximum(errors / unit * _AGAINST[:, None], np.abs(errors / unit) * _ECHO)
    logarithms, apart = np.log(sided + 1e-4), np.empty((len(errors), 2))
    means = weights @ design / weights.sum()
    design -= means
    coefs, level = np.zeros((2, design.shape[1])), np.full(2, np.log(unit))
    for half in (halves, ~halves):
        found = _fit(design[half], len(own.columns), logarithms[:, half], weights[half])
        apart[~half] = design[~half] @ found[1:]
        coefs += found[1:].T / 2
        level += found[0] / 2
    # The halves share their level. Its noise would else spread the ratios of errors to sizes.
    sizes, intercepts = np.exp(apart + level), level - coefs @ means
    used = coefs.any(axis=0)
    shifted = offered._replace(columns=offered.columns + 1)
    columns, low, high = (np.concatenate(pair)[used] for pair in zip(own, shifted, strict=True))
    return ErrorSizes(columns, low, high, coefs[:, used], intercepts), sizes


def _fit(design: NDArray, n_own: int, errors: NDArray, weights: NDArray) -> NDArray:
    """For each side, the intercept and coefficients. ``errors`` are logarithms, by side and row."""
    coefs = np.zeros((design.shape[1] + 1, 2))
    if len(design) < 10:
        return coefs
    means = weights @ design / weights.sum()
    design = np.column_stack([np.ones(len(design)), design - means])
    # A term is a column of the design and a kind. The intercepts and the prediction's come first.
    columns, kinds = np.divmod(np.arange(2 * n_own + 2), 2)
    priors = np.where(columns, np.take(_PREDICTION_PRIOR, kinds), 1.0)
    start = np.zeros(len(columns))
    terms, shares = _minimum(design[:, columns], kinds, priors, start, errors, weights)

    pulls = np.stack([_ALIKE, _AGAINST]) @ (shares - _SHARE) * weights
    rest = design[:, n_own + 1 :]
    evidence = (pulls @ rest) ** 2 / (pulls**2 @ rest**2 + 1e-12)
    best = np.argsort(-evidence, axis=None, kind="stable")[:_MOST_TERMS]
    if len(best := best[evidence.flat[best] > _SIGNIFICANT**2]):
        more_kinds, more = np.unravel_index(best, evidence.shape)
        columns, kinds = np.append(columns, more + n_own + 1), np.append(kinds, more_kinds)
        # Strong evidence earns a wider prior, so that a large effect is not shrunk.
        wider = np.sqrt(evidence.flat[best]) / _SIGNIFICANT
        priors = np.append(priors, np.take(_INPUT_PRIOR, more_kinds) * wider)
        start = np.append(terms, np.zeros(len(best)))
        terms, _ = _minimum(design[:, columns], kinds, priors, start, errors, weights)

    np.add.at(coefs, columns, terms[:, None] * np.where(kinds[:, None], _AGAINST, _ALIKE))
    coefs[0] -= means @ coefs[1:]
    return coefs


def _minimum(
    design: NDArray,
    kinds: NDArray,
    priors: NDArray,
    terms: NDArray,
    errors: NDArray,
    weights: NDArray,
) -> tuple[NDArray, NDArray]:
    """The likeliest terms by Newton's method, and how far each error lies past its size."""
    signs = np.where(kinds, _AGAINST[:, None], 1.0)
    # The loss's curvature is about this many times the variance of its slope, for each row.
    stiffness = 0.2 / priors**2

    def cost(terms: NDArray) -> tuple[float, NDArray]:
        sizes = (signs * terms) @ design.T
        excess = _SHARPNESS * (errors - sizes)
        hinge = np.maximum(excess, 0) + np.log1p(np.exp(-np.abs(excess)))
        losses = (hinge / _SHARPNESS + _SHARE * sizes) @ weights
        return losses.sum() + stiffness @ terms**2 / 2, excess

    least, excess = cost(terms)
    for _ in range(12):
        shares = expit(excess)
        slope = ((_SHARE - shares) * weights @ design * signs).sum(axis=0) + stiffness * terms
        curvature = np.diag(stiffness)
        for sign, bend in zip(signs, _SHARPNESS * shares * (1 - shares) * weights, strict=True):
            curvature += (design.T * bend) @ design * np.outer(sign, sign)
        step = np.linalg.solve(curvature, slope)
        if slope @ step < 0.2:
            break
        for _ in range(20):
            if (tried := cost(terms - step))[0] < least:
                (least, excess), terms = tried, terms - step
                break
            step /= 2
    return terms, expit(excess)
