"""Losses, for the regressor's ``loss`` parameter.

They act on the transformed target y and the raw output z, and are summed over several targets.
With e = z − y, ``"squared_error"`` is ½e² and ``"absolute_error"`` is \\|e\\|. As in scikit-learn,
``loss_curve_`` reports the squared error as a mean over the targets.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from skmlp._base.checks import check_choice, check_integer, check_real, invalid, is_sequence
from skmlp._base.option import Option
from skmlp._base.typing import NDArray
from skmlp._engine.settings import LossSettings

__all__ = ["Huber", "Loss", "Quantile", "QuantileMean", "Tweedie"]


class Loss(Option):
    """Base class of the losses. To write your own, define `loss` and `gradient` in a subclass.

    As in any scikit-learn object, ``__init__`` must only store its arguments. Training returns to
    Python at each update.

    Attributes
    ----------
    link : {"identity", "log"}, default="identity"
        With ``"log"`` the network's raw output is the logarithm of the prediction.

    Examples
    --------
    >>> import numpy as np
    >>> from skmlp.losses import Loss
    >>> class LogCosh(Loss):
    ...     def loss(self, y, raw):
    ...         return np.logaddexp(raw - y, y - raw) - np.log(2)
    ...     def gradient(self, y, raw):
    ...         return np.tanh(raw - y)
    """

    link: ClassVar[str] = "identity"

    def loss(self, y: NDArray, raw: NDArray) -> NDArray:
        """Return the loss of each value. A row's loss is the sum over its targets.

        Parameters
        ----------
        y, raw : ndarray of shape (n_rows, n_targets)
            The transformed targets, and the network's outputs before the link.

        Returns
        -------
        loss : ndarray of shape (n_rows, n_targets) or (n_rows,)
            Where y is NaN, the loss and the gradient are ignored. That needs the first shape.
        """
        raise NotImplementedError

    def gradient(self, y: NDArray, raw: NDArray) -> NDArray:
        """Return the derivative of each row's loss by ``raw``.

        Parameters
        ----------
        y, raw : ndarray of shape (n_rows, n_targets)

        Returns
        -------
        gradient : ndarray of shape (n_rows, n_targets)
        """
        raise NotImplementedError

    def _check(self, name: str) -> None:
        if type(self).loss is Loss.loss or type(self).gradient is Loss.gradient:
            raise invalid(name, self, "a Loss that defines loss() and gradient()")
        check_choice(f"{name}.link", self.link, ("identity", "log"))

    def _settings(self) -> LossSettings:
        return LossSettings("custom", custom=self._evaluate)

    def _evaluate(self, y: NDArray, raw: NDArray) -> tuple[NDArray, NDArray]:
        loss = np.asarray(self.loss(y, raw), dtype=raw.dtype)
        gradient = np.ascontiguousarray(self.gradient(y, raw), dtype=raw.dtype)
        if loss.shape not in (raw.shape, raw.shape[:1]) or gradient.shape != raw.shape:
            raise ValueError(
                f"{type(self).__name__} returned a loss of shape {loss.shape} and a gradient of "
                f"shape {gradient.shape} for outputs of shape {raw.shape}."
            )
        if (missing := np.isnan(y)).any():
            if loss.ndim == 1:
                raise ValueError(
                    f"y has missing values, so {type(self).__name__}.loss must return a loss for "
                    "each value, and not one for each row."
                )
            loss, gradient = np.where(missing, 0, loss), np.where(missing, 0, gradient)
        return loss if loss.ndim == 1 else loss.sum(axis=1), gradient


@dataclass(eq=False, repr=False)
class Huber(Loss):
    """½e² for an error e up to ``delta``, and delta·(\\|e\\| − ½delta) beyond it.

    Parameters
    ----------
    delta : float, default=1.0
        In units of the transformed target: in the tabular preset, the standard deviation or four
        interquartile ranges, whichever is less.
    """

    delta: float = 1.0

    def _check(self, name: str) -> None:
        check_real(f"{name}__delta", self.delta, ends="()")

    def _settings(self) -> LossSettings:
        return LossSettings("huber", float(self.delta))


@dataclass(eq=False, repr=False)
class Tweedie(Loss):
    """Half the Tweedie deviance, with a log link.

    With μ = eᶻ and p the power, it is y²⁻ᵖ/((1 − p)(2 − p)) − yμ¹⁻ᵖ/(1 − p) + μ²⁻ᵖ/(2 − p). Its
    limits are ``"poisson"``, y·ln(y/μ) − y + μ, and ``"gamma"``, ln(μ/y) + y/μ − 1.

    Under a log link ``target_transformer="auto"`` only divides by the mean, and a transformer that
    leaves the loss's domain is an error. ``calibration`` shifts the output so that the weighted
    predictions add up to the observed total, which early stopping would otherwise miss.

    Parameters
    ----------
    power : float of at least 1, default=1.5
        1 is Poisson's loss and 2 the gamma loss. Below 2 the target may hold zeros; from 2 on
        it must be positive.
    """

    power: float = 1.5

    link = "log"

    def _check(self, name: str) -> None:
        check_real(f"{name}__power", self.power, 1)

    def _settings(self) -> LossSettings:
        power = float(self.power)
        return LossSettings({1.0: "poisson", 2.0: "gamma"}.get(power, "tweedie"), power)


@dataclass(eq=False, repr=False)
class Quantile(Loss):
    """The pinball loss max(−qe, (1 − q)e), at one level q or summed over several.

    Each level has its own output, which ``calibration`` shifts to cover its share of the rows.
    ``predict_quantiles`` sorts them, so they never cross. ``predict`` gives the one nearest the
    median.

    Parameters
    ----------
    q : float or sequence of float, in (0, 1), default=0.5
    """

    q: float | Sequence[float] = 0.5

    def _check(self, name: str) -> None:
        given = np.asarray(self.q, dtype=object).tolist() if is_sequence(self.q) else [self.q]
        levels = [check_real(f"{name}__q", level, 0, 1, "()") for level in given]
        if not levels or len(set(levels)) < len(levels):
            raise invalid(f"{name}__q", self.q, "one level, or several different ones")

    def _settings(self) -> LossSettings:
        return LossSettings("quantile", constants=np.sort(np.array(self.q, dtype=float, ndmin=1)))


@dataclass(eq=False, repr=False)
class QuantileMean(Loss):
    """The pinball loss at evenly spaced levels. The prediction is the mean of those quantiles.

    It estimates the mean, as the squared error does, but it is robust to outliers. It leaves out
    the far tails, so on a skewed target it needs ``calibration``.

    Parameters
    ----------
    n_levels : int, default=16
    """

    n_levels: int = 16

    def _check(self, name: str) -> None:
        check_integer(f"{name}__n_levels", self.n_levels)

    def _settings(self) -> LossSettings:
        return LossSettings("quantile", constants=(np.arange(self.n_levels) + 0.5) / self.n_levels)


@dataclass(eq=False, repr=False)
class _Named(Loss):
    """A loss that has no settings, and so no public class."""

    name: str

    def _settings(self) -> LossSettings:
        return LossSettings(self.name)


_BY_NAME: dict[str, Loss] = {
    "squared_error": _Named("squared_error"),
    "absolute_error": _Named("absolute_error"),
    "huber": Huber(),
    "poisson": Tweedie(1.0),
    "gamma": Tweedie(2.0),
}
