"""What an encoder is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from skmlp._network.inputs import Field
from skmlp._network.monotone import MUTED
from skmlp.preprocessing._encoders.summary import Summary
from skmlp.preprocessing._input.date_text import DateText
from skmlp.preprocessing._input.reader import TableReader


class Options(NamedTuple):
    """The preprocessor's parameters, checked, and what encoders need of its `TableContext`."""

    scaling: str
    clip: float | None
    max_categories: int
    target_type: str
    dtype: str
    streamed: bool  # whether to leave room for what later batches may bring
    tokens: bool  # whether the networks can take bags of tokens
    time: int | None  # the column along which predictions lie in the future
    offset: int | None  # the column that the estimator adds to its outputs
    is_shipped: bool  # whether it is part of a model, which may hold no level of a single row
    text_seconds: float = np.inf  # that cutting text into tokens may take


class Chunk:
    """Some rows of a table. Encoders leave here what they have read, for those that follow."""

    numbers: np.ndarray  # (n_rows, n_columns of `Numbers`), in the table's units
    levels: np.ndarray  # (n_columns of `Categories`, n_rows), numbered through all those columns

    def __init__(self, table: TableReader, span: slice) -> None:
        self.table, self.span = table, span
        self.bags: list[Any] = []  # a CSR matrix for each of the encoders' `fields`

    def local_times(self, positions: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return some dates of `numbers`: by their own clocks if `fit` met several, else in UTC."""
        seconds = self.numbers[:, positions]
        for column, parser in self.table.parsers.items():
            if isinstance(parser, DateText) and parser.is_local and column in columns:
                offsets = np.nan_to_num(self.table.utc_offsets(self.span, column, parser))
                seconds[:, columns == column] += offsets[:, np.newaxis]
        return seconds

    def take(self, span: slice) -> "Chunk":
        """Return what has been read of some of these rows."""
        part = Chunk(self.table, span)
        part.numbers, part.levels = self.numbers[span], self.levels[:, span]
        return part


@dataclass(eq=False)
class Encoder:
    """Turns all columns of one kind into one block of outputs.

    A kind is a dataclass with a `saved_as` tag. Its fields are its saved state, so they hold only
    arrays, lists, strings, numbers and dicts, and they never change once it is fitted.
    """

    #: A "dense" kind writes its block in `transform`. Any other returns it from `encode`.
    output: ClassVar[str] = "dense"
    #: Whether no output ever falls as its source grows. A missing value is in no order.
    rising: ClassVar[bool] = False

    columns: np.ndarray  # the input columns that it takes for itself, in rising order
    sources: np.ndarray  # for each output, the input column that it comes from
    suffixes: list[str]  # the ends of the last outputs' names

    @classmethod
    def summarize(
        cls, summary: Summary, table: TableReader, weights: np.ndarray, y: Any, options: Options
    ) -> None:
        """Add to a shard's summary what this kind needs beyond the statistics of numbers."""

    @classmethod
    def merge(cls, merged: Summary, shards: Sequence[Summary]) -> None:
        """Add up what `summarize` added."""

    @classmethod
    def fit(cls, summary: Summary, free: np.ndarray, options: Options) -> Self | None:
        """Fit on those of the `free` columns that are of this kind, if there are any."""
        raise NotImplementedError

    def encode(self, table: TableReader) -> Any:
        """Return the outputs of a kind that is not dense."""
        raise NotImplementedError

    def read(self, rows: Chunk) -> None:
        """Read the columns that it takes into `rows`. The other methods find them there."""

    def transform(self, rows: Chunk, out: np.ndarray) -> None:
        """Write the outputs into a block of zeros."""

    def transform_training(
        self,
        table: TableReader,
        out: np.ndarray,
        y: Any,
        weights: np.ndarray,
        seed: int,
    ) -> None:
        """Replace those outputs of the fitted rows that would give their own targets away."""

    def updated(self, table: TableReader, weights: np.ndarray) -> Self:
        """Return a copy whose unused outputs take what a new batch of a stream brings."""
        return self

    def compact(self) -> Self:
        """Return one with the same outputs, and without what a stream has noted of single rows."""
        return self

    def terms(self) -> tuple[np.ndarray, np.ndarray]:
        """Pair outputs with the input columns that they depend on. Most have only their source."""
        return np.arange(len(self.sources)), self.sources

    def directions(self, of_columns: np.ndarray) -> np.ndarray:
        """Give each output's direction from those of the input columns; see `_network.monotone`."""
        if self.rising:
            return of_columns[self.sources]
        outputs, sources = self.terms()
        return MUTED * np.isin(np.arange(len(self.sources)), outputs[of_columns[sources] != 0])

    def fields(self) -> list[tuple[int, Field]]:
        """List the bags of tokens that `transform` adds to `Chunk.bags`, with their columns."""
        return []

    def kinds_read(self) -> dict[int, str]:
        """Say what it takes some input columns for, in the words of `feature_kinds_`."""
        return {}

    def review(self, rows: Chunk) -> None:
        """Warn if new rows, whose first chunk has been transformed, are unlike the fitted ones."""

    def derivative(self, rows: Chunk, out: np.ndarray) -> None:
        """Write the derivative of each of the `terms` into a block of zeros."""
        out[:] = np.nan

    def names(self, inputs: Sequence[str]) -> list[str]:
        """Name the outputs, given the names of the input columns."""
        ends = [""] * (len(self.sources) - len(self.suffixes)) + self.suffixes
        return [f"{inputs[column]}{end}" for column, end in zip(self.sources, ends, strict=True)]
