"""Each transformer of numbers that is exported gives scikit-learn's answers, on hard rows too."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import cluster, decomposition, feature_selection, neighbors, preprocessing
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.random_projection import GaussianRandomProjection
from sklearn.utils import get_tags

from deploy.runtime import assert_same_answers, onnx, onnxruntime, to_onnx
from skmlp import MLPRegressor
from skmlp._onnx import foreign, formulas
from skmlp._onnx.graph import DOUBLE, Graph
from skmlp._onnx.table import GraphInputs
from skmlp._onnx.transformers import transform
from skmlp.preprocessing import AffineScaler

pytest.importorskip("skl2onnx")
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

RNG = np.random.default_rng(0)
#: A bell, a long tail, a few tied values, and a column that is mostly zero.
PLAIN = np.column_stack(
    [RNG.normal(size=60), RNG.lognormal(size=60), RNG.integers(4, size=60) / 10, np.zeros(60)]
)
PLAIN[:9, 3] = np.arange(9)
LABELS = PLAIN[:, 0] > 0
TABLES = {"plain": PLAIN, "large": 1e6 * PLAIN, "small": 1e-6 * PLAIN}

STEPS = [
    AffineScaler(cut_wild=True),
    preprocessing.StandardScaler(with_mean=False),
    preprocessing.RobustScaler(unit_variance=True),
    preprocessing.MinMaxScaler((-1, 3), clip=True),
    preprocessing.MaxAbsScaler(),
    SimpleImputer(add_indicator=True),
    preprocessing.Binarizer(threshold=0.3),
    *(preprocessing.Normalizer(norm) for norm in ("l1", "l2", "max")),
    preprocessing.PolynomialFeatures(3),
    preprocessing.PolynomialFeatures(0),
    preprocessing.PolynomialFeatures((2, 3), interaction_only=True, include_bias=False),
    preprocessing.PowerTransformer(),
    preprocessing.PowerTransformer(standardize=False),
    preprocessing.PowerTransformer("box-cox"),
    preprocessing.QuantileTransformer(n_quantiles=16),
    preprocessing.KBinsDiscretizer(3, strategy="uniform", encode="ordinal"),
    preprocessing.KBinsDiscretizer([2, 9, 4, 3], encode="onehot"),
    preprocessing.KBinsDiscretizer(4, encode="onehot-dense", dtype=np.float32),
    TfidfTransformer(),
    TfidfTransformer(norm=None, use_idf=False, sublinear_tf=True),
    feature_selection.VarianceThreshold(),
    feature_selection.SelectKBest(k=2),
    feature_selection.RFE(Ridge()),
    feature_selection.SelectFromModel(Ridge()),
    decomposition.PCA(1),
    decomposition.PCA(2, whiten=True),
    decomposition.IncrementalPCA(2, whiten=True),
    decomposition.TruncatedSVD(2, random_state=0),
    *(decomposition.KernelPCA(2, kernel=kernel) for kernel in foreign._AGREEING_KERNELS),
    decomposition.KernelPCA(2, kernel="poly", degree=2, gamma=0.3, coef0=0.1),
    GaussianRandomProjection(2, random_state=0),
    neighbors.NeighborhoodComponentsAnalysis(2, max_iter=2),
    cluster.KMeans(3, n_init=1, random_state=0),
    cluster.MiniBatchKMeans(3, n_init=1, random_state=0),
]


def exported_outputs(step, rows):
    """What the step alone makes of the rows, and which of them its graph calls unreadable."""
    graph = Graph()
    inputs = GraphInputs(graph, rows.shape[1], None)
    columns = transform(inputs, step, inputs.columns)
    outputs = inputs.numbers(columns)
    inputs.mark_unreadable(outputs.fill(0))
    graph.output("outputs", outputs, [len(columns)])
    graph.output("unreadable", inputs.unreadable_rows().cast(DOUBLE), [1])
    model = graph.model("step", inputs.declare())
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    outputs, flags = onnxruntime.InferenceSession(model.SerializeToString(), options).run(
        None, {"X": rows}
    )
    return outputs, flags[:, 0] > 0


def own_outputs(step, rows):
    """None if the step refuses the rows."""
    try:
        outputs = step.transform(rows.copy())
    except ValueError:
        return None
    return outputs.toarray() if hasattr(outputs, "toarray") else outputs


def hard_rows(X):
    """Groups of rows that a step takes or refuses together."""
    first = np.arange(4) == 0
    yield from (X, 1.1 * X, np.nextafter(X, np.inf), np.nextafter(X, 0), -abs(X), 0 * X[:1])
    yield from (X[:9] * factor for factor in (1e-25, 1e-9, 1e9, 1e20, -1e20))
    yield from (np.where(first, cell, X[:2]) for cell in (np.nan, np.inf, -np.inf, 0))


# A curved kernel has a scale of its own. Far from it, scikit-learn's outputs are rounding errors.
CASES = [
    pytest.param(step, table, id=f"{step}-{table}")
    for step in STEPS
    for table in (TABLES if getattr(step, "kernel", "linear") == "linear" else ["plain"])
]


@pytest.mark.parametrize(("step", "table"), CASES)
def test_a_step_agrees_on_hard_rows(step, table):
    X = TABLES[table].copy()
    if getattr(step, "method", None) == "box-cox":
        X = X.std() * np.random.default_rng(0).lognormal(size=X.shape)
    if get_tags(step).input_tags.allow_nan:
        X[-1, 1] = np.nan
    step = clone(step).fit(X, LABELS)
    groups, spread = list(hard_rows(X)), np.nanmax(abs(own_outputs(step, X)), axis=0)
    outputs, unreadable = exported_outputs(step, np.vstack(groups))
    ends = np.cumsum([len(rows) for rows in groups])
    for rows, found, flags in zip(
        groups, np.split(outputs, ends), np.split(unreadable, ends), strict=False
    ):
        if (expected := own_outputs(step, rows)) is None:
            assert flags.any()
            continue
        assert not flags.any()
        # A tenth of what the networks' float32 can tell apart, in each column's own units.
        unit = np.where(spread > 0, spread, 1)
        assert_allclose(found / unit, expected / unit, rtol=1e-7, atol=1e-7)


def test_every_exported_class_is_held_to_that():
    assert {*foreign._AGREEING, *formulas.FORMULAS} <= {type(step) for step in STEPS}


def pipeline(step, X):
    network = MLPRegressor((8,), max_iter=2, n_members=1, random_state=0)
    return make_pipeline(step, network).fit(X, PLAIN[:, 0])


@pytest.mark.parametrize(
    "step", [preprocessing.PowerTransformer(), preprocessing.QuantileTransformer(n_quantiles=9)]
)
def test_gaps_and_a_constant_column_reach_the_network(step):
    X = np.c_[np.where(RNG.random(PLAIN.shape) < 0.2, np.nan, PLAIN), np.ones(60)]
    assert_same_answers(pipeline(step, X), X)


def test_the_logarithm_of_one_plus_tiny_numbers_keeps_their_digits():
    X = 1e-15 * PLAIN
    assert_same_answers(pipeline(preprocessing.FunctionTransformer(np.log1p), X), X)


@pytest.mark.parametrize(
    ("step", "X"),
    [
        (neighbors.KNeighborsTransformer(), PLAIN),
        (KNNImputer(), PLAIN),
        (decomposition.KernelPCA(2, kernel="cosine"), PLAIN),
        (preprocessing.QuantileTransformer(n_quantiles=9, output_distribution="normal"), PLAIN),
        (preprocessing.PowerTransformer(), 1e6 + PLAIN),
        (preprocessing.PowerTransformer(), 1e5 + 1e4 * PLAIN),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_step_that_would_not_agree_is_refused_by_name(step, X):
    with pytest.raises(ValueError, match=f"Cannot export {type(step).__name__}"):
        to_onnx(pipeline(step, X))
