"""Write unfinished fits of several candidates, which every later release must finish alike.

    PYTHONPATH=tests python -P -m deploy.make_candidates tests/deploy/fixtures/format_N/candidates

They hold later releases to the defaults and encodings with which these fits began. What
`make_unfinished` says of its tables holds here too. Add to what is here, but change nothing.
"""

import lzma
import pickle
import shutil
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.base import clone

from deploy.make_unfinished import (
    LABELS,
    N_ROWS,
    NUMBERS,
    SHOP,
    TABLE,
    TARGET,
    processor,
    scattered,
)
from skmlp import MLPClassifier, MLPRegressor, Trainer
from skmlp.callbacks import Callback, Checkpoint
from skmlp.preprocessing import TabularPreprocessor

#: The rows whose predictions are kept.
ROWS = slice(60)

VOCABULARY = np.array(["good", "bad", "fine", "odd"])
PROSE = np.column_stack([scattered(len(VOCABULARY), 20 + place) for place in range(8)])
RAW = TABLE[["size", "shop"]].assign(
    grade=np.where(np.arange(N_ROWS) % 199 == 0, "rare", np.array(["a", "b"])[scattered(2, 13)]),
    # Some versions of pandas would turn None into NaN, and so change the fingerprint.
    colour=pd.Series(np.array(["red", "blue", None])[scattered(3, 14)], dtype=object),
    ticket=[f"T{7 * row}" for row in range(N_ROWS)],
    review=[" ".join(words) for words in VOCABULARY[PROSE]],
    day=(np.datetime64("2021-01-01") + scattered(900, 15)).astype(str),
)
RAW.loc[7, "grade"] = "unique"
LIKING = TARGET + (PROSE == 0).sum(axis=1) / 2

USERS = TABLE[["size", "shop", "sold"]]
SPIKED = np.where(np.arange(N_ROWS) == 100, 5000, TARGET)
ONE_HOT = scipy.sparse.csr_array(
    np.column_stack([np.eye(3)[SHOP % 3], np.eye(20)[scattered(20, 16)], NUMBERS[:, 0]])
)
BAGS = scipy.sparse.csr_array(
    sum(np.eye(600)[scattered(600, salt)] for salt in range(30, 35)) + np.eye(600)[SHOP % 3]
)


class Case(NamedTuple):
    model: Any
    X: Any
    y: Any
    #: The candidate in whose second member the fit is ended after an epoch.
    candidate: int = 1
    arguments: dict[str, Any] = {}  # noqa: RUF012


#: Narrow networks keep the files small.
NARROW = {"hidden_layer_sizes": (4,), "random_state": 0}
SHORT = NARROW | {"max_iter": 4}
LISTED = [{"alpha": 1.0}, {"dropout": 0.3}, {"learning_rate_init": 0.02}]
CLASSIC = {"preset": "classic", "preprocessor": "tabular", "n_members": 2}

CHECKPOINTS = {
    "regressor": Case(MLPRegressor(**SHORT), RAW, LIKING),
    "classifier": Case(MLPClassifier(**SHORT), RAW, LABELS),
    "binary": Case(MLPClassifier(**SHORT), USERS, TARGET > 1),
    "own_widths": Case(MLPRegressor(max_iter=3, random_state=0), NUMBERS, TARGET, candidate=0),
    "own_epochs": Case(MLPRegressor(**NARROW), NUMBERS, TARGET),
    "time": Case(MLPRegressor(time_feature="sold", **SHORT), USERS, TARGET),
    "groups": Case(MLPRegressor(**SHORT), USERS, TARGET, 1, {"groups": scattered(50, 12)}),
    "wild_target": Case(MLPRegressor(**SHORT), NUMBERS, SPIKED, candidate=3),
    "one_hot": Case(MLPRegressor(**SHORT), ONE_HOT, TARGET, candidate=0),
    "bags": Case(MLPClassifier((2,), max_iter=4, random_state=0), BAGS, SHOP % 3, candidate=0),
    "small": Case(MLPClassifier(random_state=0), NUMBERS[:150], LABELS[:150], candidate=0),
    "best": Case(MLPRegressor(preset="best", **SHORT), NUMBERS, TARGET),
    "listed": Case(MLPRegressor(candidates=LISTED, **SHORT), USERS, TARGET),
    "rate": Case(MLPRegressor(learning_rate_init=0.01, **SHORT), NUMBERS, TARGET, candidate=3),
    "classic": Case(MLPRegressor(**CLASSIC, **SHORT), RAW, LIKING, candidate=0),
}
#: A trainer's state is taken one update into the second epoch of the second member.
TRAINERS = {"default": Case(MLPRegressor(**SHORT), RAW, LIKING)}
#: Each has had the first half of the rows, in two batches.
STREAMS = {
    "regressor": Case(MLPRegressor(**NARROW), RAW.drop(columns="review"), TARGET),
    "classifier": Case(MLPClassifier(**NARROW), TABLE, LABELS, 0, {"classes": np.unique(LABELS)}),
}
TRANSFORMERS = {"raw": Case(TabularPreprocessor(), RAW, LIKING)}


class Watch(Callback):
    """Notes each epoch, and cancels the fit within ``candidate``."""

    def __init__(self, candidate=None):
        self.candidate, self.epochs = candidate, []

    def on_epoch_end(self, state):
        self.epochs.append((state.candidate, state.member, state.refit, state.epoch))
        members = {member for number, member, *_ in self.epochs if number == self.candidate}
        if len(members) == 2:
            state.stop(scope="fit")


def fit(case, folder=None, cancel_in=None):
    """The model, and the epochs that this call trained. One thread takes the members in order."""
    saving = [Checkpoint(folder, every=None, keep=1)] if folder else []
    watch = Watch(cancel_in)
    model = clone(case.model).set_params(n_threads=1, callbacks=[*saving, watch])
    return model.fit(case.X, case.y, **case.arguments), watch.epochs


def stream(model, case, starts):
    for start in starts:
        rows = slice(start, start + 150)
        model.partial_fit(case.X[rows], case.y[rows], **case.arguments)
    return model


def outputs(model, X):
    methods = [name for name in ("transform", "predict_proba", "predict") if hasattr(model, name)]
    return getattr(model, methods[0])(X[ROWS])


def write(folder):
    def save(name, **value):
        (folder / f"{name}.pickle.xz").write_bytes(lzma.compress(pickle.dumps(value, protocol=4)))

    folder.mkdir()  # What has been released is never written again.
    for name, case in CHECKPOINTS.items():
        with tempfile.TemporaryDirectory() as files:
            before = fit(case, files, cancel_in=case.candidate)[1]
            shutil.make_archive(str(folder / f"checkpoint_{name}"), "xztar", files)
        model, epochs = fit(case)
        assert len(before) < len(epochs), name
        save(
            f"checkpoint_{name}",
            before=before,
            after=epochs[len(before) :],
            outputs=outputs(model, case.X),
            scores=np.array(model.candidates_["validation_score"], dtype=float),
        )
    for name, case in TRAINERS.items():
        trainer = Trainer(case.model, case.X, case.y)
        while (trainer.status.member, trainer.status.epoch) != (1, 1):
            trainer.run_epoch()
        trainer.step()
        state, weights = trainer.get_state(), trainer.weights.copy()
        finished = outputs(trainer.finish(), case.X)
        save(f"trainer_{name}", state=state, weights=weights, outputs=finished)
    for name, case in STREAMS.items():
        model = stream(clone(case.model), case, [0, 150])
        later = stream(pickle.loads(pickle.dumps(model)), case, [300, 450])
        found = {"outputs": outputs(model, case.X), "later": outputs(later, case.X)}
        save(f"stream_{name}", model=model, **found)
    for name, case in TRANSFORMERS.items():
        fitted = clone(case.model).fit(case.X, case.y)
        names = fitted.get_feature_names_out().tolist()
        save(f"transformer_{name}", model=fitted, outputs=outputs(fitted, case.X), names=names)


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"), processor(bfloat16=False):
        write(Path(sys.argv[1]))
