import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import initialised, problem, weights_of

from skmlp import MLPRegressor, Trainer, classic
from skmlp.optimizers import Muon

pytestmark = pytest.mark.filterwarnings("ignore:Maximum iterations")
X, y = problem("regression")


@pytest.mark.parametrize("solver", [Muon(), Muon(0.1, 5)])
def test_a_run_equals_torchs(solver, engine, monkeypatch):
    torch = pytest.importorskip("torch")
    if not hasattr(torch.optim, "Muon"):
        pytest.skip("This torch has no Muon.")
    monkeypatch.setattr(torch.Tensor, "bfloat16", torch.Tensor.clone)  # It iterates in that type.
    settings = {"learning_rate_init": 0.01, "weight_decay": 0.2, "batch_size": 32, "max_iter": 3}
    model = classic.MLPRegressor((9, 4, 6), "tanh", solver=solver, shuffle=False, **settings)
    start = initialised(model.set_params(engine=engine, random_state=0), X, y)
    coefs, intercepts = (
        [torch.tensor(array, requires_grad=True) for array in arrays]
        for arrays in (start.coefs_, start.intercepts_)
    )
    factor = solver.rms / 0.2  # torch's rms is fixed.
    others = [{"params": coefs[:1] + coefs[-1:]}, {"params": intercepts, "weight_decay": 0}]
    optimizers = [
        torch.optim.AdamW(others, 0.01, weight_decay=0.2),
        torch.optim.Muon(
            coefs[1:-1],
            0.01 * factor,
            weight_decay=0.2 / factor,
            ns_steps=solver.n_steps,
            adjust_lr_fn="match_rms_adamw",
        ),
    ]
    batches = list(zip(torch.tensor(X).split(32), torch.tensor(y).split(32), strict=True))
    for values, target in batches * 3:
        for coef, intercept in zip(coefs[:-1], intercepts[:-1], strict=True):
            values = torch.tanh(values @ coef + intercept)
        ((values @ coefs[-1] + intercepts[-1])[:, 0] - target).square().mean().mul(0.5).backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    expected = torch.cat([array.detach().ravel() for array in coefs + intercepts])
    assert_allclose(weights_of(model.fit(X, y)), expected, rtol=1e-8, atol=1e-10)


def plain_trainer(engine):
    settings = {"learning_rate_init": 1.0, "weight_decay": 0.0, "random_state": 0}
    return Trainer(
        classic.MLPRegressor((40, 70, 3), solver=Muon(n_steps=5), engine=engine, **settings), X, y
    )


def test_a_given_gradient_keeps_its_directions_and_loses_their_sizes(engine):
    trainer, rng = plain_trainer(engine), np.random.default_rng(0)
    left, _, right = np.linalg.svd(rng.normal(size=(40, 70)), full_matrices=False)
    before, gradient = trainer.weights.copy(), np.zeros_like(trainer.weights)
    trainer.split(gradient)["coef_1"][...] = left * np.geomspace(1, 0.01, 40) @ right
    trainer.apply(gradient)
    steps = trainer.split(before - trainer.weights)
    sizes = left.T @ steps["coef_1"] @ right.T / (0.3 * 70**0.5)
    assert_allclose(sizes, np.diag(np.diag(sizes)), atol=1e-10)
    assert_allclose(np.diag(sizes), 0.95, atol=0.27)
    assert not steps["coef_2"].any()  # A gradient of zeros has no direction.


def test_a_frozen_matrix_stays(engine):
    trainer = plain_trainer(engine)
    trainer.step()
    before = trainer.split(trainer.freeze("coef_2").weights.copy())
    trainer.step()
    after = trainer.split(trainer.weights)
    assert_array_equal(after["coef_2"], before["coef_2"])
    assert (after["coef_1"] != before["coef_1"]).any()


def test_with_one_hidden_layer_it_is_adamw_and_says_so():
    with pytest.warns(UserWarning, match="solver='muon' has no effect beyond AdamW's"):
        model = classic.MLPRegressor(4, solver="muon", max_iter=2, random_state=0).fit(X, y)
    assert_array_equal(weights_of(model), weights_of(model.set_params(solver="adamw").fit(X, y)))


@pytest.mark.parametrize("bad", [{"rms": 0}, {"n_steps": 0}, {"n_steps": 21}])
def test_bad_settings(bad):
    with pytest.raises(ValueError, match=f"solver__{next(iter(bad))}"):
        MLPRegressor(solver=Muon(**bad)).fit(X, y)
