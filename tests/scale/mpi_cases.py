"""Fits for the tests of fit_mpi. As a script, this is what each rank runs.

It takes a folder and the names of cases, and pickles there what each fit returned or raised.
"""

import os
import pickle
import signal
import sys
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import scipy.sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import make_scorer, mean_absolute_error
from sklearn.model_selection import ShuffleSplit, StratifiedKFold
from sklearn.preprocessing import StandardScaler

from scale.tables import raw_table
from skmlp import MLPClassifier, MLPRegressor, callbacks
from skmlp.distributed import fit_mpi
from skmlp.losses import Loss, Quantile
from skmlp.preprocessing import AffineScaler, TabularPreprocessor

TABLE, LABELS, AMOUNTS = raw_table()
RNG = np.random.default_rng(1)
X = RNG.normal(size=(240, 6))
Y = X[:, 0] - X[:, 1] ** 2
WEIGHTS = RNG.uniform(0.5, 2, 240) * (RNG.random(240) > 0.1) * np.linspace(1, 20, 240)
LONG = np.arange(130_000.0)  # more rows than the preprocessor samples
WILD = np.where(LONG[:9000] % 3000 == 7, 1e9, RNG.normal(size=9000))
TEXTS = TABLE["colour"].to_numpy(object)
WORDS = np.random.default_rng(2).choice([a + b for a in "bcdfg" for b in ("all", "ent")], (240, 9))
EVERY_KIND = TABLE.assign(
    day=TABLE["day"].astype(str),
    review=[" ".join(row) for row in WORDS],
    tags=[set(row[:3]) for row in WORDS],
    vector=list(X),
    user=[f"u{row % 80}" for row in range(240)],
    item=[f"i{row // 3}" for row in range(240)],
)
SPARSE = scipy.sparse.csr_array(X * (np.abs(X) > 1))
SMALL = {"hidden_layer_sizes": (8,), "max_iter": 3, "batch_size": 50, "n_members": 1}
SMALL |= {"dtype": "float64", "random_state": 0}
VALIDATION = {"X_val": TABLE[::4], "y_val": AMOUNTS[::4], "sample_weight_val": WEIGHTS[::4]}


@dataclass
class Case:
    model: object
    X: object
    y: object
    arguments: dict = field(default_factory=dict)
    cuts: tuple = (0.55, 0.85)  # where the shards end, as shares of the rows
    validation_cuts: tuple = (0.0, 0.5)

    def shard(self, rank, size):
        mine = {}
        for name, values in {"X": self.X, "y": self.y, **self.arguments}.items():
            cuts = self.validation_cuts if name.endswith("_val") else self.cuts
            ends = [round(share * values.shape[0]) for share in (0, *cuts[: size - 1], 1)]
            mine[name] = values[ends[rank] : ends[rank + 1]]
        return mine


def classifier(**params):
    return MLPClassifier(**SMALL | params)


def regressor(**params):
    return MLPRegressor(**SMALL | params)


class Steering(callbacks.Callback):
    """Does all that a callback can do to a run."""

    def on_gradient(self, state):
        state.gradient = np.sign(state.gradient)

    def on_validation(self, state):
        state.validation_score = -state.epoch

    def on_update(self, state):
        if state.update == 2:
            state.override_learning_rate(0.003)
            state.request_validation()

    def on_epoch_end(self, state):
        state.log("twice", 2.0 * state.epoch)
        if state.epoch == 2:
            state.stop("enough", scope="fit" if state.member else "member")


class At(callbacks.Callback):
    """Calls a function at the end of an epoch of a member."""

    def __init__(self, member, epoch, action):
        self.moment, self.action = (member, epoch), action

    def on_epoch_end(self, state):
        if (state.member, state.epoch) == self.moment:
            self.action()


class Counter(callbacks.Callback):
    epochs = 0

    def on_epoch_end(self, state):
        self.epochs += 1


class Threads(callbacks.Callback):
    def on_epoch_end(self, state):
        state.log("threads", state._run.engine.local.n_threads)


def warm():
    return classifier(warm_start=True).fit(TABLE, LABELS)


def alike(rank=0):
    """Cases whose result is that of one process."""
    frozen = FrozenEstimator(StandardScaler().fit(X))
    classic = {"preset": "classic", "max_iter": 8, "tol": 0.05, "n_iter_no_change": 1}
    tame = AffineScaler(cut_wild=True)
    unaware = TabularPreprocessor(target_encoding=False)  # Each rank cross-fits in its own way.
    weighted = {"sample_weight": WEIGHTS}
    return {
        "tabular": Case(classifier(n_members=3, dropout=0.2, input_dropout=0.1), TABLE, LABELS),
        "classic": Case(classifier(**classic), X, Y > 0),
        "muon": Case(regressor(solver="muon", hidden_layer_sizes=(8, 5)), X, Y),
        "missing targets": Case(regressor(), TABLE, np.where(X[:, 2:4] > 1, np.nan, X[:, :2])),
        "text and ids": Case(regressor(preprocessor=unaware), EVERY_KIND, AMOUNTS, {}, (0, 0.4)),
        "constraints": Case(
            regressor(monotonic_cst=[0, 1, 0, 0, 0, -1], offset_feature=0), X, Y, weighted, (0, 0.5)
        ),
        "float32": Case(regressor(dtype="float32"), X, Y),
        "first rank empty": Case(classifier(class_weight="effective"), TABLE, LABELS, {}, (0, 0.5)),
        "one rank has all": Case(regressor(), TABLE, AMOUNTS, weighted, (1, 1)),
        "one row": Case(regressor(), TABLE, AMOUNTS, {}, (0.004, 0.5)),
        "weights": Case(classifier(class_weight="balanced"), TABLE, LABELS, weighted),
        "weightless shard": Case(regressor(), X, Y, {"sample_weight": 1.0 * (np.arange(240) < 99)}),
        "weightless class": Case(
            classifier(class_weight={"elephant": 0}), TABLE, LABELS, {}, (0.5, 0.9)
        ),
        "multilabel": Case(classifier(class_weight="balanced"), X, 1 * (X[:, :3] > 0.5)),
        "sparse": Case(regressor(input_dropout=0.2), SPARSE, Y, {}, (0.5, 0.5)),
        "groups": Case(
            classifier(n_members=2), TABLE, LABELS, {"groups": np.arange(240) % 31} | weighted
        ),
        "splitter": Case(classifier(validation_split=StratifiedKFold(3)), TABLE, LABELS, weighted),
        # Like a splitter without a seed, this one splits differently on each rank.
        "random splitter": Case(
            regressor(validation_split=ShuffleSplit(1, random_state=rank)), X, Y
        ),
        "last rows": Case(regressor(validation_split="last", shuffle=False), X, Y),
        "X_val and refit": Case(regressor(refit=True, n_init=2), TABLE, AMOUNTS, VALIDATION),
        "poisson": Case(regressor(loss="poisson", calibration=True), TABLE, AMOUNTS, weighted),
        "quantiles": Case(regressor(loss=Quantile([0.2, 0.5]), scoring="r2"), X, X[:, :2] ** 2),
        "named scorer": Case(classifier(scoring="roc_auc_ovr"), TABLE, LABELS, weighted),
        "made scorer": Case(
            regressor(scoring=make_scorer(mean_absolute_error, greater_is_better=False)),
            *(TABLE, AMOUNTS, VALIDATION),
        ),
        "frozen": Case(regressor(preprocessor=frozen, target_transformer="minmax"), X, Y),
        "texts": Case(
            classifier(preprocessor=FrozenEstimator(CountVectorizer().fit(TEXTS))), TEXTS, LABELS
        ),
        "wild target": Case(
            regressor(target_transformer=tame, max_iter=1), LONG[:9000, None], WILD
        ),
        "lbfgs": Case(regressor(solver="lbfgs", batch_size="auto"), X, Y, weighted),
        "rprop": Case(regressor(solver="rprop", batch_size="auto", max_iter=8), X, Y),
        "numpy": Case(classifier(engine="numpy", clip_norm=0.1), TABLE, LABELS, {}, (0, 0.5)),
        "callbacks": Case(regressor(callbacks=[Steering()], n_members=3, n_threads=1), X, Y),
        "errors": Case(classifier(callbacks=[callbacks.RecordErrors()]), TABLE, LABELS, weighted),
        "warm start": Case(warm(), TABLE, LABELS),
    }


def resumable(folder, *others, every=1):
    watchers = [callbacks.Checkpoint(folder / "checkpoints", every), *others]
    return Case(classifier(n_members=2, max_iter=4, dropout=0.2, callbacks=watchers), TABLE, LABELS)


class Unpicklable(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} {second}")


def throw(error):
    raise error


def failing_loss(action):
    """A squared error that calls a function at its fifth batch."""

    class Failing(Loss):
        calls = 0

        def loss(self, y, raw):
            Failing.calls += 1
            if Failing.calls == 5:
                action()
            return 0.5 * (raw - y) ** 2

        def gradient(self, y, raw):
            return raw - y

    return Failing()


def faults(rank):
    """Fits that must fail, most by the fault of rank 1 alone, with the type and message."""

    def on_1(bad, good):
        return bad if rank == 1 else good

    def losing(action):
        return Case(regressor(loss=failing_loss(on_1(action, lambda: None))), X, Y)

    scaler = FrozenEstimator(StandardScaler().fit(X + rank))
    diverging = {"preset": "classic", "solver": "sgd", "learning_rate_init": 1e6, "n_init": 2}
    return {
        "NaN in y": (Case(regressor(), X, on_1(Y * np.nan, Y)), ValueError, "y contains NaN"),
        "infinity in X": (
            Case(regressor(preset="classic"), on_1(X * np.inf, X), Y),
            *(ValueError, "Column 0 of X contains infinity"),
        ),
        "lengths": (Case(regressor(), X, on_1(Y[:99], Y)), ValueError, "inconsistent numbers"),
        "columns": (
            Case(regressor(), on_1(TABLE.iloc[:, ::-1], TABLE), Y),
            *(ValueError, "agree on the columns of X.*rank 1 has .'day'"),
        ),
        "labels": (Case(classifier(), X, on_1(Y > 0, LABELS)), ValueError, "the form of y"),
        "dtypes": (
            Case(regressor(preset="classic", dtype="auto"), on_1(X.astype("f4"), X), Y),
            *(ValueError, "rank 1 has float32"),
        ),
        "short weights": (
            Case(regressor(), X, Y, {"sample_weight": on_1(np.zeros(99), WEIGHTS)}),
            *(ValueError, "sample_weight.shape"),
        ),
        "some weights": (
            Case(regressor(), X, Y, on_1({"sample_weight": WEIGHTS}, {})),
            *(ValueError, "which arguments are given"),
        ),
        "parameters": (Case(regressor(alpha=on_1(1.0, 2.0)), X, Y), ValueError, "agree on alpha"),
        "bad parameter": (Case(regressor(alpha=on_1(-1, 1)), X, Y), ValueError, "alpha"),
        "bad argument": (Case(regressor(), X, Y, on_1({"wait": Y}, {})), TypeError, "'wait'"),
        "one is fitted": (
            Case(on_1(warm, lambda: classifier(warm_start=True))(), TABLE, LABELS),
            *(ValueError, "the model to continue"),
        ),
        "no rows": (Case(regressor(), X[:0], Y[:0]), ValueError, "No rank has a row"),
        "transformer": (
            Case(regressor(preprocessor=StandardScaler()), X, Y),
            *(ValueError, "preprocessor=StandardScaler.*FrozenEstimator"),
        ),
        "target transformer": (
            Case(regressor(target_transformer=StandardScaler()), X, Y),
            *(ValueError, "target_transformer=StandardScaler"),
        ),
        "frozen apart": (Case(regressor(preprocessor=scaler), X, Y), ValueError, "differs from"),
        "lm": (Case(regressor(solver="lm"), X, Y), ValueError, "solver='lm'"),
        "n_jobs": (Case(regressor(n_jobs=2), X, Y), ValueError, "n_jobs=2"),
        "scorer": (Case(regressor(scoring=lambda *_: 0), X, Y), ValueError, "scoring function"),
        "estimator": (Case(StandardScaler(), X, Y), TypeError, "not StandardScaler"),
        "divergence": (Case(regressor(**diverging), X, Y), ValueError, "non-finite parameter"),
        "callback": (
            Case(regressor(callbacks=[At(0, 2, lambda: throw(KeyError("oops")))]), X, Y),
            *(KeyError, "oops"),
        ),
        "in an update": (losing(lambda: throw(OSError("disk"))), OSError, "disk"),
        "unpicklable": (losing(lambda: throw(Unpicklable("very", "odd"))), Exception, "very odd"),
        "Ctrl-C": (losing(lambda: signal.raise_signal(signal.SIGINT)), KeyboardInterrupt, ""),
    }


def others(folder, rank):
    """Cases that have a test of their own."""
    identifiers = TABLE.assign(shop=[f"s{i % 80}" for i in range(240)])
    kill = At(1, 3, lambda: os.kill(os.getpid(), signal.SIGKILL))
    return {
        "unseeded": Case(classifier(random_state=None, verbose=1), TABLE, LABELS),
        "max_time": Case(regressor(max_time=0.5, max_iter=10**6, n_members=2), X, Y),
        "long": Case(regressor(max_iter=0), LONG[:, None], LONG),
        "threads": Case(regressor(callbacks=[Threads()]), X, Y),
        "target means": Case(regressor(), identifiers, AMOUNTS),
        # Only rank 0's folder is ever used.
        "interrupted": resumable(
            folder / "stopped", At(1, 2, lambda: throw(KeyError())), every=None
        ),
        "continued": resumable(folder / "stopped", Counter(), every=None),
        "killed": resumable(folder / f"of{rank}", kill),
        "resumed": resumable(folder / f"of{rank}", Counter()),
    }


def main(folder, names):
    from mpi4py import MPI

    warnings.simplefilter("ignore")
    del os.environ["OMP_NUM_THREADS"]  # BLAS has read it. skmlp must share the cores by itself.
    world = MPI.COMM_WORLD
    rank, pair = world.rank, world.Split(int(world.rank >= 2))
    cases = alike(rank) | others(folder, rank) | {k: v[0] for k, v in faults(rank).items()}
    for name in names:
        case, comm = cases[name], pair if name == "resumed" else None
        if name == "resumed" and rank >= 2:
            continue
        arguments = case.shard(rank, (comm or world).size)
        if name == "one rank has all" and rank:
            arguments = {"X": None, "y": None}
        with (folder / f"{name}-{world.size}-{rank}.txt").open("w") as sys.stdout:
            sys.stderr = sys.stdout
            try:
                outcome = fit_mpi(case.model, comm=comm, **arguments)
            except BaseException as error:
                text = "\n".join([str(error), *getattr(error, "__notes__", ())])
                outcome = (
                    type(error).__mro__[isinstance(error, Unpicklable)],
                    text,
                    "n_iter_" in vars(case.model),
                )
            sys.stderr = sys.__stderr__
        sys.stdout = sys.__stdout__
        (folder / f"{name}-{world.size}-{rank}").write_bytes(pickle.dumps(outcome))


if __name__ == "__main__":
    from scale import mpi_cases  # Pickles must not refer to __main__.

    mpi_cases.main(Path(sys.argv[1]), sys.argv[2:])
