"""What an estimator's ``fit`` knows of a table that the preprocessor's parameters do not say."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from skmlp._base.typing import Matrix, NDArray, Table
from skmlp.preprocessing._encoders import ENCODERS, Encoder
from skmlp.preprocessing._fold_encoding.dated import DatedFoldEncoder
from skmlp.preprocessing._fold_encoding.fold_encoder import FoldEncoder
from skmlp.preprocessing._fold_encoding.originals import find_originals
from skmlp.preprocessing._input.detection import find_parsers
from skmlp.preprocessing._input.parsers import CellParser
from skmlp.preprocessing._input.reader import TableReader
from skmlp.preprocessing._layout.detection import find_layout
from skmlp.preprocessing._layout.layout import Layout
from skmlp.preprocessing._table_encoder import TableEncoder


@dataclass(frozen=True, kw_only=True)
class EncodingRules:
    """The parts that fit a table. A checkpoint that holds no encoders brings its own."""

    find_layout: Callable[..., Layout | None] = find_layout
    find_parsers: Callable[[TableReader, NDArray], dict[int, CellParser]] = find_parsers
    encoders: tuple[type[Encoder], ...] = ENCODERS
    fold_encoder: type[FoldEncoder] = DatedFoldEncoder
    find_originals: Callable[
        [TableEncoder | None, Table, Matrix, NDArray, bool], NDArray | None
    ] = find_originals
    text_share: float = 1 / 3  # of ``max_time``, for cutting text into tokens


@dataclass(frozen=True, kw_only=True)
class TableContext:
    """The ``context`` argument of `TabularPreprocessor.fit`."""

    tokens: bool = False  # whether the networks can take bags of tokens
    streamed: bool = False  # whether to leave room for what later batches may bring
    is_shipped: bool = False  # whether it is part of a model, which holds no level of a single row
    text_features: Sequence[str | int | bool] | str | None = "auto"  # as the estimators' parameter
    max_time: float = math.inf  # of the whole fit
    time_column: int | None = None  # along which predictions lie in the future
    offset_column: int | None = None  # which the estimator adds to its outputs
    monotone_columns: Sequence[int] = ()
    layout: Layout | None = None  # which the preprocessor finds, unless the rows are in shards
    rules: EncodingRules = field(default_factory=EncodingRules)

    @property
    def numeric_columns(self) -> list[int]:
        """Those that must stay numbers, even if they look like codes."""
        special = self.time_column, self.offset_column
        return [*self.monotone_columns, *(column for column in special if column is not None)]

    def narrowed(self) -> Self:
        """The same for the table that the encoders get."""
        if (layout := self.layout) is None or layout.is_bag_of_words:
            return self
        return replace(
            self,
            time_column=layout.place_of(self.time_column),
            offset_column=layout.place_of(self.offset_column),
            monotone_columns=layout.numbers.searchsorted(self.monotone_columns).tolist(),
        )
