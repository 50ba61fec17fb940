"""The transformers as scikit-learn estimators."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.utils import estimator_checks

from skmlp.preprocessing import AffineScaler, TabularPreprocessor


@estimator_checks.parametrize_with_checks(
    [
        TabularPreprocessor(),
        TabularPreprocessor(scaling="standard", clip=None),
        AffineScaler(),
        AffineScaler("minmax"),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("transformer", [TabularPreprocessor(), AffineScaler()], ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_output_transform_pandas",
    ],
)
def test_checks_of_names_and_output(transformer, check):
    getattr(estimator_checks, check)(type(transformer).__name__, transformer)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_names_are_checked(frame):
    fitted = TabularPreprocessor().fit(frame({"a": [1, 2], "b": [3, 5]}))
    with pytest.raises(ValueError, match="same order"):
        fitted.transform(frame({"b": [1], "a": [2]}))
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        fitted.transform([[1, 2]])
    assert not hasattr(fitted.fit(np.eye(2)), "feature_names_in_")
    with pytest.warns(UserWarning, match="X has feature names"):
        fitted.transform(frame({"a": [1], "b": [2]}))


def test_output_names_are_distinct():
    X = pl.DataFrame({"a": ["x", "y", "z"], "a_x": [1, 2, 3]})
    output = TabularPreprocessor().set_output(transform="polars").fit_transform(X)
    assert output.columns == ["a_x", "a_x_", "a_y", "a_z"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("scaling", "minmax"),
        ("clip", 0),
        ("clip", float("nan")),
        ("max_categories", 0),
        ("target_type", "binary"),
        ("target_encoding", "no"),
        ("dtype", "int8"),
        ("categorical_features", "a"),
        ("categorical_features", ["c"]),
        ("categorical_features", [2]),
        ("categorical_features", [True]),
    ],
)
def test_bad_parameters_are_named(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        TabularPreprocessor(**{name: value}).fit(pd.DataFrame({"a": [1, 2], "b": [3, 4]}))
