"""scikit-learn's encoders of categories, as tables of what they make of each level.

skl2onnx takes neither missing numbers nor infrequent levels, and rounds the levels to integers.
"""

import warnings
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder

from skmlp._base.typing import Matrix, NDArray
from skmlp._onnx.graph import DOUBLE, INTEGER, Value, encodable, refusal
from skmlp._onnx.levels import EXACT, look_up
from skmlp._onnx.table import MISSING_SPELLINGS, Column, GraphInputs, columns_of
from skmlp.preprocessing._input.cells import MISSING, NUMBER, read_cell

ENCODERS = (OneHotEncoder, OrdinalEncoder, TargetEncoder)


def encode(inputs: GraphInputs, step: Any, columns: list[Column]) -> list[Column]:
    """The encoder's outputs."""
    graph, strict = inputs.graph, getattr(step, "handle_unknown", None) == "error"
    outputs: list[Column] = []
    for position, (column, width) in enumerate(zip(columns, _widths(step), strict=True)):
        levels = _find_levels(inputs, step, column, step.categories_[position])
        if strict:
            inputs.mark_unreadable(levels.apply("Equal", 0))
        if not width:
            continue
        codes = _tabulate(step, position, strict)[:, len(outputs) : len(outputs) + width]
        if type(step) is OneHotEncoder:
            hot = scipy.sparse.csr_array(codes) @ np.arange(1, width + 1)
            values = graph.constant(hot, INTEGER).shaped("Gather", levels)
            values = values.apply("Equal", np.arange(1, width + 1)).cast(DOUBLE)
        else:
            values = graph.constant(codes, DOUBLE).shaped("Gather", levels.columns(0))
        outputs += columns_of(values, width)
    return outputs


def _widths(step: Any) -> list[int]:
    """How many outputs each column has."""
    n_columns = len(step.categories_)
    if type(step) is not OneHotEncoder:
        return [len(step.get_feature_names_out()) // n_columns] * n_columns
    rare = getattr(step, "infrequent_categories_", [None] * n_columns)
    dropped = [None] * n_columns if step.drop_idx_ is None else step.drop_idx_
    return [
        len(known) - (0 if merged is None else len(merged) - 1) - (drop is not None)
        for known, merged, drop in zip(step.categories_, rare, dropped, strict=True)
    ]


def _find_levels(inputs: GraphInputs, step: Any, column: Column, known: NDArray) -> Value:
    """Each cell's place among the known levels, from 1; 0 if it is unknown."""
    is_missing = [not isinstance(level, str) and read_cell(level)[0] == MISSING for level in known]
    missing = is_missing.index(True) + 1 if any(is_missing) else 0
    levels = {level: i + 1 for i, level in enumerate(known) if not is_missing[i]}
    if any(isinstance(level, str) for level in levels):
        keys = dict.fromkeys(("", *MISSING_SPELLINGS), missing)
        keys |= {encodable(str(level)): i for level, i in levels.items()}
        return look_up(inputs.text(column), keys)
    if any(read_cell(level)[0] != NUMBER or abs(float(level)) >= EXACT for level in levels):
        raise refusal(type(step).__name__, "its levels must be text, or numbers below 2**53.")
    numbers = inputs.numbers([column])
    found = look_up(numbers, {float(level): i for level, i in levels.items()})
    return found.replace(numbers.apply("IsNaN"), missing)


def _tabulate(step: Any, position: int, strict: bool) -> Matrix:
    """The outputs for an unknown level of one column, and then for each known one."""
    known = step.categories_[position]
    is_text = any(isinstance(level, str) for level in known)
    unknown = "?" * (1 + max(len(str(level)) for level in known)) if is_text else 2.0 * EXACT
    rows = np.empty((len(known) + 1, len(step.categories_)), object)
    rows[:] = [levels[0] for levels in step.categories_]
    rows[:, position] = [known[0] if strict else unknown, *known]
    with warnings.catch_warnings(action="ignore"):  # of the unknown level, and of column names
        codes = step.transform(rows)
    return codes.tocsr() if scipy.sparse.issparse(codes) else np.asarray(codes)
