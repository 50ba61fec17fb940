"""Cases that would otherwise give a plausible but wrong model, or fail for no good reason."""

import itertools

import numpy as np
import pandas as pd
import pytest
from samples import QUICK, problem
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import make_scorer
from sklearn.preprocessing import FunctionTransformer

from skmlp import MLPClassifier, MLPRegressor
from skmlp._training.plan import TrainingJob
from skmlp.callbacks import TargetScore

X, y = problem("regression", n_rows=200)
labels = np.digitize(y, [-0.3, 0.3])


def test_a_tight_time_limit_trains_few_members_rather_than_none(monkeypatch):
    ticks = itertools.count()  # Every look at the clock takes a second, set-up's included.
    monkeypatch.setattr("time.time", lambda: 0.0)
    monkeypatch.setattr(TrainingJob, "now", lambda _: float(next(ticks)))
    model = MLPRegressor(**QUICK, n_members=10, max_time=30, n_threads=1).fit(X, y)
    assert model.n_iter_ > 0
    assert model.stop_reason_ == "max_time"


def test_no_time_at_all_warns():
    with pytest.warns(ConvergenceWarning, match="before the first update"):
        MLPRegressor(**QUICK, max_time=1e-9).fit(X, y)


def test_a_stream_keeps_the_columns_that_are_constant_in_its_first_batch():
    table = pd.DataFrame({"x": X[:, 0], "flag": 0})
    model = MLPRegressor(preset="classic", preprocessor="tabular").partial_fit(table[:1], y[:1])
    assert model.feature_kinds_.tolist() == ["number", "number"]


@pytest.mark.filterwarnings("error")
def test_the_log_loss_scorer_takes_a_class_that_no_fold_holds():
    rare = np.append(labels[1:], 7)
    named, own = (
        MLPClassifier(**QUICK, n_members=2, scoring=scoring).fit(X, rare).validation_scores_
        for scoring in ("neg_log_loss", "loss")
    )
    assert named == pytest.approx(own, rel=1e-5)


@pytest.mark.parametrize(
    "scoring",
    [
        "neg_max_error",
        make_scorer(lambda a, b: -np.abs(a - b).max()),
        lambda m, X, y: m.score(X, y),
    ],
)
def test_a_scorer_that_takes_no_weights_warns(scoring):
    with pytest.warns(UserWarning, match="validation is not weighted"):
        model = MLPRegressor(**QUICK, n_members=1, scoring=scoring).fit(X, y, 1 + labels)
    assert np.isfinite(model.best_validation_score_)


@pytest.mark.parametrize(
    ("params", "arguments", "message"),
    [
        ({"scoring": lambda *_: np.nan}, {}, "No validation score was finite"),
        ({"target_transformer": FunctionTransformer(np.cbrt)}, {}, "does not undo"),
        ({"validation_split": "last"}, {"groups": labels}, "groups has no effect"),
        ({"callbacks": [TargetScore(0.9)]}, {}, "out of reach"),
    ],
)
def test_fit_warns(params, arguments, message):
    with pytest.warns(UserWarning, match=message):
        MLPRegressor(**QUICK, n_members=1, **params).fit(X, y, **arguments)


@pytest.mark.parametrize("params", [{"n_init": 2}, {"weight_averaging": 0.5}, {"refit": True}])
def test_partial_fit_warns_of_what_it_ignores(params):
    with pytest.warns(UserWarning, match=f"{next(iter(params))}=.*no effect"):
        MLPRegressor(**params).partial_fit(X, y)


def test_targets_that_are_not_what_they_seem_are_refused():
    zoned = pd.Series(pd.date_range("2020", periods=200, tz="UTC"))
    for target in (zoned, zoned.to_frame().assign(y=y)):
        with pytest.raises(ValueError, match="dates"):
            MLPRegressor().fit(X, target)
    for kind in (MLPRegressor, MLPClassifier):
        with pytest.raises(ValueError, match="missing"):
            kind().fit(X, np.ma.masked_equal(labels, 1))


def test_r2_of_huge_targets():
    model = MLPRegressor(**QUICK, n_members=1, scoring="r2")
    expected = model.fit(X, y).validation_scores_
    assert model.fit(X, 1e200 * y).validation_scores_ == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("stray", "message"),
    [
        ("café au lait ", "differ only in.*'café au lait '"),
        ("Café Au Lait", "differ only in.*'Café Au Lait'"),
        ("café\u00a0 au lait", "differ only in"),
        ("cafe\u0301 au lait", "differ only in"),
        ("", r"blank labels \[''\]"),
        ("\t", "blank labels"),
        ("nan", "blank labels"),
    ],
)
@pytest.mark.parametrize("form", [list, np.array, pd.Categorical])
def test_labels_that_look_like_slips_are_named(stray, message, form):
    given = form([stray, *np.where(y[1:] > 0, "café au lait", "tea").tolist()])
    with pytest.warns(UserWarning, match=message):
        model = MLPClassifier(**QUICK, n_members=1).fit(X, given)
    assert len(model.classes_) == 3
    with pytest.warns(UserWarning, match=message):
        MLPClassifier(**QUICK).partial_fit(X, given, classes=model.classes_)


@pytest.mark.parametrize("given", [np.arange(200), np.arange(200.0), [f"#{n}" for n in range(200)]])
def test_a_class_for_each_row_is_named(given):
    with pytest.warns(UserWarning, match="200 classes in 200 rows"):
        MLPClassifier(**QUICK, n_members=1).fit(X, given)


@pytest.mark.filterwarnings("error")
def test_ordinary_labels_and_a_streams_small_batch_pass_in_silence():
    MLPClassifier(**QUICK, n_members=1).fit(X, np.array(["none", "no", "n o"])[labels])
    MLPClassifier(**QUICK).partial_fit(X[:40], np.arange(40), classes=np.arange(100))
