"""Read the state that `TabularPreprocessor` saved in format 1: one dict for all kinds of column."""

from typing import Any

import numpy as np

from skmlp.preprocessing._encoders import Categories, Cycles, Encoder, Numbers, SparseNumbers


def from_format_1(state: dict[str, Any]) -> list[Encoder]:
    """Split the state, whose outputs were scaled values, indicators, cycles and categories."""
    numeric, sources, dtype, clip = (state[k] for k in ("numeric", "sources", "dtype", "clip"))
    if state["is_sparse"]:
        return [SparseNumbers(numeric, numeric, [], state["scale"], dtype)]
    suffixes = [""] * len(state["scaled"]) + state["suffixes"]
    if suffixes == ["_constant"] and not state["hot_value"].any():
        sources, suffixes = sources[:0], []
    a = len(state["scaled"]) + len(state["flagged"])
    b = a + 2 * len(state["cyclic"])
    fields = {k: state[k] for k in ("kinds", "scaled", "offset", "scale", "fill", "flagged")}
    categories: Any = [
        {**c, "spare": [], "wide": wide and {**wide, "first_output": wide["first_output"] - b}}
        for c, wide in ((c, c["wide"]) for c in state["categories"])
    ]
    columns = np.array([category["column"] for category in categories], np.intp)
    hot = np.maximum(state["hot_output"] - b, 0), state["hot_value"]
    encoders = [
        Numbers(numeric, sources[:a], suffixes[:a], clip=clip, dtype=dtype, **fields),
        Cycles(numeric[:0], sources[a:b], suffixes[a:b], state["cyclic"], state["periods"]),
        Categories(columns, sources[b:], suffixes[b:], categories, *hot, clip),
    ]
    return [encoder for encoder in encoders if len(encoder.columns) or len(encoder.sources)]
