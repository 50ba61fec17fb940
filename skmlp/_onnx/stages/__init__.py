"""Each stage's forward pass, by its tag. A pass removes the parameter arrays that it uses."""

from collections.abc import Callable
from typing import Any

from skmlp._onnx.graph import Value
from skmlp._onnx.stages import embedding, layers

STAGES: dict[str, Callable[[Any, dict[str, Any], Value], Value]] = {
    "embedder": embedding.embed,
    "scales": layers.scales,
    "linear": layers.linear,
    "nonlinearity": layers.nonlinearity,
}
