"""What fitting a `TabularPreprocessor` gives: encoders, each with its block of the outputs."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np
from scipy import sparse

from skmlp._base.plain import saved_as
from skmlp._base.typing import Matrix, NDArray, Table
from skmlp._base.weights import shard_weights
from skmlp._network.inputs import Field, Inputs, numbers_of
from skmlp.preprocessing._encoders import Categories, Numbers, SparseNumbers
from skmlp.preprocessing._encoders.bags import Bags
from skmlp.preprocessing._encoders.base import Chunk, Encoder
from skmlp.preprocessing._encoders.generated import Generated
from skmlp.preprocessing._encoders.late_categories import LateCategories
from skmlp.preprocessing._encoders.offsets import Offsets
from skmlp.preprocessing._encoders.vectors import Vectors
from skmlp.preprocessing._input.cells import NUMBER
from skmlp.preprocessing._input.detection import find_parsers
from skmlp.preprocessing._input.parsers import CellParser, TextParser, parsed_with_levels
from skmlp.preprocessing._input.reader import TableReader
from skmlp.preprocessing._input.strays import refuse_changed_columns, warn_of_strays
from skmlp.preprocessing._layout.layout import Layout

_SHORT_VECTOR = 16

E = TypeVar("E", bound=Encoder)


@saved_as("table_encoder")
@dataclass(frozen=True, eq=False)
class TableEncoder:
    """Turns a table into a network's inputs. Where no encoder makes a number, there is one 0.

    Columns are numbered as in the table of its `reader`, unless a method says that they are X's.
    """

    encoders: list[Encoder]  # in the order of their outputs; those of generated features are last
    parsers: dict[int, CellParser]  # by input column
    dtype: str
    n_columns: int
    streamed: bool  # whether it has room for what the later batches of a stream bring
    seed: int  # of the folds of `transform_training`
    layout: Layout | None = None  # if the encoders read a narrower table than X
    changes_container: bool = False  # whether X was sparse and the inputs are dense, or the reverse
    n_rows: int = 0  # of the estimator's fit that its statistics come from; 0 if unknown

    # The columns of X

    @property
    def origins(self) -> NDArray:
        """For each column that the encoders read, the first of X that it comes from."""
        return self.layout.origins if self.layout else np.arange(self.n_columns)

    def widened(self, values: NDArray, of_words: object) -> NDArray:
        """A value for each column of X, from one for each column that the encoders read."""
        return self.layout.widened(values, of_words) if self.layout else values

    # Its outputs

    @cached_property
    def blocks(self) -> list[tuple[Encoder, slice]]:
        """Each encoder with its place among the outputs."""
        ends = np.cumsum([0, *(len(encoder.sources) for encoder in self.encoders)]).tolist()
        return [(encoder, slice(*ends[k : k + 2])) for k, encoder in enumerate(self.encoders)]

    def find(self, kind: type[E]) -> tuple[E, slice] | None:
        """The encoder of one kind and its block, if there is one."""
        return next(((e, block) for e, block in self.blocks if isinstance(e, kind)), None)

    @property
    def n_outputs(self) -> int:
        """The width of the matrix of numbers."""
        return self.blocks[-1][1].stop or 1

    @property
    def is_sparse(self) -> bool:
        """Whether that matrix is CSR."""
        return self.encoders[0].output == "sparse"

    @property
    def sources(self) -> NDArray:
        """For each output, the input column that it comes from."""
        sources = np.concatenate([encoder.sources for encoder in self.encoders])
        return sources if len(sources) else np.zeros(1, np.intp)

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        """The bags of tokens that go with the numbers."""
        fields = [field for encoder in self.encoders for _, field in encoder.fields()]
        if self.layout and len(self.layout.words):
            fields.append(Field("words", len(self.layout.words)))
        return tuple(fields)

    @property
    def token_sources(self) -> NDArray:
        """For each field, the column that it comes from. A layout's words come after all."""
        sources = [column for encoder in self.encoders for column, _ in encoder.fields()]
        return np.array(sources + [self.n_columns] * (len(self.fields) - len(sources)), np.intp)

    def terms(self) -> tuple[NDArray, NDArray]:
        """Pair the outputs with the input columns that they depend on."""
        parts = [(*encoder.terms(), block.start) for encoder, block in self.blocks]
        return np.hstack([o + start for o, _, start in parts]), np.hstack([s for _, s, _ in parts])

    def used_columns(self, outputs: NDArray | None = None) -> NDArray:
        """Tell which columns of X lie behind some outputs, or behind any output or token."""
        users, sources = self.terms()
        if outputs is None:
            sources = np.append(sources, self.token_sources)
        else:
            sources = sources[np.isin(users, outputs)]
        return self.widened(np.isin(np.arange(self.n_columns), sources), outputs is None)

    def kinds_read(self, words: str = "number") -> NDArray:
        """Say what each column of X was taken for, and this of the words of a layout."""
        kinds = np.full(self.n_columns, "number", dtype=object)
        for encoder in sorted(self.encoders, key=lambda encoder: isinstance(encoder, Bags)):
            for column, kind in encoder.kinds_read().items():
                kinds[column] = kind
        kinds[list(parsed_with_levels(self.parsers))] = "number"
        return self.widened(kinds, words)

    def feature_kinds(self) -> NDArray:
        """The same, with "ignored" for the columns that no output depends on."""
        return np.where(self.used_columns(), self.kinds_read(words="text"), "ignored")

    def long_vector_outputs(self) -> NDArray:
        """The outputs that are elements of long vectors. No single one of them says much."""
        if (found := self.find(Vectors)) is None:
            return np.zeros(0, np.intp)
        vectors, block = found
        lengths = np.bincount(vectors.sources)[vectors.sources]
        return block.start + np.flatnonzero(lengths > _SHORT_VECTOR)

    def ordered_columns(self) -> NDArray:
        """Tell which columns of X are read as nothing but numbers or dates."""
        ordered = np.zeros(self.n_columns, bool)
        for encoder in self.encoders:
            ordered[encoder.columns] = isinstance(encoder, Numbers | SparseNumbers)
        ordered[np.isin(np.arange(self.n_columns), self.token_sources)] = False
        return self.widened(ordered, False)

    def directions(self, of_columns: NDArray) -> NDArray:
        """Give each output's direction from those of the columns of X."""
        of_columns = of_columns[self.origins]
        directions = np.hstack([encoder.directions(of_columns) for encoder in self.encoders])
        return directions if len(directions) else np.zeros(1, np.int64)

    # Variants of it

    @property
    def generated(self) -> list[Generated]:
        """The encoders of its generated features."""
        return [encoder for encoder in self.encoders if isinstance(encoder, Generated)]

    def with_generated(self, generated: Sequence[Generated]) -> Self:
        """These generated features in place of its own. The other encoders are shared."""
        if not (generated or self.generated):
            return self
        shared = [encoder for encoder in self.encoders if not isinstance(encoder, Generated)]
        return replace(self, encoders=[*shared, *generated])

    def replacing(self, old: Encoder, new: Encoder) -> Self:
        """A copy with another encoder in the place of one."""
        return replace(self, encoders=[new if e is old else e for e in self.encoders])

    def updated(self, X: Table, sample_weight: NDArray | None = None) -> Self:
        """One that also reads the columns and levels that are new in a stream's batch."""
        if not self.streamed:
            return self
        table = self.reader(X)
        weights = shard_weights(sample_weight, table.n_rows)
        table.parsers = parsers = self.parsers | self._late_parsers(table)
        encoders = [encoder.updated(table, weights) for encoder in self.encoders]
        same = all(map(operator.is_, encoders, self.encoders))
        return self if same else replace(self, encoders=encoders, parsers=parsers)

    def _late_parsers(self, table: TableReader) -> dict[int, TextParser]:
        """Those of the columns that have been empty so far, and now hold values as text."""
        if self.layout or (found := self.find(LateCategories)) is None:
            return {}
        empty = [c for c in found[0].waiting() if not self._fitted_kinds[c]]
        parsers = find_parsers(table, np.array(empty, np.intp))
        return {c: parser for c, parser in parsers.items() if isinstance(parser, TextParser)}

    def compact(self) -> Self:
        """One with the same outputs, and without what a stream has noted of single rows."""
        return (
            replace(self, encoders=[e.compact() for e in self.encoders]) if self.streamed else self
        )

    # Applying it

    def reader(self, X: Table, *, allow_no_rows: bool = False) -> TableReader:
        """Read X as the fitted table was read."""
        table = TableReader(X, self.parsers, self._fitted_kinds, allow_no_rows=allow_no_rows)
        return self.layout.narrow(table) if self.layout else table

    @cached_property
    def _fitted_kinds(self) -> dict[int, int]:
        if self.layout:
            read = np.append(self.layout.numbers, self.layout.indicators)
            return dict.fromkeys(read.tolist(), NUMBER)
        kinds: dict[int, int] = {}
        for encoder in self.encoders:
            if isinstance(encoder, Numbers):
                kinds |= zip(encoder.columns.tolist(), encoder.kinds.tolist(), strict=True)
            elif isinstance(encoder, Offsets):
                kinds[int(encoder.columns[0])] = NUMBER
        return kinds

    def transform(self, table: TableReader, *, review: bool = True) -> Matrix:
        """The inputs: a matrix, or `Inputs` if there are tokens. A review warns of odd rows."""
        if self.is_sparse:
            return self.encoders[0].encode(table)
        output, bags = np.zeros((table.n_rows, self.n_outputs), self.dtype), []
        for span in table.chunks(32 * len(self.fields) + table.n_columns):
            chunk = Chunk(table, span)
            for encoder, block in self.blocks:
                encoder.read(chunk)
                encoder.transform(chunk, output[span, block])
                if review and span.start == 0:
                    encoder.review(chunk)
            if table.words is not None:
                chunk.bags.append(table.words[span])
            if self.fields:
                tokens = chunk.bags[0] if len(chunk.bags) == 1 else sparse.hstack(chunk.bags, "csr")
                bags.append(tokens.astype(self.dtype))
        if review and table.strays:
            refuse_changed_columns(table, self.parsers)
            warn_of_strays(table)
        if not self.fields:
            return output
        if not bags:
            bags = [sparse.csr_matrix((0, sum(f.n_tokens for f in self.fields)), dtype=self.dtype)]
        return Inputs(
            output, bags[0] if len(bags) == 1 else sparse.vstack(bags, "csr"), self.fields
        )

    def transform_training(self, X: Table, y: NDArray | None, weights: NDArray | None) -> Matrix:
        """The inputs for the rows that it was fitted on, with cross-fitted target encoding."""
        table = self.reader(X, allow_no_rows=True)
        output = self.transform(table, review=False)
        if table.n_rows and not self.is_sparse:
            weights = shard_weights(weights, table.n_rows)
            for encoder, block in self.blocks:
                encoder.transform_training(
                    table, numbers_of(output)[:, block], y, weights, self.seed
                )
        return output

    def read_whole(self, table: TableReader) -> Chunk:
        """Read the numbers and the levels of all rows."""
        readers = [e for e in self.encoders if isinstance(e, Numbers | Categories)]
        n_numbers = sum(len(e.columns) for e in readers if isinstance(e, Numbers))
        n_levels = sum(len(e.columns) for e in readers) - n_numbers
        whole = Chunk(table, slice(0, table.n_rows))
        whole.numbers = np.empty((table.n_rows, n_numbers))
        whole.levels = np.empty((n_levels, table.n_rows), np.int32)
        for span in table.chunks(table.n_columns):
            chunk = whole.take(span)
            for encoder in readers:
                encoder.read(chunk)
            whole.numbers[span], whole.levels[:, span] = chunk.numbers, chunk.levels
        return whole

    def slopes(self, table: TableReader) -> NDArray:
        """Differentiate each of the `terms`, for each row."""
        ends = np.cumsum([0, *(len(encoder.terms()[0]) for encoder in self.encoders)])
        first = self.encoders[0]
        if (
            isinstance(first, SparseNumbers)
            and first.limit is None
            and sparse.issparse(table.source)
        ):
            return np.broadcast_to(1 / first.scale, (table.n_rows, ends[-1]))
        result = np.zeros((table.n_rows, ends[-1]))
        for span in table.chunks(table.n_columns):
            chunk = Chunk(table, span)
            for k, encoder in enumerate(self.encoders):
                encoder.read(chunk)
                encoder.derivative(chunk, result[span, ends[k] : ends[k + 1]])
        return result
