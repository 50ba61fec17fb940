"""One transformer, converted by skl2onnx."""

from typing import Any

import numpy as np
import onnx
from sklearn import cluster, decomposition, neighbors, random_projection
from sklearn.base import is_classifier, is_regressor

from skmlp._onnx.graph import DOUBLE, FLOAT, OPSETS, Value, refusal
from skmlp._onnx.table import Column, columns_of

#: skl2onnx converts more, but not all of it rightly. The tests hold these to scikit-learn's results
#: on missing values, zeros, negatives and extremes.
_AGREEING = (
    cluster.KMeans,
    cluster.MiniBatchKMeans,
    decomposition.IncrementalPCA,
    decomposition.KernelPCA,
    decomposition.PCA,
    decomposition.TruncatedSVD,
    neighbors.NeighborhoodComponentsAnalysis,
    random_projection.GaussianRandomProjection,
)
_AGREEING_KERNELS = ("linear", "poly", "rbf")


def through_skl2onnx(step: Any, x: Value) -> list[Column]:
    """The columns that the transformer makes of a matrix: in float64, if its converter can.

    A class from outside scikit-learn has the converter that its user registered and vouches for.
    """
    kind, name = type(step), type(step).__name__
    if kind.__module__.partition(".")[0] in ("sklearn", "skl2onnx") and kind not in _AGREEING:
        raise refusal(name, "it has no ONNX form that is known to give the same predictions.")
    if kind is decomposition.KernelPCA and step.kernel not in _AGREEING_KERNELS:
        raise refusal(name, f"its kernel must be one of {_AGREEING_KERNELS}.")
    if is_classifier(step) or is_regressor(step):
        raise refusal(name, "skl2onnx converts its predictions, and not its transform.")
    import skl2onnx  # noqa: F401  Its absence must not read as a failed conversion.

    for dtype in (DOUBLE, FLOAT):
        try:
            converted = _convert(step, dtype, step.n_features_in_)
        except Exception as error:  # Converters raise errors of every class.
            failure = error
        else:
            break
    else:
        reason = str(failure).strip().partition("\n")[0]
        raise refusal(name, f"skl2onnx cannot convert it. {reason}") from failure
    if contributed := sorted({n.op_type for n in converted.node if n.domain not in OPSETS}):
        raise refusal(name, f"skl2onnx needs operators outside the standard, {contributed}.")
    outputs = x.graph.inline(converted, x.cast(dtype))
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
