"""What ``predict_distribution`` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit
from sklearn.utils import check_random_state

from skmlp._base.checks import check_integer, invalid
from skmlp._base.typing import NDArray
from skmlp._model.support import Support

#: Those of the quantiles that describe a distribution.
LEVELS = np.r_[0.001, 0.003, 0.01, np.arange(1, 40) / 40, 0.99, 0.997, 0.999]
LOGITS = logit(LEVELS)
MEDIAN = len(LEVELS) // 2
_MEAN_LOGITS = np.linspace(-9, 9, 361)


def segments(known: NDArray, wanted: NDArray) -> tuple[NDArray, NDArray]:
    """For linear interpolation: the place of the known point before each wanted one, and its share
    of the way to the next. Beyond the ends the first or last segment goes on.
    """
    before = (np.searchsorted(known, wanted, "right") - 1).clip(0, len(known) - 2)
    return before, (wanted - known[before]) / (known[before + 1] - known[before])


@dataclass(frozen=True, eq=False, repr=False)
class Distribution:
    """A predictive distribution for each row, and for each of several targets.

    Arguments broadcast against the shape of the predictions, as in a frozen distribution of
    SciPy's: a number holds for all rows, ``y`` gives each row its own, and a column such as
    ``[[0.1], [0.9]]`` gives a row of results for each entry.
    """

    #: The latent quantiles at the `LEVELS`, which are the last axis. Between them, and beyond, they
    #: are linear in the level's log odds. They are NaN for a target that was hardly ever held out.
    _quantiles: NDArray
    _low: NDArray
    _high: NDArray
    _support: Support

    def __repr__(self) -> str:
        return f"<predictive distributions of shape {self._low.shape}>"

    def cdf(self, x: Any) -> NDArray:
        """Compute the probability that the target is ``x`` or less.

        Parameters
        ----------
        x : float or array-like

        Returns
        -------
        probabilities : ndarray
        """
        x = self._broadcast("x", x)
        latent, before = self._support.upper_edge(x), np.zeros(x.shape, np.intp)
        for place in range(1, len(LEVELS) - 1):
            before += self._quantiles[..., place] <= latent
        start, end = self._at(before), self._at(before + 1)
        with np.errstate(all="ignore"):
            share = np.where(latent == end, 1, (latent - start) / (end - start))
        found = expit(LOGITS[before] + share * np.diff(LOGITS)[before])
        return np.where(x < self._low, 0.0, np.where(x >= self._high, 1.0, found))

    def ppf(self, q: Any) -> NDArray:
        """Compute quantiles. They are whole numbers if all targets of ``fit`` were.

        Parameters
        ----------
        q : float or array-like
            Levels from 0 to 1.

        Returns
        -------
        quantiles : ndarray
        """
        q = self._probabilities("q", q)
        before, share = segments(LOGITS, logit(q))
        start, end = self._at(before), self._at(before + 1)
        with np.errstate(invalid="ignore"):
            latent = np.where(start == end, start, start + share * (end - start))
        latent = np.where(np.isnan(latent), np.where(q < 0.5, -np.inf, np.inf), latent)
        return self._support.observed(latent).clip(self._low, self._high)

    def interval(self, confidence: Any = 0.9) -> tuple[NDArray, NDArray]:
        """Compute central intervals, with as much probability below as above.

        Parameters
        ----------
        confidence : float or array-like, default=0.9
            The probability that an interval holds the target, with its bounds.

        Returns
        -------
        low, high : ndarray
        """
        confidence = self._probabilities("confidence", confidence)
        return self.ppf((1 - confidence) / 2), self.ppf((1 + confidence) / 2)

    def mean(self) -> NDArray:
        """Compute the means. Under a loss that estimates means, they are close to ``predict``.

        Returns
        -------
        means : ndarray
        """
        levels = expit(_MEAN_LOGITS)
        weights = levels * (1 - levels)
        total = np.zeros(self._low.shape)
        for level, weight in zip(levels, weights / weights.sum(), strict=True):
            total += weight * self.ppf(level)
        return total

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Any = None) -> NDArray:
        """Draw targets, independently for each row and each of several targets.

        Parameters
        ----------
        size : int or tuple of int, default=None
            The shape of the result: by default that of the predictions. ``(1000, len(X))`` gives a
            thousand draws for each row.
        random_state : int, Generator, RandomState instance or None, default=None

        Returns
        -------
        draws : ndarray
        """
        is_generator = isinstance(random_state, np.random.Generator)
        rng = random_state if is_generator else check_random_state(random_state)
        return self.ppf(
            self._broadcast("size", rng.random(self._low.shape if size is None else size))
        )

    def _at(self, places: NDArray) -> NDArray:
        return self._quantiles[(*np.indices(self._low.shape, sparse=True), places)]

    def _broadcast(self, name: str, values: Any) -> NDArray:
        shape = self._low.shape
        try:
            values = np.asarray(values, np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} must hold real numbers. {error}") from None
        try:
            return np.broadcast_to(values, np.broadcast_shapes(values.shape, shape))
        except ValueError:
            raise ValueError(
                f"{name} gives the shape {values.shape}, which does not broadcast against that of "
                f"the predictions, {shape}. For several results in each row, put their axis first, "
                f"as in the shape {(values.size, *shape)}."
            ) from None

    def _probabilities(self, name: str, values: Any) -> NDArray:
        values = self._broadcast(name, values)
        if not ((values >= 0) & (values <= 1)).all():
            raise ValueError(f"{name} must lie between 0 and 1.")
        return values


def one_of(distribution: Distribution, row: int, output: int) -> tuple[Distribution, float]:
    """That of one row and target, and the `Support.step` of its values."""
    quantiles, low, high, support = vars(distribution).values()
    n_rows, n_targets = len(low), len(support.step)
    for name, index, size in ("row", row, n_rows), ("output", output, n_targets):
        if check_integer(name, index, -size) >= size:
            raise invalid(name, index, f"less than {size}")
    place = (row, output)[: low.ndim]
    own = Support(*(values[..., output] for values in vars(support).values()))
    return Distribution(quantiles[place], low[place], high[place], own), float(own.step)
