"""The stages of `_network/stages/offset.py`."""

from typing import Any

from skmlp._network.stages import Mute, Offset
from skmlp._onnx.graph import Value


def mute(stage: Mute, arrays: dict[str, Any], values: Value) -> Value:
    arrays["numbers"] = values * stage.kept
    return arrays["numbers"]


def offset(stage: Offset, arrays: dict[str, Any], values: Value) -> Value:
    return values + (arrays["inputs"].numbers.columns([stage.column]) * stage.scales + stage.shifts)
