"""The states of `TabularPreprocessor` in old formats."""

from typing import Any

import numpy as np

from skmlp._base.plain import TAG, to_plain
from skmlp.preprocessing._encoders import Categories, Cycles, Encoder, Numbers, SparseNumbers

_PRIVATE = (
    *("_encoders", "_readings", "_dtype", "_recipe", "_streamed", "_tokens"),
    *("_text_features", "_time_feature", "_offset_feature", "_numeric_features"),
)


def from_format_2(state: dict[str, Any]) -> dict[str, Any]:
    """The encoders were private attributes, beside those by which an estimator had set it up."""
    public = {name: value for name, value in state.items() if name not in _PRIVATE}
    if "_encoders" not in state:
        return public
    public["table_encoder_"] = {
        TAG: "table_encoder",
        "encoders": state["_encoders"],
        "parsers": _parsers(state.get("_readings", {})),
        "dtype": state["_dtype"],
        "n_columns": state["n_features_in_"],
        "streamed": state.get("_streamed", False),
        "seed": 0,
    }
    return public


def _parsers(saved: dict[str, Any]) -> dict[str, Any]:
    """Typed dates had a parser for ISO 8601 too, which they now get when text turns up."""
    kept = [
        [column, {name: value for name, value in parser.items() if name != "assume_utc"}]
        for column, parser in saved.get("items", [])
        if parser.get("day_format") != "%Y-%m-%d"
    ]
    for _, parser in kept:
        if parser[TAG] == "reading.tags":
            parser["ignores_case"] = False
    return {TAG: "pairs", "items": kept}


def from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    """It had one dict for all kinds of column."""
    state = {"generated_features": None, **state}
    if fitted := state.pop("_state", None):
        state |= {"_encoders": to_plain(_encoders(fitted)), "_dtype": fitted["dtype"]}
    return state


def _encoders(state: dict[str, Any]) -> list[Encoder]:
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
