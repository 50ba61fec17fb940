"""What a regressor's held-out errors say of new rows: intervals, and where quantiles must lie."""

from typing import NamedTuple

import numpy as np

from skmlp._base.blas import one_blas_thread
from skmlp._base.typing import Matrix, NDArray
from skmlp._data.folds import Fold
from skmlp._data.time import read_new_time
from skmlp._data.values import Values
from skmlp._fit.encoding import EncodedRows, Encoding
from skmlp._fit.pooling import pooled
from skmlp._model.drift import fit_drift
from skmlp._model.error_sizes import Ramps, fit_error_sizes, input_ramps
from skmlp._model.intervals import Band, Distribution, Intervals, as_counts, chosen_inputs, linked
from skmlp._model.member import Member
from skmlp._network.inputs import numbers_of
from skmlp._training.calibration import output_intercepts

#: 20,000 errors fix a coverage of 90% to 0.2 points. Wide inputs and many targets get fewer rows.
_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS, _MOST_ERRORS = 20_000, 2000, 2**23, 50_000
_MOST_INPUTS, _QUANTILE_ROWS = 96, 100_000
#: The mean of the members errs less than the one that held a row out.
_AVERAGING = 0.98
#: Early stopping chose the epoch that suits a fold's m rows, so their errors are 1 + this/m small.
_OPTIMISM = 0.4


class _Held(NamedTuple):
    """Held-out rows, with the errors and predictions of one target or of all."""

    errors: NDArray
    predictions: NDArray
    inputs: NDArray
    weights: NDArray
    halves: NDArray
    ahead: NDArray  # the time since the training rows of its fold
    blocks: NDArray  # the same for the rows that one fold held out

    def of(self, target: int) -> "_Held":
        """The rows in which a target is known."""
        own = self._replace(errors=self.errors[:, target], predictions=self.predictions[:, target])
        return _Held(*(values[np.isfinite(own.errors)] for values in own))


def fit_intervals(
    answers: NDArray | None, encoding: Encoding, folds: list[Fold], refit: bool, seed: int
) -> Intervals | str:
    """From the answers for the rows that were judged, which are NaN where none held one out."""
    if answers is None:
        return "unvalidated"
    target, judged = encoding.target, encoding.judged
    assert isinstance(target, Values)
    rng, predictions = np.random.default_rng(seed), answers[:, :, target.middle_level]
    rows = _sample(judged, predictions, rng)
    if len(rows) < 2:
        return "unvalidated"
    dataset, training, predictions = judged.dataset, encoding.training.dataset, predictions[rows]
    ahead, blocks, last_time = _horizons(encoding, folds, refit)
    all_y = [part.y.reshape(-1, target.n_targets) for part in (training, dataset)]
    with one_blas_thread(), np.errstate(all="ignore"):
        matrix = judged.data.X[judged.rows(rows)]
        columns = _telling_columns(matrix, predictions)
        held = _Held(
            all_y[1][rows] - predictions,
            predictions,
            chosen_inputs(matrix, columns),
            np.ones(len(rows)) if dataset.weights is None else dataset.weights[rows],
            _halves(len(rows), None if dataset.groups is None else dataset.groups[rows], rng),
            ahead[rows],
            blocks[rows],
        )
        offered, allowance = input_ramps(held.inputs), _allowance(folds)
        signed = np.any([(y < 0).any(axis=0) for y in all_y], axis=0).tolist()
        bands = [
            _band(held.of(j), offered, target.link, allowance, signed[j])
            for j in range(target.n_targets)
        ]
    return Intervals(columns, bands, training.time_column, last_time)


def _horizons(encoding: Encoding, folds: list[Fold], refit: bool) -> tuple[NDArray, NDArray, float]:
    """`_Held.ahead` and `_Held.blocks` for all judged rows, and when the model's training ends."""
    training, validation = encoding.training.dataset, encoding.validation
    blocks = np.zeros(len(encoding.judged.dataset.y), np.intp)
    if training.time is None or training.time_column is None:
        return np.zeros(len(blocks)), blocks, 0.0
    time = training.time
    if validation:
        time = read_new_time(
            validation.dataset.table(), training.time_column, encoding.preprocessor
        )
    ends = np.array([training.time[fold.training].max() for fold in folds])
    for number, fold in enumerate(folds):
        blocks[fold.validation] = number
    last = np.fmax.reduce(time, initial=ends.max()) if refit else ends.mean()
    return time - ends[blocks], blocks, float(last)


def _sample(judged: EncodedRows, predictions: NDArray, rng: np.random.Generator) -> NDArray:
    rows, X = np.flatnonzero(np.isfinite(predictions).all(axis=1)), judged.data.X
    width = X.nnz // X.shape[0] if hasattr(X, "nnz") else X.shape[1]
    affordable = min(_MOST_ROWS, _MOST_CELLS // (width + 1), _MOST_ERRORS // predictions.shape[1])
    # A target with missing cells needs more rows for as many errors.
    known = np.isfinite(judged.dataset.y).mean(axis=0).min()
    size = int(max(affordable, _FEWEST_ROWS) / max(known, 0.1))
    return rows if len(rows) <= size else np.sort(rng.choice(rows, size, replace=False))


def _halves(n_rows: int, groups: NDArray | None, rng: np.random.Generator) -> NDArray:
    """A mask of half the rows. It keeps groups together, unless a few of them hold most rows."""
    if groups is not None:
        units = np.unique(groups, return_inverse=True)[1]
        halves = rng.permutation(units.max() + 1)[units] % 2 == 0
        if 0.25 < halves.mean() < 0.75:
            return halves
    return rng.permutation(n_rows) % 2 == 0


def _telling_columns(matrix: Matrix, predictions: NDArray) -> NDArray:
    """Of many inputs, those that vary most with the predictions. The errors have no say."""
    numbers = numbers_of(matrix)
    if numbers.shape[1] <= _MOST_INPUTS:
        return np.arange(numbers.shape[1])
    ranks = predictions[:, :8].argsort(axis=0, kind="stable").argsort(axis=0)
    strength = np.abs(numbers.T @ (ranks - ranks.mean()).astype(numbers.dtype)).sum(axis=1)
    return np.sort(np.argsort(-strength, kind="stable")[:_MOST_INPUTS])


def _allowance(folds: list[Fold]) -> float:
    """The model's errors on new rows, over the held-out ones."""
    held = [fold.validation for fold in folds if fold.validation is not None]
    apart = not all(np.array_equal(rows, held[0]) for rows in held)
    return (_AVERAGING if apart else 1.0) * (1 + _OPTIMISM * len(held) / sum(map(len, held)))


def _band(held: _Held, offered: Ramps, link: str, allowance: float, signed: bool) -> Band | None:
    if len(errors := held.errors) < 2:
        return None
    position, counts = linked(held.predictions, link), as_counts(held.weights)
    model, sizes = fit_error_sizes(errors, position, held.inputs, offered, counts, held.halves)
    scores = errors / np.where(errors < 0, *sizes.T) * allowance
    drift = fit_drift(errors / sizes.mean(axis=1), counts, held.ahead, held.blocks)
    slopes = np.zeros(2)
    if link == "log":  # An offset can take a prediction far from all that were held out.
        centred = position - position.mean()
        slopes = ((centred @ np.log(sizes) + 0.5) / (centred @ centred + 1)).clip(0, 1)
    seen = np.array([position.min(), position.max()])
    return Band(model, Distribution.of(scores, counts), seen, slopes, signed, drift)


def match_quantiles(members: list[Member], folds: list[Fold], encoding: Encoding) -> None:
    """Shift a candidate's quantiles until each has its share of all held-out targets below it.

    One fold is too small to show an outer level, and a refit has no rows of its own to show it.
    """
    assert isinstance(encoding.target, Values)
    judged, levels = encoding.judged, encoding.target.quantiles
    parts = ((folds[m.index % len(folds)].validation, m.held_out) for m in members)
    outputs = pooled(
        ((r, o) for r, o in parts if r is not None and o is not None), len(judged.dataset.y)
    )
    assert outputs is not None
    held, shifts = np.flatnonzero(~np.isnan(outputs).all(axis=1)), np.zeros(outputs.shape[1])
    held = held[:: 1 + (len(held) - 1) // _QUANTILE_ROWS]
    y, weights = judged.data.y[judged.rows(held)], judged.dataset.weights
    weights = np.ones(len(held)) if weights is None else weights[held]
    for output, predicted in enumerate(outputs[held].T):
        target, level = divmod(output, len(levels))
        if (known := np.isfinite(errors := y[:, target] - predicted)).any():
            shifts[output] = Distribution.of(errors[known], weights[known]).quantiles(levels)[level]
    for member in members:
        assert member.held_out is not None
        member.held_out, member.unmatched = member.held_out + shifts, False
        # A checkpoint or a trainer may still hold the array.
        member.intercepts = [*member.intercepts[:-1], member.intercepts[-1].copy()]
        output_intercepts(member)[:] += shifts
