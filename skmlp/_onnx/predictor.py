"""A whole model as one graph: inputs, transformers, networks and answers."""

from typing import Any

import onnx
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skmlp._estimators.base import NetworkEstimator
from skmlp._onnx import answers
from skmlp._onnx.graph import DOUBLE, FLOAT, Graph, refusal
from skmlp._onnx.networks import raw_outputs
from skmlp._onnx.table import GraphInputs
from skmlp._onnx.tokens import with_tokens
from skmlp._onnx.transformers import transform


def convert(model: Any) -> onnx.ModelProto:
    """See `skmlp.to_onnx`."""
    steps, estimator = _steps(model)
    graph, first = Graph(), (steps or [estimator])[0]
    if not hasattr(first, "n_features_in_"):
        raise refusal(type(first).__name__, "it is not fitted, or does not take a table.")
    inputs = GraphInputs(graph, first.n_features_in_, getattr(first, "feature_names_in_", None))
    columns = inputs.columns
    for step in steps:
        columns = transform(inputs, step, columns)
    predictor, matrices, raws = estimator._predictor, {}, []
    for member, preprocessor, *_ in predictor.voters:
        if id(preprocessor) not in matrices:
            X = inputs.numbers(transform(inputs, preprocessor, columns)).cast(FLOAT)
            matrices[id(preprocessor)] = with_tokens(inputs, inputs.require_finite(X), preprocessor)
        raws.append(raw_outputs(member, matrices[id(preprocessor)]).cast(DOUBLE))
    conclude = answers.regress if predictor.target.task == "regression" else answers.classify
    conclude(predictor, raws, inputs.unreadable_rows())
    return graph.model(type(estimator).__name__, inputs.declare())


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
