"""The training rows as fold encoding sees them: their cells, targets, weights, groups and times."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from skmlp._base.typing import Matrix, NDArray, Table
from skmlp._base.weights import shard_weights
from skmlp.preprocessing._input.indexing import take_rows
from skmlp.preprocessing._targets import Targets, read_targets

_MOST_TARGETS = 4


class MainTargets(NamedTuple):
    """A few classes or outputs that stand for y."""

    values: NDArray  # (n_targets, n_rows)
    are_indicators: bool
    names: list[str | float]  # the classes, or the positions of the outputs


@dataclass(frozen=True, eq=False)
class TrainingTable:
    """With ``groups``, new rows are taken to come from new groups; with ``ticks``, to be later.

    With ``places`` it holds only the originals among a fit's rows, and stands in for their
    duplicates.
    """

    X: Table
    y: NDArray
    target_type: str
    weights: NDArray  # 1 on average, where they are not 0
    groups: NDArray | None  # numbered from 0
    ticks: NDArray | None  # ranks in time
    places: NDArray | None = None  # for each row of the fit, that of its original here

    @classmethod
    def of(
        cls,
        X: Table,
        y: NDArray,
        target_type: str,
        weights: NDArray | None = None,
        groups: NDArray | None = None,
        time: NDArray | None = None,
    ) -> Self:
        """From the arguments of a fit."""
        given = shard_weights(weights, np.shape(y)[0])
        weights = given / given.max()
        weights /= weights[given > 0].mean()
        return cls(X, y, target_type, weights, ranks(groups), ranks(time))

    def without_duplicates(self, originals: NDArray) -> Self:
        """Given each row's original."""
        rows, places = np.unique(originals, return_inverse=True)
        parts = (None if p is None else p[rows] for p in (self.weights, self.groups, self.ticks))
        table = self.of(take_rows(self.X, rows), self.y[rows], self.target_type, *parts)
        return replace(table, places=places)

    @property
    def units(self) -> NDArray | None:
        """For each row of the fit, a number that it shares with those it may not validate."""
        if self.ticks is not None or self.groups is not None:
            return self.groups if self.groups is None else self.expanded(self.groups)
        return self.places

    def expanded(self, inputs: Matrix) -> Matrix:
        """Inputs for all rows of the fit, from those for the rows here."""
        return inputs if self.places is None else inputs[self.places]

    def fold_weights(self, training_rows: NDArray) -> NDArray:
        """The weights, with 0 for the rows that a fold holds out."""
        if self.places is not None:
            training_rows = self.places[training_rows]
        weights = np.zeros(len(self.weights))
        weights[training_rows] = self.weights[training_rows]
        return weights

    def spans_groups(self, cells: NDArray, n_cells: int = 0) -> NDArray:
        """Tell which cells a new row can fall into: with groups, those that several share."""
        counted = np.flatnonzero(self.weights)
        n_cells = max(n_cells, cells.max() + 1)
        if self.groups is None:
            return np.bincount(cells[counted], minlength=n_cells) > 0
        cells, groups, one = cells[counted], self.groups[counted], np.zeros(n_cells, np.intp)
        one[cells] = groups
        return np.bincount(cells, groups != one[cells], n_cells) > 0

    @cached_property
    def targets(self) -> Targets:
        """y, with a column for each class or output."""
        return read_targets(self.y, len(self.weights), self.target_type)

    @cached_property
    def main_targets(self) -> MainTargets:
        """The commonest classes, or the outputs that vary most."""
        matrix, classes = self.targets
        if classes is not None:
            shares = self.weights @ matrix
            n_used = np.count_nonzero(shares)
            used = np.argsort(-shares, kind="stable")[: min(n_used - (n_used < 3), _MOST_TARGETS)]
            names = classes[used].tolist()
            return MainTargets(self.target_values(names), True, names)
        are_indicators = bool(np.isin(matrix, (0, 1)).all())
        spread = matrix.std(axis=0) if are_indicators else matrix.max(axis=0) > matrix.min(axis=0)
        used = np.argsort(-1.0 * spread, kind="stable")[:_MOST_TARGETS]
        names = used[spread[used] > 0].tolist()
        return MainTargets(self.target_values(names), are_indicators, names)

    def target_values(self, names: list[str | float]) -> NDArray:
        """A row for each of these classes or outputs."""
        matrix, classes = self.targets
        if classes is not None:
            return (np.array(names, object)[:, None] == classes)[:, matrix.indices] * 1.0
        rows = np.ascontiguousarray(matrix.T[names])
        # A power of two keeps the squares in range, divides exactly, and leaves indicators alone.
        return np.ldexp(rows, 1 - np.frexp(np.abs(rows).max(axis=1, keepdims=True))[1])


def ranks(values: NDArray | None) -> NDArray | None:
    """Number the distinct values from 0, in their order."""
    return None if values is None else np.unique(values, return_inverse=True)[1]
