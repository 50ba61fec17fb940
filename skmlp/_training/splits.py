"""Automatic validation splits: stratified, with groups kept apart."""

import math
from typing import NamedTuple

import numpy as np

from skmlp._base.typing import NDArray


class Fold(NamedTuple):
    """A member's rows. Those for validation index the validation data if there is any."""

    training: NDArray
    validation: NDArray | None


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
