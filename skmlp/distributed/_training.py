"""What keeps the ordinary training loop in step on all ranks.

A decision that follows from the losses is the same everywhere by itself. Those that follow from
a clock, a callback or a file are made by rank 0, and passed on.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

from skmlp._engine.interface import Engine
from skmlp._engine.settings import Method
from skmlp._network.base import Network
from skmlp._training.divergence import DivergenceError
from skmlp._training.events import Store
from skmlp._training.job import Control, Job
from skmlp._training.run import Run
from skmlp._typing import NDArray
from skmlp.distributed._engine import SharedEngine
from skmlp.distributed._group import Group

#: All that a callback can change, besides the gradient and the history.
_STEERED = {
    "progress": ("stop_reason", "ends_member", "rate_override"),
    "run": ("wants_validation", "wants_checkpoint", "gradient"),
}


class SharedControl(Control):
    """A `Control` whose answers are the same on all ranks."""

    def __init__(self, group: Group) -> None:
        super().__init__()
        self.group = group

    def now(self) -> float:
        return self.group.first("the time", super().now())

    def agree(self, stop: bool) -> bool:
        if not self.group.total("whether to stop", stop):
            return False
        self.halt_reason = self.group.broadcast("why to stop", self.halt_reason)
        return True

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

    def load(self, key: str) -> dict[str, Any] | None:
        return self.group.broadcast("a checkpoint", self.store.load(key) if self.store else None)

    def save(self, key: str, state: dict[str, Any]) -> None:
        if self.store:
            self.store.save(key, state)

    def finish(self) -> None:
        if self.store:
            self.store.finish()


class _InStep(Run):
    job: SharedJob

    def emit(self, event: str) -> None:
        super().emit(event)
        if event == "on_progress":
            self.error = self.error or self.job.group.interrupt
        self._report_error()
        if self.job.listeners[event] and not self.job.group.failure:
            try:
                self._follow_callbacks(event)
            except BaseException as error:
                self._hold(error)

    def _report_error(self) -> None:
        # Divergence strikes all ranks at once, and another attempt may follow it.
        if self.error and not isinstance(self.error, DivergenceError):
            self.job.group.fail(self.error)

    def _follow_callbacks(self, event: str) -> None:
        control = self.job.control
        places = [(self.progress, name) for name in _STEERED["progress"]]
        places += [(self, name) for name in _STEERED["run"]] + [(control, "halt_reason")]
        values = self.job.group.broadcast(event, [getattr(*place) for place in places])
        if self.job.group.rank:
            for (owner, name), value in zip(places, values, strict=True):
                if name == "gradient" and self.gradient is not None:
                    self.gradient[...] = value
                else:
                    setattr(owner, name, value)

    def training_deadline(self) -> float:
        return self.job.group.first("the deadline", super().training_deadline())


@cache
def in_step(run: type[Run]) -> type[Run]:
    """A solver's loop, for a `SharedJob`."""
    return type(run.__name__, (_InStep, run), {})
