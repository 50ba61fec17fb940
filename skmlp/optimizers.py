"""Optimizers, for the ``solver`` parameter.

The learning rate η, ``momentum``, ``beta_1``, ``beta_2`` and ``epsilon`` are parameters of the
estimator; these objects hold the remaining settings. In the formulas g is the gradient, w the
weights, t the number of the update from 1, c₁ = 1 − β₁ᵗ and c₂ = 1 − β₂ᵗ. State starts at 0.

In the classic preset ``learning_rate_init="auto"`` is 0.001, unless a class names another value.
The tabular preset chooses its own learning rates.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from skmlp._base.checks import check_flag, check_integer, check_real, invalid
from skmlp._base.option import Option
from skmlp._base.typing import NDArray
from skmlp._engine.settings import RuleSettings
from skmlp._network.base import Block

__all__ = [
    "LBFGS",
    "SGD",
    "AdaBelief",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "GroupRates",
    "LevenbergMarquardt",
    "Muon",
    "Optimizer",
    "Padam",
    "RMSProp",
    "Rprop",
]


class Optimizer(Option):
    """Base class of the optimizers. To write your own, subclass it and define `step`.

    As in any scikit-learn object, ``__init__`` must only store its arguments. Gradients still come
    from the engine, but training returns to Python at each update.

    Attributes
    ----------
    n_slots : int, default=0
        How many state arrays `step` needs for each parameter array. They start at zero, and
        are saved with the model.
    default_rate : float, default=0.001
        What ``learning_rate_init="auto"`` stands for.

    Examples
    --------
    >>> import numpy as np
    >>> from skmlp.optimizers import Optimizer
    >>> class Signum(Optimizer):
    ...     n_slots = 1
    ...     def step(self, weights, gradient, slots, rate, t):
    ...         slots[0] = 0.9 * slots[0] + 0.1 * gradient
    ...         return -rate * np.sign(slots[0])
    """

    n_slots: ClassVar[int] = 0
    default_rate: ClassVar[float] = 1e-3

    _name: ClassVar[str] = "custom"
    #: The estimator's parameters that the rule reads.
    _reads: ClassVar[tuple[str, ...]] = ()
    _full_batch: ClassVar[bool] = False
    #: Whether it follows a learning rate. Solvers that choose their own steps do not.
    _first_order: ClassVar[bool] = True

    def step(
        self, weights: NDArray, gradient: NDArray, slots: NDArray, rate: float, t: int
    ) -> NDArray:
        """Return the change to add to one parameter array.

        Parameters
        ----------
        weights, gradient : ndarray
            The array and its gradient, with penalties and clipping applied. Do not write to them.
        slots : ndarray of shape (n_slots, *weights.shape)
            The optimizer's state for this array. Update it in place.
        rate : float
            The learning rate now in force.
        t : int
            The number of this update, from 1.

        Returns
        -------
        change : ndarray of the shape of ``weights``
        """
        raise NotImplementedError

    def _check(self, name: str) -> None:
        if self._name == "custom" and type(self).step is Optimizer.step:
            raise invalid(name, self, "an Optimizer that defines step()")

    def _checked_step(self, weights: NDArray, *others: Any) -> NDArray:
        change = np.asarray(self.step(weights, *others), dtype=weights.dtype)
        if change.shape != weights.shape:
            raise ValueError(
                f"{type(self).__name__}.step returned shape {change.shape} for weights of shape "
                f"{weights.shape}."
            )
        return change

    def _rule(self, params: Mapping[str, Any]) -> RuleSettings:
        """The engine's settings, given the estimator's resolved parameters."""
        # A solver that chooses its own steps never asks the engine for one.
        if type(self).step is not Optimizer.step or not self._first_order:
            return RuleSettings("custom", (0.0,) * self.n_slots, custom=self._checked_step)
        shared: dict[str, Any] = {
            name: float(params[name]) for name in self._reads if name in _ADAM_SETTINGS
        }
        shared["slots"] = (0.0,) * self.n_slots
        return RuleSettings(self._name, **shared | self._fields(params))

    def _fields(self, params: Mapping[str, Any]) -> dict[str, Any]:
        return {}

    def _matrix(self, block: Block, n_layers: int) -> tuple[int, ...] | None:
        """The block's shape, if the rule steps it as a whole matrix."""
        return None


_ADAM_SETTINGS = ("beta_1", "beta_2", "epsilon")


@dataclass(eq=False, repr=False)
class SGD(Optimizer):
    """Gradient descent with momentum μ: v ← μv − η(1 − τ)g, then w ← w + v.

    With ``nesterovs_momentum`` the step is μv − ηg. The learning rate is inside the velocity, as in
    scikit-learn and Caffe, so this equals torch's SGD only while η is constant.

    Parameters
    ----------
    dampening : float in [0, 1), default=0.0
        τ. The first gradient is not dampened. It needs momentum, and rules out Nesterov's.
    """

    dampening: float = 0.0

    n_slots = 1
    _name = "sgd"
    _reads = ("momentum", "nesterovs_momentum")

    def _check(self, name: str) -> None:
        check_real(f"{name}__dampening", self.dampening, 0, 1)

    def _fields(self, params: Mapping[str, Any]) -> dict[str, Any]:
        dampening = float(self.dampening) if params["momentum"] else 0.0
        nesterov = bool(params["nesterovs_momentum"]) and not dampening
        return {"beta_1": float(params["momentum"]), "dampening": dampening, "variant": nesterov}


@dataclass(eq=False, repr=False)
class Adam(Optimizer):
    """Adam: m ← β₁m + (1 − β₁)g, v ← β₂v + (1 − β₂)g², w ← w − η(√c₂/c₁)·m/(√v + ε).

    From Kingma and Ba (2015). ε is added before the bias correction, as in scikit-learn.

    Parameters
    ----------
    amsgrad : bool, default=False
        Divide by the largest v seen so far (Reddi et al. 2018).
    """

    amsgrad: bool = False

    _name = "adam"
    _reads = _ADAM_SETTINGS

    def _check(self, name: str) -> None:
        check_flag(f"{name}__amsgrad", self.amsgrad)

    def _fields(self, params: Mapping[str, Any]) -> dict[str, Any]:
        return {"slots": (0.0,) * (3 if self.amsgrad else 2), "variant": bool(self.amsgrad)}


@dataclass(eq=False, repr=False)
class AdamW(Adam):
    """Adam with decoupled decay: w ← (1 − ηλ)w − (η/c₁)·m/(√(v/c₂) + ε).

    From Loshchilov and Hutter (2019). ε is added after the bias correction, as in torch. λ is the
    estimator's ``weight_decay``, whose ``"auto"`` is not zero for this solver.

    Parameters
    ----------
    amsgrad : bool, default=False
        Divide by the largest v seen so far.
    """

    _name = "adamw"


@dataclass(eq=False, repr=False)
class Muon(Optimizer):
    """Orthogonal steps for the matrices between hidden layers, and AdamW for all else.

    With μ the ``momentum``: m ← μm + (1 − μ)g, and w ← (1 − ηλ)w − η·rms·√n·O(μm + (1 − μ)g).
    O brings a matrix's singular values near to 1, and n is its longer side. So the weak directions
    of the gradient are learned as fast as the strong ones. From Jordan et al. (2024).

    A Newton-Schulz step costs about 2n³ multiply-adds for an n × n matrix, whatever the batch, so
    this suits narrow layers and long batches. It needs two hidden layers to differ from AdamW.

    Parameters
    ----------
    rms : float, default=0.3
        About the root mean square of a matrix's step, over η. AdamW's is about as large, so the
        two can share a learning rate.
    n_steps : int from 1 to 20, default=3
        Newton-Schulz steps in O. Each reaches singular values 3.4 times smaller than the last.
    """

    rms: float = 0.3
    n_steps: int = 3

    n_slots = 2
    _name = "muon"
    _reads = (*_ADAM_SETTINGS, "momentum")

    def _check(self, name: str) -> None:
        check_real(f"{name}__rms", self.rms, ends="()")
        if check_integer(f"{name}__n_steps", self.n_steps) > 20:
            raise invalid(f"{name}__n_steps", self.n_steps, "an integer from 1 to 20")

    def _fields(self, params: Mapping[str, Any]) -> dict[str, Any]:
        momentum = float(params["momentum"])
        return {"momentum": momentum, "rms": float(self.rms), "n_steps": int(self.n_steps)}

    def _matrix(self, block: Block, n_layers: int) -> tuple[int, ...] | None:
        return block.shape if block.role == "coef" and 0 < block.layer < n_layers - 1 else None


class Adamax(Optimizer):
    """Adam on the largest gradient: u ← max(β₂u, \\|g\\|), w ← w − (η/c₁)·m/u.

    From Kingma and Ba (2015). Its classic learning rate is 0.002.
    """

    n_slots = 2
    default_rate = 2e-3
    _name = "adamax"
    _reads = ("beta_1", "beta_2")


class AdaBelief(Optimizer):
    """Adam on the gradient's variance: s ← β₂s + (1 − β₂)(g − m)² + ε takes the place of v.

    From Zhuang et al. (2020).
    """

    n_slots = 2
    _name = "adabelief"
    _reads = _ADAM_SETTINGS


@dataclass(eq=False, repr=False)
class Padam(Optimizer):
    """Partially adaptive Adam: w ← w − η(√c₂/c₁)·m/(√v̄ + ε)²ᵖ, with v̄ the largest v so far.

    From Chen et al. (2020). Its classic learning rate is 0.01.

    Parameters
    ----------
    power : float in [0, 0.5], default=0.125
        p. At 0 this is SGD with momentum, at 0.5 AMSGrad.
    """

    power: float = 0.125

    n_slots = 3
    default_rate = 1e-2
    _name = "padam"
    _reads = _ADAM_SETTINGS

    def _check(self, name: str) -> None:
        check_real(f"{name}__power", self.power, 0, 0.5, "[]")

    def _fields(self, params: Mapping[str, Any]) -> dict[str, Any]:
        return {"power": float(self.power), "variant": True}


@dataclass(eq=False, repr=False)
class Adagrad(Optimizer):
    """Adagrad: s ← s + g², w ← w − η·g/(√s + ε).

    From Duchi et al. (2011). Its classic learning rate is 0.01.

    A weight without a gradient stays as it is. So on sparse rows, with no penalty, decay or
    ``clip_norm``, the native engine visits only the columns that occur in the batch.

    Parameters
    ----------
    initial_square : float, default=0.0
        Where s starts. Until the gradients outweigh it, the steps are those of SGD, so that a rare
        column does not move as far as a common one.
    """

    initial_square: float = 0.0

    n_slots = 1
    default_rate = 1e-2
    _name = "adagrad"
    _reads = ("epsilon",)

    def _check(self, name: str) -> None:
        check_real(f"{name}__initial_square", self.initial_square)

    def _fields(self, params: Mapping[str, Any]) -> dict[str, Any]:
        return {"slots": (float(self.initial_square),)}


@dataclass(eq=False, repr=False)
class Adadelta(Optimizer):
    """Adadelta: s ← γs + (1 − γ)g², u = g·√((r + ε)/(s + ε)), r ← γr + (1 − γ)u², w ← w − ηu.

    From Zeiler (2012). Its classic learning rate is 1.

    Parameters
    ----------
    decay : float in [0, 1), default=0.95
        γ.
    initial_square : float, default=1e-4
        Where s and r start, as in EasyML. From 0, as in torch, the first steps are only about √ε
        long.
    """

    decay: float = 0.95
    initial_square: float = 1e-4

    default_rate = 1.0
    _name = "adadelta"
    _reads = ("epsilon",)

    def _check(self, name: str) -> None:
        check_real(f"{name}__decay", self.decay, 0, 1)
        check_real(f"{name}__initial_square", self.initial_square)

    def _fields(self, params: Mapping[str, Any]) -> dict[str, Any]:
        return {"slots": (float(self.initial_square),) * 2, "beta_2": float(self.decay)}


@dataclass(eq=False, repr=False)
class RMSProp(Optimizer):
    """RMSProp: s ← γs + (1 − γ)g², b ← μb + g/(√s + ε), w ← w − ηb, with μ the ``momentum``.

    From Tieleman and Hinton (2012).

    Parameters
    ----------
    decay : float in [0, 1), default=0.99
        γ.
    centered : bool, default=False
        Subtract the square of the gradient's running mean from s, down to 0 at most.
    """

    decay: float = 0.99
    centered: bool = False

    _name = "rmsprop"
    _reads = ("momentum", "epsilon")

    def _check(self, name: str) -> None:
        check_real(f"{name}__decay", self.decay, 0, 1)
        check_flag(f"{name}__centered", self.centered)

    def _fields(self, params: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "slots": (0.0,) * (3 if self.centered else 2),
            "beta_1": float(params["momentum"]),
            "beta_2": float(self.decay),
            "variant": bool(self.centered),
        }


@dataclass(eq=False, repr=False)
class Rprop(Optimizer):
    """iRprop+, on full batches: each weight moves against its gradient's sign by its own step.

    A step grows while the sign holds and shrinks when it flips. On a flip the last move is taken
    back if the cost, penalties included, rose. Steps start at ``learning_rate_init``, which is
    0.0025 by default. From Igel and Hüsken (2000).

    Parameters
    ----------
    growth : float above 1, default=1.2
    shrinkage : float in (0, 1), default=0.5
    min_step : float, default=1e-6
    max_step : float, default=0.0075
    """

    growth: float = 1.2
    shrinkage: float = 0.5
    min_step: float = 1e-6
    max_step: float = 0.0075

    default_rate = 0.0025
    _name = "rprop"
    _full_batch = True

    def _check(self, name: str) -> None:
        check_real(f"{name}__growth", self.growth, 1, ends="()")
        check_real(f"{name}__shrinkage", self.shrinkage, 0, 1, "()")
        check_real(f"{name}__min_step", self.min_step)
        check_real(f"{name}__max_step", self.max_step, self.min_step)

    def _fields(self, params: Mapping[str, Any]) -> dict[str, Any]:
        fields = {name: float(value) for name, value in self.get_params().items()}
        return {**fields, "slots": (float(params["learning_rate_init"]), 0.0, 0.0)}


@dataclass(eq=False, repr=False)
class LBFGS(Optimizer):
    """SciPy's limited-memory BFGS, on full batches. ``tol`` bounds the gradient's largest entry.

    Parameters
    ----------
    memory : int, default=10
        How many past steps shape the next one.
    loss_tol : float, default=2.220446049250313e-09
        Stop when an iteration lowers the cost by less than this times max(cost, 1).
    """

    memory: int = 10
    loss_tol: float = 2.220446049250313e-09

    _name = "lbfgs"
    _reads = ("max_fun",)
    _full_batch = True
    _first_order = False

    def _check(self, name: str) -> None:
        check_integer(f"{name}__memory", self.memory)
        check_real(f"{name}__loss_tol", self.loss_tol)


@dataclass(eq=False, repr=False)
class LevenbergMarquardt(Optimizer):
    """Damped Gauss-Newton steps on full batches: solve (H + λI)u = −g, then w ← w + u.

    It fits small networks to smooth functions with high precision. H has a row and a column for
    each weight, which limits it to a few thousand weights. There is no ``partial_fit``.

    Parameters
    ----------
    damping : float, default=0.1
        The first λ.
    max_damping : float, default=1e25
        Training stops, as ``"stalled"``, when no λ up to this lowers the cost. That is also how a
        fit ends that has reached the limit of rounding.

    Notes
    -----
    H = ⟨JᵀCJ⟩ + R, where ⟨·⟩ is the weighted mean over the rows, J the derivative of a row's raw
    outputs by the weights, C the second derivative of its loss by those outputs, and R that of
    ``alpha``'s and the L2 penalty. For Huber's loss C is min(1, δ/\\|error\\|), as in reweighted
    least squares, and a negative C counts as 0. The absolute error, quantiles and your own losses
    have no C, and are refused. H is built in float64 on the CPU, whatever ``dtype`` and ``engine``
    are, from blocks of 512 rows that are summed in order. A fit can stop between blocks, but not
    inside the factorisation.

    With e(w) the derivatives of the rows' losses by their outputs, an iteration does this:

    1. Factor H + λI by Cholesky's method, and solve for u.
    2. Correct the step up to eight times, while that lowers the cost noticeably:
       u ← u − (H + λI)⁻¹(g + ⟨Jᵀ(e(w + u) − e(w))⟩ + (R + λI)u). J and the factor stay those of w,
       so a correction costs about one gradient. It bends the step along narrow, curved valleys.
    3. If the cost has fallen, accept the step and divide λ by 2.5. Otherwise multiply λ by 2, then
       by 4, 8 and so on, and return to 1.

    Trial weights never enter the model. An L1 penalty adds l1/\\|w\\| to each weight's λ, which
    drives weights close to zero, but not exactly to it. ``max_iter``, ``tol`` and
    ``n_iter_no_change`` treat accepted steps as epochs. Checkpoints and ``warm_start`` keep λ.
    """

    damping: float = 0.1
    max_damping: float = 1e25

    _name = "lm"
    _full_batch = True
    _first_order = False

    def _check(self, name: str) -> None:
        check_real(f"{name}__damping", self.damping, ends="()")
        check_real(f"{name}__max_damping", self.max_damping, self.damping, math.inf)


@dataclass(eq=False, repr=False, kw_only=True)
class GroupRates(Option):
    """Factors on the learning rate for each kind of parameter, for ``group_rates``.

    The scheme and its defaults follow RealMLP (Holzmüller et al. 2024).

    Parameters
    ----------
    fan_in : bool, default=True
        Divide the learning rate of each weight matrix by the square root of its number of inputs,
        so that one value suits every width.
    output : float, default=1.0
        A further factor for the last weight matrix.
    intercepts : float, default=0.1
    input_scales : float, default=6.0
    slopes : float, default=0.1
    embedding : float, default=0.1
        For the output weights of the piecewise-linear and periodic embeddings.
    frequencies : float, default=0.1
        For the frequencies and phases of the periodic embeddings.
    """

    fan_in: bool = True
    output: float = 1.0
    intercepts: float = 0.1
    input_scales: float = 6.0
    slopes: float = 0.1
    embedding: float = 0.1
    frequencies: float = 0.1

    def _check(self, name: str) -> None:
        check_flag(f"{name}__fan_in", self.fan_in)
        for field in ("output", "intercepts", "input_scales", "slopes", "embedding", "frequencies"):
            check_real(f"{name}__{field}", getattr(self, field))


_BY_NAME: dict[str, type[Optimizer]] = {
    kind._name: kind
    for kind in (
        *(Adam, AdamW, Muon, Adamax, AdaBelief, Padam, Adagrad, Adadelta, RMSProp, SGD),
        *(Rprop, LBFGS, LevenbergMarquardt),
    )
}
