"""The losses. Each maps raw outputs z and targets y to a loss per row, and its derivative by z."""

from collections.abc import Callable

from skmlp._base.typing import Namespace, Tensor
from skmlp._network.activations import logistic, softplus

Pair = tuple[Tensor, Tensor]


def _squared_error(xp: Namespace, z: Tensor, y: Tensor, _: float, __: Tensor) -> Pair:
    error = z - y
    return 0.5 * (error * error).sum(1), error


def _absolute_error(xp: Namespace, z: Tensor, y: Tensor, _: float, __: Tensor) -> Pair:
    return xp.abs(z - y).sum(1), xp.sign(z - y)


def _huber(xp: Namespace, z: Tensor, y: Tensor, delta: float, _: Tensor) -> Pair:
    clipped = xp.clip(z - y, -delta, delta)
    return (clipped * (z - y - 0.5 * clipped)).sum(1), clipped


def _quantile(xp: Namespace, z: Tensor, y: Tensor, _: float, levels: Tensor) -> Pair:
    error = z.reshape(*y.shape, len(levels)) - y[:, :, None]
    derivative = xp.where(error > 0, 1 - levels, -levels)
    return (derivative * error).reshape(z.shape).sum(1), derivative.reshape(z.shape)


# The next three are half the unit deviance, with z the logarithm of the mean.
def _poisson(xp: Namespace, z: Tensor, y: Tensor, _: float, __: Tensor) -> Pair:
    mean = xp.exp(z)
    return (y * (xp.log(xp.where(y > 0, y, 1.0)) - z) - y + mean).sum(1), mean - y


def _gamma(xp: Namespace, z: Tensor, y: Tensor, _: float, __: Tensor) -> Pair:
    ratio = y * xp.exp(-z)
    return (z - xp.log(y) + ratio - 1).sum(1), 1 - ratio


def _tweedie(xp: Namespace, z: Tensor, y: Tensor, power: float, _: Tensor) -> Pair:
    one, two = 1 - power, 2 - power  # neither is 0: those powers are the two losses above
    observed, expected = y * xp.exp(one * z), xp.exp(two * z)
    return (y**two / (one * two) - observed / one + expected / two).sum(1), expected - observed


def _logistic(xp: Namespace, z: Tensor, y: Tensor, _: float, label_weights: Tensor) -> Pair:
    weight = xp.where(y > 0.5, label_weights[1], label_weights[0])
    sign = 1 - 2 * y  # This form keeps the digits of a confident, right answer.
    return (weight * softplus(xp, sign * z)).sum(1), weight * sign * logistic(xp, sign * z)


def _softmax(xp: Namespace, z: Tensor, y: Tensor, _: float, classes: Tensor) -> Pair:
    shifted = z - xp.amax(z, 1)[:, None]
    powers = xp.exp(shifted)
    total, true = powers.sum(1), y == classes
    probabilities = powers / total[:, None]
    loss = xp.log(total) - xp.where(true, shifted, 0.0).sum(1)
    return loss, xp.where(true, probabilities - 1, probabilities)


LOSSES: dict[str, Callable[[Namespace, Tensor, Tensor, float, Tensor], Pair]] = {
    "squared_error": _squared_error,
    "absolute_error": _absolute_error,
    "huber": _huber,
    "quantile": _quantile,
    "poisson": _poisson,
    "gamma": _gamma,
    "tweedie": _tweedie,
    "logistic": _logistic,
    "softmax": _softmax,
}
