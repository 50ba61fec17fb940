"""A row's predictive distribution, and whether such predictions come true."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from skmlp._base.public import public
from skmlp._base.typing import NDArray, Table
from skmlp._data.values import read_values
from skmlp._model.distribution import Distribution, one_of
from skmlp.plotting._common import Axes, fitted_model, panels

_N_BARS = 40
_SHARES = np.arange(1, 40) / 40


@public("skmlp.plotting")
def plot_distribution(
    distribution: Distribution, row: int = 0, *, output: int = 0, ax: Axes = None
) -> Axes:
    """Draw the probabilities of one row's target, with its median and its 90% interval.

    Parameters
    ----------
    distribution : object
        The result of a regressor's ``predict_distribution``.
    row : int, default=0
        The position of the row in it.
    output : int, default=0
        With several targets, the position of one.
    ax : matplotlib Axes, default=None
        None makes a new figure.

    Returns
    -------
    matplotlib Axes
    """
    if not isinstance(distribution, Distribution):
        raise TypeError("distribution must be the result of a regressor's predict_distribution.")
    own, step = one_of(distribution, row, output)
    first, low, median, high, last = own.ppf([0.005, 0.05, 0.5, 0.95, 0.995])
    if not np.isfinite(last - first):
        raise ValueError(f"Target {output} had too few held-out values to have a distribution.")
    if step:  # Each bar holds as many whole numbers as the others.
        width = step * np.ceil((last - first + step) / step / _N_BARS)
        edges = np.arange(first - step / 2, last + width, width)
    else:
        width = (last - first or abs(first) or 1) / _N_BARS
        edges = first + width * (np.arange(_N_BARS + 2) - 0.5)
    centres = edges[:-1] + width / 2

    ax = panels(ax, (1, 1), (6.4, 4))[0, 0]
    ax.axvspan(low - width / 2, high + width / 2, color="0.92", label="90% interval")
    ax.bar(centres, np.diff(own.cdf(edges)), width * (0.8 if width == step else 1))
    ax.axvline(median, color="0.2", linewidth=1, label="Median")
    ax.locator_params(axis="x", integer=bool(step), nbins=6)
    ax.set(xlabel="Target", ylabel="Probability")
    ax.legend()
    return ax


@public("skmlp.plotting")
def plot_calibration(estimator: Any, X: Table, y: Any, *, ax: Axes = None) -> Axes:
    """Draw how often predicted quantiles or sets hold the targets, against how often they should.

    A calibrated model follows the diagonal, within a band that shows what chance allows so many
    rows. A regressor whose distributions are too narrow starts above it and ends below. A target
    that ties with a quantile counts as partly below. Sets never cover less than the accuracy.

    Parameters
    ----------
    estimator : estimator
        A fitted model, or a pipeline or search that ends in one.
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        Rows that it was not fitted on.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        Their targets. Each of several gets a line.
    ax : matplotlib Axes, default=None
        None makes a new figure.

    Returns
    -------
    matplotlib Axes
    """
    model, X = fitted_model(estimator, "n_outputs_"), _transformed(estimator, X)
    if is_classifier(model):
        shares, names = _covered(model, X, np.asarray(y)), ["Sets"]
        labels = {"xlabel": "Coverage asked for", "ylabel": "Share of the classes in their sets"}
    else:
        shares = _below(model.predict_distribution(X), read_values(y, "y"))
        names = [f"Target {j}" for j in range(len(shares))] if len(shares) > 1 else ["Quantiles"]
        labels = {"xlabel": "Level of the quantile", "ylabel": "Share of the targets below it"}

    ax = panels(ax, (1, 1), (4.8, 4.8))[0, 0]
    levels = np.r_[0, _SHARES, 1]
    chance = 1.96 * np.sqrt(levels * (1 - levels) / len(y))
    ax.fill_between(levels, levels - chance, levels + chance, color="0.88", label="Chance (95%)")
    ax.plot([0, 1], [0, 1], color="0.5", linewidth=1)
    for line, name in zip(shares, names, strict=True):
        ax.plot(_SHARES, line, marker=".", label=name)
    ax.set(xlim=(0, 1), ylim=(0, 1), aspect="equal", **labels)
    ax.legend(loc="lower right")
    return ax


def _transformed(estimator: Any, X: Table) -> Table:
    """X as it reaches the model inside."""
    if isinstance(estimator, Pipeline):
        return _transformed(estimator[-1], estimator[:-1].transform(X) if len(estimator) > 1 else X)
    return (
        _transformed(estimator.best_estimator_, X) if hasattr(estimator, "best_estimator_") else X
    )


def _covered(model: Any, X: Table, y: NDArray) -> NDArray:
    sets = np.array([model.predict_set(X, coverage) for coverage in _SHARES])
    if y.size != sets.shape[1]:
        raise ValueError(f"y must have a label for each of the {sets.shape[1]} rows of X.")
    return (sets & (y.reshape(-1, 1) == model.classes_)).any(axis=2).mean(axis=1)[np.newaxis]


def _below(distribution: Distribution, y: NDArray) -> NDArray:
    """By target and level. It is the mean PIT of Czado, Gneiting and Held (2009)."""
    if y.size != (median := distribution.ppf(0.5)).size or len(y) != len(median):
        raise ValueError(f"y has the shape {y.shape}, but the predictions have {median.shape}.")
    y = y.reshape(median.shape)
    start, end = distribution.cdf(np.nextafter(y, -np.inf)), distribution.cdf(y)
    shares = [((level - start) / np.maximum(end - start, 1e-12)).clip(0, 1) for level in _SHARES]
    return np.nanmean(shares, axis=1).reshape(len(_SHARES), -1).T
