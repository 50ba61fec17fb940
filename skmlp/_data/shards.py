"""Tables and matrices whose rows lie with several processes.

Only X is divided. Every rank has all targets, weights and groups, and so makes the same folds and
choices as a single process would.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from skmlp._base.collective import Collective
from skmlp._base.typing import Matrix, NDArray, Table
from skmlp._network.inputs import stack_rows
from skmlp.preprocessing._input.indexing import take_rows


class Sharded:
    """The rows of all ranks. Indexing is collective: all ask for the same rows, and get them.

    ``numbers`` has the place among all rows of each row of ``local``. A rank without rows has one
    of another rank, numbered −1, which takes it through the same code as the others.
    """

    def __init__(self, collective: Collective, local: Table, numbers: NDArray, n_rows: int) -> None:
        self.collective, self.local, self.numbers = collective, local, numbers
        self.shape = (n_rows, *getattr(local, "shape", ())[1:])
        self._places = np.full(n_rows + 1, -1)
        self._places[numbers] = np.arange(len(numbers))
        self._service = collective.offer(self.__getitem__)
        if scipy.sparse.issparse(local):
            self.nnz = int(collective.sum("the entries", np.diff(local.indptr)[numbers >= 0].sum()))

    def find(self, rows: NDArray) -> tuple[NDArray, NDArray]:
        """The positions in ``rows`` of those that this rank holds, and their local numbers."""
        places = self._places[rows]
        positions = np.flatnonzero(places >= 0)
        return positions, places[positions]

    def own(self, values: NDArray | None) -> Any:
        """Of some values for all rows, those of the local ones."""
        return None if values is None else values[self.numbers]

    def like(self, local: Table) -> "Sharded":
        """Other columns for the same rows."""
        return Sharded(self.collective, local, self.numbers, self.shape[0])

    def assemble(self, positions: NDArray, values: Matrix) -> Matrix:
        """Put together, on every rank, the values that each has for its positions."""
        places, parts = zip(*self.collective.gather("some rows", (positions, values)), strict=True)
        return stack(parts)[np.concatenate(places).argsort()]

    def __getitem__(self, rows: NDArray) -> Matrix:
        self.collective.announce(self._service, rows)
        positions, held = self.find(rows)
        return self.assemble(positions, self.local[held])


def local(X: Table) -> Table:
    """The part of a table that this process holds."""
    return X.local if isinstance(X, Sharded) else X


def apply(function: Callable[[Table], Matrix], X: Table) -> Matrix:
    """A function that treats each row by itself."""
    return X.like(function(X.local)) if isinstance(X, Sharded) else function(X)


def take(X: Table, rows: NDArray) -> Table:
    """Some rows, which stay with the ranks that hold them."""
    if not isinstance(X, Sharded):
        return take_rows(X, rows)
    positions, held = X.find(rows)
    if not len(held):
        positions, held = np.array([-1]), np.array([0])
    return Sharded(X.collective, take_rows(X.local, held), positions, len(rows))


def stack(parts: Sequence[Matrix]) -> Matrix:
    """The rows of several matrices, in the format of the first."""
    if isinstance(first := parts[0], Sharded):
        ends = np.cumsum([0] + [part.shape[0] for part in parts])
        pairs = zip(parts, ends, strict=False)
        numbers = np.concatenate([np.where(p.numbers < 0, -1, p.numbers + n) for p, n in pairs])
        return Sharded(first.collective, stack([p.local for p in parts]), numbers, int(ends[-1]))
    return stack_rows(parts)
