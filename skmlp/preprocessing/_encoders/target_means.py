"""Target encoding: each level's mean target, shrunk towards the mean of all rows."""

from collections.abc import Callable
from typing import Any, TypedDict

import numpy as np

from skmlp.preprocessing._encoders.counts import Counts
from skmlp.preprocessing._encoders.summary import Summary
from skmlp.preprocessing._targets import read_targets

_MOST_MEANS = 8
_LEVELS_STUDIED = 1000
_SMOOTHING_RANGE = 1.0, 200.0
N_FOLDS = 10


class TargetMeans(TypedDict):
    """What cross-fitting needs to take some rows out of the encoding. Prediction does not."""

    classes: list[str | float] | None  # None for continuous targets
    prior: np.ndarray  # (n_targets,), the mean of each class indicator or output
    projection: np.ndarray  # (n_targets, n_means), from centred targets to the outputs' units
    sums: np.ndarray  # (n_levels + 1, n_means), weighted sums of centred, projected targets
    weight: np.ndarray  # (n_levels + 1,), in rows of average weight
    row_weight: float  # that average
    smoothing: float  # a mean is sums / (weight + smoothing), clipped smoothly


def fit_target_means(
    counts: Counts,
    kept: np.ndarray,
    summary: Summary,
    reduce: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> TargetMeans | None:
    """Fit the means of the `kept` levels, in standard deviations of the target.

    ``reduce`` chooses a few directions among many targets, as `significant_directions` does.
    """
    if counts.target_means is None:
        return None
    if summary.target_moments is None:
        prior = counts.weight / counts.weight.sum() @ counts.target_means
        std = np.sqrt(np.maximum(prior * (1 - prior), 0))
        used = np.flatnonzero((prior > 0) & (np.count_nonzero(prior) > 1))
        used = used[1:] if len(used) == 2 else used  # one of two classes says it all
    else:
        prior, std = summary.target_moments.mean, summary.target_moments.std
        used = np.flatnonzero(summary.target_moments.varies)
    used = used[std[used] > 0]
    if len(used) == 0:
        return None
    row_weight = summary.weight / summary.n_rows
    means, weight = counts.target_means[kept], counts.weight[kept] / row_weight

    # The commonest levels show how much levels differ, and along which targets.
    studied = np.argsort(-weight, kind="stable")[:_LEVELS_STUDIED]
    studied_weight = weight[studied, np.newaxis]
    scores = (means[studied][:, used].toarray() - prior[used]) / std[used]
    scores *= np.sqrt(studied_weight)
    directions = np.eye(len(used)) if len(used) <= _MOST_MEANS else reduce(scores, std[used])
    projection = np.zeros((len(prior), directions.shape[1]))
    projection[used] = directions / std[used, np.newaxis]
    centred = (means @ projection - prior @ projection) * weight[:, np.newaxis]
    return {
        "classes": None if summary.classes is None else summary.classes.tolist(),
        "prior": prior,
        "projection": projection,
        "sums": np.vstack([np.zeros(centred.shape[1]), centred]),
        "weight": np.append(0.0, weight),
        "row_weight": row_weight,
        "smoothing": estimate_smoothing(scores, float(studied_weight.mean())),
    }


def significant_directions(scores: np.ndarray, std: np.ndarray) -> np.ndarray:
    """The main directions in which levels differ beyond chance, then the targets that vary most.

    All folds share them. One that followed noise would point at the held-out rows' targets.
    """
    directions = main_directions(scores)
    # The largest singular value of a matrix of noise, with a margin.
    by_chance = 1.1 * np.sqrt(scores.shape).sum() + 1
    significant = directions[:, np.linalg.norm(scores @ directions, axis=0) > by_chance]
    others = np.argsort(-std.round(12), kind="stable")[: _MOST_MEANS - significant.shape[1]]
    return np.hstack([significant, np.arange(len(std))[:, None] == others])


def main_directions(scores: np.ndarray) -> np.ndarray:
    """The first right singular vectors."""
    directions = np.linalg.svd(scores, full_matrices=False)[2][:_MOST_MEANS].T
    largest = np.abs(directions).argmax(axis=0)
    return directions * np.sign(directions[largest, np.arange(len(largest))])


def estimate_smoothing(scores: np.ndarray, level_size: float) -> float:
    """Estimate the variance within levels over that between them, the best weight for the prior.

    If levels explain a share s of a target's variance, the squared score of a level of n rows has
    the expectation 1 + (n − 1) · s.
    """
    share = (np.mean(scores**2) - 1) / max(level_size - 1, 1e-3)
    return float(np.clip(1 / max(share, 1e-9) - 1, *_SMOOTHING_RANGE))


def projected_targets(means: TargetMeans, y: Any, n_rows: int) -> np.ndarray:
    """Return the centred targets that are averaged, with a row for each mean."""
    projection = means["projection"]
    targets = read_targets(y, n_rows, "continuous" if means["classes"] is None else "classes")
    if targets.classes is not None:
        # A class may be unknown, but only if its rows have no weight.
        positions = np.searchsorted(np.array(means["classes"]), targets.classes)
        projection = projection.take(positions, axis=0, mode="clip")
    priors = means["prior"] @ means["projection"]
    return np.array([targets.matrix @ projection[:, k] - prior for k, prior in enumerate(priors)])


def cross_fitted_means(
    means: TargetMeans, levels: np.ndarray, y: Any, weights: np.ndarray, seed: int
) -> np.ndarray:
    """Return the means for training rows, each without the targets of its own random fold."""
    targets = projected_targets(means, y, len(levels))
    folds = np.random.default_rng(seed).integers(N_FOLDS, size=len(levels))
    groups = levels * N_FOLDS + folds
    weights = weights * (levels > 0) / means["row_weight"]
    others = means["weight"][levels] - np.bincount(groups, weights)[groups]
    result = np.empty((len(levels), len(targets)))
    for k, target in enumerate(targets):
        own = np.bincount(groups, weights * target)[groups]
        result[:, k] = (means["sums"][levels, k] - own) / (others.clip(0) + means["smoothing"])
    # With no other row the difference is only rounding, but even that depends on the target.
    result[others < 1e-9] = 0
    return result
