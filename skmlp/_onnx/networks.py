"""The forward passes of `skmlp/_network`, in float32."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._model.member import Member
from skmlp._network.activations import SELU_ALPHA, SELU_SCALE
from skmlp._network.dense import DenseNetwork
from skmlp._network.embedding import Embedder
from skmlp._network.graph import GraphNetwork
from skmlp._onnx.graph import FLOAT, Value, refusal, refuse_unknown, side_by_side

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

#: Parameter arrays by block name. A pass removes those that it uses.
Unused = dict[str, NDArray]


def raw_outputs(member: Member, X: Value) -> Value:
    """One member's outputs before any link."""
    network, arrays = member.network, member.arrays(FLOAT)
    name = type(network).__name__
    if type(network) is DenseNetwork:
        outputs = _dense(network, arrays, X)
    elif type(network) is GraphNetwork:
        outputs = _graph(network, arrays, X)
    else:
        raise refusal(name, "the exporter does not know this kind of network.")
    refuse_unknown(name, arrays, ())
    return outputs


def _check_fields(part: object, *known: str) -> None:
    fields = [field.name for field in dataclasses.fields(part)]  # type: ignore[arg-type]
    refuse_unknown(type(part).__name__, fields, known)


def _activate(name: str, z: Value) -> Value:
    if name not in _ACTIVATIONS:
        raise refusal(f"the activation {name!r}", "the exporter does not know it.")
    return _ACTIVATIONS[name](z)


def _dense(network: DenseNetwork, arrays: Unused, values: Value) -> Value:
    _check_fields(
        network, "n_inputs", "widths", "activations", "embedder", "input_scales", "slopes"
    )
    if network.embedder:
        values = side_by_side([values, _embedding(network.embedder, arrays, values)])
    if network.input_scales:
        values = values * arrays.pop("input_scale")
    for layer in range(len(network.widths)):
        z = values @ arrays.pop(f"coef_{layer}") + arrays.pop(f"intercept_{layer}")
        if layer < len(network.activations):
            values = _activate(network.activations[layer], z)
            if network.slopes:
                values = z + (values - z) * arrays.pop(f"slope_{layer}")
    return z


def _embedding(embedder: Embedder, arrays: Unused, X: Value) -> Value:
    _check_fields(embedder, "columns", "n_waves", "ramp_starts", "ramp_slopes", "n_outputs")
    x = X.columns(embedder.columns[:, np.newaxis]).apply("Transpose", perm=[1, 0, 2])
    frequency, phase = (arrays.pop(name)[:, np.newaxis] for name in ("frequency", "phase"))
    bases = []  # each (columns, rows, functions)
    if embedder.n_waves:
        bases.append(((x * frequency + phase) * math.tau).apply("Cos"))
    if embedder.ramp_starts.size:
        ramps = (x - embedder.ramp_starts[:, np.newaxis]) * embedder.ramp_slopes[:, np.newaxis]
        bases.append(ramps.apply("Clip", 0, 1))
    mixed = side_by_side(bases, axis=2) @ arrays.pop("mixing")
    return mixed.apply("Transpose", perm=[1, 0, 2]).reshape_rows(embedder.width)


def _graph(network: GraphNetwork, arrays: Unused, X: Value) -> Value:
    """The units of one depth are computed together, as a small dense layer."""
    _check_fields(network, "n_inputs", "n_hidden", "n_units", "sources", "targets", "activation")
    coef, intercept = arrays.pop("coef_0"), arrays.pop("intercept_0")
    first, sources, targets = network.n_inputs, network.sources, network.targets
    depth = np.repeat([0, 1], [first, network.n_units])
    for source, target in zip(sources, targets, strict=True):
        depth[target] = max(depth[target], depth[source] + 1)
    depth[first + network.n_hidden :] = last = depth.max() + 1
    # The nodes so far, and each one's column among them.
    values, n_values, places = X, first, np.arange(len(depth))
    for level in np.unique(depth[first:]):
        nodes, edges = np.flatnonzero(depth == level), depth[targets] == level
        needed, rows = np.unique(places[sources[edges]], return_inverse=True)
        weights = np.zeros((len(needed), len(nodes)))
        weights[rows, np.searchsorted(nodes, targets[edges])] = coef[edges]
        sums = values.columns(needed) @ weights if len(needed) else X.fill(0)
        sums = sums + intercept[nodes - first]
        if level < last:
            values = side_by_side([values, _activate(network.activation, sums)])
            places[nodes] = n_values + np.arange(len(nodes))
            n_values += len(nodes)
    return sums
