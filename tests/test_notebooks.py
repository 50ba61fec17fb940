"""Showing a model, its curves and its explanations."""

import inspect
import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from skmlp import MLPClassifier, MLPRegressor
from skmlp._model.predictor import Predictor
from skmlp.losses import QuantileMean
from skmlp.plotting import TrainingCurveDisplay

pytestmark = pytest.mark.filterwarnings("ignore")
QUICK = {"n_members": 1, "max_iter": 3, "random_state": 0}
RNG = np.random.default_rng(0)
STORES = pd.DataFrame({"size": RNG.normal(size=300), "store": RNG.integers(0, 100, 300) * 7})


@pytest.fixture
def plt():
    plt = pytest.importorskip("matplotlib.pyplot")
    plt.switch_backend("agg")
    yield plt
    plt.close("all")


def with_own(encoder, X=STORES):
    own = make_column_transformer((encoder, ["store"]), remainder="passthrough")
    return MLPRegressor(preprocessor=own, **QUICK).fit(X, X["size"])


def test_showing_a_model_never_predicts(monkeypatch):
    models = with_own(OneHotEncoder()), MLPRegressor(**QUICK).fit(STORES, STORES["size"])
    monkeypatch.setattr(Predictor, "raws", pytest.fail)
    monkeypatch.setattr(Predictor, "predict", pytest.fail)
    for model in models:
        assert {"predict", "coefs_"} <= {*dir(model)} and "predict_quantiles" not in dir(model)
        inspect.getmembers(model)
        for shown in model, make_pipeline(model):
            assert "text/html" in shown._repr_mimebundle_()


@pytest.mark.parametrize(
    ("codes", "encoder"),
    [
        (STORES["store"], OneHotEncoder()),
        (STORES["store"] + 0.5, OneHotEncoder()),
        (
            STORES["store"],
            make_pipeline(FunctionTransformer(lambda X: X.astype(str)), OneHotEncoder()),
        ),
        (
            STORES["store"].astype("category"),
            FunctionTransformer(lambda X: X["store"].cat.codes.to_frame()),
        ),
    ],
    ids=["integers", "halves", "as strings", "categorical"],
)
def test_a_users_encoder_is_given_only_codes_that_it_knows(codes, encoder):
    model = with_own(encoder, X := STORES.assign(store=codes))
    found = model.explain(X[:2])
    assert_allclose(found.base_values + found.values.sum(axis=1), model.predict(X[:2]), atol=1e-5)


def test_an_encoder_that_refuses_made_up_rows_gets_the_advice_of_a_background():
    def known_rows(X):
        if not {*map(tuple, X.to_numpy())} <= {*map(tuple, STORES.to_numpy())}:
            raise KeyError("no such row")
        return X

    model = MLPRegressor(preprocessor=FunctionTransformer(known_rows), **QUICK)
    model.fit(STORES, STORES["size"])
    with pytest.raises(ValueError, match=r"no such row'\nCall explain\(X, background=rows\)"):
        model.explain(STORES[:1])
    assert not hasattr(model, "feature_importances_")


def test_the_curves_of_other_losses_are_on_the_first_ones_scale(plt):
    y = STORES["size"] + RNG.normal(size=300)
    candidates = [{}, {"loss": QuantileMean()}, {"loss": "absolute_error"}]
    model = MLPRegressor(candidates=candidates, n_members=3, max_iter=12, refit=0.5, random_state=0)
    display = TrainingCurveDisplay.from_estimator(model.fit(STORES, y))
    assert len({star.get_color() for star in display.best_markers_}) > 1
    refits = [line for line in display.lines_["loss"] if line.get_linestyle() == ":"]
    starts = [line.get_xdata()[0] - 1 for line in refits]
    assert starts == [star.get_xdata()[0] for star in display.best_markers_]
    # Half the variance is noise, and the loss is half the squared error.
    assert_allclose([star.get_ydata()[0] for star in display.best_markers_], 0.25, atol=0.12)


@pytest.mark.slow
def test_shaps_plots_take_every_kind_of_column(plt):
    shap = pytest.importorskip("shap")
    days = pd.date_range("2024-01-01", periods=100)
    X = pd.DataFrame(
        {
            "plan": RNG.choice(np.array([None, "basic", r"$\nosuch$"]), 100),
            "children": pd.array(RNG.choice(np.array([0, 1, 2, None]), 100), "Int64"),
            "joined": days.where(RNG.random(100) < 0.9).insert(0, days[40])[:100],
            "sent": days.strftime("%Y-%m-%d"),
            "waited": days - days[0],
            "open": RNG.random(100) < 0.5,
            "tags": [["a", "b"], ["b"], [], ["c"]] * 25,
        }
    )
    theirs = MLPRegressor(**QUICK).fit(X, RNG.normal(size=100)).explain(X[:20]).to_shap()
    assert_allclose(theirs.data[1, 3:5], [2024 + 1 / 366, 1], atol=0.003)
    plots = shap.plots
    for draw in (
        *(lambda name=name, **kw: plots.scatter(theirs[:, name], **kw) for name in X),
        lambda **kw: plots.scatter(theirs[:, "children"], color=theirs[:, "plan"], **kw),
        lambda **kw: plots.scatter(theirs[:, "plan"], color=theirs, **kw),
        *(lambda plot=plot, **kw: plot(theirs, **kw) for plot in (plots.beeswarm, plots.bar)),
        *(lambda plot=plot, **kw: plot(theirs, **kw) for plot in (plots.heatmap, plots.violin)),
        lambda **kw: plots.bar(theirs[0], **kw),
        lambda **kw: plots.force(theirs[0], matplotlib=True, **kw),
    ):
        draw(show=False)
        plt.close("all")
    assert plots.force(theirs[0]).html() and plots.force(theirs).html()
    ax = plots.waterfall(theirs[0], show=False)
    ax.figure.savefig(io.BytesIO(), format="svg")
    assert "2024-02-10 = joined" in [t.get_text() for t in ax.figure.axes[0].get_yticklabels()]


def test_a_regressors_headline_is_what_scikit_learn_says_of_the_held_out_rows():
    y, weights = 5000 * STORES["size"] + RNG.normal(0, 3000, 300), RNG.random(300)
    model = MLPRegressor(**QUICK | {"n_members": 2}).fit(STORES, y, weights)
    error, r2 = (
        metric(y, model.oob_prediction_, sample_weight=weights)
        for metric in (metrics.root_mean_squared_error, metrics.r2_score)
    )
    assert f"RMSE {error:,.0f} · R² {r2:.3f}" in model.compact()._repr_html_()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_classifiers_headline_with_validation_rows(n_classes):
    y = pd.qcut(STORES["size"] + RNG.normal(size=300), n_classes, ["a", "b", "c"][:n_classes])
    X, y, X_val, y_val = STORES[:200], y[:200], STORES[200:], y[200:]
    model = MLPClassifier(**QUICK).fit(X, y, X_val=X_val, y_val=y_val)
    auc = metrics.get_scorer("roc_auc_ovr")(model, X_val, y_val)
    loss = metrics.log_loss(y_val, model.predict_proba(X_val))
    expected = f"accuracy {model.score(X_val, y_val):.1%} · AUC {auc:.3f} · log loss {loss:.3f}"
    assert expected in model._repr_html_()
