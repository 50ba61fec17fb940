"""The loop of one attempt of one member, whatever the solver.

A `Run` is built in layers: its state (attempt.py), its ears (steering.py), and its judgement of
epochs (epochs.py). A solver adds `Run.advance`.
"""

import warnings
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._model.member import Member
from skmlp._training.divergence import WEIGHT_LIMIT, DivergenceError
from skmlp._training.epochs import ScoredAttempt
from skmlp._training.interrupts import deferred_interrupt
from skmlp._training.steering import Paused

__all__ = ["Paused", "Run"]


class Run(ScoredAttempt, ABC):
    """Trains one network from its first weights until a rule or a callback stops it."""

    #: False in the middle of a step, when the state must not be saved.
    settled = True

    @abstractmethod
    def advance(self, max_updates: int | None) -> None:
        """Train for a moment, calling `end_epoch` whenever one is complete."""

    def finish(self) -> Member:
        """Train to the end."""
        with self.holding_interrupts() if self.job.store else nullcontext():
            self.begin()
            while not self.over:
                self.step()
            self.end()
        if self.error:
            raise self.error
        return self.result()

    def holding_interrupts(self) -> AbstractContextManager[None]:
        """A block in which Ctrl-C waits for the end of the step."""
        return deferred_interrupt(self.hold)

    def begin(self) -> None:
        """Announce the run."""
        if self.progress.n_iter >= self.max_iter:
            self.progress.stop_reason = self.progress.stop_reason or "max_iter"
        self.emit("on_attempt_begin")
        self.step(0)

    def step(self, max_updates: int | None = None) -> None:
        """Go from one moment at which the state is whole to the next."""
        try:
            with np.errstate(all="ignore"):  # Overflow is reported as divergence.
                self._step(max_updates)
        except BaseException as error:
            self.hold(error)
        if self.error:
            self._abort()
            raise self.error

    def _step(self, max_updates: int | None) -> None:
        self.settled = False
        try:
            if max_updates != 0:
                self.advance(max_updates)
            self.serve_requests()
        except Paused:
            pass
        except DivergenceError as error:
            self._recover(str(error))
        if self.should_pause() and not (self.error or self.over):
            self._out_of_time()
        self.settled = True

    def _out_of_time(self) -> None:
        self.deadline, progress = None, self.progress
        progress.stop_reason = "max_time"
        try:
            if progress.offset:
                self.end_epoch(progress.summed_loss / progress.offset, progress.offset)
            elif progress.n_iter:
                self._validate_on_request()
        except Paused:  # Cancelled as well, and so not finished.
            progress.stop_reason = None
        except DivergenceError as error:
            self._recover(str(error))

    def end(self) -> None:
        """Save the final state, and announce the end."""
        if self.progress.offset and not self.engine.largest_weight() < WEIGHT_LIMIT:
            self._recover(str(self.divergence(self.rows)))
        if self.progress.stop_reason:
            self._save()
        else:
            self._abort()
        self.emit("on_attempt_end")

    def _abort(self) -> None:
        if self.settled and self.resumable:
            try:
                self._save()
            except OSError as error:  # It must not take the place of the reason to stop.
                warnings.warn(str(error), UserWarning, stacklevel=2)
        self.emit("on_abort")

    def serve_requests(self) -> None:
        """Validate and save, if a callback has asked for it."""
        if self.wants_validation:
            self._validate_on_request()
            self.wants_validation = False
        if self.wants_checkpoint and self.resumable:
            if not self.progress.stop_reason:  # `end` saves a run that is over.
                self._save()
            self.wants_checkpoint = False

    # Gradients

    def full_gradient(self, rows: NDArray, strength: float = 1.0) -> tuple[float, float]:
        """Leave the finished gradient of a batch in the engine; return its loss and penalty."""
        engine, update, summed = self.engine, self.progress.update, 0.0
        for piece in self.pieces(rows):
            part = rows[piece]
            positions = np.arange(piece.start, piece.start + len(part))
            summed += engine.add_gradient(
                self.staged, part, positions, update, strength, fresh=piece.start == 0
            )
        total = engine.total_weight(self.staged, rows)
        return summed / total, engine.finish_gradient(total)

    def offer_gradient(self) -> None:
        """Let the callbacks see and change the engine's gradient."""
        if self.job.listeners["on_gradient"]:
            self.gradient = gradient = self.engine.read("gradient").copy()
            self.emit("on_gradient")
            self.gradient = None
            if self.error:
                raise Paused
            self.engine.write("gradient", gradient)
