"""Members that train as one batch of networks end where the native engine takes each alone."""

from dataclasses import replace

import numpy as np
import pytest
from native.cases import Problem, assert_close
from numpy.testing import assert_allclose

from skmlp import MLPClassifier, MLPRegressor
from skmlp._engine.interface import Updates
from skmlp._training import executors
from skmlp.callbacks import Callback, Checkpoint

from .tables import raw_table
from .test_torch_engine import ON_CUDA, OPTIONS, SHORT, backend, engines  # noqa: F401

from skmlp._engine.stacked import Stack, Stacks  # isort: skip  # The line above skips without torch.

# vmap warns where it falls back on a loop over the members.
pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings(
        "error::UserWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
    ),
]
DENSE = [changes for changes in OPTIONS if not {"sparse", "n_rows"} & changes.keys()]
DENSE += [{"offset": True, "linear_path": True}, {"monotone": True, "input_scales": True}]


def members(changes):
    """Three of one shape, with other rows, weights, rates, penalties and dropout."""
    problems = [Problem(**SHORT | changes) for _ in range(3)]
    for i, (problem, n_rows) in enumerate(zip(problems, (58, 54, 40), strict=True)):
        problem.data = problem.data._replace(X=problem.data.X + i / 10)
        problem.rows, n_updates = problem.rows[-n_rows:], -(-n_rows // 9)
        problem.rates, problem.strengths = problem.rates[:n_updates], problem.strengths[:n_updates]
        if "ramp_start" in problem.network.constants:
            problem.network.constants["ramp_start"][...] *= 1 + i
            problem.network.constants["ramp_slope"][...] /= 1 + i
        first = problem.method
        blocks = [b._replace(rate=b.rate * (1 + i), l2=b.l2 * (1 + i)) for b in first.blocks]
        dropouts = [d._replace(rate=d.rate / (1 + i)) for d in first.dropouts]
        problem.method = replace(problem.method, blocks=tuple(blocks), dropouts=tuple(dropouts))
        problem.weights *= 1 - i / 10
    return problems


def updates_of(problem, data, first_update=0):
    size = problem.case.batch_size
    return Updates(data, problem.rows, size, first_update, problem.rates, problem.strengths)


@pytest.mark.parametrize(
    "backend", ["recorded", pytest.param("cuda", marks=ON_CUDA)], indirect=True
)
@pytest.mark.parametrize("changes", DENSE, ids=str)
def test_option(changes, backend):  # noqa: F811
    problems, stacks = members(changes), Stacks()
    pairs = [engines(problem, backend, seed) for seed, problem in enumerate(problems)]
    staged = [ours.stage(p.data) for p, (ours, _) in zip(problems, pairs, strict=True)]
    for epoch, active in enumerate([(0, 1, 2), (0, 2)]):
        work = {pairs[i][0]: updates_of(problems[i], staged[i], 7 * epoch + i) for i in active}
        results = stacks.train(work)
        for i in active:
            (ours, theirs), dtype = pairs[i], problems[i].case.dtype
            assert_close(results[ours](), problems[i].train(theirs, 7 * epoch + i), dtype)
            for buffer in ("weights", "slots"):
                assert_close(ours.read(buffer), theirs.read(buffer), dtype)


def test_one_that_diverges_stops_short_and_harms_no_other(backend):  # noqa: F811
    problems = members({"rule": "sgd", "activations": ("relu",)})
    problems[1].rates *= 1e60
    pairs = [engines(problem, backend) for problem in problems]
    both = list(zip(problems, pairs, strict=True))
    results = Stacks().train({e: updates_of(p, e.stage(p.data)) for p, (e, _) in both})
    for i, (problem, (ours, theirs)) in enumerate(both):
        costs, expected = results[ours](), problem.train(theirs)
        assert (len(costs) < len(problem.rates)) == (i == 1)
        assert_allclose(costs[:-1], expected[:-1], rtol=1e-8)
        assert_allclose(ours.read("weights"), theirs.read("weights"), rtol=1e-8, atol=1e-12)


SMALL = {"hidden_layer_sizes": (8, 8), "max_iter": 4, "batch_size": 40, "n_members": 3}
SMALL |= {"dtype": "float64", "embedding": "piecewise", "random_state": 0}


@pytest.fixture(params=["torch", pytest.param("cuda", marks=ON_CUDA)])
def engine(request, monkeypatch):
    monkeypatch.setattr(executors, "_STACKING", (request.param,))
    return request.param


@pytest.fixture
def sizes(monkeypatch):
    """How many members each call of a stack trained."""
    seen, train = [], Stack.train
    monkeypatch.setattr(Stack, "train", lambda s, group: seen.append(len(group)) or train(s, group))
    return seen


@pytest.mark.parametrize(
    ("params", "largest"),
    [
        ({"candidates": [{}, {"dropout": 0.3, "weight_decay": 0.1}, {"activation": "tanh"}]}, 4),
        ({"n_init": 2, "refit": True, "n_iter_no_change": 1}, 3),
        ({"solver": "lbfgs", "batch_size": "auto"}, 0),
    ],
)
def test_fit_equals_the_default_engine(params, largest, engine, sizes):
    table, labels, _ = raw_table()
    ours, theirs = (
        MLPClassifier(engine=name, **SMALL | params).fit(table, labels) for name in (engine, "auto")
    )
    assert max(sizes, default=0) == largest
    assert_allclose(ours.predict_proba(table), theirs.predict_proba(table), atol=1e-8)
    assert_allclose(ours.history_["loss"], theirs.history_["loss"], rtol=1e-8)


class Failure(Callback):
    def __init__(self, error=None):
        self.error, self.epochs = error, []

    def on_epoch_end(self, state):
        self.epochs.append(state.epoch)
        if self.error and (state.member, state.epoch) == (1, 3):
            raise self.error


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_after_a_failure_every_member_resumes(error, engine, tmp_path):
    table, _, y = raw_table()
    model, saving = MLPRegressor(engine=engine, **SMALL), Checkpoint(tmp_path, every=None)
    before, after = Failure(error), Failure()
    with pytest.raises(error):
        model.set_params(callbacks=[saving, before]).fit(table, y)
    model.set_params(callbacks=[saving, after]).fit(table, y)
    assert sorted(before.epochs + after.epochs) == sorted([1, 2, 3, 4] * 3)
    expected = MLPRegressor(**SMALL).fit(table, y).predict(table)
    assert_allclose(model.predict(table), expected, rtol=1e-8)


def test_more_members_than_fit_at_once_train_in_waves(engine, sizes, monkeypatch):
    monkeypatch.setattr(executors, "_MOST_TOGETHER", 2)
    table, _, y = raw_table()
    ours, theirs = (MLPRegressor(engine=e, **SMALL).fit(table, y) for e in (engine, "auto"))
    assert set(sizes) == {2}
    assert np.allclose(ours.predict(table), theirs.predict(table), rtol=1e-8)
