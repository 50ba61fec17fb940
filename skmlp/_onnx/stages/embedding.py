"""The stage of `_network/stages/embedding.py`."""

import math
from typing import Any

import numpy as np

from skmlp._network.stages import Embedder
from skmlp._onnx.graph import Value, side_by_side


def embed(embedder: Embedder, arrays: dict[str, Any], X: Value) -> Value:
    x = X.columns(embedder.columns[:, np.newaxis]).apply("Transpose", perm=[1, 0, 2])
    frequency, phase = (arrays.pop(name)[:, np.newaxis] for name in ("frequency", "phase"))
    bases = []  # each (columns, rows, functions)
    if embedder.n_waves:
        bases.append(((x * frequency + phase) * math.tau).apply("Cos"))
    if embedder.ramp_starts.size:
        ramps = (x - embedder.ramp_starts[:, np.newaxis]) * embedder.ramp_slopes[:, np.newaxis]
        bases.append(ramps.apply("Clip", 0, 1))
    mixed = side_by_side(bases, axis=2) @ arrays.pop("mixing")
    return side_by_side([X, mixed.apply("Transpose", perm=[1, 0, 2]).reshape_rows(embedder.width)])
