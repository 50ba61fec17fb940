"""From the members' raw outputs to the graph's outputs, in float64."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from skmlp._base.typing import NDArray
from skmlp._estimators.classification import NetworkClassifier
from skmlp._estimators.regression import NetworkRegressor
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
from skmlp._onnx.scalers import affine_form
from skmlp.preprocessing._cells import ANY_DATE, DURATION, UnreadableCell, read_cell


def classify(model: NetworkClassifier, raws: Sequence[Value], unreadable: Value) -> None:
    """Add the outputs of ``predict`` and ``predict_proba``."""
    graph, n_classes = unreadable.graph, len(model.classes_)
    probabilities = _mean([_probabilities(model, raw) for raw in raws])
    if model._task == "multilabel":
        graph.output("label", probabilities.apply("Greater", 0.5).cast(INTEGER), [n_classes])
    else:
        chosen = graph.node("ArgMax", [probabilities], INTEGER, axis=1, keepdims=0)
        graph.output("label", _labels(graph, model.classes_).shaped("Gather", chosen), [])
    graph.output("probabilities", probabilities.replace(unreadable, np.nan), [n_classes])


def _probabilities(model: NetworkClassifier, raw: Value) -> Value:
    if model._task == "multiclass":
        return raw.apply("Softmax", axis=1)
    if model._task == "binary":
        if len(model.classes_) == 1:
            return raw.fill(1)
        raw = side_by_side([-raw, raw])
    # onnxruntime's Sigmoid subtracts from one, and so loses the digits of a small probability.
    return raw.like(1) / ((-raw).apply("Exp") + 1)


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


def regress(model: NetworkRegressor, raws: Sequence[Value], unreadable: Value) -> None:
    """Add the outputs of ``predict`` and, where the model has it, ``predict_quantiles``."""
    graph, n_targets, n_levels = unreadable.graph, model.n_outputs_, model._n_levels
    values = _mean([_values(model, raw) for raw in raws])
    values = values.replace(unreadable.reshape_rows(1, 1), np.nan)
    shape = [] if model._target_form == "vector" else [n_targets]
    middle = values.shaped("Gather", model._middle_level, axis=2)
    graph.output("prediction", middle.reshape_rows(*shape), shape)
    if hasattr(model, "quantiles_"):
        graph.output("quantiles", values.reshape_rows(*shape, n_levels), [*shape, n_levels])


def _values(model: NetworkRegressor, raw: Value) -> Value:
    """One member's predictions in y's units, as (rows, targets, levels)."""
    if model.out_activation_ not in ("identity", "exp"):
        raise refusal(f"the link {model.out_activation_!r}", "the exporter does not know it.")
    values = raw.apply("Exp") if model.out_activation_ == "exp" else raw
    values = values.reshape_rows(model.n_outputs_, model._n_levels)
    values = _inverse(model.target_transformer_, values)
    if model._n_levels == 1:
        return values
    graph = values.graph
    ordered, count = graph.fresh("sorted", DOUBLE), graph.constant([model._n_levels], INTEGER)
    results = [ordered, graph.fresh("order", INTEGER)]
    graph.compute(results, "TopK", [values, count], axis=2, largest=0)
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


def _mean(values: Sequence[Value]) -> Value:
    return values[0].apply("Sum", *values[1:]) / len(values) if len(values) > 1 else values[0]
