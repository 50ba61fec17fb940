"""Why one row got its prediction, and which columns matter to a model."""

from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse

from skmlp._base.checks import check_integer
from skmlp._base.public import public
from skmlp._base.typing import NDArray
from skmlp.plotting._common import Axes, fitted_model, panels

_LONGEST_LABEL = 24


@public("skmlp.plotting")
def plot_explanation(
    explanation: Any, row: int = 0, *, output: Any = None, max_features: int = 10, ax: Axes = None
) -> Axes:
    """Draw the way from the base value to one row's prediction, with the largest steps on top.

    Parameters
    ----------
    explanation : object
        The result of an estimator's ``explain``.
    row : int, default=0
        The position of the row in it.
    output : class label or int, default=None
        With several outputs, the class, or the position of the target or label. None takes the one
        with the greatest value, which for a classifier is the predicted class.
    max_features : int, default=10
        The columns that get a bar of their own. The others share one.
    ax : matplotlib Axes, default=None
        None makes a new figure.

    Returns
    -------
    matplotlib Axes
    """
    values, base, title = explanation.values[row], explanation.base_values[row], "Prediction"
    if names := explanation.output_names:
        if output is not None and str(output) not in names:
            raise ValueError(f"output must be one of {names}, not {output!r}.")
        k = (base + values.sum(axis=0)).argmax() if output is None else names.index(str(output))
        values, base, title = values[:, k], base[k], f"Prediction for {_short(names[k])}"
    elif output is not None:
        raise ValueError("This explanation has a single output, so output must be None.")
    cells = explanation.data[[row]]
    cells = (cells.toarray() if scipy.sparse.issparse(cells) else cells)[0]
    shown, steps, rest = _largest(values, max_features)
    labels = [f"{_short(explanation.feature_names[j])} = {_cell(cells[j])}" for j in shown] + rest
    ends = base + np.cumsum(steps[::-1])[::-1]
    ax = _bars(ax, labels, steps, [f"{step:+z,.{_digits(steps)}f}" for step in steps], ends - steps)
    for bar, step in zip(ax.containers[-1], steps, strict=True):
        bar.set_color("C3" if step > 0 else "C0")
        bar.sticky_edges.x.clear()
    for value, style in (base, ":"), (ends[0], "-"):
        ax.axvline(value, color="0.6", linestyle=style, linewidth=1, zorder=0)
    ax.margins(x=0.2)
    prediction, start = (f"{value:z,.{_digits(steps)}f}" for value in (ends[0], base))
    ax.set_xlabel(
        f"{title}: {prediction} (solid), from a base of {start} (dotted)", parse_math=False
    )
    return ax


@public("skmlp.plotting")
def plot_importances(estimator: Any, *, max_features: int = 20, ax: Axes = None) -> Axes:
    """Draw ``feature_importances_``, with the greatest on top.

    Parameters
    ----------
    estimator : estimator
        A fitted model, or a pipeline or search that ends in one.
    max_features : int, default=20
        The columns that get a bar of their own. The others share one.
    ax : matplotlib Axes, default=None
        None makes a new figure.

    Returns
    -------
    matplotlib Axes
    """
    model = fitted_model(estimator, "n_features_in_")
    shown, shares, rest = _largest(model.feature_importances_, max_features)
    names = getattr(model, "feature_names_in_", None)
    labels = [f"x{j}" if names is None else _short(names[j]) for j in shown] + rest
    ax = _bars(ax, labels, shares, [f"{share:.1%}" for share in shares], 0)
    ax.margins(x=0.12)
    ax.set_xlabel("Share of the variation in the predictions")
    return ax


def _largest(values: NDArray, most: int) -> tuple[NDArray, NDArray, list[str]]:
    """The places of the largest values; those values and the others' sum; and a label for that."""
    most = check_integer("max_features", most)
    order = np.argsort(-np.abs(values), kind="stable")
    if len(order) <= most + 1:  # A single other column may as well have its name.
        return order, values[order], []
    shown, rest = order[:most], order[most:]
    return shown, np.append(values[shown], values[rest].sum()), [f"{len(rest):,} other columns"]


def _bars(ax: Axes, labels: list[str], widths: NDArray, figures: list[str], left: Any) -> Axes:
    ax, places = panels(ax, (1, 1), (7.0, 0.9 + 0.3 * len(labels)))[0, 0], range(len(labels))
    ax.bar_label(ax.barh(places, widths, 0.65, left), figures, padding=3, fontsize="small")
    ax.set_yticks(places, labels, parse_math=False)  # Text between two $ is not a formula.
    ax.set_ylim(len(labels) - 0.4, -0.6)
    return ax


def _digits(steps: NDArray) -> int:
    """The decimals that give the largest step three digits."""
    return max(0, 2 - int(np.floor(np.log10(np.abs(steps).max() or 1))))


def _cell(value: Any) -> str:
    if value is None or str(value) in ("nan", "NaT", "<NA>"):
        return "missing"
    if isinstance(value, list | tuple | np.ndarray):
        return _short(", ".join(map(_cell, value[:_LONGEST_LABEL])))
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        return f"{number:,.0f}" if 1e4 <= abs(number) < 1e15 else f"{number:.4g}"
    return _short(str(value).removesuffix(" 00:00:00"))


def _short(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"
