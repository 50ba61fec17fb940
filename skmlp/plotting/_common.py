"""What all displays need: the model inside a wrapper, and axes to draw on."""

from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skmlp._base.typing import NDArray

#: A matplotlib Axes, or an array-like of them.
Axes: TypeAlias = Any


def import_pyplot() -> ModuleType:
    """``matplotlib.pyplot``, or an error that says how to get it."""
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            "skmlp.plotting needs matplotlib. Install it with: pip install matplotlib"
        ) from error
    return plt


def fitted_model(estimator: Any, attribute: str) -> Any:
    """The estimator itself, a pipeline's last step or a search's best model, with the attribute."""
    if isinstance(estimator, Pipeline):
        return fitted_model(estimator[-1], attribute)
    if hasattr(estimator, "best_estimator_"):
        return fitted_model(estimator.best_estimator_, attribute)
    check_is_fitted(estimator)
    if not hasattr(estimator, attribute):
        raise TypeError(f"This display draws {attribute}, which {type(estimator).__name__} lacks.")
    return estimator


def panels(ax: Axes, shape: tuple[int, int], size: tuple[float, float]) -> NDArray:
    """A grid of axes: the given ones, a single given one divided, or new ones of ``size`` each."""
    plt = import_pyplot()
    n_rows, n_columns = shape
    if ax is None:
        figsize = (size[0] * n_columns, size[1] * n_rows)
        return plt.subplots(*shape, figsize=figsize, squeeze=False, layout="constrained")[1]
    axes = np.asarray(ax, dtype=object)
    if axes.size == n_rows * n_columns:
        return axes.reshape(shape)
    if axes.ndim:
        raise ValueError(f"ax must be one Axes or {n_rows * n_columns} of them, not {axes.size}.")
    ax.set_axis_off()
    return ax.get_subplotspec().subgridspec(*shape).subplots(squeeze=False)
