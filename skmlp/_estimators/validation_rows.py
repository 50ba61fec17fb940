"""Which rows each member trains and validates on."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv

from skmlp._base.checks import is_word
from skmlp._base.typing import NDArray, Table
from skmlp._training.splits import Fold, automatic_folds


class TooFewRowsError(ValueError):
    """The data cannot be split as asked."""


class Given(NamedTuple):
    """The arguments of ``fit``, which a user's splitter sees as they came."""

    X: Table
    y: Any
    groups: Any
    #: For each of their rows, its row in the training matrix; −1 if it was dropped.
    places: NDArray | None


def group_codes(groups: Any, n_rows: int) -> NDArray:
    """An integer for each row's group."""
    groups = np.asarray(groups)
    if groups.shape != (n_rows,):
        raise ValueError(f"groups.shape == {groups.shape}, expected ({n_rows},): one for each row.")
    if groups.dtype.kind in "fmM" and np.isnan(groups).any():
        raise ValueError(f"groups has a missing value, first in row {np.isnan(groups).argmax()}.")
    try:
        return np.unique(groups, return_inverse=True)[1]
    except TypeError as error:
        raise ValueError("groups must be labels of one type, with none missing.") from error


def make_folds(
    params: Mapping[str, Any],
    rows: NDArray,
    classes: NDArray | None,
    groups: NDArray | None,
    given: Given,
    seed: int,
) -> list[Fold]:
    """A fold for each member. ``classes`` and ``groups`` are integer codes for ``rows``."""
    n_members, split = params["n_members"], params["validation_split"]
    fraction = params["validation_fraction"]
    if split is None:
        rng = np.random.default_rng(seed)
        folds = automatic_folds(rows, classes, groups, n_members, fraction, rng)
    elif is_word(split, "last"):
        cut = len(rows) - math.ceil(fraction * len(rows))
        folds = [Fold(rows[:cut], rows[cut:])] * n_members
    else:
        splits = _splits_of_user(split, given, rows, stratify=classes is not None)[-n_members:]
        folds = [splits[member % len(splits)] for member in range(n_members)]
    fewest = 1 if is_word(params["scoring"], "loss") and n_members > 1 else 2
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


def _splits_of_user(split: Any, given: Given, rows: NDArray, stratify: bool) -> list[Fold]:
    splitter = check_cv(split, given.y, classifier=stratify)
    n_given = len(rows) if given.places is None else len(given.places)
    places = rows if given.places is None else given.places
    folds = []
    for parts in splitter.split(given.X, given.y, given.groups):
        try:
            training, validation = (places[np.asarray(part)] for part in parts)
        except (IndexError, ValueError) as error:
            raise ValueError(
                f"validation_split must give pairs of row indices below {n_given}: {error}"
            ) from error
        folds.append(Fold(training[training >= 0], validation[validation >= 0]))
    if not folds:
        raise ValueError("validation_split gave no split.")
    return folds
