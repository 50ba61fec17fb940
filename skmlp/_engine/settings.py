"""What an engine is told: plain numbers, with every choice already made."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from skmlp._base.typing import Matrix, NDArray, Tensor


class Data(NamedTuple):
    """Rows to learn from, all in the engine's dtype and in C order."""

    X: Matrix  # (rows, inputs), dense, CSR or `Inputs`; it may be read-only
    y: Tensor  # (rows, targets); under "softmax" one column of class indices
    weights: Tensor | None  # (rows,)

    def take(self, rows: Tensor) -> "Data":
        """A copy of some rows."""
        return Data(
            self.X[rows], self.y[rows], None if self.weights is None else self.weights[rows]
        )


@dataclass(frozen=True, eq=False)
class LossSettings:
    """A key of `LOSSES` with its numbers, or a user's function."""

    name: str
    #: Huber's delta, or Tweedie's power.
    parameter: float = 0.0
    #: "softmax": 0 … K−1. "logistic": (2, K) weights of the values 0 and 1 of each label.
    #: "quantile": the Q levels; output t·Q + j is level j of target t.
    constants: NDArray = field(default_factory=lambda: np.empty(0))
    #: ``custom(y, outputs)`` gives each row's loss and its derivative, on NumPy arrays.
    custom: Callable[[NDArray, NDArray], tuple[NDArray, NDArray]] | None = None


@dataclass(frozen=True)
class RuleSettings:
    """A key of `RULES` with its numbers, or a user's function."""

    name: str
    #: The starting value of each state array ("slot") that the rule keeps.
    slots: tuple[float, ...] = ()
    beta_1: float = 0.0  # also the momentum
    beta_2: float = 0.0  # also the decay of a running square
    epsilon: float = 0.0
    dampening: float = 0.0
    power: float = 0.0
    #: Nesterov's form of SGD, AMSGrad's of Adam and AdamW, the centred one of RMSProp.
    variant: bool = False
    #: Rprop's factors and limits. Its first step is ``slots[0]``.
    growth: float = 0.0
    shrinkage: float = 0.0
    min_step: float = 0.0
    max_step: float = 0.0
    #: Muon's, for the hidden matrices: their momentum, the size of a step, Newton-Schulz's steps.
    momentum: float = 0.0
    rms: float = 0.0
    n_steps: int = 0
    #: ``custom(weights, gradient, slots, rate, t)`` gives the change of one block, on NumPy.
    custom: Callable[[NDArray, NDArray, NDArray, float, int], NDArray] | None = None


class TableSettings(NamedTuple):
    """What only an embedding table has. See tables.py."""

    damping: float = 1.0
    dropout: float = 0.0  # the share of the tokens that it is not given; ``strength`` has no say
    gain: float = 1.0  # on the values of the others


class BlockSettings(NamedTuple):
    """How one parameter block is trained."""

    rate: float = 1.0  # factor on the learning rate
    decay: float = 0.0  # w ← (1 − learning rate · strength · decay)·w, before the step
    alpha: float = 0.0  # ½·alpha·‖w‖², divided by the weight of the update's rows
    l1: float = 0.0
    l2: float = 0.0  # ½·l2·‖w‖²
    #: Its gradient reads 0, and its weights and slots never change. Its penalties still count.
    frozen: bool = False
    #: Its shape, if the rule is to step it as a whole matrix (see `MATRIX_RULES`).
    matrix: tuple[int, ...] | None = None
    #: Of the above a table knows only ``rate``, ``frozen`` and ``alpha``, which costs leave out.
    table: TableSettings = TableSettings()


class DropoutSettings(NamedTuple):
    """Noise on the inputs of one layer. The rate in force is ``rate · strength``."""

    layer: int
    kind: str  # "bernoulli", "gaussian" or "alpha" (never on sparse rows)
    rate: float


class NormSettings(NamedTuple):
    """Limits on the Euclidean norm of each unit's incoming weights, in a layer not frozen."""

    layer: int
    min_norm: float
    max_norm: float  # may be infinite
    include_bias: bool


@dataclass(frozen=True, eq=False)
class Method:
    """Everything that defines an update, apart from its rows and its rate."""

    loss: LossSettings
    rule: RuleSettings
    blocks: tuple[BlockSettings, ...]  # one for each of the network's blocks
    dropouts: tuple[DropoutSettings, ...] = ()
    norms: tuple[NormSettings, ...] = ()
    clip_value: float = 0.0  # 0 is off
    clip_norm: float = 0.0
    flat_spot: float = 0.0
    #: The layers whose products, in training, take inputs rounded to bfloat16.
    rounded_layers: tuple[int, ...] = ()
