"""Write the saved models that every later release must open.

    PYTHONPATH=tests python tests/deploy/make_fixtures.py

It writes fixtures/format_<version>/ for the present format. Once a format is released its folder
must never be written again: that would hide the very change that it is there to catch.
"""

import json
import pickle
import shutil
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from deploy.tables import classes_of, mixed_table
from skmlp import EvolvedClassifier, EvolvedRegressor, MLPClassifier, MLPRegressor, classic
from skmlp._base.plain import FORMAT_VERSION
from skmlp.callbacks import Callback, Checkpoint
from skmlp.losses import Quantile, QuantileMean
from skmlp.preprocessing import Embedding, TabularPreprocessor

FIXTURES = Path(__file__).parent / "fixtures"
METHODS = ("predict", "predict_proba", "predict_quantiles")
#: The rows whose predictions are kept.
ROWS = slice(12)
SAVED_EPOCH, LAST_EPOCH = 3, 6


def read_tasks(folder):
    """X and y by name. They are read from text, which no release of a library can change."""
    # Python's float rounds correctly; pandas' own parser has not always done so.
    exact = dict.fromkeys(("size", "stamp", "grade", "target"), lambda text: float(text or "nan"))
    table = pd.read_csv(folder / "table.csv", parse_dates=["sold"], converters=exact)
    y = table.pop("target").to_numpy()
    table = table.assign(
        waited=pd.to_timedelta(table["waited"]), grade=table["grade"].astype("category")
    )
    numbers = table[["size", "count", "paid", "grade"]].astype(float).fillna(0).to_numpy()
    words, rank = [f"w{k}" for k in range(40)], y.argsort(kind="stable").argsort()
    columns = table[["size", "count"]].assign(
        sold=table["sold"].ffill().bfill(),
        note=[" ".join(words[(r // 8 + k * r) % 40] for k in range(9)) for r in rank],
        tags=[words[r // 40 : r // 40 + r % 3] for r in rank],
        buyer=[f"b{r // 2}" for r in rank],
        seller=[f"s{r % 70}" for r in rank],
        vector=list(numbers),
        exposure=rank % 5 / 5,
    )
    return {
        "columns": (columns, y),
        "candidates": (numbers, numbers[:, 0] * numbers[:, 1] + y),
        "mixed_classifier": (table, classes_of(y, ["high", "low", "middle"])),
        "mixed_regressor": (table, y),
        "classic_classifier": (numbers, classes_of(y)),
        "classic_regressor": (numbers, y),
        "quantile": (table, np.column_stack([y, 1e9 - y])),
        "poisson": (numbers, np.exp(y / 2)),
        "multilabel": (numbers, (numbers > 0) * 1),
        "evolved_classifier": (table, classes_of(y, ["no", "yes"])),
        "evolved_regressor": (numbers, y),
    }


def estimators():
    small = {"hidden_layer_sizes": (6, 4), "max_iter": 10, "random_state": 0}
    two = small | {"n_members": 2}
    evolved = {"max_iter": 8, "n_updates": 20, "random_state": 0}
    rivals = [
        {"generated_features": ["products", "repeats", "ranks"], "loss": QuantileMean()},
        {"generated_features": ["products"], "solver": "muon", "linear_path": True},
    ]
    return {
        "columns": MLPRegressor(
            time_feature="sold", monotonic_cst={"size": 1}, offset_feature="exposure", **two
        ),
        "candidates": MLPRegressor(candidates=rivals, **two),
        "mixed_classifier": MLPClassifier(class_weight={"low": 2}, **two),
        "mixed_regressor": MLPRegressor(preprocessor=TabularPreprocessor(max_categories=8), **two),
        "classic_classifier": classic.MLPClassifier(**small),
        "classic_regressor": classic.MLPRegressor(solver="sgd", **small),
        "quantile": MLPRegressor(
            loss=Quantile([0.1, 0.5, 0.9]), embedding=Embedding(n_bins=2), **two
        ),
        "poisson": MLPRegressor(loss="poisson", preprocessor="standard", solver="lbfgs", **two),
        "multilabel": MLPClassifier(**two),
        "evolved_classifier": EvolvedClassifier(**evolved),
        "evolved_regressor": EvolvedRegressor(**evolved),
    }


def checkpointed(folder, *callbacks):
    """The fit that the checkpoint belongs to. The classic preset's values never change."""
    return classic.MLPRegressor(
        (6,),
        batch_size=32,
        dropout=0.1,
        learning_rate_init=0.01,
        max_iter=LAST_EPOCH,
        random_state=0,
        callbacks=[Checkpoint(folder, keep=1), *callbacks],
    )


class Cancel(Callback):
    def on_epoch_end(self, state):
        if state.epoch == SAVED_EPOCH:
            state.stop(scope="fit")


def answers(model, X):
    return {m: getattr(model, m)(X[ROWS]).tolist() for m in METHODS if hasattr(model, m)}


def intervals_and_reasons(model, X):
    return [model.predict_interval(X[:2]).tolist(), model.explain(X[:2]).values.tolist()]


def write(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    table, target = mixed_table(160)
    table.assign(target=target).round({"size": 3, "target": 3}).to_csv(
        folder / "table.csv", index=False
    )
    tasks, expected = read_tasks(folder), {}
    for name, model in estimators().items():
        X, y = tasks[name]
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model.fit(X, y), protocol=4))
        expected[name] = answers(model, X)
        if name in ("columns", "candidates"):
            expected[f"{name}, intervals and reasons"] = intervals_and_reasons(model, X)
        if name.startswith("classic"):
            expected[f"{name}, trained on"] = answers(model.partial_fit(X, y), X)
    X, y = tasks["classic_regressor"]
    checkpointed(folder / "checkpoint", Cancel()).fit(X, y)
    expected["checkpoint"] = answers(checkpointed(None).set_params(callbacks=None).fit(X, y), X)
    lines = [f"{json.dumps(name)}: {json.dumps(values)}" for name, values in expected.items()]
    (folder / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        write(FIXTURES / f"format_{FORMAT_VERSION}")
