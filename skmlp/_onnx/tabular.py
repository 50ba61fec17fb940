"""The automatic preprocessor: one converter for each encoder, whose docstring says what it does."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._onnx import table
from skmlp._onnx.graph import DOUBLE, FLOAT, INTEGER, Value, refusal, refuse_unknown, side_by_side
from skmlp._onnx.layout import narrow_columns, words
from skmlp._onnx.levels import find_levels, find_parsed_levels, form_of, look_up
from skmlp._onnx.parsers import parse
from skmlp._onnx.table import Column, GraphInputs, columns_of
from skmlp._onnx.tokens import bags, present_tokens
from skmlp.preprocessing import TabularPreprocessor
from skmlp.preprocessing._encoders import Categories, Cycles, Numbers, SparseNumbers, Tails
from skmlp.preprocessing._encoders.arithmetic import Arithmetic
from skmlp.preprocessing._encoders.bags import Bags
from skmlp.preprocessing._encoders.base import Encoder
from skmlp.preprocessing._encoders.calendar import LAST_DAY, N_RULES, Calendar, rules_of
from skmlp.preprocessing._encoders.components import COLUMN_LIMIT, COMPONENT_LIMIT, Components
from skmlp.preprocessing._encoders.crosses import Crosses
from skmlp.preprocessing._encoders.generated import CLIP
from skmlp.preprocessing._encoders.ids import Ids
from skmlp.preprocessing._encoders.late_categories import LateCategories
from skmlp.preprocessing._encoders.levels import Levels
from skmlp.preprocessing._encoders.ranks import Ranks
from skmlp.preprocessing._encoders.saturation import SaturatedNumbers
from skmlp.preprocessing._encoders.vectors import Vectors
from skmlp.preprocessing._formulas import _FAR
from skmlp.preprocessing._input.cells import ANY_DATE, DAY, DURATION, TEXT
from skmlp.preprocessing._input.date_text import DateText
from skmlp.preprocessing._input.parsers import TextParser
from skmlp.preprocessing._table_encoder import TableEncoder

# Spelled out, and not read from the state's types: a new field has to be noticed here.
_CATEGORY_FIELDS = (
    *("column", "kinds", "levels", "aliases", "spellings", "cases", "is_open"),
    *("first_level", "wide", "spare"),
)
_WIDE_FIELDS = ("first_output", "values", "target_means")
_OPERATORS = {"-": "Sub", "/": "Div", "*": "Mul"}
_NAME = "TabularPreprocessor"

#: Some outputs, and how many.
Parts = Iterator[tuple[Value, int]]


class Cells:
    """The graph's twin of `Rows`: converters leave here what they have read."""

    numbers: Value

    def __init__(
        self, inputs: GraphInputs, columns: Sequence[Column], encoder: TableEncoder
    ) -> None:
        self.inputs, self.columns = inputs, list(columns)
        self.texts: dict[int, Column] = {}  # of the columns for which `columns` has numbers
        self.offsets: dict[int, Value] = {}  # from UTC, of dates whose cycles follow their clock
        for position, parser in encoder.parsers.items():
            if isinstance(parser, TextParser):
                self._parse(position, parser)
        late = encoder.find(LateCategories)
        for position in (
            [c["column"] for c in late[0].categories if c["kinds"] & TEXT] if late else ()
        ):
            self.texts[position] = columns[position]
            no_numbers = inputs.text(columns[position]).fill(np.nan, DOUBLE)
            self.columns[position] = columns_of(no_numbers, 1)[0]
        self.tokens: list[tuple[Value | None, Value]] = []  # for each field
        self.names: dict[int, Collection[str]] = {}  # the levels of each categorical column
        self.levels: dict[int, Value] = {}  # by input column, each numbered from 0

    def _parse(self, position: int, parser: TextParser) -> None:
        column = self.texts[position] = self.columns[position]
        if (key := (column, repr(parser))) not in self.inputs.parsed:
            self.inputs.parsed[key] = parse(self.inputs.text(column), parser)
        values, offsets = self.inputs.parsed[key]
        self.columns[position] = columns_of(values, 1)[0]
        if isinstance(parser, DateText) and parser.is_local:
            self.offsets[position] = offsets

    def local_times(self, positions: NDArray, columns: NDArray) -> Value:
        """The twin of `Chunk.local_times`."""
        seconds = self.numbers.columns(positions)
        for column, offsets in self.offsets.items():
            seconds += offsets * (columns == column)
        return seconds

    def find_levels(self, category: Levels) -> Value:
        """The level of each cell of a categorical column."""
        column = category["column"]
        if column not in self.texts:
            return find_levels(self.inputs, self.columns[column], category)
        numbers = self.inputs.numbers([self.columns[column]])
        return find_parsed_levels(numbers, self.inputs.text(self.texts[column]), category)


def cells_of(inputs: GraphInputs, step: TabularPreprocessor, columns: Sequence[Column]) -> Cells:
    """The table that the preprocessor's encoders read."""
    layout = step.table_encoder_.layout
    read = narrow_columns(inputs, layout, columns) if layout else columns
    return Cells(inputs, read, step.table_encoder_)


def tabular(
    inputs: GraphInputs, step: TabularPreprocessor, columns: Sequence[Column]
) -> list[Column]:
    """The preprocessor's outputs."""
    refuse_unknown(_NAME, (type(e).__name__ for e in step.table_encoder_.encoders), _CONVERTERS)
    layout = step.table_encoder_.layout
    cells = cells_of(inputs, step, columns)
    parts = [
        part
        for e in step.table_encoder_.encoders
        for part in _CONVERTERS[type(e).__name__](cells, e)
    ]
    parts = parts or [(inputs.any_column().fill(0, DOUBLE), 1)]
    width = sum(width for _, width in parts)
    if width != step.table_encoder_.n_outputs:
        raise refusal(_NAME, "it has outputs that the exporter does not know.")
    if layout and len(layout.words):
        cells.tokens.append((None, words(inputs, layout, columns)))
    inputs.tokens = cells.tokens
    return columns_of(side_by_side([value for value, _ in parts]), width)


def standardized(values: Value, offset: NDArray, scale: NDArray, dtype: str) -> Value:
    """(values − offset) / scale, cut to what a transformer's dtype can hold."""
    largest = np.finfo(dtype).max
    return (values.shift(-offset) / scale).apply("Clip", -largest, largest)


def _read(cells: Cells, positions: NDArray) -> Value:
    return cells.inputs.numbers_without_infinity(cells.columns[j] for j in positions)


def _sparse(cells: Cells, encoder: SparseNumbers) -> Parts:
    x, n_columns = _read(cells, encoder.columns), len(encoder.columns)
    offset = np.zeros(n_columns) if encoder.offset is None else encoder.offset
    z = standardized(x, offset, encoder.scale, encoder.dtype)
    if encoder.limit is not None:
        z = z.apply("Max", -encoder.limit).apply("Min", encoder.limit)
    yield z.replace(x.apply("IsNaN"), 0), n_columns


def _numbers(cells: Cells, encoder: Numbers) -> Parts:
    for position, kinds in zip(encoder.columns, encoder.kinds, strict=True):
        if kinds & (ANY_DATE | DURATION):
            form = table.DURATIONS if kinds == DURATION else table.DATES
            cells.inputs.expect(cells.columns[position], form)
    cells.numbers = values = _read(cells, encoder.columns)
    if isinstance(encoder, SaturatedNumbers):
        cells.numbers = _stopped(values, encoder.read_limits)
        values = _stopped(values, encoder.limits)
    if n_scaled := len(encoder.scaled):
        x = values if n_scaled == len(encoder.columns) else values.columns(encoder.scaled)
        dtype = encoder.dtype if encoder.clip is None else "f8"
        z = standardized(x, encoder.offset, encoder.scale, dtype)
        yield _smooth_clip(z.replace(x.apply("IsNaN"), encoder.fill), encoder.clip), n_scaled
    if n_flagged := len(encoder.flagged):
        yield values.columns(encoder.flagged).apply("IsNaN").cast(DOUBLE), n_flagged


def _stopped(values: Value, limits: NDArray) -> Value:
    inside = values.apply("Max", limits[0]).apply("Min", limits[1])
    return inside.replace(values.apply("IsNaN"), np.nan)


def _smooth_clip(z: Value, clip: float | None) -> Value:
    if clip is None:
        return z
    z = z.apply("Clip", -_FAR, _FAR)
    ratio = z / clip
    return z / (ratio * ratio + 1).apply("Sqrt")


def _tails(cells: Cells, encoder: Tails) -> Parts:
    x = cells.numbers.columns(encoder.positions)
    inside = x.apply("Max", encoder.limits[0]).apply("Min", encoder.limits[1])
    z = standardized(inside, encoder.offset, encoder.scale, "f8")
    yield z.replace(x.apply("IsNaN"), 0), len(encoder.positions)


def _cycles(cells: Cells, encoder: Cycles) -> Parts:
    seconds = cells.local_times(encoder.positions.repeat(2), encoder.sources)
    periods = encoder.periods.repeat(2)
    angles = seconds.apply("Mod", periods, fmod=1) / periods * (2 * np.pi)
    # A quarter turn makes every second sine a cosine.
    waves = (angles + np.tile([0, np.pi / 2], len(encoder.periods))).apply("Sin")
    yield waves.replace(seconds.apply("IsNaN"), 0), len(periods)


def _calendar(cells: Cells, encoder: Calendar) -> Parts:
    days = (cells.local_times(np.array([encoder.position]), encoder.sources[:1]) / DAY).apply(
        "Floor"
    )
    is_known = days.like(LAST_DAY).apply("Greater", days.apply("Abs"))
    kinds = rules_of(days.like(0).replace(is_known, days), lambda x: x.apply("Floor"))
    rules = days.like(N_RULES).replace(is_known, side_by_side(kinds)).cast(INTEGER)
    values = days.graph.constant(encoder.table, FLOAT).shaped("Gather", rules).cast(DOUBLE)
    yield values.shaped("ReduceSum", [1], keepdims=0), len(encoder.sources)


def _categories(cells: Cells, encoder: Categories) -> Parts:
    inputs, graph = cells.inputs, cells.inputs.graph
    for category in encoder.categories:
        column, wide = cells.columns[category["column"]], category["wide"]
        refuse_unknown(_NAME, category, _CATEGORY_FIELDS)
        refuse_unknown(_NAME, wide or (), _WIDE_FIELDS)
        inputs.expect(column, form_of(category))
        cells.names[category["column"]] = category["levels"]
        outputs = np.flatnonzero(encoder.sources == category["column"])
        if len(outputs) == 0 and len(category["levels"]) < 2:
            continue
        cells.levels[category["column"]] = levels = cells.find_levels(category)
        if len(hot := outputs[outputs < wide["first_output"]] if wide else outputs):
            own = np.arange(len(category["levels"]) + 1) + category["first_level"]
            places = graph.constant(encoder.hot_output[own], INTEGER).shaped("Gather", levels)
            heights = graph.constant(encoder.hot_value[own], DOUBLE).shaped("Gather", levels)
            yield places.apply("Equal", hot).cast(DOUBLE) * heights, len(hot)
        if wide:
            extras = graph.constant(wide["values"], DOUBLE).shaped("Gather", levels.columns(0))
            yield extras, wide["values"].shape[1]


def _late_categories(cells: Cells, encoder: LateCategories) -> Parts:
    room = len(encoder.sources) // len(encoder.categories)
    for category in encoder.categories:
        if category["levels"]:
            column = cells.texts.get(category["column"], cells.columns[category["column"]])
            levels = find_levels(cells.inputs, column, category)
        else:
            levels = cells.numbers.fill(0, INTEGER)
        yield levels.apply("Equal", np.arange(1, room + 1)).cast(DOUBLE), room


def _ids(cells: Cells, encoder: Ids) -> Parts:
    for ids, values in zip(encoder.ids, encoder.values, strict=True):
        cells.inputs.expect(cells.columns[ids["column"]], form_of(ids))
        levels = cells.find_levels(ids)
        value = levels.graph.constant(np.append(0, values), FLOAT).shaped("Gather", levels)
        cells.tokens.append(((levels - 1).apply("Max", 0), value))
    yield from ()


def _bags(cells: Cells, encoder: Bags) -> Parts:
    for vocabulary, n_indicators in zip(encoder.vocabularies, encoder.n_indicators, strict=True):
        column, levels = cells.columns[vocabulary.column], cells.names.get(vocabulary.column, ())
        if id(vocabulary) not in (known := cells.inputs.present):
            known[id(vocabulary)] = present_tokens(cells.inputs, column, vocabulary, levels)
        present = known[id(vocabulary)]
        if vocabulary.size > n_indicators:
            cells.tokens.append((None, bags(present, vocabulary).cast(FLOAT)))
        if n_indicators:
            yield present.columns(np.arange(n_indicators)), n_indicators


def _vectors(cells: Cells, encoder: Vectors) -> Parts:
    label = cells.inputs.label(cells.columns[encoder.columns[0]])
    raise refusal("this table", f"{label} holds vectors. Give each element a column of its own.")


def _arithmetic(cells: Cells, encoder: Arithmetic) -> Parts:
    parts = []
    for operator, _, left, right, offset, scale in encoder.batches:
        a, b = cells.numbers.columns(left), cells.numbers.columns(right)
        result = a.apply(_OPERATORS[operator], b.replace(b.apply("Equal", 0), 0))
        z = standardized(result, offset, scale, "f8").replace(result.apply("IsNaN"), 0)
        parts.append(_smooth_clip(z, CLIP))
    order = np.argsort(np.hstack([batch[1] for batch in encoder.batches]))
    yield side_by_side(parts).columns(order), len(order)


def _crosses(cells: Cells, encoder: Crosses) -> Parts:
    codes = dict(cells.levels)
    for feature in encoder.features:
        key = None
        for column, part in zip(feature["parents"], feature["parts"], strict=True):
            if column not in codes:
                x = cells.numbers.columns([part["at"]])
                level = x.cast(FLOAT).cast(DOUBLE).replace(x.apply("Floor").apply("Equal", x), x)
                codes[column] = _place(level.replace(x.apply("IsNaN"), np.inf), part["numbers"])
            key = codes[column] if key is None else key * part["size"] + codes[column]
        assert key is not None
        values = np.vstack([np.zeros_like(feature["values"][:1]), feature["values"]])
        found = _place(key, feature["keys"]).columns(0)
        yield key.graph.constant(values, FLOAT).shaped("Gather", found).cast(DOUBLE), len(values.T)


def _ranks(cells: Cells, encoder: Ranks) -> Parts:
    for feature in encoder.features:
        x, knots, ranks = cells.numbers.columns([feature["at"]]), feature["knots"], feature["ranks"]
        ramps = (x.shift(-knots[:-1]) / np.diff(knots)).apply("Clip", 0, 1)
        yield (ramps @ np.diff(ranks)[:, None] + ranks[0]).replace(x.apply("IsNaN"), 0), 1


def _components(cells: Cells, encoder: Components) -> Parts:
    (feature,) = encoder.features
    x = cells.numbers.columns(feature["at"])
    z = standardized(x, feature["offset"], feature["scale"], "f8").replace(x.apply("IsNaN"), 0)
    components = z.apply("Clip", -COLUMN_LIMIT, COLUMN_LIMIT) @ feature["loadings"].T
    yield components.apply("Clip", -COMPONENT_LIMIT, COMPONENT_LIMIT), len(feature["names"])


def _offsets(cells: Cells, encoder: Encoder) -> Parts:
    values = _read(cells, encoder.columns)
    cells.inputs.mark_unreadable(values.apply("IsNaN"))
    yield values, 1


def _place(values: Value, known: NDArray) -> Value:
    return look_up(values, {value: place for place, value in enumerate(known.tolist(), 1)})


#: By the encoder's name. One that is not here is refused.
_CONVERTERS: dict[str, Callable[[Cells, Any], Parts]] = {
    "Numbers": _numbers,
    "SaturatedNumbers": _numbers,
    "Calendar": _calendar,
    "Tails": _tails,
    "Cycles": _cycles,
    "Categories": _categories,
    "SparseNumbers": _sparse,
    "Arithmetic": _arithmetic,
    "Crosses": _crosses,
    "Ranks": _ranks,
    "Components": _components,
    "Offsets": _offsets,
    "DateDifferences": lambda cells, encoder: _arithmetic(cells, encoder.arithmetic),
    "Horizon": lambda *_: iter(()),
    "Ranges": lambda *_: iter(()),
    "LateCategories": _late_categories,
    "Ids": _ids,
    "Bags": _bags,
    "Vectors": _vectors,
}
