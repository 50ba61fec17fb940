"""Which rows each member trains and validates on."""

import math
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv

from skmlp._base.checks import is_word
from skmlp._base.typing import NDArray
from skmlp._data import inputs
from skmlp._data.dataset import Arguments, Dataset
from skmlp._data.shards import Sharded

_FORWARD_BLOCKS = 3


class TooFewRowsError(ValueError):
    """The data cannot be split as asked."""


class Fold(NamedTuple):
    """A member's rows of a `Dataset`. Those for validation are of ``X_val``, if that is given."""

    training: NDArray
    validation: NDArray | None


def make_folds(
    dataset: Dataset,
    given: Arguments,
    rows: NDArray,
    classes: NDArray | None,
    *,
    split: Any,
    n_members: int,
    fraction: float,
    fewest: int,
    seed: int,
) -> list[Fold]:
    """For each member a fold of ``rows`` that holds out ``fewest`` of them or more."""
    if dataset.time is not None and (split is None or is_word(split, "last")):
        n_blocks = min(n_members, _FORWARD_BLOCKS) if split is None else 1
        blocks = forward_folds(rows, dataset.time[rows], n_blocks, fraction)
        folds = [blocks[member % len(blocks)] for member in range(n_members)]
    elif split is None and n_members > len(rows):  # Dealing that many folds would take long.
        folds = [Fold(rows, rows[:0])]
    elif split is None:
        groups = None if dataset.groups is None else dataset.groups[rows]
        rng = np.random.default_rng(seed)
        folds = automatic_folds(rows, classes, groups, n_members, fraction, rng)
    elif is_word(split, "last"):
        cut = len(rows) - math.ceil(fraction * len(rows))
        folds = [Fold(rows[:cut], rows[cut:])] * n_members
    else:
        splits = _splits_of_user(split, dataset, given, rows, classes is not None)[-n_members:]
        folds = [splits[member % len(splits)] for member in range(n_members)]
    for training, validation in folds:
        assert validation is not None
        if len(validation) < fewest or not len(training):
            raise TooFewRowsError(
                "The validation set is too small, or leaves nothing to train on: "
                f"{len(validation)} of n_samples={len(rows)} rows. Change validation_fraction, "
                "validation_split or n_members, give more rows or groups, or set "
                "early_stopping=False."
            )
    return folds


def _splits_of_user(
    split: Any, dataset: Dataset, given: Arguments, rows: NDArray, stratify: bool
) -> list[Fold]:
    """A splitter sees the arguments as they came, with the rows that weigh nothing."""
    X, n_given = dataset.X, inputs.n_rows_of(dataset.X)
    places = np.full(n_given, -1)
    places[rows if dataset.kept is None else dataset.kept[rows]] = rows
    splitter, folds = check_cv(split, given.y, classifier=stratify), []
    shown = np.empty((n_given, 0)) if isinstance(X, Sharded) else X
    for parts in splitter.split(shown, given.y, given.groups):
        try:
            training, validation = (places[np.asarray(part)] for part in parts)
        except (IndexError, ValueError) as error:
            raise ValueError(
                f"validation_split must give pairs of row indices below {n_given}: {error}"
            ) from error
        folds.append(Fold(training[training >= 0], validation[validation >= 0]))
    if not folds:
        raise ValueError("validation_split gave no split.")
    # It may have randomness of its own.
    return X.collective.broadcast("the folds", folds) if isinstance(X, Sharded) else folds


def forward_folds(rows: NDArray, time: NDArray, n_blocks: int, fraction: float) -> list[Fold]:
    """Hold out the latest rows, and then the blocks before them. Each fold trains on its past.

    Rows of one moment stay together, and at least half of the rows lie before any further block.
    """
    moments, places, sizes = np.unique(time, return_inverse=True, return_counts=True)
    starts, stop = np.cumsum(sizes) - sizes, len(moments)
    folds: list[Fold] = []
    for _ in range(n_blocks):
        n_before = starts[stop - 1] + sizes[stop - 1] - fraction * len(rows)
        start = min(max(int(np.searchsorted(starts, n_before, "right")) - 1, 1), stop - 1)
        if folds and 2 * starts[start] < len(rows):
            break
        folds.append(Fold(rows[places < start], rows[(places >= start) & (places < stop)]))
        stop = max(start, 1)
    return folds


def automatic_folds(
    rows: NDArray,
    classes: NDArray | None,
    groups: NDArray | None,
    n_members: int,
    fraction: float,
    rng: np.random.Generator,
) -> list[Fold]:
    """A fold for each of several members, or a share of the rows for a single one.

    ``classes`` and ``groups`` are integer codes for ``rows``. A class that would have no row left
    to train on stays in the training part.
    """
    units = np.arange(len(rows)) if groups is None else np.unique(groups, return_inverse=True)[1]
    n_units = int(units.max()) + 1
    order = rng.permutation(n_units)
    if classes is not None:
        order = order[np.argsort(_strata(units, classes)[order], kind="stable")]
    # Dealing along that order gives every fold its share of every class.
    fold_of_unit = np.full(n_units, -1, dtype=np.int32)
    if n_members > 1:
        fold_of_unit[order] = np.arange(n_units) % n_members
    elif n_held := min(math.ceil(fraction * n_units), n_units - 1):
        places = (np.arange(n_held) + rng.random()) * (n_units / n_held)
        fold_of_unit[order[places.astype(np.int64)]] = 0
    fold_of_row = fold_of_unit[units]
    folds = []
    for member in range(n_members):
        held = fold_of_row == member
        if classes is not None:
            absent = np.bincount(classes[~held], minlength=classes.max() + 1) == 0
            if absent[classes].any():
                held &= ~np.isin(units, units[absent[classes]])
        folds.append(Fold(rows[~held], rows[held]))
    return folds


def _strata(units: NDArray, classes: NDArray) -> NDArray:
    """For each unit, the rank by frequency of the rarest class among its rows."""
    rank = np.bincount(classes).argsort(kind="stable").argsort()
    # Small integers are sorted in linear time.
    strata = np.full(units.max() + 1, len(rank), dtype=np.min_scalar_type(len(rank)))
    np.minimum.at(strata, units, rank.astype(strata.dtype)[classes])
    return strata
