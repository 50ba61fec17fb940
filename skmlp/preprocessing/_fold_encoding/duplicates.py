"""Tell duplicate rows, as from oversampling or a join, from rows that recur naturally.

A duplicate must not validate its original, since no new row will be one. Natural repeats will occur
among new rows too, so they may lie in different folds: validation then rewards remembering them.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skmlp._base.typing import Matrix, NDArray

# Real columns depend on each other, which makes equal rows up to this much likelier.
_DEPENDENCE = 30
# In an oversampled class, the odds of a duplicate are this many times those in a larger one.
_OVERSAMPLED_ODDS = 10
# Duplicates share their target. Repeats are natural if this share of them have another one.
_DISAGREEMENT = 0.01
# A column with this share of distinct values names a record, as a time or a measurement does.
_IDENTIFYING = 0.9
# A row that makes up this much of a table, and far more than others do, is a common case.
_COMMON_SHARE, _COMMON_FACTOR = 0.05, 10
_FEWEST_DISTINCT, _ROWS_STUDIED, _COLUMNS_STUDIED = 25, 1024, 1024


class InputBlock(NamedTuple):
    """Some of the inputs that a network tells rows apart by."""

    matrix: Matrix
    sources: NDArray  # for each of its columns, that of the table; −1 to pass it over


class _DistinctRows(NamedTuple):
    """The distinct rows, their targets included, in random order."""

    first: NDArray  # the first row of each
    sizes: NDArray

    def take(self, chosen: NDArray) -> "_DistinctRows":
        return _DistinctRows(self.first[chosen], self.sizes[chosen])


def original_rows(blocks: list[InputBlock], y: NDArray, has_classes: bool) -> NDArray:
    """Return for each row the first row of which it is a duplicate, or else itself."""
    own, y = np.arange(len(y)), y.reshape(len(y), -1)
    inputs = np.zeros(len(y), np.uint64)
    for k, (matrix, sources) in enumerate(blocks):
        inputs += digests(matrix, factors(len(sources), k) * (sources >= 0))
    whole = inputs + digests(y, factors(y.shape[1], len(blocks)))
    if np.diff(np.sort(whole)).all():
        return own
    _, first, places, sizes = np.unique(whole, True, True, True)
    records = _DistinctRows(first, sizes)

    # Every network must learn a common case, so its rows stay apart.
    copied = sizes <= max(_COMMON_SHARE * len(y), _COMMON_FACTOR * sizes.mean())
    copied[copied.copy()] = _have_duplicates(blocks, records.take(copied), inputs)
    if has_classes:
        copied |= _in_oversampled_class(blocks, records, y[first, 0].astype(np.intp))
    return np.where(copied[places], first[places], own)


def _have_duplicates(blocks: list[InputBlock], records: _DistinctRows, inputs: NDArray) -> NDArray:
    """Tell which records' repeats are duplicates, whatever their class."""
    n_records, n_repeats = len(records.first), int((records.sizes - 1).sum())
    columns = _value_counts(blocks, records)
    if n_records < _FEWEST_DISTINCT or _may_be_chance(columns, records):
        return np.zeros(n_records, bool)
    at_peak = _peaks(records.sizes)[records.sizes]
    if n_records - len(np.unique(inputs[records.first])) >= _DISAGREEMENT * n_repeats:
        return at_peak
    is_identified = any(len(counts) >= _IDENTIFYING * counts.sum() for counts in columns)
    return np.full(n_records, is_identified or at_peak.any())


def _in_oversampled_class(
    blocks: list[InputBlock], records: _DistinctRows, classes: NDArray
) -> NDArray:
    """Oversampling brings a class of few distinct rows up to about the size of the largest."""
    n_records, n_rows = np.bincount(classes), np.bincount(classes, records.sizes)
    n_repeated = np.bincount(classes, records.sizes > 1)
    odds, largest = (n_repeated + 0.5) / (n_records - n_repeated + 0.5), n_records.argmax()
    suspect = (odds > _OVERSAMPLED_ODDS * odds[largest]) & (n_rows < 2 * n_rows[largest])
    for label in np.flatnonzero(suspect & (n_repeated > 1)):
        own = records.take(classes == label)
        suspect[label] = not _may_be_chance(_value_counts(blocks, own), own)
    return (suspect & (n_repeated > 1))[classes]


def _may_be_chance(columns: list[NDArray], records: _DistinctRows) -> bool:
    """Whether the columns have so few values that this many rows could be equal by accident."""
    chance = np.prod([(c @ (c - 1) + 1) / (c.sum() * (c.sum() - 1) + 1) for c in columns])
    return bool(_DEPENDENCE * len(records.sizes) * chance > np.mean(records.sizes > 1))


def _peaks(sizes: NDArray) -> NDArray:
    """Tell for each size whether more records have it than independent draws could give.

    If f(k) records occur k times, draws make k! · f(k) log-convex, however uneven their
    probabilities. Copying a fixed number of times leaves a peak at that number.
    """
    counts = np.bincount(sizes, minlength=sizes.max() + 2).astype(np.float64)
    least, most = (counts - 3 * np.sqrt(counts)).clip(0), counts + 2 * np.sqrt(counts) + 1
    k = np.arange(2, len(counts) - 1)
    # The next count is doubled, so that only a pronounced peak counts in a large table.
    return np.pad(k * least[k] ** 2 > (k + 1) * most[k - 1] * (most + counts)[k + 1], (2, 0))


def _value_counts(blocks: list[InputBlock], records: _DistinctRows) -> list[NDArray]:
    """For each column of the table, how often each of its values occurs in some of the records."""
    rows, width = records.first[:_ROWS_STUDIED], 1 + max(b.sources.max() for b in blocks)
    cells = sparse.csc_array((len(rows), width), dtype=np.uint64)
    for k, (matrix, sources) in enumerate(blocks):
        used = np.flatnonzero(sources >= 0)
        entries = factors(len(sources), k)[used], (used, sources[used])
        by_source = sparse.csr_array(entries, (len(sources), width))
        cells += _sparse_bits(sparse.csr_array(matrix[rows])) @ by_source
    fullest = np.argsort(-np.diff(cells.indptr), kind="stable")[:_COLUMNS_STUDIED]
    return [np.unique(column, return_counts=True)[1] for column in cells[:, fullest].toarray().T]


def factors(n_columns: int, seed: int = 0) -> NDArray:
    """Random odd numbers, for `digests`."""
    rng = np.random.default_rng(seed)
    return rng.integers(2**63, size=n_columns, dtype=np.uint64) | np.uint64(1)


def digests(matrix: Matrix, factors: NDArray) -> NDArray:
    """Hash the rows in integers. A product of floats may round two equal rows differently."""
    if sparse.issparse(matrix):
        return _sparse_bits(matrix) @ factors
    step = max(2**16 // max(len(factors), 1), 1)
    return np.hstack([_bits(matrix[i : i + step]) @ factors for i in range(0, len(matrix), step)])


def _bits(values: NDArray) -> NDArray:
    return (values.astype(np.float32) + np.float32(0)).view(np.uint32).astype(np.uint64)


def _sparse_bits(matrix: Matrix) -> sparse.csr_array:
    return sparse.csr_array((_bits(matrix.data), matrix.indices, matrix.indptr), matrix.shape)
