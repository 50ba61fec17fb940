"""One fit: its plan, its rows, and what its runs share."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._engine.interface import Engine
from skmlp._engine.select import make_engine
from skmlp._engine.settings import Data, Method
from skmlp._model.member import Member
from skmlp._network.base import Network
from skmlp._training.events import EVENTS, Callback, FitState, Store
from skmlp._training.plan import Plan


class Fold(NamedTuple):
    """A member's rows. Those for validation index `Job.validation_data` if there is any."""

    training: NDArray
    validation: NDArray | None


class Host(Protocol):
    """What only the estimator can do, since it needs labels or raw tables."""

    @property
    def scores_by_loss(self) -> bool:
        """Whether the validation score is just minus the loss, and `score` is not needed."""

    def score(self, outputs: Any, snapshot: Any, data: Data, rows: NDArray) -> float:
        """The validation score. ``outputs()`` gives the raw outputs, ``snapshot()`` a `Member`."""

    def export(self, members: list[Member]) -> Any:
        """A fitted estimator made of these members."""


class Control:
    """What the threads of a fit share. A worker process gets a fresh one."""

    def __init__(self) -> None:
        #: Callbacks are called one at a time, so that they need not be thread-safe.
        self.lock = threading.RLock()
        #: Why every run should stop now, if it should.
        self.halt_reason: str | None = None
        #: The error that is ending the fit.
        self.error: BaseException | None = None
        #: How many members are being trained, and so share the threads.
        self.n_active = 1
        #: One for each task that joblib has begun in this process, set when it has ended.
        self.tasks: list[threading.Event] = []

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()

    def now(self) -> float:
        """Seconds, on a clock that worker processes share."""
        return time.time()

    def agree(self, stop: bool) -> bool:
        """Whether to stop, given what this process wants. Ranks that share a run must agree."""
        return stop

    def fewest(self, n_updates: int) -> int:
        """How many updates to make in one call, at least one. Ranks must agree on that too."""
        return max(1, n_updates)


@dataclass(eq=False, kw_only=True)
class Job:
    """Everything that `train` needs. It pickles, to travel to joblib's workers."""

    plan: Plan
    data: Data
    rows: NDArray  # those of ``data`` that carry weight
    folds: Sequence[Fold]  # one per member
    validation_data: Data | None = None
    refit_data: Data | None = None  # if it is more than ``rows``
    seed: int
    starts: Sequence[Member] | None = None  # the members to continue
    host: Host
    fit: FitState
    callbacks: Sequence[Callback] = ()
    store: Store | None = None
    deadline: float | None = None  # by `Control.now`
    control: Control = field(default_factory=Control)

    @cached_property
    def listeners(self) -> dict[str, list[Callback]]:
        """For each event, the callbacks that want it."""
        return {event: [c for c in self.callbacks if c._wants(event)] for event in EVENTS}

    def emit(self, event: str, *arguments: Any) -> None:
        """Tell the callbacks of an event of the whole fit or of a member."""
        for callback in self.listeners[event]:
            with self.control.lock:
                getattr(callback, event)(self.fit, *arguments)

    def make_engine(
        self, network: Network, method: Method, weights: NDArray, slots: NDArray, seed: int
    ) -> Engine:
        """The engine of one run."""
        return make_engine(self.plan.engine, network, method, weights, slots, seed)

    def sample(self, data: Data, rows: NDArray, n_rows: int, rng: np.random.Generator) -> Data:
        """At most ``n_rows`` of the rows, drawn at random."""
        if len(rows) > n_rows:
            rows = np.sort(rng.choice(rows, n_rows, replace=False))
        return data.take(rows)
