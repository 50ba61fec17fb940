"""What to train, with every choice made: a `TrainingJob` of `MemberTask`s, each with a `Plan`."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from skmlp._base.collective import Collective
from skmlp._base.public import public
from skmlp._base.typing import NDArray
from skmlp._engine.settings import BlockSettings, Data, Method
from skmlp._model.member import Member
from skmlp._network.base import Block, Network
from skmlp._network.initializers import Sample
from skmlp._training.token_settings import table_settings
from skmlp.optimizers import GroupRates, Optimizer
from skmlp.regularizers import InputScales, Penalty
from skmlp.schedules import Schedule


class Initializer(Protocol):
    """Draws a member's network and first weights."""

    @property
    def reads_data(self) -> bool:
        """Whether drawing multiplies matrices."""

    def draw(
        self, member: int, rng: np.random.Generator, sample: Sample, dtype: np.dtype
    ) -> tuple[Network, NDArray]:
        """The network, and its flat weights."""


@dataclass(frozen=True, eq=False)
class LayerSettings:
    """The learning rates and penalties of each layer, to be spread over a network's blocks."""

    alpha: float
    penalties: tuple[Penalty, ...]  # per layer
    decays: tuple[float, ...]  # per layer
    rates: GroupRates | None = None
    input_scales: InputScales | None = None
    token_dropout: float = 0.0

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
        rate = max(block.shape[0], 1) ** -0.5 if rates.fan_in else 1.0
        rate *= rates.output if block.layer == len(self.penalties) - 1 else 1.0
        return BlockSettings(rate, self.decays[block.layer], self.alpha, penalty.l1, penalty.l2)


_EQUAL_RATES = GroupRates(
    fan_in=False, intercepts=1.0, input_scales=1.0, slopes=1.0, embedding=1.0, frequencies=1.0
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Plan:
    """How to train one member. It holds no data."""

    initializer: Initializer
    method: Method  # without its blocks, which depend on each member's network
    layers: LayerSettings
    optimizer: Optimizer
    frozen: frozenset[str] = frozenset()  # the names of blocks that keep their first weights
    #: The class of `Solver`; by default the one that the optimizer needs.
    solver: type | None = None
    engine: str
    dtype: np.dtype

    batch_size: int  # rows per update; a larger value than there are rows means all of them
    shuffle: bool = True
    rate: float
    schedule: Schedule | None
    adaptive: bool = False  # divide the learning rate by 5 on a plateau, and go on
    strength_schedule: Schedule | None = None
    averaging: float = 0.0  # the share of the epochs whose weights are averaged

    max_iter: int
    max_fun: int = 0
    tol: float = 0.0
    patience: float  # in epochs
    overshoot: float = 0.0  # as a share of the epochs that led to the best score
    validation_interval: int = 1
    #: scikit-learn reports the squared error as a mean over the outputs, but descends its sum.
    reported_share: float

    n_init: int = 1
    refit: bool = False
    refit_share: float | None = None  # of the epochs, if it goes on from the validated weights
    calibration: bool = False  # only under a log link, the squared error or the quantile loss
    incremental: bool  # one epoch of partial_fit

    def method_for(self, network: Network, frozen: frozenset[str] = frozenset()) -> Method:
        """The engine's settings for one network, with some blocks frozen by name."""
        n_layers, frozen = len(self.layers.penalties), frozen | self.frozen
        blocks = tuple(
            self._settings(block)._replace(
                frozen=block.name in frozen, matrix=self.optimizer._matrix(block, n_layers)
            )
            for block in network.blocks
        )
        norms = tuple(norm for norm in self.method.norms if f"coef_{norm.layer}" not in frozen)
        return replace(self.method, blocks=blocks, norms=norms)

    def _settings(self, block: Block) -> BlockSettings:
        if not block.field:
            return self.layers.of(block)
        regression = self.method.loss.name not in ("logistic", "softmax")
        return table_settings(block, regression, self.rate, self.layers.token_dropout)

    def fresh_slots(self, network: Network) -> NDArray:
        """The optimizer's state before the first update."""
        first = np.array(self.method.rule.slots, dtype=self.dtype)
        return np.repeat(first[:, None], network.n_parameters, axis=1)


class TaskData(NamedTuple):
    """One member's rows, as indices into the engine's data."""

    data: Data
    rows: NDArray  # all those of ``data`` that carry weight
    training_rows: NDArray
    validation_rows: NDArray | None = None  # of ``validation_data`` if there is any
    validation_data: Data | None = None
    refit_data: Data | None = None  # if it is more than ``rows``


class Validator(Protocol):
    """What only the estimator can do, since it needs labels or raw tables."""

    @property
    def scores_by_loss(self) -> bool:
        """Whether the validation score is just minus the loss, and `score` is not needed."""

    def score(self, outputs: Any, snapshot: Any, data: Data, rows: NDArray) -> float:
        """The validation score. ``outputs()`` gives the raw outputs, ``snapshot()`` a `Member`."""

    def export(self, member: Member, *, preprocessed: bool = False) -> Any:
        """A fitted estimator made of this member, for raw tables or for the engine's rows."""

    def decode(self, y: NDArray) -> NDArray:
        """The engine's targets as the user's labels, or in the user's units."""


@dataclass(frozen=True, eq=False, kw_only=True)
class MemberTask:
    """One member to train. It pickles, to travel to joblib's workers."""

    plan: Plan
    scorer: Validator
    #: Called on the thread or worker that trains, so it may build a matrix.
    load: Callable[..., TaskData]
    index: int  # the member's number, in random keys and in the history
    slot: int  # its place among all the members of the fit, which names it in the store
    candidate: int = 0
    start: Member | None = None  # the member to continue
    validated: Member | None = None  # the member, if only its refit is left to do
    wants_held_out: bool = False  # whether to fill `Member.held_out`
    pools_errors: bool = False  # whether quantiles are left to be matched on those of all members


class RunSpec(NamedTuple):
    """Which of a task's runs is meant."""

    task: MemberTask
    attempt: int = 0
    #: If given, the run takes all rows for this many epochs, and does not validate.
    refit_epochs: int | None = None
    resumes: Member | None = None  # the validated weights, if a refit goes on from them

    @property
    def is_refit(self) -> bool:
        """Whether this is the second training of the best attempt."""
        return self.refit_epochs is not None

    @property
    def key(self) -> str:
        """Its name in the store."""
        return f"m{self.task.slot}-" + ("refit" if self.is_refit else f"a{self.attempt}")


@public("skmlp.callbacks")
@dataclass(eq=False)
class FitState:
    """What a callback is told about a whole call of ``fit`` or ``partial_fit``.

    Attributes
    ----------
    params : dict
        The estimator's resolved parameters.
    n_members, n_attempts : int
        How many networks will be trained, and how many times each, at most. The first falls as
        candidates are dropped.
    incremental : bool
        Whether this is ``partial_fit``.
    estimator : estimator or None
        The fitted estimator, in `Callback.on_fit_end`.
    """

    params: Mapping[str, Any] = field(repr=False)
    n_members: int
    n_attempts: int
    incremental: bool
    estimator: Any = None


class Store(Protocol):
    """Keeps the states of one fit's runs. A ``key`` names a member's attempt or its refit."""

    def load(self, key: str) -> dict[str, Any] | None:
        """The latest readable state of a run."""

    def save(self, key: str, state: dict[str, Any]) -> bool:
        """Keep a state, and say whether that worked. Its arrays are only borrowed."""


class Control:
    """What the threads of a fit share. A worker process gets a fresh one."""

    def __init__(self) -> None:
        #: Callbacks are called one at a time, so that they need not be thread-safe.
        self.lock = threading.RLock()
        #: Why every run should stop now, if it should.
        self.halt_reason: str | None = None
        #: The error that is ending the fit.
        self.error: BaseException | None = None
        #: For each candidate that has lost a member to divergence, the account of it.
        self.diverged: dict[int, str] = {}
        #: How many members are being trained, and so share the threads.
        self.n_active = 1
        #: One for each run that joblib has begun in this process, set when it has ended.
        self.joblib_runs: list[threading.Event] = []

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()


@dataclass(eq=False, kw_only=True)
class TrainingJob:
    """Members to train together. A fit may have several, which share all but their tasks.

    Only rank 0 has callbacks and a store. All ranks must make the job at the same moment.
    """

    tasks: Sequence[MemberTask]
    seed: int
    fit: FitState
    callbacks: Sequence[Any] = ()  # each a `Callback`
    store: Store | None = None
    deadline: float | None = None  # by `now`
    n_threads: int = 1
    n_jobs: int | None = None
    collective: Collective = field(default_factory=Collective)
    forgiving: bool = False  # whether a member that diverges is left out, in place of an error
    #: Work for later jobs, which one of several threads does in order. It may be left undone.
    chores: Sequence[Callable[[], object]] = ()
    control: Control = field(default_factory=Control)

    def __post_init__(self) -> None:
        #: By event, the callbacks that want it. Every rank has the keys that rank 0 has.
        self.listeners: dict[str, list[Any]] = {}
        for callback in self.callbacks:
            for event in callback._events():
                self.listeners.setdefault(event, []).append(callback)
        own = [*self.listeners], self.store is not None
        events, self.has_store = self.collective.broadcast("who listens", own)
        self.listeners = {event: self.listeners.get(event, []) for event in events}

    def emit(self, event: str, *arguments: Any) -> None:
        """Tell the callbacks of an event of the whole fit or of a member."""
        for callback in self.listeners.get(event, ()):
            with self.control.lock:
                getattr(callback, event)(self.fit, *arguments)

    def now(self) -> float:
        """Seconds, on a clock that workers and ranks share."""
        return self.collective.broadcast("the time", time.time())
