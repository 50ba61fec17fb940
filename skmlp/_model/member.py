"""A trained network with all that continuing it needs: what a fitted model is made of."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._model import history
from skmlp._network.base import Block, Network

#: Reasons to stop that come from outside. They stand for the whole fit, wherever they struck.
INTERRUPTIONS = ("cancelled", "max_time")


@dataclass
class Progress:
    """The counters of a run. With the seed they fix every later shuffle and dropout mask."""

    attempt: int = 0
    # Over the network's whole life:
    update: int = 0  # as the optimizer counts them
    epoch: int = 0
    samples: int = 0
    # Since the schedule started:
    clock_update: int = 0
    clock_epoch: int = 0
    clock_samples: int = 0
    time_share: float = 0.0
    plateau_factor: float = 1.0
    stale_epochs: int = 0
    best_score: float = -math.inf
    best_loss: float = math.inf
    #: Rprop's last cost, Levenberg-Marquardt's damping, and the like.
    solver_state: dict[str, Any] = field(default_factory=dict)
    # In this call of fit or partial_fit:
    n_iter: int = 0
    best_epoch: int | None = None  # whose weights are kept
    peak_iter: int = 0  # `n_iter` at the best score
    rate_override: float | None = None
    stop_reason: str | None = None
    halted: bool = False  # the whole fit was cancelled before this run could end
    ends_member: bool = False  # no further attempt is wanted
    problem: str | None = None  # what to warn of
    # In the epoch under way:
    offset: int = 0
    summed_loss: float = 0.0
    seconds: float = 0.0
    # The latest figures:
    loss: float = math.nan
    rate: float = math.nan
    score: float = math.nan

    def continued(self, *, restart: bool) -> "Progress":
        """The counters that a further call starts from. A warm start restarts the schedule."""
        kept = ["attempt", "update", "epoch", "samples"]
        if not restart:
            kept += ["clock_update", "clock_epoch", "clock_samples", "plateau_factor"]
            kept += ["stale_epochs", "best_loss"]
        return Progress(**{name: getattr(self, name) for name in kept})


@dataclass(eq=False)
class Member:
    """One network of a fitted model. ``coefs`` and ``intercepts`` are the user's to change."""

    index: int
    network: Network
    coefs: list[NDArray]
    intercepts: list[NDArray]
    extras: dict[str, NDArray]  # the other blocks, by name
    rule: str
    slots: NDArray
    progress: Progress
    history: history.History
    best_row: int | None  # the row of the history whose weights these are
    loss_curve: list[float]
    validation_scores: list[float] | None
    #: Its raw outputs on its validation rows, from before any refit, if its task asked for them.
    held_out: NDArray | None = None
    seconds: float = 0.0  # that its runs took in the latest call
    unmatched: bool = False  # whether its quantiles have yet to be shifted to cover their share

    @property
    def was_cut(self) -> bool:
        """Whether a cancel or the clock ended its run."""
        return self.progress.halted or self.progress.stop_reason in INTERRUPTIONS

    @staticmethod
    def unpack(network: Network, weights: NDArray) -> dict[str, Any]:
        """The fields that hold a flat vector's values."""
        arrays = network.split(weights)
        coefs = [arrays.pop(b.name) for b in network.blocks if b.role == "coef"]
        intercepts = [arrays.pop(b.name) for b in network.blocks if b.role == "intercept"]
        return {"network": network, "coefs": coefs, "intercepts": intercepts, "extras": arrays}

    def arrays(self, dtype: np.dtype) -> dict[str, NDArray]:
        """The parameters as they now are, by block name, checked and ready for an engine."""
        n_layers = self.network.blocks[-1].layer + 1
        layered = {"coef": self.coefs, "intercept": self.intercepts}
        for kind, given in layered.items():
            if len(given) != n_layers:
                raise ValueError(f"{kind}s_ must hold {n_layers} arrays, not {len(given)}.")
        return {
            block.name: _checked(
                layered[block.role][block.layer]
                if block.role in layered
                else self.extras.get(block.name),
                block,
                dtype,
            )
            for block in self.network.blocks
        }

    def view(self) -> "Member":
        """The same live weights under a record of their own."""
        scores = self.validation_scores
        return replace(
            self,
            history={name: list(column) for name, column in self.history.items()},
            loss_curve=list(self.loss_curve),
            validation_scores=None if scores is None else list(scores),
        )

    def copy(self) -> "Member":
        """A member that shares no weights, counters or record with this one."""
        return replace(
            self.view(),
            coefs=[array.copy() for array in self.coefs],
            intercepts=[array.copy() for array in self.intercepts],
            extras={name: array.copy() for name, array in self.extras.items()},
            progress=replace(self.progress),
        )

    def compact(self) -> "Member":
        """The same live weights, with no optimizer state and no record."""
        return replace(
            self,
            slots=np.empty((0, 0), self.slots.dtype),
            progress=replace(self.progress, solver_state={}),
            history={name: [] for name in self.history},
            best_row=None,
            loss_curve=[],
            validation_scores=None if self.validation_scores is None else [],
        )

    def follow(self, earlier: "Member") -> None:
        """Take over the record of the call that this one continued, and add to it."""
        if self.best_row is not None:
            self.best_row += history.length(earlier.history)
        history.extend(earlier.history, self.history)
        earlier.loss_curve += self.loss_curve
        self.history, self.loss_curve = earlier.history, earlier.loss_curve
        if self.validation_scores is not None:
            self.validation_scores = (earlier.validation_scores or []) + self.validation_scores


def _checked(values: Any, block: Block, dtype: np.dtype) -> NDArray:
    array = np.asarray(values, dtype=dtype, order="C")
    if array.shape != block.shape:
        layered = block.role in ("coef", "intercept")
        name = f"{block.role}s_[{block.layer}]" if layered else f"The array {block.name!r}"
        raise ValueError(f"{name} must have shape {block.shape}, not {array.shape}.")
    return array if array.flags.aligned else array.copy()
