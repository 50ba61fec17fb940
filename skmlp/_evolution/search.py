"""The search as a solver: an epoch is a generation, and the run's own engine holds the champion."""

import math
import time
from collections.abc import Callable
from concurrent.futures import wait
from dataclasses import dataclass, replace
from functools import partial
from statistics import median
from typing import Any, TypeAlias

import numpy as np

from skmlp._base.blas import one_blas_thread
from skmlp._base.pool import ThreadPool
from skmlp._evolution.generation import Generation
from skmlp._evolution.individual import Individual, Mutations
from skmlp._evolution.mutation import mutate
from skmlp._evolution.preheating import Preheating
from skmlp._evolution.survey import survey
from skmlp._network.graph import GraphNetwork
from skmlp._training.monitor import Monitor
from skmlp._training.solvers.base import Solver

#: Makes an individual. Any thread may call it.
Maker: TypeAlias = Callable[[], Individual]

_SURVEY_ROWS = 2048
#: The factor on the learning rate in the polish.
_POLISH_RATE = 0.5
_BREEDING, _BATCHES = 16, 17  # purposes of `Workspace.rng`
#: Under a time limit, generations are shortened so that at least this many take place.
_FEWEST_GENERATIONS = 25


@dataclass(frozen=True, eq=False)
class GraphSearch(Preheating):
    """The settings that only a search has. It travels as the plan's ``initializer``."""

    population_size: int
    n_survivors: int
    mutation_rate: float
    odds: Mutations
    max_weights: int
    size_penalty: float
    n_updates: int
    polish: int
    refit: bool  # whether the polish ends on all rows


class SearchSolver(Solver):
    """Breeds, trains and selects. The last generation only polishes the champion."""

    _seconds_per_update = 0.0  # of a whole generation
    _began: float | None = None

    def __init__(self, monitor: Monitor, saved: dict[str, Any] | None) -> None:
        super().__init__(monitor, saved)
        assert isinstance(self.plan.initializer, GraphSearch)
        self.search = self.plan.initializer
        self.survivors: list[Individual] = saved["survivors"] if saved else []
        #: The best individual so far; None before the first generation.
        self.champion: Individual | None = saved["champion"] if saved else None
        #: Why the search has ended, once only the polish is left.
        self.ending: str | None = saved["ending"] if saved else None
        self._describe_champion()

    def save(self) -> dict[str, Any]:
        return {"survivors": [*self.survivors], "champion": self.champion, "ending": self.ending}

    # A generation

    def advance(self, max_updates: int | None) -> None:
        space, search, progress = self.space, self.search, self.progress
        started = time.perf_counter()
        if not self.survivors and space.spec.task.start:
            self._continue_search()
        n_updates, rng = self._affordable_updates(), space.rng(_BATCHES, progress.epoch)
        rate_factor = _POLISH_RATE if self.ending else 1.0
        generation = Generation(self.events, space.rows, n_updates, rate_factor, rng)
        with one_blas_thread():  # The surveys must not depend on the number of threads.
            makers = [lambda: self._champion] if self.ending else self._breed()
            trained = self._fit(generation, makers)

        finite = [individual for individual in trained if math.isfinite(individual.loss)]
        if not finite:
            raise generation.divergence()
        # The sort is stable, and a parent comes before its children.
        ranked = sorted(finite, key=self._cost)
        champion = min([self.champion or ranked[0], ranked[0]], key=self._cost)
        if self.ending and search.refit:
            # As long as the generation that made it: a longer one may have been too much.
            length = n_updates if champion is ranked[0] else -(-n_updates // search.polish)
            last = Generation(self.events, space.loaded.rows, length, _POLISH_RATE, rng)
            champion = self._refit(champion, last)

        # Nothing can interrupt the generation from here on.
        self.survivors = ranked[: search.n_survivors]
        if champion is not self.champion:
            self._set_champion(champion)
        progress.update += n_updates
        progress.rate, progress.seconds = generation.peak_rate, time.perf_counter() - started
        self._seconds_per_update = progress.seconds / n_updates
        losses = [individual.loss for individual in finite]
        self._describe_champion(generation_best=min(losses), generation_median=median(losses))
        progress.stop_reason = progress.stop_reason or self.ending
        self.monitor.end_epoch(
            champion.training_loss, len(trained) * generation.n_rows, self._review
        )
        self._describe_champion()

    @property
    def _champion(self) -> Individual:
        """The champion; before there is one, the run's first network."""
        engine = self.space.engine
        assert isinstance(engine.network, GraphNetwork)
        return self.champion or Individual(engine.network, engine.read("weights").copy())

    def _cost(self, individual: Individual) -> float:
        return individual.cost(self.search.size_penalty)

    def _continue_search(self) -> None:
        """A warm start's graph is the only parent, and if its loss is fair the champion to beat."""
        parent, search = self._champion, self.search
        if not search.refit and parent.network.n_parameters <= search.max_weights:
            idle = Generation(self.events, self.space.rows, 0, 1.0, self.space.rng(_BATCHES))
            self.champion = idle.scored(parent)
            self._describe_champion()
        self.survivors = [parent]

    def _refit(self, champion: Individual, generation: Generation) -> Individual:
        """The champion after training on all rows. It keeps its last fair held-out loss."""
        (trained,) = self._fit(generation, [lambda: champion])
        return replace(trained, loss=champion.loss) if math.isfinite(trained.loss) else champion

    def _breed(self) -> list[Maker]:
        """The individuals of this generation: the parents, and then their children."""
        search, dtype, parents = self.search, self.plan.dtype, [*self.survivors]
        rng = self.space.rng(_BREEDING, self.progress.epoch)
        if not parents:
            parents = [self._champion]
            while parents[0].network.n_edges and len(parents) < search.population_size:
                parents.append(
                    Individual(*search.draw(self.space.spec.task.index, rng, None, dtype))
                )
        kept = [p for p in parents if p.network.n_parameters <= search.max_weights]
        makers: list[Maker] = [partial(replace, parent) for parent in kept]
        if len(makers) >= search.population_size:
            return makers
        sample = self.space.sample(_SURVEY_ROWS, rng)
        surveys = [survey(parent, sample, self.plan.method.loss, rng) for parent in parents]
        for child_rng in rng.spawn(search.population_size - len(makers)):
            chosen = child_rng.integers(len(parents))
            counts = self._counts(parents[chosen], child_rng)
            makers.append(
                partial(
                    mutate, parents[chosen], surveys[chosen], counts, search.max_weights, child_rng
                )
            )
        return makers

    def _counts(self, parent: Individual, rng: np.random.Generator) -> Mutations:
        """How many mutations of each kind a child gets."""
        search = self.search
        if not search.mutation_rate:
            return Mutations(0, 0, 0, 0)
        # A graph far below its limit grows by more than its own size would allow.
        size = max(parent.network.n_parameters, min(search.max_weights / 2, 256))
        n_mutations = 1 + int(rng.uniform(0, 2 * search.mutation_rate * size))
        odds = rng.gamma(4 * np.array(search.odds))  # Each child has odds of its own.
        if rng.random() < search.odds.delete_edge:
            # Some only lose a few edges. Otherwise new idle edges would always replace the old.
            return Mutations(0, 0, 0, 1 + n_mutations // 3)
        return Mutations(*rng.multinomial(n_mutations, odds / odds.sum()))

    def _fit(self, generation: Generation, makers: list[Maker]) -> list[Individual]:
        """Train and score individuals. Threads take whole ones, or rows if there is only one."""
        n_threads = min(self.space.engine.n_threads, len(makers))
        if n_threads == 1 or self.events.watched:
            generation.n_threads, generation.should_pause = (
                self.space.engine.n_threads,
                self.events.should_pause,
            )
            return [generation.fit(make) for make in makers]
        with ThreadPool(n_threads, "skmlp-individual") as pool:
            try:
                futures = [pool.submit(generation.fit, make) for make in makers]
                while wait(futures, timeout=0.04).not_done:
                    self.events.check()
                return [future.result() for future in futures]
            finally:
                generation.should_pause = lambda: True

    def _set_champion(self, champion: Individual) -> None:
        self.champion = champion
        self.space.install(champion.network, champion.weights.copy())
        # It may have won by its size, so its loss alone need not be a record.
        self.space.state.best = None
        self.progress.best_score, self.progress.best_loss = -math.inf, math.inf

    def _describe_champion(self, **cells: float) -> None:
        """Give the monitor its score, and its size for the history."""
        network = self._champion.network
        self.monitor.known_score = None if self.champion is None else -self.champion.loss
        self.monitor.cells = cells | {
            "n_weights": network.n_parameters,
            "n_hidden": network.n_hidden,
            "n_inputs": len(network.used_inputs),
        }

    # Ending

    def _review(self, reason: str | None) -> str | None:
        """Put a stop off by one generation, for the polish."""
        n_left = self.space.max_iter - self.progress.n_iter
        if reason is None and self._time_left_to_search() <= 0:
            reason = "max_time"
        if not self.search.polish or n_left <= 0:
            return reason
        self.ending = reason or ("max_iter" if n_left == 1 else None)
        return None

    def _time_left_to_search(self) -> float:
        """Seconds, apart from the last tenth of the run's time, which is for the polish."""
        if (deadline := self.events.deadline) is None:
            return math.inf
        now = self.space.job.now()
        self._began = self._began or now
        return deadline - now - 0.1 * (deadline - self._began)

    def _affordable_updates(self) -> int:
        """The updates for each individual: those planned, or fewer to meet a time limit."""
        search, polishing = self.search, self.ending is not None
        planned = search.n_updates * (search.polish if polishing else 1)
        if (deadline := self.events.deadline) is None:
            return planned
        seconds = self._time_left_to_search()
        if not self._seconds_per_update:
            return min(planned, 20)
        if polishing:
            n_turns = max(search.population_size / self.space.engine.n_threads, 1)
            seconds = 0.3 * n_turns * (deadline - self.space.job.now())
        else:
            seconds /= max(1, min(self.space.max_iter, _FEWEST_GENERATIONS) - self.progress.n_iter)
        return min(planned, max(20, int(seconds / self._seconds_per_update)))
