"""How old releases fitted a table. Each class here fits, and returns one of today's encoders."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np

from skmlp._base.typing import Matrix, NDArray
from skmlp._io.legacy.fold_encoding import Format2FoldEncoder
from skmlp._io.legacy.parsers import find_format_2_parsers, looked_like_values
from skmlp.preprocessing._context import EncodingRules
from skmlp.preprocessing._encoders import Categories, Cycles, Numbers, SparseNumbers, Tails
from skmlp.preprocessing._encoders.bags import Bags
from skmlp.preprocessing._encoders.base import Options
from skmlp.preprocessing._encoders.categories import is_identifier
from skmlp.preprocessing._encoders.codes import Codes
from skmlp.preprocessing._encoders.counts import Counts, merge_spellings
from skmlp.preprocessing._encoders.ids import Ids
from skmlp.preprocessing._encoders.offsets import Offsets
from skmlp.preprocessing._encoders.spans import DateDifferences, Horizon
from skmlp.preprocessing._encoders.summary import Summary
from skmlp.preprocessing._encoders.target_means import main_directions
from skmlp.preprocessing._encoders.vectors import Vectors
from skmlp.preprocessing._encoders.vocabulary import Vocabulary
from skmlp.preprocessing._fold_encoding.table import TrainingTable
from skmlp.preprocessing._fold_encoding.token_weights import emphasis
from skmlp.preprocessing._input.parsers import TagList
from skmlp.preprocessing._table_encoder import TableEncoder


class _Format2Categories(Categories):
    """A level was known in one case only. Those of one row were kept, and weights gave sizes."""

    _distinct_levels = staticmethod(merge_spellings)
    _directions = staticmethod(lambda scores, std: main_directions(scores))
    _unknown_size = staticmethod(lambda log_sizes: 0.0)

    def _chosen_levels(
        self, summary: Summary, counts: Counts, options: Options
    ) -> tuple[NDArray, NDArray]:
        kept = np.flatnonzero(counts.rows > is_identifier(counts))
        hot = self._hot_levels(counts, kept, options)
        return kept, hot[counts.rows[kept][hot] > (len(counts.levels) > 16)]

    def _sizes(self, summary: Summary, counts: Counts) -> tuple[NDArray, NDArray]:
        return counts.weight / (summary.weight / summary.n_rows), counts.weight

    @classmethod
    def fit(cls, summary: Summary, free: NDArray, options: Options) -> Any:
        encoder = super().fit(summary, free, options)
        for category in encoder.categories if encoder else ():
            del category["cases"]
        return encoder and Categories(**vars(encoder))


class _Format2Ids(Ids):
    """An id was known in one case only."""

    @classmethod
    def fit(cls, summary: Summary, free: NDArray, options: Options) -> Any:
        encoder = super().fit(summary, free, options)
        for ids in encoder.ids if encoder else ():
            del ids["cases"]
        return encoder and Ids(**vars(encoder))


class _Format2Bags(Bags):
    """So was a tag. The targets of all rows weighted the tokens."""

    @classmethod
    def fit(cls, summary: Summary, free: NDArray, options: Options) -> Any:
        declared, all_counts = summary.declared.copy(), dict(summary.counts)
        declared[[c for c, counts in summary.counts.items() if looked_like_values(counts)]] = True
        encoder = super().fit(replace(summary, declared=declared), free, options)
        for vocabulary in encoder.vocabularies if encoder else ():
            vocabulary.ignores_case = False
            if vocabulary.form == "tags":
                summary.parsers[vocabulary.column] = TagList(vocabulary.separator, False)
            if options.tokens and (own := all_counts[vocabulary.column]).target_means is not None:
                vocabulary.weights = _emphasized_weights(vocabulary, own)
        return encoder and Bags(**vars(encoder))


def _emphasized_weights(vocabulary: Vocabulary, counts: Counts) -> NDArray:
    form, studied = (
        vocabulary.form,
        slice(None, None, -(-sum(map(len, counts.levels)) // 16_000_000) or 1),
    )
    cells = [cell[: 1000 if form == "letters" else 20_000] for cell in counts.levels[studied]]
    present, rows = vocabulary._fitted.transform(cells).sign(), counts.rows[studied]
    weights = 1 + np.log((1 + rows.sum()) / (1 + rows @ present)) * (form != "tags")
    weights *= emphasis(present, counts.target_means[studied])
    weights[[form == "words" and " " in token for token in vocabulary.tokens]] *= 0.7
    return weights


class _Format2Codes(Codes):
    """Each column was judged alone."""

    @staticmethod
    def _paired(*_: Any) -> set[int]:
        return set()


class _Format1Categories(_Format2Categories):
    """Each spelling was a level, and target encoding took no one-hot column's place."""

    _distinct_levels = staticmethod(lambda counts: counts)
    _ONE_HOT_DIVISOR = 1


class _Format1SparseNumbers(SparseNumbers):
    """No column was centred or cut."""

    @classmethod
    def fit(cls, summary: Summary, free: NDArray, options: Options) -> Any:
        return SparseNumbers.by_magnitude(summary, free, options) if summary.is_sparse else None


class _Format1FoldEncoder(Format2FoldEncoder):
    """All folds had the same inputs."""

    @classmethod
    def fit(
        cls, encoder: TableEncoder, inputs: Matrix, table: TrainingTable, *, frozen: bool = False
    ) -> Self:
        return cls(encoder, inputs, table)

    def matrix(self, encoder: TableEncoder, training_rows: NDArray, seed: int = 0) -> Matrix:
        return self.inputs


def _no_layout(*arguments: object, **options: bool) -> None:
    """The container decided: any sparse matrix was a bag of words, and indicators were numbers."""


FORMAT_2_RULES = EncodingRules(
    text_share=math.inf,
    find_layout=_no_layout,
    find_parsers=find_format_2_parsers,
    encoders=(
        *(Numbers, Tails, Cycles, DateDifferences, Horizon, _Format2Ids, _Format2Categories),
        *(_Format2Codes, _Format2Bags, Vectors, SparseNumbers, Offsets),
    ),
    fold_encoder=Format2FoldEncoder,
    find_originals=lambda *_: None,
)
FORMAT_1_RULES = EncodingRules(
    text_share=math.inf,
    find_layout=_no_layout,
    find_parsers=lambda table, columns: {},
    encoders=(Numbers, Cycles, _Format1Categories, _Format1SparseNumbers, Offsets),
    fold_encoder=_Format1FoldEncoder,
    find_originals=lambda *_: None,
)
