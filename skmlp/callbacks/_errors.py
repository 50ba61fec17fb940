"""The error statistics of a run's own rows."""

import numpy as np

from skmlp._training.callback import TrainingState

_CHUNK_CELLS = 2**22


def error_summary(state: TrainingState, part: str) -> dict[str, float]:
    """`ErrorStatistics.summary` of the ``"training"`` or the ``"validation"`` rows."""
    from skmlp.metrics import ErrorStatistics

    run, scorer = state._run, state._run.spec.task.scorer
    model = scorer.export(run.snapshot(run.state.average), preprocessed=True)
    data, _, rows = run.validation if run.validation and part == "validation" else run.training()
    # The engine's weights have an arbitrary scale. With a mean of 1, counts stay counts of rows.
    mean = 1.0 if data.weights is None else data.weights[rows].mean(dtype=np.float64)
    size, parts = max(256, _CHUNK_CELLS // data.X.shape[1]), []
    for start in range(0, len(rows), size):
        X, y, weights = data.take(rows[start : start + size])
        weights = None if weights is None else weights / mean
        parts.append(
            ErrorStatistics.from_estimator(model, X, scorer.decode(y), sample_weight=weights)
        )
    return sum(parts[1:], parts[0]).summary()
