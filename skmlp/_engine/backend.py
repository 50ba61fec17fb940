"""The few array operations that NumPy and torch do not spell alike."""

import numpy as np
import scipy.sparse

from skmlp._base.typing import Matrix, Namespace, NDArray, Tensor
from skmlp._engine.interface import BLOCK_ROWS


class Backend:
    """Arrays of one float dtype, on NumPy."""

    name = "numpy"
    xp: Namespace = np
    #: How many rows go through the network at a time.
    block_rows = BLOCK_ROWS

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

    def places(self, values: Matrix) -> tuple[Tensor, Tensor] | None:
        """The row and the column of each entry of sparse rows, as int64; None for dense ones."""
        if not scipy.sparse.issparse(values):
            return None
        rows = self.arange(values.shape[0]).repeat(np.diff(values.indptr))
        return rows, values.indices.astype(np.int64)

    def scale_entries(self, values: Matrix, factors: Tensor) -> Matrix:
        """Sparse rows with each entry multiplied by its factor."""
        scaled = values.copy()
        scaled.data *= factors
        return scaled
