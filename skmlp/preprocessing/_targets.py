"""The targets, as target encoding needs them: one column per class or output."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from skmlp.preprocessing._moments import Moments

# With `target_type="auto"`, whole numbers with more distinct values than this are a quantity.
_MOST_CLASSES_GUESSED = 20


class Targets(NamedTuple):
    """A matrix with a row per sample: sparse class indicators, or the outputs themselves."""

    matrix: Any
    classes: np.ndarray | None


def read_targets(y: Any, n_rows: int, target_type: str) -> Targets:
    y = y.toarray() if sparse.issparse(y) else y
    y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
    if len(y) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has {len(y)}.")
    y = y.reshape(n_rows, -1)
    if target_type == "auto":
        target_type = _guess_type(y)
    if target_type == "continuous":
        return Targets(check_array(y, dtype=np.float64, input_name="y"), None)
    if y.shape[1] > 1:
        raise ValueError(
            'target_type="classes" needs one column of labels. For a multilabel indicator matrix, '
            'use target_type="continuous".'
        )
    classes, indices = np.unique(y[:, 0], return_inverse=True)
    matrix = sparse.csr_array((np.ones(n_rows), indices, np.arange(n_rows + 1)))
    return Targets(matrix, classes)


def _guess_type(y: np.ndarray) -> str:
    if y.shape[1] > 1:
        return "continuous"
    if isinstance(y[0, 0], str | bytes):
        return "classes"
    distinct = np.unique(y).astype(np.float64)
    few_whole_numbers = len(distinct) <= _MOST_CLASSES_GUESSED and not (distinct % 1).any()
    return "classes" if few_whole_numbers else "continuous"


def target_moments(targets: Targets, weights: np.ndarray) -> Moments | None:
    """Describe continuous targets. The shares of classes follow from the means per level."""
    if targets.classes is not None:
        return None
    kept = weights > 0
    return Moments.of(targets.matrix[kept], weights[kept])
