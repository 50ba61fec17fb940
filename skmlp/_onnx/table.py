"""The graph's inputs, and the columns that pass from one transformer to the next.

A fitted model does not record its table's dtypes in one place. So each transformer asks for the
columns in the form that it needs, and the inputs are declared last, from what was asked.
"""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import onnx

from skmlp._onnx.graph import (
    DOUBLE,
    INNER,
    STRING,
    Graph,
    Value,
    describe,
    encodable,
    refusal,
    side_by_side,
)
from skmlp.preprocessing._input.column_names import column_label

#: How a column is passed. Each is also the ``doc_string`` of its input.
NUMBERS = "numbers; NaN if missing"
DATES = "dates, as seconds since 1970 in UTC; NaN if missing"
DURATIONS = "durations, as seconds; NaN if missing"
TEXT = "text; the empty string if missing"

#: What onnxruntime's Python API makes of the missing values in an array of strings.
MISSING_SPELLINGS = ("nan", "None", "<NA>")


class ColumnBlock(NamedTuple):
    """A matrix that a transformer has computed."""

    value: Value
    width: int


class Column(NamedTuple):
    """A column of a block or, without one, of the user's table."""

    block: ColumnBlock | None
    position: int


def columns_of(value: Value, width: int) -> list[Column]:
    """The columns of a computed matrix."""
    block = ColumnBlock(value, width)
    return [Column(block, position) for position in range(width)]


class GraphInputs:
    """The user's table, as far as the transformers have asked for it."""

    def __init__(self, graph: Graph, n_columns: int, names: Sequence[str] | None) -> None:
        self.graph, self._names = graph, names
        self.columns = [Column(None, position) for position in range(n_columns)]
        self._forms: dict[int, str] = {}
        self._requests: list[tuple[Value, list[int]]] = []
        self._faults: list[Value] = []
        #: For each field of the last preprocessor, as the token stages take them.
        self.tokens: list[tuple[Value | None, Value]] = []
        #: Which tokens each row has, by the identity of a vocabulary. Members share those.
        self.present: dict[int, Value] = {}
        #: Likewise what a parser makes of a column of text.
        self.parsed: dict[tuple[Column, str], tuple[Value, Value]] = {}

    def label(self, column: Column) -> str:
        """Name a column at the start of a message."""
        return column_label(None if column.block else self._names, column.position)

    def expect(self, column: Column, form: str) -> None:
        """Note how a column is passed, even if nothing reads it."""
        if column.block is None:
            known = self._forms.setdefault(column.position, form)
            if (known == TEXT) != (form == TEXT):
                label = column_label(self._names, column.position)
                raise refusal("this table", f"{label} is read both as text and as numbers.")

    def numbers(self, columns: Iterable[Column]) -> Value:
        """Some columns as one float64 matrix."""
        return side_by_side(
            [self._read(block, list(run), NUMBERS) for block, run in groupby(columns, _block)]
        )

    def numbers_without_infinity(self, columns: Iterable[Column]) -> Value:
        """The same, with infinity marked as unreadable."""
        values = self.numbers(columns)
        self.mark_unreadable(values.apply("IsInf"))
        return values

    def text(self, column: Column) -> Value:
        """One column of strings."""
        return self._read(column.block, [column], TEXT)

    def _read(self, block: ColumnBlock | None, columns: list[Column], form: str) -> Value:
        positions, dtype = [column.position for column in columns], _dtype(form)
        if block is None:
            for column in columns:
                self.expect(column, form)
            self._requests.append((self.graph.fresh("columns", dtype), positions))
            return self._requests[-1][0]
        if (block.value.dtype == STRING) != (form == TEXT):
            raise refusal("this Pipeline", "one of its steps mixes text and numbers in a matrix.")
        whole = positions == list(range(block.width))
        return (block.value if whole else block.value.columns(positions)).cast(dtype)

    def any_column(self) -> Value:
        """A tensor that has the table's rows."""
        first = self.columns[0]
        return self.text(first) if self._forms.get(0) == TEXT else self.numbers([first])

    def mark_unreadable(self, cells: Value) -> None:
        """Note the cells that the graph cannot read. It cannot raise, as ``predict`` does."""
        self._faults.append(cells.cast(DOUBLE).shaped("ReduceMax", [1]))

    def require_finite(self, numbers: Value) -> Value:
        """Mark NaN and infinity as unreadable. Some operators would turn them into numbers."""
        self.mark_unreadable(numbers.apply("IsNaN").apply("Or", numbers.apply("IsInf")))
        return numbers

    def unreadable_rows(self) -> Value:
        """A boolean column: the rows with an unreadable cell."""
        return self._faults[0].apply("Max", *self._faults[1:]).apply("Greater", 0)

    def declare(self) -> list[onnx.ValueInfoProto]:
        """Decide on the inputs, and start the graph with the nodes that read them."""
        graph, n_columns = self.graph, len(self.columns)
        later, graph.nodes = graph.nodes, []
        if set(self._forms.values()) <= {NUMBERS}:
            declared = [describe("X", DOUBLE, [n_columns], NUMBERS)]
            X = Value(graph, "X", DOUBLE)
            for result, positions in self._requests:
                whole = positions == list(range(n_columns))
                graph.compute([result], "Identity", [X if whole else X.columns(positions)])
        else:
            forms = [self._forms.get(position, NUMBERS) for position in range(n_columns)]
            names = self._input_names()
            declared = [describe(n, _dtype(f), [1], f) for n, f in zip(names, forms, strict=True)]
            for result, positions in self._requests:
                sources = [Value(graph, names[position], result.dtype) for position in positions]
                graph.compute([result], "Concat", sources, axis=1)
        graph.nodes += later
        return declared

    def _input_names(self) -> list[str]:
        """The columns' own names, changed only where ONNX cannot have them."""
        given = [""] * len(self.columns) if self._names is None else self._names
        wanted = [
            encodable(name).replace("\0", "\\0") or f"x{position}"
            for position, name in enumerate(given)
        ]
        names, taken, reserved = [], set(self.graph.output_names), set(wanted)
        for own in wanted:
            name = f"_{own}" if own.startswith(INNER) else own
            while name in taken or (name != own and name in reserved):
                name += "_"
            names.append(name)
            taken.add(name)
        return names


def _block(column: Column) -> ColumnBlock | None:
    return column.block


def _dtype(form: str) -> np.dtype:
    return STRING if form == TEXT else DOUBLE
