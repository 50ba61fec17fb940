"""Extra variance for a cell that is unlike any that ``fit`` saw, which held-out rows cannot show.

An unseen level, or a missing value where there never was one, hides a column's effect, whose
variance is then added to the errors'. Beyond a column's range, a wrong slope adds a variance that
grows with the square of the distance. A level that wanders in time adds one that grows linearly.
"""

from dataclasses import dataclass

import numpy as np

from skmlp._base.typing import NDArray, Preprocessor, Table
from skmlp.preprocessing import TabularPreprocessor
from skmlp.preprocessing._encoders import Categories
from skmlp.preprocessing._encoders.categories import Category
from skmlp.preprocessing._encoders.levels import table_levels
from skmlp.preprocessing._input.reader import TableReader

#: In widths of the training range. It keeps the squares finite.
FARTHEST = 1e6


def reader_of(X: Table, preprocessor: Preprocessor) -> TableReader:
    """Read X as a built-in preprocessor does."""
    if isinstance(preprocessor, TabularPreprocessor):
        return preprocessor.table_encoder_.reader(X)
    return TableReader(X)


def origins_of(preprocessor: Preprocessor, n_columns: int) -> NDArray:
    """For each column of that reader, its place among so many of X. Most tables keep theirs."""
    if isinstance(preprocessor, TabularPreprocessor):
        return preprocessor.table_encoder_.origins
    return np.arange(n_columns)


def numbers_in(table: TableReader, columns: NDArray) -> NDArray:
    """Some columns of numbers or dates, given in rising order."""
    if not (len(columns) and table.n_rows):
        return np.empty((table.n_rows, len(columns)))
    return np.vstack([table.numbers(span, columns)[0] for span in table.chunks(table.n_columns)])


def categories_of(preprocessor: Preprocessor) -> dict[int, Category]:
    """The known levels of the categorical columns."""
    if not isinstance(preprocessor, TabularPreprocessor):
        return {}
    found = preprocessor.table_encoder_.find(Categories)
    return {category["column"]: category for category in found[0].categories} if found else {}


@dataclass(frozen=True, eq=False)
class Novelty:
    """Variances are by column and target, and count in squares of a row's error size."""

    numeric: NDArray  # columns of `reader_of`
    low: NDArray
    high: NDArray
    if_missing: NDArray
    walk: NDArray  # at one width of the range beyond it, as is `tilt`
    tilt: NDArray
    categorical: NDArray  # likewise
    if_unseen: NDArray

    def variances(self, X: Table, preprocessor: Preprocessor) -> tuple[NDArray, NDArray]:
        """By row and target: that of hidden effects, and that of numbers beyond their range."""
        table = reader_of(X, preprocessor)
        numbers = numbers_in(table, self.numeric)
        with np.errstate(over="ignore"):
            beyond = np.fmax(np.fmax(self.low - numbers, numbers - self.high), 0)
            distances = np.minimum(beyond / (self.high - self.low), FARTHEST)
        hidden, outside = np.zeros((2, table.n_rows, self.walk.shape[1]))
        for k in np.flatnonzero((beyond.any(axis=0)) | np.isnan(numbers).any(axis=0)):
            distance, is_missing = distances[:, k, None], np.isnan(numbers[:, k, None])
            hidden += is_missing * self.if_missing[k]
            outside += distance * (self.walk[k] + distance * self.tilt[k])
        categories = categories_of(preprocessor)
        for column, variance in zip(self.categorical.tolist(), self.if_unseen, strict=True):
            hidden += (table_levels(categories[column], table) == 0)[:, None] * variance
        return hidden, outside
