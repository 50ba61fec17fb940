"""The estimators learn from text, tags, vectors, ids and time, and keep doing so everywhere."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

from skmlp import EvolvedRegressor, MLPClassifier, MLPRegressor
from skmlp._data.folds import forward_folds
from skmlp.callbacks import Callback, Checkpoint

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]

ONE = {"hidden_layer_sizes": (16,), "n_members": 1, "max_iter": 30, "random_state": 0}
QUICK = ONE | {"max_iter": 3}
TRADES = ["nurse", "driver", "teacher", "engineer", "plumber", "lawyer"]
RANKS = ["senior", "junior", "chief", "head", "lead", "trainee"]


def columns(n_rows=900):
    """For each kind a column, and what it says of the target."""
    rng = np.random.default_rng(0)
    mood, trade = rng.integers(2, size=n_rows), rng.integers(6, size=n_rows)
    filler = [" ".join(f"word{i}" for i in row) for row in rng.integers(500, size=(n_rows, 12))]
    titles = [f"{rng.choice(RANKS)} {TRADES[k]}" for k in trade]
    slips = rng.integers(14, size=n_rows)
    tags, vectors = rng.random((n_rows, 20)) < 0.25, rng.normal(size=(n_rows, 24))
    days, codes = rng.integers(1000, size=n_rows), rng.integers(70, size=n_rows)
    return {
        "text": (np.where(mood, "lovely ", "awful ") + np.array(filler, object), mood),
        "title": ([t[:k] + t[k + 1 :] for t, k in zip(titles, slips, strict=True)], trade % 3),
        "tags": ([{f"t{j}" for j in np.flatnonzero(row)} for row in tags], tags[:, :5].sum(axis=1)),
        "vector": (list(vectors), vectors[:, :3].sum(axis=1)),
        "date": ((np.datetime64("2020-01-01") + days).astype(str), days / 300),
        "category": (codes, rng.normal(size=70)[codes]),
    }


COLUMNS = columns()
X = pd.DataFrame({kind: cells for kind, (cells, _) in COLUMNS.items()})
X["category"] = X["category"].map("c{}".format)
X["number"], X["ignored"] = np.random.default_rng(1).normal(size=len(X)), 7
y = sum(effect / np.std(effect) for _, effect in COLUMNS.values()) + X["number"].to_numpy()


@pytest.mark.parametrize("kind", COLUMNS)
def test_each_kind_is_learned(kind):
    table, target = X[["number"]].assign(c=COLUMNS[kind][0]), COLUMNS[kind][1]
    model = MLPRegressor(**ONE).fit(table[:600], target[:600])
    assert model.feature_kinds_.tolist() == ["number", kind.replace("title", "text")]
    assert model.score(table[600:], target[600:]) > 0.85


@pytest.mark.parametrize(
    "changes", [{}, {"solver": "sgd", "momentum": 0.0}, {"hidden_layer_sizes": ()}]
)
def test_a_table_of_prose_alone(changes):
    labels = COLUMNS["text"][1]
    model = MLPClassifier(**ONE | changes).fit(X[["text"]][:600], labels[:600])
    assert model.score(X[["text"]][600:], labels[600:]) > 0.95


def test_the_weights_of_words_do_not_give_held_out_labels_away():
    noise = np.random.default_rng(5).integers(2, size=len(X))
    model = MLPClassifier(**ONE | {"n_members": 4, "max_iter": 4}).fit(X[["text"]], noise)
    assert roc_auc_score(noise, model.oob_decision_function_[:, 1]) < 0.55


def test_two_ids_interact():
    rng = np.random.default_rng(0)
    user, item = rng.integers(100, size=(2, 7000))
    table = pd.DataFrame({"user": user, "item": item}).astype("category")
    liking = np.sum(rng.normal(size=(100, 2))[user] * rng.normal(size=(100, 2))[item], axis=1)
    with_tables, without = (
        MLPRegressor(**ONE | {"max_iter": 10}, token_dropout=rate)
        .fit(table[:6000], liking[:6000])
        .score(table[6000:], liking[6000:])
        for rate in (0, 1)
    )
    assert with_tables > 0.8 > 0.5 > without


@pytest.fixture(scope="module")
def fitted():
    candidates = [{}, {"generated_features": ["ranks"]}, {"solver": "lbfgs"}]
    return MLPRegressor(**QUICK | {"n_members": 2}, candidates=candidates).fit(X, y)


def test_every_kind_at_once(fitted):
    assert fitted.feature_kinds_.tolist() == [name.replace("title", "text") for name in X]
    expected = fitted.predict(X[:9])
    assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict(X[:9]), expected)
    assert_allclose(fitted.predict(X[:1].to_dict("records")), expected[:1], atol=1e-5)
    assert fitted.resolved_params_["text_features"] == ["text", "title"]
    assert_array_equal(MLPRegressor(**fitted.resolved_params_).fit(X, y).predict(X[:9]), expected)
    assert X["text"][0].encode() not in pickle.dumps(fitted)


def test_the_jacobian_passes_the_tokens_and_the_difference_of_dates():
    table = X.assign(date=pd.to_datetime(X["date"]))
    table["paid"] = table["date"] + pd.to_timedelta(COLUMNS["category"][0], "D")
    model = MLPRegressor(**QUICK, dtype="float64").fit(table, y)
    table["number"] += 0.001  # The ramps have their corners at training rows.
    table["date"] += pd.Timedelta("1h")
    jacobian = dict(zip(table, model.input_jacobian(table[:5])[:, 0].T, strict=True))
    assert [name for name in table if np.isnan(jacobian[name]).all()] == [
        *X.columns[[0, 1, 2, 3, 5]]
    ]
    for name, step, size in ("number", 1e-6, 1e-6), ("date", pd.Timedelta("1s"), 1):
        up, down = (table[:5].assign(**{name: table[name] + step * sign}) for sign in (1, -1))
        assert_allclose(jacobian[name], (model.predict(up) - model.predict(down)) / 2 / size, 1e-2)


def test_a_checkpoint_resumes_to_the_same_bits(tmp_path):
    class Crash(Callback):
        armed = True

        def on_epoch_end(self, state):
            if Crash.armed and state.epoch == 2:
                raise OSError("power cut")

    model = MLPRegressor(**QUICK, callbacks=[Checkpoint(tmp_path, every=1), Crash()])
    with pytest.raises(Exception, match="power cut"):
        model.fit(X, y)
    Crash.armed = False
    assert_array_equal(model.fit(X, y).predict(X), MLPRegressor(**QUICK).fit(X, y).predict(X))


def test_validation_rows_refit_and_warm_start():
    model = MLPRegressor(**QUICK, refit=True, warm_start=True)
    before = model.fit(X[:700], y[:700], X_val=X[700:], y_val=y[700:]).score(X, y)
    assert model.set_params(max_iter=10).fit(X, y).score(X, y) > max(before, 0.5)


def test_a_stream_learns_words_that_come_later():
    labels, model = COLUMNS["text"][1], MLPClassifier((16,), random_state=0)
    model.partial_fit(
        X[["text"]][:100].replace("lovely |awful ", "", regex=True), labels[:100], classes=[0, 1]
    )
    for start in [*range(0, 600, 100)] * 3:
        model.partial_fit(X[["text"]][start : start + 100], labels[start : start + 100])
    assert model.score(X[["text"]][600:], labels[600:]) > 0.95


def test_what_cannot_learn_text_says_so():
    table = X[["text", "number"]][:100]
    search = EvolvedRegressor(max_iter=1, population_size=4, n_updates=2, polish=0)
    for model in (
        MLPRegressor(**QUICK, solver="lbfgs"),
        MLPRegressor(**QUICK, text_features=None),
        search,
    ):
        with pytest.warns(UserWarning, match="Column 'text' never repeats"):
            assert model.fit(table, y[:100]).feature_kinds_.tolist() == ["ignored", "number"]
    with pytest.raises(ValueError, match="Column 'text' is in text_features"):
        MLPRegressor(solver="lbfgs", text_features=["text"]).fit(table, y[:100])


def test_feature_kinds_with_other_preprocessors():
    table = X[["number", "ignored"]]
    assert (
        MLPRegressor(**QUICK, preprocessor=None).fit(table, y).feature_kinds_.tolist()
        == ["number"] * 2
    )
    assert not hasattr(
        MLPRegressor(**QUICK, preprocessor=StandardScaler()).fit(table, y), "feature_kinds_"
    )
    assert not hasattr(MLPRegressor(), "feature_kinds_")


def test_a_notebook_shows_the_columns_first_and_as_text():
    table = X[["number", "ignored"]].set_axis(["<script>a</script>", "b & c"], axis=1)
    model = MLPRegressor(**QUICK | {"n_members": 2}).fit(table, y)
    for page in model._repr_html_(), model._repr_mimebundle_()["text/html"]:
        parts = "RMSE", "&lt;script&gt;a", ">ignored<", "b &amp; c", "MLPRegressor"
        assert [page.index(part) for part in parts] == sorted(page.index(part) for part in parts)
        assert "<script>a" not in page
    assert "held out" not in clone(model)._repr_html_()
    with sklearn.config_context(display="text"):
        assert "text/html" not in model._repr_mimebundle_()


def sales(n_rows=1200):
    rng = np.random.default_rng(0)
    days = rng.integers(1200, size=n_rows)
    table = pd.DataFrame({"day": (np.datetime64("2020-01-01") + days).astype(str)})
    table["price"] = rng.normal(size=n_rows)
    return table, days / 60 + 2 * (days % 7 > 4) - table["price"] + rng.normal(0, 0.3, n_rows), days


@pytest.mark.filterwarnings("error")
def test_a_trend_is_carried_on():
    table, target, days = sales()
    past, model = (
        days < 800,
        MLPRegressor(n_members=3, max_iter=40, time_feature="day", random_state=0),
    )
    model.fit(table[past], target[past])
    assert model.score(table[~past], target[~past]) > 0.8
    held = ~np.isnan(model.oob_prediction_)
    assert days[past][held].min() > days[past][~held].max()
    assert model.resolved_params_["refit"]


def test_the_future_without_time_feature_is_reported_at_the_callers_line():
    table, target, days = sales()
    model = MLPRegressor(**QUICK).fit(table[days < 800], target[days < 800])
    with pytest.warns(UserWarning, match="Column 'day' lies well past.*time_feature") as caught:
        model.predict(table[days >= 800])
    assert [warning.filename for warning in caught] == [__file__]


def test_forward_folds_by_hand():
    time = np.array([9, 0, 1, 2, 3, 4, 5, 7, 7, 8])
    folds = forward_folds(np.arange(10), time, 4, 0.2)
    assert [sorted(time[fold.validation]) for fold in folds] == [[8, 9], [7, 7]]
    assert [sorted(time[fold.training]) for fold in folds] == [sorted(time)[:8], sorted(time)[:6]]


@pytest.mark.parametrize(
    ("time_feature", "message"),
    [
        ("when", "time_feature names 'when'"),
        (8, "time_feature.*from 0 to 7"),
        (True, "time_feature"),
        ("title", "Column 'title' is the time_feature, but holds text"),
        ("number", "Column 'number' is the time_feature, but has missing"),
    ],
)
def test_an_unusable_time_feature_is_refused(time_feature, message):
    with pytest.raises(ValueError, match=message):
        MLPRegressor(time_feature=time_feature).fit(X.assign(number=X["number"].shift()), y)


def test_the_candidates_hedge_on_short_strings_and_are_brief_on_long_text():
    short = MLPRegressor((8, 8), max_iter=1, random_state=0).fit(X[["title", "number"]], y)
    assert {changes.get("token_dropout") for changes in short.candidates_["params"]} >= {None, 1.0}
    long = X[["text"]].assign(
        text=X["text"] + " " + X["text"].shift(fill_value="") + " " + X["title"]
    )
    usual, brief = (
        MLPRegressor(n_members=1, n_iter_no_change=1, tol=1e9).fit(table, y).resolved_params_
        for table in (X[["number"]], long.assign(title=X["title"]))
    )
    assert brief["max_iter"] < usual["max_iter"] / 2
    assert brief["token_dropout"] > 0.3 > usual["token_dropout"]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("text_features", ["auto", ["text"]])
def test_the_linear_candidate_does_not_complain_of_text(text_features):
    model = MLPRegressor(max_iter=2, text_features=text_features, preset="best", random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(X[["text", "number"]][:200], y[:200])
    assert "lbfgs" in [changes.get("solver") for changes in model.candidates_["params"]]
    assert model.feature_kinds_.tolist() == ["text", "number"]


@pytest.mark.filterwarnings("error:.*hardly any value")
def test_new_groups_are_expected_and_ignored_columns_are_reported_at_the_callers_line():
    rows = np.arange(400)
    table = pd.DataFrame({"x": X["number"][:400], "ward": rows // 4, "ticket": rows}).astype(
        {"ward": "category", "ticket": "category"}
    )
    with pytest.warns(UserWarning, match="Column 'ticket' never repeats") as caught:
        model = MLPRegressor(**QUICK).fit(table[:300], y[:300], groups=rows[:300] // 4)
    assert {warning.filename for warning in caught} == {__file__}
    assert model.predict(table[300:]).shape == (100,)
