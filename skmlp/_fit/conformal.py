"""What a regressor's held-out errors say of new rows: intervals, and where quantiles must lie."""

from dataclasses import replace

import numpy as np

from skmlp._base.blas import one_blas_thread
from skmlp._base.typing import Matrix, NDArray
from skmlp._data.folds import Fold
from skmlp._data.values import Values
from skmlp._fit.encoding import Encoded, Encoding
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


def fit_intervals(
    answers: NDArray | None, encoding: Encoding, folds: list[Fold], seed: int
) -> Intervals | str:
    """From the answers for the rows that were judged, which are NaN where none held one out."""
    if answers is None:
        return "unvalidated"
    target, judged = encoding.target, encoding.validation or encoding.training
    assert isinstance(target, Values)
    rng, predictions = np.random.default_rng(seed), answers[:, :, target.middle_level]
    rows = _sample(judged, predictions, rng)
    if len(rows) < 2:
        return "unvalidated"
    dataset, predictions = judged.dataset, predictions[rows]
    errors = dataset.y[rows].reshape(predictions.shape) - predictions
    weights = np.ones(len(rows)) if dataset.weights is None else dataset.weights[rows]
    halves = _halves(len(rows), None if dataset.groups is None else dataset.groups[rows], rng)
    all_y = [part.y.reshape(-1, target.n_targets) for part in (encoding.training.dataset, dataset)]
    allowance = _allowance(folds)
    bands: list[Band | None] = [None] * target.n_targets
    with one_blas_thread(), np.errstate(all="ignore"):
        matrix = judged.data.X[judged.rows(rows)]
        columns = _telling_columns(matrix, predictions)
        inputs = chosen_inputs(matrix, columns)
        offered = input_ramps(inputs)
        for j, known in enumerate(np.isfinite(errors).T):
            if known.sum() > 1:
                own = errors[known, j], predictions[known, j], inputs[known], weights[known]
                band = _band(*own, halves[known], offered, target.link, allowance)
                bands[j] = replace(band, signed=any((y[:, j] < 0).any() for y in all_y))
    return Intervals(columns, bands)


def _sample(judged: Encoded, predictions: NDArray, rng: np.random.Generator) -> NDArray:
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


def _band(
    errors: NDArray,
    predictions: NDArray,
    inputs: NDArray,
    weights: NDArray,
    halves: NDArray,
    offered: Ramps,
    link: str,
    allowance: float,
) -> Band:
    position, counts = linked(predictions, link), as_counts(weights)
    model, sizes = fit_error_sizes(errors, position, inputs, offered, counts, halves)
    scores = errors / np.where(errors < 0, *sizes.T) * allowance
    slopes = np.zeros(2)
    if link == "log":  # An offset can take a prediction far from all that were held out.
        centred = position - position.mean()
        slopes = ((centred @ np.log(sizes) + 0.5) / (centred @ centred + 1)).clip(0, 1)
    seen = np.array([position.min(), position.max()])
    return Band(model, Distribution.of(scores, counts), seen, slopes, signed=True)


def match_quantiles(members: list[Member], folds: list[Fold], encoding: Encoding) -> None:
    """Shift a candidate's quantiles until each has its share of all held-out targets below it.

    One fold is too small to show an outer level, and a refit has no rows of its own to show it.
    """
    assert isinstance(encoding.target, Values)
    judged, levels = encoding.validation or encoding.training, encoding.target.quantiles
    n_rows, n_outputs = len(judged.dataset.y), encoding.target.n_raw_outputs
    sums, counts, shifts = np.zeros((n_rows, n_outputs)), np.zeros(n_rows), np.zeros(n_outputs)
    for member in members:
        rows = folds[member.index % len(folds)].validation
        assert rows is not None
        assert member.held_out is not None
        np.add.at(sums, rows, member.held_out)
        counts += np.bincount(rows, minlength=n_rows)
    held = np.flatnonzero(counts)[:: -(-np.count_nonzero(counts) // _QUANTILE_ROWS)]
    y, weights = judged.data.y[judged.rows(held)], judged.dataset.weights
    weights = np.ones(len(held)) if weights is None else weights[held]
    for output, total in enumerate(sums[held].T):
        target, level = divmod(output, len(levels))
        if (known := np.isfinite(errors := y[:, target] - total / counts[held])).any():
            shifts[output] = Distribution.of(errors[known], weights[known]).quantiles(levels)[level]
    for member in members:
        assert member.held_out is not None
        member.held_out, member.unmatched = member.held_out + shifts, False
        # A checkpoint or a trainer may still hold the array.
        member.intercepts = [*member.intercepts[:-1], member.intercepts[-1].copy()]
        output_intercepts(member)[:] += shifts
