"""The stage of `_network/stages/linear_path.py`."""

from typing import Any

from skmlp._network.stages import LinearPath
from skmlp._onnx.graph import Value


def linear_path(stage: LinearPath, arrays: dict[str, Any], values: Value) -> Value:
    return values + arrays["numbers"] @ arrays.pop("linear_path")
