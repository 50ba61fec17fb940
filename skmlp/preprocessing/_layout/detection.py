"""Tell from its values, whatever its container, whether a table has been encoded already."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skmlp._base.typing import Matrix, NDArray
from skmlp.preprocessing._input.reader import TableReader
from skmlp.preprocessing._layout.layout import Layout, numeric_chunks
from skmlp.preprocessing._layout.one_hot import find_blocks

#: A bag of words has at least so many columns, and at most this share of its cells is not zero.
#: A narrower or a fuller matrix costs little more as a dense one.
_FEWEST_WORDS, _MOST_FILLED = 500, 0.1
_FIRST_ROWS = 64


class _Nonzeros(NamedTuple):
    """Figures of each column's values other than 0. With a NaN, the extremes are NaN."""

    n_all: NDArray
    n_lowest: NDArray
    n_highest: NDArray
    n_fractions: NDArray
    low: NDArray
    high: NDArray


def find_layout(
    table: TableReader, weights: NDArray, reserved: Sequence[int], *, bundles: bool, tokens: bool
) -> Layout | None:
    """None for a dense table that is read as it is. The ``reserved`` columns stay numbers.

    ``bundles`` says whether these are all the rows, without which blocks cannot be told, and
    ``tokens`` whether words can go beside dense numbers.
    """
    try:
        studied, matrix = _studied_columns(table)
    except (TypeError, ValueError):  # It holds more than numbers, so nothing has encoded it.
        return None
    if not (len(studied) and weights.any()):
        return None
    matrix = matrix if weights.all() else matrix[np.flatnonzero(weights)]
    nonzeros, n_rows = _describe(matrix), matrix.shape[0]
    is_reserved = np.isin(studied, reserved)
    thresholds = np.where(nonzeros.n_all > 0, nonzeros.high / 2, 0.5)
    blocks = np.full(len(studied), -1)
    if bundles and len(flags := np.flatnonzero(_are_indicators(nonzeros, n_rows) & ~is_reserved)):
        blocks[flags] = find_blocks(_above(matrix[:, flags], thresholds[flags]))

    is_word = np.zeros(len(studied), bool)
    if _are_words(nonzeros.n_all[blocks < 0], n_rows):
        is_number = _are_unlike_words(nonzeros, n_rows, blocks < 0)
        if tokens and is_number.any():
            is_word = (blocks < 0) & ~is_number & ~is_reserved
        elif is_reserved.any() and not sparse.issparse(table.source):
            return None
        else:
            is_word[:], blocks[:] = True, -1
    in_block = blocks >= 0
    if not (in_block.any() or is_word.any() or sparse.issparse(table.source)):
        return None
    return Layout(
        numbers=np.setdiff1d(np.arange(table.n_columns), studied[in_block | is_word]),
        indicators=studied[in_block],
        blocks=blocks[in_block],
        thresholds=thresholds[in_block],
        words=studied[is_word],
        word_scales=_word_scales(matrix, nonzeros, is_word),
    )


def _are_words(n_nonzeros: NDArray, n_rows: int) -> bool:
    """Whether columns with so many values other than 0 are those of a bag of words."""
    return len(n_nonzeros) >= _FEWEST_WORDS and n_nonzeros.mean() <= _MOST_FILLED * n_rows


def _studied_columns(table: TableReader) -> tuple[NDArray, Matrix]:
    """Those that may be indicators or words, and their values as CSR."""
    studied = np.arange(table.n_columns)
    if not sparse.issparse(table.source):
        first, _ = table.numbers(slice(0, min(table.n_rows, _FIRST_ROWS)), studied)
        if table.n_columns < _FEWEST_WORDS or 2 * np.count_nonzero(first) > first.size:
            is_extreme = (first == first.min(axis=0)) | (first == first.max(axis=0))
            studied = studied[is_extreme.all(axis=0)]
        if len(studied) < 2:
            return studied[:0], None
    parts = [sparse.csr_matrix(values[:, studied]) for _, values in numeric_chunks(table)]
    matrix = sparse.vstack(parts, "csr", np.float64)
    matrix.eliminate_zeros()
    return studied, matrix


def _describe(matrix: Matrix) -> _Nonzeros:
    values, columns, n_columns = matrix.data, matrix.indices, matrix.shape[1]
    low, high = np.full(n_columns, np.inf), np.full(n_columns, -np.inf)
    with np.errstate(invalid="ignore"):
        np.minimum.at(low, columns, values)
        np.maximum.at(high, columns, values)
    masks = slice(None), values == low[columns], values == high[columns], values != np.rint(values)
    n_all, n_lowest, n_highest, n_fractions = (
        np.bincount(columns[mask], minlength=n_columns) for mask in masks
    )
    return _Nonzeros(n_all, n_lowest, n_highest, n_fractions, low, high)


def _are_indicators(nonzeros: _Nonzeros, n_rows: int) -> NDArray:
    """They have a positive value, and 0 or what a scaler made of it. Empty columns count too."""
    n_all, n_lowest, n_highest, _, low, high = nonzeros
    is_plain = (n_highest == n_all) & (n_all < n_rows) & (low > 0)
    return is_plain | ((n_lowest + n_highest == n_rows) & (low < 0) & (high > 0))


def _above(matrix: Matrix, thresholds: NDArray) -> Matrix:
    matrix.data = (matrix.data > thresholds[matrix.indices]).astype(np.float32)
    matrix.eliminate_zeros()
    matrix.sort_indices()
    return matrix


def _are_unlike_words(nonzeros: _Nonzeros, n_rows: int, among: NDArray) -> NDArray:
    """Columns that are mostly filled, with a kind of value that hardly any rare column has."""
    is_filled = 2 * nonzeros.n_all > n_rows
    traits = np.array([nonzeros.low < 0, nonzeros.high > 1, nonzeros.n_fractions > 0])
    of_rare = traits[:, among & ~is_filled & (nonzeros.n_all > 0)]
    is_unusual = 100 * of_rare.sum(axis=1) <= of_rare.shape[1]
    return among & is_filled & traits[is_unusual].any(axis=0)


def _word_scales(matrix: Matrix, nonzeros: _Nonzeros, is_word: NDArray) -> NDArray:
    """Divisors that leave TF-IDF as it is, and give other rows a length of about 1 as well."""
    largest = np.fmax(np.maximum(nonzeros.high, -nonzeros.low), 1)
    squares = np.nansum((matrix.data / largest[matrix.indices])[is_word[matrix.indices]] ** 2)
    return largest[is_word] * np.sqrt(max(squares / matrix.shape[0], 1))
