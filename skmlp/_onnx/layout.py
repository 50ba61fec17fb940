"""One-hot blocks and words, read as `Layout.narrow` reads them."""

from collections.abc import Sequence

import numpy as np

from skmlp._onnx.graph import DOUBLE, FLOAT, Value
from skmlp._onnx.table import Column, GraphInputs, columns_of
from skmlp.preprocessing._layout.layout import Layout


def narrow_columns(inputs: GraphInputs, layout: Layout, columns: Sequence[Column]) -> list[Column]:
    """The numbers, and then the level of each block."""
    narrow = [columns[position] for position in layout.numbers]
    for block in np.unique(layout.blocks):
        own = layout.blocks == block
        values = inputs.numbers_without_infinity(columns[j] for j in layout.indicators[own])
        is_on = values.apply("Greater", layout.thresholds[own]).cast(DOUBLE)
        level = (is_on * (layout.indicators[own] + 1.0)).shaped("ReduceMax", [1]) - 1
        narrow += columns_of(level, 1)
    return narrow


def words(inputs: GraphInputs, layout: Layout, columns: Sequence[Column]) -> Value:
    """The value of each token."""
    values = inputs.numbers_without_infinity(columns[j] for j in layout.words)
    return (values / layout.word_scales).replace(values.apply("IsNaN"), 0).cast(FLOAT)
