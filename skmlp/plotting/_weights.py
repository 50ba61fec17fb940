"""Histograms of the weights of each layer."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from skmlp._base.public import public
from skmlp._base.typing import NDArray
from skmlp.plotting._common import Axes, fitted_model, panels


@public("skmlp.plotting")
class WeightDistributionDisplay:
    """A histogram of each layer's incoming weights, and below it one of its biases.

    Use `from_estimator` to make one.

    Parameters
    ----------
    coefs : list of array-like
        The weights of each layer, the output layer last.
    intercepts : list of array-like, default=None
        The biases of each layer. None leaves their row out.

    Attributes
    ----------
    figure_ : matplotlib Figure
    axes_ : ndarray of matplotlib Axes, of shape (1 or 2, n_layers)
    histograms_ : ndarray of matplotlib StepPatch, of the same shape
    """

    def __init__(
        self, coefs: Sequence[ArrayLike], intercepts: Sequence[ArrayLike] | None = None
    ) -> None:
        self.coefs = coefs
        self.intercepts = intercepts

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        biases: bool = True,
        bins: int | None = None,
        ax: Axes = None,
        hist_kw: Mapping[str, Any] | None = None,
    ) -> Self:
        """Draw the weights of a fitted model, those of all its members together.

        Parameters
        ----------
        estimator : estimator
            A fitted MLP of skmlp or scikit-learn, or a pipeline or search that ends in one.
            For a single member, pass ``model.members_[i]``.
        biases : bool, default=True
            Whether to draw the biases too.
        bins, ax, hist_kw
            As in `plot`.

        Returns
        -------
        WeightDistributionDisplay
        """
        model = fitted_model(estimator, "coefs_")
        members = getattr(model, "members_", [model])
        coefs = _pooled([member.coefs_ for member in members])
        intercepts = _pooled([member.intercepts_ for member in members]) if biases else None
        return cls(coefs, intercepts).plot(ax, bins=bins, hist_kw=hist_kw)

    def plot(
        self, ax: Axes = None, *, bins: int | None = None, hist_kw: Mapping[str, Any] | None = None
    ) -> Self:
        """Draw the histograms.

        Parameters
        ----------
        ax : matplotlib Axes or array-like of Axes, default=None
            One for each histogram, or a single one to divide among them. None makes a new figure.
        bins : int, default=None
            None takes the square root of the number of values, held between 9 and 61.
        hist_kw : dict, default=None
            Properties to set on every histogram.

        Returns
        -------
        WeightDistributionDisplay
        """
        rows = {"Weights": self.coefs}
        if self.intercepts is not None:
            rows["Biases"] = self.intercepts
        names = [*(f"Hidden layer {i}" for i in range(1, len(self.coefs))), "Output layer"]
        self.axes_ = panels(ax, (len(rows), len(names)), (3.0, 2.5))
        self.figure_ = self.axes_[0, 0].figure
        self.histograms_ = np.empty(self.axes_.shape, dtype=object)
        for row, (kind, layers) in enumerate(rows.items()):
            self.axes_[row, 0].set_ylabel(kind)
            for column, (name, layer) in enumerate(zip(names, layers, strict=True)):
                values, panel = np.asarray(layer, np.float64).ravel(), self.axes_[row, column]
                patch = panel.stairs(*_histogram(values, bins), fill=True, color=f"C{row}")
                patch.set(**(hist_kw or {}))
                self.histograms_[row, column] = patch
                figures = f"mean {values.mean():.2g}, std {values.std():.2g}"
                panel.set_title(figures if row else f"{name}\n{figures}", fontsize="medium")
                panel.locator_params(axis="x", nbins=4)
                panel.locator_params(axis="y", nbins=4, integer=True)
        return self


def _pooled(members: list[list[NDArray]]) -> list[NDArray]:
    return [np.concatenate(layers, axis=None) for layers in zip(*members, strict=True)]


def _histogram(values: NDArray, bins: int | None) -> tuple[NDArray, NDArray]:
    if bins is None:
        # An odd number over a symmetric range gives the weights near zero one bin of their own.
        bins = min(max(math.isqrt(values.size), 9), 61) | 1
    reach = np.abs(values).max()
    return np.histogram(values, bins, range=(-reach, reach))
