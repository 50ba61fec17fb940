"""The backward pass of a layered network, without the sum over rows."""

import math
from typing import TypeAlias

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._network.base import Arrays, Tape
from skmlp._network.dense import DenseNetwork
from skmlp._network.embedding import Embedder

Factors: TypeAlias = list[tuple[NDArray, NDArray]]


def row_gradients(network: DenseNetwork, arrays: Arrays, tape: Tape, delta: NDArray) -> Factors:
    """What each dense row adds to the gradient in `Network.backward`, in factors.

    A pair of ``inputs`` (m, rows) and ``deltas`` (n, rows) stands for the next m·n entries of the
    flat vector: each row's outer product of the two. Only the deltas depend on ``delta``. Rows come
    last so that products run along them, however narrow the layers are.
    """
    ones, pairs = np.ones((1, len(delta))), []
    for layer in reversed(range(len(network.widths))):
        if layer < len(network.activations):
            if network.slopes:
                bend = tape.saved[f"activated_{layer}"] - tape.sums[layer]
                pairs.append((ones, (delta * bend).T))
            delta = network._through_units(np, arrays, tape, layer, delta, None, 0.0)
        # The intercepts follow the matrix, as if they were its row for an input of 1.
        pairs.append((np.concatenate([tape.saved[f"inputs_{layer}"].T, ones]), delta.T))
        if layer or network.input_scales or network.embedder:
            delta = delta @ arrays[f"coef_{layer}"].T
    if network.input_scales:
        pairs.append((ones, (delta * tape.saved["unscaled"]).T))
        delta = delta * arrays["input_scale"]
    if network.embedder:
        pairs.append((ones, _of_embedding(network.embedder, arrays, tape, delta)))
    return [(np.ascontiguousarray(a), np.ascontiguousarray(b)) for a, b in reversed(pairs)]


def _of_embedding(embedder: Embedder, arrays: Arrays, tape: Tape, delta: NDArray) -> NDArray:
    x, angles, bases = (tape.saved[name].swapaxes(1, 2) for name in ("x", "angles", "bases"))
    appended = delta.T[-embedder.width :].reshape(len(embedder.columns), embedder.n_outputs, -1)
    by_phase = -math.tau * np.sin(angles) * (arrays["mixing"][:, : embedder.n_waves] @ appended)
    by_mixing = bases[:, :, None] * appended[:, None]
    blocks = by_phase * x, by_phase, by_mixing
    return np.concatenate([block.reshape(-1, len(delta)) for block in blocks])
