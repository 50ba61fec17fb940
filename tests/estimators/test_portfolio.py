"""The candidates that the defaults propose."""

from itertools import islice

import numpy as np
import pytest
import scipy.sparse

from skmlp import MLPClassifier, MLPRegressor, Trainer
from skmlp._params.defaults import candidates

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]

QUICK = {"max_iter": 1, "random_state": 0, "n_threads": 1}


def table(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 3))
    return X, X[:, 0] * X[:, 1] + rng.normal(size=n_rows)


def test_the_cheaper_the_table_the_wider_the_search():
    def n_started(n_rows, **params):
        trainer = Trainer(MLPRegressor(random_state=0, **params), *table(n_rows))
        return len(trainer.to_estimator().candidates_["params"])

    assert n_started(300) > n_started(30_000) > 4
    assert n_started(300) > 2 * n_started(300, max_iter=5)


@pytest.mark.parametrize(("n_classes", "n_rows"), [(None, 450), (None, 600), (2, 600), (3, 600)])
def test_the_default_has_at_most_twice_the_size_of_one_setting(n_classes, n_rows):
    X, y = table(n_rows)
    kind = MLPClassifier if n_classes else MLPRegressor
    y = y.argsort().argsort() * n_classes // len(y) if n_classes else y
    models = [kind(**QUICK, candidates=c).fit(X, y) for c in ("auto", None)]
    assert len(models[0].candidates_["params"]) > 3
    blend, alone = (sum(c.size for m in model.members_ for c in m.coefs_) for model in models)
    assert blend <= 2 * alone


@pytest.mark.parametrize(
    ("fixed", "sparse"),
    [
        ({}, False),
        ({"hidden_layer_sizes": (4,)}, False),
        ({"dropout": [0.1, 0.2]}, False),
        ({"solver": "sgd"}, False),
        ({"solver": "lbfgs"}, False),
        ({"loss": "absolute_error", "embedding": None}, False),
        ({}, True),
    ],
)
def test_drawn_candidates_suit_whatever_the_user_has_fixed(fixed, sparse, monkeypatch, recwarn):
    propose = candidates.propose

    def only_drawn(*arguments):
        return candidates.Portfolio([*islice(propose(*arguments).more, 12)])

    monkeypatch.setattr(candidates, "propose", only_drawn)
    X, y = table(60)
    X = scipy.sparse.csr_array(X) if sparse else X
    model = MLPRegressor(preset="best", **QUICK, **fixed).fit(X, y)
    assert len(model.candidates_["params"]) > 1
    assert np.isfinite(model.candidates_["validation_score"]).all()
    assert not any(fixed.keys() & changes.keys() for changes in model.candidates_["params"])
    assert not [w for w in recwarn if "no effect" in str(w.message)]


@pytest.mark.parametrize("fixed", [{"hidden_layer_sizes": (8, 8)}, {"activation": ["relu"] * 2}])
def test_candidates_keep_the_layers_that_the_user_has_fixed(fixed):
    model = MLPRegressor(**QUICK, **fixed).fit(*table(450))
    assert len(model.candidates_["params"]) > 2
    assert {len(member.coefs_) for member in model.members_} == {3}


def test_only_a_blend_of_folds_overshoots():
    X, y = table(450)

    def overshoot(given=(), **params):
        return (
            MLPRegressor(**QUICK, **params).fit(X, y, **dict(given)).resolved_params_["overshoot"]
        )

    assert overshoot() == 0.7
    assert overshoot(n_members=1) == overshoot(candidates=None) == overshoot(solver="sgd") == 0
    assert overshoot({"X_val": X, "y_val": y}) == overshoot(time_feature=0) == 0
