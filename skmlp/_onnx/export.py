"""The public entry to the ONNX export."""

from typing import TYPE_CHECKING, Any

from skmlp._base.public import public

if TYPE_CHECKING:
    import onnx


@public("skmlp")
def to_onnx(model: Any, *, quantiles: Any = None) -> "onnx.ModelProto":
    """Convert a fitted model, from its preprocessing to its labels, into one ONNX graph.

    Scaling, links and inverse transforms run in float64 and the networks in float32, so the graph
    gives the model's predictions within float32 rounding. It needs the ``onnx`` package, and
    ``skl2onnx`` for projections, clusterings and converters of your own.

    Parameters
    ----------
    model : estimator or Pipeline
        A fitted skmlp estimator, or a Pipeline that ends in one.
    quantiles : array-like of float, default=None
        For a regressor, levels between 0 and 1 at which to export the quantiles of
        ``predict_distribution``. ``[0.05, 0.95]`` gives the bounds of ``predict_interval``.

    Returns
    -------
    onnx.ModelProto
        A table of numbers is its one input ``"X"``, a float64 matrix. Any other table is an input
        of shape (n_samples, 1) for each column, in order: strings for what ``fit`` got as text,
        which the graph parses if it spelled numbers or dates, and else float64. A typed date is its
        seconds since 1970 in UTC, and a duration its seconds. A missing value is NaN or ``""``.

        A classifier's outputs are ``"label"`` and ``"probabilities"``. A regressor's are
        ``"prediction"`` and ``"quantiles"``, whose last axis has the levels that were asked for.
        If none were, it has those of a quantile loss, or is left out. ``predict_set`` is not
        exported.

    Raises
    ------
    ValueError
        If a part of the model cannot be exported. The message names it.

    Notes
    -----
    The graph has IR version 9 and opset 20, with ``ai.onnx.ml`` 4 if there are categories.

    An input has its column's name, or ``x0``, ``x1`` and so on; a name that an output already has
    gets a trailing underscore. Dropped columns are inputs all the same, and one that no step reads
    counts as numbers. ``"nan"``, ``"None"`` and ``"<NA>"`` are missing unless they were levels,
    because onnxruntime's Python API turns missing values into those. In ``"label"`` integers are
    int64, dates and durations are seconds, and other objects are strings.

    These steps of a Pipeline, or of a ``preprocessor``, are exported:

    - ``Pipeline``, ``ColumnTransformer``, ``FeatureUnion`` and ``FrozenEstimator``, step by step.
    - In float64: skmlp's transformers; the standard, robust, min-max and max-abs scalers;
      ``SimpleImputer``, ``Binarizer``, ``KBinsDiscretizer``, ``Normalizer``,
      ``PolynomialFeatures``, ``PowerTransformer``, ``TfidfTransformer``, a uniform
      ``QuantileTransformer``, feature selectors, and a ``FunctionTransformer`` of NumPy's ``log``,
      ``log1p``, ``exp``, ``sqrt`` or ``abs``.
    - As look-up tables, where text must match exactly: ``OneHotEncoder``, ``OrdinalEncoder`` and
      ``TargetEncoder``.
    - Through skl2onnx: ``PCA``, ``IncrementalPCA``, ``TruncatedSVD``, ``KernelPCA`` (linear, poly,
      rbf), ``GaussianRandomProjection``, ``NeighborhoodComponentsAnalysis``, ``KMeans`` and
      ``MiniBatchKMeans``. A converter that you register there is used, unchecked.

    A ``target_transformer`` may be one of the scalers, a ``FunctionTransformer`` whose inverse is
    ``numpy.exp`` or ``numpy.expm1``, or a Pipeline of those.

    Examples
    --------
    >>> from skmlp import MLPRegressor, to_onnx
    >>> model = MLPRegressor(max_iter=1).fit([[0.0], [1.0], [2.0]], [0.0, 1.0, 4.0])
    >>> [output.name for output in to_onnx(model).graph.output]
    ['prediction']
    """
    from skmlp._onnx.predictor import convert

    return convert(model, quantiles)
