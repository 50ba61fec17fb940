"""Every way to save a model gives the same model back."""

import copy
import io
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_equal
from sklearn.base import clone

from deploy.models import CASES, answers, assert_identical, fitted, train_on
from deploy.tables import QUICK, classes_of, mixed_table, numeric_table
from skmlp import MLPClassifier, MLPRegressor
from skmlp.callbacks import ValidationSet

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore:.*no effect without early stopping"),
]

LIBRARIES = {"skmlp", "sklearn", "numpy", "builtins", "datetime"}


def by_pickle(model, folder):
    return pickle.loads(pickle.dumps(model))


def by_deepcopy(model, folder):
    return copy.deepcopy(model)


def by_joblib(model, folder):
    joblib.dump(model, folder / "model.joblib", compress=1)
    return joblib.load(folder / "model.joblib")


def by_memory_map(model, folder):
    joblib.dump(model, folder / "model.joblib")
    return joblib.load(folder / "model.joblib", mmap_mode="r")


def by_skops(model, folder):
    skops = pytest.importorskip("skops.io")
    saved = skops.dumps(model)
    untrusted = skops.get_untrusted_types(data=saved)
    assert not [name for name in untrusted if name.startswith("skmlp") and "._" in name]
    return skops.loads(saved, trusted=untrusted)


WAYS = [by_pickle, by_deepcopy, by_joblib, by_memory_map, by_skops]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", CASES)
def test_round_trip_predicts_and_trains_on(name, way, tmp_path):
    model, X, y = fitted(name)
    loaded = way(model, tmp_path)
    assert type(loaded) is type(model)
    assert vars(loaded).keys() == vars(model).keys()
    assert repr(loaded) == repr(model) or name == "options"  # a RandomState shows its address
    assert_equal(loaded.history_, model.history_)
    assert_identical(loaded, model, X)

    before = answers(model, X)
    # A shallow copy of the attributes does not go through the saved state.
    twin = object.__new__(type(model))
    vars(twin).update(copy.deepcopy(vars(model)))
    assert_identical(train_on(loaded, X, y), train_on(twin, X, y), X)
    assert_equal(answers(model, X), before)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("is_fitted", [False, True])
def test_metadata_requests_survive(way, is_fitted, tmp_path):
    with sklearn.config_context(enable_metadata_routing=True):
        model = MLPRegressor(**QUICK).set_fit_request(sample_weight="exposure", groups=False)
        model.set_score_request(sample_weight=True)
    loaded = way(model.fit(*numeric_table()) if is_fitted else model, tmp_path)
    for estimator in loaded, clone(loaded):
        routing = estimator.get_metadata_routing()
        assert routing.fit.requests == model.get_metadata_routing().fit.requests
        assert (routing.fit.requests["sample_weight"], routing.fit.requests["groups"]) == (
            "exposure",
            False,
        )
        assert routing.score.requests == {"sample_weight": True}


def test_a_memory_mapped_model_leaves_its_file_alone(tmp_path):
    model, X, y = fitted("mixed regressor")
    joblib.dump(model, path := tmp_path / "model.joblib")
    saved, loaded = path.read_bytes(), joblib.load(path, mmap_mode="r+")
    assert isinstance(loaded.coefs_[0], np.memmap)
    loaded.partial_fit(X, y)
    assert path.read_bytes() == saved
    assert (loaded.predict(X) != model.predict(X)).any()


@pytest.mark.parametrize("name", CASES)
def test_a_pickle_names_only_public_classes(name):
    named = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    Recorder(io.BytesIO(pickle.dumps(fitted(name)[0]))).load()
    assert {path.partition(".")[0] for path in named} <= LIBRARIES
    ours = [path for path in named if path.startswith("skmlp.")]
    assert ours
    assert not [path for path in ours if "._" in path]


def test_a_pickle_holds_no_training_rows():
    def size(n_rows):
        X, y = numeric_table(n_rows)
        watched = [ValidationSet("watched", X, y)]
        model = MLPRegressor(embedding="periodic", n_members=2, callbacks=watched, **QUICK)
        return len(pickle.dumps(model.fit(X, y, np.ones(n_rows), X_val=X, y_val=y, groups=y)))

    assert size(4000) - size(400) < 500  # far less than a byte for each further row

    X, y = mixed_table()
    saved = pickle.dumps(MLPClassifier(**QUICK).fit(X, classes_of(y)))
    assert b"Oslo" in saved
    assert b"ticket 0" not in saved


@pytest.mark.parametrize("name", ["mixed classifier", "classic regressor", "evolved regressor"])
def test_a_newer_format_is_refused(name):
    model = fitted(name)[0]
    state = model.__getstate__() | {"format_version": 99}
    with pytest.raises(ValueError, match=rf"{type(model).__name__} .* version 99 by a newer skmlp"):
        object.__new__(type(model)).__setstate__(state)


WITHOUT_THE_CORE = """
import pickle, sys
sys.modules["skmlp._engine._core"] = None
import skmlp
assert not skmlp._engine.native.AVAILABLE
cases = pickle.load(sys.stdin.buffer)
predictions = [getattr(model, "predict_proba", model.predict)(X) for model, X, y in cases]
model, X, y = cases[0]
assert model.partial_fit(X, y).engine_ == "numpy"
pickle.dump(predictions, sys.stdout.buffer)
"""


def test_loads_and_predicts_without_the_compiled_core():
    cases = [fitted(name) for name in CASES]
    command = [sys.executable, "-c", WITHOUT_THE_CORE]
    done = subprocess.run(command, input=pickle.dumps(cases), stdout=subprocess.PIPE, check=True)
    for (model, X, _), predicted in zip(cases, pickle.loads(done.stdout), strict=True):
        expected = getattr(model, "predict_proba", model.predict)(X)
        assert_allclose(predicted, expected, rtol=1e-4, atol=1e-5)
