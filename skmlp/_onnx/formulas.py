"""scikit-learn's transformers of numbers that skl2onnx gets wrong, written out in float64.

Its graphs lose NaN, divide a row of zeros by zero, round thresholds to float32, or do not load.
Each function takes the fitted step and its input matrix, and returns the output matrix.
"""

import copy
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import preprocessing
from sklearn.feature_extraction.text import TfidfTransformer

from skmlp._base.typing import NDArray
from skmlp._onnx.graph import DOUBLE, FLOAT, INTEGER, Value, refusal, side_by_side
from skmlp._onnx.table import GraphInputs

_EPSILON = np.finfo(np.float64).eps
#: Below this share of a value, its variation keeps fewer digits than the networks use.
_LEAST_SHARE = 1e-10


def log1p(x: Value) -> Value:
    """log(1 + x). The last factor undoes the rounding of the sum, which would swamp a small x."""
    u = x + 1
    return (u.apply("Log") * (x / (u - 1))).replace(u.apply("Equal", 1), x)


def expm1(x: Value) -> Value:
    """exp(x) − 1, with no difference that would swamp a small x."""
    return (x * 0.5).apply("Tanh") * (x.apply("Exp") + 1)


def _rank(x: Value, edges: NDArray) -> Value:
    """How many of the sorted edges each cell has reached, by a binary search. NaN reaches none."""
    n_steps = len(edges).bit_length()
    padded = x.like(np.r_[np.nan, edges, np.full(2**n_steps - len(edges) - 1, np.nan)])
    rank = x.fill(0, INTEGER)
    for power in reversed(range(n_steps)):
        further = rank + 2**power
        rank = rank.replace(x.apply("GreaterOrEqual", padded.shaped("Gather", further)), further)
    return rank


def _transformed(step: Any, rows: NDArray, method: str = "transform") -> NDArray:
    with warnings.catch_warnings(action="ignore"):  # of column names, and of values out of range
        return np.array(getattr(step, method)(rows.copy()), DOUBLE)


def _binarize(inputs: GraphInputs, step: Any, x: Value) -> Value:
    return x.apply("Greater", step.threshold).cast(DOUBLE)


def _normalize(inputs: GraphInputs, step: Any, x: Value) -> Value:
    norms = _norms(x, step.norm)
    return x / norms.replace(norms.like(10 * _EPSILON).apply("Greater", norms), 1)


def _norms(x: Value, kind: str) -> Value:
    if kind == "l2":
        return (x * x).shaped("ReduceSum", [1]).apply("Sqrt")
    return x.apply("Abs").shaped("ReduceSum" if kind == "l1" else "ReduceMax", [1])


def _tfidf(inputs: GraphInputs, step: Any, x: Value) -> Value:
    if step.sublinear_tf:
        x = (x.apply("Log") + 1).replace(x.apply("Equal", 0), 0)
    if step.use_idf:
        x *= step.idf_
    if step.norm is None:
        return x
    norms = _norms(inputs.require_finite(x), step.norm)
    return x / norms.replace(norms.apply("Equal", 0), 1)


def _polynomial(inputs: GraphInputs, step: Any, x: Value) -> Value:
    """Each output is a product of as many columns as the degree. A column of ones fills it up."""
    n_columns, degree = step.n_features_in_, max(1, step.powers_.sum(axis=1).max())
    counts = np.c_[step.powers_, degree - step.powers_.sum(axis=1)]
    factors = np.array([np.repeat(np.arange(n_columns + 1), row) for row in counts])
    with_ones = side_by_side([x, x.fill(1)])
    product = with_ones.columns(factors[:, -1])
    for position in reversed(range(degree - 1)):
        product *= with_ones.columns(factors[:, position])
    return product


def _bins(inputs: GraphInputs, step: Any, x: Value) -> Value:
    if step.dtype == FLOAT:
        x = inputs.require_finite(x.cast(FLOAT).cast(DOUBLE))
    parts = []
    for position, edges in enumerate(step.bin_edges_):
        bins = _rank(x.columns([position]), edges[1:-1])
        if step.encode != "ordinal":
            bins = bins.apply("Equal", np.arange(step.n_bins_[position]))
        parts.append(bins.cast(DOUBLE))
    return side_by_side(parts)


def _quantiles(inputs: GraphInputs, step: Any, x: Value) -> Value:
    """Straight pieces between the distinct quantiles, which have values of their own."""
    if step.output_distribution != "uniform":
        raise refusal("QuantileTransformer", "ONNX lacks the normal distribution's quantiles.")
    at_knots, parts = _transformed(step, step.quantiles_), []
    for position, quantiles in enumerate(step.quantiles_.T):
        knots, first, counts = np.unique(quantiles, return_index=True, return_counts=True)
        starts = step.references_[first + counts - 1]
        slopes = (step.references_[first[1:]] - starts[:-1]) / np.diff(knots)
        cells = x.columns([position])
        rank = _rank(cells, knots)
        knot, start, slope, at_knot = (
            x.like(table).shaped("Gather", rank)
            for table in (
                np.r_[knots[0], knots],
                np.r_[0, starts],
                np.r_[0, slopes, 0],
                np.r_[0, at_knots[first, position]],
            )
        )
        parts.append((start + slope * (cells - knot)).replace(cells.apply("Equal", knot), at_knot))
    return side_by_side(parts)


def _power(inputs: GraphInputs, step: Any, x: Value) -> Value:
    def box_cox(logs: Value, powers: NDArray) -> Value:
        powers = np.where(abs(powers) < 1e-19, 1e-19, powers)  # Its limit at 0 is the logarithm.
        return expm1(logs * powers) / powers

    if step.method == "box-cox":
        inputs.mark_unreadable(x.like(0).apply("GreaterOrEqual", x))
        bent = box_cox(x.apply("Log"), step.lambdas_)
    else:
        logs = log1p(x.apply("Abs"))
        bent = box_cox(logs, step.lambdas_)
        bent = bent.replace(x.like(0).apply("Greater", x), -box_cox(logs, 2 - step.lambdas_))
    if not step.standardize:
        return bent
    inputs.mark_unreadable(bent.apply("IsInf"))
    offset, scale = _power_scaling(step)
    return bent.shift(-offset) / scale


def _power_scaling(step: Any) -> tuple[NDArray, NDArray]:
    """The mean and deviation that it keeps to itself, from rows with and without their effect."""
    scores = np.tile([[0.0], [-1.0], [1.0]], step.n_features_in_)
    rows = _transformed(step, scores, "inverse_transform")
    rows = np.where(np.isfinite(rows), rows, rows[0])  # The range may end on one side.
    scaled = _transformed(step, rows)
    plain = _transformed(copy.copy(step).set_params(standardize=False), rows)
    spread = np.ptp(plain, axis=0)
    # Where the power itself is tiny, the outputs are a constant and rounding errors.
    power = 1 + abs(plain[0]) * np.where(plain[0] < 0, 2 - step.lambdas_, step.lambdas_)
    if step.method == "box-cox":
        power = 1 + plain[0] * step.lambdas_
    if not ((spread > _LEAST_SHARE * abs(plain[0])) & (power > _LEAST_SHARE)).all():
        reason = "it squeezes a column into the last digits of float64. Centre the column first."
        raise refusal("PowerTransformer", reason)
    scale = spread / np.ptp(scaled, axis=0)
    return plain[0] - scaled[0] * scale, scale


FORMULAS: dict[type, Callable[[GraphInputs, Any, Value], Value]] = {
    preprocessing.Binarizer: _binarize,
    preprocessing.KBinsDiscretizer: _bins,
    preprocessing.Normalizer: _normalize,
    preprocessing.PolynomialFeatures: _polynomial,
    preprocessing.PowerTransformer: _power,
    preprocessing.QuantileTransformer: _quantiles,
    TfidfTransformer: _tfidf,
}
