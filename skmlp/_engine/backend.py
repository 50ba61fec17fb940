"""The few array operations that NumPy and torch do not spell alike."""

import numpy as np

from skmlp._typing import Namespace, NDArray, Tensor


class Backend:
    """Arrays of one float dtype, on NumPy."""

    name = "numpy"
    xp: Namespace = np

    def __init__(self, dtype: np.dtype) -> None:
        self.dtype = dtype

    def asarray(self, values: NDArray) -> Tensor:
        """Floats in the backend's dtype and integers as they are, copied only if need be."""
        return values.astype(self.dtype, copy=False) if values.dtype.kind == "f" else values

    def to_numpy(self, values: Tensor) -> NDArray:
        """The values on the host, copied only if need be."""
        return values

    def to_float(self, values: Tensor) -> Tensor:
        """Integers or booleans in the backend's dtype."""
        return values.astype(self.dtype)

    def arange(self, stop: int) -> Tensor:
        """0 … stop − 1 as int64."""
        return np.arange(stop, dtype=np.int64)
