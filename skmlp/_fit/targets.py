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
from skmlp.preprocessing import AffineScaler
from skmlp.preprocessing._affine import fit_known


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
    return Values(y.shape[1], form, link, levels, transformer)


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
