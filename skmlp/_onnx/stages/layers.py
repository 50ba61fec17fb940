"""The stages of `_network/stages/layers.py`."""

from collections.abc import Callable
from typing import Any

from skmlp._network.activations import SELU_ALPHA, SELU_SCALE
from skmlp._network.stages import Linear, Nonlinearity, Scales
from skmlp._onnx.graph import FLOAT, Value, refusal

_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "identity": lambda z: z,
    "relu": lambda z: z.apply("Relu"),
    "leaky_relu": lambda z: z.apply("LeakyRelu", alpha=0.01),
    "elu": lambda z: z.apply("Elu"),
    "selu": lambda z: z.apply("Selu", alpha=SELU_ALPHA, gamma=SELU_SCALE),
    "gelu": lambda z: z.apply("Gelu", approximate="tanh"),
    "silu": lambda z: z * z.apply("Sigmoid"),
    "mish": lambda z: z * z.apply("Softplus").apply("Tanh"),
    "softplus": lambda z: z.apply("Softplus"),
    "tanh": lambda z: z.apply("Tanh"),
    "logistic": lambda z: z.apply("Sigmoid"),
    "softsign": lambda z: z.apply("Softsign"),
    "bent_identity": lambda z: ((z * z + 1).apply("Sqrt") - 1) / 2 + z,
    "sine": lambda z: z.apply("Sin"),
    "radial_basis": lambda z: (-(z * z)).apply("Exp"),
    "hard_limit": lambda z: z.apply("GreaterOrEqual", 0).cast(FLOAT),
}


def activate(name: str, z: Value) -> Value:
    if name not in _ACTIVATIONS:
        raise refusal(f"the activation {name!r}", "the exporter does not know it.")
    return _ACTIVATIONS[name](z)


def scales(stage: Scales, arrays: dict[str, Any], values: Value) -> Value:
    return values * arrays.pop("input_scale")


def linear(stage: Linear, arrays: dict[str, Any], values: Value) -> Value:
    return values @ arrays.pop(f"coef_{stage.layer}") + arrays.pop(f"intercept_{stage.layer}")


def nonlinearity(stage: Nonlinearity, arrays: dict[str, Any], z: Value) -> Value:
    values = activate(stage.activation, z)
    return z + (values - z) * arrays.pop(f"slope_{stage.layer}") if stage.slopes else values
