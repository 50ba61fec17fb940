"""How to train, with every choice made. It holds no data."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._engine.settings import BlockSettings, Method
from skmlp._network.base import Block, Network
from skmlp._network.initializers import Sample
from skmlp.optimizers import GroupRates, Optimizer
from skmlp.regularizers import InputScales, Penalty
from skmlp.schedules import Schedule

if TYPE_CHECKING:
    from skmlp._training.run import Run


class Designer(Protocol):
    """Draws a member's network and first weights."""

    @property
    def reads_data(self) -> bool:
        """Whether drawing multiplies matrices."""

    def draw(
        self, member: int, rng: np.random.Generator, sample: Sample, dtype: np.dtype
    ) -> tuple[Network, NDArray]:
        """The network, and its flat weights."""


@dataclass(frozen=True, eq=False)
class Regimen:
    """The rates and penalties of each layer, to be spread over a network's blocks."""

    alpha: float
    penalties: tuple[Penalty, ...]  # per layer
    decays: tuple[float, ...]  # per layer
    rates: GroupRates | None = None
    input_scales: InputScales | None = None

    def of(self, block: Block) -> BlockSettings:
        """The settings of one block."""
        rates = self.rates or _EQUAL_RATES
        if block.role == "mixing":
            # Mixing is linear, so it is one factor of the first layer, and regularised with it.
            first = self.penalties[0]
            return BlockSettings(rates.embedding, self.decays[0], l1=first.l1, l2=first.l2)
        if block.role == "wave":
            return BlockSettings(rates.frequencies)
        if block.role == "slope":
            return BlockSettings(rates.slopes)
        if block.role == "input_scale":
            scales = self.input_scales or InputScales()
            return BlockSettings(rates.input_scales, decay=scales.decay, l1=scales.l1)
        penalty = self.penalties[block.layer]
        if block.role == "intercept":
            l1, l2 = penalty.l1 * penalty.l1_bias, penalty.l2 * penalty.l2_bias
            return BlockSettings(rates.intercepts, l1=l1, l2=l2)
        rate = block.shape[0] ** -0.5 if rates.fan_in else 1.0
        rate *= rates.output if block.layer == len(self.penalties) - 1 else 1.0
        return BlockSettings(rate, self.decays[block.layer], self.alpha, penalty.l1, penalty.l2)


_EQUAL_RATES = GroupRates(
    fan_in=False, intercepts=1.0, input_scales=1.0, slopes=1.0, embedding=1.0, frequencies=1.0
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Plan:
    """The settings of one fit."""

    design: Designer
    method: Method  # without its blocks, which depend on each member's network
    regimen: Regimen
    solver: Optimizer
    run: "type[Run]"  # the loop that the solver needs
    engine: str
    dtype: np.dtype

    batch_size: int  # rows per update; a larger value than there are rows means all of them
    shuffle: bool
    rate: float
    schedule: Schedule | None
    adaptive: bool  # divide the rate by 5 on a plateau, instead of stopping
    strength_schedule: Schedule | None
    averaging: float  # the share of the epochs whose weights are averaged

    max_iter: int
    max_fun: int
    tol: float
    patience: float  # in epochs
    validation_interval: int
    #: scikit-learn reports the squared error as a mean over the outputs, but descends its sum.
    reported_share: float

    n_init: int
    refit: bool
    calibration: str | None  # the output activation to correct for
    incremental: bool  # one epoch of partial_fit
    n_threads: int
    n_jobs: int | None

    def method_for(self, network: Network, frozen: frozenset[str] = frozenset()) -> Method:
        """The engine's settings for one network, with some blocks frozen by name."""
        blocks = tuple(
            self.regimen.of(block)._replace(frozen=block.name in frozen) for block in network.blocks
        )
        norms = tuple(norm for norm in self.method.norms if f"coef_{norm.layer}" not in frozen)
        return replace(self.method, blocks=blocks, norms=norms)
