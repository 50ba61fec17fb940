"""Target statistics that a row's own target has no part in."""

from typing import NamedTuple

import numpy as np

from skmlp.preprocessing._encoders.target_means import N_FOLDS, estimate_smoothing


class Split(NamedTuple):
    """Which rows may inform which."""

    weights: np.ndarray  # about 1 on average in the training rows, and 0 in the others
    inner: np.ndarray | None  # rows with the same number do not inform each other
    ticks: np.ndarray | None  # ranks in time: only earlier rows inform a row

    @classmethod
    def of(
        cls, weights: np.ndarray, groups: np.ndarray | None, ticks: np.ndarray | None, seed: int
    ) -> "Split":
        """Deal the rows, or whole groups, into inner folds. Time alone needs none."""
        # A stream of its own: made-up data may well have been drawn from `default_rng(seed)`.
        rng, inner = np.random.default_rng(seed).spawn(1)[0], None
        if groups is not None:
            inner = (rng.permutation(groups.max() + 1) % N_FOLDS)[groups]
        elif ticks is None:
            inner = rng.integers(N_FOLDS, size=len(weights))
        # The held-out rows form one more fold, which weighs nothing.
        return cls(weights, None if inner is None else np.where(weights > 0, inner, N_FOLDS), ticks)

    def totals(self, cells: np.ndarray, values: np.ndarray) -> np.ndarray:
        """For each row, sum each row of `values` over the rows of its cell that may inform it."""
        totals = self._within(cells, values)
        if self.inner is not None:
            totals -= self._within(cells.astype(np.intp) * (N_FOLDS + 1) + self.inner, values)
        return totals

    def _within(self, cells: np.ndarray, values: np.ndarray) -> np.ndarray:
        if self.ticks is None:
            return np.array([np.bincount(cells, row)[cells] for row in values])
        n_ticks = int(self.ticks.max()) + 1
        first = cells.astype(np.int64) * n_ticks
        moments, places = np.unique(first + self.ticks, return_inverse=True)
        running = np.cumsum([np.bincount(places + 1, row) for row in values], axis=1)
        return running[:, places] - running[:, moments.searchsorted(first)]


def standardized(targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give each row of `targets` mean 0 and variance 1 over the columns that weigh something."""
    centred = targets - np.average(targets, axis=1, weights=weights)[:, None]
    std = np.sqrt(np.average(centred**2, axis=1, weights=weights))[:, None]
    return centred / np.where(std > 1e-12, std, np.inf)


def cell_means(
    cells: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return each cell's shrunk means of standardized targets, and the weight of the prior."""
    sizes = np.bincount(cells, weights)
    sums = np.array([np.bincount(cells, weights * target) for target in targets])
    seen = np.flatnonzero(sizes[1:]) + 1  # Cell 0 holds the unknown ones.
    smoothing = 1.0
    if len(seen):
        smoothing = estimate_smoothing(sums[:, seen] / np.sqrt(sizes[seen]), sizes[seen].mean())
    return (sums / (sizes + smoothing)).T, smoothing


def honest_means(cells: np.ndarray, targets: np.ndarray, split: Split) -> np.ndarray:
    """Return for each row its cell's shrunk means over the rows that may inform it."""
    weights = split.weights * (cells > 0)
    totals = split.totals(cells, np.vstack([weights, weights * targets]))
    # With no other row the difference is only rounding, but even that depends on the target.
    shrunk = totals[1:] / (totals[0] + cell_means(cells, targets, weights)[1])
    return (shrunk * (totals[0] > 1e-7)).T
