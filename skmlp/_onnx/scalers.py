"""Scalers as an offset and a scale. ONNX's own Scaler would round them to float32."""

from typing import Any

import numpy as np
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from skmlp._base.typing import NDArray
from skmlp._onnx.graph import refuse_unknown
from skmlp.preprocessing import AffineScaler

_AFFINE_ATTRIBUTES = ("offset_", "scale_", "limits_", "n_features_in_", "feature_names_in_")


def affine_form(scaler: Any) -> tuple[NDArray, NDArray] | None:
    """The arrays with which a scaler computes (x − offset) / scale; None if it is no scaler."""
    kind = type(scaler)
    if kind is AffineScaler:
        fitted = (name for name in vars(scaler) if name.endswith("_"))
        refuse_unknown("AffineScaler", fitted, _AFFINE_ATTRIBUTES)
        offset, scale = scaler.offset_, scaler.scale_
    elif kind is StandardScaler:
        offset, scale = scaler.mean_ if scaler.with_mean else None, scaler.scale_
    elif kind is RobustScaler:
        offset, scale = scaler.center_, scaler.scale_
    elif kind is MinMaxScaler:
        offset, scale = -scaler.min_ / scaler.scale_, 1 / scaler.scale_
    elif kind is MaxAbsScaler:
        offset, scale = None, scaler.scale_
    else:
        return None
    zeros = np.zeros(scaler.n_features_in_)
    return zeros if offset is None else offset, zeros + 1 if scale is None else scale


def output_range(scaler: Any) -> tuple[float, float] | None:
    """The range to which a scaler cuts its outputs, if it does."""
    return getattr(scaler, "feature_range", (-1, 1)) if getattr(scaler, "clip", False) else None
