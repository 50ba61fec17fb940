"""The second derivative of each loss by a row's raw outputs, as a sum of squares."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import expit, softmax

from skmlp._base.typing import NDArray
from skmlp._engine.settings import LossSettings


def _huber(z: NDArray, y: NDArray, loss: LossSettings) -> NDArray:
    # The tails are straight, which would leave no step to take far from the fit. This is the
    # curvature of the flattest parabola above them, as in reweighted least squares.
    return loss.parameter / np.maximum(np.abs(z - y), loss.parameter)


def _tweedie(z: NDArray, y: NDArray, loss: LossSettings) -> NDArray:
    one, two = 1 - loss.parameter, 2 - loss.parameter
    # For a power outside [1, 2] the loss is not convex everywhere.
    return np.maximum(two * np.exp(two * z) - one * y * np.exp(one * z), 0)


def _logistic(z: NDArray, y: NDArray, loss: LossSettings) -> NDArray:
    return np.where(y > 0.5, loss.constants[1], loss.constants[0]) * expit(z) * expit(-z)


#: The losses in which the outputs do not interact, and the curvature along each output.
_DIAGONALS: dict[str, Callable[[NDArray, NDArray, LossSettings], NDArray]] = {
    "squared_error": lambda z, y, loss: np.ones_like(z),
    "huber": _huber,
    "poisson": lambda z, y, loss: np.exp(z),
    "gamma": lambda z, y, loss: y * np.exp(-z),
    "tweedie": _tweedie,
    "logistic": _logistic,
}


def require_curvature(loss: LossSettings) -> None:
    """Refuse a loss that has no Gauss-Newton matrix."""
    if loss.custom is not None:
        problem = "a custom loss supplies none"
    elif loss.name != "softmax" and loss.name not in _DIAGONALS:
        problem = f"the {loss.name} loss has none"
    else:
        return
    raise ValueError(
        f"solver='lm' and the Gauss-Newton matrix need the curvature of the loss, and {problem}. "
        "Use loss='huber' or 'squared_error', or another solver."
    )


def curvature_roots(loss: LossSettings, z: NDArray, y: NDArray) -> Iterator[NDArray]:
    """For each output an array shaped as z. Over them, a row's Σ root·rootᵀ is its curvature."""
    if loss.name == "softmax":  # diag(p) − ppᵀ = Σₖ pₖ(eₖ − p)(eₖ − p)ᵀ
        scales = np.sqrt(centre := softmax(z, axis=1))
    else:
        diagonal = np.where(np.isnan(y), 0, _DIAGONALS[loss.name](z, y, loss))
        scales, centre = np.sqrt(diagonal), np.zeros(())
    outputs = np.arange(z.shape[1])
    for k in outputs:
        yield scales[:, k, None] * ((outputs == k) - centre)
