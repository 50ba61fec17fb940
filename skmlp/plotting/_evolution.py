"""The progress of a search for a graph."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from skmlp._base.public import public
from skmlp.plotting._common import Axes, fitted_model, panels

_SIZES = {"n_weights": "weights", "n_hidden": "hidden nodes", "n_inputs": "inputs used"}


@public("skmlp.plotting")
class EvolutionDisplay:
    """By generation, the loss that ranks the individuals, and below it the winner's size.

    Use `from_estimator` to make one.

    Parameters
    ----------
    history : dict of lists
        The ``history_`` of an evolved estimator.

    Attributes
    ----------
    figure_ : matplotlib Figure
    axes_ : ndarray of two matplotlib Axes
    lines_ : dict of matplotlib Line2D
        By their labels.
    """

    def __init__(self, history: Mapping[str, Sequence[Any]]) -> None:
        self.history = history

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Axes = None) -> Self:
        """Draw the search of a fitted model.

        Parameters
        ----------
        estimator : estimator
            A fitted evolved estimator, or a pipeline or search that ends in one.
        ax
            As in `plot`.

        Returns
        -------
        EvolutionDisplay
        """
        return cls(fitted_model(estimator, "graph_").history_).plot(ax)

    def plot(self, ax: Axes = None) -> Self:
        """Draw the curves.

        Parameters
        ----------
        ax : matplotlib Axes or array-like of two, default=None
            A single one is divided in two. None makes a new figure.

        Returns
        -------
        EvolutionDisplay
        """
        if "generation_best" not in self.history:
            raise ValueError("There is nothing to draw: this history holds no generation.")
        generations, training, score, best, median = (
            np.asarray(self.history[name], dtype=float)
            for name in (
                "epoch",
                "loss",
                "validation_score",
                "generation_best",
                "generation_median",
            )
        )
        self.axes_ = losses, sizes = panels(ax, (2, 1), (6.4, 2.6)).ravel()
        self.figure_ = losses.figure
        self.lines_: dict[str, Any] = {}

        def draw(panel: Axes, label: str, values: Any, **style: Any) -> None:
            marker = "o" if len(generations) == 1 else None
            (self.lines_[label],) = panel.plot(
                generations, values, label=label, drawstyle="steps-post", marker=marker, **style
            )

        held_out = not np.isnan(score).all()
        band = "generation, best to median"
        losses.fill_between(generations, best, median, step="post", alpha=0.25, lw=0, label=band)
        if held_out:
            draw(losses, "winner, held-out rows", -score, color="C0")
        draw(losses, "winner, training rows", training, color="0.4", linestyle="--")
        low, high = np.nanmin([best, training]), np.nanmax(median)
        losses.set(ylabel="Loss", yscale="log" if 0 < 5 * low < high else "linear")
        for number, (name, label) in enumerate(_SIZES.items(), 1):
            draw(sizes, label, self.history[name], color=f"C{number}")
        sizes.set(xlabel="Generation", ylabel="Size of the winner", ylim=(0, None))
        sizes.locator_params(integer=True)
        losses.set_xlim(sizes.get_xlim())
        losses.locator_params(axis="x", integer=True)
        for panel in self.axes_:
            panel.legend(fontsize="small")
        return self
