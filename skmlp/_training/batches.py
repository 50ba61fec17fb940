"""First-order training: batches and schedules, handed to the engine many updates at a time."""

import math
import time

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._training.run import Run
from skmlp.schedules import Clock, Schedule

#: How long one call of the engine should take: Ctrl-C and time limits are seen between calls.
_CALL_SECONDS = 0.04


class BatchRun(Run):
    """A run of any optimizer that follows a learning rate."""

    _order: tuple[int, NDArray] | None = None  # an epoch, and its rows in order
    _timer: tuple[float, float] | None = None  # when the first update began, and the share then

    #: The loss and penalty of a gradient that the caller has left in the engine, to be applied.
    prepared: tuple[float, float] | None = None

    @property
    def batch_size(self) -> int:
        """Rows per update."""
        return min(self.plan.batch_size, len(self.rows))

    def next_rows(self, n_updates: int) -> NDArray:
        """The rows of the next updates, as far as this epoch goes."""
        progress = self.progress
        if self._order is None or self._order[0] != progress.epoch:
            self._order = None  # Release the old order before the new one is made.
            shuffle = self.plan.shuffle and self.batch_size < len(self.rows)
            self._order = progress.epoch, self.shuffled_rows() if shuffle else self.rows
        return self._order[1][progress.offset : progress.offset + n_updates * self.batch_size]

    def advance(self, max_updates: int | None) -> None:
        progress, listeners = self.progress, self.job.listeners
        if progress.offset < len(self.rows):
            started, before = time.perf_counter() - self.callback_seconds, progress.offset
            watched = listeners["on_gradient"] or listeners["on_update"]
            if watched or self.prepared or self.batch_size > self.piece_rows:
                self._one_update()
            else:
                self._many_updates(min(max_updates or math.inf, self._updates_per_call()))
            seconds = time.perf_counter() - self.callback_seconds - started
            progress.seconds += seconds
            self.seconds_per_row = seconds / (progress.offset - before)
            if watched:
                self.emit("on_update")
        if progress.offset >= len(self.rows):
            self.end_epoch(progress.summed_loss / len(self.rows), len(self.rows))

    def _updates_per_call(self) -> int:
        # No result depends on how an epoch is cut, so the cuts may follow the clock.
        seconds, job = _CALL_SECONDS, self.job
        watched = self.deadline is not None or job.store or job.listeners["on_progress"]
        if self.engine.asynchronous and not watched:
            return len(self.rows)  # Each return to Python would make the host wait for the device.
        if self.deadline is not None and self._timer is not None:
            seconds = min(seconds, (self.deadline - self._timer[0]) / 50)
        if self.seconds_per_row:
            return self.job.control.fewest(int(seconds / self.seconds_per_row / self.batch_size))
        return max(
            1, min(16, self.piece_rows // self.batch_size, 10**7 // self.network.n_parameters)
        )

    def _many_updates(self, n_updates: float) -> None:
        rows, size = self.next_rows(int(n_updates)), self.batch_size
        rates, strengths = self.scheduled(-(-len(rows) // size))
        self.engine.previous_cost = self.progress.solver_state.get("cost", math.inf)
        costs = self.engine.train(self.staged, rows, size, self.progress.update, rates, strengths)
        if not math.isfinite(costs.sum()):
            failed = int(np.isfinite(costs).all(axis=1).argmin())
            raise self.divergence(rows[failed * size : (failed + 1) * size])
        self._count(costs, len(rows), float(rates[-1]))

    def _one_update(self) -> None:
        prepared, self.prepared = self.prepared, None
        self.apply(*(prepared or self.next_gradient()))

    def next_gradient(self) -> tuple[float, float]:
        """Leave the next batch's gradient in the engine; return its loss and penalty."""
        rows, (rates, strengths) = self.next_rows(1), self.scheduled(1)
        loss, penalty = self.full_gradient(rows, float(strengths[0]))
        if not math.isfinite(loss + penalty):
            raise self.divergence(rows)
        self.batch_loss = loss * self.plan.reported_share + penalty
        self.progress.rate = float(rates[0])
        self.offer_gradient()
        return loss, penalty

    def apply(self, loss: float, penalty: float) -> None:
        """Make the next update from the gradient in the engine."""
        rates, strengths = self.scheduled(1)
        self.engine.previous_cost = self.progress.solver_state.get("cost", math.inf)
        self.engine.apply(
            self.progress.update, float(rates[0]), float(strengths[0]), loss + penalty
        )
        self._count(np.array([[loss, penalty]]), len(self.next_rows(1)), float(rates[0]))

    def _count(self, costs: NDArray, n_rows: int, rate: float) -> None:
        progress, size = self.progress, self.batch_size
        losses = costs[:, 0] * self.plan.reported_share + costs[:, 1]
        self.batch_loss = float(losses[-1])
        losses[:-1] *= size
        losses[-1] *= n_rows - size * (len(losses) - 1)
        # Added one by one, the sum has the same bits however the epoch was cut.
        losses[0] += progress.summed_loss
        progress.summed_loss = float(np.add.accumulate(losses)[-1])
        progress.solver_state["cost"] = self.engine.previous_cost
        progress.update += len(losses)
        progress.clock_update += len(losses)
        progress.offset += n_rows
        progress.rate = rate

    def scheduled(self, n_updates: int) -> tuple[NDArray, NDArray]:
        """The rate, and the strength of dropout and decay, for each of the next updates."""
        plan, progress = self.plan, self.progress
        rates = np.full(n_updates, plan.rate * progress.plateau_factor)
        strengths = np.ones(n_updates)
        self._follow_timer()
        if plan.schedule or plan.strength_schedule:
            clock = self._clock(n_updates)
            rates *= self._factors(plan.schedule, clock)
            strengths = np.minimum(strengths, self._factors(plan.strength_schedule, clock))
        if progress.rate_override is not None:
            rates[:] = progress.rate_override
        return rates, strengths

    def _factors(self, schedule: Schedule | None, clock: Clock) -> NDArray | float:
        if schedule is None or (schedule.needs_horizon and self.plan.incremental):
            return 1.0
        return schedule._factors(clock)

    def _clock(self, n_updates: int) -> Clock:
        progress = self.progress
        planned = max(1, self.max_iter * -(-len(self.rows) // self.batch_size))
        updates = np.arange(progress.clock_update, progress.clock_update + n_updates)
        share = np.minimum(np.maximum(updates / planned, progress.time_share), 1)
        return Clock(
            updates, progress.clock_epoch, progress.clock_samples, share, planned, self.max_iter
        )

    def _follow_timer(self) -> None:
        """Note how much of the run's time is spent, so that its schedules shorten to fit."""
        if self.deadline is None:
            return
        now = self.job.control.now()
        began, share = self._timer = self._timer or (now, self.progress.time_share)
        spent = min(1.0, (now - began) / max(self.training_deadline() - began, 1e-9))
        self.progress.time_share = max(self.progress.time_share, share + (1 - share) * spent)
