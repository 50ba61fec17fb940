"""How skmlp 0.2 encoded the folds. It kept cells of one row, and took duplicates for groups."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from skmlp._base.typing import Matrix, NDArray
from skmlp._network.inputs import numbers_of
from skmlp.preprocessing._encoders import Categories
from skmlp.preprocessing._fold_encoding.crosses import CrossStatistics
from skmlp.preprocessing._fold_encoding.duplicates import digests, factors
from skmlp.preprocessing._fold_encoding.fold_encoder import FoldEncoder
from skmlp.preprocessing._fold_encoding.table import TrainingTable, ranks
from skmlp.preprocessing._table_encoder import TableEncoder


class Format2FoldEncoder(FoldEncoder):
    """Its vocabularies came with their emphasis, and a cell's size was its weight."""

    _FEWEST_ROWS = 1

    @classmethod
    def fit(
        cls, encoder: TableEncoder, inputs: Matrix, table: TrainingTable, *, frozen: bool = False
    ) -> Self:
        if table.groups is None and table.ticks is None:
            shared = super().fit(encoder, inputs, table)
            groups = _duplicate_groups(shared.encoder, shared.inputs, table)
            table = replace(table, groups=ranks(groups))
        return super().fit(encoder, inputs, table, frozen=frozen)

    def with_emphasis(self) -> Self:
        return self

    @cached_property
    def _crosses(self) -> CrossStatistics:
        return CrossStatistics(self.table, self.table.weights, self._FEWEST_ROWS)


def _duplicate_groups(
    encoder: TableEncoder, inputs: Matrix, table: TrainingTable
) -> NDArray | None:
    """A number for each row that its duplicates share, if a quarter of the rows are such."""
    matrix, tokens, sources = numbers_of(inputs), getattr(inputs, "tokens", None), encoder.sources
    if found := encoder.find(Categories):
        for category in found[0].categories:
            if wide := category["wide"]:
                sources[found[1].start + wide["first_output"] :][1 : wide["values"].shape[1]] = -1
    has_classes = table.targets.classes is not None
    targets = table.targets.matrix.indices[None] if has_classes else table.main_targets.values
    keys = digests(matrix, factors(len(sources)) * (sources >= 0))
    keys += digests(targets.T, factors(len(targets))) * np.uint64(3)
    if tokens is not None:
        keys += digests(tokens, factors(tokens.shape[1])) * np.uint64(5)
    _, first, groups, sizes = np.unique(keys, True, True, True)
    common = sizes > max(0.05 * len(keys), 10 * sizes.mean())
    if len(first) < 25 or (sizes[~common] - 1).sum() < 0.25 * len(keys):
        return None
    chance = _chance_of_equality(matrix[first[:1024]], sources)
    if tokens is not None:
        chance *= _chance_of_equality(tokens[first[:1024]], np.arange(tokens.shape[1]))
    if len(first) * chance >= 0.01:
        return None
    return np.where(common[groups], np.arange(len(groups)), first[groups])


def _chance_of_equality(sample: Matrix, sources: NDArray) -> float:
    if sparse.issparse(sample):
        filled = np.bincount(sample.indices, minlength=len(sources))
        kept = np.argsort(-filled, kind="stable")[:1024]
        sample, sources = sample[:, kept].toarray(), sources[kept]
    chance = 1.0
    for source in np.unique(sources[sources >= 0])[:1024]:
        counts = np.unique(sample[:, sources == source], axis=0, return_counts=True)[1]
        chance *= int(counts @ counts) / len(sample) ** 2
    return chance
