"""Short seeded fits that between them pass through all of the package, by its public names only.

A case returns what is to be compared. It must run on the oldest commit that serves as a base.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse
from deploy.tables import classes_of, mixed_table, numeric_table, worded_table
from sklearn.base import clone
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler

from same_bits.records import describe, reloaded
from skmlp import (
    EvolvedClassifier,
    EvolvedRegressor,
    MLPClassifier,
    MLPRegressor,
    Trainer,
    callbacks,
    classic,
    losses,
    optimizers,
    schedules,
)
from skmlp.distributed import fit_mpi
from skmlp.preprocessing import AffineScaler, Embedding, TabularPreprocessor
from skmlp.regularizers import Dropout, NormConstraint, Penalty

X, y = numeric_table(150, 5)
TABLE, TARGET = mixed_table(300)
LABELS, THREE = classes_of(y), classes_of(TARGET, ["high", "low", "middle"])
SPARSE = scipy.sparse.csr_array(X * (X > 0))
WORDS = scipy.sparse.csr_array(np.random.default_rng(0).poisson(0.02, (150, 600)).astype(float))
WEIGHTS = np.random.default_rng(0).integers(4, size=300) / 2
GROUPS = np.arange(300) // 7

FIRST_ORDER = "adam adamw adamax adabelief padam adagrad adadelta rmsprop sgd rprop".split()  # noqa: SIM905
ACTIVATIONS = """
    relu leaky_relu elu selu gelu silu mish softplus tanh logistic softsign bent_identity sine
    radial_basis hard_limit identity
""".split()  # noqa: SIM905
#: MPICH and its transports stay on this machine.
LOCAL_MPI = {"HYDRA_LAUNCHER": "fork", "HYDRA_IFACE": "lo", "UCX_TLS": "self,sm"}
LOCAL_MPI |= {"FI_TCP_IFACE": "lo", "FI_SOCKETS_IFACE": "lo", "MPIEXEC_TIMEOUT": "400"}


def build(kind, **params):
    return kind(**{"random_state": 0} | params)


SMALL = {"hidden_layer_sizes": (8, 6), "max_iter": 5}
SEARCH = {"max_iter": 5, "n_updates": 10, "polish": 2, "population_size": 6}
regressor = partial(build, MLPRegressor, **SMALL, n_members=2)
classifier = partial(build, MLPClassifier, **SMALL, n_members=2)
classic_regressor = partial(build, classic.MLPRegressor, **SMALL, batch_size=32)
classic_classifier = partial(build, classic.MLPClassifier, **SMALL, batch_size=32)
evolved_regressor = partial(build, EvolvedRegressor, **SEARCH)
evolved_classifier = partial(build, EvolvedClassifier, **SEARCH)


def fit(model, X, y, **arguments):
    """The fit, and a warm start of its pickle, which brings the optimizer's state to light."""
    model = clone(model).fit(X, y, **arguments)
    found = {"fit": describe(model, X)}
    again = reloaded(model).set_params(warm_start=True, max_iter=2)
    return found | {"warm start": describe(again.fit(X, y, **arguments), X)}


def stream(model, X, y, begin_with_fit=False, **arguments):
    model = clone(model).fit(X, y) if begin_with_fit else clone(model)
    for rows in (slice(100), slice(100, None), slice(50, 120)):
        model = reloaded(model.partial_fit(X[rows], y[rows], **arguments))
    return describe(model, X)


class Cancel(callbacks.Callback):
    """Ends a fit in the middle of an epoch of one member."""

    def __init__(self, member, update):
        self.member, self.update = member, update

    def on_update(self, state):
        if (state.member, state.update) == (self.member, self.update):
            state.stop(scope="fit")


class CancelAtEpoch(callbacks.Callback):
    def on_epoch_end(self, state):
        if state.epoch == 2:
            state.stop(scope="fit")


class Listen(callbacks.Callback):
    """Notes each event, and changes a gradient and the rate."""

    def __init__(self):
        self.heard = []

    def note(self, event, state):
        self.heard.append(f"{event} {state.member} {state.attempt} {state.epoch} {state.update}")

    def on_fit_begin(self, fit):
        self.heard.append(f"fit {fit.n_members} {fit.n_attempts}")

    def on_member_begin(self, fit, member):
        self.heard.append(f"member {member}")

    def on_member_end(self, fit, member):
        self.heard.append(f"end of member {member}")

    def on_attempt_begin(self, state):
        self.note("attempt", state)

    def on_gradient(self, state):
        state.gradient[:3] *= 0.5

    def on_update(self, state):
        self.note(f"update {state.batch_loss!r}", state)

    def on_validation(self, state):
        self.note(f"validation {state.validation_score!r}", state)

    def on_new_best(self, state):
        self.note("best", state)

    def on_epoch_end(self, state):
        self.note("epoch", state)
        state.log("norm", float(np.abs(state.weights["coef_0"]).sum()))
        if state.epoch == 2:
            state.override_learning_rate(0.003)

    def on_attempt_end(self, state):
        self.note(f"end by {state.stop_reason}", state)


def listen():
    model = regressor(n_init=2, refit=True, n_threads=1, callbacks=[listener := Listen()])
    return describe(model.fit(X, y), X) | {"events": listener.heard}


def resume(model, X, y, cancel):
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, more in {"cancelled": [cancel], "resumed": [], "loaded": []}.items():
            saving = [callbacks.Checkpoint(folder, every=None), *more]
            again = clone(model).set_params(n_threads=1, callbacks=saving)
            found[name] = describe(again.fit(X, y), X)
    return found


def step(model, X, y):
    trainer = Trainer(model, X, y)
    found = {"loss": trainer.loss(), "forward": trainer.forward(), "gradient": trainer.gradient()}
    found |= {"names": list(trainer.parameter_names), "rows": trainer.batch_indices}
    trainer.step(3)
    state = reloaded(trainer.get_state())
    found |= {"weights": trainer.weights.copy(), "epoch": trainer.run_epoch()}
    found["so far"] = describe(trainer.to_estimator(), X)
    model = Trainer(model, X, y).set_state(state).finish()
    found["finished"] = describe(model, X)
    tuner = Trainer.from_estimator(model, X, y).freeze("coef_0")
    return found | {"tuned": describe(tuner.finish(), X)}


def steer_by_hand():
    trainer = Trainer(regressor(n_init=2), X, y)
    trainer.apply(0.5 * trainer.gradient())
    trainer.weights = np.round(trainer.weights, 2)
    found = {"score": trainer.validate(), "gauss_newton": list(trainer.gauss_newton())}
    trainer.next_attempt()
    return found | describe(trainer.finish(), X)


def diverge():
    found = {}
    for rate in (0.3, 1.0, 1e6):
        try:
            model = classic_regressor(solver="sgd", learning_rate_init=rate, n_init=2, max_iter=30)
            found[rate] = describe(model.fit(X, y), X)
        except ValueError as error:
            found[rate] = str(error)
    return found


def look_inside():
    model = regressor(preprocessor="standard").fit(X, y)
    found = {"hidden": model.hidden_features(X), "std": list(model.predict(X, return_std=True))}
    found["jacobian"] = model.input_jacobian(X[:9])
    found["tabular jacobian"] = classifier().fit(X, LABELS).input_jacobian(X[:9])
    model.coefs_[0] *= 0.5
    return found | {"edited": describe(model.partial_fit(X, y), X)}


def transform(transformer, X, y):
    transformer = clone(transformer)
    found = {"training": transformer.fit_transform(X, y), "later": transformer.transform(X[:40])}
    return found | {"names": reloaded(transformer).get_feature_names_out()}


def serve(model, X, y, **arguments):
    """A fit, with its intervals, its explanations and what is left of it when compact."""
    model = clone(model).fit(X, y, **arguments)
    found = describe(model, X) | {"compact": reloaded(model).compact().predict(X)}
    found["explain"] = model.explain(X[:3]).values
    if hasattr(model, "predict_interval"):
        found["intervals"] = [model.predict_interval(X, coverage=c) for c in (0.5, 0.9)]
    return found


def fit_once(model, X, y, **arguments):
    return describe(clone(model).fit(X, y, **arguments), X)


def on_two_ranks():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "record")
        code = f"from same_bits.cases import as_a_rank; as_a_rank({str(path)!r})"
        command = ["mpiexec", "-n", "2", sys.executable, "-P", "-W", "ignore", "-c", code]
        subprocess.run(command, env=os.environ | LOCAL_MPI, check=True)
        return pickle.loads(path.read_bytes())


def as_a_rank(path):
    from mpi4py import MPI

    rank, found = MPI.COMM_WORLD.rank, {}
    rows = slice(90) if rank == 0 else slice(90, None)
    for name, (model, X_all, y_all, arguments) in {
        "table": (classifier(max_iter=2), TABLE, THREE, {"sample_weight": WEIGHTS}),
        "groups": (regressor(max_iter=2, scoring="r2"), TABLE, TARGET, {"groups": GROUPS}),
        "classic": (classic_regressor(max_iter=2, dropout=0.1), X, y, {}),
        "lbfgs": (regressor(max_iter=2, solver="lbfgs", n_members=1), X, y, {}),
    }.items():
        own = {key: value[rows] for key, value in arguments.items()}
        found[name] = describe(fit_mpi(model, X_all[rows], y_all[rows], **own), X_all)
    if rank == 0:
        Path(path).write_bytes(pickle.dumps(found))


def _presets():
    large, targets = numeric_table(2500, 6)
    wide, few = numeric_table(40, 60)
    yield "defaults/table", partial(fit, build(MLPClassifier), TABLE[:120], THREE[:120])
    yield "defaults/numbers", partial(fit, build(MLPRegressor), X[:80], y[:80])
    yield "defaults/large", partial(fit, build(MLPRegressor, max_iter=2), large, targets)
    yield "defaults/wide", partial(fit, build(MLPClassifier, max_iter=3), wide, classes_of(few))
    yield "defaults/tiny", partial(fit, build(MLPRegressor), X[:12], y[:12])
    yield "defaults/words", partial(fit, build(MLPClassifier), WORDS, LABELS)
    yield "defaults/linear", partial(fit, regressor(hidden_layer_sizes=()), TABLE, TARGET)
    yield "defaults/classic", partial(fit, build(classic.MLPClassifier, max_iter=20), X, LABELS)


def _candidates():
    """Above 400 rows all of the default's candidates are on."""
    table, target = mixed_table(450)
    worded, liking = worded_table(450)
    numbers, values = numeric_table(450, 5)
    three, groups = classes_of(target, ["high", "low", "middle"]), np.arange(450) // 7
    ids = worded[["size", "user"]]
    long_text = worded[["size"]].assign(text=(worded["review"] + " " + worded["title"] + " ") * 5)
    one_hot = scipy.sparse.csr_array(np.eye(30)[groups % 30] + np.eye(30)[np.arange(450) % 11])
    # The width and the number of epochs are the default's own only where a case says `whole`.
    whole, short = partial(build, MLPRegressor), partial(build, MLPRegressor, max_iter=3)
    tiny = partial(short, hidden_layer_sizes=(8, 6))
    listed = [{"alpha": 1.0}, {"dropout": 0.3}, {"hidden_layer_sizes": ()}]
    for name, (run, model, rows, targets, arguments) in {
        "regression": (fit_once, whole(), numbers, values, {}),
        "multiclass": (fit_once, build(MLPClassifier), table, three, {}),
        "binary": (fit_once, build(MLPClassifier, max_iter=3), numbers, values > 0, {}),
        "multilabel": (fit_once, build(MLPClassifier, max_iter=3), numbers, numbers > 0, {}),
        "best": (fit_once, short(preset="best", max_iter=2), numbers, values, {}),
        "listed": (fit, tiny(candidates=listed), table, target, {}),
        "rate": (fit_once, tiny(learning_rate_init=0.01), numbers, values, {}),
        "text": (fit, tiny(), worded, liking, {}),
        "long text": (fit_once, tiny(), long_text, liking, {}),
        "ids": (fit, tiny(), ids, liking, {}),
        "groups": (fit_once, tiny(), table, target, {"groups": groups}),
        "weights": (fit_once, tiny(), table, target, {"sample_weight": groups % 4 + 0.5}),
        "X_val": (fit_once, tiny(), table, target, {"X_val": table[:60], "y_val": target[:60]}),
        "time": (serve, tiny(time_feature="day"), worded[["size", "user", "day"]], liking, {}),
        "sparse": (fit, tiny(), one_hot, groups % 3 + values, {}),
        "warm start": (fit, tiny(), table, target, {}),
        "partial_fit": (partial(stream, begin_with_fit=True), tiny(), worded, liking, {}),
        "intervals": (serve, tiny(), table, target, {}),
        "counts": (serve, tiny(loss="poisson"), numbers, np.round(np.exp(values)), {}),
        "monotonic": (serve, tiny(monotonic_cst=[1, 0, 0, 0, -1]), numbers, values, {}),
        "offset": (serve, tiny(offset_feature=0), numbers, values, {}),
        "trainer": (step, tiny(), table, target, {}),
    }.items():
        yield f"candidates/{name}", partial(run, model, rows, targets, **arguments)
    yield "candidates/resume", partial(resume, tiny(), table, target, Cancel(member=7, update=3))
    yield "partial_fit/text", partial(stream, whole(), worded, liking)
    model = classic_regressor(preprocessor="tabular")
    yield "classic tabular/table", partial(fit, model, table, target)
    yield "classic tabular/text", partial(fit, model, worded.drop(columns="tags"), liking)


def _tasks():
    several, multilabel = np.column_stack([y, 1e6 - y]), (X > 0) * 1
    for name, (model, targets) in {
        "binary": (classifier(class_weight="balanced"), y > 0.5),
        "multiclass": (classifier(class_weight={"a": 3}), classes_of(y, ["a", "b", "c"])),
        "multilabel": (classifier(), multilabel),
        "classic multilabel": (classic_classifier(early_stopping=True), multilabel),
        "several targets": (regressor(), several),
        "quantiles": (regressor(loss=losses.Quantile([0.1, 0.5, 0.9])), several),
        "absolute error": (regressor(loss="absolute_error", preprocessor="minmax"), y),
        "huber": (regressor(loss=losses.Huber(0.5), target_transformer=StandardScaler()), y),
        "poisson": (regressor(loss="poisson"), np.exp(y)),
        "gamma": (regressor(loss="gamma"), np.exp(y)),
        "tweedie": (regressor(loss=losses.Tweedie()), np.exp(y) * (y > 0)),
    }.items():
        yield f"task/{name}", partial(fit, model, X, targets)


def _solvers():
    for solver in [*FIRST_ORDER, "lbfgs", "lm"]:
        yield f"solver/{solver}/tabular", partial(fit, regressor(solver=solver), X, y)
        model = classic_classifier(solver=solver, batch_size="auto")
        yield f"solver/{solver}/classic", partial(fit, model, X, LABELS)
        model = classic_regressor(solver=solver, batch_size="auto", engine="numpy")
        yield f"solver/{solver}/numpy", partial(fit, model, X, y)


def _engines():
    everything = {
        "solver": optimizers.Adam(amsgrad=True),
        "learning_rate": schedules.Step(4),
        "dropout": [Dropout(0.1, kind="gaussian"), 0.2],
        "input_dropout": 0.1,
        "penalty": Penalty(l1=1e-3, l2=1e-3, l2_bias=True),
        "alpha": 0.01,
        "norm_constraint": NormConstraint(max_norm=1.0),
        "embedding": Embedding(n_bins=3),
        "clip_value": 0.5,
        "clip_norm": 1.0,
        "accumulate": 2,
        "dtype": "float64",
    }
    deep = {"hidden_layer_sizes": (5,) * len(ACTIVATIONS), "activation": ACTIVATIONS}
    for engine in ("native", "numpy", "torch"):
        for name, (model, rows, targets) in {
            "table": (classifier(), TABLE, THREE),
            "options": (regressor(**everything), X, y),
            "sparse": (classifier(input_dropout=0.1), SPARSE, LABELS),
            "words": (build(MLPRegressor, max_iter=2, n_members=2), WORDS, y),
            "float32": (classic_regressor(), X.astype("f4"), y),
            "activations": (classic_regressor(**deep, flat_spot=0.1, max_iter=2), X, y),
        }.items():
            model.set_params(engine=engine)
            yield f"engine/{engine}/{name}", partial(fit, model, rows, targets)


def median_error(model, X, y):
    return -np.median(np.abs(model.predict(X) - y))


def _validation():
    given = {"X_val": TABLE[:60], "y_val": TARGET[:60], "sample_weight_val": WEIGHTS[:60]}
    for name, (params, arguments) in {
        "weights": ({}, {"sample_weight": WEIGHTS}),
        "groups": ({"n_members": 3}, {"groups": GROUPS}),
        "X_val": ({}, given),
        "X_val and refit": ({"refit": True, "n_members": 1}, given),
        "refit": ({"refit": True}, {}),
        "n_init": ({"n_init": 3}, {}),
        "scorer": ({"scoring": "neg_mean_absolute_error"}, {"sample_weight": WEIGHTS}),
        "function": ({"scoring": median_error}, {}),
        "splitter": ({"validation_split": KFold(3), "validation_interval": 2}, {}),
        "last": ({"validation_split": "last", "shuffle": False}, {}),
        "fraction": ({"validation_fraction": 0.3, "n_members": "auto"}, {}),
        "none": ({"early_stopping": False}, {}),
        "patience": ({"n_iter_no_change": 1, "tol": 0.1, "max_iter": 30}, {}),
        "random state": ({"random_state": np.random.RandomState(3)}, {}),
    }.items():
        yield f"validation/{name}", partial(fit, regressor(**params), TABLE, TARGET, **arguments)
    yield "validation/auc", partial(fit, classifier(scoring="roc_auc"), X, LABELS)


def _options():
    ready_made = [
        callbacks.ValidateAtStart(),
        callbacks.ValidationSet("other", X[:30], y[:30]),
        callbacks.RecordErrors(),
        callbacks.Smoothing(3),
        callbacks.TargetScore(-0.05),
    ]
    for name, model in {
        "adaptive": classic_regressor(solver="sgd", learning_rate="adaptive", tol=1, max_iter=30),
        "invscaling": classic_regressor(solver="sgd", learning_rate="invscaling"),
        "without effect": classic_regressor(momentum=0.5, power_t=0.1),
        "untrained": regressor(max_iter=0),
        "he": regressor(weight_init="he", embedding="periodic", batch_size="full"),
        "their scaler": regressor(preprocessor=StandardScaler(), weight_init="by_activation"),
        "callbacks": regressor(callbacks=ready_made),
        "threads": regressor(hidden_layer_sizes=(128, 128), n_members=3, n_threads=2),
        "workers": regressor(n_jobs=2, n_init=2, refit=True),
    }.items():
        yield f"option/{name}", partial(fit, model, X, y)
    yield "option/diverging", diverge
    yield "option/events", listen
    yield "option/inside", look_inside


def _continuing():
    classes = {"classes": ["high", "low", "middle"]}
    yield "partial_fit/table", partial(stream, build(MLPClassifier), TABLE, THREE, **classes)
    yield "partial_fit/classic", partial(stream, classic_regressor(dropout=0.1), X, y)
    yield "partial_fit/after fit", partial(stream, regressor(), X, y, begin_with_fit=True)
    for name, (model, rows, targets) in {
        "table": (classifier(n_init=2, refit=True), TABLE, THREE),
        "classic": (classic_regressor(dropout=0.1, n_members=2), X, y),
        "numpy": (regressor(engine="numpy"), X, y),
    }.items():
        yield f"trainer/{name}", partial(step, model, rows, targets)
        yield f"resume/{name}", partial(resume, model, rows, targets, Cancel(member=1, update=7))
    yield "trainer/lm", partial(step, regressor(solver="lm"), X, y)
    yield "trainer/by hand", steer_by_hand
    for name, model in {
        "lm": regressor(solver="lm"),
        "lbfgs": regressor(solver="lbfgs"),
        "evolved": evolved_regressor(),
    }.items():
        yield f"resume/{name}", partial(resume, model, X, y, CancelAtEpoch())


def _evolution():
    for name, (model, rows, targets, arguments) in {
        "table": (evolved_classifier(), TABLE, THREE, {"sample_weight": WEIGHTS}),
        "refit": (evolved_regressor(refit=True), X, y, {"groups": GROUPS[:150]}),
        "numpy": (evolved_regressor(engine="numpy", solver="sgd"), X, y, {}),
        "sparse": (evolved_classifier(early_stopping=False), SPARSE, LABELS, {}),
        "quantiles": (evolved_regressor(loss=losses.Quantile([0.2, 0.8])), X, y, {}),
        "defaults": (build(EvolvedRegressor, max_iter=2), X, y, {"X_val": X[:30], "y_val": y[:30]}),
    }.items():
        yield f"evolution/{name}", partial(fit, model, rows, targets, **arguments)


def _preprocessing():
    for name, (transformer, rows, targets) in {
        "numbers": (TabularPreprocessor(), TABLE, TARGET),
        "classes": (TabularPreprocessor(max_categories=8, scaling="standard"), TABLE, THREE),
        "no target": (TabularPreprocessor(clip=None, dtype="float32"), TABLE, None),
        "sparse": (TabularPreprocessor(), SPARSE, y),
        "affine": (AffineScaler(cut_wild=True), X**5, None),
    }.items():
        yield f"preprocessing/{name}", partial(transform, transformer, rows, targets)


_KINDS = _presets, _tasks, _solvers, _engines, _validation, _options, _continuing, _evolution
CASES = {name: case for kind in (*_KINDS, _candidates, _preprocessing) for name, case in kind()}
CASES["mpi"] = on_two_ranks
