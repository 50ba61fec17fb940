"""Exported networks, links and labels, run by onnxruntime."""

import dataclasses
import datetime
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    PowerTransformer,
    RobustScaler,
    StandardScaler,
)

from deploy.runtime import assert_same_answers, onnx, open_session, run, to_onnx
from deploy.tables import QUICK, QUICK_SEARCH, classes_of, mixed_table, numeric_table
from skmlp import EvolvedClassifier, EvolvedRegressor, MLPClassifier, MLPRegressor, classic
from skmlp._network.activations import ACTIVATIONS
from skmlp._network.base import Block
from skmlp._network.dense import layered
from skmlp._network.graph import GraphNetwork
from skmlp._network.stages import Nonlinearity
from skmlp.losses import Quantile
from skmlp.preprocessing import AffineScaler, Embedding

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]

X, y = numeric_table()
NEW = 2 * numeric_table(50, seed=1)[0]


@pytest.mark.parametrize("labels", [None, ["no", "yes"], ["a", "b", "c"]])
def test_the_defaults_on_a_mixed_table(labels):
    table, target = mixed_table()
    if labels is None:
        model = MLPRegressor(max_iter=5, random_state=0).fit(table, target)
    else:
        model = MLPClassifier(max_iter=5, random_state=0).fit(table, classes_of(target, labels))
    assert_same_answers(model, mixed_table(200, seed=1)[0])
    assert_same_answers(model, table)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("slopes", [False, True])
def test_activations(activation, slopes):
    model = classic.MLPRegressor(activation=activation, learn_slopes=slopes, **QUICK)
    model.set_params(learning_rate_init=0.1).fit(X, y)
    assert_same_answers(model, np.vstack([NEW, 10 * NEW]))


@pytest.mark.parametrize(
    "options",
    [
        {"hidden_layer_sizes": ()},
        {"activation": ["tanh", "gelu"]},
        {"embedding": "periodic", "input_scales": False},
        {"embedding": "piecewise"},
        {"embedding": [Embedding(n_bins=3, n_outputs=1), None], "n_members": 3},
        {"preprocessor": "standard", "dtype": "float64"},
        {"preprocessor": "minmax"},
        {"preprocessor": None, "target_transformer": None},
        {"solver": "lbfgs"},
        {"solver": "lm"},
    ],
    ids=str,
)
def test_architectures(options):
    assert_same_answers(MLPRegressor(**QUICK | options).fit(X, y), NEW)


def test_edited_weights_are_exported():
    model = classic.MLPRegressor(()).set_params(max_iter=0).fit(X, y)
    model.coefs_, model.intercepts_ = [np.array([[1.0], [2], [0], [0]])], [np.array([0.5])]
    assert_allclose(run(model, [[1, 2, 3, 4]])["prediction"], [5.5])


def test_evolved_models():
    (table, target), new = mixed_table(), mixed_table(100, seed=1)[0]
    for model, goal in [
        (EvolvedClassifier(**QUICK_SEARCH), classes_of(target, ["a", "b", "c"])),
        (EvolvedRegressor(loss=Quantile([0.2, 0.8]), **QUICK_SEARCH), target),
    ]:
        assert_same_answers(model.fit(table, goal), new)


@st.composite
def graphs(draw):
    n_hidden, n_outputs = draw(st.integers(0, 6)), draw(st.integers(1, 2))
    n_nodes = 4 + n_hidden + n_outputs
    possible = [(t, s) for t in range(4, n_nodes) for s in range(min(t, 4 + n_hidden))]
    edges = np.array(sorted(draw(st.sets(st.sampled_from(possible)))), np.int64).reshape(-1, 2)
    activation = draw(st.sampled_from(["tanh", "relu", "logistic"]))
    return GraphNetwork(4, n_hidden, n_nodes - 4, edges[:, 1], edges[:, 0], activation)


@given(graphs())
@settings(max_examples=40)
def test_any_acyclic_network(network):
    targets = np.column_stack([y, -y])[:, : network.n_outputs]
    model = MLPRegressor((), preprocessor=None, target_transformer=None, n_members=1, max_iter=0)
    member = model.fit(X, targets)._predictor.voters[0].member
    weights = np.random.default_rng(0).normal(size=network.n_parameters)
    vars(member).update(member.unpack(network, weights))
    expected = network.forward(np, network.split(weights), NEW).outputs
    assert_allclose(run(model, NEW)["prediction"], expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "loss", ["poisson", "gamma", Quantile(0.9), Quantile([0.9, 0.45, 0.5, 0.1])], ids=str
)
@pytest.mark.parametrize("shape", [(), (1,), (2,)])
def test_links_quantiles_and_shapes(loss, shape):
    targets = np.exp(np.column_stack([y, -y]) / 2)[:, : max(shape, default=1)].reshape(-1, *shape)
    assert_same_answers(MLPRegressor(loss=loss, n_members=2, **QUICK).fit(X, targets), NEW)


@pytest.mark.parametrize(
    "transformer",
    [
        "minmax",
        StandardScaler(),
        StandardScaler(with_mean=False),
        StandardScaler(with_std=False),
        RobustScaler(),
        MinMaxScaler((-2, 3)),
        MaxAbsScaler(),
        FunctionTransformer(np.log, np.exp),
        make_pipeline(FunctionTransformer(np.log1p, np.expm1), StandardScaler()),
    ],
    ids=str,
)
def test_target_transformers(transformer):
    model = MLPRegressor(target_transformer=transformer, loss=Quantile([0.2, 0.8]), **QUICK)
    assert_same_answers(model.fit(X, np.exp(np.column_stack([y, -y]) / 2)), NEW)


@pytest.mark.parametrize("preprocessor", ["tabular", "standard", StandardScaler()], ids=str)
def test_large_offsets_keep_their_digits(preprocessor):
    model = MLPRegressor(preprocessor=preprocessor, **QUICK).fit(X + 1.7e9, y + 1e9)
    assert np.ptp(assert_same_answers(model, NEW + 1.7e9)["prediction"]) > 0.1


def test_wild_values_are_cut():
    wild = X.copy()
    wild[0, 1] = 1e9
    with pytest.warns(UserWarning, match="far outside"):
        model = MLPRegressor(preprocessor=AffineScaler(cut_wild=True), **QUICK).fit(wild, y)
    assert_same_answers(model, np.vstack([wild[:1], 5 * NEW]))
    model.preprocessor_.new_ = 1
    with pytest.raises(ValueError, match=r"AffineScaler.*does not know, \['new_'\]"):
        to_onnx(model)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
@pytest.mark.parametrize("n_columns", [1, 4])
def test_units_beyond_float32(unit, n_columns):
    model = MLPRegressor(**QUICK, calibration=False).fit(
        (X[:, :n_columns] + 5) * unit, (y + 5) * unit
    )
    assert_same_answers(model, (NEW[:, :n_columns] + 5) * unit)


@pytest.mark.parametrize(
    "labels",
    [
        [False, True],
        [-(2**60), 3, 2**60 + 1],
        np.array([1, 2**63 + 1], np.uint64),
        np.array([3, 4], np.int8),
        [1.0, 2.0, 5.0],
        ["", "Ünï", "東京"],
        np.array(["x", "y"], object),
        ["only"],
    ],
    ids=str,
)
def test_labels(labels):
    assert_same_answers(MLPClassifier(**QUICK).fit(X, classes_of(y, labels)), NEW)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["1970-01-02", "1970-01-03"], "M8[D]"),
        np.array([1, 2], "m8[D]"),
        [datetime.date(1970, 1, 2), datetime.date(1970, 1, 3)],
    ],
    ids=str,
)
def test_dates_as_labels_leave_as_seconds(labels):
    model = MLPClassifier(**QUICK).fit(X, classes_of(y, labels))
    expected = np.where(model.predict(NEW) == labels[0], 86400.0, 2 * 86400.0)
    assert len(set(expected)) == 2
    assert_array_equal(run(model, NEW)["label"], expected)


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
def test_multilabel(container):
    assert_same_answers(MLPClassifier(**QUICK).fit(X, container((X[:, :3] > 0) * 1)), NEW)


def test_small_probabilities_keep_their_digits():
    model = classic.MLPClassifier((), max_iter=0).fit(X, classes_of(y))
    model.coefs_[0][:], model.intercepts_[0][:] = 0, 60
    assert_allclose(run(model, NEW[:1])["probabilities"], [[np.exp(-60), 1]], rtol=1e-6)


@pytest.mark.parametrize("preprocessor", ["tabular", "standard", None])
def test_sparse_fit_takes_dense_rows(preprocessor):
    rows = scipy.sparse.csr_array(X * (X > 0) * [1, 100, 0.1, 1])
    model = MLPRegressor(preprocessor=preprocessor, **QUICK).fit(rows, y)
    assert_same_answers(model, rows)
    if preprocessor == "tabular":
        assert_same_answers(model, np.where(NEW > 1, np.nan, NEW))


@pytest.mark.parametrize(
    ("preprocessor", "cell"),
    [(None, np.nan), (None, 1e300), ("standard", np.nan), ("tabular", np.inf)],
)
def test_a_row_that_predict_refuses_gives_nan(preprocessor, cell):
    rows = NEW[:3].copy()
    rows[1, 2] = cell
    options = QUICK | {"preprocessor": preprocessor, "activation": "hard_limit"}
    for model, output in (
        (MLPRegressor(**options), "prediction"),
        (MLPClassifier(**options), "probabilities"),
    ):
        model.fit(X, classes_of(y))
        with pytest.raises(ValueError, match="Column 2"):
            model.predict(rows)
        assert np.isnan(run(model, rows)[output]).reshape(3, -1).all(1).tolist() == [0, 1, 0]


def test_versions_are_pinned_and_only_standard_operators_used():
    table, target = mixed_table()
    exported = to_onnx(MLPRegressor(**QUICK, generated_features=None).fit(table, target))
    assert exported.ir_version == 9
    assert {o.domain: o.version for o in exported.opset_import} == {"": 20, "ai.onnx.ml": 4}
    assert {node.op_type for node in exported.graph.node if node.domain} == {"LabelEncoder"}
    constants = {c.name: c.data_type for c in exported.graph.initializer}
    products = [node for node in exported.graph.node if node.op_type == "MatMul"]
    assert {constants[node.input[1]] for node in products} == {onnx.TensorProto.FLOAT}


def test_a_numeric_frame_is_one_input():
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1] > 0, "c": classes_of(y, [5, 7, 9])})
    model = MLPRegressor(categorical_features=["c"], **QUICK).fit(frame, y)
    declared = [(i.name, i.type, i.shape) for i in open_session(model).get_inputs()]
    assert declared == [("X", "tensor(double)", ["n_samples", 3])]
    assert_same_answers(model, frame)


def test_refusals_name_their_cause():
    with pytest.raises(NotFittedError):
        to_onnx(MLPRegressor())
    with pytest.raises(ValueError, match="Cannot export Ridge"):
        to_onnx(make_pipeline(StandardScaler(), Ridge()).fit(X, y))
    with pytest.raises(ValueError, match="GridSearchCV.*best_estimator_"):
        to_onnx(GridSearchCV(classic.MLPRegressor(**QUICK), {}, cv=2).fit(X, y))
    with pytest.raises(ValueError, match="target_transformer PowerTransformer"):
        to_onnx(MLPRegressor(target_transformer=PowerTransformer(), **QUICK).fit(X, y))


def test_unknown_parts_of_a_network_are_refused(monkeypatch):
    model = classic.MLPRegressor(**QUICK).fit(X, y)
    member = model._predictor.voters[0].member
    network = member.network
    member.network = layered(network.n_inputs, network.widths, ("relu", "new"))
    with pytest.raises(ValueError, match="activation 'new'"):
        to_onnx(model)
    monkeypatch.setattr(Nonlinearity, "blocks", lambda *_: [Block("gate", "slope", 0, (1,))])
    member.network, member.extras = dataclasses.replace(network), {"gate": np.ones(1)}
    with pytest.raises(ValueError, match=r"does not know, \['gate'\]"):
        to_onnx(model)
    monkeypatch.setattr(Nonlinearity, "tag", "gated")
    with pytest.raises(ValueError, match=r"does not know, \['gated'\]"):
        to_onnx(model)


def test_onnx_is_imported_on_first_use():
    code = "import sys, skmlp; sys.exit('onnx' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
