"""What keeps the ordinary training loop in step on all ranks.

A decision that follows from the losses is the same everywhere by itself. Those that follow from
a clock, a callback or a file are made by rank 0, and passed on.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

from skmlp._base.typing import NDArray
from skmlp._engine.interface import Engine
from skmlp._engine.settings import Method
from skmlp._network.base import Network
from skmlp._training.divergence import DivergenceError
from skmlp._training.events import Store
from skmlp._training.job import Control, Job
from skmlp._training.run import Run
from skmlp.distributed._engine import SharedEngine
from skmlp.distributed._group import Group


class SharedControl(Control):
    """A `Control` whose answers are the same on all ranks."""

    def __init__(self, group: Group) -> None:
        super().__init__()
        self.group = group

    def now(self) -> float:
        return self.group.first("the time", super().now())

    def agree(self, stop: bool) -> bool:
        return bool(self.group.total("whether to stop", stop))

    def fewest(self, n_updates: int) -> int:
        return super().fewest(int(self.group.exchange("how many updates", n_updates).min()))


@dataclass(eq=False, kw_only=True)
class SharedJob(Job):
    """A `Job` on `Sharded` data."""

    group: Group
    #: For this rank's engine. The plan has one thread, so that members take turns.
    n_threads: int

    def make_engine(
        self, network: Network, method: Method, weights: NDArray, slots: NDArray, seed: int
    ) -> Engine:
        weights = self.group.broadcast("the first weights", weights)
        local = super().make_engine(network, method, weights, slots, seed)
        local.n_threads = self.n_threads
        return SharedEngine(local, self.group)


class SharedStore(Store):
    """Rank 0's store, so the others need not see its files."""

    def __init__(self, group: Group, store: Store | None, seed: int) -> None:
        self.group, self.store, self.seed = group, store, seed

    def bind(self, job: Job) -> None:
        self.group.lead(lambda: self.store.bind(job) if self.store else None)

    def load(self, key: str) -> dict[str, Any] | None:
        return self.group.lead(lambda: self.store and self.store.load(key))

    def save(self, key: str, state: dict[str, Any]) -> bool:
        def write() -> bool:
            return self.store is not None and self.store.save(key, state)

        return write() if self.group.failure else self.group.lead(write)

    def finish(self) -> None:
        self.group.lead(lambda: self.store.finish() if self.store else None)


class _InStep(Run):
    """Another rank's failure is held like a callback's exception, so a whole state is saved."""

    job: SharedJob

    def emit(self, event: str) -> None:
        group = self.job.group
        if event == "on_progress" and group.interrupt:
            self.hold(group.interrupt)
        self._report_error()
        if group.failure or not self.job.listeners[event]:
            super().emit(event)
            return
        try:
            steered, gradient = group.lead(lambda: self._call_callbacks(event))
        except BaseException as error:
            self.hold(error)
            return
        for (owner, name), value in zip(self._steered(), steered, strict=True):
            setattr(owner, name, value)
        if self.gradient is not None:
            self.gradient[...] = gradient

    def _call_callbacks(self, event: str) -> tuple[list[Any], NDArray | None]:
        super().emit(event)
        self._report_error()
        return [getattr(owner, name) for owner, name in self._steered()], self.gradient

    def _steered(self) -> list[tuple[object, str]]:
        """All that a callback can change in the course of a run, besides the gradient."""
        names = ("stop_reason", "ends_member", "rate_override", "score")
        return [
            *((self.progress, name) for name in names),
            (self, "wants_validation"),
            (self, "wants_checkpoint"),
            (self.job.control, "halt_reason"),
        ]

    def _report_error(self) -> None:
        # Divergence strikes all ranks at once, and another attempt may follow it.
        if self.error and not isinstance(self.error, DivergenceError):
            self.job.group.fail(self.error)

    def _save(self) -> None:
        self._report_error()
        super()._save()

    def should_pause(self) -> bool:
        try:
            return super().should_pause()
        except BaseException as error:
            self.hold(error)
            return True

    def training_deadline(self) -> float:
        return self.job.group.first("the deadline", super().training_deadline())


@cache
def in_step(run: type[Run]) -> type[Run]:
    """A solver's loop, for a `SharedJob`."""
    return type(run.__name__, (_InStep, run), {})
