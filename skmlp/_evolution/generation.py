"""The training of one generation: the same batches and rates for every individual."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._engine.interface import Engine
from skmlp._engine.select import make_engine
from skmlp._engine.settings import Data
from skmlp._evolution.individual import Individual
from skmlp._training.divergence import WEIGHT_LIMIT, DivergenceError, diagnose
from skmlp._training.events import Events, Paused
from skmlp.schedules import Clock

#: Weights times rows in one call of the engine, some 20 ms: a run can stop only between calls.
_CALL_WORK = {"native": 5e7, "numpy": 1e6}
#: A longer generation goes through its batches again.
_MOST_ROWS = 2**19


class Generation:
    """Trains individuals from a fresh optimizer state through one whole schedule, and scores them.

    It changes nothing in the run, so threads may share it, unless callbacks watch its updates.
    """

    def __init__(
        self,
        events: Events,
        rows: NDArray,
        n_updates: int,
        rate_factor: float,
        rng: np.random.Generator,
    ) -> None:
        self.events, self.space = events, events.space
        space, plan = self.space, self.space.plan
        self.batch_size = min(plan.batch_size, len(rows))
        self.n_rows = n_updates * self.batch_size
        n_passes = math.ceil(min(self.n_rows, _MOST_ROWS) / len(rows))
        order = rng.permuted(np.tile(rows, (n_passes, 1)), axis=1).ravel()
        n_batches = len(order) // self.batch_size
        self.batches = order[: n_batches * self.batch_size].reshape(n_batches, self.batch_size)

        self.rates = np.full(n_updates, plan.rate * rate_factor)
        if space.progress.rate_override is not None:
            self.rates[:] = space.progress.rate_override
        elif plan.schedule and n_updates:
            updates = np.arange(n_updates)
            clock = Clock(
                updates,
                space.progress.clock_epoch,
                0,
                updates / n_updates,
                n_updates,
                space.max_iter,
            )
            self.rates *= plan.schedule._factors(clock)
        self.peak_rate = float(self.rates.max(initial=0))

        self.n_threads = 1
        self.should_pause: Callable[[], bool] = lambda: False
        self._failed: Engine | None = None

    def fit(self, make: Callable[[], Individual]) -> Individual:
        """Make an individual, train it and score it."""
        self._check()
        with np.errstate(all="ignore"):  # One that overflows just ranks last.
            individual = make()
            engine = self._engine(individual)
            train = self._train_watched if self.events.watched else self._train
            if train(engine, individual.strength) and engine.largest_weight() < WEIGHT_LIMIT:
                individual = self.scored(individual, engine)
            else:
                individual = replace(individual, loss=math.inf)
        if not math.isfinite(individual.loss):
            self._failed = engine
        return individual

    def scored(self, individual: Individual, engine: Engine | None = None) -> Individual:
        """The individual with the engine's weights, and their losses."""
        space, engine = self.space, engine or self._engine(individual)
        # The training loss is only reported, unless it has to rank.
        held = space.validation
        rows = space.rows[:: max(1, len(space.rows) // 8192)] if held else space.rows
        training_loss = self._mean_loss(engine, space.staged, rows)
        loss = self._mean_loss(engine, held.staged, held.rows) if held else training_loss
        weights = engine.read("weights")
        return replace(individual, weights=weights, training_loss=training_loss, loss=loss)

    def divergence(self) -> DivergenceError:
        """The error for a generation in which every individual failed."""
        assert self._failed is not None
        space = self.space
        return diagnose(self._failed, space.data, space.rows, space.progress.epoch + 1)

    def _check(self) -> None:
        if self.should_pause():
            raise Paused

    def _engine(self, individual: Individual) -> Engine:
        plan, network = self.space.plan, individual.network
        method, weights = plan.method_for(network), individual.weights.copy()
        engine = make_engine(plan.engine, network, method, weights, plan.fresh_slots(network), 0)
        engine.n_threads = self.n_threads
        return engine

    def _rows_per_call(self, engine: Engine) -> int:
        return int(_CALL_WORK[engine.name] / (engine.network.n_parameters + 100))

    def _mean_loss(self, engine: Engine, staged: Data, rows: NDArray) -> float:
        summed, size = 0.0, max(1024, self._rows_per_call(engine))
        for start in range(0, len(rows), size):
            if start:
                self._check()
            summed += engine.loss(staged, rows[start : start + size])
        return self.space.plan.reported_share * summed / engine.total_weight(staged, rows)

    def _strengths(self, strength: float, rates: NDArray) -> NDArray:
        """The factors on the decay. A step never takes more than half of a weight."""
        decay = self.space.plan.layers.decays[0] * rates
        return np.minimum(strength, 0.5 / np.maximum(decay, 1e-30))

    def _train(self, engine: Engine, strength: float) -> bool:
        """Returns whether every loss was finite."""
        update, most = 0, max(1, self._rows_per_call(engine) // self.batch_size)
        while update < len(self.rates):
            if update:
                self._check()
            batches = self.batches[update % len(self.batches) :][
                : min(most, len(self.rates) - update)
            ]
            rates = self.rates[update : update + len(batches)]
            strengths = self._strengths(strength, rates)
            costs = engine.train(
                self.space.staged, batches.ravel(), self.batch_size, update, rates, strengths
            )
            if not math.isfinite(costs.sum()):
                return False
            update += len(batches)
        return True

    def _train_watched(self, engine: Engine, strength: float) -> bool:
        """The same, one update at a time, while callbacks see this individual as the run's."""
        space, strengths = self.space, self._strengths(strength, self.rates)
        for update, rate in enumerate(self.rates.tolist()):
            own, space.engine = space.engine, engine
            try:
                loss, penalty = space.gradient(
                    self.batches[update % len(self.batches)], self.events.check
                )
                if not math.isfinite(loss + penalty):
                    return False
                space.progress.rate = rate
                self.events.offer_gradient(loss, penalty)
                engine.apply(update, rate, float(strengths[update]), loss + penalty)
                self.events.emit("on_update")
            finally:
                space.engine = own
            self._check()
        return True
