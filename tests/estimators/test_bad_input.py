import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from samples import QUICK, problem, raw_table
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from skmlp import MLPClassifier, MLPRegressor, classic
from skmlp.losses import Huber, Quantile, Tweedie
from skmlp.optimizers import SGD, Padam
from skmlp.regularizers import Dropout, NormConstraint, Penalty
from skmlp.schedules import Throttle

pytestmark = pytest.mark.filterwarnings("ignore:Maximum iterations")
X, y = problem("regression")
PRESETS = ["classic", "tabular"]


def spoiled(array, value):
    array = array.copy()
    array[(3, 2)[: array.ndim]] = value
    return array


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": spoiled(X, np.inf)}, "Column 2.*infinity"),
        ({"X": scipy.sparse.csr_array(spoiled(X, np.inf))}, "Column 2.*infinity"),
        ({"X": X[:0], "y": y[:0]}, "0 sample"),
        ({"X": X[:, :0]}, "0 feature"),
        ({"X": X[:, 0]}, "Reshape your data"),
        ({"y": y[1:]}, "inconsistent numbers of samples"),
        ({"y": None}, "requires y"),
        ({"y": 3.0}, "y should be"),
        ({"y": pd.Series(spoiled(y, np.nan), name="price")}, "'price'.*NaN.*row 3"),
        ({"y": pd.DataFrame({"a": y, "b": spoiled(y, np.inf)})}, "'b'.*infinity"),
        ({"y": ["x"] * len(y)}, "y must hold real numbers"),
        ({"y": np.arange(len(y)).astype("datetime64[D]")}, "dates"),
        ({"sample_weight": spoiled(np.ones(len(y)), -1)}, "Negative values in sample_weight"),
        ({"sample_weight": np.zeros(len(y))}, "sample_weight are zero"),
        ({"sample_weight": spoiled(np.ones(len(y)), np.nan)}, "sample_weight contains NaN"),
        ({"sample_weight": np.ones(3)}, "sample_weight.shape"),
        ({"groups": [1, 2]}, "groups.shape"),
        ({"groups": spoiled(y.round(), np.nan)}, "groups has a missing value"),
        ({"X_val": X}, "X_val and y_val"),
        ({"X_val": X[:, :2], "y_val": y}, "X_val does not have the columns"),
        ({"X_val": X, "y_val": y[:4]}, "y_val has 4"),
    ],
)
def test_bad_arguments_are_named(arguments, message, preset):
    model = MLPRegressor(preset=preset, **QUICK)
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": y, **arguments})
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a", None, "b"], "missing label, first in row 1"),
        (["a", np.nan, "b"], "missing label"),
        (pd.array(["a", pd.NA, "b"], dtype="string"), "missing label"),
        (pd.Series([True, None, False], dtype="boolean"), "missing label"),
        (pd.Series(["a", 1, "b"]), "mixes strings"),
        (["a", 1, "b"], "mixes strings"),
        ([0.5, 1.5, 2.25], "Unknown label type"),
        ([[0, 2], [1, 1], [0, 1]], "only 0 and 1"),
    ],
)
def test_bad_labels(labels, message):
    with pytest.raises(ValueError, match=message):
        MLPClassifier(**QUICK).fit(X[:3], labels)


@pytest.mark.parametrize("kind", [scipy.sparse.csr_array, scipy.sparse.csc_matrix])
@pytest.mark.parametrize(("part", "value"), [("indices", 10**6), ("indices", -1), ("indptr", 999)])
def test_a_damaged_sparse_matrix_is_refused(kind, part, value, engine):
    model, damaged = classic.MLPRegressor(max_iter=1, engine=engine).fit(X, y), kind(X)
    getattr(damaged, part)[2] = value
    for call in (lambda: model.predict(damaged), lambda: MLPRegressor().fit(damaged, y)):
        with pytest.raises(ValueError, match="damaged"):
            call()


def test_what_the_classic_preset_cannot_read_is_named():
    table, target = raw_table()
    for column, message in [("size", "NaN"), ("colour", "dtype"), ("day", "dtype")]:
        with pytest.raises(ValueError, match=f"'{column}'.*{message}.*preprocessor='tabular'"):
            classic.MLPRegressor().fit(table[["open", column]], target)
    with pytest.raises(ValueError, match="dtype datetime64"):
        classic.MLPRegressor().fit(table[["day"]].to_numpy(), target)
    with pytest.raises(ValueError, match="too large for float32"):
        classic.MLPRegressor(dtype="float32").fit(X * 1e100, y)
    with pytest.raises(ValueError, match="NaN"):
        classic.MLPRegressor().fit(np.ma.masked_greater(X, 1), y)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("hidden_layer_sizes", v) for v in (0, (3, -1), (2.5,), "wide", None)],
        *[("activation", v) for v in ("swish", ["relu", "tanh"], [None], 3)],
        *[("solver", v) for v in ("newton", SGD, SGD(dampening=2), Padam(0.7))],
        *[("learning_rate", v) for v in (0.1, "linear", Throttle(floor=0))],
        *[("learning_rate_init", v) for v in (0, np.nan, np.inf, "fast")],
        *[("dropout", v) for v in (1.0, -0.1, [0.1, 0.1], Dropout(kind="x"), Dropout(1.5))],
        *[("penalty", v) for v in ("l2", Penalty(l1=-1), [Penalty()])],
        *[("norm_constraint", v) for v in (3, NormConstraint(min_norm=2, max_norm=1))],
        *[
            ("loss", v)
            for v in ("hinge", Huber(0), Tweedie(0.5), Quantile(1), Quantile([0.5, 0.5]))
        ],
        *[("batch_size", v) for v in (0, 2.5, "half")],
        *[("validation_split", v) for v in ("first", 1, 0.2, [], [([0], [999])])],
        ("preset", "modern"),
        ("weight_init", "zeros"),
        ("weight_decay", [0.1, 0.1, 0.1]),
        ("alpha", -1),
        ("max_iter", -1),
        ("max_time", 0),
        ("momentum", 1.5),
        ("beta_1", 1),
        ("validation_fraction", 1.0),
        ("n_iter_no_change", 0),
        ("early_stopping", "yes"),
        ("scoring", "goodness"),
        ("n_members", 0),
        ("n_init", 0),
        ("accumulate", 0),
        ("clip_norm", -1),
        ("embedding", "fourier"),
        ("preprocessor", "robust"),
        ("target_transformer", np.log),
        ("callbacks", [print]),
        ("random_state", -1),
        ("dtype", "float16"),
        ("engine", "jax"),
        ("n_threads", 0),
        ("n_jobs", 0),
    ],
    ids=repr,
)
def test_invalid_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        MLPRegressor(**{**QUICK, name: value}).fit(X, y)


@pytest.mark.parametrize("preset", PRESETS)
def test_wrong_columns_at_predict(preset):
    table = pd.DataFrame(X, columns=list("abcde"))
    model = MLPRegressor(preset=preset, **QUICK).fit(table, y)
    with pytest.raises(ValueError, match="same order"):
        model.predict(table[list("bacde")])
    with pytest.raises(ValueError, match="missing:\n- e"):
        model.predict(table[list("abcd")])
    with pytest.raises(ValueError, match="0 sample"):
        model.predict(table[:0])
    with pytest.raises(ValueError, match="'c'.*infinity"):
        model.predict(pd.DataFrame(spoiled(X, np.inf), columns=list("abcde")))


def test_weights_rebound_to_the_wrong_shape(engine):
    model = classic.MLPRegressor(3, max_iter=1, engine=engine).fit(X, y)
    first, second = model.coefs_
    model.coefs_ = [first.T, second]
    for call in (lambda: model.predict(X), lambda: model.partial_fit(X, y)):
        with pytest.raises(ValueError, match=r"coefs_\[0\] must have shape \(5, 3\)"):
            call()
    model.coefs_ = [first]
    with pytest.raises(ValueError, match="coefs_ must hold 2 arrays"):
        model.predict(X)


def test_divergence_raises_and_leaves_the_earlier_model(engine):
    model = classic.MLPRegressor(solver="sgd", max_iter=30, engine=engine).fit(X, y)
    before = model.predict(X)
    for warm_start in (False, True):
        model.set_params(learning_rate_init=1e3, warm_start=warm_start)
        with pytest.raises(ValueError, match="non-finite parameter weights.*lower learning rate"):
            model.fit(X, y)
        assert np.array_equal(model.predict(X), before)
        assert len(model.loss_curve_) == 30


def test_divergence_falls_back_on_a_validated_best(engine):
    model = classic.MLPRegressor(
        activation="identity",
        solver="sgd",
        learning_rate_init=3,
        early_stopping=True,
        random_state=0,
    )
    with pytest.warns(ConvergenceWarning, match="diverged in epoch.*restored"):
        model.set_params(engine=engine).fit(X, y)
    assert model.stop_reason_ == "diverged"
    assert np.isfinite(model.predict(X)).all()


def test_a_network_too_large_for_memory_is_refused_with_its_size():
    with pytest.raises(MemoryError, match=r"needs [\d,.]+ GiB.*hidden_layer_sizes"):
        classic.MLPRegressor((10**7, 10**7)).fit(X, y)
