"""The evolved estimators, as their users see them."""

import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_iris, make_friedman1
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

from evolution.graphs import assert_valid_and_live
from skmlp import EvolvedClassifier, EvolvedRegressor
from skmlp._evolution.generation import Generation
from skmlp.callbacks import Callback, Checkpoint, ValidateAtStart
from skmlp.losses import Quantile
from skmlp.optimizers import Optimizer
from skmlp.preprocessing import TabularPreprocessor

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error")]

X, Y = make_friedman1(300, 7, noise=0.5, random_state=0)
QUICK = {"max_iter": 5, "n_updates": 30, "population_size": 6, "polish": 4, "random_state": 0}


def quick(kind=EvolvedRegressor, **params):
    return kind(**QUICK | params)


def assert_same_graph(first, second):
    for key, values in first.graph_.items():
        assert_array_equal(values, second.graph_[key])


def expected_failures(estimator):
    reason = "Repeated rows fall into other folds and batches than a weighted row does."
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(names, reason)


@pytest.mark.filterwarnings("default")
@parametrize_with_checks(
    [EvolvedClassifier(), EvolvedRegressor()], expected_failed_checks=expected_failures
)
def test_scikit_learn_check(estimator, check):
    check(estimator)


def test_defaults_learn_friedman():
    X, y = make_friedman1(2500, 15, noise=0.5, random_state=1)
    model = EvolvedRegressor(random_state=0).fit(X[:500], y[:500])
    assert model.score(X[500:], y[500:]) > 0.93
    assert model.support_[:5].all()
    assert model.n_weights_ <= 170


def test_search_from_an_empty_graph_finds_the_inputs_that_matter():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 30))
    y = np.abs(X[:, 3]) + X[:, 3] + X[:, 17] + 0.1 * rng.normal(size=600)
    empty = {"preheat_nodes": 0, "preheat_edges": 0, "max_weights": 40, "size_penalty": 0.03}
    assert quick(**empty, max_iter=0).fit(X, y).n_weights_ == 1
    search = {"max_iter": 25, "n_updates": 100, "population_size": 12}
    models = [quick(**empty, **search, random_state=seed).fit(X, y) for seed in range(3)]
    assert min(model.score(X, y) for model in models) > 0.98
    # About one search in ten keeps an input that it does not need.
    assert [np.flatnonzero(model.support_).tolist() for model in models].count([3, 17]) >= 2


def test_graph_is_the_model():
    model = quick(EvolvedClassifier, activation="tanh").fit(*load_iris(return_X_y=True))
    graph, rows = model.graph_, load_iris().data
    values = list(model.preprocessor_.transform(rows).T)
    for node in range(len(values), len(graph["kinds"])):
        edges = np.flatnonzero(graph["targets"] == node)
        total = np.full(len(rows), graph["biases"][node])
        total += sum(graph["weights"][e] * values[graph["sources"][e]] for e in edges)
        values.append(np.tanh(total) if graph["kinds"][node] == "hidden" else total)
    assert_allclose(np.transpose(values[-3:]), model.decision_function(rows), atol=1e-4)
    assert graph["names"][[0, -1]].tolist() == ["x0", "2"]
    assert model.n_weights_ == len(graph["weights"]) + (graph["kinds"] != "input").sum()
    assert_valid_and_live(model._network)


def test_support_names_the_columns_of_a_raw_table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"same": 1.0, "hue": rng.choice(["red", "green", "blue"], 400)})
    table["noise"], table["size"] = rng.normal(size=400), rng.normal(size=400)
    y = 3 * (table["hue"] == "red") + table["size"] + 0.3 * rng.normal(size=400)
    model = quick(max_weights=3, max_iter=12, mutation_rate=0.5).fit(table, y)
    assert table.columns[model.support_].tolist() == ["hue", "size"]
    assert set(model.graph_["names"][model.used_inputs_]) == {"hue_red", "size"}
    assert not model.input_jacobian(table[:3])[:, 0, 2].any()
    with pytest.raises(AttributeError, match="PCA"):
        _ = quick(preprocessor=PCA(3)).fit(X, Y).support_


def test_seed_repeats_on_any_thread_count_and_from_resolved_params():
    model = quick(n_threads=1, random_state=None).fit(X, Y)
    assert "auto" not in [v for v in model.resolved_params_.values() if isinstance(v, str)]
    for n_threads in (1, 2, 5):
        again = EvolvedRegressor(**model.resolved_params_ | {"n_threads": n_threads}).fit(X, Y)
        assert_same_graph(model, again)
    assert not np.array_equal(
        quick().fit(X, Y).predict(X), quick(random_state=1).fit(X, Y).predict(X)
    )


def test_engines_and_sparse_rows_agree():
    rows = X * (X > 0.3)
    model = quick(max_iter=3, n_updates=10, dtype="float64", preprocessor=None)
    expected = clone(model).fit(rows, Y).predict(rows)
    for engine, table in [("numpy", rows), ("native", scipy.sparse.csr_array(rows))]:
        found = clone(model).set_params(engine=engine).fit(table, Y).predict(table)
        assert_allclose(found, expected, rtol=1e-6)


def test_selection_is_by_the_held_out_loss_after_training():
    labels = np.median(Y) < Y
    model = quick(EvolvedClassifier, size_penalty=0, max_iter=8)
    model.fit(X[:200], labels[:200], X_val=X[200:], y_val=labels[200:])
    found, history = log_loss(labels[200:], model.predict_proba(X[200:])), model.history_
    assert_allclose([-model.best_validation_score_, min(history["generation_best"])], found, 1e-5)
    best = history["best"].index(True)
    assert history["epoch"][best] == model.best_iter_
    assert history["n_weights"][best] == model.n_weights_
    assert_allclose(history["validation_score"], -np.minimum.accumulate(history["generation_best"]))


@pytest.mark.parametrize("limit", [1, 2, 7, 25])
def test_size_limit_holds_throughout(limit):
    model = quick(max_weights=limit, mutation_odds=(0.5, 0, 0.5, 0), mutation_rate=1).fit(X, Y)
    assert max(model.history_["n_weights"]) <= limit


class Watch(Callback):
    def __init__(self):
        self.sizes = []

    def on_update(self, state):
        self.sizes.append((state.epoch, len(state.weights["coef_0"])))


@pytest.mark.parametrize(("polish", "last"), [(4, 4 * 30), (0, 6 * 30)])
def test_last_generation_polishes_one_graph_and_watching_changes_nothing(polish, last):
    watch = Watch()
    watched = quick(polish=polish, callbacks=[watch, ValidateAtStart()]).fit(X, Y)
    assert np.bincount([epoch for epoch, _ in watch.sizes]).tolist() == [180] * 4 + [last]
    assert (len({size for epoch, size in watch.sizes if epoch == 4}) == 1) == bool(polish)
    assert_same_graph(watched, quick(polish=polish).fit(X, Y))


def test_refit_learns_the_held_out_rows_and_keeps_their_fair_score():
    y = np.where(np.arange(300) < 240, Y, Y + 20)
    plain, refitted = (
        quick(refit=refit, validation_split="last").fit(X, y) for refit in (False, True)
    )
    assert refitted.predict(X).mean() > plain.predict(X).mean() + 2
    assert refitted.validation_scores_ == plain.validation_scores_
    with pytest.warns(UserWarning, match="refit=True has no effect"):
        quick(refit=True).fit(X, Y, X_val=X, y_val=Y)


def test_stalled_search_still_polishes():
    watch = Watch()
    model = quick(max_iter=500, n_iter_no_change=1, callbacks=[watch]).fit(X[:40], Y[:40])
    assert model.stop_reason_ == "no_improvement"
    assert sum(epoch == model.n_iter_ - 1 for epoch, _ in watch.sizes) == 4 * 30


@pytest.mark.parametrize("early_stopping", [True, False])
def test_warm_start_evolves_further(early_stopping):
    model = quick(warm_start=True, size_penalty=0, early_stopping=early_stopping).fit(X, Y)
    before = min(model.history_["generation_best"])
    model = pickle.loads(pickle.dumps(model)).fit(X, Y)
    assert model.history_["epoch"] == list(range(1, 11))
    assert (
        model.history_["generation_best"][5] < 1.1 * before < model.history_["generation_best"][0]
    )
    assert min(model.history_["generation_best"]) < before
    assert model.set_params(max_weights=12).fit(X, Y).n_weights_ <= 12
    with pytest.raises(ValueError, match="activation changed"):
        model.set_params(activation="relu").fit(X, Y)


class Crash(Callback):
    def __init__(self, epoch):
        self.epoch, self.seen = epoch, []

    def on_epoch_end(self, state):
        self.seen.append(state.epoch)
        if state.epoch == self.epoch:
            raise KeyboardInterrupt


@pytest.mark.parametrize("epoch", [2, 4])
def test_checkpoint_resumes_the_population(tmp_path, epoch):
    with pytest.raises(KeyboardInterrupt):
        quick(callbacks=[Checkpoint(tmp_path), Crash(epoch)]).fit(X, Y)
    resumed = quick(callbacks=[Checkpoint(tmp_path), watch := Crash(None)]).fit(X, Y)
    assert watch.seen == list(range(epoch + 1, 6))
    assert_same_graph(resumed, quick().fit(X, Y))


@pytest.mark.parametrize("n_threads", [1, 2])
def test_callback_stops_a_long_generation(n_threads):
    class Stop(Callback):
        def on_progress(self, state):
            self.calls = getattr(self, "calls", 0) + 1
            if self.calls > 3:
                state.stop("enough")

    model = quick(n_updates=10**6, polish=1, callbacks=[Stop()], n_threads=n_threads).fit(X, Y)
    assert (model.stop_reason_, model.n_iter_) == ("enough", 0)


def test_max_time_shortens_the_generations(monkeypatch):
    """On a clock that only updates move, one generation as planned would take 600 seconds."""
    lengths, fit = [], Generation.fit

    def counted_fit(generation, make):
        lengths.append(len(generation.rates))
        return fit(generation, make)

    def clock():
        return 1 + sum(lengths) / 1000

    monkeypatch.setattr(Generation, "fit", counted_fit)
    monkeypatch.setattr("time.time", clock)
    monkeypatch.setattr("skmlp._evolution.search.time", SimpleNamespace(perf_counter=clock))
    long = {"max_iter": 10**6, "n_updates": 10**5, "n_iter_no_change": np.inf}
    model = quick(**long, max_time=10, n_threads=1).fit(X, Y)
    assert model.stop_reason_ == "max_time"
    assert model.n_iter_ >= 25
    assert 9_000 <= sum(lengths) <= 10_000
    assert lengths[-1] > max(lengths[:-1]), "time is left for the polish"


def test_pickle_holds_no_private_path():
    model = quick().fit(X, Y)
    saved = pickle.dumps(model)
    assert b"skmlp._" not in saved
    assert_array_equal(pickle.loads(saved).predict(X), model.predict(X))


class Sign(Optimizer):
    default_rate = 0.01

    def step(self, weights, gradient, slots, rate, t):
        return -rate * np.sign(gradient)


@pytest.mark.parametrize(
    "params",
    [
        *({"solver": solver} for solver in ("sgd", "adam", "rmsprop", "rprop", Sign())),
        *({"loss": loss} for loss in ("huber", "poisson", Quantile([0.1, 0.5, 0.9]))),
        {"preprocessor": TabularPreprocessor(scaling="standard"), "batch_size": "full"},
    ],
    ids=str,
)
def test_shared_options_work(params):
    assert quick(**params).fit(X, Y).score(X, Y) > 0.6


def test_diverged_individuals_rank_last(monkeypatch):
    train, calls = Generation._train, []

    def failing(self, engine, strength):
        calls.append(None)
        if len(calls) % 2 or len(calls) > 18:
            engine.write("weights", np.nan)
        return train(self, engine, strength)

    monkeypatch.setattr(Generation, "_train", failing)
    with pytest.warns(ConvergenceWarning, match="diverged in epoch 4"):
        model = quick(n_threads=1).fit(X, Y)
    assert model.stop_reason_ == "diverged"
    assert model.score(X, Y) > 0.5
    with pytest.raises(ValueError, match="non-finite parameter weights"):
        quick().fit(X, Y)


@pytest.mark.parametrize(
    "params",
    [
        {"solver": "lm"},
        {"solver": "lbfgs"},
        {"engine": "torch"},
        {"activation": ["relu", "tanh"]},
        {"learning_rate": "adaptive"},
        {"mutation_odds": (0.5, 0.5, 0.5, 0)},
        {"mutation_odds": (1.5, -0.5, 0, 0)},
        {"mutation_odds": 1},
        {"mutation_rate": "auto"},
        {"n_survivors": 6},
        {"population_size": 2.5},
        {"max_weights": 0},
        {"max_weights": 10, "preheat_nodes": 10},
        {"preheat_depth": 2, "preheat_nodes": 1},
        {"size_penalty": -1},
        {"n_updates": 0},
    ],
    ids=str,
)
def test_bad_setting_is_named(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        quick(**params).fit(X, Y)
