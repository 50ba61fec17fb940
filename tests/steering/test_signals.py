"""Real signals, sent to processes that these tests start."""

import os
import pickle
import random
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from skmlp.callbacks import Checkpoint
from steering import child
from steering.cases import X, epochs_trained, essence, regressor, y

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="The processes are forked."),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]
PATIENCE = 120  # seconds; only a failure waits that long


class Launcher:
    def __init__(self, process):
        self.process = process

    def read(self):
        assert self.has_spoken(PATIENCE)
        return int(self.process.stdout.readline())

    def has_spoken(self, seconds):
        return bool(select.select([self.process.stdout], [], [], seconds)[0])

    def run(self, scenario, folder, sign=None, when=None, delay=0.0):
        """Send ``sign`` some time after ``when()`` is true; return the exit status."""
        self.process.stdin.write(f"{scenario} {folder}\n".encode())
        group, deadline = self.read(), time.monotonic() + PATIENCE
        try:
            while sign and not self.has_spoken(0.005) and time.monotonic() < deadline:
                if when():
                    time.sleep(delay)
                    with suppress(ProcessLookupError):
                        os.killpg(group, sign)
                    break
            return self.read()
        except BaseException:
            os.killpg(group, signal.SIGKILL)
            raise


@pytest.fixture(scope="module")
def launcher():
    # Another hash seed than this process has, to show that no fingerprint depends on it.
    paths = os.pathsep.join([str(Path(__file__).parents[1]), *filter(None, sys.path)])
    environment = os.environ | {"PYTHONPATH": paths, "PYTHONHASHSEED": "12345"}
    command = [sys.executable, "-P", "-m", "steering.child"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, env=environment, **pipes) as process:
        yield Launcher(process)


def result(folder):
    return pickle.loads((folder / "result").read_bytes())


@pytest.mark.parametrize("scenario", ["ensemble", "search"])
def test_killed_at_random_moments_it_ends_on_the_same_bits(launcher, tmp_path, scenario):
    rng, n_kills = random.Random(0), 0
    for _ in range(6):
        before = set(tmp_path.glob("*.ckpt"))
        status = launcher.run(
            scenario,
            tmp_path,
            signal.SIGKILL,
            when=lambda before=before: set(tmp_path.glob("*.ckpt")) - before,
            delay=rng.uniform(0, 0.01),
        )
        assert status in (0, -signal.SIGKILL)
        n_kills += status != 0
    assert n_kills
    assert launcher.run(scenario, tmp_path) == 0
    alone = {"ensemble": child.ensemble, "search": lambda c: child.search(c, n_jobs=1)}[scenario]
    assert result(tmp_path) == alone([])

    files = set(tmp_path.iterdir())
    assert alone([Checkpoint(tmp_path)]) == result(tmp_path)
    assert set(tmp_path.iterdir()) <= files  # This process has found the other's checkpoints.


def test_killed_in_mid_write(launcher, tmp_path):
    for _ in range(3):
        assert launcher.run("mid_write", tmp_path) == -signal.SIGKILL
        assert list(tmp_path.glob("*.part"))
    assert launcher.run("ensemble", tmp_path) == 0
    assert result(tmp_path) == child.ensemble([])
    assert not list(tmp_path.glob("*.part"))


@pytest.mark.parametrize("scenario", ["interrupted", "interrupted_threads", "interrupted_saving"])
def test_ctrl_c_stops_an_enclosing_search_and_leaves_no_thread(launcher, tmp_path, scenario):
    assert launcher.run(scenario, tmp_path, signal.SIGINT, (tmp_path / "ready").exists, 0.02) == 0
    assert result(tmp_path) == []
    assert len(list(tmp_path.glob("*.ckpt"))) == (scenario == "interrupted_saving")


def test_ctrl_c_saves_in_mid_epoch(launcher, tmp_path):
    assert launcher.run("resumed_after_ctrl_c", tmp_path) == 0
    assert result(tmp_path) == (essence(regressor(dropout=0.2).fit(X, y)), [9])
    assert epochs_trained(regressor(dropout=0.2, callbacks=[Checkpoint(tmp_path)])) == 0
