"""What a run works on: its counters, its rows, and the engine that holds its weights."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from skmlp._base.blas import one_blas_thread
from skmlp._base.typing import NDArray
from skmlp._engine.interface import BLOCK_ROWS, Engine
from skmlp._engine.select import make_engine
from skmlp._engine.settings import Data
from skmlp._model.history import History, new_history
from skmlp._model.member import Member, Progress
from skmlp._network.base import Network
from skmlp._training.plan import RunSpec, TaskData, TrainingJob

#: Multiply-adds of forward pass between two looks at the clock: with its backward pass, some 30 ms.
_PIECE_WORK = 3e8
#: The share of its learning rate at which a refit goes on. More would undo the validated weights.
_RESUMED_RATE = 0.4
_INITIAL_WEIGHTS, _SHUFFLE, _MASKS = range(3)

#: Called between the pieces of a long computation, which it may end by raising.
Check = Callable[[], None] | None


@dataclass(eq=False)
class RunState:
    """All that is saved of a run, besides its engine's weights and slots."""

    progress: Progress
    history: History = field(default_factory=new_history)
    best_row: int | None = None
    validation_scores: list[float] = field(default_factory=list)
    best: NDArray | None = None
    #: Under weight averaging, what is validated and kept in place of the engine's weights.
    average: NDArray | None = None
    memory: dict[str, Any] = field(default_factory=dict)
    batch_loss: float = math.nan
    wants_validation: bool = False
    frozen: frozenset[str] = frozenset()

    def save(self, member: Member) -> dict[str, Any]:
        """The saved form, given a snapshot. It shares ``memory`` with the run."""
        fields = {name: getattr(self, name) for name in _BESIDE_MEMBER}
        return {"member": member, **fields, "frozen": sorted(self.frozen)}

    @classmethod
    def load(cls, saved: dict[str, Any]) -> "RunState":
        """The inverse of `save`."""
        member, fields = saved["member"].view(), {name: saved[name] for name in _BESIDE_MEMBER}
        fields |= {"memory": deepcopy(saved["memory"]), "frozen": frozenset(saved["frozen"])}
        scores = member.validation_scores or []
        return cls(deepcopy(member.progress), member.history, member.best_row, scores, **fields)


_BESIDE_MEMBER = ("best", "average", "memory", "batch_loss", "wants_validation")


class Subset(NamedTuple):
    """Some rows of some data, which the engine knows as ``staged``."""

    data: Data
    staged: Data
    rows: NDArray


class Workspace:
    """A network on its engine: new, continued from a fitted member, or as it was ``saved``."""

    engine: Engine
    staged: Data
    validation: Subset | None = None

    def __init__(
        self, job: TrainingJob, spec: RunSpec, loaded: TaskData, saved: dict[str, Any] | None
    ) -> None:
        self.job, self.spec, self.plan, self.loaded = job, spec, spec.task.plan, loaded
        if spec.is_refit and self.plan.refit_share:
            self.plan = replace(self.plan, rate=_RESUMED_RATE * self.plan.rate)
        self.max_iter = spec.refit_epochs or self.plan.max_iter
        self.data, self.rows = loaded.data, loaded.rows if spec.is_refit else loaded.training_rows
        if spec.is_refit and loaded.refit_data is not None:
            self.data, self.rows = loaded.refit_data, np.arange(len(loaded.refit_data.y))
        start = spec.task.start
        if saved:
            self.state, start = RunState.load(saved), saved["member"]
        elif spec.resumes:
            start = spec.resumes
            self.state = RunState(Progress(attempt=spec.attempt, update=start.progress.update))
        elif start:
            self.state = RunState(start.progress.continued(restart=not self.plan.incremental))
        else:
            self.state = RunState(Progress(attempt=spec.attempt))
        self.progress = self.state.progress
        self.install(*(self._continue_from(start) if start else self._draw()))
        #: The share of the run that was over, and the rows that it had seen, before this call.
        self.first_share = 1.0 if self.progress.stop_reason else self.share_done()
        self.first_sample = self.progress.samples + self.progress.offset

    # Setting up

    def rng(self, purpose: int, epoch: int = 0) -> np.random.Generator:
        """A generator that depends only on where it is used, so none needs saving."""
        key = (self.job.seed, self.spec.task.index, self.progress.attempt, purpose, epoch)
        return np.random.default_rng(np.array(key, dtype=np.uint32))

    def sample(self, n_rows: int, rng: np.random.Generator) -> Data:
        """At most ``n_rows`` of the training rows, drawn at random."""
        if len(self.rows) <= n_rows:
            return self.data.take(self.rows)
        return self.data.take(np.sort(rng.choice(self.rows, n_rows, replace=False)))

    def shuffled_rows(self) -> NDArray:
        """The training rows in the order of the epoch under way."""
        return self.rng(_SHUFFLE, self.progress.epoch).permutation(self.rows)

    def _draw(self) -> tuple[Network, NDArray, None]:
        initializer, rng = self.plan.initializer, self.rng(_INITIAL_WEIGHTS)
        with one_blas_thread() if initializer.reads_data else nullcontext():
            network, weights = initializer.draw(
                self.spec.task.index, rng, lambda n: self.sample(n, rng), self.plan.dtype
            )
        return network, weights, None

    def _continue_from(self, start: Member) -> tuple[Network, NDArray, NDArray | None]:
        weights, rule = self.weights_of(start), self.plan.method.rule
        if start.rule == rule.name and start.slots.shape == (len(rule.slots), len(weights)):
            return start.network, weights, np.array(start.slots, weights.dtype)
        self.progress.update = 0
        return start.network, weights, None

    def weights_of(self, member: Member) -> NDArray:
        """A member's weights as a new flat vector."""
        return member.network.join(member.arrays(self.plan.dtype), self.plan.dtype)

    def install(self, network: Network, weights: NDArray, slots: NDArray | None = None) -> None:
        """Give the run an engine over these arrays, which it takes over."""
        plan, loaded = self.plan, self.loaded
        method = plan.method_for(network, self.state.frozen)
        slots = plan.fresh_slots(network) if slots is None else slots
        seed = int(self.rng(_MASKS).integers(2**32))
        engine = make_engine(plan.engine, network, method, weights, slots, seed)
        self.engine = self.job.collective.wrap(engine)
        self.staged = self.engine.stage(self.data)
        if loaded.validation_rows is not None and not self.spec.is_refit:
            data = loaded.validation_data or self.data
            staged = self.staged if data is self.data else self.engine.stage(data)
            self.validation = Subset(data, staged, loaded.validation_rows)
        self.row_work = network.multiply_adds(self.data.X)
        work = _PIECE_WORK * (1000 if self.engine.asynchronous else 1)
        self.piece_rows = BLOCK_ROWS * max(1, int(work / (self.row_work + 500) / BLOCK_ROWS))
        self.share_threads()

    def freeze(self, names: frozenset[str]) -> None:
        """From now on, leave exactly these blocks as they are."""
        self.state.frozen, read = names, self.engine.read
        self.install(self.engine.network, read("weights").copy(), read("slots").copy())

    def share_threads(self) -> None:
        """Take this run's part of the job's threads."""
        self.engine.n_threads = max(1, self.job.n_threads // max(1, self.job.control.n_active))

    # Computing

    def training(self, rows: NDArray | None = None) -> Subset:
        """Some rows of the training data; by default, those that the run trains on."""
        return Subset(self.data, self.staged, self.rows if rows is None else rows)

    def pieces(self, rows: NDArray, check: Check = None) -> Iterator[NDArray]:
        """Cut rows into pieces between which the run can be stopped."""
        for start in range(0, len(rows), self.piece_rows):
            if start and check:
                check()
            yield rows[start : start + self.piece_rows]

    def outputs(self, subset: Subset, check: Check = None) -> NDArray:
        """Raw outputs, without dropout."""
        pieces = self.pieces(subset.rows, check)
        return np.concatenate([self.engine.outputs(subset.staged, rows) for rows in pieces])

    def loss(self, subset: Subset, check: Check = None, factor: float = 1.0) -> float:
        """A multiple of the mean loss, without dropout or penalty."""
        summed = sum(self.engine.loss(subset.staged, p) for p in self.pieces(subset.rows, check))
        return factor * summed / self.engine.total_weight(subset.staged, subset.rows)

    def gradient(
        self, rows: NDArray, check: Check = None, strength: float = 1.0
    ) -> tuple[float, float]:
        """Leave the finished gradient of a batch in the engine; return its loss and penalty."""
        engine, update, summed, start = self.engine, self.progress.update, 0.0, 0
        for piece in self.pieces(rows, check):
            positions = np.arange(start, start + len(piece))
            summed += engine.add_gradient(
                self.staged, piece, positions, update, strength, fresh=start == 0
            )
            start += len(piece)
        total = engine.total_weight(self.staged, rows)
        return summed / total, engine.finish_gradient(total)

    @contextmanager
    def using(self, weights: NDArray | None) -> Iterator[None]:
        """A block in which the engine has other weights, if any are given."""
        if weights is None:
            yield
            return
        own = self.engine.read("weights").copy()
        try:
            self.engine.write("weights", weights)
            yield
        finally:
            self.engine.write("weights", own)

    # Where it stands

    def share_done(self) -> float:
        """The share of the planned run that is over."""
        epochs = self.progress.n_iter + self.progress.offset / len(self.rows)
        return min(1.0, max(epochs / max(self.max_iter, 1), self.progress.time_share))

    def snapshot(self, weights: NDArray | None = None) -> Member:
        """The run as a member that shares nothing with it; by default with the current weights."""
        state, progress = self.state, self.progress
        weights = self.engine.read("weights") if weights is None else weights
        curve = zip(state.history["epoch"], state.history["loss"], strict=True)
        return Member(
            index=self.spec.task.index,
            **Member.unpack(self.engine.network, weights.copy()),
            rule=self.plan.method.rule.name,
            slots=self.engine.read("slots").copy(),
            progress=replace(progress, solver_state=dict(progress.solver_state)),
            history={name: list(column) for name, column in state.history.items()},
            best_row=state.best_row,
            loss_curve=[loss for epoch, loss in curve if epoch > progress.epoch - progress.n_iter],
            validation_scores=[*state.validation_scores] if self.validation else None,
        )
