"""NaN in a target of several columns leaves that cell out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import QUICK, outputs_of, problem, raw_table
from sklearn.metrics import accuracy_score, r2_score
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skmlp import EvolvedRegressor, MLPClassifier, MLPRegressor, Trainer, classic
from skmlp.losses import Loss, Quantile, Tweedie

pytestmark = pytest.mark.filterwarnings("ignore:Maximum iterations")
X, VALUES = problem("multioutput")
LABELS, POSITIVE = 1.0 * (VALUES > 0), np.exp(VALUES / 2)
MISSING = np.random.default_rng(1).random(VALUES.shape) < [0.0, 0.3, 0.6]
MISSING[5] = True
WEIGHTS = np.linspace(0.5, 2, len(X))


def holed(y):
    return np.where(MISSING, np.nan, y)


class Cubic(Loss):
    def loss(self, y, raw):
        return np.abs(raw - y) ** 3 / 3

    def gradient(self, y, raw):
        return np.abs(raw - y) * (raw - y)


@pytest.mark.parametrize(
    "loss",
    [
        *["squared_error", "absolute_error", "huber", "poisson", "gamma", "logistic"],
        *[Tweedie(1.5), Quantile([0.2, 0.7]), Cubic()],
    ],
    ids=str,
)
def test_each_target_learns_as_from_its_known_rows_alone(loss, engine):
    """Without a hidden layer the targets share no weight, so each is a model of its own."""

    def derivatives(rows, y, weights):
        kind, own = classic.MLPRegressor, {"loss": loss}
        kind, own = (classic.MLPClassifier, {}) if loss == "logistic" else (kind, own)
        model = kind((), alpha=0, batch_size="full", engine=engine, **own)
        trainer = Trainer(model, rows, y, sample_weight=weights)
        trainer.weights = np.full_like(trainer.weights, 0.1)
        found = [trainer.gradient()]
        if loss in ("squared_error", "huber", "poisson", "gamma", "logistic"):
            found.append(np.diag(trainer.gauss_newton()[0]))
        return weights.sum() * np.reshape(found, (len(found), X.shape[1] + 1, -1))

    y = LABELS if loss == "logistic" else POSITIVE
    alone = [
        derivatives(X[known], y[known, k], WEIGHTS[known]) for k, known in enumerate(~MISSING.T)
    ]
    assert_allclose(derivatives(X, holed(y), WEIGHTS), np.concatenate(alone, axis=2), rtol=1e-9)


@pytest.mark.parametrize(
    ("model", "task"),
    [
        (MLPRegressor(n_members=2, max_iter=60), "multioutput"),
        (MLPRegressor((4,), solver="lm", max_iter=10), "multioutput"),
        (
            MLPRegressor(n_members=1, scoring="r2", target_transformer=StandardScaler()),
            "multioutput",
        ),
        (MLPClassifier(n_members=2, class_weight="balanced", scoring=None), "multilabel"),
        (EvolvedRegressor(max_iter=3), "multioutput"),
    ],
    ids=["default", "lm", "transformer", "multilabel", "evolved"],
)
def test_a_fit_predicts_the_missing_cells(model, task):
    rows, y = problem(task, n_rows=360)
    missing = np.tile(MISSING, (4, 1))
    model.set_params(random_state=0).fit(rows, np.where(missing, np.nan, y))
    assert r2_score(y[missing], outputs_of(model, rows)[missing]) > (
        0.5 if y.dtype == int else 0.85
    )


def test_scaling_and_target_statistics_use_the_known_cells():
    table, amount = raw_table(600)
    shop = np.arange(600) % 30
    table["shop"] = [f"shop {i}" for i in shop]
    y = np.c_[amount, 1e3 + 100.0 * (shop % 3)]
    y[:400, 1], y[400, 1] = np.nan, 99999
    with pytest.warns(UserWarning, match="y holds 99999"):
        model = MLPRegressor(n_members=1, max_iter=30, random_state=0).fit(table, y)
    assert model.target_transformer_.offset_[1] == pytest.approx(y[401:, 1].mean())
    assert r2_score(1e3 + 100.0 * (shop[:400] % 3), model.predict(table[:400])[:, 1]) > 0.7


def test_calibration_counts_only_the_known_cells():
    settings = QUICK | {"n_members": 1, "early_stopping": False}
    predicted = MLPRegressor(loss="poisson", **settings).fit(X, holed(POSITIVE)).predict(X)
    assert_allclose(np.nansum(holed(predicted), 0), np.nansum(holed(POSITIVE), 0), rtol=1e-4)
    predicted = MLPRegressor(loss=Quantile(0.3), **settings).fit(X, holed(VALUES)).predict(X)
    assert_allclose(np.nanmean(holed(predicted > VALUES), 0), 0.3, atol=0.04)


def test_scores_are_scikit_learns_on_the_known_cells():
    model = MLPRegressor(**QUICK, n_members=1).fit(X, VALUES)
    each = [
        r2_score(VALUES[known, k], model.predict(X)[known, k], sample_weight=WEIGHTS[known])
        for k, known in enumerate(~MISSING.T)
    ]
    assert model.score(X, holed(VALUES), WEIGHTS) == pytest.approx(np.mean(each))
    assert model.score(X, holed(VALUES) * [1, np.nan, 1], WEIGHTS) == pytest.approx(
        np.mean(each[::2])
    )
    with pytest.raises(ValueError, match="y has shape"):
        model.score(X[:1], holed(VALUES))

    model = MLPClassifier(**QUICK, n_members=1).fit(X, LABELS)
    predicted, rows = model.predict(X), ~MISSING.all(axis=1)
    truth = np.where(MISSING, predicted, LABELS)
    expected = accuracy_score(truth[rows], predicted[rows], sample_weight=WEIGHTS[rows])
    assert model.score(X, holed(LABELS), WEIGHTS) == pytest.approx(expected)


@pytest.mark.parametrize("kind", [MLPRegressor, MLPClassifier])
def test_every_way_to_write_a_missing_cell(kind):
    model = kind(**QUICK, n_members=1)
    expected = outputs_of(model.fit(X, holed(LABELS)), X)
    for y in (
        np.ma.array(LABELS.astype(int), mask=MISSING),
        np.where(MISSING, None, LABELS).tolist(),
        pd.DataFrame(holed(LABELS)).astype("Int64"),
        pd.DataFrame(holed(LABELS)).astype("boolean"),
    ):
        assert_array_equal(outputs_of(model.fit(X, y), X), expected)


def test_a_later_batch_may_lack_a_target():
    model = MLPRegressor(**QUICK).partial_fit(X, holed(VALUES))
    before = r2_score(VALUES, model.predict(X), multioutput="raw_values")
    for _ in range(20):
        model.partial_fit(X, VALUES * [1, np.nan, 1])
    gains = r2_score(VALUES, model.predict(X), multioutput="raw_values") - before
    assert min(gains[0], gains[2]) > max(0.1, gains[1])


class ByRow(Cubic):
    def loss(self, y, raw):
        return super().loss(y, raw).sum(axis=1)


@pytest.mark.parametrize(
    ("params", "y", "message"),
    [
        ({}, holed(VALUES)[:, 2:], "contains NaN"),
        ({}, pd.DataFrame({"a": X[:, 0], "b": np.nan}), "column 'b'.* only NaN"),
        ({}, np.where(MISSING, np.inf, VALUES), "infinity"),
        ({"loss": "gamma"}, holed(VALUES), "needs positive targets, but y has the value -"),
        ({"scoring": "neg_mean_absolute_error"}, holed(VALUES), "scoring=.* cannot take"),
        ({"loss": ByRow()}, holed(VALUES), "a loss for each value"),
        (
            {"target_transformer": FunctionTransformer(np.fliplr, np.fliplr, check_inverse=False)},
            holed(VALUES),
            "must leave NaN",
        ),
    ],
)
def test_what_is_refused(params, y, message):
    with pytest.raises(ValueError, match=message):
        MLPRegressor(**QUICK, **params).fit(X, y)
