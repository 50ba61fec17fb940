"""Which columns' effects go on in a straight line beyond their training range."""

from dataclasses import replace

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._data.dataset import Dataset
from skmlp._fit.effects import reads_like_first
from skmlp._fit.survey import ColumnSurvey
from skmlp._model.lines import Line
from skmlp._model.novelty import Novelty
from skmlp._model.predictor import Predictor
from skmlp.preprocessing import TabularPreprocessor

#: The columns with the largest effects share so many predictions. Each gets at least so many rows.
_MOST_COLUMNS, _PREDICTIONS, _FEWEST_ROWS = 24, 4096, 300
#: An effect must stand this many standard errors from zero as a whole, and a slope this many.
_WHOLE_EVIDENCE, _EVIDENCE = 15.0, 3.0
#: The correlation above which columns get no line.
_TWINS = 0.95
#: The share of a column's slope that is in doubt beyond its range, if a line continues it.
DOUBT = 0.4


def can_have_lines(model: Predictor) -> bool:
    """Only the tabular preprocessor can clip at the training range, and ``clip=None`` opts out."""
    clips = getattr(model.params["preprocessor"], "clip", True) is not None
    is_tabular = model.params.get("preset", "classic") != "classic"
    return (
        is_tabular
        and clips
        and all(
            type(voter.preprocessor) is TabularPreprocessor
            and reads_like_first(model, voter.preprocessor)
            for voter in model.voters
        )
    )


def fit_lines(survey: ColumnSurvey, dataset: Dataset, link: str) -> list[Line]:
    """From the training rows. Dates get none: a level that wanders would pass for a slope."""
    y = dataset.y.reshape(len(dataset.y), -1)[survey.rows]
    weights = np.ones(len(y)) if dataset.weights is None else dataset.weights[survey.rows]
    weights = weights[:, None] / weights.max() * ~np.isnan(y)
    noise = np.ma.masked_invalid((y - survey.effects.predictions([], len(y))[0]) / survey.unit)
    evidence = np.max(len(y) * survey.of_lines / noise.var(axis=0).filled(np.inf), axis=1)
    evidence = np.nan_to_num(evidence) * np.isnan(survey.of_time[:, 0])
    evidence *= ~_have_twins(survey)
    places = np.argsort(-evidence, kind="stable")[:_MOST_COLUMNS]
    if not len(places := places[evidence[places] > _WHOLE_EVIDENCE**2]):
        return []

    n_rows = min(max(_PREDICTIONS // len(places), _FEWEST_ROWS), len(y))
    y, weights = np.nan_to_num(y[:n_rows]), weights[:n_rows]
    columns = survey.numeric[places].tolist()
    whole, without = survey.effects.predictions(columns, n_rows)
    # A partial residual is what the other columns leave of the target, in the units of the link.
    unit, residuals = survey.unit, (y - without) / survey.unit
    if link == "log":
        unit, residuals = np.ones(len(unit)), np.log(whole / without) + y / whole - 1
        weights = weights * whole / survey.unit

    lines = []
    for place, column, partial in zip(places, columns, residuals, strict=True):
        low, high = float(survey.low[place]), float(survey.high[place])
        for edge, width in (low, low - high), (high, high - low):
            distance = (survey.numbers[:n_rows, place] - edge) / width
            pairs = zip(partial.T, weights.T, strict=True)
            slopes = unit * np.array([[_lasting_slope(distance, *pair) for pair in pairs]])
            if np.isnan(slopes).all():
                continue
            slopes = np.nan_to_num(slopes)
            if dataset.directions is not None:
                slopes *= slopes * width * dataset.directions[survey.origins[column]] >= 0
            relative = np.full(len(unit), link == "log")
            lines.append(Line(column, edge, width, np.zeros(slopes.shape), slopes, relative))
    return lines


def _have_twins(survey: ColumnSurvey) -> NDArray:
    """Which numeric columns nearly repeat another, as in a spectrum.

    A model may lean on their small difference, which is lost if one stops and the other goes on.
    """
    shares = (survey.numbers - survey.low) / (survey.high - survey.low)
    centred = np.ma.masked_invalid(shares).anom(axis=0).filled(0)
    centred /= np.linalg.norm(centred, axis=0) + 1e-300
    return np.sum(np.abs(centred.T @ centred) > _TWINS, axis=0) > 1


def _lasting_slope(x: NDArray, y: NDArray, weights: NDArray) -> float:
    """The slope of the greatest quarter of x, as far as the rows before it predict it.

    An effect that flattens towards that quarter is taken to flatten as much again. The result is
    NaN if there are too few values to tell.
    """
    known = np.isfinite(x + y + weights) & (weights > 0)
    if np.count_nonzero(known) < 20:
        return np.nan
    x, y, weights = x[known], y[known], weights[known]
    start, cut = np.quantile(x, [0.4, 0.75], method="lower")

    def slope(rows: NDArray) -> tuple[float, float]:
        return _slope(x[rows], y[rows], weights[rows])

    (outer, outer_error), (inner, inner_error) = slope(x >= cut), slope((start <= x) & (x <= cut))
    if not np.isfinite(doubt := np.hypot(outer_error, inner_error)):
        return np.nan
    both, error = slope(x >= start)
    if abs(outer - inner) < 2 * doubt and abs(both) > _EVIDENCE * error:
        return both
    if abs(outer) > _EVIDENCE * outer_error and outer * inner > 0:
        return outer * min(outer / inner, 1)
    return 0.0


def _slope(x: NDArray, y: NDArray, weights: NDArray) -> tuple[float, float]:
    """That of least squares, and its standard error (HC3). Both are NaN if x is constant."""
    if x.min() == x.max():
        return np.nan, np.nan
    shares = weights / weights.sum()
    x, y = x - shares @ x, y - shares @ y
    pulls = shares * x / (shares @ x**2)
    slope, leverage = pulls @ y, shares + pulls * x
    return float(slope), float(np.linalg.norm(pulls * (y - slope * x) / (1 - leverage)))


def with_lines(novelty: Novelty, lines: list[Line]) -> Novelty:
    """The extra variance is smaller for columns that are extrapolated linearly."""
    has_line = np.isin(novelty.numeric, [line.column for line in lines if line.slopes.any()])
    return replace(novelty, tilt=novelty.tilt * np.where(has_line, DOUBT**2, 1)[:, None])
