"""The automatic preprocessor. `skmlp/preprocessing/_state.py` says what is computed."""

from collections.abc import Iterator, Sequence

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._onnx import table
from skmlp._onnx.graph import DOUBLE, INTEGER, Value, refusal, refuse_unknown, side_by_side
from skmlp._onnx.levels import find_levels, form_of
from skmlp._onnx.table import Column, Inputs, columns_of
from skmlp.preprocessing import TabularPreprocessor
from skmlp.preprocessing._cells import ANY_DATE, DURATION
from skmlp.preprocessing._formulas import _FAR
from skmlp.preprocessing._state import Category, State

# Spelled out, and not read from the state's types: a new field has to be noticed here.
_STATE_FIELDS = (
    *("dtype", "is_sparse", "clip", "numeric", "kinds", "scaled", "offset", "scale", "fill"),
    *("flagged", "cyclic", "periods", "categories", "hot_output", "hot_value", "sources"),
    "suffixes",
)
_CATEGORY_FIELDS = ("column", "kinds", "levels", "aliases", "first_level", "wide")
_WIDE_FIELDS = ("first_output", "values", "target_means")
_NAME = "TabularPreprocessor"

#: Some outputs, and how many.
Part = tuple[Value, int]


def tabular(inputs: Inputs, step: TabularPreprocessor, columns: Sequence[Column]) -> list[Column]:
    """The preprocessor's outputs."""
    state = step._state
    refuse_unknown(_NAME, state, _STATE_FIELDS)
    parts = list(_numeric_parts(inputs, state, columns))
    for category in state["categories"]:
        first = sum(width for _, width in parts)
        parts += _category_parts(inputs, state, category, columns[category["column"]], first)
    if not parts:
        parts = [(inputs.any_column().fill(0, DOUBLE), 1)]
    width = sum(width for _, width in parts)
    if width != len(state["sources"]):
        raise refusal(_NAME, "it has outputs that the exporter does not know.")
    return columns_of(side_by_side([value for value, _ in parts]), width)


def standardized(values: Value, offset: NDArray, scale: NDArray, dtype: str) -> Value:
    """(values − offset) / scale, cut to what a transformer's dtype can hold."""
    largest = np.finfo(dtype).max
    return (values.shift(-offset) / scale).apply("Clip", -largest, largest)


def _numeric_parts(inputs: Inputs, state: State, columns: Sequence[Column]) -> Iterator[Part]:
    numeric = [columns[position] for position in state["numeric"]]
    for column, kinds in zip(numeric, state["kinds"], strict=True):
        if kinds & (ANY_DATE | DURATION):
            inputs.expect(column, table.DURATIONS if kinds == DURATION else table.DATES)
    if not numeric:
        return
    values = inputs.numbers(numeric)
    inputs.mark_unreadable(values.apply("IsInf"))
    if n_scaled := len(state["scaled"]):
        x = values if n_scaled == len(numeric) else values.columns(state["scaled"])
        yield _scaled(state, x), n_scaled
    if n_flagged := len(state["flagged"]):
        yield values.columns(state["flagged"]).apply("IsNaN").cast(DOUBLE), n_flagged
    if n_cycles := len(state["cyclic"]):
        seconds, periods = values.columns(state["cyclic"].repeat(2)), state["periods"].repeat(2)
        angles = seconds.apply("Mod", periods, fmod=1) / periods * (2 * np.pi)
        # A quarter turn makes every second sine a cosine.
        waves = (angles + np.tile([0, np.pi / 2], n_cycles)).apply("Sin")
        yield waves.replace(seconds.apply("IsNaN"), 0), 2 * n_cycles


def _scaled(state: State, x: Value) -> Value:
    clip = state["clip"]
    z = standardized(x, state["offset"], state["scale"], state["dtype"] if clip is None else "f8")
    z = z.replace(x.apply("IsNaN"), state["fill"])
    if clip is None:
        return z
    z = z.apply("Clip", -_FAR, _FAR)
    ratio = z / clip
    return z / (ratio * ratio + 1).apply("Sqrt")


def _category_parts(
    inputs: Inputs, state: State, category: Category, column: Column, first: int
) -> Iterator[Part]:
    """The outputs of one categorical column, which start at output ``first``."""
    wide = category["wide"]
    refuse_unknown(_NAME, category, _CATEGORY_FIELDS)
    refuse_unknown(_NAME, wide or (), _WIDE_FIELDS)
    inputs.expect(column, form_of(category))
    own = slice(category["first_level"], category["first_level"] + len(category["levels"]) + 1)
    hot_output, hot_value = state["hot_output"][own], state["hot_value"][own]
    outputs = np.unique(hot_output[hot_value != 0])
    end = first + len(outputs)
    if outputs.tolist() != list(range(first, end)) or (wide and wide["first_output"] != end):
        raise refusal(_NAME, "its outputs are in an order that the exporter does not know.")
    if not (len(outputs) or wide):
        return
    graph, levels = inputs.graph, find_levels(inputs, column, category)
    if len(outputs):
        is_hot = (
            graph.constant(hot_output, INTEGER).shaped("Gather", levels).apply("Equal", outputs)
        )
        heights = graph.constant(hot_value, DOUBLE).shaped("Gather", levels)
        yield is_hot.cast(DOUBLE) * heights, len(outputs)
    if wide:
        extras = graph.constant(wide["values"], DOUBLE).shaped("Gather", levels.columns(0))
        yield extras, wide["values"].shape[1]
