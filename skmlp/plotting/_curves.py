"""Columns of a model's history against the epoch."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from skmlp._base.public import public
from skmlp._base.typing import NDArray
from skmlp.plotting._common import Axes, fitted_model, import_pyplot, panels

_BEST = {"marker": "*", "markersize": 13, "markeredgecolor": "black", "linestyle": "", "zorder": 3}
_FAINT = 0.3
#: A positive loss that falls by more than this factor is drawn on a logarithmic axis.
_LOG_RANGE = 30
#: The default cycle has ten colours, and a longer legend would name each of them twice.
_MOST_NAMED = 10
#: The parameters that set the units of a loss.
_OF_LOSS = "loss", "target_transformer", "class_weight"


class _Curve(NamedTuple):
    """The rows of one attempt of one member, or of its refit, and how to draw them."""

    columns: dict[str, NDArray]
    name: str
    color: str
    refit: bool
    discarded: bool

    def draw(self, ax: Axes, column: str, linestyle: str, line_kw: Mapping[str, Any]) -> list[Any]:
        """Join the epochs at which the column has a value."""
        known = np.isfinite(self.columns[column])
        if not known.any():
            return []
        lines = ax.plot(
            self.columns["epoch"][known],
            self.columns[column][known],
            color=self.color,
            linestyle=":" if self.refit else linestyle,
            alpha=_FAINT if self.discarded else 1.0,
            marker="o" if known.sum() == 1 else "",
        )
        lines[0].set(**line_kw)
        return lines

    def mark_best(self, ax: Axes, column: str) -> list[Any]:
        """Put a star on the column at the best epoch, if this run has it."""
        best = self.columns["best"] & np.isfinite(self.columns[column])
        x, y = self.columns["epoch"][best], self.columns[column][best]
        return ax.plot(x, y, color=self.color, **_BEST) if best.any() else []


def _runs(history: Mapping[str, ArrayLike], members: int | Sequence[int] | None) -> list[_Curve]:
    """Split a history. Colours tell apart its candidates, or else members, or else attempts."""
    columns = {name: np.asarray(values) for name, values in history.items()}
    if not len(columns["epoch"]):
        raise ValueError("The history is empty: the model has not trained for an epoch.")
    known = np.unique(columns["member"]).tolist()
    chosen = known if members is None else np.atleast_1d(members).tolist()
    if not chosen or not set(chosen) <= set(known):
        raise ValueError(f"members must be among {known}, not {members!r}.")
    keys = np.column_stack([columns["member"], columns["refit"], columns["attempt"]])
    level = "member" if len(chosen) > 1 else "attempt"
    if "candidate" in columns and np.ptp(columns["candidate"][np.isin(columns["member"], chosen)]):
        level = "candidate"
    runs = []
    for key in np.unique(keys[np.isin(columns["member"], chosen)], axis=0):
        member, refit, attempt = key
        own = (keys == key).all(axis=1)
        rows = {name: values[own] for name, values in columns.items()}
        kept = columns["attempt"][columns["best"] & (columns["member"] == member)]
        discarded = len(kept) > 0 and attempt not in kept and not refit
        index = rows[level][0]
        color = np.unique(columns[level]).searchsorted(index) if level == "candidate" else index
        runs.append(_Curve(rows, f"{level} {index}", f"C{color}", bool(refit), discarded))
    return runs


def _on_one_scale(model: Any, scoring: str) -> dict[str, NDArray]:
    """The history, with each candidate's loss in the units of the first candidate's."""
    history = {name: np.array(values) for name, values in model.history_.items()}
    table = getattr(model, "candidates_", {"params": [{}]})
    units = [[changes.get(name) for name in _OF_LOSS] for changes in table["params"]]
    others = [number for number, own in enumerate(units) if repr(own) != repr(units[0])]
    if not others:
        return history
    is_other = np.isin(history["candidate"], others)
    for number in np.unique(history["candidate"][is_other]):
        rows, best = history["candidate"] == number, history["best"]
        if scoring == "loss":
            wanted, column = table["validation_score"][number : number + 1], "validation_score"
        else:  # The scores are comparable as they are, and only the training losses are not.
            wanted, column = history["loss"][best & ~is_other], "loss"
        own = history[column][best & rows]
        if len(own) and len(wanted) and 0 < (factor := wanted.mean() / own.mean()) < np.inf:
            for name in {"loss", column}:
                history[name][rows] *= factor
    return history


def _has(runs: list[_Curve], column: str) -> bool:
    return any(np.isfinite(run.columns[column]).any() for run in runs)


def _label_axes(ax: Axes, name: str) -> None:
    ax.set_xlabel("Epoch")
    ax.set_ylabel(name, parse_math=False)
    ax.xaxis.set_major_locator(
        import_pyplot().MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10])
    )
    ax.grid(alpha=0.25)


def _add_legend(ax: Axes, runs: list[_Curve], styles: dict[str, dict[str, Any]]) -> None:
    """Explain each style and each colour once, however many lines share it."""
    if any(run.refit for run in runs):
        styles = styles | {"refit on all rows": {"linestyle": ":"}}
    if any(run.discarded for run in runs):
        styles = styles | {"attempt not kept": {"alpha": _FAINT}}
    colors = {run.name: {"color": run.color, "linewidth": 5} for run in runs}
    ink = "0.3" if len(colors) > 1 else runs[0].color
    entries = styles | (colors if 1 < len(colors) <= _MOST_NAMED else {})
    line = import_pyplot().Line2D
    handles = [line([], [], label=name, **{"color": ink} | kw) for name, kw in entries.items()]
    if handles:
        ax.legend(handles=handles, fontsize="small", ncols=1 + (len(handles) > 6))


@public("skmlp.plotting")
class TrainingCurveDisplay:
    """Training loss and validation by epoch, with a star on the best epoch of each member.

    A validation loss shares the axes of the training loss. Any other score gets its own.
    Training is dashed, and can lie above validation because it includes dropout and penalties. A
    faint line is an attempt that was not kept, and a dotted one a refit.
    Use `from_estimator` to make one.

    Parameters
    ----------
    history : dict of str to array-like
        A fitted model's ``history_``.
    score_name : str, default="loss"
        What ``history["validation_score"]`` measures. ``"loss"`` means minus the loss.

    Attributes
    ----------
    figure_ : matplotlib Figure
    axes_ : ndarray of matplotlib Axes
        From the top: the loss, the validation score if it is no loss, then the further columns.
    ax_ : matplotlib Axes
        The first of them.
    lines_ : dict of str to list of matplotlib Line2D
        By column, a line for each member, attempt and refit that has values in it.
    best_markers_ : list of matplotlib Line2D
    """

    def __init__(self, history: Mapping[str, ArrayLike], *, score_name: str = "loss") -> None:
        self.history = history
        self.score_name = score_name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        members: int | Sequence[int] | None = None,
        columns: str | Sequence[str] = (),
        ax: Axes = None,
        line_kw: Mapping[str, Any] | None = None,
    ) -> Self:
        """Draw the history of a fitted model.

        The curves of a candidate with another loss than the first's are multiplied by one factor.
        Its stars then lie, on average, at its out-of-fold loss in the first's terms, which is in
        ``candidates_``. Under another ``scoring``, they lie at the others' training loss.

        Parameters
        ----------
        estimator : estimator
            A fitted skmlp model, or a pipeline or search that ends in one.
        members, columns, ax, line_kw
            As in `plot`.

        Returns
        -------
        TrainingCurveDisplay
        """
        model = fitted_model(estimator, "history_")
        scoring = model.resolved_params_.get("scoring", "loss")
        if scoring is None:
            scoring = "accuracy" if is_classifier(model) else "R²"
        name = scoring if isinstance(scoring, str) else "score"
        history = _on_one_scale(model, name)
        if isinstance(model.resolved_params_.get("refit"), float):  # It goes on from the star.
            for member, epoch in zip(
                *(history[k][history["best"]] for k in ("member", "epoch")), strict=True
            ):
                history["epoch"][(history["member"] == member) & history["refit"]] += epoch
        display = cls(history, score_name=name)
        return display.plot(ax, members=members, columns=columns, line_kw=line_kw)

    def plot(
        self,
        ax: Axes = None,
        *,
        members: int | Sequence[int] | None = None,
        columns: str | Sequence[str] = (),
        line_kw: Mapping[str, Any] | None = None,
    ) -> Self:
        """Draw the curves.

        Parameters
        ----------
        ax : matplotlib Axes or array-like of Axes, default=None
            One for each panel, or a single one to divide among them. None makes a new figure.
        members : int or sequence of int, default=None
            The members to draw. None draws all.
        columns : str or sequence of str, default=()
            Further columns of the history, such as those that callbacks add. Each gets a panel.
        line_kw : dict, default=None
            Properties to set on every curve.

        Returns
        -------
        TrainingCurveDisplay
        """
        further = [columns] if isinstance(columns, str) else list(columns)
        if unknown := [name for name in further if name not in self.history]:
            raise ValueError(f"columns must be among {list(self.history)}, not {unknown}.")
        runs, line_kw = _runs(self.history, members), line_kw or {}
        validated = _has(runs, "validation_score")
        shared = validated and self.score_name == "loss"
        labels = {"loss": "Loss" if shared else "Training loss"}
        if validated and not shared:
            labels["validation_score"] = f"Validation {self.score_name}"
        labels |= {name: name for name in further if name not in labels}

        size = (7.0, 4.5 if len(labels) == 1 else 3.0)
        self.axes_ = panels(ax, (len(labels), 1), size)[:, 0]
        self.ax_, self.figure_ = self.axes_[0], self.axes_[0].figure
        axes = dict(zip(labels, self.axes_, strict=True))
        for name, panel in axes.items():
            _label_axes(panel, labels[name])
        if shared:
            axes["validation_score"] = self.ax_
            for run in runs:
                run.columns["validation_score"] *= -1

        self.lines_: dict[str, list[Any]] = {name: [] for name in axes}
        self.best_markers_: list[Any] = []
        training_style = "--" if shared else "-"
        for run in runs:
            for name, panel in axes.items():
                linestyle = training_style if name == "loss" else "-"
                self.lines_[name] += run.draw(panel, name, linestyle, line_kw)
            score_panel = axes.get("validation_score", self.ax_)
            stars = run.mark_best(score_panel, "validation_score")
            self.best_markers_ += stars or run.mark_best(self.ax_, "loss")

        limits = [panel.get_xlim() for panel in self.axes_ if panel.has_data()]
        if len(limits) > 1:
            import_pyplot().setp(self.axes_, xlim=(np.min(limits), np.max(limits)))
        lowest, highest = self.ax_.dataLim.intervaly
        if 0 < _LOG_RANGE * lowest < highest:
            self.ax_.set_yscale("log")
        styles: dict[str, dict[str, Any]] = {"training": {"linestyle": training_style}}
        styles = styles | {"validation": {}} if shared else {}
        _add_legend(self.ax_, runs, styles | ({"best epoch": _BEST} if self.best_markers_ else {}))
        return self


@public("skmlp.plotting")
class LearningRateDisplay:
    """The learning rate by epoch, for each member and attempt.

    Use `from_estimator` to make one.

    Parameters
    ----------
    history : dict of str to array-like
        A fitted model's ``history_``.

    Attributes
    ----------
    figure_ : matplotlib Figure
    ax_ : matplotlib Axes
    lines_ : list of matplotlib Line2D
        A line for each member, attempt and refit.
    """

    def __init__(self, history: Mapping[str, ArrayLike]) -> None:
        self.history = history

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        members: int | Sequence[int] | None = None,
        ax: Axes = None,
        line_kw: Mapping[str, Any] | None = None,
    ) -> Self:
        """Draw the learning rates that a fitted model was trained with.

        Parameters
        ----------
        estimator : estimator
            A fitted skmlp model, or a pipeline or search that ends in one.
        members, ax, line_kw
            As in `plot`.

        Returns
        -------
        LearningRateDisplay
        """
        history = fitted_model(estimator, "history_").history_
        return cls(history).plot(ax, members=members, line_kw=line_kw)

    def plot(
        self,
        ax: Axes = None,
        *,
        members: int | Sequence[int] | None = None,
        line_kw: Mapping[str, Any] | None = None,
    ) -> Self:
        """Draw the learning rates.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            None makes a new figure.
        members : int or sequence of int, default=None
            The members to draw. None draws all.
        line_kw : dict, default=None
            Properties to set on every curve.

        Returns
        -------
        LearningRateDisplay
        """
        runs = _runs(self.history, members)
        if not _has(runs, "learning_rate"):
            raise ValueError("The history holds no learning rate. L-BFGS and LM do not have one.")
        self.ax_ = panels(ax, (1, 1), (7.0, 3.5)).item()
        self.figure_ = self.ax_.figure
        self.lines_ = [
            line for run in runs for line in run.draw(self.ax_, "learning_rate", "-", line_kw or {})
        ]
        self.ax_.update_datalim([(0, 0)], updatex=False)
        _label_axes(self.ax_, "Learning rate")
        _add_legend(self.ax_, runs, {})
        return self
