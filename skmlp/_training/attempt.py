"""What a run consists of: its rows, engine and counters, and how they are saved and restored."""

import math
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from skmlp._base.blas import one_blas_thread
from skmlp._base.typing import NDArray
from skmlp._engine.interface import BLOCK_ROWS
from skmlp._model import history
from skmlp._model.member import Member, Progress
from skmlp._network.base import Network
from skmlp._training.job import Job

#: Multiply-adds of forward pass between two looks at the clock: with its backward pass, some 30 ms.
_PIECE_WORK = 3e8
_INITIAL_WEIGHTS, _SHUFFLE, _MASKS = range(3)


class Attempt:
    """The state of a `Run`: new, continued from a fitted member, or resumed from the job's store.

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

    progress: Progress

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
        self.slot = slot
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
        #: Of the latest updates. It says how many fit between two looks at the clock.
        self.seconds_per_row = 0.0

        #: Whether the store already has this run as it ended.
        self.stored = False
        if job.store and (saved := job.store.load(self.key)):
            self.restore(saved)
            self.stored = self.progress.stop_reason is not None
        elif start:
            self.progress = start.progress.continued(restart=not self.plan.incremental)
            self._continue_from(start)
        else:
            self.progress = Progress(attempt=attempt)
            self.install(*self._draw(), None)
        self.first_epoch = self.progress.epoch - self.progress.n_iter
        self.first_share, self.first_sample = self.share_done(), self.samples_seen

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
        work = _PIECE_WORK * (1000 if self.engine.asynchronous else 1)
        self.piece_rows = BLOCK_ROWS * max(1, int(work / (self.row_work + 500) / BLOCK_ROWS))
        self._share_threads()

    def freeze(self, names: frozenset[str]) -> None:
        """From now on, leave exactly these blocks as they are."""
        self.frozen, read = names, self.engine.read
        self.install(self.network, read("weights").copy(), read("slots").copy())

    def _share_threads(self) -> None:
        self.engine.n_threads = max(1, self.plan.n_threads // max(1, self.job.control.n_active))

    def shuffled_rows(self) -> NDArray:
        """The training rows in the order of the epoch under way."""
        return self.rng(_SHUFFLE, self.progress.epoch).permutation(self.rows)

    # State

    @property
    def over(self) -> bool:
        """Whether there is nothing more to do."""
        return bool(self.progress.stop_reason or self.halted)

    @property
    def samples_seen(self) -> int:
        """Rows trained on so far, each counted once in every epoch."""
        return self.progress.samples + self.progress.offset

    def share_done(self) -> float:
        """The share of the planned run that is over."""
        epochs = self.progress.n_iter + self.progress.offset / len(self.rows)
        return min(1.0, max(epochs / max(self.max_iter, 1), self.progress.time_share))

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
        """Everything that resuming needs. It shares ``memory`` with the run."""
        return {
            "member": self.snapshot(),
            "best": self.best,
            "average": self.average,
            "memory": self.memory,
            "batch_loss": self.batch_loss,
            "wants_validation": self.wants_validation,
            "frozen": sorted(self.frozen),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Carry on from a `state`."""
        member, dtype = state["member"].view(), self.plan.dtype
        self.progress = replace(member.progress, solver_state=dict(member.progress.solver_state))
        self.history, self.best_row = member.history, member.best_row
        self.validation_scores = member.validation_scores or []
        self.best, self.average = state["best"], state["average"]
        self.memory, self.frozen = deepcopy(state["memory"]), frozenset(state["frozen"])
        self.batch_loss, self.wants_validation = state["batch_loss"], state["wants_validation"]
        weights = member.network.join(member.arrays(dtype), dtype)
        self.install(member.network, weights, np.array(member.slots, dtype))

    def result(self) -> Member:
        """The run as a member with its best weights, or with its last where none is kept."""
        member = self.snapshot(self.average if self.best is None else self.best)
        if self.halted and not self.progress.stop_reason:
            member.progress.stop_reason, member.progress.halted = self.halted, True
        if self.best is None:
            member.progress.best_epoch = self.progress.epoch
            member.best_row = history.length(self.history) - 1 if self.history["epoch"] else None
        return member
