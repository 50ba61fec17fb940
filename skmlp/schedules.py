"""Schedules, for the ``learning_rate`` and ``regularization_schedule`` parameters.

A schedule gives a factor for each update: on ``learning_rate_init``, or on dropout and decay.
It restarts with each attempt and each warm start. Factors are computed ahead for many updates at
once, so to change the learning rate in reaction to a score, use a callback.

Three schedules have only names, as in scikit-learn. ``"constant"`` is 1. ``"invscaling"`` is
(rows seen + 1) ** −power_t, and changes between epochs. ``"adaptive"`` divides the learning rate by
5 whenever patience runs out, and stops once it is below 1e-6.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import expit

from skmlp._base.checks import check_choice, check_integer, check_real, invalid, is_sequence
from skmlp._base.option import Option
from skmlp._base.typing import NDArray

__all__ = [
    "Clock",
    "Cosine",
    "Exponential",
    "Inverse",
    "MultiStep",
    "Polynomial",
    "Schedule",
    "Sigmoid",
    "Step",
    "Throttle",
]


class Clock(NamedTuple):
    """Where a run stands just before an update.

    Attributes
    ----------
    update : int
        Updates made so far.
    epoch : int
        Epochs completed so far.
    samples : int
        Rows seen in those epochs.
    progress : float
        The share of the run that is over, from 0 to 1: ``update / n_updates``, or the share of
        the run's time under ``max_time`` if that is larger.
    n_updates, n_epochs : int
        The planned length of the run.
    """

    update: Any
    epoch: int
    samples: int
    progress: Any
    n_updates: int
    n_epochs: int


class Schedule(Option):
    """Base class of the schedules. To write your own, subclass it and define `factor`.

    As in any scikit-learn object, ``__init__`` must only store its arguments.

    Attributes
    ----------
    needs_horizon : bool, default=False
        Set it if `factor` reads ``progress``, ``n_updates`` or ``n_epochs``. ``partial_fit`` has
        no planned end, so there such a schedule stays at 1. Reaching ``max_iter`` is then part
        of the plan, and gives no ``ConvergenceWarning``.

    Examples
    --------
    >>> from skmlp.schedules import Schedule
    >>> class Restarts(Schedule):
    ...     def factor(self, clock):
    ...         return 1 - clock.epoch % 10 / 10
    """

    needs_horizon: ClassVar[bool] = False

    def factor(self, clock: Clock) -> Any:
        """Return the factor for the next update.

        Parameters
        ----------
        clock : Clock

        Returns
        -------
        factor : float
            Finite and not negative.
        """
        raise NotImplementedError

    def _check(self, name: str) -> None:
        if type(self).factor is Schedule.factor:
            raise invalid(name, self, "a Schedule that defines factor()")

    def _factors(self, clock: Clock) -> NDArray:
        """The factors for a clock whose ``update`` and ``progress`` are arrays."""
        if type(self).factor.__module__ == __name__:  # The formulas below take whole arrays.
            return np.full(len(clock.update), self.factor(clock), dtype=np.float64)
        moments = zip(clock.update.tolist(), clock.progress.tolist(), strict=True)
        factors = [self.factor(clock._replace(update=u, progress=p)) for u, p in moments]
        name = f"{type(self).__name__}.factor()"
        return np.array([check_real(name, factor) for factor in factors])


@dataclass(eq=False, repr=False)
class Cosine(Schedule):
    """A linear rise to 1, then half a cosine down to ``floor`` at the end of the run.

    The cosine is from Loshchilov and Hutter (2017).

    Parameters
    ----------
    warmup : float in [0, 1), default=0.05
        The share of the run spent rising.
    floor : float in [0, 1], default=0.0
        The final factor.
    hold : float in [0, 1), default=0.0
        The share of the run before which the factor does not fall.
    """

    warmup: float = 0.05
    floor: float = 0.0
    hold: float = 0.0

    needs_horizon = True

    def _check(self, name: str) -> None:
        check_real(f"{name}__warmup", self.warmup, 0, 1)
        check_real(f"{name}__floor", self.floor, 0, 1, "[]")
        check_real(f"{name}__hold", self.hold, 0, 1)

    def factor(self, clock: Clock) -> Any:
        start = max(self.warmup, self.hold)
        fallen = np.maximum(clock.progress - start, 0) / (1 - start)
        factor = self.floor + (1 - self.floor) * (1 + np.cos(np.pi * fallen)) / 2
        if not self.warmup:
            return factor
        # The rise counts the coming update, so that the first one is not wasted on a rate of 0.
        return factor * np.minimum((clock.progress + 1 / clock.n_updates) / self.warmup, 1)


@dataclass(eq=False, repr=False)
class Throttle(Schedule):
    """EasyML's throttle valve: one factor per epoch, falling from 1 to ``floor``.

    In epoch e of E it is 1 − (1 − floor)·(1 + s)x/(1 + sx), with x = (e − 1)/(ρE − 1), and
    ``floor`` once x passes 1. If ρE ≤ 1 there is no gradual fall: 1 in the first epoch, then
    ``floor``.

    Parameters
    ----------
    floor : float in (0, 1], default=0.1
    slope : float, default=0.0
        s. Zero is a straight line; a larger one falls sooner.
    last_epoch_ratio : float in (0, 1], default=1.0
        ρ, the share of the epochs after which the floor is reached.
    """

    floor: float = 0.1
    slope: float = 0.0
    last_epoch_ratio: float = 1.0

    needs_horizon = True

    def _check(self, name: str) -> None:
        check_real(f"{name}__floor", self.floor, 0, 1, "(]")
        check_real(f"{name}__slope", self.slope)
        check_real(f"{name}__last_epoch_ratio", self.last_epoch_ratio, 0, 1, "(]")

    def factor(self, clock: Clock) -> Any:
        # Progress runs ahead of the epoch count only under a time limit.
        epoch = np.maximum(clock.epoch, np.floor(clock.progress * clock.n_epochs))
        ramp = self.last_epoch_ratio * clock.n_epochs - 1
        x = np.minimum(epoch / ramp if ramp > 0 else epoch, 1)
        return 1 - (1 - self.floor) * (1 + self.slope) * x / (1 + self.slope * x)


@dataclass(eq=False, repr=False)
class Polynomial(Schedule):
    """Caffe's ``poly``: (1 − progress) ** power.

    Parameters
    ----------
    power : float, default=1.0
    """

    power: float = 1.0

    needs_horizon = True

    def _check(self, name: str) -> None:
        check_real(f"{name}__power", self.power)

    def factor(self, clock: Clock) -> Any:
        return (1 - clock.progress) ** self.power


class _Counting(Schedule):
    """A function of i, the number of updates or of epochs completed."""

    unit: str

    def _check(self, name: str) -> None:
        check_choice(f"{name}__unit", self.unit, ("update", "epoch"))

    def _count(self, clock: Clock) -> Any:
        return np.asarray(clock.update if self.unit == "update" else clock.epoch, dtype=np.float64)


@dataclass(eq=False, repr=False)
class Step(_Counting):
    """Caffe's ``step``: gamma ** ⌊i / step_size⌋.

    Parameters
    ----------
    step_size : int, default=1000
    gamma : float, default=0.1
    unit : {"update", "epoch"}, default="update"
        What i counts.
    """

    step_size: int = 1000
    gamma: float = 0.1
    unit: str = "update"

    def _check(self, name: str) -> None:
        super()._check(name)
        check_integer(f"{name}__step_size", self.step_size)
        check_real(f"{name}__gamma", self.gamma, ends="()")

    def factor(self, clock: Clock) -> Any:
        return self.gamma ** (self._count(clock) // self.step_size)


@dataclass(eq=False, repr=False)
class MultiStep(_Counting):
    """Caffe's ``multistep``: gamma to the power of the number of milestones at or below i.

    Parameters
    ----------
    milestones : sequence of int, default=()
        In any order. One that is listed twice counts twice.
    gamma : float, default=0.1
    unit : {"update", "epoch"}, default="update"
        What i counts.
    """

    milestones: Sequence[int] = ()
    gamma: float = 0.1
    unit: str = "update"

    def _check(self, name: str) -> None:
        super()._check(name)
        if not is_sequence(self.milestones):
            raise invalid(f"{name}__milestones", self.milestones, "a list of integers")
        for milestone in self.milestones:
            check_integer(f"{name}__milestones", milestone, 0)
        check_real(f"{name}__gamma", self.gamma, ends="()")

    def factor(self, clock: Clock) -> Any:
        passed = np.searchsorted(np.sort(self.milestones), self._count(clock), side="right")
        return float(self.gamma) ** passed


@dataclass(eq=False, repr=False)
class Exponential(_Counting):
    """Caffe's ``exp``: gamma ** i.

    Parameters
    ----------
    gamma : float in (0, 1], default=0.999
    unit : {"update", "epoch"}, default="update"
        What i counts.
    """

    gamma: float = 0.999
    unit: str = "update"

    def _check(self, name: str) -> None:
        super()._check(name)
        check_real(f"{name}__gamma", self.gamma, 0, 1, "(]")

    def factor(self, clock: Clock) -> Any:
        return self.gamma ** self._count(clock)


@dataclass(eq=False, repr=False)
class Inverse(_Counting):
    """Caffe's ``inv``: (1 + gamma·i) ** −power.

    Parameters
    ----------
    gamma : float, default=0.001
    power : float, default=0.75
    unit : {"update", "epoch"}, default="update"
        What i counts.
    """

    gamma: float = 0.001
    power: float = 0.75
    unit: str = "update"

    def _check(self, name: str) -> None:
        super()._check(name)
        check_real(f"{name}__gamma", self.gamma)
        check_real(f"{name}__power", self.power)

    def factor(self, clock: Clock) -> Any:
        return (1 + self.gamma * self._count(clock)) ** -self.power


@dataclass(eq=False, repr=False)
class Sigmoid(_Counting):
    """Caffe's ``sigmoid``: 1 / (1 + exp(−gamma·(i − midpoint))).

    Parameters
    ----------
    midpoint : float, default=1000
        Where the factor is ½.
    gamma : float, default=-0.01
        The factor falls if this is negative, and rises if it is positive.
    unit : {"update", "epoch"}, default="update"
        What i counts.
    """

    midpoint: float = 1000
    gamma: float = -0.01
    unit: str = "update"

    def _check(self, name: str) -> None:
        super()._check(name)
        check_real(f"{name}__midpoint", self.midpoint)
        check_real(f"{name}__gamma", self.gamma, -math.inf, ends="()")

    def factor(self, clock: Clock) -> Any:
        return expit(self.gamma * (self._count(clock) - self.midpoint))


@dataclass(eq=False, repr=False)
class _InverseScaling(Schedule):
    """scikit-learn's ``"invscaling"``, which counts rows and changes between epochs."""

    power: float

    def factor(self, clock: Clock) -> Any:
        return (clock.samples + 1.0) ** -self.power
