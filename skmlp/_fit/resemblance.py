"""Whether ``X_val`` and ``y_val`` look like X and y, as they do not if they skipped a transformer.

A Pipeline and a TransformedTargetRegressor pass them on as they came. Early stopping would then
choose an epoch by rows that mean nothing.
"""

import numpy as np
import scipy.sparse

from skmlp._base.typing import NDArray
from skmlp._base.warn import warn
from skmlp._engine.settings import Data
from skmlp._fit.encoding import EncodedRows, Encoding
from skmlp._network.inputs import numbers_of

_MOST_ROWS, _MOST_CELLS, _MOST_COLUMNS = 1000, 2**20, 100
#: What a shift of 1.5 deviations gives, or four times the spread.
_FAR_APART = 0.55


def warn_of_unlike_validation(encoding: Encoding) -> None:
    """Compare their distributions, a column at a time."""
    # Later rows are expected to differ.
    if encoding.validation is None or encoding.training.dataset.time is not None:
        return
    own, held = _sample(encoding.training), _sample(encoding.validation)
    consequence = "Early stopping goes by these rows, so the model may be poor."
    if _mostly_differ(*_columns(numbers_of(own.X), numbers_of(held.X))):
        warn(
            "X_val is distributed very differently from X. If X has been through a Pipeline's "
            f"steps, pass X_val through them too, with transform_input=['X_val']. {consequence}"
        )
    if encoding.target.task == "regression" and _mostly_differ(own.y, held.y):
        warn(
            "y_val is distributed very differently from y. If y has been transformed, do the same "
            f"to y_val, or leave both to target_transformer. {consequence}"
        )


def _sample(encoded: EncodedRows) -> Data:
    rows, width = encoded.rows(), encoded.data.X.shape[1]
    most = min(_MOST_ROWS, max(100, _MOST_CELLS // max(1, width)))
    # Not at even steps, which could fall in with a cycle of the rows.
    return encoded.data.take(np.sort(np.random.default_rng(0).permutation(rows)[:most]))


def _columns(*matrices: NDArray) -> list[NDArray]:
    """Of sparse rows, all stored values as one column."""
    if any(map(scipy.sparse.issparse, matrices)):
        return [scipy.sparse.csr_array(matrix).data[:, None] for matrix in matrices]
    return [matrix[:, :: 1 + matrix.shape[1] // _MOST_COLUMNS] for matrix in matrices]


def _mostly_differ(own: NDArray, held: NDArray) -> bool:
    """Whether half of the columns do. One or two may, like a date in a split by time."""
    verdicts = []
    for first, second in zip(own.T, held.T, strict=True):
        first, second = (np.sort(column[~np.isnan(column)]) for column in (first, second))
        # Two values that both share are a flag or a level, whose frequency may well change.
        if len(first) and len(second) and len(values := np.union1d(first, second)) > 2:
            lead = np.subtract(*(c.searchsorted(values, "right") / len(c) for c in (first, second)))
            chance = 2.3 * np.sqrt(1 / len(first) + 1 / len(second))  # once in a thousand
            verdicts.append(np.ptp(lead) > max(_FAR_APART, chance))  # Kuiper's statistic
    return any(verdicts) and 2 * sum(verdicts) >= len(verdicts)
