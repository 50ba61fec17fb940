"""One transformer of scikit-learn, converted by skl2onnx."""

from typing import Any

import numpy as np
import onnx
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import get_tags

from skmlp._onnx.graph import DOUBLE, FLOAT, OPSETS, refusal
from skmlp._onnx.table import Column, Inputs, columns_of


def through_skl2onnx(inputs: Inputs, step: Any, columns: list[Column]) -> list[Column]:
    """The columns that the transformer makes of these: in float64, if its converter can."""
    name = type(step).__name__
    if not hasattr(step, "n_features_in_"):
        raise refusal(name, "it is not fitted, or does not take a table.")
    if is_classifier(step) or is_regressor(step):
        raise refusal(name, "skl2onnx converts its predictions, and not its transform.")
    import skl2onnx  # noqa: F401  Its absence must not read as a failed conversion.

    for dtype in (DOUBLE, FLOAT):
        try:
            converted = _convert(step, dtype, len(columns))
        except Exception as error:  # Converters raise errors of every class.
            failure = error
        else:
            break
    else:
        reason = str(failure).strip().partition("\n")[0]
        raise refusal(name, f"skl2onnx cannot convert it. {reason}") from failure
    if contributed := sorted({n.op_type for n in converted.node if n.domain not in OPSETS}):
        raise refusal(name, f"skl2onnx needs operators outside the standard, {contributed}.")
    values = inputs.numbers(columns)
    if not get_tags(step).input_tags.allow_nan:
        inputs.require_finite(values)
    outputs = inputs.graph.inline(converted, values.cast(dtype))
    if hasattr(step, "get_feature_names_out"):
        return columns_of(outputs, len(step.get_feature_names_out()))
    return columns_of(outputs, converted.output[-1].type.tensor_type.shape.dim[1].dim_value)


def _convert(step: Any, dtype: np.dtype, width: int) -> onnx.GraphProto:
    from skl2onnx import convert_sklearn
    from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType

    declared = (DoubleTensorType if dtype == DOUBLE else FloatTensorType)([None, width])
    model = convert_sklearn(step, initial_types=[("x", declared)], target_opset=OPSETS[""])
    # Some converters accept float64, and then mix it with float32 constants.
    onnx.shape_inference.infer_shapes(model, check_type=True)
    return model.graph
