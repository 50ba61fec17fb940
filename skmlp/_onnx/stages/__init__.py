"""Each stage's forward pass, by its tag.

A pass removes the parameter arrays that it uses. Beside them it finds "inputs" and "numbers", which
are those of a `Tape`.
"""

from collections.abc import Callable
from typing import Any

from skmlp._onnx.graph import Value
from skmlp._onnx.stages import embedding, layers, linear_path, offset, tokens

STAGES: dict[str, Callable[[Any, dict[str, Any], Value], Value]] = {
    "embedder": embedding.embed,
    "scales": layers.scales,
    "linear": layers.linear,
    "nonlinearity": layers.nonlinearity,
    "linear_path": linear_path.linear_path,
    "pooled": tokens.pooled,
    "token_path": tokens.token_path,
    "products": tokens.products,
    "mute": offset.mute,
    "offset": offset.offset,
}
