import dataclasses
import errno
import hashlib
import os
import pickle
import re
import stat
import threading
import warnings

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import ShuffleSplit
from sklearn.random_projection import GaussianRandomProjection

import skmlp
from skmlp._params.defaults import Defaults
from skmlp.callbacks import CancelToken, Checkpoint, RelativeConvergence, Smoothing, ValidateAtStart
from skmlp.losses import Huber
from steering.cases import (
    PLAIN,
    RICH,
    Crash,
    On,
    X,
    crash_after,
    epochs_trained,
    essence,
    full_batch,
    regressor,
    y,
)

pytestmark = pytest.mark.filterwarnings("error", "ignore::sklearn.exceptions.ConvergenceWarning")


def crashed(folder, n_epochs=3, **params):
    with pytest.raises(Crash):
        regressor(callbacks=[Checkpoint(folder), crash_after(n_epochs)], **params).fit(X, y)
    return sorted(folder.glob("*.ckpt"))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("event", ["gradient", "update", "validation", "epoch_end", "attempt_end"])
def test_a_fit_that_keeps_failing_ends_on_the_same_bits(tmp_path, event):
    def model(*more):
        watchers = [ValidateAtStart(), Smoothing(3, select=True), RelativeConvergence(2, 0.02)]
        return regressor(**RICH, n_threads=1, callbacks=[*watchers, *more])

    n_failures = 0
    while True:
        n_calls = n_failures + 1 if event == "attempt_end" else 7
        try:
            resumed = model(Checkpoint(tmp_path, None), crash_after(n_calls, event)).fit(X, y)
            break
        except Crash:
            n_failures += 1
    assert n_failures >= 2
    assert essence(resumed) == essence(model().fit(X, y))


@pytest.mark.parametrize(
    "params",
    [
        {"solver": "sgd", "learning_rate": "adaptive", "n_iter_no_change": 1, "tol": 1.0},
        {"solver": "sgd", "learning_rate": "invscaling"},
        {"solver": "rprop", "batch_size": "auto"},
        {"n_iter_no_change": 3, "tol": 1.0},
    ],
)
def test_schedule_and_patience_are_resumed(tmp_path, params):
    crashed(tmp_path, **params)
    model, alone = regressor(callbacks=[Checkpoint(tmp_path)], **params), regressor(**params)
    assert epochs_trained(model) == alone.fit(X, y).n_iter_ - 3
    assert essence(model) == essence(alone)


@pytest.mark.parametrize(("solver", "n_epochs"), [("lm", 4), ("lbfgs", 6)])
def test_lm_resumes_and_lbfgs_replays_its_attempt(tmp_path, solver, n_epochs):
    with pytest.raises(Crash):
        full_batch(solver, n_init=2, callbacks=[Checkpoint(tmp_path), crash_after(8)]).fit(X, y)
    model = full_batch(solver, n_init=2, callbacks=[Checkpoint(tmp_path)])
    assert epochs_trained(model) == n_epochs
    assert essence(model) == essence(full_batch(solver, n_init=2).fit(X, y))


def test_the_moments_of_saving_and_pruning(tmp_path):
    def saved_at(name, *more, **settings):
        moments, checkpoint = [], Checkpoint(tmp_path / name, **settings)
        listener = On(checkpoint=lambda state: moments.append(state.update))
        scores = iter([-3, -5, -2, -4, -4, -4])
        judge = On(validation=lambda state: setattr(state, "validation_score", next(scores)))
        callbacks = [checkpoint, listener, judge, *more]
        regressor(callbacks=callbacks, early_stopping=True).fit(X, y)
        return moments, len(list((tmp_path / name).glob("*.ckpt")))

    force = On(update=lambda state: state.update == 5 and state.request_checkpoint())
    assert saved_at("periodic", every=2) == ([8, 16, 24], 2)
    assert saved_at("best", every=None, at_best=True, keep=3) == ([4, 12, 24], 3)
    assert saved_at("forced", force, every=None, keep=1) == ([5, 24], 1)


def test_a_finished_fit_is_loaded_and_nothing_is_written(tmp_path):
    first = regressor(**RICH, callbacks=[Checkpoint(tmp_path)]).fit(X, y)
    files = contents(tmp_path)
    assert not any(b"skmlp._" in content for content in files.values())
    again = clone(first).set_params(
        n_threads=2, verbose=True, callbacks=[Checkpoint(str(tmp_path), 5)]
    )
    assert epochs_trained(again, np.asfortranarray(X), y.copy()) == 0
    assert repr(again.history_) == repr(first.history_)
    assert essence(again) == essence(first)
    assert contents(tmp_path) == files


def test_without_a_seed_an_unfinished_fit_resumes_and_a_finished_one_does_not(tmp_path):
    params = {"random_state": None, "early_stopping": True, "dropout": 0.1}
    crashed(tmp_path, **params)
    model = regressor(callbacks=[Checkpoint(tmp_path)], **params)
    assert epochs_trained(model) == 3
    seed, n_files = model.resolved_params_["random_state"], len(contents(tmp_path))
    assert essence(model) == essence(regressor(**params | {"random_state": seed}).fit(X, y))
    assert epochs_trained(model) == 6
    assert model.resolved_params_["random_state"] != seed
    assert len(contents(tmp_path)) == n_files


def test_a_random_state_object_resumes_only_its_own(tmp_path):
    crashed(tmp_path, random_state=np.random.RandomState(0))
    for seed, n_epochs in [(1, 6), (0, 3), (0, 6)]:
        state = np.random.RandomState(seed)
        model = regressor(random_state=state, callbacks=[Checkpoint(tmp_path)])
        assert epochs_trained(model) == n_epochs


def test_a_cancelled_fit_is_unfinished(tmp_path):
    token = CancelToken()
    trigger = On(update=lambda state: state.update == 10 and token.cancel())
    params = {"random_state": None, "callbacks": [Checkpoint(tmp_path, None), token, trigger]}
    seed = regressor(**params).fit(X, y).resolved_params_["random_state"]
    token.reset()
    model = regressor(**params)
    assert epochs_trained(model) == 4
    assert essence(model) == essence(regressor(random_state=seed).fit(X, y))


def test_other_settings_or_data_are_never_resumed(tmp_path):
    crashed(tmp_path)
    nudged = X.copy()
    nudged[77, 3] = np.nextafter(nudged[77, 3], 9)
    for params in [{"alpha": 0.1}, {"random_state": 1}, {"loss": Huber(1.0)}, {"loss": Huber(2.0)}]:
        assert epochs_trained(regressor(callbacks=[Checkpoint(tmp_path)], **params)) == 6
    for data in [(nudged, y), (X, -y), (X, y, np.arange(120.0)), (X.astype("f4"), y)]:
        assert epochs_trained(regressor(callbacks=[Checkpoint(tmp_path)]), *data) == 6
    assert epochs_trained(regressor(callbacks=[Checkpoint(tmp_path)])) == 3


def test_a_warm_start_is_known_by_its_weights(tmp_path):
    def warm(shift):
        model = regressor().fit(X, y)
        model.coefs_[0] += shift
        return model.set_params(warm_start=True, callbacks=[Checkpoint(tmp_path)])

    models = [warm(0), warm(1), warm(0)]
    assert [epochs_trained(model) for model in models] == [6, 6, 0]
    assert essence(models[0]) == essence(models[2])


def test_a_splitter_with_its_own_randomness_keeps_its_folds(tmp_path):
    params = {"validation_split": ShuffleSplit(1)}
    crashed(tmp_path, **params)
    assert epochs_trained(regressor(callbacks=[Checkpoint(tmp_path)], **params)) == 3


def test_a_transformer_with_its_own_randomness_is_not_resumed(tmp_path):
    params = {"preprocessor": GaussianRandomProjection(3)}
    crashed(tmp_path, **params)
    with pytest.warns(UserWarning, match="differs from this fit in"):
        assert epochs_trained(regressor(callbacks=[Checkpoint(tmp_path)], **params)) == 6


def test_other_defaults_between_the_kill_and_the_resume_change_no_bit(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(450, 3)).astype(object)
    table[:, 2] = rng.choice(list("abcdefghijkl"), 450)
    target = table[:, :2].astype(float).prod(axis=1) + (table[:, 2] == "a")

    def fit(*callbacks):
        model = skmlp.MLPRegressor(max_iter=2, n_threads=1, random_state=0, callbacks=callbacks)
        return model.fit(table, target).predict(table).tobytes()

    expected = fit()
    with pytest.raises(Crash):
        fit(Checkpoint(tmp_path), crash_after(13))

    of_mlp, portfolio = Defaults.of_mlp, Defaults.portfolio
    changes = {"learning_rate_init": 0.003, "n_members": 3, "hidden_layer_sizes": (8, 8, 8)}
    monkeypatch.setattr(Defaults, "of_mlp", lambda *given: of_mlp(*given) | changes)
    monkeypatch.setattr(
        Defaults, "portfolio", lambda *given: portfolio(*given)._replace(candidates=[])
    )
    monkeypatch.setattr("skmlp.preprocessing._encoders.categories._ONLY_ONE_HOT", 100)
    assert fit() != expected
    assert fit(Checkpoint(tmp_path)) == expected


def test_a_parameter_that_a_later_release_adds_does_not_hide_a_checkpoint(tmp_path):
    @dataclasses.dataclass(eq=False, repr=False, kw_only=True)
    class MLPRegressor(skmlp.MLPRegressor):
        novelty: int = 0

    crashed(tmp_path)
    for novelty, n_epochs in [(1, 6), (0, 3)]:
        model = MLPRegressor(**PLAIN, novelty=novelty, callbacks=[Checkpoint(tmp_path)])
        assert epochs_trained(model) == n_epochs


def test_partial_fit_neither_saves_nor_loads(tmp_path):
    model = regressor(callbacks=[Checkpoint(tmp_path)]).partial_fit(X, y).partial_fit(X, y)
    assert len(model.loss_curve_) == 2
    assert not contents(tmp_path)


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b"",
        lambda b: b[:20],
        lambda b: b[:-1],
        lambda b: b[:900] + bytes([b[900] ^ 1]) + b[901:],
    ],
)
def test_a_damaged_checkpoint_is_reported_and_the_one_before_is_used(tmp_path, damage):
    with pytest.raises(Crash):  # In mid-epoch, so that the two last files differ.
        regressor(callbacks=[Checkpoint(tmp_path), crash_after(13, "update")]).fit(X, y)
    newest = max(tmp_path.glob("*.ckpt"))
    newest.write_bytes(damage(newest.read_bytes()))
    begun = []
    listener = On(attempt_begin=lambda state: begun.append(state.update))
    with pytest.warns(UserWarning, match=f"{re.escape(newest.name)}.* truncated or corrupt"):
        model = regressor(callbacks=[Checkpoint(tmp_path), listener]).fit(X, y)
    assert begun == [12]
    assert essence(model) == essence(regressor().fit(X, y))


def test_a_checkpoint_of_a_newer_version_is_refused_by_name(tmp_path):
    newest = crashed(tmp_path)[-1]
    body = pickle.dumps({"format_version": 999})
    newest.write_bytes(b"skmlp checkpoint\n" + hashlib.sha256(body).digest() + body)
    with pytest.raises(ValueError, match=f"{re.escape(newest.name)}.*newer skmlp"):
        regressor(callbacks=[Checkpoint(tmp_path)]).fit(X, y)


def fill_the_disk(monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)


def test_a_full_disk_is_named_and_harms_nothing(tmp_path, monkeypatch):
    crashed(tmp_path)
    files = contents(tmp_path)
    fill_the_disk(monkeypatch)
    message = f"{tmp_path.name}.*{os.strerror(errno.ENOSPC)}"
    with pytest.raises(OSError, match=message) as caught:
        regressor(callbacks=[Checkpoint(tmp_path)]).fit(X, y)
    assert caught.value.errno == errno.ENOSPC
    with pytest.warns(UserWarning, match=message):
        model = regressor(callbacks=[Checkpoint(tmp_path, on_error="warn")]).fit(X, y)
    assert essence(model) == essence(regressor().fit(X, y))
    assert contents(tmp_path) == files


def test_a_full_disk_does_not_hide_ctrl_c(tmp_path, monkeypatch):
    fill = On(fit_begin=lambda state: fill_the_disk(monkeypatch))
    for every in (None, 1):
        monkeypatch.undo()
        callbacks = [Checkpoint(tmp_path, every), fill, crash_after(1, error=KeyboardInterrupt)]
        with warnings.catch_warnings(action="ignore"), pytest.raises(KeyboardInterrupt):
            regressor(callbacks=callbacks).fit(X, y)


def test_an_unwritable_folder_is_named_before_training(tmp_path):
    (tmp_path / "file").touch()
    model = regressor(callbacks=[Checkpoint(tmp_path / "file" / "runs"), crash_after(1, "update")])
    with pytest.raises(OSError, match=r"Cannot write a checkpoint in .*runs"):
        model.fit(X, y)


def loop_of_links(folder, monkeypatch):
    folder.symlink_to(folder)  # Unlike permissions, it also stops the superuser.


def file_in_its_place(folder, monkeypatch):
    folder.touch()


def folder_in_a_files_place(folder, monkeypatch):
    newest = crashed(folder)[-1]
    newest.unlink()
    newest.mkdir()


def failing_listing(folder, monkeypatch):
    def listdir(path):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    monkeypatch.setattr(os, "listdir", listdir)


def deleted_working_folder(folder, monkeypatch):
    (folder.parent / "here").mkdir()
    monkeypatch.chdir(folder.parent / "here")
    (folder.parent / "here").rmdir()
    return "runs"


@pytest.mark.parametrize(
    "spoil",
    [
        loop_of_links,
        file_in_its_place,
        folder_in_a_files_place,
        failing_listing,
        deleted_working_folder,
    ],
)
def test_any_fault_of_the_folder_only_warns_if_so_asked(tmp_path, monkeypatch, spoil):
    expected = essence(regressor().fit(X, y))
    with monkeypatch.context() as patches:
        folder = spoil(tmp_path / "runs", patches) or tmp_path / "runs"
        with pytest.raises(OSError, match=r"a checkpoint in .*runs"):
            regressor(callbacks=[Checkpoint(folder)]).fit(X, y)
        with pytest.warns(UserWarning, match=r"a checkpoint in .*runs"):
            model = regressor(callbacks=[Checkpoint(folder, on_error="warn")]).fit(X, y)
    assert essence(model) == expected


def test_a_file_that_cannot_be_unpickled_is_kept_and_only_warns_if_so_asked(tmp_path):
    newest, body = crashed(tmp_path)[-1], b"cno_such_module\nThing\n."
    newest.write_bytes(b"skmlp checkpoint\n" + hashlib.sha256(body).digest() + body)
    with pytest.warns(UserWarning, match="Cannot read a checkpoint.*no_such_module"):
        assert epochs_trained(regressor(callbacks=[Checkpoint(tmp_path, on_error="warn")])) == 3
    assert newest.exists()


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot sync a folder.")
def test_the_folder_is_synced_after_the_rename_and_before_the_pruning(tmp_path, monkeypatch):
    seen = []

    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            seen.append(sorted(path.name[-6:] for path in tmp_path.glob("*.ckpt")))
            raise OSError(errno.EINVAL, "This file system has no need of it")

    monkeypatch.setattr(os, "fsync", fsync)
    regressor(callbacks=[Checkpoint(tmp_path, keep=1)]).fit(X, y)
    assert seen[:4] == [[], ["1.ckpt"], ["1.ckpt", "2.ckpt"], ["2.ckpt", "3.ckpt"]]


def test_diverged_weights_are_not_saved(tmp_path):
    def spoil(state):
        if state.update == 5:
            state.gradient[0] = np.nan
            state.request_checkpoint()

    with pytest.raises(ValueError, match="diverged"):
        regressor(callbacks=[Checkpoint(tmp_path, keep=1), On(gradient=spoil)]).fit(X, y)
    model = regressor(callbacks=[Checkpoint(tmp_path)])
    assert epochs_trained(model) == 5
    assert essence(model) == essence(regressor().fit(X, y))


def test_bad_settings_are_named(tmp_path):
    for callbacks, message in [
        ([Checkpoint(tmp_path, 0)], r"callbacks\[0\].every"),
        ([Checkpoint(None)], "directory"),
        ([Checkpoint(tmp_path, keep=0)], "keep"),
        ([Checkpoint(tmp_path), Checkpoint(tmp_path)], "more than one Checkpoint"),
    ]:
        with pytest.raises(ValueError, match=message):
            regressor(callbacks=callbacks).fit(X, y)
    lock = threading.Lock()
    with pytest.raises(ValueError, match="recognise scoring"):
        regressor(callbacks=[Checkpoint(tmp_path)], scoring=lambda *_: lock).fit(X, y)
