"""Regularisers: dropout, penalties, norm limits, and learned input scales."""

import math
from dataclasses import dataclass

from skmlp._base.checks import check_choice, check_flag, check_real
from skmlp._base.option import Option

__all__ = ["Dropout", "InputScales", "NormConstraint", "Penalty"]


@dataclass(eq=False, repr=False)
class Dropout(Option):
    """Noise on a layer's values during training, for ``dropout`` and ``input_dropout``.

    A mask is a hash of the seed, the update, the layer, the unit and the row's place in the batch,
    so every engine and thread count draws the same one.

    Parameters
    ----------
    rate : float in [0, 1), default=0.1
        p.
    kind : {"bernoulli", "gaussian", "alpha"}, default="bernoulli"
        ``"bernoulli"`` zeroes a value with probability p and divides the others by 1 − p.
        ``"gaussian"`` multiplies by normal noise of mean 1 and variance p/(1 − p). Both are from
        Srivastava et al. (2014).
        ``"alpha"`` sets a value to SELU's lower limit with probability p, then restores mean 0
        and variance 1 (Klambauer et al. 2017). It is meant for ``activation="selu"``, but is never
        chosen for you, and cannot act on sparse input.
    """

    rate: float = 0.1
    kind: str = "bernoulli"

    def _check(self, name: str) -> None:
        check_real(f"{name}__rate", self.rate, 0, 1)
        check_choice(f"{name}__kind", self.kind, ("bernoulli", "gaussian", "alpha"))


@dataclass(eq=False, repr=False, kw_only=True)
class Penalty(Option):
    """Adds l1·‖w‖₁ + ½·l2·‖w‖² to the mean loss, for ``penalty``.

    Unlike ``alpha``, it is not divided by the size of the batch.

    Parameters
    ----------
    l1, l2 : float, default=0.0
    l1_bias, l2_bias : bool, default=False
        Whether that term covers the intercepts too.
    """

    l1: float = 0.0
    l2: float = 0.0
    l1_bias: bool = False
    l2_bias: bool = False

    def _check(self, name: str) -> None:
        check_real(f"{name}__l1", self.l1)
        check_real(f"{name}__l2", self.l2)
        check_flag(f"{name}__l1_bias", self.l1_bias)
        check_flag(f"{name}__l2_bias", self.l2_bias)


@dataclass(eq=False, repr=False, kw_only=True)
class NormConstraint(Option):
    """Limits on the Euclidean norm of each unit's incoming weights, for ``norm_constraint``.

    After every update the weights are scaled into the limits. A zero vector is left alone.

    Parameters
    ----------
    min_norm : float, default=0.0
    max_norm : float or None, default=None
    include_bias : bool, default=False
        Whether the unit's intercept counts as one of its weights.
    """

    min_norm: float = 0.0
    max_norm: float | None = None
    include_bias: bool = False

    def _check(self, name: str) -> None:
        lowest = check_real(f"{name}__min_norm", self.min_norm)
        if self.max_norm is not None:
            check_real(
                f"{name}__max_norm", self.max_norm, lowest, math.inf, "[]" if lowest else "(]"
            )
        check_flag(f"{name}__include_bias", self.include_bias)


@dataclass(eq=False, repr=False, kw_only=True)
class InputScales(Option):
    """A learned factor on each input of the first layer, for ``input_scales``.

    It lets a network mute an irrelevant column with one weight. It is RealMLP's scaling layer
    (Holzmüller et al. 2024), and does not apply to sparse input.

    Parameters
    ----------
    l1 : float, default=0.0
        Adds l1·‖scales‖₁ to the mean loss.
    decay : float, default=0.0
        Decoupled decay of the scales, as ``weight_decay`` is of the weights.
    """

    l1: float = 0.0
    decay: float = 0.0

    def _check(self, name: str) -> None:
        check_real(f"{name}__l1", self.l1)
        check_real(f"{name}__decay", self.decay)
