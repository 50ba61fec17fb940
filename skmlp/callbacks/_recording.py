"""Callbacks that measure more, and add it to ``history_``."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from sklearn.metrics import check_scoring

from skmlp._base.checks import check_choice, check_flag, check_integer, invalid, is_sequence
from skmlp._base.option import Option
from skmlp._base.public import public
from skmlp._training.callback import Callback, TrainingState
from skmlp._training.plan import FitState
from skmlp.callbacks._errors import error_summary
from skmlp.callbacks._stopping import warn_unless_validated


@public("skmlp.callbacks")
class ValidateAtStart(Callback, Option):
    """Validate before the first update, which adds a row for that moment to ``history_``.

    The first weights then compete for the best. So a warm start cannot end worse than it began.
    """

    def on_attempt_begin(self, state: TrainingState) -> None:
        warn_unless_validated(self, state)
        if not state.progress:  # A resumed attempt is past its start.
            state.request_validation()


class _EveryFewEpochs(Callback, Option):
    """Measures every ``every`` epochs, after the last one, and where `ValidateAtStart` does."""

    every: int

    def _measure(self, state: TrainingState) -> None:
        raise NotImplementedError

    def on_validation(self, state: TrainingState) -> None:
        if not state.progress:
            self._measure(state)

    def on_epoch_end(self, state: TrainingState) -> None:
        if state.epoch % self.every == 0 or state.stop_reason:
            self._measure(state)


@public("skmlp.callbacks")
@dataclass(eq=False, repr=False)
class ValidationSet(_EveryFewEpochs):
    """Score further rows, in the column ``<name>_score`` of ``history_``. They steer nothing.

    The callback clones and pickles with its rows, but a fitted model is saved without them.

    Parameters
    ----------
    name : str
    X, y : as in ``fit``
        X goes through the estimator's own preprocessor, but not through a Pipeline's other steps.
    sample_weight : array-like of shape (n_samples,), default=None
    scoring : str, scorer or None, default=None
        A scikit-learn scorer or its name. None is the estimator's ``score``.
    every : int, default=1
        Epochs between two scores.
    """

    name: str
    X: Any
    y: Any
    sample_weight: Any = None
    _: KW_ONLY
    scoring: Any = None
    every: int = 1

    def _check(self, name: str) -> None:
        if not isinstance(self.name, str) or self.name in ("", "validation"):
            raise invalid(f"{name}.name", self.name, "a string other than 'validation'")
        check_integer(f"{name}.every", self.every)

    def on_fit_begin(self, fit: FitState) -> None:
        names = [c.name for c in fit.params.get("callbacks", ()) if isinstance(c, ValidationSet)]
        if names.count(self.name) > 1:
            raise ValueError(f"Two validation sets in callbacks are named {self.name!r}.")
        if self.X is None:
            message = (
                f"The validation set {self.name!r} has no rows, since a fitted model is saved "
                "without them. Set callbacks again to have it scored."
            )
            warnings.warn(message, UserWarning, stacklevel=2)

    def _measure(self, state: TrainingState) -> None:
        if self.X is None:
            return
        model = state.estimator()
        weights = {} if self.sample_weight is None else {"sample_weight": self.sample_weight}
        try:
            score = check_scoring(model, self.scoring)(model, self.X, self.y, **weights)
        except Exception as error:
            error.add_note(f"This was while scoring the validation set {self.name!r}.")
            raise
        state.log(f"{self.name}_score", float(score))

    def _for_saving(self) -> Callback:
        return replace(self, X=None, y=None, sample_weight=None)

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        rows = "no" if self.X is None else getattr(self.X, "shape", None) or (len(self.X),)
        words = [repr(self.name), f"<{rows if isinstance(rows, str) else rows[0]} rows>"]
        words += [f"scoring={self.scoring!r}"] * (self.scoring is not None)
        words += [f"every={self.every!r}"] * (self.every != 1)
        return f"{type(self).__name__}({', '.join(words)})"


@public("skmlp.callbacks")
@dataclass(eq=False, repr=False)
class RecordErrors(_EveryFewEpochs):
    """Add error statistics to ``history_``, in columns such as ``training_rmse``.

    They are those of `skmlp.metrics.ErrorStatistics.summary`, from a pass without dropout over the
    member's training and validation rows, in y's own units. Rows are weighted as in the loss, with
    a mean weight of 1.

    Parameters
    ----------
    statistics : list of str or None, default=None
        Such as ``["accuracy", "log_loss"]``. None records all.
    every : int, default=1
        Epochs between two passes.
    """

    statistics: Sequence[str] | None = None
    _: KW_ONLY
    every: int = 1

    def _check(self, name: str) -> None:
        if not (self.statistics is None or is_sequence(self.statistics)):
            raise invalid(f"{name}.statistics", self.statistics, "a list of names, or None")
        check_integer(f"{name}.every", self.every)

    def _measure(self, state: TrainingState) -> None:
        for part in ("training", "validation")[: 1 + state.validates]:
            summary = error_summary(state, part)
            for name in summary if self.statistics is None else self.statistics:
                state.log(f"{part}_{name}", summary[check_choice("statistics", name, summary)])


@public("skmlp.callbacks")
@dataclass(eq=False, repr=False)
class Smoothing(Callback, Option):
    """Add ``smoothed_loss`` and ``smoothed_score`` to ``history_``: means of the latest values.

    Until the window is full, the mean is over the values that there are.

    Parameters
    ----------
    window : int, default=10
        How many losses, and how many validation scores.
    per : {"epoch", "update"}, default="epoch"
        Whose losses. ``"update"`` makes training return to Python at every update.
    select : bool, default=False
        Judge the run by the smoothed score, as MyCaffe does. It then is the validation score that
        chooses the best weights and feeds the patience; the measured one goes to ``raw_score``.
    """

    window: int = 10
    _: KW_ONLY
    per: str = "epoch"
    select: bool = False

    def _check(self, name: str) -> None:
        check_integer(f"{name}.window", self.window)
        check_choice(f"{name}.per", self.per, ("epoch", "update"))
        check_flag(f"{name}.select", self.select)

    def _events(self) -> set[str]:
        return super()._events() - (set() if self.per == "update" else {"on_update"})

    def _values(self, state: TrainingState, what: str) -> list[float]:
        return state.memory.setdefault(f"Smoothing({self.window}, {self.per}).{what}", [])

    def _add(self, state: TrainingState, what: str, value: float) -> float:
        values = self._values(state, what)
        values.append(value)
        del values[: -self.window]
        return _mean(values)

    def on_update(self, state: TrainingState) -> None:
        self._add(state, "loss", state.batch_loss)

    def on_validation(self, state: TrainingState) -> None:
        score = state.validation_score
        smoothed = self._add(state, "score", score)
        if self.select:
            state.validation_score = smoothed
        if not state._run.progress.offset:  # In mid-epoch there is no row for it.
            state.log("smoothed_score", smoothed)
            if self.select:
                state.log("raw_score", score)

    def on_epoch_end(self, state: TrainingState) -> None:
        if self.per == "epoch":
            self._add(state, "loss", state.loss)
        state.log("smoothed_loss", _mean(self._values(state, "loss")))


def _mean(values: list[float]) -> float:
    # Summed afresh each time, so that a NaN is forgotten when it leaves the window.
    return sum(values) / len(values) if values else math.nan
