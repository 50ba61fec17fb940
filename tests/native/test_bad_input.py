"""No input crashes the process or is misread: it raises, or gives the result of a clean one."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skmlp._engine import native
from skmlp._engine.array import ArrayEngine
from skmlp._engine.native import NativeEngine
from skmlp._engine.settings import DropoutSettings, LossSettings, NormSettings, RuleSettings

from .cases import Problem, assert_close, assert_same_bits

seeded = settings(max_examples=100, derandomize=True, deadline=None)


def _unaligned(array):
    memory = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    memory[...] = array
    return memory


def _read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


LAYOUTS = st.sampled_from(
    [
        np.asfortranarray,
        lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
        lambda array: array[::-1].copy()[::-1],
        _unaligned,
        _read_only,
    ]
)


@seeded
@given(st.lists(LAYOUTS, min_size=6, max_size=6), st.sampled_from(["float32", "float64"]))
def test_any_memory_layout(layouts, dtype):
    problem = Problem(weighted=True, dtype=dtype)
    arrays = problem.network.split(problem.weights)
    expected = *problem.trained(), native.predict(problem.network, arrays, problem.data.X, 1)
    problem.data = problem.data._make(lay(a) for lay, a in zip(layouts, problem.data, strict=False))
    problem.rows, problem.rates = layouts[3](problem.rows), layouts[4](problem.rates)
    arrays = {name: layouts[5](array) for name, array in arrays.items()}
    found = *problem.trained(), native.predict(problem.network, arrays, problem.data.X, 1)
    assert_same_bits(found, expected)


@seeded
@given(
    st.sampled_from(["int32", "int64"]),
    st.sampled_from(["indices", "indptr"]),
    st.integers(0, 10_000),
    st.integers(-3, 1000) | st.sampled_from([-(2**31), 2**31 - 1]),
)
def test_a_damaged_sparse_matrix(index_dtype, part, place, value):
    problem = Problem(sparse=index_dtype)
    X = problem.data.X
    getattr(X, part)[place % len(getattr(X, part))] = value
    starts = X.indptr.astype(int)
    sound = starts[0] >= 0 and starts[-1] <= len(X.data) and (np.diff(starts) >= 0).all()
    if sound and ((X.indices >= 0) & (X.indices < X.shape[1])).all():
        assert np.isfinite(problem.trained()[1]).all()
        return
    with pytest.raises(ValueError, match="damaged"):
        problem.trained()
    with pytest.raises(ValueError, match="damaged"):
        native.predict(problem.network, problem.network.split(problem.weights), X, 1)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("X", lambda X: X[:, 1:], "number of columns"),
        ("X", lambda X: X[1:], "y must have shape"),
        ("X", lambda X: X[:, 0], "X must have shape"),
        ("X", lambda X: X.astype("float32"), "dtype"),
        ("y", lambda y: y[:, 1:], "do not fit"),
        ("y", lambda y: None, "do not fit"),
        ("y", lambda y: y.astype("int64"), "y must have dtype float64"),
        ("y", lambda y: y.astype(">f8"), "y must have dtype float64"),
        ("weights", lambda weights: weights[1:], "weights must have shape"),
    ],
)
def test_data_that_does_not_fit(name, change, message):
    problem = Problem(weighted=True)
    problem.data = problem.data._replace(**{name: change(getattr(problem.data, name))})
    with pytest.raises(ValueError, match=message):
        problem.trained()


@pytest.mark.parametrize("rows", [[-1], [129], [0, 2**62], [[0]], [0.0]])
def test_bad_rows(rows):
    problem, rows, one = Problem(), np.array(rows), np.ones(1)
    engine, data = problem.engine(), problem.data
    for call in (
        lambda: engine.total_weight(data, rows),
        lambda: engine.outputs(data, rows),
        lambda: engine.loss(data, rows),
        lambda: engine.add_gradient(data, rows, np.arange(len(rows)), 0, 1.0, fresh=True),
        lambda: engine.train(data, rows, 2, 0, one, one),
    ):
        with pytest.raises(ValueError, match="row"):
            call()


@pytest.mark.parametrize(
    ("batch_size", "n_rates", "message"),
    [(0, 3, "batch_size"), (50, 2, "rates"), (2**62, 3, "rates")],
)
def test_a_schedule_that_does_not_fit(batch_size, n_rates, message):
    problem, rates = Problem(), np.ones(n_rates)
    with pytest.raises(ValueError, match=message):
        problem.engine().train(problem.data, problem.rows, batch_size, 0, rates, rates)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"blocks": ()}, "block"),
        ({"loss": LossSettings("hinge")}, "no loss 'hinge'"),
        ({"loss": LossSettings("logistic")}, "do not fit"),
        ({"loss": LossSettings("quantile")}, "do not fit"),
        ({"rule": RuleSettings("adam", (0.0,))}, "slots"),
        ({"dropouts": (DropoutSettings(2, "bernoulli", 0.1),)}, "layer"),
        ({"dropouts": (DropoutSettings(1, "bernoulli", np.nan),)}, "rate"),
        ({"dropouts": (DropoutSettings(0, "alpha", 0.1),)}, "sparse"),
        ({"norms": (NormSettings(-1, 0, 1, False),)}, "layer"),
    ],
)
def test_a_method_that_does_not_fit(changes, message):
    problem = Problem(sparse="int32")
    problem.method = replace(problem.method, **changes)
    with pytest.raises(ValueError, match=message):
        problem.trained()


@seeded
@given(
    st.sampled_from(
        ["n_inputs", "n_units", "layer", "n_waves", "n_outputs", "columns", "ramp_slopes"]
    ),
    st.sampled_from([-(2**40), -1, 11, 2**31 - 1, 2**62]),
)
def test_a_damaged_network(name, size):
    problem = Problem(embedding=(2, 2, 3))
    network, stages = problem.network, list(problem.network.stages)
    arrays, slots = network.split(problem.weights), np.zeros((2, len(problem.weights)))
    value = {
        "columns": np.r_[stages[0].columns[:-1], size],
        "ramp_slopes": stages[0].ramp_slopes[:, :1],
    }.get(name, size)
    if name == "n_inputs":
        network = replace(network, n_inputs=value)
    else:
        place = name in ("n_units", "layer")
        stages[place] = replace(stages[place], **{name: value})
        network = replace(network, stages=tuple(stages))
    with pytest.raises((ValueError, MemoryError)):
        native.predict(network, arrays, problem.data.X, 1)
    with pytest.raises((ValueError, MemoryError)):
        NativeEngine(network, problem.method, problem.weights, slots, 0)


def test_a_parameter_array_of_the_wrong_shape_is_named():
    problem = Problem()
    arrays = problem.network.split(problem.weights)
    arrays["coef_1"] = arrays["coef_1"].T
    with pytest.raises(ValueError, match=r"coef_1 must have shape \(17, 3\), not \(3, 17\)"):
        native.predict(problem.network, arrays, problem.data.X, 1)


@pytest.mark.parametrize("sparse", [None, "int32"])
def test_no_rows(sparse):
    problem = Problem(sparse=sparse)
    engine, data, rows, none = problem.engine(), problem.data, problem.rows[:0], np.empty(0)
    engine.write("gradient", 1.0)
    assert engine.add_gradient(data, rows, rows, 0, 1.0, fresh=True) == engine.loss(data, rows) == 0
    assert not engine.read("gradient").any()
    assert engine.train(data, rows, 8, 0, none, none).shape == (0, 2)
    arrays = problem.network.split(problem.weights)
    assert native.predict(problem.network, arrays, data.X[:0], 2).shape == (0, 3)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("loss", ["squared_error", "softmax", "poisson", "quantile", "huber"])
@pytest.mark.parametrize("clip_norm", [0, 1])
def test_an_update_with_a_cost_that_is_not_finite_is_not_made(value, loss, clip_norm):
    options = {"clip_norm": clip_norm}
    problem = Problem(activations=("relu",), loss=loss, embedding=(0, 3, 2), options=options)
    problem.data.X[problem.rows[60]] = value
    costs, weights, _ = problem.trained()
    with warnings.catch_warnings(action="ignore"):
        expected = problem.trained(ArrayEngine)
    assert np.isfinite(costs.sum(1)).tolist() == [True, False]
    assert_close(weights, expected[1], "float64")


def test_a_users_loss_that_raises_or_calls_the_engine():
    def reenter(y, outputs):
        return engine.outputs(problem.data, problem.rows)

    problem = Problem()
    problem.method = replace(problem.method, loss=LossSettings("custom", custom=reenter))
    engine = problem.engine()
    with pytest.raises(RuntimeError, match="already in use"):
        problem.train(engine)
    assert np.isfinite(engine.outputs(problem.data, problem.rows)).all()
