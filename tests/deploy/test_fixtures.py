"""Models and a checkpoint that were saved in format 1 still open, predict and train on."""

import json
import pickle
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from deploy.make_fixtures import (
    FIXTURES,
    LAST_EPOCH,
    SAVED_EPOCH,
    answers,
    checkpointed,
    read_tasks,
)
from deploy.models import train_on
from skmlp._base.plain import FORMAT_VERSION
from skmlp.callbacks import Callback

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.filterwarnings("error::sklearn.exceptions.InconsistentVersionWarning"),
]

FOLDER = FIXTURES / "format_1"
TASKS = read_tasks(FOLDER)
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def assert_answers(model, X, expected):
    found = answers(model, X)
    assert found.keys() == expected.keys()
    for method, values in expected.items():
        if np.asarray(values).dtype.kind == "f":
            # Another processor rounds float32 sums in another order.
            assert_allclose(found[method], values, rtol=1e-12, atol=2e-5)
        else:
            assert found[method] == values


def test_every_format_has_fixtures():
    assert {f.name for f in FIXTURES.iterdir()} >= {
        f"format_{v + 1}" for v in range(FORMAT_VERSION)
    }


@pytest.mark.parametrize("name", TASKS)
def test_a_saved_model_predicts_and_trains_on(name):
    model, (X, y) = pickle.loads((FOLDER / f"{name}.pickle").read_bytes()), TASKS[name]
    assert_answers(model, X, EXPECTED[name])
    assert clone(model).get_params().keys() == model.get_params().keys()

    n_rows = len(model.history_["epoch"])
    train_on(model, X, y)
    assert len(model.history_["epoch"]) > n_rows
    assert np.isfinite(model.score(X, y))
    if name.startswith("classic"):  # This needs the optimizer's state and the shuffles too.
        assert_answers(model, X, EXPECTED[f"{name}, trained on"])


def test_a_saved_checkpoint_resumes(tmp_path):
    epochs = []

    class Watch(Callback):
        def on_epoch_end(self, state):
            epochs.append(state.epoch)

    X, y = TASKS["classic_regressor"]
    folder = shutil.copytree(FOLDER / "checkpoint", tmp_path / "checkpoint")
    model = checkpointed(folder, Watch()).fit(X, y)
    assert epochs == list(range(SAVED_EPOCH + 1, LAST_EPOCH + 1))
    assert_answers(model, X, EXPECTED["checkpoint"])
