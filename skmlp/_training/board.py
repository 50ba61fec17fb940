"""A small mapped file through which joblib's workers show their progress and hear of a cancel."""

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from skmlp._training.attempt import Attempt
from skmlp._training.events import Callback, TrainingState
from skmlp._training.job import Control, Job

_LOOK_SECONDS = 0.05
_REASON_BYTES = 256


class Figures(NamedTuple):
    """Where one run stands. All are numbers, to fit a row of the board."""

    slot: float
    attempt: float
    refit: float
    epoch: float
    share: float  # of its planned length; 1 once it has ended
    first_share: float  # that was loaded from a checkpoint
    loss: float
    score: float
    flops: float  # of the training in this call

    @classmethod
    def of(cls, run: Attempt) -> "Figures":
        """Read them from a run."""
        progress = run.progress
        return cls(
            run.slot,
            progress.attempt,
            run.is_refit,
            progress.epoch,
            1.0 if progress.stop_reason else run.share_done(),
            1.0 if run.stored else run.first_share,
            progress.loss if progress.n_iter else run.batch_loss,
            progress.score,
            6 * run.row_work * (run.samples_seen - run.first_sample),
        )


class Board:
    """A reason to halt, then a row of `Figures` for each run; NaN until that run has begun."""

    def __init__(self, path: str, n_attempts: int) -> None:
        cells = np.memmap(path, np.uint8, "r+").view(np.ndarray)
        self.reason = cells[:_REASON_BYTES]
        shape = -1, n_attempts + 1, len(Figures._fields)
        self.rows = cells[_REASON_BYTES:].view(np.float64).reshape(shape)

    def share_halt(self, control: Control) -> None:
        """Pass a reason to halt on, in whichever direction."""
        if self.reason[0]:
            text = self.reason.tobytes().rstrip(b"\0").decode(errors="replace")
            control.halt_reason = control.halt_reason or text
        elif control.halt_reason:
            codes = np.frombuffer(control.halt_reason.encode()[:_REASON_BYTES], np.uint8)
            self.reason[1 : len(codes)] = codes[1:]
            self.reason[0] = codes[0]  # Last, since it tells readers that the rest is there.

    def read(self) -> list[Figures]:
        """The figures of the runs that have begun."""
        rows = self.rows.reshape(-1, len(Figures._fields)).tolist()
        return [Figures(*row) for row in rows if row[0] >= 0 and row[-1] >= 0]


class Relay(Callback):
    """A worker's end of the board."""

    def __init__(self, board: Board) -> None:
        self.board = board

    def on_progress(self, state: TrainingState) -> None:
        run = state._run
        self.board.rows[run.slot, -1 if run.is_refit else state.attempt] = Figures.of(run)
        self.board.share_halt(run.job.control)

    on_attempt_end = on_progress


@contextmanager
def overseeing(job: Job) -> Iterator[str | None]:
    """Keep the callbacks here in touch with the workers. Gives the board's path, if one is due."""
    if not job.callbacks:
        yield None
        return
    with tempfile.TemporaryDirectory(prefix="skmlp-", ignore_cleanup_errors=True) as folder:
        path, control = os.path.join(folder, "board"), job.control
        n_cells = len(job.folds) * (job.plan.n_init + 1) * len(Figures._fields)
        with open(path, "wb") as file:
            file.write(bytes(_REASON_BYTES) + np.full(n_cells, np.nan).tobytes())
        board, ended = Board(path, job.plan.n_init), threading.Event()

        def look() -> None:
            figures = board.read()
            for callback in job.callbacks:
                with control.lock:
                    callback._oversee(control, figures)
            board.share_halt(control)

        def keep_looking() -> None:
            while not ended.wait(_LOOK_SECONDS):
                look()

        look()
        watcher = threading.Thread(target=keep_looking, name="skmlp-board")
        watcher.start()
        try:
            yield path
        finally:
            ended.set()
            watcher.join()
        look()
