import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import QUICK, problem
from sklearn import metrics
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.class_weight import compute_class_weight

from skmlp import MLPClassifier, MLPRegressor, classic
from skmlp.losses import Loss, Quantile, Tweedie

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Maximum iterations")]
X, y = problem("positive")


@pytest.mark.parametrize(
    ("loss", "metric"),
    [
        ("absolute_error", metrics.mean_absolute_error),
        ("poisson", lambda *pair: metrics.mean_poisson_deviance(*pair) / 2),
        ("gamma", lambda *pair: metrics.mean_gamma_deviance(*pair) / 2),
        (Tweedie(1.4), lambda *pair: metrics.mean_tweedie_deviance(*pair, power=1.4) / 2),
        (Tweedie(3), lambda *pair: metrics.mean_tweedie_deviance(*pair, power=3) / 2),
        (Quantile(0.8), lambda *pair: metrics.mean_pinball_loss(*pair, alpha=0.8)),
    ],
)
def test_the_loss_is_scikit_learns_metric(loss, metric, engine):
    model = classic.MLPRegressor(5, loss=loss, scoring="loss", max_iter=2, engine=engine)
    model.fit(X, y, X_val=X, y_val=y)
    assert -model.best_validation_score_ == pytest.approx(metric(y, model.predict(X)))


def test_quantiles_cover_their_share_of_new_rows():
    rng = np.random.default_rng(0)
    rows = rng.uniform(size=(13_000, 2))
    target = 100 + 5 * rows[:, 0] + (0.2 + rows[:, 1]) * rng.exponential(size=len(rows))
    model = MLPRegressor(loss=Quantile([0.9, 0.1, 0.45]), random_state=0).fit(
        rows[:3000], target[:3000]
    )
    quantiles = model.predict_quantiles(rows[3000:])
    assert model.quantiles_.tolist() == [0.1, 0.45, 0.9]
    assert_allclose((target[3000:, None] < quantiles).mean(axis=0), model.quantiles_, atol=0.03)
    assert np.array_equal(model.predict(rows[3000:]), quantiles[:, 1])


def test_quantiles_never_cross_even_untrained_or_under_a_falling_transformer():
    rows, targets = problem("multioutput")
    negate = FunctionTransformer(np.negative, np.negative)
    model = classic.MLPRegressor(loss=Quantile([0.4, 0.5]), target_transformer=negate, max_iter=0)
    quantiles = model.fit(rows, targets).predict_quantiles(100 * rows)
    assert quantiles.shape == (90, 3, 2)
    assert (np.diff(quantiles) >= 0).all()
    assert not hasattr(MLPRegressor(), "predict_quantiles")


@pytest.mark.parametrize("loss", ["poisson", Tweedie(1.5)])
def test_a_log_link_fit_keeps_the_weighted_total(loss):
    rng = np.random.default_rng(0)
    rows, exposure = rng.normal(size=(6000, 6)), rng.uniform(0.05, 1, 6000)
    claims = rng.poisson(0.085 * exposure * np.exp(0.5 * rows[:, 0]))
    target = claims * (1 if loss == "poisson" else rng.gamma(2, 500, 6000)) / exposure
    assert 0.94 < (target == 0).mean() < 0.96
    predicted = MLPRegressor(loss=loss, random_state=0).fit(rows, target, exposure).predict(rows)
    assert predicted @ exposure == pytest.approx(target @ exposure, rel=0.02)
    assert np.corrcoef(np.log(predicted), rows[:, 0])[0, 1] > 0.7


def test_targets_outside_the_losss_domain():
    with pytest.raises(ValueError, match="poisson loss needs non-negative.*y has the value"):
        MLPRegressor(loss="poisson").fit(X, y - 1)
    with pytest.raises(ValueError, match="gamma loss needs positive"):
        MLPRegressor(loss="gamma").fit(X, np.where(y > 1, y, 0))
    with pytest.raises(ValueError, match="target_transformer moves y"):
        MLPRegressor(loss="poisson", target_transformer="standard").fit(X, y)


def test_a_users_loss_equals_the_built_in_one(engine):
    class MyPoisson(Loss):
        link = "log"

        def loss(self, y, raw):
            return np.exp(raw) - y * raw

        def gradient(self, y, raw):
            return np.exp(raw) - y

    mine, built_in = (
        MLPRegressor(**QUICK, loss=loss, dtype="float64", engine=engine, n_members=2).fit(X, y)
        for loss in (MyPoisson(), "poisson")
    )
    assert_allclose(mine.predict(X), built_in.predict(X))


def test_a_users_loss_of_the_wrong_shape_is_refused(engine):
    class Summed(Loss):
        def loss(self, y, raw):
            return np.sum((raw - y) ** 2)

        def gradient(self, y, raw):
            return raw - y

    with pytest.raises(ValueError, match="Summed returned a loss of shape"):
        classic.MLPRegressor(loss=Summed(), engine=engine).fit(X, y)


def class_weights(setting, labels, **arguments):
    model = MLPClassifier(**QUICK, class_weight=setting)
    return model.partial_fit(X[: len(labels)], labels, **arguments).class_weight_


def test_balanced_weights_are_scikit_learns():
    labels = np.array(list("aaaaabbc"))
    expected = compute_class_weight("balanced", classes=np.unique(labels), y=labels)
    assert_allclose(class_weights("balanced", labels, classes=list("abc")), expected)


def test_effective_weights_ignore_an_absent_class():
    # With β = ¾ the effective numbers of 3 rows and of 1 row are 37/16 and 1.
    expected = [2 * 16 / 53, 1, 2 * 37 / 53]
    assert_allclose(class_weights("effective", [0, 0, 0, 2], classes=[0, 1, 2]), expected)


def test_multilabel_weights_are_per_label_and_value():
    labels = [[1, 0, 0], [0, 1, 0], [0, 1, 0], [0, 0, 0]]
    assert_allclose(class_weights("balanced", labels), [[2 / 3, 1, 1], [2, 1, 1]])
    assert_allclose(class_weights({2: 5}, labels), [[1, 1, 1], [1, 1, 5]])
    with pytest.warns(UserWarning, match="list of 3 dicts"):
        class_weights({0: 1, 1: 5}, labels)
    with pytest.raises(ValueError, match="class_weight has 2 dicts"):
        class_weights([{}, {}], labels)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"c": 2}, r"class_weight names \['c'\]"),
        ({"a": -1}, r"class_weight\['a'\]"),
        ({"a": 0, "b": 0}, "class_weight gives every row"),
        ([{0: 1}], "only for multilabel"),
    ],
)
def test_bad_class_weights(setting, message):
    with pytest.raises(ValueError, match=message):
        MLPClassifier(class_weight=setting).fit(X[:4], list("abab"))
