import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from samples import QUICK, problem, raw_table, weights_of
from sklearn.base import clone
from sklearn.metrics import get_scorer, log_loss
from sklearn.model_selection import GroupKFold, PredefinedSplit, TimeSeriesSplit
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from skmlp import MLPClassifier, MLPRegressor, classic
from skmlp._data.folds import automatic_folds
from skmlp.preprocessing import TabularPreprocessor

pytestmark = pytest.mark.filterwarnings("ignore:Maximum iterations")
X, y = problem("multiclass", n_rows=120)
X_val, y_val = problem("multiclass", n_rows=50, seed=1)


def held_out(labels=y, fit_params=None, **params):
    """The rows that each member's scorer is shown."""
    seen = []

    def scorer(model, rows, _, sample_weight=None):
        seen.append(rows["row"].tolist())
        return 0.0

    table = pd.DataFrame({"row": np.arange(len(labels)), "x": X[: len(labels), 0]})
    model = MLPClassifier(**{**QUICK, "max_iter": 1}, scoring=scorer, n_threads=1, **params)
    model.fit(table, labels, **fit_params or {})
    return seen


def test_members_hold_out_one_stratified_fold_each():
    folds = held_out(n_members=4)
    assert sorted(row for fold in folds for row in fold) == list(range(120))
    assert np.ptp([np.bincount(y[fold]) for fold in folds], axis=0).max() <= 1


def test_a_single_member_holds_out_the_fraction_or_the_last_rows():
    assert len(held_out(n_members=1, validation_fraction=0.25)[0]) == 30
    assert held_out(n_members=2, validation_split="last") == [list(range(108, 120))] * 2


def test_members_take_the_last_splits_and_cycle():
    splits = [test.tolist() for _, test in TimeSeriesSplit(3).split(X)]
    assert held_out(n_members=2, validation_split=TimeSeriesSplit(3)) == splits[1:]
    assert held_out(n_members=4, validation_split=TimeSeriesSplit(3)) == [*splits, splits[0]]


@pytest.mark.parametrize("split", [None, GroupKFold(3)])
def test_groups_stay_together(split):
    groups = np.array([f"g{i % 11}" for i in range(120)])
    for fold in held_out(fit_params={"groups": groups}, n_members=3, validation_split=split):
        assert not set(groups[fold]) & set(np.delete(groups, fold))


@pytest.mark.parametrize("preprocessor", ["tabular", None])
def test_a_users_split_counts_the_rows_as_given_even_if_some_are_dropped(preprocessor):
    split = PredefinedSplit(np.where(np.arange(120) < 20, 0, -1))
    weights = {"sample_weight": np.arange(120) % 2}
    params = {"n_members": 1, "preprocessor": preprocessor}
    seen = held_out(fit_params=weights, validation_split=split, class_weight={0: 0}, **params)
    assert seen == [[row for row in range(1, 20, 2) if y[row]]]


@given(
    st.lists(st.tuples(st.integers(0, 4), st.integers(0, 9)), min_size=2, max_size=60),
    st.integers(1, 5),
    st.booleans(),
)
def test_automatic_folds_leave_every_class_in_training(pairs, n_members, grouped):
    classes, groups = np.array(pairs).T
    rows, rng = np.arange(len(pairs)), np.random.default_rng(0)
    for training, validation in automatic_folds(
        rows, classes, groups if grouped else None, n_members, 0.3, rng
    ):
        assert sorted([*training, *validation]) == list(rows)
        assert set(classes[training]) == set(classes)
        assert not (grouped and set(groups[training]) & set(groups[validation]))


@pytest.mark.filterwarnings("error", "ignore:y has 40 classes in 40 rows")
@pytest.mark.parametrize("case", ["one row", "all classes rare", "one group"])
def test_the_defaults_do_without_validation_where_there_can_be_none(case):
    rows, labels, groups = X[:40], y[:40], None
    if case == "one row":
        rows, labels = X[:1], y[:1]
    elif case == "one group":
        groups = np.zeros(40)
    else:
        labels = np.arange(40)
    model = MLPClassifier(**QUICK).fit(rows, labels, groups=groups)
    assert model.resolved_params_["early_stopping"] is False
    with pytest.raises(ValueError, match="validation set is too small"):
        model.set_params(early_stopping=True).fit(rows, labels, groups=groups)


@pytest.mark.parametrize("scoring", ["accuracy", "f1_macro", get_scorer("neg_log_loss"), None])
def test_the_best_score_is_that_of_the_returned_model(scoring, engine):
    weights = np.linspace(1, 5, 50)
    model = MLPClassifier(**QUICK, n_members=1, scoring=scoring, calibration=False, engine=engine)
    model.fit(X, y, X_val=X_val, y_val=y_val, sample_weight_val=weights)
    expected = get_scorer(scoring or "accuracy")(model, X_val, y_val, sample_weight=weights)
    assert model.best_validation_score_ == pytest.approx(expected, rel=1e-5)
    assert model.best_iter_ == 1 + np.nanargmax(model.history_["validation_score"])


def test_r2_is_in_the_targets_own_units():
    rows, target = problem("multioutput")
    target = 1e6 + target * [1, 100, 0]
    model = classic.MLPRegressor(max_iter=4, target_transformer="standard")
    model.fit(rows, target, X_val=rows[:30], y_val=target[:30])
    assert model.best_validation_score_ == pytest.approx(model.score(rows[:30], target[:30]))


def test_the_validation_loss_is_weighted_by_class_and_has_no_penalty(engine):
    model = classic.MLPClassifier(max_iter=5, scoring="loss", class_weight={0: 4}, alpha=1)
    model.set_params(engine=engine).fit(X, y, X_val=X_val, y_val=y_val)
    loss = log_loss(y_val, model.predict_proba(X_val), sample_weight=np.where(y_val == 0, 4, 1))
    assert model.best_validation_score_ == pytest.approx(-loss)


def test_x_val_passes_through_a_pipeline():
    model = classic.MLPClassifier(max_iter=3, scoring="loss", random_state=0)
    with sklearn.config_context(enable_metadata_routing=True):
        steps = [("scale", StandardScaler()), ("mlp", clone(model))]
        pipeline = Pipeline(steps, transform_input=["X_val"]).fit(
            9 * X, y, X_val=9 * X_val, y_val=y_val
        )
    scale = pipeline[0].transform
    model.fit(scale(9 * X), y, X_val=scale(9 * X_val), y_val=y_val)
    assert pipeline[-1].validation_scores_ == model.validation_scores_


def test_validation_interval_counts_patience_in_epochs():
    model = classic.MLPClassifier(early_stopping=True, validation_interval=3, max_iter=8, tol=0)
    checked = ~np.isnan(model.fit(X, y).history_["validation_score"])
    assert np.flatnonzero(checked).tolist() == [2, 5, 7]
    model.set_params(tol=10, n_iter_no_change=7, max_iter=99).fit(X, y)
    assert (model.n_iter_, model.stop_reason_) == (12, "no_improvement")


@pytest.mark.parametrize("validated", [True, False])
def test_the_best_epoch_of_the_best_attempt_is_kept(validated):
    model = classic.MLPClassifier(3, n_init=4, max_iter=6, scoring="auto", random_state=3)
    if validated:
        model.set_params(scoring="loss", learning_rate_init=0.5).fit(X, y, X_val=X_val, y_val=y_val)
    else:
        model.fit(X, y)
    history = pd.DataFrame(model.history_)
    assert history.groupby("attempt")["loss"].first().nunique() == 4
    best = history["validation_score"].idxmax() if validated else history["loss"].idxmin()
    assert history.index[history["best"]].tolist() == [best]
    assert model.best_iter_ == history["epoch"][best]
    assert (
        model.loss_curve_
        == history["loss"][history["attempt"] == history["attempt"][best]].tolist()
    )
    if validated:
        loss = log_loss(y_val, model.predict_proba(X_val))
        assert loss == pytest.approx(-history["validation_score"].max())


@pytest.mark.parametrize("external", [False, True])
def test_refit_trains_on_all_rows_for_the_chosen_epochs(external):
    plain = classic.MLPClassifier(8, learning_rate_init=0.3, max_iter=40, random_state=0)
    model = clone(plain).set_params(early_stopping=True, scoring="loss", refit=True)
    model.fit(X, y, **{"X_val": X_val, "y_val": y_val} if external else {})
    assert 1 < model.best_iter_ < model.n_iter_
    assert sum(model.history_["refit"]) == model.best_iter_
    everything = (np.vstack([X, X_val]), np.r_[y, y_val]) if external else (X, y)
    plain.set_params(max_iter=model.best_iter_, n_iter_no_change=99, batch_size=120).fit(
        *everything
    )
    assert np.allclose(weights_of(model), weights_of(plain))


@pytest.mark.parametrize("preset", ["classic", "tabular"])
def test_rows_of_weight_zero_are_dropped_before_anything_is_fitted(preset):
    model = MLPClassifier(preset=preset, early_stopping=True, **QUICK)
    expected = clone(model).fit(X, y, np.ones(120)).predict_proba(X)
    for junk in (1e6, np.inf):
        rows, labels = np.insert(X, [5, 50], junk, axis=0), np.insert(y, [5, 50], 9)
        model.fit(rows, labels, labels != 9)
        assert np.array_equal(model.predict_proba(X), expected)


def test_a_named_scorer_is_not_shown_its_own_targets_through_target_means():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"shop": rng.integers(0, 400, 1200).astype(str)})
    table["shop"] = "s" + table["shop"]
    model = MLPClassifier(**QUICK, scoring="roc_auc", n_members=3).fit(
        table, rng.random(1200) < 0.5
    )
    assert np.nanmax(model.history_["validation_score"]) < 0.62


def test_the_validation_table_is_preprocessed_like_x():
    table, target = raw_table()
    # Unclipped inputs get no lines, which would move the rows beyond the training range.
    model = MLPRegressor(**QUICK, n_members=1, scoring="r2", calibration=False)
    model.set_params(preprocessor=TabularPreprocessor(clip=None))
    model.fit(table[:150], target[:150], X_val=table[150:], y_val=target[150:])
    assert model.best_validation_score_ == pytest.approx(
        model.score(table[150:], target[150:]), 1e-5
    )


@pytest.mark.parametrize(
    ("overshoot", "patience", "sixth", "kept", "trained"),
    [(0, 1, 8.5, 4, 6), (0.5, 9, 8.5, 6, 10), (1, 1, 8.5, 8, 8), (0.5, 9, 7.5, 5, 10)],
)
def test_overshooting_keeps_a_later_epoch(overshoot, patience, sixth, kept, trained):
    scores = iter([1, 2, 3, 10, 9, sixth, 8.4, 8.3, 8.2, 8.1])
    params = {"learning_rate_init": 0.01, "random_state": 0}
    model = classic.MLPClassifier(**params, max_iter=10, overshoot=overshoot)
    model.set_params(n_iter_no_change=patience, scoring=lambda *_: next(scores))
    model.fit(X, y, X_val=X_val, y_val=y_val)
    assert (model.best_iter_, model.n_iter_, model.best_validation_score_) == (kept, trained, 10)
    stopped = classic.MLPClassifier(**params, max_iter=kept).fit(X, y)
    np.testing.assert_array_equal(weights_of(model), weights_of(stopped))
