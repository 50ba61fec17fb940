"""Exported Pipelines, and scikit-learn's transformers as the ``preprocessor``."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import decomposition, feature_selection, preprocessing
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.cluster import KMeans
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler

from deploy.runtime import assert_same_answers, open_session, run, to_onnx
from deploy.tables import QUICK, classes_of, mixed_table, numeric_table
from skmlp import MLPClassifier, MLPRegressor, classic
from skmlp.preprocessing import AffineScaler, TabularPreprocessor

skl2onnx = pytest.importorskip("skl2onnx")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]

X, y = numeric_table()
NEW = 2 * numeric_table(50, seed=1)[0]
TABLE, TARGET = mixed_table()
NEW_TABLE = mixed_table(100, seed=1)[0]


def network():
    return classic.MLPRegressor(**QUICK)


@pytest.mark.parametrize(
    "step",
    [
        StandardScaler(),
        preprocessing.MinMaxScaler(clip=True),
        preprocessing.Normalizer(),
        preprocessing.Binarizer(threshold=0.3),
        preprocessing.PolynomialFeatures(),
        preprocessing.PowerTransformer(),
        preprocessing.KBinsDiscretizer(3, strategy="uniform", encode="onehot-dense"),
        decomposition.PCA(2, whiten=True),
        decomposition.TruncatedSVD(2, random_state=0),
        feature_selection.SelectKBest(feature_selection.f_regression, k=2),
        make_pipeline(FunctionTransformer(np.abs), FunctionTransformer(np.log1p)),
        FeatureUnion(
            [("a", decomposition.PCA(1)), ("b", "passthrough"), ("c", "drop")],
            transformer_weights={"a": 3},
        ),
        FrozenEstimator(StandardScaler().fit(NEW)),
        KMeans(3, n_init=1, random_state=0),
        AffineScaler(),
        "passthrough",
    ],
    ids=lambda step: type(step).__name__,
)
def test_numeric_steps(step):
    model = Pipeline([("step", step), ("network", network())]).fit(X, y)
    assert [i.name for i in open_session(model).get_inputs()] == ["X"]
    assert_same_answers(model, NEW)


def test_transformers_before_and_inside_the_estimator():
    inner = MLPClassifier(preprocessor=decomposition.PCA(2), **QUICK)
    model = make_pipeline(StandardScaler(), make_pipeline(decomposition.PCA(3), inner))
    assert_same_answers(model.fit(X, classes_of(y, ["a", "b", "c"])), NEW)


@pytest.mark.parametrize("marker", [np.nan, -1.0])
@pytest.mark.parametrize("keep_empty", [False, True])
@pytest.mark.filterwarnings("ignore:Skipping features")
def test_imputing_keeps_float64_digits(marker, keep_empty):
    def with_gaps(rows):
        return np.where((rows > 1) | [False, True, False, False], marker, rows + 1.7e9)

    imputer = SimpleImputer(
        missing_values=marker, add_indicator=True, keep_empty_features=keep_empty
    )
    model = make_pipeline(imputer, StandardScaler(), network()).fit(with_gaps(X), y)
    assert_same_answers(model, with_gaps(NEW))


@pytest.mark.parametrize(
    "encoder",
    [
        OneHotEncoder(handle_unknown="ignore"),
        OneHotEncoder(handle_unknown="ignore", drop="first", sparse_output=False),
        OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=3),
        OrdinalEncoder(
            handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2
        ),
        preprocessing.TargetEncoder(target_type="continuous"),
        make_pipeline(
            SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
        ),
        OneHotEncoder(handle_unknown="ignore", drop="if_binary", min_frequency=20),
        TabularPreprocessor(),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore:Found unknown categories")
def test_column_transformer(encoder):
    chosen = ["city", "side", "shop", "count", "paid", "grade"]
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    columns = make_column_transformer((numbers, ["size", "stamp"]), (encoder, chosen))
    used = ["size", "stamp", *chosen]
    assert_same_answers(make_pipeline(columns, network()).fit(TABLE[used], TARGET), NEW_TABLE[used])


def test_a_level_that_the_encoder_refuses_gives_nan():
    rows, new = classes_of(y, [1.0, 2.0, 3.0])[:, None], [[2.0], [2.5], [np.nan]]
    model = make_pipeline(OneHotEncoder(), network()).fit(rows, y)
    assert_allclose(run(model, new)["prediction"], [*model.predict(new[:1]), np.nan, np.nan], 1e-5)


def test_a_gap_that_a_step_refuses_gives_nan():
    model = make_pipeline(preprocessing.Binarizer(), network()).fit(X, y)
    predicted = run(model, [[1, 2, 3, 4], [1, np.nan, 3, 4]])["prediction"]
    assert np.isnan(predicted).tolist() == [False, True]


def test_a_converter_of_ones_own():
    def output_shape(operator):
        operator.outputs[0].type = operator.inputs[0].type

    def converter(scope, operator, container):
        container.add_node("Add", 2 * operator.input_full_names, operator.output_full_names)

    class Registered(Doubler):
        pass

    skl2onnx.update_registered_converter(Registered, "Registered", output_shape, converter)
    assert_same_answers(make_pipeline(Registered(), network()).fit(X, y), NEW)


def test_target_encoder_of_several_classes():
    model = make_pipeline(preprocessing.TargetEncoder(), classic.MLPClassifier(**QUICK))
    model.fit(TABLE[["city", "shop"]], classes_of(TARGET, ["a", "b", "c"]))
    assert_same_answers(model, NEW_TABLE[["city", "shop"]])


@pytest.mark.parametrize(
    "chosen",
    [
        ["d", "a"],
        [-1, 0],
        slice(1, 3),
        slice("b", "c"),
        [True, False, True, False],
        [],
        make_column_selector("[ac]"),
    ],
    ids=lambda chosen: type(chosen).__name__,
)
def test_ways_to_choose_columns(chosen):
    frame = pd.DataFrame(5 * X + 1, columns=list("abcd"))
    columns = ColumnTransformer([("scale", StandardScaler(), chosen)], remainder="passthrough")
    assert_same_answers(make_pipeline(columns, network()).fit(frame, y), frame)


def test_raw_columns_pass_through_to_the_automatic_preprocessor():
    columns = ColumnTransformer(
        [("log", FunctionTransformer(np.log1p), ["count"])], remainder="passthrough"
    )
    model = make_pipeline(columns.set_output(transform="pandas"), MLPRegressor(**QUICK))
    assert_same_answers(model.fit(TABLE, TARGET), NEW_TABLE)


class Doubler(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.n_features_in_ = X.shape[1]
        return self

    def transform(self, X):
        return 2 * X


@pytest.mark.parametrize(
    ("step", "name"),
    [
        (Doubler(), "Doubler"),
        (LinearDiscriminantAnalysis(), "LinearDiscriminantAnalysis"),
        (FunctionTransformer(np.arctan), r"FunctionTransformer\(arctan\)"),
        (preprocessing.SplineTransformer(), "SplineTransformer"),
    ],
)
def test_a_step_without_an_onnx_form_is_named(step, name):
    model = make_pipeline(step, network()).fit(X, classes_of(y))
    with pytest.raises(ValueError, match=f"Cannot export {name}"):
        to_onnx(model)


def test_text_vectorizers_are_refused():
    columns = make_column_transformer((TfidfVectorizer(), "shop"))
    for step, rows in (TfidfVectorizer(), TABLE["shop"]), (columns, TABLE):
        with pytest.raises(ValueError, match="Cannot export TfidfVectorizer"):
            to_onnx(make_pipeline(step, network()).fit(rows, TARGET))
