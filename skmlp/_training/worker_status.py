"""A small mapped file through which joblib's workers show their progress and hear of a cancel."""

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from skmlp._training.callback import Callback, RunStatus, TrainingState
from skmlp._training.plan import Control, RunSpec, TrainingJob

_LOOK_SECONDS = 0.05
_REASON_BYTES = 256


class WorkerStatus:
    """A reason to halt, then a row of `RunStatus` for each run; NaN until that run has begun."""

    def __init__(self, path: str) -> None:
        cells = np.memmap(path, np.uint8, "r+").view(np.ndarray)
        self.reason = cells[:_REASON_BYTES]
        self.rows = cells[_REASON_BYTES:].view(np.float64).reshape(-1, len(RunStatus._fields))

    def share_halt(self, control: Control) -> None:
        """Pass a reason to halt on, in whichever direction."""
        if self.reason[0]:
            text = self.reason.tobytes().rstrip(b"\0").decode(errors="replace")
            control.halt_reason = control.halt_reason or text
        elif control.halt_reason:
            codes = np.frombuffer(control.halt_reason.encode()[:_REASON_BYTES], np.uint8)
            self.reason[1 : len(codes)] = codes[1:]
            self.reason[0] = codes[0]  # Last, since it tells readers that the rest is there.


class Relay(Callback):
    """A worker's end of the file."""

    def __init__(self, path: str, row: int, control: Control) -> None:
        self.status, self.row, self.control = WorkerStatus(path), row, control
        self.status.share_halt(control)

    def on_progress(self, state: TrainingState) -> None:
        self.status.rows[self.row] = state._status()
        self.status.share_halt(self.control)

    on_attempt_end = on_progress


@contextmanager
def overseeing(job: TrainingJob) -> Iterator[tuple[str, dict[str, int]]]:
    """Keep the callbacks here in touch with the workers. Gives the file, and each run's row."""
    if not job.callbacks:
        yield "", {}
        return
    keys = [RunSpec(task, i).key for task in job.tasks for i in range(task.plan.n_init)]
    keys += [RunSpec(task, refit_epochs=1).key for task in job.tasks]
    with tempfile.TemporaryDirectory(prefix="skmlp-", ignore_cleanup_errors=True) as folder:
        path, control = os.path.join(folder, "status"), job.control
        with open(path, "wb") as file:
            file.write(bytes(_REASON_BYTES))
            file.write(np.full((len(keys), len(RunStatus._fields)), np.nan).tobytes())
        status, ended = WorkerStatus(path), threading.Event()

        def look() -> None:
            runs = [RunStatus(*row) for row in status.rows.tolist() if row[0] >= 0 and row[-1] >= 0]
            for callback in job.callbacks:
                with control.lock:
                    callback._oversee(control, runs)
            status.share_halt(control)

        def keep_looking() -> None:
            while not ended.wait(_LOOK_SECONDS):
                look()

        look()
        watcher = threading.Thread(target=keep_looking, name="skmlp-status")
        watcher.start()
        try:
            yield path, {key: row for row, key in enumerate(keys)}
        finally:
            ended.set()
            watcher.join()
        look()
