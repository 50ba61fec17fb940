"""The activation functions and their derivatives."""

from collections.abc import Callable
from typing import NamedTuple

from skmlp._base.typing import Namespace, Tensor

SELU_SCALE = 1.0507009873554805
SELU_ALPHA = 1.6732632423543772
_GELU_SCALE = 0.7978845608028654  # √(2/π)
_GELU_CUBIC = 0.044715


class Activation(NamedTuple):
    """``value(xp, z)``, ``derivative(xp, z, value)``, and the initialiser that suits it."""

    value: Callable[[Namespace, Tensor], Tensor]
    derivative: Callable[[Namespace, Tensor, Tensor], Tensor]
    initializer: str


def logistic(xp: Namespace, z: Tensor) -> Tensor:
    """1 / (1 + e^−z), in a form that cannot overflow."""
    small = xp.exp(-xp.abs(z))
    return xp.where(z >= 0, 1.0, small) / (1 + small)


def softplus(xp: Namespace, z: Tensor) -> Tensor:
    """ln(1 + e^z), in a form that cannot overflow."""
    return xp.clip(z, 0, None) + xp.log1p(xp.exp(-xp.abs(z)))


def _elu(xp: Namespace, z: Tensor, alpha: float = 1.0) -> Tensor:
    return xp.where(z > 0, z, alpha * xp.expm1(xp.clip(z, None, 0)))


def _gelu_gate(xp: Namespace, z: Tensor) -> Tensor:
    # ½(1 + tanh u) is the logistic of 2u.
    return logistic(xp, 2 * _GELU_SCALE * (z + _GELU_CUBIC * z * z * z))


def _gelu_derivative(xp: Namespace, z: Tensor, _: Tensor) -> Tensor:
    gate = _gelu_gate(xp, z)
    return gate + z * gate * (1 - gate) * 2 * _GELU_SCALE * (1 + 3 * _GELU_CUBIC * z * z)


def _silu_derivative(xp: Namespace, z: Tensor, a: Tensor) -> Tensor:
    gate = logistic(xp, z)
    return gate + a * (1 - gate)


def _mish_derivative(xp: Namespace, z: Tensor, _: Tensor) -> Tensor:
    gate = xp.tanh(softplus(xp, z))
    return gate + z * (1 - gate * gate) * logistic(xp, z)


ACTIVATIONS: dict[str, Activation] = {
    "identity": Activation(lambda xp, z: z, lambda xp, z, a: xp.ones_like(z), "glorot"),
    "relu": Activation(lambda xp, z: xp.clip(z, 0, None), lambda xp, z, a: xp.sign(a), "he"),
    "leaky_relu": Activation(
        lambda xp, z: xp.where(z >= 0, z, 0.01 * z),
        lambda xp, z, a: xp.where(z >= 0, xp.ones_like(z), 0.01),
        "he",
    ),
    "elu": Activation(_elu, lambda xp, z, a: xp.where(z > 0, 1.0, a + 1), "lecun"),
    "selu": Activation(
        lambda xp, z: SELU_SCALE * _elu(xp, z, SELU_ALPHA),
        lambda xp, z, a: xp.where(z > 0, SELU_SCALE, a + SELU_SCALE * SELU_ALPHA),
        "lecun",
    ),
    "gelu": Activation(lambda xp, z: z * _gelu_gate(xp, z), _gelu_derivative, "he"),
    "silu": Activation(lambda xp, z: z * logistic(xp, z), _silu_derivative, "he"),
    "mish": Activation(lambda xp, z: z * xp.tanh(softplus(xp, z)), _mish_derivative, "he"),
    "softplus": Activation(softplus, lambda xp, z, a: logistic(xp, z), "he"),
    "tanh": Activation(lambda xp, z: xp.tanh(z), lambda xp, z, a: 1 - a * a, "glorot"),
    "logistic": Activation(logistic, lambda xp, z, a: a * (1 - a), "glorot"),
    "softsign": Activation(
        lambda xp, z: z / (1 + xp.abs(z)), lambda xp, z, a: 1 / (1 + xp.abs(z)) ** 2, "glorot"
    ),
    "bent_identity": Activation(
        lambda xp, z: (xp.sqrt(z * z + 1) - 1) / 2 + z,
        lambda xp, z, a: z / (2 * xp.sqrt(z * z + 1)) + 1,
        "he",
    ),
    "sine": Activation(lambda xp, z: xp.sin(z), lambda xp, z, a: xp.cos(z), "glorot"),
    "radial_basis": Activation(lambda xp, z: xp.exp(-z * z), lambda xp, z, a: -2 * z * a, "glorot"),
    "hard_limit": Activation(
        lambda xp, z: xp.where(z >= 0, xp.ones_like(z), 0.0),
        lambda xp, z, a: xp.zeros_like(z),
        "glorot",
    ),
}
