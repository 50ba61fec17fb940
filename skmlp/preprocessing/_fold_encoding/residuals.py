"""A quick additive model of binned columns, and what a further column would add to it."""

import heapq
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

# The quantiles that part the bins. The tails, where rare classes live, get finer ones.
_SHARES = np.array([0.015, 0.04, *np.linspace(0.09, 0.91, 11), 0.96, 0.985])
_ZERO, _MISSING = len(_SHARES) + 1, len(_SHARES) + 2
N_BINS = len(_SHARES) + 3
_ROWS_FOR_EDGES = 512
_BATCH = 128
#: A bin's step is shrunk as if it had this many more rows, whose residual is 0.
_PRIOR_ROWS = 10.0
_SHORTLIST = 96
#: Over ordered bins, a bend costs this many times what a step does, so few rows give smooth curves.
_STIFFNESS = 10.0
_IDENTITY = np.eye(N_BINS)
_BENDS = np.diff(_IDENTITY[:_ZERO], 2, axis=0)
_PENALTY = _STIFFNESS * _BENDS.T @ _BENDS + _IDENTITY / 2


def binned(values: np.ndarray) -> np.ndarray:
    """Bin each row of `values`, which must be in random order. 0 and NaN have their own bins."""
    ordered = np.sort(values[:, :_ROWS_FOR_EDGES], axis=1)
    n_known = (ordered == ordered).sum(axis=1, keepdims=True)
    edges = np.take_along_axis(ordered, (_SHARES * n_known).astype(np.intp), axis=1)
    bins = np.zeros(values.shape, np.uint8)
    for edge in edges.T:
        bins += (values > edge[:, None]).view(np.uint8)
    for special, where in (_ZERO, values == 0), (_MISSING, values != values):
        np.maximum(bins, where.view(np.uint8) * np.uint8(special), out=bins)
    return bins


class Residuals:
    """Boosting with one table of steps at a time. Rows of weight zero have no part in it.

    Each row of `targets` is fitted alone: by the logistic loss if it is 0 or 1, else by squares.
    """

    def __init__(self, targets: np.ndarray, weights: np.ndarray, logistic: bool) -> None:
        self.targets, self.weights, self.logistic = targets * (weights > 0), weights, logistic
        mean = np.average(self.targets, axis=1, weights=weights)[:, None]
        mean = mean.clip(1e-6, 1 - 1e-6) if logistic else mean
        self.raw = np.zeros(targets.shape) + (logit(mean) if logistic else mean)
        self.prior = _PRIOR_ROWS * (np.sqrt(mean * (1 - mean)) / 2 if logistic else 0 * mean + 1)
        self._refresh()

    def _refresh(self) -> None:
        fitted = expit(self.raw) if self.logistic else self.raw
        self.slopes = (self.targets - fitted) * self.weights
        self.squares = self.slopes * self.slopes
        # Under squares, all targets have the same.
        self.curvatures = (
            fitted * (1 - fitted) * self.weights if self.logistic else self.weights[None]
        )

    def absorb(self, bins: np.ndarray, rate: float, ordered: bool = False) -> None:
        """Take a Newton step in each bin."""
        bins = bins.astype(np.intp, copy=False)
        if ordered:
            slopes, curvatures = (_sums(bins, v, N_BINS) for v in (self.slopes, self.curvatures))
            hessian = self.prior[:, :, None] * _PENALTY + curvatures[:, :, None] * _IDENTITY
            steps = np.linalg.solve(hessian, slopes[:, :, None])[:, :, 0]
        else:
            steps = _sums(bins, self.slopes) / (_sums(bins, self.curvatures) + self.prior)
        self.raw += (rate * steps.clip(-2, 2)).take(bins, axis=1)
        self._refresh()

    def gain(self, bins: np.ndarray) -> tuple[float, float]:
        """Return what a step in each bin would gain on new rows, and that figure's noise."""
        bins = bins.astype(np.intp, copy=False)
        sums = (_sums(bins, part) for part in (self.slopes, self.squares, self.curvatures))
        gain, noise = self._gain(*sums)
        return float(gain), float(noise)

    def gains(self, bins: np.ndarray) -> np.ndarray:
        """Return the `gain` of each column of a matrix of bins, with one product for many."""
        parts = np.vstack(np.broadcast_arrays(self.slopes, self.squares, self.curvatures))
        parts = parts.T.astype("f4", order="C")
        n_rows, n_columns = bins.shape
        gains, ones = np.empty(n_columns), np.ones(n_rows * min(n_columns, _BATCH), np.float32)
        for start in range(0, n_columns, _BATCH):
            width = min(_BATCH, n_columns - start)
            places = bins[:, start : start + width] + N_BINS * np.arange(width, dtype=np.int32)
            pattern = places.ravel(), np.arange(n_rows + 1, dtype=np.int32) * width
            one_hot = sparse.csc_array((ones[: places.size], *pattern), (N_BINS * width, n_rows))
            sums = (one_hot @ parts).reshape(width, N_BINS, 3, -1).transpose(2, 0, 3, 1)
            gains[start : start + width] = self._gain(*sums)[0]
        return gains

    def _gain(self, slopes: Any, squares: Any, curvatures: Any) -> tuple[Any, Any]:
        """Count only products of two different rows' residuals: by chance, those average 0."""
        shrunk = curvatures + self.prior
        gain = ((slopes**2 - squares) / shrunk).sum(axis=(-1, -2))
        return gain, np.sqrt(2 * ((squares / shrunk) ** 2).sum(axis=(-1, -2)))

    def choose(
        self,
        gains: np.ndarray,
        bins_of: Callable[[int], np.ndarray],
        most: int,
        least_score: float,
        rate: float,
    ) -> list[int]:
        """Absorb the best candidates in turn, so that each adds to those before it.

        Gains seldom grow, so a candidate is only scored again when its old gain is the best.
        """
        queue = [(-gains[k], k) for k in np.argsort(-gains, kind="stable")[:_SHORTLIST].tolist()]
        chosen: list[int] = []
        while queue and len(chosen) < most:
            k = heapq.heappop(queue)[1]
            bins = bins_of(k)
            gain, noise = self.gain(bins)
            if gain <= least_score * noise:
                continue
            if queue and gain < -queue[0][0]:
                heapq.heappush(queue, (-gain, k))
            else:
                chosen.append(k)
                self.absorb(bins, rate)
        return chosen


def _sums(bins: np.ndarray, values: np.ndarray, n: int = 0) -> np.ndarray:
    if len(values) == 1:
        return np.bincount(bins, values[0], n)[None]
    return np.array([np.bincount(bins, row, n) for row in values])
