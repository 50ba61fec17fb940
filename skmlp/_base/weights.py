"""The check of the rows' weights."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_array

from skmlp._base.typing import NDArray


def shard_weights(weights: Any, n_rows: int, name: str = "sample_weight") -> NDArray:
    """Weights as float64, which may all be zero. Without any, ones that take no memory."""
    if weights is None:
        return np.broadcast_to(1.0, n_rows)
    if isinstance(weights, Real):
        weights = np.full(n_rows, weights)
    weights = check_array(
        weights, ensure_2d=False, dtype=np.float64, ensure_min_samples=0, input_name=name
    )
    if weights.shape != (n_rows,):
        raise ValueError(
            f"{name}.shape == {weights.shape}, expected ({n_rows},): one for each row."
        )
    if weights.min(initial=0) < 0:
        raise ValueError(f"Negative values in {name}: row {weights.argmin()} has {weights.min()}.")
    return weights


def read_weights(weights: Any, n_rows: int, name: str) -> NDArray | None:
    """The weights of a whole table, if it has any. Some row must count."""
    if weights is None:
        return None
    weights = shard_weights(weights, n_rows, name)
    if not weights.any():
        raise ValueError(f"All weights in {name} are zero; at least one must be non-zero.")
    return weights
