"""fit_mpi on two and on three real ranks. All cases run in two launches of mpiexec."""

import os
import pickle
import re
import shutil
import subprocess
import sys
import sysconfig

import joblib
import numpy as np
import pytest

from skmlp import MLPRegressor
from skmlp._model.sets import Sets
from skmlp.distributed import fit_mpi

from . import mpi_cases
from .tables import child_environment

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore:.*far outside the range"),
]

ALIKE, FAULTS = list(mpi_cases.alike()), mpi_cases.faults(0)
ON_TWO = ["tabular", "classic", "first rank empty", "X_val and refit"]
# MPICH and its transports stay on this machine; Open MPI needs leave to share cores.
LOCAL = {"HYDRA_LAUNCHER": "fork", "HYDRA_IFACE": "lo", "UCX_TLS": "self,sm"}
LOCAL |= {"FI_TCP_IFACE": "lo", "FI_SOCKETS_IFACE": "lo"}
LOCAL |= {"PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe"}


def launch(n_ranks, folder, names):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    mpiexec = shutil.which("mpiexec", path=path) or pytest.skip("mpiexec is not installed")
    command = [mpiexec, "-n", str(n_ranks), sys.executable, "-P", "-m", "scale.mpi_cases"]
    environment = child_environment() | LOCAL | {"MPIEXEC_TIMEOUT": "400"}
    return subprocess.run(
        [*command, folder, *names], env=environment, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    pytest.importorskip("mpi4py")
    folder = tmp_path_factory.mktemp("ranks")
    assert launch(2, folder, [*ON_TWO, "killed"]).returncode
    names = [*FAULTS, *ALIKE, "unseeded", "max_time", "target means", "long", "threads"]
    names += ["interrupted", "continued", "resumed"]
    finished = launch(3, folder, names)
    assert not finished.returncode, finished.stdout + finished.stderr
    return folder


def outcomes(folder, name, n_ranks=3):
    return [pickle.loads(path.read_bytes()) for path in sorted(folder.glob(f"{name}-{n_ranks}-?"))]


def common_model(folder, name, X, n_ranks=3):
    """The model that the ranks returned, after checking that it is one and the same."""
    first, *rest = models = outcomes(folder, name, n_ranks)
    assert rest and not any(isinstance(model, tuple) for model in models), models
    for model in rest:
        np.testing.assert_array_equal(answers(model, X), answers(first, X))
        np.testing.assert_equal(model.history_, first.history_)
        assert model.resolved_params_["random_state"] == first.resolved_params_["random_state"]
    return first


def answers(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


@pytest.mark.parametrize(("name", "n_ranks"), [(n, 3) for n in ALIKE] + [(n, 2) for n in ON_TWO])
def test_ranks_equal_one_process(name, n_ranks, folder):
    case = mpi_cases.alike()[name]
    shared = common_model(folder, name, case.X, n_ranks)
    alone = case.model.fit(case.X, case.y, **case.arguments)
    close = {"rtol": 1e-4, "atol": 1e-4} if name == "float32" else {"rtol": 1e-8, "atol": 1e-9}
    np.testing.assert_allclose(answers(shared, case.X), answers(alone, case.X), **close)
    if isinstance(alone._predictor.intervals, Sets):
        np.testing.assert_array_equal(shared.predict_set(case.X), alone.predict_set(case.X))
    elif not isinstance(alone._predictor.intervals, str):
        bounds = (model.predict_interval(case.X, 0.5) for model in (shared, alone))
        np.testing.assert_allclose(*bounds, rtol=1e-3, atol=1e-3)
    if hasattr(alone, "feature_importances_"):
        shares = shared.feature_importances_, alone.feature_importances_
        np.testing.assert_allclose(*shares, atol=1e-3)
    for column in alone.history_.keys() - {"seconds", "gflops"}:
        np.testing.assert_allclose(shared.history_[column], alone.history_[column], **close)
    for attribute in ("classes_", "stop_reason_", "t_", "best_iter_", "engine_"):
        np.testing.assert_equal(getattr(shared, attribute, None), getattr(alone, attribute, None))


@pytest.mark.parametrize("name", FAULTS)
def test_a_failure_ends_every_rank_with_its_message(name, folder):
    _, expected, message = FAULTS[name]
    failures = outcomes(folder, name)
    assert len(failures) == 3
    for rank, (kind, text, fitted) in enumerate(failures):
        assert issubclass(kind, expected) and re.search(message, text), (kind, text)
        assert fitted == (name == "one is fitted" and rank == 1)


def test_the_message_names_the_rank_at_fault(folder):
    named = ["raised on rank 1" in text for _, text, _ in outcomes(folder, "in an update")]
    assert named == [True, False, True]


def test_one_seed_is_drawn_and_only_rank_0_reports(folder):
    common_model(folder, "unseeded", mpi_cases.TABLE)
    printed = [(folder / f"unseeded-3-{rank}.txt").read_text() for rank in range(3)]
    assert printed[0] and printed[1:] == ["", ""]


def test_a_time_limit_stops_all_ranks_at_one_update(folder):
    assert common_model(folder, "max_time", mpi_cases.X).stop_reason_ == "max_time"


def test_target_means_are_those_of_all_rows(folder):
    case = mpi_cases.others(folder, 0)["target means"]
    shared = common_model(folder, "target means", case.X).preprocessor_
    alone = case.model.fit(case.X, case.y).preprocessor_
    assert "shop_target0" in shared.get_feature_names_out()
    np.testing.assert_allclose(shared.transform(case.X), alone.transform(case.X), atol=1e-9)


def test_quantiles_of_a_long_table_weigh_unequal_shards_rightly(folder):
    preprocessor = common_model(folder, "long", [[0.0]]).preprocessor_
    assert preprocessor.transform([[np.median(mpi_cases.LONG)]]) == pytest.approx(0, abs=0.02)


def test_an_exception_leaves_a_checkpoint(folder):
    assert [kind for kind, *_ in outcomes(folder, "interrupted")] == [KeyError] * 3
    assert common_model(folder, "continued", mpi_cases.TABLE).callbacks[1].epochs == 2


def test_ranks_on_one_machine_divide_its_processors(folder):
    threads = common_model(folder, "threads", mpi_cases.X).history_["threads"]
    assert set(threads) == {max(1, joblib.cpu_count() // 3)}


def test_a_killed_job_resumes(folder, tmp_path):
    assert not outcomes(folder, "killed", 2)
    resumed, case = common_model(folder, "resumed", mpi_cases.TABLE), mpi_cases.resumable(tmp_path)
    assert resumed.callbacks[1].epochs == 2  # of eight: it was killed in the seventh
    assert not (folder / "of1").exists()
    unbroken = case.model.fit(case.X, case.y)
    np.testing.assert_allclose(answers(resumed, case.X), answers(unbroken, case.X), atol=1e-9)


def test_a_missing_mpi4py_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    with pytest.raises(ImportError, match="pip install mpi4py mpich"):
        fit_mpi(MLPRegressor(), mpi_cases.X, mpi_cases.Y)
