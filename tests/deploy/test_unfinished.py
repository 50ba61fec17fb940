"""Fits that an earlier release began go on as they would have, under that release's defaults."""

import lzma
import pickle
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from same_bits.records import differences, flatten

from deploy import make_candidates as several
from deploy.make_unfinished import (
    CHECKPOINTS,
    TRAINERS,
    TRANSFORMERS,
    fit,
    outputs,
    processor,
    trainer_for,
)
from skmlp import Trainer

FOLDERS = sorted(Path(__file__).parent.glob("fixtures/format_*/unfinished"))
OF_CANDIDATES = sorted(Path(__file__).parent.glob("fixtures/format_*/candidates"))

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("error:The checkpoint"),
    pytest.mark.filterwarnings("ignore:Column"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]


@pytest.fixture(autouse=True)
def the_processor_of_the_fixtures():
    with processor(bfloat16=False):
        yield


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.parent.name)
def folder(request):
    return request.param


@pytest.fixture(params=OF_CANDIDATES, ids=lambda folder: folder.parent.name)
def archives(request):
    return request.param


def unpack(archives, name):
    return pickle.loads(lzma.decompress((archives / f"{name}.pickle.xz").read_bytes()))


def load(folder, name):
    return pickle.loads((folder / f"{name}.pickle").read_bytes())


def assert_outputs(model, case, expected):
    # Another processor rounds float32 sums in another order, and training carries that on.
    # Some candidates have a quantile loss, whose gradient jumps where a rounded error changes sign.
    kinked = "QuantileMean" in repr(expected["params"].get("candidates"))
    # There, a change in the last bit of the first weights moved the outputs by up to 0.017.
    tolerance = 3e-2 if kinked else 2e-4
    assert_allclose(outputs(model, case.X), expected["outputs"], rtol=0, atol=tolerance)


def assert_same_params(model, expected):
    params = model.resolved_params_ | {"callbacks": None}
    assert not list(differences(dict(flatten(expected["params"])), dict(flatten(params))))


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_checkpoint_resumes_under_its_own_defaults(folder, name, tmp_path):
    case, expected = CHECKPOINTS[name], load(folder, f"checkpoint_{name}")
    model, epochs = fit(case, case.compared, shutil.copytree(folder / name, tmp_path / name))
    assert epochs == expected["epochs"]
    assert_same_params(model, expected)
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
    assert_same_params(model, expected)
    assert_outputs(model, case, expected)


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_a_transformer_that_was_saved_alone_opens(folder, name):
    (_, X, _), saved = TRANSFORMERS[name], load(folder, f"transformer_{name}")
    loaded = saved["model"]
    for transformer in loaded, pickle.loads(pickle.dumps(loaded)):
        assert_allclose(outputs(transformer, X), saved["outputs"], rtol=1e-10, atol=1e-12)
        assert transformer.get_feature_names_out().tolist() == saved["names"]


@pytest.mark.parametrize("name", several.CHECKPOINTS)
def test_a_checkpoint_of_several_candidates_resumes(archives, name, tmp_path):
    case, expected = several.CHECKPOINTS[name], unpack(archives, f"checkpoint_{name}")
    with tarfile.open(archives / f"checkpoint_{name}.tar.xz") as archive:
        for file in filter(tarfile.TarInfo.isfile, archive):
            (tmp_path / file.name).write_bytes(archive.extractfile(file).read())
    model, epochs = several.fit(case, tmp_path)
    assert not list(tmp_path.glob("*.rejected"))
    assert not set(epochs) & set(expected["before"])
    # Between instruction sets the scores moved by up to 4e-5 and the outputs by 2e-3. Over a whole
    # default schedule, rounding also moves the last epoch, and they moved by 7e-4 and 9e-3.
    is_long = name in ("own_epochs", "small")
    assert expected["after"][0] in epochs
    if name == "time":  # 0.2 also refitted the candidates that end with no weight.
        assert set(epochs) <= set(expected["after"])
    else:
        assert is_long or sorted(epochs) == sorted(expected["after"])
    scores = np.array(model.candidates_["validation_score"], dtype=float)
    assert_allclose(scores, expected["scores"], rtol=0, atol=4e-3 if is_long else 4e-4)
    found = several.outputs(model, case.X)
    assert_allclose(found, expected["outputs"], rtol=0, atol=5e-2 if is_long else 1e-2)


@pytest.mark.parametrize("name", several.TRAINERS)
def test_a_trainer_of_the_default_goes_on(archives, name):
    case, expected = several.TRAINERS[name], unpack(archives, f"trainer_{name}")
    trainer = Trainer(case.model, case.X, case.y).set_state(expected["state"])
    assert (trainer.status.member, trainer.status.epoch) == (1, 1)
    assert_array_equal(trainer.weights, expected["weights"])
    model = Trainer(case.model, case.X, case.y).set_state(trainer.get_state()).finish()
    assert_allclose(several.outputs(model, case.X), expected["outputs"], rtol=0, atol=1e-2)


@pytest.mark.parametrize("name", several.STREAMS)
def test_a_stream_goes_on(archives, name):
    case, saved = several.STREAMS[name], unpack(archives, f"stream_{name}")
    model = saved["model"]
    assert_allclose(several.outputs(model, case.X), saved["outputs"], rtol=0, atol=2e-5)
    several.stream(model, case, [300, 450])
    assert_allclose(several.outputs(model, case.X), saved["later"], rtol=0, atol=1e-3)


@pytest.mark.parametrize("name", several.TRANSFORMERS)
def test_a_lone_preprocessor_keeps_the_encoding_that_it_was_fitted_with(archives, name):
    X, saved = several.TRANSFORMERS[name].X, unpack(archives, f"transformer_{name}")
    for transformer in saved["model"], pickle.loads(pickle.dumps(saved["model"])):
        assert_allclose(several.outputs(transformer, X), saved["outputs"], rtol=1e-10, atol=1e-12)
        assert transformer.get_feature_names_out().tolist() == saved["names"]
