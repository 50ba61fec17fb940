"""The stage of `_network/stages/offset.py`. In a graph the offsets are one column."""

from typing import Any

from skmlp._network.stages.offset import Offset
from skmlp._onnx.graph import Value


def offset(stage: Offset, arrays: dict[str, Any], values: Value) -> Value:
    return values + arrays["inputs"].offsets * stage.scales
