"""A whole model as one graph: inputs, transformers, networks and answers."""

from typing import Any

import onnx
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skmlp._estimators.classification import NetworkClassifier
from skmlp._estimators.regression import NetworkRegressor
from skmlp._onnx import answers
from skmlp._onnx.graph import DOUBLE, FLOAT, Graph, refusal
from skmlp._onnx.networks import raw_outputs
from skmlp._onnx.table import Inputs
from skmlp._onnx.transformers import transform


def convert(model: Any) -> onnx.ModelProto:
    """See `skmlp.to_onnx`."""
    steps, estimator = _steps(model)
    graph, first = Graph(), (steps or [estimator])[0]
    if not hasattr(first, "n_features_in_"):
        raise refusal(type(first).__name__, "it is not fitted, or does not take a table.")
    inputs = Inputs(graph, first.n_features_in_, getattr(first, "feature_names_in_", None))
    columns = inputs.columns
    for step in [*steps, estimator.preprocessor_]:
        columns = transform(inputs, step, columns)
    X = inputs.require_finite(inputs.numbers(columns).cast(FLOAT))
    raws = [raw_outputs(member, X).cast(DOUBLE) for member in estimator._members]
    if isinstance(estimator, NetworkClassifier):
        answers.classify(estimator, raws, inputs.unreadable_rows())
    else:
        answers.regress(estimator, raws, inputs.unreadable_rows())
    return graph.model(type(estimator).__name__, inputs.declare())


def _steps(model: Any) -> tuple[list[Any], NetworkClassifier | NetworkRegressor]:
    """The transformers in front of the estimator, and the estimator."""
    steps = []
    while isinstance(model, Pipeline):
        steps += [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
        model = model.steps[-1][1]
    if not isinstance(model, NetworkClassifier | NetworkRegressor):
        hint = " Pass its best_estimator_." if hasattr(model, "best_estimator_") else ""
        reason = f"to_onnx takes a skmlp estimator, or a Pipeline that ends in one.{hint}"
        raise refusal(type(model).__name__, reason)
    check_is_fitted(model)
    return steps, model
