"""The steps in front of the networks.

Pipelines and column transformers are walked here, and so are scalers, imputers and encoders, which
must stay exact. Other transformers of numbers have a formula of ours, or go through skl2onnx.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

from skmlp._onnx.encoders import ENCODERS, encode
from skmlp._onnx.foreign import through_skl2onnx
from skmlp._onnx.formulas import FORMULAS, log1p
from skmlp._onnx.graph import DOUBLE, Value, refusal
from skmlp._onnx.levels import look_up
from skmlp._onnx.scalers import affine_form, output_range
from skmlp._onnx.table import MISSING_SPELLINGS, Column, GraphInputs, columns_of
from skmlp._onnx.tabular import standardized, tabular
from skmlp.preprocessing import AffineScaler, TabularPreprocessor
from skmlp.preprocessing._input.cells import MISSING_CELL, read_cell

#: The functions of a FunctionTransformer that have an ONNX form.
_FUNCTIONS = {
    np.log: lambda x: x.apply("Log"),
    np.log1p: log1p,
    np.sqrt: lambda x: x.apply("Sqrt"),
    np.exp: lambda x: x.apply("Exp"),
    np.abs: lambda x: x.apply("Abs"),
}


def transform(inputs: GraphInputs, step: Any, columns: list[Column]) -> list[Column]:
    """The columns that a fitted transformer makes of these."""
    kind = type(step)
    if step is None or kind is str:
        return [] if step == "drop" else columns
    if kind is FrozenEstimator:
        return transform(inputs, step.estimator, columns)
    if kind is Pipeline:
        for _, part in step.steps:
            columns = transform(inputs, part, columns)
        return columns
    if kind is ColumnTransformer:
        branches = [
            (name, part, [columns[position] for position in _positions(step, chosen)])
            for name, part, chosen in step.transformers_
        ]
        return _union(inputs, branches, step.transformer_weights)
    if kind is FeatureUnion:
        branches = [(name, part, columns) for name, part in step.transformer_list]
        return _union(inputs, branches, step.transformer_weights)
    if kind is TabularPreprocessor:
        return tabular(inputs, step, columns)
    if kind is SimpleImputer:
        return _impute(inputs, step, columns)
    if kind in ENCODERS:
        return encode(inputs, step, columns)
    if kind is FunctionTransformer:
        return _function(inputs, step, columns)
    return _of_numbers(inputs, step, columns)


def _of_numbers(inputs: GraphInputs, step: Any, columns: list[Column]) -> list[Column]:
    kind = type(step)
    if not hasattr(step, "n_features_in_"):
        raise refusal(kind.__name__, "it is not fitted, or does not take a table.")
    x = inputs.numbers(columns)
    if not get_tags(step).input_tags.allow_nan:
        inputs.require_finite(x)
    if isinstance(step, SelectorMixin) and kind.__module__.startswith("sklearn."):
        return [columns[position] for position in step.get_support(indices=True)]
    if (form := affine_form(step)) is None and kind not in FORMULAS:
        return through_skl2onnx(step, x)
    inputs.mark_unreadable(x.apply("IsInf"))
    if form is not None:
        return columns_of(_scale(step, x, *form), len(columns))
    return columns_of(FORMULAS[kind](inputs, step, x), len(step.get_feature_names_out()))


def _positions(step: ColumnTransformer, chosen: Any) -> list[int]:
    """The columns of one branch, which may be given as names, positions, a mask or a slice."""
    everything = np.arange(step.n_features_in_)
    places = {name: i for i, name in enumerate(getattr(step, "feature_names_in_", ()))}
    if isinstance(chosen, slice):
        start, stop = chosen.start, chosen.stop
        # A slice by names includes its end.
        stop = places[stop] + 1 if isinstance(stop, str) else stop
        return everything[places.get(start, start) : stop : chosen.step].tolist()
    keys = np.atleast_1d(chosen)
    if keys.dtype.kind in "biu":
        return everything[keys].tolist()
    return [places.get(key, key) for key in keys.tolist()]


def _union(
    inputs: GraphInputs, branches: Sequence[tuple[str, Any, list[Column]]], weights: Any
) -> list[Column]:
    united = []
    for name, part, columns in branches:
        columns = transform(inputs, part, columns) if columns else []
        if columns and name in (weights or {}):
            columns = columns_of(inputs.numbers(columns) * weights[name], len(columns))
        united += columns
    return united


def _scale(step: Any, x: Value, offset: Any, scale: Any) -> Value:
    if type(step) is AffineScaler:
        if step.limits_ is not None:
            x = x.apply("Max", step.limits_[0]).apply("Min", step.limits_[1])
        return standardized(x, offset, scale, np.dtype(step.dtype).name)
    z = x.shift(-offset) / scale
    if (limits := output_range(step)) is None:
        return z
    return z.apply("Clip", *limits).replace(x.apply("IsNaN"), np.nan)


def _function(
    inputs: GraphInputs, step: FunctionTransformer, columns: list[Column]
) -> list[Column]:
    if step.func is None:
        return columns
    if step.kw_args or not isinstance(step.func, np.ufunc) or step.func not in _FUNCTIONS:
        known = ", ".join(f"numpy.{function.__name__}" for function in _FUNCTIONS)
        name = getattr(step.func, "__name__", type(step.func).__name__)
        raise refusal(f"FunctionTransformer({name})", f"its function must be one of {known}.")
    return columns_of(_FUNCTIONS[step.func](inputs.numbers(columns)), len(columns))


def _impute(inputs: GraphInputs, step: SimpleImputer, columns: list[Column]) -> list[Column]:
    marker = step.missing_values
    marks_missing = read_cell(marker) is MISSING_CELL
    filled, indicators = [], []
    for column, statistic in zip(columns, step.statistics_, strict=True):
        if isinstance(statistic, str):
            cells = inputs.text(column)
            spellings = ("", *MISSING_SPELLINGS) if marks_missing else [str(marker)]
            missing = look_up(cells, dict.fromkeys(spellings, 1)).apply("Equal", 1)
        else:
            cells = inputs.numbers_without_infinity([column])
            missing = cells.apply("IsNaN") if marks_missing else cells.apply("Equal", marker)
        indicators.append(missing)
        if statistic == statistic:  # Otherwise the column was empty, and is dropped.
            filled += columns_of(cells.replace(missing, statistic), 1)
    flagged = step.indicator_.features_ if step.add_indicator else ()
    return filled + [c for j in flagged for c in columns_of(indicators[j].cast(DOUBLE), 1)]
