"""One transformer of scikit-learn, converted by skl2onnx."""

from typing import Any

import numpy as np
import onnx

from skmlp._onnx.graph import DOUBLE, INTEGER, OPSETS, STRING, Value, refusal
from skmlp._onnx.table import SPELLED_GAPS, Column, Inputs, columns_of, is_any_of
from skmlp.preprocessing._cells import GAP, read_cell


def through_skl2onnx(inputs: Inputs, step: Any, columns: list[Column]) -> list[Column]:
    """The columns that the transformer makes of these."""
    name = type(step).__name__
    if hasattr(step, "categories_"):
        pairs = zip(columns, step.categories_, strict=True)
        sources = [(_categorical(inputs, column, known), 1) for column, known in pairs]
    else:
        sources = [(inputs.numbers(columns), len(columns))]
    converted = _convert(step, sources)
    if contributed := sorted({n.op_type for n in converted.node if n.domain not in OPSETS}):
        raise refusal(name, f"skl2onnx needs operators outside the standard, {contributed}.")
    width = len(step.get_feature_names_out())
    outputs = inputs.graph.inline(converted, [value for value, _ in sources])
    return columns_of(outputs, width)


def _categorical(inputs: Inputs, column: Column, known: np.ndarray) -> Value:
    if not any(isinstance(level, str) for level in known):
        return inputs.numbers([column])
    text = inputs.text(column)
    # skl2onnx spells the missing category as str() does.
    gap = next((level for level in known if read_cell(level) is GAP), np.nan)
    return text.replace(
        is_any_of(text, [w for w in ("", *SPELLED_GAPS) if w not in known]), str(gap)
    )


def _convert(step: Any, sources: list[tuple[Value, int]]) -> onnx.GraphProto:
    import skl2onnx
    from skl2onnx.common import data_types

    types = {
        DOUBLE: data_types.DoubleTensorType,
        INTEGER: data_types.Int64TensorType,
        STRING: data_types.StringTensorType,
    }
    declared = [(f"x{j}", types[v.dtype]([None, width])) for j, (v, width) in enumerate(sources)]
    try:
        return skl2onnx.convert_sklearn(step, initial_types=declared, target_opset=OPSETS[""]).graph
    except Exception as error:  # Its converters raise errors of every class.
        reason = str(error).strip().partition("\n")[0]
        raise refusal(type(step).__name__, f"skl2onnx cannot convert it. {reason}") from error
