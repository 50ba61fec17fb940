"""Apply a fitted state to a table. `_state.py` says what is computed."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from skmlp.preprocessing._cells import (
    ANY_DATE,
    MISSING,
    NUMBER,
    TEXT,
    Cell,
    UnreadableCell,
    describe_kinds,
    level_name,
    number_name,
    read_cell,
)
from skmlp.preprocessing._formulas import (
    cycle_angle,
    representable,
    smooth_clip,
    smooth_clip_slope,
    standardize,
)
from skmlp.preprocessing._readers import Table
from skmlp.preprocessing._sparse import compress, divide_columns
from skmlp.preprocessing._state import Category, State


def encode(state: State, table: Table) -> Any:
    """Return the network's inputs: CSR if the state was fitted on sparse input, else dense."""
    if state["is_sparse"]:
        matrix = compress(table, partial(_read_numbers, state))
        return divide_columns(matrix, state["scale"], state["dtype"])
    output = np.zeros((table.n_rows, len(state["sources"])), state["dtype"])
    for rows in table.chunks(table.n_columns):
        if len(state["numeric"]):
            _write_numbers(state, _read_numbers(state, table, rows), output[rows])
        if state["categories"]:
            _write_categories(state, _read_levels(state, table, rows), output[rows])
    return output


def _changed_kind(fitted: int, given: int) -> str:
    return (
        f"held {describe_kinds(fitted)} during fit, but now holds {describe_kinds(given)}. "
        "Convert it to the dtype that it had during fit."
    )


def _read_numbers(state: State, table: Table, rows: slice) -> np.ndarray:
    values, kinds = table.numbers(rows, state["numeric"])
    for position in (kinds & ~state["kinds"]).nonzero()[0]:
        column, fitted, given = (
            int(a[position]) for a in (state["numeric"], state["kinds"], kinds)
        )
        if fitted == MISSING:
            continue
        error = table.error(column, _changed_kind(fitted, given & ~fitted))
        if (fitted | given) != ANY_DATE:
            raise error
        warnings.warn(f"{error} Dates without a time zone are taken as UTC.", stacklevel=2)
    return values


def _write_numbers(state: State, values: np.ndarray, output: np.ndarray) -> None:
    scaled, flagged, cyclic = state["scaled"], state["flagged"], state["cyclic"]
    start = len(scaled)
    if len(flagged):
        output[:, start : start + len(flagged)] = np.isnan(values[:, flagged])
    if len(cyclic):
        cycles = output[:, start + len(flagged) :][:, : 2 * len(cyclic)]
        angles = cycle_angle(values[:, cyclic], state["periods"])
        known = angles == angles
        np.copyto(cycles[:, 0::2], np.sin(angles), where=known)
        np.copyto(cycles[:, 1::2], np.cos(angles), where=known)
    z = values if len(scaled) == values.shape[1] else values[:, scaled]
    standardize(z, state["offset"], state["scale"])
    np.copyto(z, state["fill"], where=np.isnan(z))
    if state["clip"] is None:
        representable(z, state["dtype"])
    output[:, :start] = smooth_clip(z, state["clip"])


def _find_level(category: Category, cell: Cell) -> int:
    kind, name = cell[0], level_name(cell)
    level = category["levels"].get(name)
    if level is not None:
        return level
    fitted = category["kinds"]
    if kind == NUMBER and name in category["aliases"]:
        if category["aliases"][name] == 0:
            raise UnreadableCell(_changed_kind(TEXT, NUMBER))
        return category["aliases"][name]
    if kind == MISSING or kind & fitted:
        return 0
    if kind == TEXT and fitted == NUMBER and (number := number_name(name)) is not None:
        return category["levels"].get(number, 0)
    raise UnreadableCell(_changed_kind(fitted, kind))


def column_levels(category: Category, table: Table, rows: slice) -> np.ndarray:
    """Look up the level of each cell of one categorical column."""
    cells, codes = table.coded(rows, category["column"])
    try:
        return np.array([_find_level(category, cell) for cell in cells])[codes]
    except UnreadableCell as problem:
        raise table.error(category["column"], problem) from None


def _read_levels(state: State, table: Table, rows: slice) -> np.ndarray:
    """Return indices into `hot_output`, with a row for each categorical column."""
    categories, few_rows = state["categories"], table.few_rows()
    if few_rows is None:
        return np.array([c["first_level"] + column_levels(c, table, rows) for c in categories])
    levels = []
    try:
        for category in categories:
            for row in few_rows:
                cell = read_cell(row[category["column"]])
                levels.append(category["first_level"] + _find_level(category, cell))
    except UnreadableCell as problem:
        raise table.error(category["column"], problem) from None
    return np.array(levels).reshape(len(categories), -1)


def _write_categories(state: State, levels: np.ndarray, output: np.ndarray) -> None:
    values = state["hot_value"][levels]
    hot = values.nonzero()
    output[hot[1], state["hot_output"][levels[hot]]] = values[hot]
    for k, category in enumerate(state["categories"]):
        if (wide := category["wide"]) is not None:
            extras = wide["values"][levels[k] - category["first_level"]]
            output[:, wide["first_output"] :][:, : extras.shape[1]] = extras


def slopes(state: State, table: Table) -> np.ndarray:
    """Differentiate each output by the input column that it comes from."""
    shape = table.n_rows, len(state["sources"])
    if state["is_sparse"] and sparse.issparse(table.source):
        return np.broadcast_to(1 / state["scale"], shape)
    categorical = [category["column"] for category in state["categories"]]
    result = np.zeros(shape)
    result[:, np.isin(state["sources"], categorical)] = np.nan
    n_scaled, periods = len(state["scaled"]), state["periods"]
    for rows in table.chunks(table.n_columns):
        values = _read_numbers(state, table, rows)
        z = standardize(values[:, state["scaled"]], state["offset"], state["scale"])
        result[rows, :n_scaled] = smooth_clip_slope(z, state["clip"]) / state["scale"]
        cycles = result[rows, n_scaled + len(state["flagged"]) :][:, : 2 * len(periods)]
        angles = cycle_angle(values[:, state["cyclic"]], periods)
        cycles[:, 0::2] = np.cos(angles) * (2 * np.pi / periods)
        cycles[:, 1::2] = -np.sin(angles) * (2 * np.pi / periods)
    return result
