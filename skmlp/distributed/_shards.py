"""One numbering for the rows of all ranks, and arrays that stand for all of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from skmlp._base.typing import Matrix, NDArray
from skmlp._engine.settings import Data
from skmlp.distributed._group import Group


class Layout:
    """Numbers the rows as if the ranks' shards were joined in order.

    A shard may consist of several ``spans`` of local rows. The first spans of all ranks then come
    before the second ones.
    """

    def __init__(self, group: Group, spans: Sequence[range]) -> None:
        self.group, self.spans = group, spans
        lengths = np.array(group.gather("the shards' sizes", [len(span) for span in spans])).T
        self.n_rows = int(lengths.sum())
        #: The global number of the first row of each span of each rank.
        self.starts = lengths.cumsum().reshape(lengths.shape) - lengths

    def find(self, rows: NDArray) -> tuple[NDArray, NDArray]:
        """The positions in ``rows`` of those that this rank holds, and their local numbers."""
        local = np.full(len(rows), -1)
        for start, span in zip(self.starts[:, self.group.rank], self.spans, strict=True):
            held = (rows >= start) & (rows < start + len(span))
            local[held] = rows[held] + (span.start - start)
        positions = np.flatnonzero(local >= 0)
        return positions, local[positions]

    def assemble(self, positions: NDArray, values: Matrix) -> Matrix:
        """Put together, on every rank, the values that each has for its positions."""
        parts = self.group.gather("some rows", (positions, values))
        order = np.concatenate([part[0] for part in parts]).argsort()
        if scipy.sparse.issparse(values):
            return scipy.sparse.vstack([part[1] for part in parts], format="csr")[order]
        return np.concatenate([part[1] for part in parts])[order]

    def join(self, values: NDArray) -> NDArray:
        """The ranks' values in one array, without those of a rank that has no rows of its own."""
        own = values if len(self.spans[0]) else values[:0]
        return np.concatenate(self.group.gather("a column", own))

    def join_rows(self, rows: NDArray) -> NDArray:
        """The global numbers of every rank's local ``rows``. A −1 stays."""
        return self.join(np.where(rows < 0, -1, rows + self.starts[0, self.group.rank]))

    def spread(self, data: Data) -> Data:
        """Stand-ins for the data of all ranks."""
        return Data(*(None if part is None else Sharded(self, part) for part in data))


class Sharded:
    """The rows of all ranks. Indexing is collective: all ask for the same rows, and get them."""

    def __init__(self, layout: Layout, local: Matrix) -> None:
        self.layout, self.local = layout, local
        self.shape = (layout.n_rows, *local.shape[1:])
        self._service = layout.group.offer(self.__getitem__)
        if scipy.sparse.issparse(local):
            own = sum(local.indptr[span.stop] - local.indptr[span.start] for span in layout.spans)
            self.nnz = int(layout.group.sum("the entries", own))

    def __len__(self) -> int:
        return self.layout.n_rows

    def __getitem__(self, key: Any) -> Matrix:
        self.layout.group.announce(self._service, key)
        rows, *columns = key if isinstance(key, tuple) else (key,)
        positions, held = self.layout.find(rows)
        values = self.local[held, *columns] if columns else self.local[held]
        return self.layout.assemble(positions, values)
