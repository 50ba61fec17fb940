"""The candidates' weights, chosen from out-of-fold predictions.

Predictions have the shape (rows, outputs), and are probabilities or target values. A ``link`` is
the networks' output activation, and says how to read them and ``y``:

``"softmax"``
    A column for each class, and ``y`` holds the class numbers, in one column.
``"logistic"``
    A column for each label, or one for two classes, and ``y`` holds 0 or 1 for each.
``"identity"``, ``"exp"``
    A column for each target, as in ``y``.

NaN marks a row that was never held out in the predictions, and a missing target in ``y``.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from skmlp._base.typing import NDArray

#: ``loss(y, predictions)`` gives a loss for each row, or for each cell of ``y``.
RowLoss: TypeAlias = Callable[[NDArray, NDArray], NDArray]

SMALLEST_PROBABILITY = 1e-7
_MOST_ROWS, _MOST_CELLS = 100_000, 2_000_000
_N_PICKS, _MOST_BAGS = 12, 16
_LEAST_WEIGHT = 0.03


def choose_weights(
    predictions: Sequence[NDArray],
    y: NDArray,
    link: str,
    weights: NDArray | None = None,
    *,
    loss: RowLoss | None = None,
    sizes: NDArray | None = None,
    caution: float = 0.0,
    seed: int = 0,
) -> NDArray:
    """A weight for each candidate. They sum to 1.

    Greedy selection with replacement (Caruana and others, 2004) is repeated under random row
    weights and averaged, so that candidates which few rows cannot tell apart share the weight.
    The default loss is the log loss for probabilities, and else the squared error. A candidate
    that lacks a prediction which another has gets no weight. Ties go to the earlier one.
    The ``sizes`` of those that get a weight add up to at most 1, unless there is only one.

    Few rows favour a blend of poor candidates whose errors cancel there by chance. So the
    candidates' own losses count too (Q-aggregation; Dai, Rigollet and Zhang, 2012), as much as the
    blend's loss would on ``caution`` more rows, and the random row weights vary more.
    """
    rng = np.random.default_rng(seed)
    finite = np.array([np.isfinite(p).all(axis=1) for p in predictions])
    rows = sample_rows(np.asarray(finite.any(axis=0)), weights, predictions[0].shape[1], rng)
    coverage = finite[:, rows].sum(axis=1)
    kept = np.flatnonzero(coverage == coverage.max())
    rows = rows[finite[kept][:, rows].all(axis=0)]
    result = np.zeros(len(predictions))
    if len(kept) == 1 or not len(rows):
        result[kept[0]] = 1
        return result

    parts, row_losses = _linear_parts(
        [predictions[c][rows] for c in kept.tolist()], y[rows], link, loss
    )
    row_weights = np.ones(len(rows)) if weights is None else weights[rows]
    doubt = caution / len(rows)
    bags = _bags(row_weights, parts[0].size, doubt, rng)
    while True:
        shares = _greedy_shares(parts, row_losses, bags, doubt).mean(axis=0)
        worthy = shares >= min(_LEAST_WEIGHT, shares.max())
        if sizes is None or worthy.sum() == 1 or sizes[kept[worthy]].sum() <= 1:
            result[kept] = shares * worthy
            return result / result.sum()
        # Near copies split their weight, so one is dropped at a time and the rest weighed again.
        best = np.sort(np.argsort(-shares, kind="stable")[: worthy.sum() - 1])
        kept, parts = kept[best], parts[best]


def sample_rows(
    known: NDArray, weights: NDArray | None, n_outputs: int, rng: np.random.Generator
) -> NDArray:
    """The known rows that weigh something, or enough of them to settle a few numbers."""
    rows = np.flatnonzero(known if weights is None else known & (weights > 0))
    enough = min(_MOST_ROWS, max(_MOST_CELLS // n_outputs, 1000))
    return rows if len(rows) <= enough else np.sort(rng.choice(rows, enough, replace=False))


def _linear_parts(
    predictions: list[NDArray], y: NDArray, link: str, loss: RowLoss | None
) -> tuple[NDArray, Callable[[NDArray], NDArray]]:
    """What is averaged over the candidates, and each row's loss under a stack of averages."""
    stacked, missing = np.array(predictions, dtype=np.float64), np.isnan(y)
    if loss is not None:

        def losses(blends: NDArray) -> NDArray:
            cells = np.array([loss(y, blend) for blend in blends])
            return np.nansum(cells.reshape(len(blends), len(y), -1), axis=2)

        return stacked, losses
    if link in ("identity", "exp"):
        residuals = np.where(missing, 0, stacked - y)
        # Each target counts in its own units, and squares stay far from overflow.
        residuals /= np.where((size := np.abs(residuals).mean(axis=(0, 1))) > 0, size, 1)
        return residuals, lambda blends: np.einsum("bij,bij->bi", blends, blends)
    if link == "softmax":
        of_truth = np.take_along_axis(stacked, y.astype(np.intp)[np.newaxis], axis=2)
    else:
        of_truth = np.where(missing, 1, np.abs(1 - y - stacked))
    return of_truth.clip(SMALLEST_PROBABILITY), lambda blends: -np.einsum("bij->bi", np.log(blends))


def _bags(weights: NDArray, n_cells: int, doubt: float, rng: np.random.Generator) -> NDArray:
    """Row weights of a Bayesian bootstrap. Many rows need none, as they leave little to chance."""
    n_bags = min(_MOST_BAGS, _MOST_ROWS // n_cells)
    shape = (n_bags, len(weights))
    chance = rng.standard_gamma(1 / (1 + doubt), shape) if n_bags >= 4 else np.ones((1, 1))
    return chance * (weights / weights.max())


def _greedy_shares(
    parts: NDArray, row_losses: Callable[[NDArray], NDArray], bags: NDArray, own_share: float
) -> NDArray:
    """Add the candidate that helps most, again and again. Return each bag's best blend."""
    n_bags, n_candidates = len(bags), len(parts)
    totals, counts = np.zeros((n_bags, *parts[0].shape)), np.zeros((n_bags, n_candidates))
    lowest, best = np.full(n_bags, np.inf), np.eye(1, n_candidates).repeat(n_bags, axis=0)
    # Matrix products would round differently with the number of threads.
    own = np.array([np.einsum("i,bi->b", row_losses(part[None])[0], bags) for part in parts])
    for n_picked in range(1, _N_PICKS + 1):
        blends = ((totals + part) / n_picked for part in parts)
        losses = np.array([np.einsum("bi,bi->b", row_losses(each), bags) for each in blends])
        if own_share:
            losses += own_share * ((counts.T * own).sum(axis=0) + own) / n_picked
        picks = losses.argmin(axis=0)
        totals += parts[picks]
        counts[np.arange(n_bags), picks] += 1
        improved = losses.min(axis=0) < lowest
        lowest[improved], best[improved] = losses.min(axis=0)[improved], counts[improved] / n_picked
    return best
