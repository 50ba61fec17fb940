"""One attempt of one member: validation, stopping, events and state, whatever the solver."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from skmlp._blas import one_blas_thread
from skmlp._engine.interface import BLOCK_ROWS
from skmlp._network.base import Network
from skmlp._training import history
from skmlp._training.divergence import WEIGHT_LIMIT, DivergenceError, advice, diagnose
from skmlp._training.events import TrainingState
from skmlp._training.interrupts import deferred_interrupt
from skmlp._training.job import Job
from skmlp._training.member import Member, Progress
from skmlp._typing import NDArray

#: Multiply-adds of forward pass between two looks at the clock: with its backward pass, some 30 ms.
_PIECE_WORK = 3e8
_INITIAL_WEIGHTS, _SHUFFLE, _MASKS = range(3)


class Paused(Exception):
    """Leaves a long computation, having changed nothing, because the run should stop."""


class Run(ABC):
    """Trains one network from its first weights until a rule or a callback stops it.

    Parameters
    ----------
    job : Job
    slot : int
        Which of the job's members this is.
    attempt : int
    refit_epochs : int or None
        If given, the run takes all rows for this many epochs, and does not validate.
    deadline : float or None
    """

    #: Whether the solver can carry on from the state between two steps.
    resumable: ClassVar[bool] = True
    #: Whether a training loss that no longer falls ends the run.
    stops_on_training_loss: ClassVar[bool] = True

    def __init__(
        self,
        job: Job,
        slot: int,
        attempt: int = 0,
        *,
        refit_epochs: int | None = None,
        deadline: float | None = None,
    ) -> None:
        self.job, self.plan, self.deadline = job, job.plan, deadline
        self.is_refit = refit_epochs is not None
        self.max_iter = job.plan.max_iter if refit_epochs is None else refit_epochs
        self.data, (self.rows, self.validation_rows) = job.data, job.folds[slot]
        if self.is_refit:
            self.data, self.validation_rows = job.refit_data or job.data, None
            self.rows = job.rows if job.refit_data is None else np.arange(len(self.data.y))
        start = job.starts[slot] if job.starts else None
        self.index = start.index if start else slot
        self.key = f"m{slot}-" + ("refit" if self.is_refit else f"a{attempt}")

        self.best: NDArray | None = None
        #: Under weight averaging, what is validated and kept in place of the engine's weights.
        self.average: NDArray | None = None
        self.memory: dict[str, Any] = {}
        self.history = history.new_history()
        self.best_row: int | None = None
        self.validation_scores: list[float] = []
        self.frozen: frozenset[str] = frozenset()
        self.wants_validation = self.wants_checkpoint = False
        self.batch_loss = math.nan
        self.gradient: NDArray | None = None
        #: Why the whole fit was cancelled, and the exception that is waiting to be raised.
        self.halted: str | None = None
        self.error: BaseException | None = None
        self._settled = True

        if job.store and (saved := job.store.load(self.key)):
            self.restore(saved)
        elif start:
            self.progress = start.progress.continued(restart=not self.plan.incremental)
            self._continue_from(start)
        else:
            self.progress = Progress(attempt=attempt)
            self.install(*self._draw(), None)
        self.first_epoch = self.progress.epoch - self.progress.n_iter

    # Setting up

    def rng(self, purpose: int, epoch: int = 0) -> np.random.Generator:
        """A generator that depends only on where it is used, so none needs saving."""
        key = (self.job.seed, self.index, self.progress.attempt, purpose, epoch)
        return np.random.default_rng(np.array(key, dtype=np.uint32))

    def _draw(self) -> tuple[Network, NDArray]:
        design, rng = self.plan.design, self.rng(_INITIAL_WEIGHTS)
        with one_blas_thread() if design.reads_data else nullcontext():
            return design.draw(
                self.index, rng, lambda n: self.job.sample(self.data, self.rows, n, rng),
                self.plan.dtype,
            )  # fmt: skip

    def _continue_from(self, start: Member) -> None:
        network, rule = start.network, self.plan.method.rule
        weights = network.join(start.arrays(self.plan.dtype), self.plan.dtype)
        same_rule = start.rule == rule.name and start.slots.shape == (len(rule.slots), len(weights))
        if not same_rule:
            self.progress.update = 0
        self.install(network, weights, np.array(start.slots, weights.dtype) if same_rule else None)

    def _fresh_slots(self) -> NDArray:
        first = np.array(self.plan.method.rule.slots, dtype=self.plan.dtype)
        return np.repeat(first[:, None], self.network.n_parameters, axis=1)

    def install(self, network: Network, weights: NDArray, slots: NDArray | None) -> None:
        """Give the run an engine over these arrays, which it takes over."""
        self.network = network
        self.engine = self.job.make_engine(
            network,
            self.plan.method_for(network, self.frozen),
            weights,
            self._fresh_slots() if slots is None else slots,
            int(self.rng(_MASKS).integers(2**32)),
        )
        self.staged = self.staged_validation = self.engine.stage(self.data)
        if self.validation_rows is not None and self.job.validation_data is not None:
            self.staged_validation = self.engine.stage(self.job.validation_data)
        self.row_work = network.multiply_adds(self.data.X)
        self.piece_rows = BLOCK_ROWS * max(1, int(_PIECE_WORK / (self.row_work + 500) / BLOCK_ROWS))
        self._share_threads()

    def _share_threads(self) -> None:
        self.engine.n_threads = max(1, self.plan.n_threads // max(1, self.job.control.n_active))

    def shuffled_rows(self) -> NDArray:
        """The training rows in the order of the epoch under way."""
        return self.rng(_SHUFFLE, self.progress.epoch).permutation(self.rows)

    # State

    def snapshot(self, weights: NDArray | None = None) -> Member:
        """The run as a member that shares nothing with it; by default with the current weights."""
        weights = self.engine.read("weights") if weights is None else weights
        epochs, losses = self.history["epoch"], self.history["loss"]
        return Member(
            index=self.index,
            **Member.unpack(self.network, weights.copy()),
            rule=self.plan.method.rule.name,
            slots=self.engine.read("slots").copy(),
            progress=replace(self.progress, solver_state=dict(self.progress.solver_state)),
            history={name: list(column) for name, column in self.history.items()},
            best_row=self.best_row,
            loss_curve=[x for e, x in zip(epochs, losses, strict=True) if e > self.first_epoch],
            validation_scores=None if self.validation_rows is None else [*self.validation_scores],
        )

    def state(self) -> dict[str, Any]:
        """Everything that resuming needs."""
        return {
            "member": self.snapshot(),
            "best": self.best,
            "average": self.average,
            "memory": self.memory,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Carry on from a `state`."""
        member, dtype = state["member"].view(), self.plan.dtype
        self.progress = replace(member.progress, solver_state=dict(member.progress.solver_state))
        self.history, self.best_row = member.history, member.best_row
        self.validation_scores = member.validation_scores or []
        self.best, self.average = state["best"], state["average"]
        self.memory = dict(state["memory"])
        weights = member.network.join(member.arrays(dtype), dtype)
        self.install(member.network, weights, np.array(member.slots, dtype))

    def result(self) -> Member:
        """The run as a member with its best weights, or with its last where none is kept."""
        member = self.snapshot(self.average if self.best is None else self.best)
        member.progress.stop_reason = self.progress.stop_reason or self.halted
        if self.best is None:
            member.progress.best_epoch = self.progress.epoch
            member.best_row = history.length(self.history) - 1 if self.history["epoch"] else None
        return member

    # The loop

    @abstractmethod
    def advance(self, max_updates: int | None) -> None:
        """Train for a moment, calling `end_epoch` whenever one is complete."""

    def share_done(self) -> float:
        """The share of the planned run that is over."""
        epochs = self.progress.n_iter + self.progress.offset / len(self.rows)
        return min(1.0, max(epochs / max(self.max_iter, 1), self.progress.time_share))

    @property
    def over(self) -> bool:
        """Whether there is nothing more to do."""
        return bool(self.progress.stop_reason or self.halted)

    def finish(self) -> Member:
        """Train to the end."""
        with deferred_interrupt(self._hold) if self.job.store else nullcontext():
            self.begin()
            while not self.over:
                self.step()
            self.end()
        if self.error:
            raise self.error
        return self.result()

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
            self.error = error
            self._abort()
            raise

    def _step(self, max_updates: int | None) -> None:
        self._settled = False
        try:
            if max_updates != 0:
                self.advance(max_updates)
            self.serve_requests()
        except Paused:
            pass
        except DivergenceError as error:
            self._recover(str(error))
        self._settled = True
        if self.should_pause() and not (self.error or self.over):
            self._out_of_time()
        if self.error:
            raise self.error

    def end(self) -> None:
        """Save the final state, and announce the end."""
        if self.progress.offset and not self.engine.largest_weight() < WEIGHT_LIMIT:
            self._recover(str(self.divergence(self.rows)))
        if self.progress.stop_reason:
            self._save()
        else:
            self._abort()
        self.emit("on_attempt_end")

    def _hold(self, error: BaseException) -> None:
        self.error = self.error or error

    def _abort(self) -> None:
        if self._settled and self.resumable:
            self._save()
        self.emit("on_abort")

    def emit(self, event: str) -> None:
        """Call the callbacks. An exception from one is raised once the state is whole."""
        for callback in self.job.listeners[event]:
            try:
                with self.job.control.lock:
                    getattr(callback, event)(TrainingState(self))
            except BaseException as error:
                self._hold(error)

    def should_pause(self) -> bool:
        """Report progress, and say whether anything calls for a stop, the clock included."""
        control = self.job.control
        self.emit("on_progress")
        self._share_threads()
        self.error = self.error or control.error
        late = self.deadline is not None and control.now() >= self.training_deadline()
        if not control.agree(bool(self.error or control.halt_reason or late)):
            return self.progress.stop_reason is not None
        self.halted = control.halt_reason
        return True

    def training_deadline(self) -> float:
        """When updates must end, to leave time for the last validation and the calibration."""
        assert self.deadline is not None
        n_rows = 0 if self.validation_rows is None else len(self.validation_rows)
        n_rows += len(self.job.rows) if self.plan.calibration else 0
        # A forward pass is about a third of the work of training on a row.
        return self.deadline - 0.4 * n_rows * self.seconds_per_row

    seconds_per_row = 0.0

    def _out_of_time(self) -> None:
        self.deadline, progress = None, self.progress
        progress.stop_reason = "max_time"
        try:
            if progress.offset:
                self.end_epoch(progress.summed_loss / progress.offset, progress.offset)
            elif progress.n_iter and math.isnan(self.history["validation_score"][-1]):
                self._validate_on_request()
        except DivergenceError as error:
            self._recover(str(error))

    def pieces(self, rows: NDArray) -> Iterator[slice]:
        """Cut rows into pieces between which the run can be stopped."""
        for start in range(0, len(rows), self.piece_rows):
            if start and self.should_pause() and self._may_leave():
                raise Paused
            yield slice(start, start + self.piece_rows)

    def _may_leave(self) -> bool:
        # A run that has been told to stop still finishes its last validation.
        return self.progress.stop_reason is None

    def serve_requests(self) -> None:
        """Validate and save, if a callback has asked for it."""
        if self.wants_validation:
            self._validate_on_request()
            self.wants_validation = False
        if self.wants_checkpoint and self.resumable:
            self._save()
            self.wants_checkpoint = False

    def _save(self) -> None:
        if self.job.store and not self.plan.incremental:
            self.job.store.save(self.key, self.state())
            self.emit("on_checkpoint")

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

    def divergence(self, rows: NDArray) -> DivergenceError:
        """The error for weights that failed on these rows."""
        return DivergenceError(diagnose(self.engine, self.data, rows, self.progress.epoch + 1))

    def _recover(self, description: str) -> None:
        progress = self.progress
        if self.best is None or self.validation_rows is None:
            raise DivergenceError(advice(description)) from None
        self.engine.write("weights", self.best)
        self.engine.write("slots", self._fresh_slots())
        self._count_epoch(math.nan, progress.offset)
        self.validation_scores.append(math.nan)
        progress.update, progress.stop_reason = 0, "diverged"
        progress.problem = (
            f"{description} The weights of epoch {progress.best_epoch}, the best on the validation "
            "rows, were restored. Try a lower learning rate (learning_rate_init)."
        )

    # Epochs

    def end_epoch(self, loss: float, n_rows: int) -> None:
        """Check, validate and record an epoch over ``n_rows`` rows, and decide whether to go on."""
        progress, plan = self.progress, self.plan
        if not self.engine.largest_weight() < WEIGHT_LIMIT:
            raise self.divergence(self.rows)
        last = progress.n_iter + 1 >= self.max_iter or progress.stop_reason is not None
        due = last or (progress.n_iter + 1) % plan.validation_interval == 0
        average = self._next_average()
        score = self._score(average) if due and self.validation_rows is not None else None

        self.average = average
        self._count_epoch(loss, n_rows)
        if score is not None:
            gained = score >= progress.best_score + plan.tol
            progress.stale_epochs = (
                0 if gained else progress.stale_epochs + plan.validation_interval
            )
            self._record_score(score, in_history=True)
        elif self.validation_rows is None:
            gained = loss <= progress.best_loss - plan.tol
            progress.stale_epochs = 0 if gained else progress.stale_epochs + 1
            if loss < progress.best_loss:
                progress.best_loss = loss
                if plan.n_init > 1 and not self.is_refit:
                    self._keep_as_best()
                self.emit("on_new_best")
        progress.stop_reason = progress.stop_reason or self._reason_to_stop()
        self.emit("on_epoch_end")

    def _next_average(self) -> NDArray | None:
        """The mean of the weights at the ends of about the last share of the epochs so far."""
        if not self.plan.averaging:
            return None
        weights, span = (
            self.engine.read("weights"),
            self.plan.averaging * (self.progress.n_iter + 1),
        )
        if self.average is None or span <= 1:
            return weights.copy()
        return self.average + (weights - self.average) / span

    def _count_epoch(self, loss: float, n_rows: int) -> None:
        progress = self.progress
        progress.epoch += 1
        progress.clock_epoch += 1
        progress.n_iter += 1
        progress.samples += n_rows
        progress.clock_samples += n_rows
        progress.loss, seconds = loss, progress.seconds
        gflops = 6e-9 * self.row_work * n_rows / seconds if seconds else math.nan
        self._add_row(loss=loss, learning_rate=progress.rate, seconds=seconds, gflops=gflops)
        progress.offset, progress.summed_loss, progress.seconds = 0, 0.0, 0.0

    def _add_row(self, **figures: float) -> None:
        place = {"member": self.index, "attempt": self.progress.attempt, "refit": self.is_refit}
        history.append(self.history, {**place, "epoch": self.progress.epoch, **figures})

    def _reason_to_stop(self) -> str | None:
        progress, plan = self.progress, self.plan
        watched = self.validation_rows is not None or self.stops_on_training_loss
        if watched and progress.stale_epochs > plan.patience:
            if plan.adaptive and plan.rate * progress.plateau_factor > 1e-6:
                progress.plateau_factor /= 5
                progress.stale_epochs = 0
            elif not (self.is_refit or plan.incremental):
                return "no_improvement"
        return "max_iter" if progress.n_iter >= self.max_iter else None

    # Validation

    def outputs(self, staged: Any, rows: NDArray) -> NDArray:
        """Raw outputs of any number of rows."""
        return np.concatenate([self.engine.outputs(staged, rows[p]) for p in self.pieces(rows)])

    def _score(self, weights: NDArray | None) -> float:
        """The validation score of some weights; by default, of the engine's own."""
        if weights is None:
            return self._score_engine()
        current = self.engine.read("weights").copy()
        self.engine.write("weights", weights)
        try:
            return self._score_engine()
        finally:
            self.engine.write("weights", current)

    def _score_engine(self) -> float:
        rows, staged, host = self.validation_rows, self.staged_validation, self.job.host
        assert rows is not None
        if host.scores_by_loss:
            summed = sum(self.engine.loss(staged, rows[piece]) for piece in self.pieces(rows))
            return -self.plan.reported_share * summed / self.engine.total_weight(staged, rows)
        data = self.job.validation_data or self.data
        return host.score(lambda: self.outputs(staged, rows), self.snapshot, data, rows)

    def _validate_on_request(self) -> None:
        progress = self.progress
        if self.validation_rows is None:
            return
        between_epochs = progress.offset == 0
        scores = self.history["validation_score"]
        if between_epochs and scores and not math.isnan(scores[-1]):
            return  # These weights have their score.
        score = self._score(self.average)
        if between_epochs and not self.history["epoch"]:
            self._add_row()
        if score >= progress.best_score + self.plan.tol:
            progress.stale_epochs = 0
        self._record_score(score, in_history=between_epochs)

    def _record_score(self, score: float, *, in_history: bool) -> None:
        self.progress.score = score
        self.validation_scores.append(score)
        if in_history:
            history.set_last(self.history, "validation_score", score)
        if improved := score > self.progress.best_score:
            self.progress.best_score = score
            self._keep_as_best()
        self.emit("on_validation")
        if improved:
            self.emit("on_new_best")

    def _keep_as_best(self) -> None:
        under_way = int(self.progress.offset > 0)  # That epoch's row is still to come.
        self.best = self.engine.read("weights").copy() if self.average is None else self.average
        self.progress.best_epoch = self.progress.epoch + under_way
        self.best_row = history.length(self.history) - 1 + under_way
