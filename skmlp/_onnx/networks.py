"""The forward passes of `skmlp/_network`, in float32."""

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._model.member import Member
from skmlp._network.dense import DenseNetwork
from skmlp._network.graph import GraphNetwork
from skmlp._network.inputs import Inputs, numbers_of
from skmlp._onnx.graph import FLOAT, Value, refuse_unknown, side_by_side
from skmlp._onnx.stages import STAGES
from skmlp._onnx.stages.layers import activate


def raw_outputs(member: Member, X: Value | Inputs) -> Value:
    """One member's outputs before any link."""
    network, arrays, values = member.network, member.arrays(FLOAT), numbers_of(X)
    if isinstance(network, GraphNetwork):
        return _graph(network, arrays, values)
    assert isinstance(network, DenseNetwork)
    refuse_unknown("the network", (stage.tag for stage in network.stages), STAGES)
    unused = {"inputs": X if isinstance(X, Inputs) else Inputs(X), "numbers": values, **arrays}
    for stage in network.stages:
        values = STAGES[stage.tag](stage, unused, values)
    refuse_unknown("the network", unused, ["inputs", "numbers"])
    return values


def _graph(network: GraphNetwork, arrays: dict[str, NDArray], X: Value) -> Value:
    """The units of one depth are computed together, as a small dense layer."""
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
            values = side_by_side([values, activate(network.activation, sums)])
            places[nodes] = n_values + np.arange(len(nodes))
            n_values += len(nodes)
    return sums
