"""A whole model as one graph: inputs, transformers, networks and predictions."""

from typing import Any

import numpy as np
import onnx
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skmlp._base.checks import check_real
from skmlp._base.typing import NDArray
from skmlp._estimators.base import NetworkEstimator
from skmlp._model.intervals import CAUSES
from skmlp._model.predictor import Predictor
from skmlp._network.inputs import numbers_of
from skmlp._onnx import distribution, predictions
from skmlp._onnx.cells import ReadTable
from skmlp._onnx.graph import DOUBLE, FLOAT, Graph, refusal
from skmlp._onnx.lines import move_of
from skmlp._onnx.networks import raw_outputs
from skmlp._onnx.table import GraphInputs
from skmlp._onnx.tokens import with_tokens
from skmlp._onnx.transformers import transform


def convert(model: Any, quantiles: Any = None) -> onnx.ModelProto:
    """See `skmlp.to_onnx`."""
    steps, estimator = _steps(model)
    levels = None if quantiles is None else _levels(quantiles, estimator._predictor)
    graph, first = Graph(), (steps or [estimator])[0]
    if not hasattr(first, "n_features_in_"):
        raise refusal(type(first).__name__, "it is not fitted, or does not take a table.")
    inputs = GraphInputs(graph, first.n_features_in_, getattr(first, "feature_names_in_", None))
    columns = inputs.columns
    for step in steps:
        columns = transform(inputs, step, columns)
    predictor, matrices, raws = estimator._predictor.saturated, {}, []
    for member, preprocessor, *_ in predictor.voters:
        if id(preprocessor) not in matrices:
            X = inputs.numbers(transform(inputs, preprocessor, columns)).cast(FLOAT)
            matrices[id(preprocessor)] = with_tokens(inputs, inputs.require_finite(X), preprocessor)
        raws.append(raw_outputs(member, matrices[id(preprocessor)]).cast(DOUBLE))
    if predictor.target.task == "regression":
        table = ReadTable(inputs, columns, predictor.voters[0].preprocessor)
        moves = [move_of(line, table) for line in predictor.lines]
        rows = distribution.Rows(table, moves, numbers_of(next(iter(matrices.values()))), raws)
        asked = None
        if levels is not None:
            asked = distribution.quantiles(predictor, rows, levels), len(levels)
        predictions.regress(predictor, raws, moves, inputs.unreadable_rows(), asked)
    else:
        predictions.classify(predictor, raws, inputs.unreadable_rows())
    return graph.model(type(estimator).__name__, inputs.declare())


def _levels(quantiles: Any, predictor: Predictor) -> NDArray:
    if predictor.target.task != "regression":
        raise ValueError("quantiles are for regressors, but this model is a classifier.")
    if isinstance(cause := predictor.intervals, str):
        raise ValueError(f"quantiles need the errors of held-out rows, but {CAUSES[cause]}.")
    given = np.ravel(np.asarray(quantiles, object))
    if not len(given):
        raise ValueError("quantiles must hold at least one level, or be None.")
    return np.array([check_real("quantiles", level, 0, 1, "()") for level in given])


def _steps(model: Any) -> tuple[list[Any], NetworkEstimator]:
    """The transformers in front of the estimator, and the estimator."""
    steps = []
    while isinstance(model, Pipeline):
        steps += [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
        model = model.steps[-1][1]
    if not isinstance(model, NetworkEstimator):
        hint = " Pass its best_estimator_." if hasattr(model, "best_estimator_") else ""
        reason = f"to_onnx takes a skmlp estimator, or a Pipeline that ends in one.{hint}"
        raise refusal(type(model).__name__, reason)
    check_is_fitted(model)
    return steps, model
