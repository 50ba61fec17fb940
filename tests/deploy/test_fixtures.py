"""Models and checkpoints that were saved in each format still open, predict and train on."""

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
    intervals_and_reasons,
    read_tasks,
)
from deploy.models import train_on
from skmlp._base.plain import FORMAT_VERSION
from skmlp.callbacks import Callback

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.filterwarnings("error::sklearn.exceptions.InconsistentVersionWarning"),
]

FOLDERS = sorted(FIXTURES.glob("format_*"))


def expected_in(folder):
    return json.loads((folder / "expected.json").read_text())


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
    assert {f.parent.name for f in FIXTURES.glob("*/*.pickle")} >= {
        f"format_{v + 1}" for v in range(FORMAT_VERSION)
    }


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/*.pickle")), ids=lambda p: f"{p.parent.name} {p.stem}"
)
def test_a_saved_model_predicts_and_trains_on(path):
    name, expected = path.stem, expected_in(path.parent)
    model, (X, y) = pickle.loads(path.read_bytes()), read_tasks(path.parent)[name]
    assert_answers(model, X, expected[name])
    if further := expected.get(f"{name}, intervals and reasons"):
        for found, values in zip(intervals_and_reasons(model, X), further, strict=True):
            assert_allclose(found, values, atol=2e-4)
    assert clone(model).get_params().keys() == model.get_params().keys()

    n_rows, before = len(model.history_["epoch"]), model.score(X, y)
    train_on(model, X, y)
    assert len(model.history_["epoch"]) > n_rows
    assert model.score(X, y) > before - 0.1  # It goes on from its weights, and does not start anew.
    if name.startswith("classic"):  # This needs the optimizer's state and the shuffles too.
        assert_answers(model, X, expected[f"{name}, trained on"])


@pytest.mark.parametrize("saved", FOLDERS, ids=lambda folder: folder.name)
def test_a_saved_checkpoint_resumes(saved, tmp_path):
    epochs = []

    class Watch(Callback):
        def on_epoch_end(self, state):
            epochs.append(state.epoch)

    X, y = read_tasks(saved)["classic_regressor"]
    folder = shutil.copytree(saved / "checkpoint", tmp_path / "checkpoint")
    model = checkpointed(folder, Watch()).fit(X, y)
    assert epochs == list(range(SAVED_EPOCH + 1, LAST_EPOCH + 1))
    assert_answers(model, X, expected_in(saved)["checkpoint"])
