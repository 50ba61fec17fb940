"""One table, read once, and encoded for the training rows of each fold."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from skmlp._base.typing import Matrix, NDArray
from skmlp._network.inputs import numbers_of, with_numbers
from skmlp.preprocessing._encoders import Categories
from skmlp.preprocessing._encoders.arithmetic import Arithmetic
from skmlp.preprocessing._encoders.base import Chunk
from skmlp.preprocessing._encoders.components import Components
from skmlp.preprocessing._encoders.crosses import Crosses
from skmlp.preprocessing._encoders.generated import Generated
from skmlp.preprocessing._encoders.levels import table_levels
from skmlp.preprocessing._encoders.ranks import Ranks
from skmlp.preprocessing._encoders.target_means import projected_targets
from skmlp.preprocessing._fold_encoding.crosses import CrossStatistics
from skmlp.preprocessing._fold_encoding.feature_search import FeatureSearch
from skmlp.preprocessing._fold_encoding.groups import (
    forget_ids_of_one_group,
    forget_levels_of_one_group,
)
from skmlp.preprocessing._fold_encoding.table import TrainingTable
from skmlp.preprocessing._fold_encoding.target_encoding import (
    Split,
    cell_means,
    honest_means,
    standardized,
)
from skmlp.preprocessing._fold_encoding.token_weights import (
    emphasized_encoder,
    emphasized_inputs,
    fit_emphasis,
)
from skmlp.preprocessing._formulas import smooth_clip
from skmlp.preprocessing._table_encoder import TableEncoder

_MANY_IDS, _ROWS_PER_ID, _HIDDEN_IDS = 50, 30, 0.25
_CHUNK_ROWS = 4096


class _TargetEncoded(NamedTuple):
    """A categorical column that has target encoding."""

    column: int
    block: slice  # its outputs, of which the means are the last
    unknown: NDArray  # those of an unknown level
    levels: NDArray
    targets: NDArray
    clip: float | None


@dataclass(eq=False)
class FoldEncoder:
    """Finds each fold's generated features, and makes the inputs that its network trains on.

    Threads may share it: its caches only grow, and each entry depends on its key alone.
    """

    #: A cell that only one row has would leave that row's target in the model.
    _FEWEST_ROWS: ClassVar[int] = 2

    encoder: TableEncoder  # which all folds share
    inputs: Matrix  # what that makes of the table's rows, with their tokens weighted by IDF alone
    table: TrainingTable
    emphasizes: bool = False  # whether tokens are also weighted by their link to the target
    _emphasis: dict[bytes, dict[int, NDArray]] = field(default_factory=dict)  # by fold

    @classmethod
    def fit(
        cls, encoder: TableEncoder, inputs: Matrix, table: TrainingTable, *, frozen: bool = False
    ) -> Self:
        """From an encoder and its training rows, which may be any rows if it is ``frozen``."""
        if encoder.generated:  # Those were chosen with every row's target.
            encoder = encoder.with_generated([])
            numbers = np.ascontiguousarray(numbers_of(inputs)[:, : encoder.n_outputs])
            inputs = with_numbers(inputs, numbers)
        if table.groups is not None and not frozen:
            encoder, inputs = forget_levels_of_one_group(encoder, inputs, table)
            encoder, inputs = forget_ids_of_one_group(encoder, inputs, table)
        return cls(encoder, inputs, table)

    def with_emphasis(self) -> Self:
        """One whose tokens weigh more if they predict the target, judged by a fold's own rows."""
        if not any(f.kind in ("text", "tags") for f in self.encoder.fields):
            return self
        by_field = self._emphasis_of(self.table.weights)
        return replace(self, encoder=emphasized_encoder(self.encoder, by_field), emphasizes=True)

    @cached_property
    def all_inputs(self) -> Matrix:
        """`inputs` for all rows of the fit, with the duplicates."""
        return self.table.expanded(self.inputs)

    def generate(self, training_rows: NDArray, kinds: Collection[str]) -> list[Generated]:
        """Choose features of these kinds, by the targets of the training rows alone."""
        if not kinds or self.encoder.is_sparse or not self.table.main_targets.names:
            return []
        weights = self.table.fold_weights(training_rows)
        chosen = self._search.choose(kinds, self.table.main_targets, weights)
        crosses = [self._crosses.feature(columns, self._search) for columns in chosen.crosses]
        found = {
            Arithmetic: chosen.arithmetic,
            Crosses: [feature for feature in crosses if feature],
            Ranks: chosen.ranks,
            Components: self._search.components if "components" in kinds else [],
        }
        return [kind.of(features) for kind, features in found.items() if features]

    def matrix(self, encoder: TableEncoder, training_rows: NDArray, seed: int = 0) -> Matrix:
        """Return the inputs of all rows, for the shared encoder with a fold's generated features.

        A training row's target encoding comes from other training rows: of other groups if there
        are groups, and earlier ones if there is a time. Other rows get that of the training rows.
        """
        if not (encoder.generated or self._target_encoded or self.emphasizes):
            return self.all_inputs
        table, inputs, shared = self.table, self.inputs, numbers_of(self.inputs)
        out = np.zeros((len(shared), encoder.n_outputs), shared.dtype)
        out[:, : shared.shape[1]] = shared
        split = Split.of(table.fold_weights(training_rows), table.groups, table.ticks, seed)
        if self.emphasizes:
            inputs = emphasized_inputs(inputs, self._emphasis_of(split.weights))
        for k, (column, block, unknown, levels, targets, clip) in enumerate(self._target_encoded):
            # Some of many classes' main directions vary more than others, and keep doing so.
            scale = np.sqrt(np.average(targets**2, axis=1, weights=table.weights))
            targets = standardized(targets, split.weights)
            means = honest_means(levels, targets, split) * scale
            out[:, block.stop - len(targets) : block.stop] = smooth_clip(means, clip)
            if table.groups is None and _is_predictive_id(levels, targets, split.weights):
                # The network must also learn to predict for an id that it has not seen.
                hidden = np.random.default_rng([seed, k + 1]).random(levels.max() + 1) < _HIDDEN_IDS
                rows = hidden[levels] & (split.weights > 0)
                out[rows, block] = unknown
                inputs = self._without_id(inputs, column, rows)
        for part, block in encoder.blocks:
            if isinstance(part, Crosses):
                self._crosses.write(part, self._rows, split, out[:, block])
            elif isinstance(part, Generated):
                for start in range(0, len(out), _CHUNK_ROWS):
                    span = slice(start, start + _CHUNK_ROWS)
                    part.transform(self._rows.take(span), out[span, block])
        return table.expanded(with_numbers(inputs, out))

    def _emphasis_of(self, weights: NDArray) -> dict[int, NDArray]:
        if (key := np.packbits(weights > 0).tobytes()) not in self._emphasis:
            self._emphasis[key] = fit_emphasis(self.inputs, self.table.targets.matrix, weights)
        return self._emphasis[key]

    def _without_id(self, inputs: Matrix, column: int, rows: NDArray) -> Matrix:
        """Take one column's token from some rows, given as a mask."""
        fields = self.encoder.fields
        own = (self.encoder.token_sources == column) & np.array(
            [f.kind == "id" for f in fields], bool
        )
        if not own.any():
            return inputs
        tokens, is_own = inputs.tokens.copy(), np.repeat(own, [f.n_tokens for f in fields])
        tokens.data[is_own[tokens.indices] & rows.repeat(np.diff(tokens.indptr))] = 0
        tokens.eliminate_zeros()
        return replace(inputs, tokens=tokens)

    @cached_property
    def _rows(self) -> Chunk:
        return self.encoder.read_whole(self.encoder.reader(self.table.X))

    @cached_property
    def _search(self) -> FeatureSearch:
        return FeatureSearch(
            self.encoder.encoders, self._rows, self.table.weights, self._FEWEST_ROWS
        )

    @cached_property
    def _crosses(self) -> CrossStatistics:
        # Rows count alike, since a sample weight may depend on the target.
        return CrossStatistics(self.table, 1.0 * (self.table.weights > 0), self._FEWEST_ROWS)

    @cached_property
    def _target_encoded(self) -> list[_TargetEncoded]:
        if (found := self.encoder.find(Categories)) is None:
            return []
        (encoder, block), columns = found, []
        reader = self.encoder.reader(self.table.X)
        for category in encoder.categories:
            if (wide := category["wide"]) and (means := wide["target_means"]):
                levels = table_levels(category, reader)
                levels *= self.table.spans_groups(levels)[levels]
                own = block.start + np.flatnonzero(encoder.sources == category["column"])
                unknown = np.append(np.zeros(len(own)), wide["values"][0])[-len(own) :]
                targets = projected_targets(means, self.table.y, len(levels))
                span = slice(own[0], own[-1] + 1)
                columns.append(
                    _TargetEncoded(category["column"], span, unknown, levels, targets, encoder.clip)
                )
        return columns


def _is_predictive_id(levels: NDArray, targets: NDArray, weights: NDArray) -> bool:
    """Tell whether a column has many small levels, which explain half of the targets' variance."""
    sizes = np.bincount(levels, weights)[1:]
    if np.count_nonzero(sizes) < _MANY_IDS or sizes @ sizes > _ROWS_PER_ID * sizes.sum():
        return False
    return cell_means(levels, targets, weights)[1] <= 1
