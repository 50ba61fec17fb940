"""First-order training: batches and schedules, handed to the engine many updates at a time."""

import math
import time
from collections.abc import Callable

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._engine.interface import Updates
from skmlp._training.solvers.base import Solver
from skmlp.schedules import Clock, Cosine, Schedule

#: How long one call of the engine should take: Ctrl-C and time limits are seen between calls.
_CALL_SECONDS = 0.04
_UPDATES_AHEAD = 1024


class BatchSolver(Solver):
    """Any optimizer that follows a learning rate."""

    _order: tuple[int, NDArray] | None = None  # an epoch, and its rows in order
    _timer: tuple[float, float] | None = None  # when the first update began, and the share then
    _ahead = 0, np.empty((2, 0))  # an update, and the schedules' factors from it on

    #: The loss and penalty of a gradient that the caller has left in the engine, to be applied.
    prepared: tuple[float, float] | None = None
    #: `next_updates` as made elsewhere, what puts them into the engine, and the seconds they took.
    made: tuple[Updates, Callable[[], NDArray], float] | None = None

    @property
    def batch_size(self) -> int:
        """Rows per update."""
        return min(self.plan.batch_size, len(self.space.rows))

    def next_rows(self, n_updates: int) -> NDArray:
        """The rows of the next updates, as far as this epoch goes."""
        progress = self.progress
        if self._order is None or self._order[0] != progress.epoch:
            self._order = None  # Release the old order before the new one is made.
            shuffle = self.plan.shuffle and self.batch_size < len(self.space.rows)
            self._order = progress.epoch, self.space.shuffled_rows() if shuffle else self.space.rows
        return self._order[1][progress.offset : progress.offset + n_updates * self.batch_size]

    def advance(self, max_updates: int | None) -> None:
        progress, events = self.progress, self.events
        if progress.offset < len(self.space.rows):
            started, before = time.perf_counter() - events.callback_seconds, progress.offset
            if made := self.made:
                self.made, started = None, started - made[2]
                self._absorb(made[0], made[1]())
            elif updates := self.next_updates(max_updates):
                self._absorb(updates, self.space.engine.train(*updates))
            else:
                self._one_update()
            seconds = time.perf_counter() - events.callback_seconds - started
            progress.seconds += seconds
            events.seconds_per_row = seconds / (progress.offset - before)
            if events.watched:
                events.emit("on_update")
        if progress.offset >= len(self.space.rows):
            self.monitor.end_epoch(
                progress.summed_loss / len(self.space.rows), len(self.space.rows)
            )

    def _updates_per_call(self) -> int:
        # No result depends on how an epoch is cut, so the cuts may follow the clock.
        space, job, deadline = self.space, self.space.job, self.events.deadline
        watched = deadline is not None or job.has_store or "on_progress" in job.listeners
        if space.engine.asynchronous and not watched:
            return len(space.rows)  # Each return to Python would make the host wait for the device.
        seconds = _CALL_SECONDS
        if deadline is not None and self._timer is not None:
            seconds = min(seconds, (deadline - self._timer[0]) / 50)
        if per_row := self.events.seconds_per_row:
            affordable = int(seconds / per_row / self.batch_size)
            return max(1, min(job.collective.gather("how many updates", affordable)))
        n_weights = space.engine.network.n_parameters
        return max(1, min(16, space.piece_rows // self.batch_size, 10**7 // n_weights))

    def next_updates(self, most: int | None = None) -> Updates | None:
        """What the engine is to do in one call, or None if Python must take part in the update."""
        space, size = self.space, self.batch_size
        singly = self.events.watched or self.prepared or size > space.piece_rows
        if singly or self.progress.offset >= len(space.rows):
            return None
        rows = self.next_rows(int(min(most or math.inf, self._updates_per_call())))
        rates, strengths = self.scheduled(-(-len(rows) // size))
        space.engine.previous_cost = self.progress.solver_state.get("cost", math.inf)
        return Updates(space.staged, rows, size, self.progress.update, rates, strengths)

    def _absorb(self, updates: Updates, costs: NDArray) -> None:
        rows, size, rates = updates.rows, updates.batch_size, updates.rates
        if not math.isfinite(costs.sum()):
            failed = int(np.isfinite(costs).all(axis=1).argmin())
            raise self.monitor.divergence(rows[failed * size : (failed + 1) * size])
        self._count(costs, len(rows), float(rates[-1]))

    def next_gradient(self) -> tuple[float, float]:
        """Leave the next batch's gradient in the engine; return its loss and penalty."""
        rows, (rates, strengths) = self.next_rows(1), self.scheduled(1)
        loss, penalty = self.space.gradient(rows, self.events.check, float(strengths[0]))
        if not math.isfinite(loss + penalty):
            raise self.monitor.divergence(rows)
        self.progress.rate = float(rates[0])
        self.events.offer_gradient(loss, penalty)
        return loss, penalty

    def _one_update(self) -> None:
        prepared, self.prepared = self.prepared, None
        loss, penalty = prepared or self.next_gradient()
        rates, strengths = self.scheduled(1)
        self.space.engine.previous_cost = self.progress.solver_state.get("cost", math.inf)
        self.space.engine.apply(
            self.progress.update, float(rates[0]), float(strengths[0]), loss + penalty
        )
        self._count(np.array([[loss, penalty]]), len(self.next_rows(1)), float(rates[0]))

    def _count(self, costs: NDArray, n_rows: int, rate: float) -> None:
        progress, size = self.progress, self.batch_size
        losses = costs[:, 0] * self.plan.reported_share + costs[:, 1]
        self.space.state.batch_loss = float(losses[-1])
        losses[:-1] *= size
        losses[-1] *= n_rows - size * (len(losses) - 1)
        # Added one by one, the sum has the same bits however the epoch was cut.
        losses[0] += progress.summed_loss
        progress.summed_loss = float(np.add.accumulate(losses)[-1])
        progress.solver_state["cost"] = self.space.engine.previous_cost
        progress.update += len(losses)
        progress.clock_update += len(losses)
        progress.offset += n_rows
        progress.rate = rate

    def scheduled(self, n_updates: int) -> tuple[NDArray, NDArray]:
        """For each of the next updates, the learning rate and the strength of dropout and decay."""
        plan, progress = self.plan, self.progress
        rates = np.full(n_updates, plan.rate * progress.plateau_factor)
        strengths = np.ones(n_updates)
        self._follow_timer()
        if plan.schedule or plan.strength_schedule:
            factors = self._next_factors(n_updates)
            rates *= factors[0]
            strengths = np.minimum(strengths, factors[1])
        if progress.rate_override is not None:
            rates[:] = progress.rate_override
        return rates, strengths

    def _next_factors(self, n_updates: int) -> NDArray:
        """A row for each of the two schedules.

        An epoch of a small table is over in a moment, so cosines are worked out well ahead.
        """
        first, known = self._ahead
        if 0 <= (start := self.progress.clock_update - first) <= known.shape[1] - n_updates:
            return known[:, start : start + n_updates]
        schedules = self.plan.schedule, self.plan.strength_schedule
        foreseeable = all(s is None or type(s) is Cosine for s in schedules)
        foreseeable &= self.events.deadline is None and not self.plan.incremental
        clock = self._clock(max(n_updates, _UPDATES_AHEAD * foreseeable))
        factors = np.empty((2, len(clock.update)))
        factors[0], factors[1] = (self._factors(schedule, clock) for schedule in schedules)
        if foreseeable:
            self._ahead = self.progress.clock_update, factors
        return factors[:, :n_updates]

    def _factors(self, schedule: Schedule | None, clock: Clock) -> NDArray | float:
        if schedule is None or (schedule.needs_horizon and self.plan.incremental):
            return 1.0
        return schedule._factors(clock)

    def _clock(self, n_updates: int) -> Clock:
        progress = self.progress
        planned = max(1, self.space.max_iter * -(-len(self.space.rows) // self.batch_size))
        updates = np.arange(progress.clock_update, progress.clock_update + n_updates)
        share = np.minimum(np.maximum(updates / planned, progress.time_share), 1)
        return Clock(
            updates,
            progress.clock_epoch,
            progress.clock_samples,
            share,
            planned,
            self.space.max_iter,
        )

    def _follow_timer(self) -> None:
        """Note how much of the run's time is spent, so that its schedules shorten to fit."""
        if self.events.deadline is None:
            return
        now = self.space.job.now()
        began, share = self._timer = self._timer or (now, self.progress.time_share)
        spent = min(1.0, (now - began) / max(self.events.training_deadline() - began, 1e-9))
        self.progress.time_share = max(self.progress.time_share, share + (1 - share) * spent)
