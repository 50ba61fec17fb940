"""Fits that an earlier release began go on as they would have, under that release's recipe."""

import pickle
import shutil
from pathlib import Path

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from same_bits.records import differences, flatten
from sklearn.base import clone

from deploy.make_unfinished import (
    CHECKPOINTS,
    TRAINERS,
    TRANSFORMERS,
    fit,
    outputs,
    processor,
    trainer_for,
)

FOLDERS = sorted(Path(__file__).parent.glob("fixtures/format_*/unfinished"))

pytestmark = [
    pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.parent.name),
    pytest.mark.filterwarnings("error:The checkpoint"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]


@pytest.fixture(autouse=True)
def the_processor_of_the_fixtures():
    with processor(bfloat16=False):
        yield


def load(folder, name):
    return pickle.loads((folder / f"{name}.pickle").read_bytes())


def assert_outputs(model, case, expected):
    # Another processor rounds float32 sums in another order, and training carries that on.
    # Some candidates have a quantile loss, whose gradient jumps where a rounded error changes sign.
    kinked = "QuantileMean" in repr(expected["params"].get("candidates"))
    tolerance = 1e-2 if kinked else 2e-4
    assert_allclose(outputs(model, case.X), expected["outputs"], rtol=0, atol=tolerance)


def assert_same_recipe(model, expected):
    params = model.resolved_params_ | {"callbacks": None}
    assert not list(differences(dict(flatten(expected["params"])), dict(flatten(params))))


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_checkpoint_resumes_under_its_own_recipe(folder, name, tmp_path):
    case, expected = CHECKPOINTS[name], load(folder, f"checkpoint_{name}")
    model, epochs = fit(case, case.compared, shutil.copytree(folder / name, tmp_path / name))
    assert epochs == expected["epochs"]
    assert_same_recipe(model, expected)
    assert_outputs(model, case, expected)


@pytest.mark.parametrize("name", ["regressor", "evolved"])
def test_a_checkpoint_that_two_releases_have_written_to_resumes(folder, name, tmp_path):
    case, expected = CHECKPOINTS[name], load(folder, f"checkpoint_{name}")
    copy = shutil.copytree(folder / name, tmp_path / name)
    first = fit(case, expected["epochs"][0], copy)[1]
    model, rest = fit(case, None, copy)
    assert first + rest == expected["epochs"]
    assert_outputs(model, case, expected)


@pytest.mark.parametrize("name", TRAINERS)
def test_a_trainer_goes_on_from_the_middle_of_an_epoch(folder, name):
    case, expected = TRAINERS[name], load(folder, f"trainer_{name}")
    trainer = trainer_for(case).set_state(expected["state"])
    assert_array_equal(trainer.weights, expected["weights"])
    model = trainer_for(case).set_state(trainer.get_state()).finish()
    assert_same_recipe(model, expected)
    assert_outputs(model, case, expected)


@pytest.mark.parametrize("name", ["classifier", "regressor", "options", "words", "evolved"])
def test_released_resolved_params_train_the_networks_that_they_described(folder, name):
    case, expected = CHECKPOINTS[name], load(folder, f"checkpoint_{name}")
    model = type(case.model)(**expected["params"]).fit(case.X, case.y, **case.arguments)
    assert_outputs(model, case, expected)


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_a_transformer_that_was_saved_alone_opens(folder, name):
    (_, X, y), saved = TRANSFORMERS[name], load(folder, f"transformer_{name}")
    loaded = saved["model"]
    for transformer in loaded, pickle.loads(pickle.dumps(loaded)), clone(loaded).fit(X, y):
        assert_allclose(outputs(transformer, X), saved["outputs"], rtol=1e-10, atol=1e-12)
        assert transformer.get_feature_names_out().tolist() == saved["names"]
