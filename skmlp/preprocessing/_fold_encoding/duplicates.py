"""Find rows that were copied, as by oversampling. A copy must not validate its original."""

import numpy as np
from scipy import sparse

from skmlp._base.typing import Matrix, NDArray
from skmlp._network.inputs import numbers_of
from skmlp.preprocessing._encoders import Categories
from skmlp.preprocessing._fold_encoding.table import TrainingTable
from skmlp.preprocessing._table_encoder import TableEncoder

# Many tables have some equal rows, which new rows will equal too. Copying makes more of them.
_LEAST_SHARE = 0.25
# Equal rows are copies if independent columns would give a row a twin less often than this.
_CHANCE = 0.01
# A row that makes up this much of a table, and far more than others do, is a common case.
_COMMON_SHARE, _COMMON_FACTOR = 0.05, 10
_FEWEST_DISTINCT, _ROWS_STUDIED, _COLUMNS_STUDIED = 25, 1024, 1024


def duplicate_groups(encoder: TableEncoder, inputs: Matrix, table: TrainingTable) -> NDArray | None:
    """Return a number for each row that its duplicates share, or None if the table has few."""
    matrix, tokens = numbers_of(inputs), getattr(inputs, "tokens", None)
    sources = encoder.sources  # −1 marks the outputs to pass over.
    if found := encoder.find(Categories):
        for category in found[0].categories:
            if wide := category["wide"]:  # Cross-fitting has given equal rows different means.
                sources[found[1].start + wide["first_output"] :][1 : wide["values"].shape[1]] = -1
    has_classes = table.targets.classes is not None
    targets = table.targets.matrix.indices[None] if has_classes else table.main_targets.values
    factors = _factors(len(sources)) * (sources >= 0)
    digests = _digests(matrix, factors) + _digests(targets.T, _factors(len(targets))) * np.uint64(3)
    if tokens is not None:
        digests += _digests(tokens, _factors(tokens.shape[1])) * np.uint64(5)
    n_distinct = 1 + np.count_nonzero(np.diff(np.sort(digests)))
    if not _FEWEST_DISTINCT <= n_distinct <= (1 - _LEAST_SHARE) * len(digests):
        return None
    _, first, groups = np.unique(digests, return_index=True, return_inverse=True)
    sizes = np.bincount(groups)
    common = sizes > max(_COMMON_SHARE * len(digests), _COMMON_FACTOR * sizes.mean())
    if (sizes[~common] - 1).sum() < _LEAST_SHARE * len(digests):
        return None
    rows = first[:_ROWS_STUDIED]  # Their digests have put them in random order.
    chance = _chance_of_equality(matrix[rows], sources)
    if tokens is not None:
        chance *= _chance_of_equality(tokens[rows], np.arange(tokens.shape[1]))
    if n_distinct * chance >= _CHANCE:
        return None
    # Numbered by their first rows, the groups are the same on every platform. Every network must
    # learn a common case, so its rows stay apart.
    return np.where(common[groups], np.arange(len(groups)), first[groups])


def _factors(n_columns: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**63, size=n_columns, dtype=np.uint64) | np.uint64(1)


def _bits(values: np.ndarray) -> np.ndarray:
    return (values.astype(np.float32) + np.float32(0)).view(np.uint32).astype(np.uint64)


def _digests(matrix: Matrix, factors: np.ndarray) -> np.ndarray:
    """Hash the rows in integers. A product of floats may round two equal rows differently."""
    if sparse.issparse(matrix):
        pattern = matrix.indices, matrix.indptr
        return sparse.csr_array((_bits(matrix.data), *pattern), matrix.shape) @ factors
    step = max(2**16 // max(len(factors), 1), 1)
    return np.hstack([_bits(matrix[i : i + step]) @ factors for i in range(0, len(matrix), step)])


def _chance_of_equality(sample: Matrix, sources: np.ndarray) -> float:
    """Return how often two rows would be equal, were the input columns independent."""
    if sparse.issparse(sample):
        filled = np.bincount(sample.indices, minlength=len(sources))
        kept = np.argsort(-filled, kind="stable")[:_COLUMNS_STUDIED]
        sample, sources = sample[:, kept].toarray(), sources[kept]
    chance = 1.0
    for source in np.unique(sources[sources >= 0])[:_COLUMNS_STUDIED]:
        counts = np.unique(sample[:, sources == source], axis=0, return_counts=True)[1]
        chance *= int(counts @ counts) / len(sample) ** 2
    return chance
