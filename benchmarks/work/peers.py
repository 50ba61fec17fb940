"""Three ways in which people model such tables today. Each takes the raw training rows."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    QuantileTransformer,
    SplineTransformer,
)


def plain(X: pd.DataFrame) -> pd.DataFrame:
    """Dates as numbers and their parts, and missing text as a word."""
    X = X.fillna(dict.fromkeys(X.select_dtypes(exclude=["number", "datetime"]), "missing"))
    for name in X.select_dtypes("datetime"):
        dates = X[name].dt
        parts = {"weekday": dates.weekday, "day": dates.dayofyear, "hour": dates.hour}
        X = X.assign(**{f"{name} {part}": values for part, values in parts.items()})
        X[name] = (X[name] - pd.Timestamp(0)).dt.total_seconds()
    return X


def prose_and_categories(X: pd.DataFrame) -> tuple[list[str], list[str]]:
    text = list(X.select_dtypes(exclude=["number", "datetime"]))
    prose = [name for name in text if X[name].str.count(" ").mean() >= 2]
    return prose, [name for name in text if name not in prose]


def words() -> TfidfVectorizer:
    return TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)


def catboost(X: pd.DataFrame, is_regression: bool) -> Any:
    """Its defaults with native categories, and prose as 64 components of TF-IDF."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    prose, categories = prose_and_categories(X)
    columns = [*((make_pipeline(words(), TruncatedSVD(64, random_state=0)), c) for c in prose)]
    encode = make_column_transformer(
        ("passthrough", categories), *columns, remainder="passthrough", sparse_threshold=0
    )
    booster = (CatBoostRegressor if is_regression else CatBoostClassifier)(
        cat_features=list(range(len(categories))),
        thread_count=1,
        verbose=False,
        allow_writing_files=False,
    )
    return make_pipeline(FunctionTransformer(plain), encode, booster)


def skrub(X: pd.DataFrame, is_regression: bool) -> Any:
    """Its pipeline in front of histogram gradient boosting with early stopping."""
    from skrub import tabular_pipeline

    kind = HistGradientBoostingRegressor if is_regression else HistGradientBoostingClassifier
    return tabular_pipeline(kind(early_stopping=True, max_iter=1000, random_state=0))


def linear(X: pd.DataFrame, is_regression: bool) -> Any:
    """TF-IDF, one-hot levels and splines of ranks, with a penalty chosen on three folds."""
    prose, categories = prose_and_categories(X)
    splines = make_pipeline(
        SimpleImputer(add_indicator=True), QuantileTransformer(random_state=0), SplineTransformer()
    )
    encode = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), categories),
        *((words(), name) for name in prose),
        remainder=splines,
    )
    grid = np.logspace(-1, 2, 7)
    if is_regression:
        search = GridSearchCV(Ridge(), {"alpha": grid}, cv=3)
    else:
        model = LogisticRegression(max_iter=1000)
        search = GridSearchCV(model, {"C": grid}, cv=3, scoring="neg_log_loss")
    return make_pipeline(FunctionTransformer(plain), encode, search)


PEERS = {"catboost": catboost, "skrub": skrub, "linear": linear}
