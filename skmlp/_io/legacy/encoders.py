"""How old releases fitted a table. Each class here fits, and returns one of today's encoders."""

from dataclasses import replace
from typing import Any, Self

from skmlp._base.typing import Matrix, NDArray
from skmlp._io.legacy.parsers import find_format_2_parsers, looked_like_values
from skmlp.preprocessing._context import EncodingRules
from skmlp.preprocessing._encoders import ENCODERS, Categories, Cycles, Numbers, SparseNumbers
from skmlp.preprocessing._encoders.bags import Bags
from skmlp.preprocessing._encoders.base import Options
from skmlp.preprocessing._encoders.counts import merge_spellings
from skmlp.preprocessing._encoders.ids import Ids
from skmlp.preprocessing._encoders.offsets import Offsets
from skmlp.preprocessing._encoders.summary import Summary
from skmlp.preprocessing._fold_encoding.fold_encoder import FoldEncoder
from skmlp.preprocessing._fold_encoding.table import TrainingTable
from skmlp.preprocessing._input.parsers import TagList
from skmlp.preprocessing._table_encoder import TableEncoder


class _Format2Categories(Categories):
    """A level was known in one case only."""

    _distinct_levels = staticmethod(merge_spellings)

    @classmethod
    def fit(cls, summary: Summary, free: NDArray, options: Options) -> Any:
        encoder = super().fit(summary, free, options)
        for category in encoder.categories if encoder else ():
            del category["cases"]
        return encoder and Categories(**vars(encoder))


class _Format2Ids(Ids):
    """So was an id."""

    @classmethod
    def fit(cls, summary: Summary, free: NDArray, options: Options) -> Any:
        encoder = super().fit(summary, free, options)
        for ids in encoder.ids if encoder else ():
            del ids["cases"]
        return encoder and Ids(**vars(encoder))


class _Format2Bags(Bags):
    """And a tag."""

    @classmethod
    def fit(cls, summary: Summary, free: NDArray, options: Options) -> Any:
        declared = summary.declared.copy()
        declared[[c for c, counts in summary.counts.items() if looked_like_values(counts)]] = True
        encoder = super().fit(replace(summary, declared=declared), free, options)
        for vocabulary in encoder.vocabularies if encoder else ():
            vocabulary.ignores_case = False
            if vocabulary.form == "tags":
                summary.parsers[vocabulary.column] = TagList(vocabulary.separator, False)
        return encoder and Bags(**vars(encoder))


class _Format1Categories(_Format2Categories):
    """Each spelling was a level, and target encoding took no one-hot column's place."""

    _distinct_levels = staticmethod(lambda counts: counts)
    _ONE_HOT_DIVISOR = 1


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


_FORMAT_2 = {Categories: _Format2Categories, Ids: _Format2Ids, Bags: _Format2Bags}
FORMAT_2_RULES = EncodingRules(
    find_parsers=find_format_2_parsers,
    encoders=tuple(_FORMAT_2.get(kind, kind) for kind in ENCODERS),
)
FORMAT_1_RULES = EncodingRules(
    find_parsers=lambda table, columns: {},
    encoders=(Numbers, Cycles, _Format1Categories, _Format1SparseNumbers, Offsets),
    fold_encoder=_Format1FoldEncoder,
)
