"""The backward pass of a layered network, without the sum over rows."""

import math

import numpy as np

from skmlp._network.base import Arrays, Tape
from skmlp._network.dense import DenseNetwork
from skmlp._network.embedding import Embedder
from skmlp._typing import NDArray


def row_gradients(network: DenseNetwork, arrays: Arrays, tape: Tape, delta: NDArray) -> NDArray:
    """What each dense row adds to the gradient in `Network.backward`, as (parameters, rows).

    Rows come last so that every product runs along them, however narrow the layers are.
    """
    n_rows = len(delta)
    result = np.empty((network.n_parameters, n_rows))
    parts = {b.name: result[b.start : b.stop].reshape(*b.shape, n_rows) for b in network.blocks}
    for layer in reversed(range(len(network.widths))):
        if layer < len(network.activations):
            if network.slopes:
                bend = tape.saved[f"activated_{layer}"] - tape.sums[layer]
                parts[f"slope_{layer}"][...] = (delta * bend).T
            delta = network._through_units(np, arrays, tape, layer, delta, None, 0.0)
        parts[f"intercept_{layer}"][...] = delta.T
        inputs = np.ascontiguousarray(tape.saved[f"inputs_{layer}"].T)
        np.multiply(inputs[:, None], parts[f"intercept_{layer}"], out=parts[f"coef_{layer}"])
        if layer or network.input_scales or network.embedder:
            delta = delta @ arrays[f"coef_{layer}"].T
    if network.input_scales:
        parts["input_scale"][...] = (delta * tape.saved["unscaled"]).T
        delta = delta * arrays["input_scale"]
    if network.embedder:
        _through_embedding(network.embedder, arrays, tape, delta[:, network.n_inputs :], parts)
    return result


def _through_embedding(
    embedder: Embedder, arrays: Arrays, tape: Tape, delta: NDArray, parts: Arrays
) -> None:
    x, angles, bases = (tape.saved[name].swapaxes(1, 2) for name in ("x", "angles", "bases"))
    delta = delta.T.reshape(len(embedder.columns), embedder.n_outputs, -1)
    parts["mixing"][...] = bases[:, :, None] * delta[:, None]
    by_wave = arrays["mixing"][:, : embedder.n_waves] @ delta
    parts["phase"][...] = -math.tau * np.sin(angles) * by_wave
    parts["frequency"][...] = parts["phase"] * x
