"""Rows on a torch device, taken with tensors of fixed shape so that a step can be replayed."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse
import torch

from skmlp._base.typing import Matrix, NDArray, Tensor
from skmlp._engine.interface import BLOCK_ROWS
from skmlp._engine.settings import Data
from skmlp._engine.torch_backend import Replay, TorchBackend
from skmlp._network.inputs import Inputs, numbers_of

#: About how much of data that does not fit on the device is sent at a time.
WINDOW_BYTES = 2**26


@dataclass(frozen=True)
class Entries:
    """A sparse matrix as a list of entries, padded with zeros to a length fixed beforehand."""

    rows: Tensor
    columns: Tensor
    values: Tensor
    shape: tuple[int, int]

    @property
    def T(self) -> "Entries":
        """The transpose."""
        return Entries(self.columns, self.rows, self.values, self.shape[::-1])

    def __matmul__(self, dense: Tensor) -> Tensor:
        terms = self.values[:, None] * dense.index_select(0, self.columns)
        return dense.new_zeros(self.shape[0], dense.shape[1]).index_add_(0, self.rows, terms)

    def __getitem__(self, key: tuple[slice, slice]) -> "Entries":
        """All rows of a range of columns. The other entries become padding."""
        start, stop = key[1].start, key[1].stop
        inside = (start <= self.columns) & (self.columns < stop)
        shape = self.shape[0], stop - start
        return Entries(self.rows, (self.columns - start) * inside, self.values * inside, shape)

    def scaled(self, factors: Tensor) -> "Entries":
        """Each entry times its factor."""
        return replace(self, values=self.values * factors)


def _sparse_part(X: Matrix) -> Matrix:
    return X if scipy.sparse.issparse(X) else getattr(X, "tokens", None)


class Source:
    """Staged data: whole on the device if it fits, and otherwise a window of rows at a time.

    It also owns the other tensors that steps on this data read, and their replays. A replay
    remembers addresses, so all are dropped when one of those tensors has to grow.
    """

    def __init__(self, backend: TorchBackend, data: Data) -> None:
        self.backend, self.host = backend, data
        self.sparse = _sparse_part(data.X) is not None
        # A product with sparse rows holds a row of the layer for each entry.
        self.block_rows = BLOCK_ROWS if self.sparse else backend.block_rows
        self.tensors: dict[str, Tensor] = {}
        self.replays: dict[Hashable, Replay] = {}
        arrays = self._arrays(data)
        self.resident = backend.can_hold(list(arrays.values()))
        if self.resident:
            self.tensors = {name: backend.keep(array) for name, array in arrays.items()}
        n_bytes = sum(array.nbytes for array in arrays.values())
        self.window_rows = len(data.y) * (1 if self.resident else WINDOW_BYTES / n_bytes)

    def _arrays(self, data: Data) -> dict[str, NDArray]:
        X, sparse = data.X, _sparse_part(data.X)
        arrays = {"y": data.y, "weights": data.weights}
        arrays["X"] = None if X is sparse else numbers_of(X)
        if self.sparse:
            arrays |= {"starts": sparse.indptr, "columns": sparse.indices, "values": sparse.data}
        return {name: array for name, array in arrays.items() if array is not None}

    def fill(self, name: str, values: NDArray) -> None:
        """Put values at the start of the tensor of that name."""
        if name not in self.tensors or len(self.tensors[name]) < len(values):
            self.replays.clear()
            room = np.zeros((len(values) * 5 // 4 + 1, *values.shape[1:]), values.dtype)
            self.tensors[name] = self.backend.keep(room)
        self.backend.send_into(self.tensors[name][: len(values)], values)

    def load(self, rows: NDArray) -> NDArray:
        """Bring rows to the device, in place of the last ones, and return their numbers there."""
        if self.resident:
            return rows
        self.backend.limit_backlog()
        for name, array in self._arrays(self.host.take(rows)).items():
            self.fill(name, array)
        return np.arange(len(rows))

    def capacity(self, rows: NDArray) -> int:
        """Room for the entries of any block of these rows: a power of two, so that it recurs."""
        if not self.sparse:
            return 0
        starts = _sparse_part(self.host.X).indptr
        blocks = np.arange(0, len(rows), self.block_rows)
        most = int(np.add.reduceat(starts[rows + 1] - starts[rows], blocks, dtype=np.int64).max())
        return 1 << (most - 1).bit_length() if most else 0

    def take(self, rows: Tensor, capacity: int) -> Data:
        """Loaded rows, by their numbers on the device."""
        X, y, weights = (
            self.tensors[name].index_select(0, rows) if name in self.tensors else None
            for name in ("X", "y", "weights")
        )
        entries = self._entries(rows, capacity) if self.sparse else None
        if isinstance(self.host.X, Inputs):
            return Data(Inputs(X, entries, self.host.X.fields), y, weights)
        return Data(entries or X, y, weights)

    def _entries(self, rows: Tensor, capacity: int) -> Entries:
        starts, columns, values = (self.tensors[name] for name in ("starts", "columns", "values"))
        stops = starts[rows + 1]
        ends = (stops - starts[rows]).cumsum(0)  # of each row's entries in the result
        entries = self.backend.arange(capacity)
        real = entries < ends[-1]
        owners = torch.searchsorted(ends, entries, right=True) * real
        places = ((stops - ends)[owners] + entries) * real
        shape = len(rows), _sparse_part(self.host.X).shape[1]
        return Entries(owners, columns[places].long(), values[places] * real, shape)
