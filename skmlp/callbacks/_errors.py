"""The error statistics of a run's own rows."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from skmlp._base.typing import NDArray
from skmlp._training.callback import TrainingState

_CHUNK_CELLS = 2**22


def error_summary(state: TrainingState, part: str) -> dict[str, float]:
    """`ErrorStatistics.summary` of the ``"training"`` or the ``"validation"`` rows."""
    from skmlp.metrics import ErrorStatistics

    run, model = state._run, state.estimator()._without_preprocessor()
    data, _, rows = run.validation if run.validation and part == "validation" else run.training()
    # The engine's weights have an arbitrary scale. With a mean of 1, counts stay counts of rows.
    mean = 1.0 if data.weights is None else data.weights[rows].mean(dtype=np.float64)
    size, parts = max(256, _CHUNK_CELLS // data.X.shape[1]), []
    for start in range(0, len(rows), size):
        X, y, weights = data.take(rows[start : start + size])
        weights = None if weights is None else weights / mean
        parts.append(
            ErrorStatistics.from_estimator(model, X, _decoded(model, y), sample_weight=weights)
        )
    return sum(parts[1:], parts[0]).summary()


def _decoded(model: Any, y: NDArray) -> NDArray:
    """The engine's targets as the user's labels, or in the user's units."""
    if is_classifier(model):
        codes = y.astype(np.intp)
        return codes if model._task == "multilabel" else model.classes_[codes[:, 0]]
    y = y.astype(np.float64)
    if model.target_transformer_ is not None:
        y = np.asarray(model.target_transformer_.inverse_transform(y))
    return y[:, 0] if model._target_form == "vector" else y
