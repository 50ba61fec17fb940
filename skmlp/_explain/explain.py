"""SHAP values and importances of the columns of X.

A walk leads from a row of the background to a row of X, changing one column at a time. Its steps
add up to the difference of the two predictions. A column's Shapley value is its mean step over all
orders and rows. Each background row is walked in one order and in its reverse, which is exact for
columns that interact in pairs.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse

from skmlp._base.memory import require_memory
from skmlp._base.typing import NDArray, Table
from skmlp._data import inputs
from skmlp._data.classes import Classes
from skmlp._explain.mixing import Mixer, Mixtures
from skmlp._explain.shap_columns import numbers_and_labels
from skmlp._model.background import AnyBackground, SparseBackground
from skmlp._model.predictor import Predictor
from skmlp.preprocessing import TabularPreprocessor
from skmlp.preprocessing._input.containers import fitted_labels, is_instance
from skmlp.preprocessing._input.indexing import take_column
from skmlp.preprocessing._input.parsers import CellParser

#: The predictions that one row's values should cost, and that all importances should.
_STEPS_FOR_A_ROW, _STEPS_FOR_IMPORTANCES = 2048, 8192
#: The steps that are planned at once, and the values in a batch of mixed rows.
_PLANNED_STEPS, _BATCH_VALUES = 2**16, 2**18
#: The rows of X that are read at once.
_READ_ROWS = 256
_GIVE_A_BACKGROUND = (
    "Call explain(X, background=rows) with some typical rows. The mean of abs(values) then ranks "
    "the columns."
)


@dataclass(frozen=True, eq=False)
class Explanation:
    """What each column adds to each row's prediction, under the field names of ``shap``."""

    values: NDArray  # (n_samples, n_features), with a last axis for several outputs
    base_values: NDArray  # the same without the features
    data: Any  # X as an array, or as a sparse matrix
    feature_names: list[str]
    output_names: list[str] | None = None  # for several outputs
    _parsers: Mapping[int, CellParser] = field(default_factory=dict, repr=False)  # of X's text

    def to_shap(self) -> Any:
        """Make a ``shap.Explanation``, for that library's plots.

        Its ``data`` is numeric: categories are numbered, dates count in years and durations in
        days. ``display_data`` has the labels.
        """
        import shap

        data = self.data.toarray() if scipy.sparse.issparse(self.data) else self.data
        data, labels = (
            (data, None) if data.dtype.kind in "iuf" else numbers_and_labels(data, self._parsers)
        )
        return shap.Explanation(
            self.values,
            self.base_values,
            data,
            labels,
            feature_names=self.feature_names,
            output_names=self.output_names,
        )


class Explainer:
    """Explains a classifier's decisions, or a regressor's predictions."""

    def __init__(self, predictor: Predictor, engine: str, n_threads: int) -> None:
        self.predictor, self.engine, self.n_threads = predictor.saturated, engine, n_threads
        if "n_features_in_" not in predictor.columns:
            raise ValueError(
                f"The preprocessor {_preprocessor_name(predictor)} was not given a table, so there "
                "are no columns to explain. Put it in a Pipeline before the estimator."
            )
        self.n_columns: int = predictor.columns["n_features_in_"]

    def explain(self, X: Table, n_rows: int, background: Table | None) -> Explanation:
        """As the estimators' method, for tables whose columns have been checked."""
        if background is not None:  # Each of its rows counts as much as the others.
            size = inputs.n_rows_of(background)
            n_pairs = -(-_n_pairs(self.n_columns) // max(size, 1)) * size
            return self._explanation(X, n_rows, background, n_pairs)
        summary = self._summary()
        n_pairs = _n_pairs(summary.n_differences)
        if _is_foreign(self.predictor.voters[0].preprocessor):
            next(self.predictor.inputs(X))  # A fault of X's own must not be blamed on the summary.
        with self._on_synthetic_rows(ValueError):
            return self._explanation(X, n_rows, summary.rows(n_pairs), n_pairs)

    @contextmanager
    def _on_synthetic_rows(self, kind: type[Exception]) -> Iterator[None]:
        """A user's preprocessor may refuse them, and then the message must say whose they are."""
        try:
            yield
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            if not any(_is_foreign(voter.preprocessor) for voter in self.predictor.voters):
                raise
            raise kind(
                f"The preprocessor {_preprocessor_name(self.predictor)} failed on rows that were "
                f"made up to compare with: {error}\n{_GIVE_A_BACKGROUND}"
            ) from error

    def _explanation(self, X: Table, n_rows: int, background: Table, n_pairs: int) -> Explanation:
        n_outputs = self._n_outputs()
        shape = n_rows, self.n_columns, n_outputs
        require_memory(
            8 * n_rows * self.n_columns * n_outputs,
            f"An explanation of shape {shape}",
            "Pass fewer rows at a time.",
        )
        values, keys = np.zeros(shape), self._keys(n_pairs)
        for rows, part in inputs.chunks(X, n_rows, _READ_ROWS):
            mixer, size = Mixer(self.predictor, part, background), rows.stop - rows.start
            ends = self._ends(mixer, size, inputs.n_rows_of(background))
            own, order = np.divmod(np.arange(size * len(keys)), len(keys))
            walks = Mixtures(keys, own, order % len(ends[1]), order, own)
            for walk, columns, steps in self._steps(mixer, walks, *ends):
                np.add.at(values[rows], (own[walk], columns), steps)
            predictions = ends[0]
            for move in self.predictor.moves(part):  # What a line adds is its column's.
                added = predictions[move.rows] * (move.factor - 1) + move.term
                predictions[move.rows] += added
                values[rows][move.rows, move.column] += added * len(keys)
        values /= len(keys)
        base = np.tile(ends[1].mean(axis=0), (n_rows, 1))
        names = fitted_labels(self.predictor.columns) or [f"x{j}" for j in range(self.n_columns)]
        first = self.predictor.voters[0].preprocessor
        parsers = first.table_encoder_.parsers if isinstance(first, TabularPreprocessor) else {}
        if n_outputs == 1:
            return Explanation(values[:, :, 0], base[:, 0], _cells(X), list(names), None, parsers)
        outputs = getattr(self.predictor.target, "classes", range(n_outputs))
        return Explanation(values, base, _cells(X), list(names), [*map(str, outputs)], parsers)

    def importances(self) -> NDArray:
        """Each column's share of the squared steps, on walks between rows of the background."""
        with self._on_synthetic_rows(AttributeError):
            return self._importances(self._summary())

    def _importances(self, summary: AnyBackground) -> NDArray:
        size = max(summary.size, 2)
        rows = summary.rows(size)
        if not isinstance(summary, SparseBackground):
            rows = _as_fitted(rows, self.predictor)
        mixer, keys = Mixer(self.predictor, rows, rows), self._keys(_n_pairs(summary.n_differences))
        n_rounds = int(np.clip(_STEPS_FOR_IMPORTANCES // (size * summary.n_differences), 1, 8))
        turn, own = np.divmod(np.arange(n_rounds * size), size)
        other = (own + turn % (size - 1) + 1) % size
        walks = Mixtures(keys, own, other, (own + turn) % len(keys), own)
        ends = self._ends(mixer, size, size)
        # In units of each output's range, so that all count alike and no square overflows.
        unit = np.ptp(ends[0], axis=0)
        sums = np.zeros((self.n_columns, len(unit)))
        for _, columns, steps in self._steps(mixer, walks, *ends):
            np.add.at(sums, columns, (steps / np.where(unit > 0, unit, np.inf)) ** 2)
        totals = sums.sum(axis=0)
        if not totals.any():
            return np.full(self.n_columns, 1 / self.n_columns)
        return (sums[:, totals != 0] / totals[totals != 0]).mean(axis=1)

    def _summary(self) -> AnyBackground:
        if self.predictor.background is None:
            raise ValueError(no_summary(self.predictor))
        return self.predictor.background

    def _keys(self, n_pairs: int) -> NDArray:
        """For each order, a number for each column. The second half reverses the first."""
        keys = np.random.default_rng(0).random((n_pairs, self.n_columns), np.float32)
        return np.vstack([keys, -keys])

    def _n_outputs(self) -> int:
        target = self.predictor.target
        return target.n_raw_outputs if isinstance(target, Classes) else target.n_targets

    def _ends(self, mixer: Mixer, n_own: int, n_other: int) -> list[NDArray]:
        """The predictions for the rows of both tables."""
        own, other = (
            np.pad(np.arange(n), pad) for n, pad in [(n_own, (0, n_other)), (n_other, (n_own, 0))]
        )
        limits = np.repeat([1.0, -1.0], [n_own, n_other])
        whole = Mixtures(np.zeros((1, self.n_columns), np.float32), own, other, 0 * own, limits)
        return np.split(self._predictions(mixer, whole), [n_own])

    def _steps(
        self, mixer: Mixer, walks: Mixtures, ends: NDArray, starts: NDArray
    ) -> Iterator[tuple[NDArray, NDArray, NDArray]]:
        """Walk, column and change of the predictions, for each step of some walks at a time."""
        size = max(1, _PLANNED_STEPS // max(mixer.width, ends.shape[1]))
        for first in range(0, len(walks.own), size):
            some = walks.take(slice(first, first + size))
            walk, columns = mixer.differences(some.own, some.other, self.n_columns)
            limits = some.keys[some.order[walk], columns]
            in_order = np.lexsort((limits, walk))
            columns, mixtures = columns[in_order], some.take(walk)._replace(limit=limits[in_order])
            predictions = ends[mixtures.own]
            inner = np.flatnonzero(walk[:-1] == walk[1:])  # A last step arrives at the row itself.
            predictions[inner] = self._predictions(mixer, mixtures.take(inner))
            before = starts[mixtures.other]
            before[inner + 1] = predictions[inner]
            yield first + walk, columns, predictions - before

    def _predictions(self, mixer: Mixer, mixtures: Mixtures) -> NDArray:
        predictor, target = self.predictor, self.predictor.target
        predictions = np.empty((len(mixtures.own), self._n_outputs()))
        size = max(
            256, _BATCH_VALUES // max(mixer.width, len(predictor.voters) * target.n_raw_outputs)
        )
        for start in range(0, len(predictions), size):
            batch = slice(start, start + size)
            raws = predictor.raws(mixer.pooled(mixtures.take(batch)), self.engine, self.n_threads)
            if isinstance(target, Classes):
                predictions[batch] = predictor.decisions(raws)
            else:
                predictions[batch] = predictor.predictions(raws)[:, :, target.middle_level]
        return predictions


def no_summary(predictor: Predictor) -> str:
    """Say why a model has no background, and what to do."""
    reasons = ["it was saved by skmlp 0.1"]
    if any(_is_foreign(voter.preprocessor) for voter in predictor.voters):
        reasons.insert(0, f"only its preprocessor {_preprocessor_name(predictor)} can read them")
    if predictor.streamed:
        reasons.insert(0, "partial_fit got too few rows at a time")
    reason = ", or ".join(reasons)
    return f"This model has no summary of its training rows: {reason}. {_GIVE_A_BACKGROUND}"


def _n_pairs(n_columns: int) -> int:
    """A power of two. Few columns have few interactions, and many make each walk costly."""
    affordable = 2 ** max(2, (_STEPS_FOR_A_ROW // (2 * n_columns)).bit_length() - 1)
    return min(affordable, 2 ** min(max(n_columns - 2, 4), 6))


def _is_foreign(preprocessor: Any) -> bool:
    return preprocessor is not None and type(preprocessor) not in inputs.BUILT_IN


def _preprocessor_name(predictor: Predictor) -> str:
    own = [voter.preprocessor for voter in predictor.voters]
    return type(next(filter(_is_foreign, own), None)).__name__


def _as_fitted(rows: NDArray, predictor: Predictor) -> Table:
    """A user's preprocessor may pick its columns by name."""
    names = predictor.columns.get("feature_names_in_")
    if names is None or not any(_is_foreign(voter.preprocessor) for voter in predictor.voters):
        return rows
    import pandas as pd

    return pd.DataFrame(rows, columns=names).infer_objects()


def _cells(X: Table) -> Any:
    """A copy of X in which every cell keeps its type."""
    if scipy.sparse.issparse(X) or isinstance(X, np.ndarray):
        return X.copy()
    if is_instance(X, "pandas", "DataFrame"):
        cells = X.to_numpy(dtype=object, copy=True)
    elif isinstance(X, list | tuple):
        cells = np.array([np.fromiter(row, object) for row in X])
    else:
        columns = [take_column(X, j) for j in range(X.shape[1])]
        lists = [c.to_pylist() if hasattr(c, "to_pylist") else c for c in columns]
        cells = np.column_stack([np.fromiter(column, object) for column in lists])
    return cells.astype(np.float64) if {*map(type, cells.flat)} <= {int, float} else cells
