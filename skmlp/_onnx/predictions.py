"""From the members' raw outputs to the graph's outputs, in float64."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from skmlp._base.typing import NDArray
from skmlp._data.classes import Classes
from skmlp._data.target import Target
from skmlp._data.values import Values
from skmlp._model.predictor import Predictor
from skmlp._onnx.graph import (
    DOUBLE,
    INTEGER,
    STRING,
    Graph,
    Value,
    encodable,
    refusal,
    side_by_side,
)
from skmlp._onnx.lines import Move, moved
from skmlp._onnx.scalers import affine_form
from skmlp.preprocessing._input.cells import ANY_DATE, DURATION, UnreadableCell, read_cell


def classify(model: Predictor, raws: Sequence[Value], unreadable: Value) -> None:
    """Add the outputs of ``predict`` and ``predict_proba``."""
    graph, target, n_classes = unreadable.graph, model.class_target, len(model.class_target.classes)
    probabilities = _mean(model, _probabilities, raws)
    if (line := model.calibration) is not None:
        probabilities = _probabilities(
            target, _outputs(target, probabilities) * line.slope + line.shift
        )
    if target.task == "multilabel":
        graph.output("label", probabilities.apply("Greater", 0.5).cast(INTEGER), [n_classes])
    else:
        chosen = graph.node("ArgMax", [probabilities], INTEGER, axis=1, keepdims=0)
        graph.output("label", _labels(graph, target.classes).shaped("Gather", chosen), [])
    graph.output("probabilities", probabilities.replace(unreadable, np.nan), [n_classes])


def _probabilities(target: Classes, raw: Value) -> Value:
    if target.task == "multiclass":
        return raw.apply("Softmax", axis=1)
    if target.task == "binary":
        if len(target.classes) == 1:
            return raw.fill(1)
        raw = side_by_side([-raw, raw])
    # onnxruntime's Sigmoid subtracts from one, and so loses the digits of a small probability.
    return raw.like(1) / ((-raw).apply("Exp") + 1)


def _outputs(target: Classes, probabilities: Value) -> Value:
    """As `Classes.outputs`."""
    logarithms = probabilities.apply("Max", 1e-300).apply("Log")
    if target.task == "multilabel":
        return logarithms - (-probabilities + 1).apply("Max", 1e-16).apply("Log")
    return (
        logarithms
        if target.task == "multiclass"
        else logarithms.columns([-1]) - logarithms.columns([0])
    )


def _labels(graph: Graph, classes: NDArray) -> Value:
    """Numbers and booleans as they are, dates and durations as seconds, and all else as text."""
    if classes.dtype.kind in "biuf":
        wide = {"b": classes.dtype, "f": DOUBLE}.get(classes.dtype.kind, INTEGER)
        return graph.constant(classes, classes.dtype if classes.dtype == np.uint64 else wide)
    if all(map(_is_time, classes)):
        return graph.constant([read_cell(label)[1] for label in classes], DOUBLE)
    texts = [
        label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)
        for label in classes
    ]
    return graph.constant([encodable(text) for text in texts], STRING)


def _is_time(label: Any) -> bool:
    try:
        return bool(read_cell(label)[0] & (ANY_DATE | DURATION))
    except UnreadableCell:
        return False


def regress(
    model: Predictor,
    raws: Sequence[Value],
    moves: Sequence[Move],
    unreadable: Value,
    asked: tuple[Value, int] | None,
) -> None:
    """Add the output of ``predict``, and so many quantiles if ``asked``, or else the loss's own."""
    graph, target = unreadable.graph, model.value_target
    values = moved(calibrated(model, _mean(model, member_values, raws)), moves)
    unreadable = unreadable.reshape_rows(1, 1)
    shape = [] if target.form == "vector" else [target.n_targets]
    middle = values.replace(unreadable, np.nan).shaped("Gather", target.middle_level, axis=2)
    graph.output("prediction", middle.reshape_rows(*shape), shape)
    if asked or target.has_quantiles:
        values, n_levels = asked or (values, target.n_levels)
        values = values.replace(unreadable, np.nan)
        graph.output("quantiles", values.reshape_rows(*shape, n_levels), [*shape, n_levels])


def calibrated(model: Predictor, values: Value) -> Value:
    """As `Predictor.calibrated`, for a regressor."""
    line = model.calibration
    return values if line is None else (values * line.slope[:, None]).shift(line.shift[:, None])


def member_values(target: Target, raw: Value, *, each_quantile: bool = False) -> Value:
    """One member's predictions in y's units, as (rows, targets, levels)."""
    assert isinstance(target, Values)
    if target.out_activation not in ("identity", "exp"):
        raise refusal(f"the link {target.out_activation!r}", "the exporter does not know it.")
    values = raw.apply("Exp") if target.out_activation == "exp" else raw
    n_levels = len(target.quantiles) if each_quantile else target.n_levels
    if target.averaged and not each_quantile:
        values = (
            values
            @ np.eye(target.n_targets).repeat(len(target.quantiles), axis=0)
            / len(target.quantiles)
        )
    values = _inverse(target.transformer, values.reshape_rows(target.n_targets, n_levels))
    return values if n_levels == 1 else rising(values, n_levels)


def rising(values: Value, length: int) -> Value:
    """Sorted along the last axis, which has this length."""
    graph = values.graph
    ordered, count = graph.fresh("sorted", DOUBLE), graph.constant([length], INTEGER)
    results = [ordered, graph.fresh("order", INTEGER)]
    graph.compute(results, "TopK", [values, count], axis=-1, largest=0)
    return ordered


def _inverse(transformer: Any, values: Value) -> Value:
    if transformer is None or isinstance(transformer, str):  # "passthrough", in a Pipeline
        return values
    if type(transformer) is Pipeline:
        for _, step in reversed(transformer.steps):
            values = _inverse(step, values)
        return values
    if (form := affine_form(transformer)) is not None:
        offset, scale = form
        return (values * scale[:, np.newaxis]).shift(offset[:, np.newaxis])
    if type(transformer) is FunctionTransformer and not transformer.inv_kw_args:
        if transformer.inverse_func is None:
            return values
        if transformer.inverse_func is np.exp:
            return values.apply("Exp")
        if transformer.inverse_func is np.expm1:
            return values.apply("Exp") - 1
    raise refusal(
        f"the target_transformer {type(transformer).__name__}",
        "only scalers, a FunctionTransformer whose inverse is numpy.exp or numpy.expm1, and "
        "Pipelines of these can be inverted.",
    )


def _mean(
    model: Predictor, prediction: Callable[[Any, Value], Value], raws: Sequence[Value]
) -> Value:
    pairs = zip(model.voters, raws, strict=True)
    return weighted_mean(model, [prediction(voter.target, raw) for voter, raw in pairs])


def weighted_mean(model: Predictor, values: Sequence[Value]) -> Value:
    """As `Predictor.mean`."""
    first, *others = (x * voter.weight for voter, x in zip(model.voters, values, strict=True))
    return first.apply("Sum", *others) if others else first
