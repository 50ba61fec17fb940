"""The search as a run: an epoch is a generation, and the run's own engine holds the champion."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import partial
from statistics import median
from typing import Any, TypeAlias

import numpy as np

from skmlp._base.blas import one_blas_thread
from skmlp._evolution.individual import Individual, Mutations
from skmlp._evolution.lesson import Lesson
from skmlp._evolution.mutation import mutate
from skmlp._evolution.preheating import Preheating
from skmlp._evolution.survey import survey
from skmlp._model import history
from skmlp._network.graph import GraphNetwork
from skmlp._training.run import Paused, Run

#: Makes an individual. Any thread may call it.
Maker: TypeAlias = Callable[[], Individual]

_SURVEY_ROWS = 2048
#: The factor on the learning rate in the polish.
_POLISH_RATE = 0.5
_BREEDING, _BATCHES = 16, 17  # purposes of `Run.rng`
#: Under a time limit, generations are shortened so that at least this many take place.
_FEWEST_GENERATIONS = 25


@dataclass(frozen=True, eq=False)
class Search(Preheating):
    """The settings that only a search has. It travels as the plan's ``design``."""

    population_size: int
    n_survivors: int
    mutation_rate: float
    odds: Mutations
    max_weights: int
    size_penalty: float
    n_updates: int
    polish: int
    refit: bool  # whether the polish ends on all rows


class SearchRun(Run):
    """Breeds, trains and selects. The last generation only polishes the champion."""

    network: GraphNetwork
    survivors: Sequence[Individual] = ()
    #: The best individual so far; None before the first generation.
    champion: Individual | None = None
    #: Why the search has ended, once only the polish is left.
    ending: str | None = None
    _seconds_per_update = 0.0  # of a whole generation
    _began: float | None = None
    _figures: Mapping[str, float] = {}  # for the next row of the history

    @property
    def search(self) -> Search:
        """The settings."""
        assert isinstance(self.plan.design, Search)
        return self.plan.design

    def state(self) -> dict[str, Any]:
        search = {"survivors": [*self.survivors], "champion": self.champion, "ending": self.ending}
        return super().state() | search

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.survivors, self.champion = state["survivors"], state["champion"]
        self.ending = state["ending"]

    # A generation

    def advance(self, max_updates: int | None) -> None:
        started, search, progress = time.perf_counter(), self.search, self.progress
        if not self.survivors and self.job.starts:
            self._continue_search()
        n_updates, rng = self._affordable_updates(), self.rng(_BATCHES, progress.epoch)
        lesson = Lesson(self, self.rows, n_updates, _POLISH_RATE if self.ending else 1.0, rng)
        with one_blas_thread():  # The surveys must not depend on the number of threads.
            makers = [lambda: self._champion] if self.ending else self._breed()
            trained = self._teach(lesson, makers)

        finite = [individual for individual in trained if math.isfinite(individual.loss)]
        if not finite:
            raise lesson.divergence()
        # The sort is stable, and a parent comes before its children.
        ranked = sorted(finite, key=self._cost)
        champion = min([self.champion or ranked[0], ranked[0]], key=self._cost)
        if self.ending and search.refit:
            # As long as the lesson that made it: a longer one may have been too much.
            length = n_updates if champion is ranked[0] else -(-n_updates // search.polish)
            champion = self._refit(champion, Lesson(self, self.job.rows, length, _POLISH_RATE, rng))

        # Nothing can interrupt the generation from here on.
        self.survivors = ranked[: search.n_survivors]
        if champion is not self.champion:
            self._crown(champion)
        progress.update += n_updates
        progress.rate, progress.seconds = lesson.peak_rate, time.perf_counter() - started
        self._seconds_per_update = progress.seconds / n_updates
        losses = [individual.loss for individual in finite]
        self._figures = {"generation_best": min(losses), "generation_median": median(losses)}
        progress.stop_reason = progress.stop_reason or self.ending
        self.end_epoch(champion.training_loss, len(trained) * lesson.n_rows)

    @property
    def _champion(self) -> Individual:
        """The champion; before there is one, the run's first network."""
        return self.champion or Individual(self.network, self.engine.read("weights").copy())

    def _cost(self, individual: Individual) -> float:
        return individual.cost(self.search.size_penalty)

    def _continue_search(self) -> None:
        """A warm start's graph is the only parent, and if its loss is fair the champion to beat."""
        parent, search = self._champion, self.search
        if not search.refit and self.network.n_parameters <= search.max_weights:
            self.champion = Lesson(self, self.rows, 0, 1.0, self.rng(_BATCHES)).judged(parent)
        self.survivors = [parent]

    def _refit(self, champion: Individual, lesson: Lesson) -> Individual:
        """The champion after a lesson on all rows. It keeps its last fair held-out loss."""
        (taught,) = self._teach(lesson, [lambda: champion])
        return replace(taught, loss=champion.loss) if math.isfinite(taught.loss) else champion

    def _breed(self) -> list[Maker]:
        """The individuals of this generation: the parents, and then their children."""
        search, dtype, parents = self.search, self.plan.dtype, [*self.survivors]
        rng = self.rng(_BREEDING, self.progress.epoch)
        if not parents:
            parents = [self._champion]
            while self.network.n_edges and len(parents) < search.population_size:
                parents.append(Individual(*search.draw(self.index, rng, None, dtype)))
        kept = [p for p in parents if p.network.n_parameters <= search.max_weights]
        makers: list[Maker] = [partial(replace, parent) for parent in kept]
        if len(makers) >= search.population_size:
            return makers
        sample = self.job.sample(self.data, self.rows, _SURVEY_ROWS, rng)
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

    def _teach(self, lesson: Lesson, makers: list[Maker]) -> list[Individual]:
        """Train and judge individuals. Threads take whole ones, or rows if there is only one."""
        n_threads = min(self.engine.n_threads, len(makers))
        if n_threads == 1 or lesson.watched:
            lesson.n_threads, lesson.should_pause = self.engine.n_threads, self.should_pause
            return [lesson.teach(make) for make in makers]
        with ThreadPoolExecutor(n_threads, "skmlp-individual") as pool:
            try:
                futures = [pool.submit(lesson.teach, make) for make in makers]
                while wait(futures, timeout=0.04).not_done:
                    if self.should_pause():
                        raise Paused
                return [future.result() for future in futures]
            finally:
                lesson.should_pause = lambda: True

    def _crown(self, champion: Individual) -> None:
        self.champion = champion
        self.install(champion.network, champion.weights.copy(), None)
        # It may have won by its size, so its loss alone need not be a record.
        self.best, self.progress.best_score, self.progress.best_loss = None, -math.inf, math.inf

    def _score_engine(self) -> float:
        return super()._score_engine() if self.champion is None else -self.champion.loss

    def _add_row(self, **figures: float) -> None:
        super()._add_row(**figures)
        network = self.network
        shape = {
            "n_weights": network.n_parameters,
            "n_hidden": network.n_hidden,
            "n_inputs": len(network.used_inputs),
        }
        for name, value in {**self._figures, **shape}.items():
            history.set_last(self.history, name, value)
        self._figures = {}

    # Ending

    def _reason_to_stop(self) -> str | None:
        reason = super()._reason_to_stop()
        if reason is None and self._time_left_to_search() <= 0:
            reason = "max_time"
        if not self.search.polish or self.progress.n_iter >= self.max_iter:
            return reason
        self.ending = reason or ("max_iter" if self.progress.n_iter + 1 == self.max_iter else None)
        return None

    def _time_left_to_search(self) -> float:
        """Seconds, apart from the last tenth of the run's time, which is for the polish."""
        if self.deadline is None:
            return math.inf
        now = self.job.control.now()
        self._began = self._began or now
        return self.deadline - now - 0.1 * (self.deadline - self._began)

    def _affordable_updates(self) -> int:
        """The updates for each individual: those planned, or fewer to meet a time limit."""
        search, polishing = self.search, self.ending is not None
        planned = search.n_updates * (search.polish if polishing else 1)
        if self.deadline is None:
            return planned
        seconds = self._time_left_to_search()
        if not self._seconds_per_update:
            return min(planned, 20)
        if polishing:
            n_turns = search.population_size / min(self.engine.n_threads, search.population_size)
            seconds = 0.3 * n_turns * (self.deadline - self.job.control.now())
        else:
            seconds /= max(1, min(self.max_iter, _FEWEST_GENERATIONS) - self.progress.n_iter)
        return min(planned, max(20, int(seconds / self._seconds_per_update)))
