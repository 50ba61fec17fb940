"""A classifier's targets: labels of any type to class indices, and class weights."""

import math
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from skmlp._base.memory import require_memory
from skmlp._base.typing import NDArray
from skmlp._base.warn import warn
from skmlp._data.missing import may_be_incomplete
from skmlp._data.target import target_name


def read_labels(y: Any, argument: str = "y") -> NDArray:
    """One label per row, or a matrix of 0 and 1 for multilabel targets, with NaN if missing."""
    name = target_name(y, argument)
    if isinstance(y, np.ma.MaskedArray) and may_be_incomplete(y) and y.dtype.kind in "biuf":
        y = np.ma.filled(y.astype(np.float64), np.nan)
    elif isinstance(y, np.ma.MaskedArray):
        _refuse_missing(np.ma.getmaskarray(y), name)
    if scipy.sparse.issparse(y):
        what = f"Holding the {y.shape[-1]:,} labels of the sparse {name} as a dense matrix"
        require_memory(math.prod(y.shape) * y.dtype.itemsize, what, "Use fewer labels.")
    labels = y.toarray() if scipy.sparse.issparse(y) else np.asarray(y)
    if isinstance(y, list | tuple) and labels.dtype.kind == "U":
        _read_objects(np.asarray(y, dtype=object), name)  # NumPy spells NaN and numbers as text.
    if labels.dtype.kind == "O":
        labels = _read_objects(labels, name)
    if may_be_incomplete(labels):
        if (
            labels.dtype.kind not in "biuf"
            or not ((labels == 0) | (labels == 1) | np.isnan(labels)).all()
        ):
            raise ValueError(
                f"Unknown label type: {name} has several columns, so it is multilabel and must "
                "hold only 0 and 1. For several multiclass targets use MultiOutputClassifier."
            )
        return labels
    if labels.dtype.kind in "fmM":
        _refuse_missing(~np.isfinite(labels), name)
    labels = labels if labels.ndim == 1 else column_or_1d(labels, warn=True)
    if labels.dtype.kind in "fc":
        check_classification_targets(labels)
    return labels


def _read_objects(labels: NDArray, name: str) -> NDArray:
    """Check labels held as objects. Numbers among them become a numeric array."""
    kinds = set(map(type, labels.flat))
    if kinds <= {str, np.str_}:
        return labels
    # A missing label is None, or unequal to itself; pandas' NA compares as neither True nor False.
    missing = [x is None or (x == x) not in {True} for x in labels.flat]
    if may_be_incomplete(labels):
        labels = np.where(np.reshape(missing, labels.shape), np.nan, labels)
        kinds = set(map(type, labels.flat))
    else:
        _refuse_missing(np.reshape(missing, labels.shape), name)
    if len({issubclass(kind, str) for kind in kinds}) > 1:
        raise ValueError(f"{name} mixes strings with other labels. Convert them to one type.")
    numbers = all(issubclass(kind, int | float | np.number | np.bool_) for kind in kinds)
    return np.array(labels.tolist()) if numbers else labels


def _refuse_missing(missing: NDArray, name: str) -> None:
    if missing.any():
        row = np.unravel_index(missing.argmax(), missing.shape)[0]
        raise ValueError(f"{name} contains NaN, infinity or a missing label, first in row {row}.")


def warn_of_stray_classes(classes: NDArray, n_rows: int | None) -> None:
    """Name classes that are likely to be slips. ``n_rows`` is None if they were listed."""
    if n_rows is not None and len(classes) > max(20, n_rows / 2):
        warn(
            f"y has {len(classes):,} classes in {n_rows:,} rows, so most have one or two rows to "
            "be learned from. For amounts use a regressor; an identifier cannot be predicted."
        )
    spellings: dict[str, list[Any]] = {}
    for label in classes.tolist() if classes.dtype.kind in "OSUT" else ():
        text = label.decode(errors="replace") if isinstance(label, bytes) else label
        if isinstance(text, str):
            plain = " ".join(unicodedata.normalize("NFC", text).casefold().split())
            spellings.setdefault(plain, []).append(label)
    if blank := [label for word in ("", "nan", "<na>") for label in spellings.pop(word, ())]:
        warn(
            f"y has the blank labels {blank[:5]}, which become classes of their own. If they "
            "stand for a missing label, leave those rows out."
        )
    if alike := [labels for labels in spellings.values() if len(labels) > 1]:
        warn(
            f"y has labels that differ only in case, spaces or the coding of accents, such as "
            f"{alike[0][:5]}. Each becomes a class of its own. If they are one, spell them alike."
        )


def class_indices(labels: NDArray, classes: NDArray, argument: str = "y") -> NDArray:
    """Each label's place among the sorted classes."""
    try:
        indices = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
        unknown = classes[indices] != labels
    except TypeError:  # Labels of another type cannot even be ordered among the classes.
        unknown = np.ones(len(labels), dtype=bool)
    if unknown.any():
        raise ValueError(
            f"{argument} has classes that the model does not know: "
            f"{np.unique(labels[unknown]).tolist()[:10]}. Its classes_ are {classes.tolist()[:20]}."
        )
    return indices


def class_weights(setting: Any, classes: NDArray, totals: NDArray, n_rows: int) -> NDArray:
    """A weight for each class, from ``class_weight`` and the summed weight of each class's rows."""
    weights, present = np.ones(len(classes)), totals > 0
    if isinstance(setting, Mapping):
        known = {label: i for i, label in enumerate(classes)}
        if unknown := [label for label in setting if label not in known]:
            raise ValueError(
                f"class_weight names {unknown}, which are not among the classes {classes.tolist()}."
            )
        for label, weight in setting.items():
            weights[known[label]] = weight
    elif setting == "balanced":
        weights[present] = totals.sum() / (present.sum() * totals[present])
    elif setting == "effective":
        # The inverse of the effective number of samples (1 − βⁿ)/(1 − β), with β = 1 − 1/N.
        counts = totals[present] * (n_rows / totals.sum())
        inverse = -1 / np.expm1(counts * np.log1p(-1 / max(n_rows, 2)))
        weights[present] = inverse / inverse.mean()
    else:
        raise ValueError("class_weight may be a list of dicts only for multilabel targets.")
    return weights


def label_weights(setting: Any, totals: NDArray, n_rows: int) -> NDArray:
    """For multilabel targets, the (2, n_labels) weights of each label's values 0 and 1."""
    n_labels = totals.shape[1]
    if isinstance(setting, Mapping):
        if setting.keys() == {0, 1} and n_labels > 2:
            warn(
                "With multilabel targets, a class_weight dict weights the positive rows of the "
                "labels that it names: here labels 0 and 1. To weight the values 0 and 1 of every "
                f"label, pass a list of {n_labels} dicts."
            )
        positive = class_weights(setting, np.arange(n_labels), totals[1], n_rows)
        return np.stack([np.ones(n_labels), positive])
    settings = [setting] * n_labels if isinstance(setting, str) else setting
    if len(settings) != n_labels:
        raise ValueError(f"class_weight has {len(settings)} dicts, but y has {n_labels} labels.")
    pairs = zip(settings, totals.T, strict=True)
    return np.column_stack([class_weights(s, np.arange(2), pair, n_rows) for s, pair in pairs])
