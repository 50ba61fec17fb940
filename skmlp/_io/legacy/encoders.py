"""How old releases fitted a table. Each class here fits, and returns one of today's encoders."""

from typing import Any, Self

from skmlp._base.typing import Matrix, NDArray
from skmlp.preprocessing._context import EncodingRules
from skmlp.preprocessing._encoders import Categories, Cycles, Numbers, SparseNumbers
from skmlp.preprocessing._encoders.base import Options
from skmlp.preprocessing._encoders.offsets import Offsets
from skmlp.preprocessing._encoders.summary import Summary
from skmlp.preprocessing._fold_encoding.fold_encoder import FoldEncoder
from skmlp.preprocessing._fold_encoding.table import TrainingTable
from skmlp.preprocessing._table_encoder import TableEncoder


class _Format1Categories(Categories):
    """Each spelling was a level, and target encoding took no one-hot column's place."""

    _distinct_levels = staticmethod(lambda counts: counts)
    _ONE_HOT_DIVISOR = 1

    @classmethod
    def fit(cls, summary: Summary, free: NDArray, options: Options) -> Any:
        encoder = super().fit(summary, free, options)
        return encoder and Categories(**vars(encoder))


class _Format1SparseNumbers(SparseNumbers):
    """No column was centred or cut."""

    @classmethod
    def fit(cls, summary: Summary, free: NDArray, options: Options) -> Any:
        return SparseNumbers.by_magnitude(summary, free, options) if summary.is_sparse else None


class _Format1FoldEncoder(FoldEncoder):
    """All folds had the same inputs."""

    @classmethod
    def fit(
        cls, encoder: TableEncoder, inputs: Matrix, table: TrainingTable, *, frozen: bool = False
    ) -> Self:
        return cls(encoder, inputs, table)

    def matrix(self, encoder: TableEncoder, training_rows: NDArray, seed: int = 0) -> Matrix:
        return self.inputs


FORMAT_2_RULES = EncodingRules()
FORMAT_1_RULES = EncodingRules(
    find_parsers=lambda table, columns: {},
    encoders=(Numbers, Cycles, _Format1Categories, _Format1SparseNumbers, Offsets),
    fold_encoder=_Format1FoldEncoder,
)
