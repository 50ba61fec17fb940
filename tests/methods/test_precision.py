import numpy as np
import pytest
import scipy.sparse
from deploy.make_unfinished import CHECKPOINTS, fit, processor
from samples import QUICK, problem, weights_of

from skmlp import MLPRegressor
from skmlp._engine import native
from skmlp._engine.precision import bfloat16_is_faster, has_bfloat16

pytestmark = pytest.mark.filterwarnings("ignore:Maximum iterations")
X, y = problem("regression")


def fitted(rows=X, **params):
    model = MLPRegressor(**QUICK | {"n_members": 1} | params)
    return model.fit(rows, np.resize(y, rows.shape[0]))


@pytest.mark.parametrize("engine", ["native", "numpy", "torch"])
def test_rounding_changes_a_fit_only_a_little(engine):
    if engine == "torch":
        pytest.importorskip("torch")
    if engine == "native" and not has_bfloat16():
        pytest.skip("no AVX512_BF16")
    full, rounded = (fitted(precision=name, engine=engine) for name in ("full", "bfloat16"))
    assert rounded.coefs_[0].dtype == np.float32
    assert 1e-5 < np.abs(full.predict(X) - rounded.predict(X)).mean() < 0.02


def test_auto_rounds_only_where_that_pays_and_is_safe():
    usual = "bfloat16" if bfloat16_is_faster() else "full"
    many = {"rows": np.resize(X, (2000, 5)), "max_iter": 0}
    assert fitted(**many).resolved_params_["precision"] == usual
    for params in (
        {"preset": "classic", "dtype": "float32"},
        {"preprocessor": None},
        {"engine": "native"},
        {"rows": X},
        {"dtype": "float64"},
        {"solver": "rprop"},
    ):
        assert fitted(**many | params).resolved_params_["precision"] == "full"


@pytest.mark.parametrize(
    ("params", "reason"),
    [
        ({"dtype": "float64"}, "unless dtype is float32"),
        ({"solver": "lbfgs", "dtype": "float32"}, "with the solver LBFGS"),
        ({"hidden_layer_sizes": (8,)}, "without a hidden layer of 16"),
        (
            {"rows": scipy.sparse.csr_array(X), "preprocessor": None},
            "without a hidden layer .* dense",
        ),
        ({}, "without the AVX512_BF16"),
    ],
)
def test_where_it_cannot_round_it_says_so(params, reason):
    with native.using_instruction_set(native.instruction_sets()[-1]):
        with pytest.warns(UserWarning, match=f"precision='bfloat16' has no effect {reason}"):
            model = fitted(precision="bfloat16", **params)
        assert np.array_equal(weights_of(model), weights_of(fitted(precision="full", **params)))


@pytest.mark.skipif(not has_bfloat16(), reason="no AVX512_BF16")
@pytest.mark.filterwarnings("error:The checkpoint")
@pytest.mark.parametrize("rounds", [False, True])
def test_a_checkpoint_resumes_on_a_machine_that_chooses_the_other_precision(rounds, tmp_path):
    case = CHECKPOINTS["defaults"]
    with processor(bfloat16=not rounds):
        alone, epochs = fit(case, case.compared)
        before = fit(case, case.saved, tmp_path)[1]
    with processor(bfloat16=rounds):
        moved, after = fit(case, case.compared, tmp_path)
    assert before + after == epochs
    assert moved.resolved_params_["precision"] == ("bfloat16" if rounds else "full")
    assert 0 < np.abs(moved.predict_proba(case.X) - alone.predict_proba(case.X)).mean() < 0.01
