"""The public entry to the ONNX export."""

from typing import TYPE_CHECKING, Any

from skmlp._base.public import public

if TYPE_CHECKING:
    import onnx


@public("skmlp")
def to_onnx(model: Any) -> "onnx.ModelProto":
    """Convert a fitted model, from its preprocessing to its labels, into one ONNX graph.

    Scaling, links and inverse transforms run in float64 and the networks in float32, so the graph
    gives the model's answers within float32 rounding. It needs the ``onnx`` package, and
    ``skl2onnx`` for projections, clusterings and converters of your own.

    Parameters
    ----------
    model : estimator or Pipeline
        A fitted skmlp estimator, or a Pipeline that ends in one.

    Returns
    -------
    onnx.ModelProto
        A table of numbers is its one input ``"X"``, a float64 matrix. Any other table is an input
        of shape (n_samples, 1) for each column, in order: strings for text, else float64. A date is
        its seconds since 1970 in UTC, and a duration its seconds. A missing value is NaN or ``""``.

        A classifier's outputs are ``"label"`` and ``"probabilities"``. A regressor's are
        ``"prediction"`` and, under a quantile loss, ``"quantiles"``. ``predict_interval`` is not
        exported.

    Raises
    ------
    ValueError
        If a part of the model cannot be exported. The message names it.

    Examples
    --------
    >>> from skmlp import MLPRegressor, to_onnx
    >>> model = MLPRegressor(max_iter=1).fit([[0.0], [1.0], [2.0]], [0.0, 1.0, 4.0])
    >>> [output.name for output in to_onnx(model).graph.output]
    ['prediction']
    """
    from skmlp._onnx.predictor import convert

    return convert(model)
