"""The arguments of ``fit``, as they come and once they are checked."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from skmlp._base.typing import Matrix, NDArray, Preprocessor, Table
from skmlp._base.weights import read_weights
from skmlp._data import inputs, shards
from skmlp.preprocessing._input.indexing import take_rows


class Arguments(NamedTuple):
    """Those of ``fit`` or ``partial_fit``. Their names are part of a checkpoint's fingerprint."""

    X: Table
    y: Any
    sample_weight: Any = None
    X_val: Table | None = None
    y_val: Any = None
    sample_weight_val: Any = None
    groups: Any = None
    classes: Any = None


@dataclass(frozen=True, eq=False)
class Dataset:
    """A table with what belongs to its rows, checked but not yet transformed.

    Rows of weight zero are left out of the arrays. They stay in X, which may be too large to copy.
    """

    X: Table
    y: NDArray  # still in the user's labels or units
    weights: NDArray | None
    groups: NDArray | None  # integer codes
    kept: NDArray | None  # the rows of X that the arrays describe; None if all
    suffix: str  # of the arguments' names: "" or "_val"
    time: NDArray | None = None
    time_column: int | None = None
    # What ``monotonic_cst`` and ``offset_feature`` say of the training rows:
    directions: NDArray | None = None  # 1, −1 or 0 for each column
    offset_column: int | None = None
    offsets: NDArray | None = None  # (rows, 1)

    def table(self) -> Table:
        """The rows of X that go with the arrays."""
        return self.X if self.kept is None else shards.take(self.X, self.kept)

    def take(self, rows: NDArray) -> Self:
        """Some of its rows, as if the others had a weight of zero."""
        arrays = {
            name: getattr(self, name) for name in ("y", "weights", "groups", "time", "offsets")
        }
        taken = {name: array[rows] for name, array in arrays.items() if array is not None}
        return replace(self, kept=rows if self.kept is None else self.kept[rows], **taken)


def read_dataset(
    X: Table, y: Any, weights: Any, groups: Any, suffix: str, read_y: Callable[[Any, str], NDArray]
) -> Dataset:
    """Check one set of arguments. X has been through `inputs.indexable`."""
    n_rows, y = inputs.n_rows_of(X), inputs.indexable(y)
    check_lengths(n_rows, y, suffix)
    weights = read_weights(weights, n_rows, f"sample_weight{suffix}")
    codes = None if groups is None else group_codes(groups, n_rows)
    if weights is None or weights.all():
        return Dataset(X, read_y(y, f"y{suffix}"), weights, codes, None, suffix)
    kept = np.flatnonzero(weights)
    y = read_y(take_rows(y, kept), f"y{suffix}")
    return Dataset(X, y, weights[kept], None if codes is None else codes[kept], kept, suffix)


def check_lengths(n_rows: int, y: Any, suffix: str) -> None:
    """Raise unless there are rows, and y has a target for each."""
    if y is None:
        raise ValueError(f"fit requires y{suffix} to be passed, but the target y{suffix} is None.")
    if not n_rows:
        raise ValueError(f"Found X{suffix} with 0 sample(s) while a minimum of 1 is required.")
    if not getattr(y, "shape", True) or not hasattr(y, "__getitem__"):
        raise ValueError(f"y{suffix} should be a 1d array or a matrix, not {y!r}.")
    if inputs.n_rows_of(y) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X{suffix} has "
            f"{n_rows} and y{suffix} has {inputs.n_rows_of(y)}."
        )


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


def transformed(
    dataset: Dataset, preprocessor: Preprocessor, dtype: np.dtype
) -> tuple[Matrix, NDArray | None]:
    """The network's inputs. If they are X itself, uncopied, also the places of the kept rows."""
    X, source = dataset.X, f"X{dataset.suffix}"
    plain = preprocessor is None and isinstance(X, np.ndarray) and X.dtype.kind == "f"
    if plain and dataset.kept is not None:
        with suppress(ValueError):  # The bad values may all lie in dropped rows.
            return inputs.as_matrix(X, dtype, source), dataset.kept
    transform = partial(inputs.transform, preprocessor, dtype=dtype, source=source)
    return shards.apply(transform, dataset.table()), None
