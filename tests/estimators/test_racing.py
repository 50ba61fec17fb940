"""Candidates start on one fold, the useful ones go on, and their members end on all rows."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import problem
from scipy.stats import loguniform
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, ParameterGrid, ParameterSampler
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skmlp import MLPClassifier, MLPRegressor, Trainer, classic, search_space
from skmlp.callbacks import Callback, Checkpoint
from skmlp.preprocessing._fold_encoding.fold_encoder import FoldEncoder

X, y = problem("regression", 450)
SMALL = {"hidden_layer_sizes": (16,), "max_iter": 4, "random_state": 0, "n_threads": 1}
#: The second learns next to nothing.
LISTED = [{}, {"max_iter": 1, "input_dropout": 0.9}, {"activation": "tanh"}]


class Runs(Callback):
    def __init__(self):
        self.seen = []

    def on_attempt_end(self, state):
        self.seen.append((state.candidate, state.refit))


def racer(**params):
    return MLPRegressor(**SMALL | {"n_members": 3, "candidates": LISTED} | params)


def test_a_useless_candidate_has_one_fold_and_only_the_kept_are_refitted():
    runs = Runs()
    model = racer(callbacks=[runs]).fit(X, y)
    kept = np.flatnonzero(model.candidates_["weight"]).tolist()
    assert runs.seen[:3] == [(0, False), (1, False), (2, False)]
    assert runs.seen.count((1, False)) == 1
    assert runs.seen[-3 * len(kept) :] == [(number, True) for number in kept for _ in range(3)]
    assert sum(is_refit for _, is_refit in runs.seen) == 3 * len(kept)
    assert model.candidates_["params"] == LISTED
    assert np.isfinite(model.oob_prediction_).all()


def test_few_rows_cannot_drop_a_candidate_early():
    runs = Runs()
    racer(callbacks=[runs]).fit(X[:100], y[:100])
    assert runs.seen.count((1, False)) == 3
    assert (1, True) not in runs.seen


def test_a_cancel_leaves_out_the_member_that_it_struck():
    class Stop(Callback):
        def on_epoch_end(self, state):
            if state.member == 1:
                state.stop("enough", scope="fit")

    model = racer(callbacks=[Stop()]).fit(X, y)
    assert model.stop_reason_ == "enough"
    assert {member.n_iter_ for member in model.members_} == {SMALL["max_iter"]}


def test_a_dropped_candidate_does_not_gain_from_an_easy_fold():
    folds = list(KFold(3).split(X))
    noisy = y + 3 * y.std() * np.random.default_rng(0).normal(size=450) * (np.arange(450) >= 150)
    model = racer(validation_split=folds).fit(X, noisy)
    scores = model.candidates_["validation_score"]
    alone = racer(validation_split=folds, candidates=LISTED[1:2]).fit(X, noisy)
    assert model.candidates_["weight"][1] == 0
    assert scores.argmin() == 1
    assert scores[1] == pytest.approx(alone.oob_score_, rel=0.2)


def test_a_short_refit_learns_the_held_out_rows_and_leaves_their_predictions():
    single = racer(candidates=None, n_members=1, validation_split="last", max_iter=30)
    rows, shifted = np.c_[X, np.arange(450) >= 405], y + 2 * y.std() * (np.arange(450) >= 405)
    before, after = (clone(single).set_params(refit=r).fit(rows, shifted) for r in (False, 0.5))
    assert_array_equal(after.oob_prediction_, before.oob_prediction_)
    errors = [abs(m.predict(rows) - shifted)[405:].mean() for m in (before, after)]
    assert errors[1] < 0.9 * errors[0]
    is_refit = np.array(after.history_["refit"], bool)
    assert is_refit.sum() == np.ceil(before.best_iter_ / 2)
    # It goes on from trained weights, so its first epoch is better than the very first.
    plain = clone(single).set_params(refit=0.5).fit(X, y).history_
    assert plain["loss"][plain["refit"].index(True)] < plain["loss"][0] / 2


@pytest.mark.parametrize("refit", [0.0, 1, 1.5, "yes", None])
def test_a_wrong_refit_is_refused(refit):
    with pytest.raises(ValueError, match="'refit' parameter"):
        racer(refit=refit).fit(X, y)


def test_a_trainer_goes_back_to_any_run_of_a_race():
    expected, trainer, states = racer().fit(X, y), Trainer(racer(), X, y), []
    while not trainer.done:
        trainer.step(2)
        states.append(trainer.get_state())
        assert trainer.done or trainer.to_estimator().stop_reason_ == "unfinished"
        if not trainer.attempt_over:
            trainer.run_attempt()
        states.append(trainer.get_state())
    for state in [*states[4:8], *states[-3:]]:
        model = trainer.set_state(state).finish()
        assert_array_equal(model.predict(X), expected.predict(X))
        assert_allclose(*(m.candidates_["validation_score"] for m in (model, expected)))


def test_a_fit_that_is_killed_in_a_refit_resumes(tmp_path):
    class Crash(Callback):
        def on_epoch_end(self, state):
            if state.refit and state.member % 3 == 1:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        racer(callbacks=[Checkpoint(tmp_path, None), Crash()]).fit(X, y)
    resumed = racer(callbacks=[Checkpoint(tmp_path, None)]).fit(X, y)
    assert_array_equal(resumed.predict(X), racer().fit(X, y).predict(X))


GRID = {"alpha": [1e-4, 1], "dropout": [0, 0.3]}


@pytest.mark.parametrize("grid", [GRID, ParameterGrid(GRID)])
def test_a_grid_is_the_list_of_its_cells(grid):
    cells = [{"alpha": a, "dropout": d} for a in (1e-4, 1) for d in (0, 0.3)]
    model, listed = (racer(candidates=each).fit(X, y) for each in (grid, cells))
    assert model.candidates_["params"] == cells
    assert model.candidates is grid
    assert_array_equal(model.predict(X), listed.predict(X))
    assert_array_equal(
        MLPRegressor(**model.resolved_params_).fit(X, y).predict(X), model.predict(X)
    )


def test_a_sampler_follows_its_own_seed_or_else_the_estimators():
    def draws(own, seed):
        sampler = ParameterSampler({"alpha": loguniform(1e-4, 1)}, 3, random_state=own)
        model = racer(candidates=sampler, random_state=seed, max_iter=1)
        assert model.fit(X, y).candidates_["params"] == model.fit(X, y).candidates_["params"]
        return model.candidates_["params"], [*sampler]

    for own in 5, np.random.RandomState(5):
        used, expected = draws(own, 0)
        assert used == expected
    assert draws(None, 0)[0] == draws(None, 0)[0] != draws(None, 1)[0]


def test_a_checkpoint_knows_a_sampler_whatever_numpy_has_drawn_since(tmp_path):
    def n_files():
        sampler = ParameterSampler({"alpha": loguniform(1e-4, 1)}, 2)
        racer(candidates=sampler, max_iter=1, callbacks=[Checkpoint(tmp_path)]).fit(X, y)
        np.random.random()
        return len([*tmp_path.glob("*decisions")])

    assert n_files() == n_files() == 1


@pytest.mark.parametrize(
    ("candidates", "message"),
    [
        ({"dropout": 0.3}, "A dict in candidates is a grid"),
        ({"dropout": []}, "A dict in candidates is a grid"),
        ({"alpha": loguniform(1e-4, 1)}, "ParameterSampler"),
        ({"n_members": [2, 3]}, "changes n_members"),
        ({"mlp__alpha": [1]}, "changes 'mlp__alpha'"),
        (dict.fromkeys("abcdefghijklmnopqrstuvwxyz", tuple(range(10))), "at most 10,000"),
        (iter([{}]), "a grid"),
    ],
)
def test_a_wrong_grid_is_refused(candidates, message):
    with pytest.raises(ValueError, match=message):
        racer(candidates=candidates).fit(X, y)


def test_the_search_space_has_the_keys_of_the_wrapper():
    wrapper = TransformedTargetRegressor(make_pipeline(StandardScaler(), MLPRegressor(dropout=0.1)))
    space = search_space(wrapper)
    assert space.keys() <= wrapper.get_params().keys()
    assert "regressor__mlpregressor__learning_rate_init" in space
    assert "regressor__mlpregressor__dropout" not in space
    with pytest.raises(ValueError, match="holds one"):
        search_space(make_pipeline(Ridge()))


@pytest.mark.parametrize(
    "model",
    [
        MLPRegressor(),
        MLPClassifier(),
        MLPRegressor(solver="lbfgs"),
        MLPRegressor(solver="muon"),
        MLPRegressor(solver="sgd", dropout=[0.1, 0.1], loss="absolute_error"),
        MLPRegressor(hidden_layer_sizes=()),
        MLPRegressor(preprocessor="standard"),
        classic.MLPClassifier(),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("error:.*no effect")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_every_draw_from_the_search_space_takes_effect(model):
    sampler = ParameterSampler(search_space(model), 8, random_state=0)
    model = clone(model).set_params(candidates=sampler, max_iter=1, n_members=2)
    model.fit(X, y if isinstance(model, MLPRegressor) else y > 0)
    assert np.isfinite(model.candidates_["validation_score"]).sum() == 8


def test_later_folds_are_searched_beside_training_or_else_only_if_needed(monkeypatch):
    threads, generate = [], FoldEncoder.generate

    def recorded(*arguments):
        threads.append(threading.current_thread())
        return generate(*arguments)

    monkeypatch.setattr(FoldEncoder, "generate", recorded)
    listed = [{"generated_features": "products"}, LISTED[1] | {"generated_features": "ratios"}]
    target, main = y + X[:, 0] * X[:, 1], threading.main_thread()
    alone = racer(candidates=listed).fit(X, target)
    assert threads == [main] * 4  # Three folds, and one of the candidate that is dropped.
    threads.clear()
    together = racer(candidates=listed, n_threads=2).fit(X, target)
    assert [thread is main for thread in threads] == [True] * 2 + [False] * 4
    assert_array_equal(together.predict(X), alone.predict(X))
