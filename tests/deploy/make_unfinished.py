"""Write the checkpoints, trainer states and transformers that every later release must take up.

    PYTHONPATH=tests python -P -m deploy.make_unfinished tests/deploy/fixtures/format_N/unfinished

Fingerprints hash the settings, the arguments and the preprocessed rows, so these must come out the
same everywhere. The tables are made by integer arithmetic, and the rows are rounded to float32,
which hides the last bits in which processors differ. Add to what is here, but change nothing.
"""

import pickle
import sys
import warnings
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.base import clone

from skmlp import EvolvedRegressor, MLPClassifier, MLPRegressor, Trainer, classic
from skmlp.callbacks import Callback, Checkpoint
from skmlp.losses import Huber
from skmlp.optimizers import Adam, GroupRates
from skmlp.preprocessing import AffineScaler, Embedding, TabularPreprocessor
from skmlp.regularizers import Dropout, InputScales, NormConstraint, Penalty
from skmlp.schedules import Step

N_ROWS = 600
#: The rows whose predictions are kept.
ROWS = slice(12)


def scattered(n_values, salt):
    """An integer below ``n_values`` for each row."""
    row = np.arange(N_ROWS, dtype=np.int64) + 1000 * salt
    return (row * row % 10007 * 7919 + row * 104729) % 65521 % n_values


SIZE, SHOP = scattered(1024, 1) / 256 - 2, scattered(90, 2) * scattered(2, 3)
TABLE = pd.DataFrame(
    {
        "size": np.where(scattered(10, 4) == 0, np.nan, SIZE),
        "count": scattered(7, 5),
        "city": np.array(["Oslo", "São Paulo", "東京"])[scattered(3, 6)],
        "shop": [f"shop {number}" for number in SHOP],
        "sold": pd.Series((10**9 + 3607 * scattered(30000, 7)).astype("M8[s]")),
    }
)
TARGET = SIZE + (scattered(3, 6) == 0) + SHOP % 3 + scattered(64, 8) / 128
LABELS = np.array(["low", "middle", "high"])[np.digitize(TARGET, [0.5, 2])]
NUMBERS = np.column_stack([SIZE, SHOP % 3, scattered(64, 9) / 32])
WORDS = scipy.sparse.csr_array(np.eye(512)[SHOP] + np.eye(512)[scattered(512, 10)])


class Case(NamedTuple):
    model: Any
    X: Any
    y: Any
    #: The member and the epoch after which it is saved.
    saved: tuple[int, int]
    arguments: dict[str, Any] = {}  # noqa: RUF012
    #: Where a long fit is compared, before rounding has had time to lead it elsewhere.
    compared: tuple[int, int] | None = None


SMALL = {"hidden_layer_sizes": (6, 4), "max_iter": 6, "random_state": 0}
OPTIONS = {
    "solver": Adam(amsgrad=True),
    "learning_rate": Step(8),
    "group_rates": GroupRates(output=0.5),
    "loss": Huber(0.5),
    "dropout": [Dropout(0.1, kind="gaussian"), 0.2],
    "input_scales": InputScales(l1=1e-3),
    "penalty": Penalty(l1=1e-3),
    "norm_constraint": NormConstraint(max_norm=2.0),
    "embedding": Embedding(n_bins=3, n_frequencies=2),
    "preprocessor": TabularPreprocessor(max_categories=8),
    "target_transformer": AffineScaler("minmax"),
    "n_members": 2,
}
WEIGHTED = {"sample_weight": scattered(4, 11) / 2, "groups": scattered(50, 12)}
VALIDATED = {"X_val": NUMBERS[:50], "y_val": TARGET[:50]}
SEARCH = {"max_iter": 4, "n_updates": 10, "polish": 2, "population_size": 6, "random_state": 0}

CHECKPOINTS = {
    "defaults": Case(MLPClassifier(random_state=0), NUMBERS, LABELS, (0, 2), compared=(0, 5)),
    "classifier": Case(MLPClassifier(**SMALL), TABLE, LABELS, (1, 3)),
    "regressor": Case(MLPRegressor(**SMALL), TABLE, TARGET, (1, 3)),
    "rmsprop": Case(MLPRegressor(solver="rmsprop", **SMALL), NUMBERS, TARGET, (0, 3), {}, (0, 5)),
    "padam": Case(MLPRegressor(solver="padam", n_members=1, **SMALL), NUMBERS, TARGET, (0, 3)),
    "options": Case(MLPRegressor(**SMALL, **OPTIONS), TABLE, TARGET, (1, 2), WEIGHTED),
    "words": Case(MLPClassifier((2,), max_iter=4, random_state=0), WORDS, TARGET > 1, (0, 2)),
    "lm": Case(classic.MLPRegressor(solver="lm", **SMALL), NUMBERS, TARGET, (0, 3), VALIDATED),
    "evolved": Case(EvolvedRegressor(**SEARCH), TABLE, TARGET, (0, 2)),
}
#: A trainer's state is taken one update into the epoch that follows.
TRAINERS = {
    "tabular": Case(MLPClassifier(**SMALL), TABLE, LABELS, (1, 2)),
    "attempts": Case(
        MLPRegressor(n_members=2, n_init=2, refit=True, **SMALL), NUMBERS, TARGET, (1, 2), WEIGHTED
    ),
}
TRANSFORMERS = {
    "tabular": (TabularPreprocessor(), TABLE, TARGET),
    "classes": (TabularPreprocessor(max_categories=8, scaling="standard"), TABLE, LABELS),
    "sparse": (TabularPreprocessor(), WORDS[:, :20], None),
    "affine": (AffineScaler(cut_wild=True), NUMBERS**3, None),
}


class Watch(Callback):
    """Notes the member and the number of each epoch, and cancels the fit after ``last``."""

    def __init__(self, last):
        self.last, self.epochs = last, []

    def on_epoch_end(self, state):
        self.epochs.append((state.member, state.epoch))
        if self.epochs[-1] == self.last:
            state.stop(scope="fit")


@contextmanager
def processor(bfloat16):
    """``precision="auto"`` follows the machine. Fixtures are those of one that does not round."""
    with (
        mock.patch("skmlp._params.defaults.tabular.bfloat16_is_faster", lambda: bfloat16),
        mock.patch("skmlp._io.legacy.defaults.tabular.bfloat16_is_faster", lambda: bfloat16),
    ):
        yield


def fit(case, last, folder=None):
    """The model, and the epochs that this call trained. One thread takes the members in order."""
    saving = [Checkpoint(folder, every=None, keep=1)] if folder else []
    model = clone(case.model).set_params(n_threads=1, callbacks=[*saving, watch := Watch(last)])
    return model.fit(case.X, case.y, **case.arguments), watch.epochs


def trainer_for(case):
    return Trainer(case.model, case.X, case.y, **case.arguments)


def outputs(model, X):
    methods = [name for name in ("transform", "predict_proba", "predict") if hasattr(model, name)]
    values = getattr(model, methods[0])(X[ROWS])
    return values.toarray() if scipy.sparse.issparse(values) else values


def outcome(model, case):
    return {
        "outputs": outputs(model, case.X),
        "params": model.resolved_params_ | {"callbacks": None},
    }


def write(folder):
    def save(name, value):
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(value, protocol=4))

    folder.mkdir()  # What has been released is never written again.
    for name, case in CHECKPOINTS.items():
        before = fit(case, case.saved, folder / name)[1]
        model, epochs = fit(case, case.compared)
        save(f"checkpoint_{name}", outcome(model, case) | {"epochs": epochs[len(before) :]})
    for name, case in TRAINERS.items():
        trainer = trainer_for(case)
        while (trainer.status.member, trainer.status.epoch) != case.saved:
            trainer.run_epoch()
        trainer.step()
        saved = {"state": trainer.get_state(), "weights": trainer.weights.copy()}
        save(f"trainer_{name}", saved | outcome(trainer.finish(), case))
    for name, (transformer, X, y) in TRANSFORMERS.items():
        fitted = clone(transformer).fit(X, y)
        names = fitted.get_feature_names_out().tolist()
        save(
            f"transformer_{name}", {"model": fitted, "outputs": outputs(fitted, X), "names": names}
        )


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"), processor(bfloat16=False):
        write(Path(sys.argv[1]))
