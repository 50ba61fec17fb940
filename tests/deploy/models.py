"""A fitted model of every kind, with the rows that it was fitted on."""

import datetime
import warnings
from functools import cache

import numpy as np
import pandas as pd
import scipy.sparse
from numpy.testing import assert_array_equal
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler

from deploy.tables import QUICK, QUICK_SEARCH, classes_of, mixed_table, numeric_table
from skmlp import EvolvedClassifier, EvolvedRegressor, MLPClassifier, MLPRegressor, classic
from skmlp.losses import Huber, Quantile
from skmlp.optimizers import Adam
from skmlp.preprocessing import Embedding
from skmlp.regularizers import Dropout, NormConstraint, Penalty
from skmlp.schedules import Step

X, y = numeric_table()
TABLE, TARGET = mixed_table(200)
TWO = QUICK | {"n_members": 2}
DAYS = np.array(["1969-07-20", "2024-02-29"], "M8[D]")
OPTIONS = {
    "solver": Adam(amsgrad=True),
    "learning_rate": Step(2),
    "loss": Huber(0.5),
    "dropout": [Dropout(0.1, kind="gaussian"), 0.2],
    "penalty": Penalty(l1=1e-3),
    "norm_constraint": NormConstraint(max_norm=2.0),
    "embedding": Embedding(n_bins=3),
    "validation_split": KFold(3),
    "scoring": "neg_mean_absolute_error",
    "dtype": np.float64,
    "random_state": np.random.RandomState(0),
}

CASES = {
    "mixed classifier": (MLPClassifier(**TWO), TABLE, classes_of(TARGET, ["a", "b", "c"])),
    "mixed regressor": (MLPRegressor(**TWO), TABLE, TARGET),
    "classic classifier": (classic.MLPClassifier(**QUICK), X, classes_of(y)),
    "classic regressor": (classic.MLPRegressor(**QUICK), X.astype("f4"), y),
    "evolved classifier": (
        EvolvedClassifier(class_weight={0: 2}, **QUICK_SEARCH),
        TABLE,
        classes_of(TARGET, [0, 1, 2]),
    ),
    "evolved regressor": (EvolvedRegressor(loss=Quantile([0.1, 0.5]), **QUICK_SEARCH), X, y),
    "options": (MLPRegressor(**TWO | OPTIONS), X, y),
    "quantiles": (MLPRegressor(loss=Quantile([0.1, 0.5]), **TWO), X, np.column_stack([y, -y])),
    "absolute error": (MLPRegressor(loss="absolute_error", preprocessor="minmax", **TWO), X, y),
    "poisson": (MLPRegressor(loss="poisson", solver="lbfgs", **TWO), X, np.exp(y)),
    "lm": (MLPRegressor(solver="lm", **QUICK), X, y),
    "their scalers": (
        MLPRegressor(preprocessor=StandardScaler(), target_transformer=StandardScaler(), **TWO),
        *(X, y),
    ),
    "integer weights": (MLPClassifier(class_weight={0: 1, 1: 3.0}, **TWO), X, classes_of(y)),
    "boolean weights": (MLPClassifier(class_weight={True: 2}, **TWO), X, y > 0),
    "text weights": (
        MLPClassifier(class_weight={"__skmlp__": 2}, **TWO),
        *(X, pd.Series(classes_of(y, ["__skmlp__", "b"]))),
    ),
    "date labels": (MLPClassifier(class_weight={DAYS[0]: 2}, **TWO), X, classes_of(y, DAYS)),
    "date objects": (
        MLPClassifier(class_weight={datetime.date(1969, 7, 20): 2}, **TWO),
        *(X, classes_of(y, DAYS.astype(object))),
    ),
    "zoned labels": (
        MLPClassifier(**TWO),
        *(X, pd.Series(classes_of(y, DAYS)).dt.tz_localize("Europe/Oslo")),
    ),
    "sparse multilabel": (
        MLPClassifier(class_weight=[{0: 1, 1: 2}] * 4, **TWO),
        *(scipy.sparse.csr_array(X * (X > 0)), scipy.sparse.csr_array((X > 0) * 1)),
    ),
}


@cache
def fitted(name):
    """The model, its X and its y. Tests share the model, so they must not change it."""
    model, X, y = CASES[name]
    with warnings.catch_warnings(action="ignore"):
        return model.fit(X, y), X, y


def train_on(model, X, y):
    if hasattr(model, "partial_fit"):
        return model.partial_fit(X, y)
    return model.set_params(warm_start=True).fit(X, y)


def answers(model, X):
    """What each of the model's methods says, as dense arrays."""
    methods = [m for m in ("predict", "predict_proba", "predict_quantiles") if hasattr(model, m)]
    results = {method: getattr(model, method)(X) for method in methods}
    return {m: r.toarray() if scipy.sparse.issparse(r) else r for m, r in results.items()}


def assert_identical(first, second, X):
    ours, theirs = answers(first, X), answers(second, X)
    assert ours.keys() == theirs.keys()
    for method, values in ours.items():
        assert_array_equal(values, theirs[method], strict=True)
