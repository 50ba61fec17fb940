"""One adapter per peer. Each takes the raw table, with the peer's own defaults."""

from typing import Any

import numpy as np
import pandas as pd
from protocol import ModelFactory, Table
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
)


def text_columns(X: pd.DataFrame) -> list[str]:
    return list(X.select_dtypes(exclude=["number", "bool"]).columns)


def as_numbers(table: Table) -> Any:
    """Mean imputation, scaling and one-hot encoding."""
    return make_column_transformer(
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            text_columns(table.X),
        ),
        remainder=make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()),
    )


def linear(table: Table, seed: int) -> Any:
    """A ridge or logistic regression, whose penalty is chosen by cross-validation."""
    if table.is_regression:
        return make_pipeline(as_numbers(table), RidgeCV(np.logspace(-3, 4, 15)))
    logistic = LogisticRegressionCV(cv=3, scoring="neg_log_loss", max_iter=300)
    return make_pipeline(as_numbers(table), logistic)


def forest(table: Table, seed: int) -> Any:
    """A random forest of 200 trees, with two rows in a leaf."""
    trees = RandomForestRegressor if table.is_regression else RandomForestClassifier
    return make_pipeline(as_numbers(table), trees(200, min_samples_leaf=2, random_state=seed))


def sklearn_mlp(table: Table, seed: int) -> Any:
    """scikit-learn's default MLP."""
    encode = as_numbers(table)
    if table.is_regression:
        regressor = TransformedTargetRegressor(
            MLPRegressor(random_state=seed), transformer=StandardScaler()
        )
        return make_pipeline(encode, regressor)
    return make_pipeline(encode, MLPClassifier(random_state=seed))


def hgb(table: Table, seed: int) -> Any:
    """Histogram gradient boosting with early stopping and native categories."""
    text = text_columns(table.X)
    # It refuses a column of more than 255 levels.
    codes = OrdinalEncoder(
        handle_unknown="use_encoded_value",
        unknown_value=float("nan"),
        max_categories=255,
    )
    booster = (
        HistGradientBoostingRegressor if table.is_regression else HistGradientBoostingClassifier
    )
    return make_pipeline(
        make_column_transformer((codes, text), remainder="passthrough"),
        booster(
            early_stopping=True,
            max_iter=1000,
            categorical_features=list(range(len(text))) or None,
            random_state=seed,
        ),
    )


def catboost(table: Table, seed: int) -> Any:
    """CatBoost with native categories."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    text = text_columns(table.X)
    # Its target statistics take over 15 minutes with many classes and categories.
    many_classes = not table.is_regression and table.y.nunique() > 10
    booster = CatBoostRegressor if table.is_regression else CatBoostClassifier
    return make_pipeline(
        FunctionTransformer(lambda X: X.fillna(dict.fromkeys(text, "missing"))),
        booster(
            cat_features=text,
            one_hot_max_size=16 if many_classes else None,
            random_seed=seed,
            thread_count=1,
            verbose=False,
            allow_writing_files=False,
        ),
    )


PEERS: dict[str, ModelFactory] = {
    "sklearn_mlp": sklearn_mlp,
    "hgb": hgb,
    "catboost": catboost,
    "forest": forest,
    "linear": linear,
}
