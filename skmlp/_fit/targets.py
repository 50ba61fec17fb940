"""The target that describes y: its classes, or its scale."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import clone
from sklearn.utils import column_or_1d

from skmlp._base.checks import is_word
from skmlp._base.typing import NDArray
from skmlp._base.warn import warn
from skmlp._data import joint_fit, shards
from skmlp._data.classes import Classes
from skmlp._data.dataset import Dataset
from skmlp._data.labels import read_labels, warn_of_stray_classes
from skmlp._data.missing import is_incomplete
from skmlp._data.target import Target
from skmlp._data.values import Values
from skmlp._fit.call import Call
from skmlp._fit.streaming import target_moments
from skmlp._model.predictor import Candidate
from skmlp._params.evolved_fields import Settings
from skmlp._params.fields import ClassifierParameters
from skmlp.losses import Loss, QuantileMean
from skmlp.preprocessing import AffineScaler
from skmlp.preprocessing._affine import fit_known
from skmlp.preprocessing._moments import median_and_spread

_ROBUST_LOSSES = "absolute_error", "huber", "quantile"
#: Under those, the most interquartile ranges in a unit. Real large targets then stay in reach.
_WIDEST_SCALE = 4
_LONE = 100


def fit_target(call: Call, dataset: Dataset, settings: Settings, start: Candidate | None) -> Target:
    """Describe y, or check it against the candidate that is trained further."""
    earlier = start.target if start else None
    if isinstance(call.estimator, ClassifierParameters):
        assert isinstance(earlier, Classes | None)
        return _classes(call, dataset, settings, earlier)
    levels, link = settings.loss._settings().constants, settings.loss.link
    if earlier is None:
        target = _values(dataset, settings, link, levels)
        return (
            replace(target, moments=target_moments(target, dataset)) if call.incremental else target
        )
    assert isinstance(earlier, Values)
    if link != earlier.link or not np.array_equal(levels, earlier.quantiles):
        raise ValueError(
            "loss changed to one with other outputs, so training cannot continue from the "
            "fitted weights. Restore it, or call fit with warm_start=False."
        )
    if isinstance(scaler := earlier.transformer, AffineScaler) and scaler.limits_ is not None:
        scaler = copy(scaler)
        scaler.limits_ = None  # They were found in other rows, and would cap these.
        return replace(earlier, transformer=scaler)
    return earlier


def _classes(call: Call, dataset: Dataset, settings: Settings, earlier: Classes | None) -> Classes:
    y, listed, setting = dataset.y, None, settings.class_weight
    if call.arguments.classes is not None and y.ndim == 1:
        listed = np.unique(read_labels(call.arguments.classes, "classes"))
    if earlier and listed is not None and not np.array_equal(listed, earlier.classes):
        raise ValueError(
            f"classes={listed.tolist()} is not the same as on the last call to partial_fit, "
            f"was: {earlier.classes.tolist()}."
        )
    if earlier and call.earlier and call.incremental and isinstance(setting, str):
        # One batch of a stream says little about the classes' shares, so the first one rules.
        if call.earlier.params["class_weight"] == setting:
            return earlier
    elif not earlier and listed is None and call.incremental and y.ndim == 1:
        raise ValueError("classes must be passed on the first call to partial_fit.")
    if earlier:
        target = earlier
    elif y.ndim == 2:
        sparse = scipy.sparse.issparse(call.arguments.y)
        target = Classes(np.arange(y.shape[1]), "sparse multilabel" if sparse else "multilabel")
    else:
        target = Classes(np.unique(y) if listed is None else listed, "labels")
        warn_of_stray_classes(target.classes, len(y) if listed is None else None)
    return target.weighted(setting, y, dataset.weights)


def _values(dataset: Dataset, settings: Settings, link: str, levels: NDArray) -> Values:
    y, transformer = dataset.y, settings.target_transformer
    if settings.preset == "classic" and y.shape[1:] == (1,):
        y = column_or_1d(y, warn=True)  # as scikit-learn's MLP does
    form, y = "vector" if y.ndim == 1 else "matrix", y.reshape(len(y), -1)
    if is_word(transformer, "tabular"):
        transformer = AffineScaler("mean" if link == "log" else "standard")
    if transformer is not None:
        if dataset.offsets is not None and link == "identity":
            y = y - dataset.offsets  # What is left for the network sets the scale.
        transformer, table = clone(transformer), y
        if isinstance(dataset.X, shards.Sharded):
            table = (rows := dataset.table()).like(rows.own(y))
        if isinstance(transformer, AffineScaler) and is_incomplete(y):
            fit_known(transformer, y, dataset.weights)  # Under MPI each rank has all of y.
        else:
            joint_fit.fit_transform(transformer, table, None, dataset.weights)
        if not isinstance(transformer, AffineScaler):
            _warn_unless_invertible(transformer, y[:: max(1, len(y) // 10)])
    if is_word(settings.target_transformer, "tabular") and link == "identity":
        _allow_for_outliers(transformer, y, dataset, settings.loss)
    return Values(y.shape[1], form, link, levels, transformer)


def _allow_for_outliers(scaler: AffineScaler, y: NDArray, dataset: Dataset, loss: Loss) -> None:
    """A loss that resists outliers must not get its scale from them. Any other gets a warning."""
    is_robust = not isinstance(loss, QuantileMean) and loss._settings().name in _ROBUST_LOSSES
    weights = np.ones(len(y)) if dataset.weights is None else dataset.weights
    far = np.fmax.reduce(np.abs(y / 2 - scaler.offset_ / 2)) / scaler.scale_ > 2
    for column in np.flatnonzero(far):
        values = y[:, column]
        if is_robust:
            median, spread = median_and_spread(
                values, weights, np.nanmin(values), np.nanmax(values)
            )
            if scaler.scale_[column] / _WIDEST_SCALE > spread:
                scaler.offset_[column], scaler.scale_[column] = median, _WIDEST_SCALE * spread
            continue
        distances = np.nan_to_num(np.abs(values / 2 - np.nanmedian(values) / 2))
        second, first = np.argpartition(distances, -2)[-2:]
        if distances[first] / _LONE > distances[second] > 0:
            row = first if dataset.kept is None else dataset.kept[first]
            warn(
                f"The target of the row at position {row} lies over {_LONE} times further from "
                "the median than any other, and outweighs them all. It is learned as it is. If it "
                "is a mistake, correct it, or use loss='huber'."
            )


def _warn_unless_invertible(transformer: Any, y: NDArray) -> None:
    back = np.asarray(transformer.inverse_transform(transformer.transform(y)))
    span = np.fmax.reduce(y, axis=None, initial=-np.inf) - np.fmin.reduce(
        y, axis=None, initial=np.inf
    )
    if back.shape != y.shape or not np.allclose(back, y, 1e-3, 1e-3 * max(span, 0), equal_nan=True):
        warn(
            "target_transformer's inverse_transform does not undo its transform, so predictions "
            "may not be in the units of y."
        )
