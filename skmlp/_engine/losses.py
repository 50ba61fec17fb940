"""The losses. Each maps raw outputs z and targets y to a loss per row, and its derivative by z.

The formulas give a loss for each target. One that is NaN is missing: it adds nothing to either.
"""

from collections.abc import Callable

from skmlp._base.typing import Namespace, Tensor
from skmlp._network.activations import logistic, softplus

Pair = tuple[Tensor, Tensor]
Formula = Callable[[Namespace, Tensor, Tensor, float, Tensor], Pair]


def _squared_error(xp: Namespace, z: Tensor, y: Tensor, _: float, __: Tensor) -> Pair:
    error = z - y
    return 0.5 * (error * error), error


def _absolute_error(xp: Namespace, z: Tensor, y: Tensor, _: float, __: Tensor) -> Pair:
    return xp.abs(z - y), xp.sign(z - y)


def _huber(xp: Namespace, z: Tensor, y: Tensor, delta: float, _: Tensor) -> Pair:
    clipped = xp.clip(z - y, -delta, delta)
    return clipped * (z - y - 0.5 * clipped), clipped


def _quantile(xp: Namespace, z: Tensor, y: Tensor, _: float, levels: Tensor) -> Pair:
    error = z.reshape(*y.shape, len(levels)) - y[:, :, None]
    derivative = xp.where(error > 0, 1 - levels, -levels)
    return derivative * error, derivative


# The next three are half the unit deviance, with z the logarithm of the mean.
def _poisson(xp: Namespace, z: Tensor, y: Tensor, _: float, __: Tensor) -> Pair:
    mean = xp.exp(z)
    return y * (xp.log(xp.where(y > 0, y, 1.0)) - z) - y + mean, mean - y


def _gamma(xp: Namespace, z: Tensor, y: Tensor, _: float, __: Tensor) -> Pair:
    ratio = y * xp.exp(-z)
    return z - xp.log(y) + ratio - 1, 1 - ratio


def _tweedie(xp: Namespace, z: Tensor, y: Tensor, power: float, _: Tensor) -> Pair:
    one, two = 1 - power, 2 - power  # neither is 0: those powers are the two losses above
    observed, expected = y * xp.exp(one * z), xp.exp(two * z)
    return y**two / (one * two) - observed / one + expected / two, expected - observed


def _logistic(xp: Namespace, z: Tensor, y: Tensor, _: float, label_weights: Tensor) -> Pair:
    weight = xp.where(y > 0.5, label_weights[1], label_weights[0])
    sign = 1 - 2 * y  # This form keeps the digits of a confident, correct prediction.
    return weight * softplus(xp, sign * z), weight * sign * logistic(xp, sign * z)


def _softmax(xp: Namespace, z: Tensor, y: Tensor, _: float, classes: Tensor) -> Pair:
    shifted = z - xp.amax(z, 1)[:, None]
    powers = xp.exp(shifted)
    total, true = powers.sum(1), y == classes
    probabilities = powers / total[:, None]
    loss = xp.log(total) - xp.where(true, shifted, 0.0).sum(1)
    return loss, xp.where(true, probabilities - 1, probabilities)


# The targets of the next two are probabilities, one for each output, as in distillation.
def _soft_logistic(xp: Namespace, z: Tensor, y: Tensor, _: float, __: Tensor) -> Pair:
    return softplus(xp, z) - y * z, logistic(xp, z) - y


def _soft_softmax(xp: Namespace, z: Tensor, y: Tensor, _: float, __: Tensor) -> Pair:
    shifted = z - xp.amax(z, 1)[:, None]
    powers = xp.exp(shifted)
    total = powers.sum(1)
    return xp.log(total) - (y * shifted).sum(1), powers / total[:, None] - y


def _over_known(formula: Formula) -> Formula:
    def loss(xp: Namespace, z: Tensor, y: Tensor, parameter: float, constants: Tensor) -> Pair:
        missing, cells = xp.isnan(y)[:, :, None], (*y.shape, z.shape[1] // y.shape[1])
        losses, derivative = (
            xp.where(missing, 0.0, part.reshape(cells)).reshape(z.shape)
            for part in formula(xp, z, y, parameter, constants)
        )
        return losses.sum(1), derivative

    return loss


LOSSES: dict[str, Formula] = {
    "squared_error": _over_known(_squared_error),
    "absolute_error": _over_known(_absolute_error),
    "huber": _over_known(_huber),
    "quantile": _over_known(_quantile),
    "poisson": _over_known(_poisson),
    "gamma": _over_known(_gamma),
    "tweedie": _over_known(_tweedie),
    "logistic": _over_known(_logistic),
    "softmax": _softmax,
    "soft_logistic": _over_known(_soft_logistic),
    "soft_softmax": _soft_softmax,
}
