"""The line along ``time_feature``: a forecast starts from the latest level, and follows the trend.

The networks predict every training row as if its linear time were the last. What they then miss is
a series without its calendar and other columns, whose end and slope are found by smoothing.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skmlp._base.typing import NDArray, Table
from skmlp._data.dataset import Dataset
from skmlp._fit.effects import sample_of
from skmlp._fit.lines import DOUBT
from skmlp._fit.smoothing import Backtest, Sums, averaged, seasonal
from skmlp._fit.survey import ColumnSurvey
from skmlp._model.lines import Line, Series, limits_of, saturated, year_parts
from skmlp._model.novelty import Novelty, categories_of, numbers_in, reader_of
from skmlp._model.predictor import Predictor
from skmlp.preprocessing._encoders.levels import table_levels
from skmlp.preprocessing._input.cells import DAY

_MOST_ROWS, _FEWEST_PERIODS, _MOST_PERIODS = 30_000, 5, 256
#: The columns with the largest effects are tried as series. Each series needs so many rows.
_MOST_TRIED, _MOST_SERIES, _FEWEST_SERIES_ROWS = 4, 1000, 10
#: The backtest knows the calendar of its future, and sees only short horizons. On real series the
#: errors then grow about this many times as fast.
_OPTIMISM = 3.0
#: Rows that were held out lie about this share of the training time ahead.
_VALIDATED = 0.05


class Forecast(NamedTuple):
    """The line, and by target the deviations that its errors gain in one width of time."""

    line: Line
    walk: NDArray  # of a wandering level
    tilt: NDArray  # of a wrong slope
    bias: NDArray  # the mean error in training, which a loss such as the absolute error leaves

    def levelled(self, predictions: NDArray, y: NDArray, weights: NDArray) -> NDArray:
        """Held-out predictions without their lag behind a trend, which the line makes up for."""
        relative, weights = self.line.relative, weights[:, None] * ~np.isnan(y)
        scales = np.where(relative, np.abs(predictions), 1)
        lags = np.nansum(weights * (y - predictions - self.bias), axis=0)
        return predictions + scales * np.nan_to_num(lags / np.sum(weights * scales, axis=0))


class _Deviations(NamedTuple):
    """How far some training rows lie from their predictions at the last time, by row and target."""

    values: NDArray  # in units of `scales`
    weights: NDArray
    relative: NDArray  # for each target, whether its rows' scales are those predictions
    scales: NDArray  # for each target, their root mean square
    bias: NDArray


def fit_forecast(
    model: Predictor, dataset: Dataset, survey: ColumnSurvey, of_means: bool, n_threads: int
) -> Forecast | None:
    """None without ``time_feature``, with too few times, or if ``monotonic_cst`` constrains it."""
    time, column = dataset.time, int(np.argmax(survey.origins == dataset.time_column))
    is_constrained = dataset.directions is not None and dataset.directions[survey.origins[column]]
    if time is None or column not in survey.numeric or is_constrained:
        return None
    last, first = float(time.max()), float(np.quantile(time, 0.01, method="lower"))
    moments = np.unique(time[time >= first])
    if (n_periods := min(len(moments), _MOST_PERIODS)) < _FEWEST_PERIODS:
        return None
    chances = np.random.default_rng(0).random(len(time)) * ((first < time) & (time < last))
    rows = np.sort(np.argsort(chances, kind="stable")[:_MOST_ROWS])
    shares = ((time[rows] - first) / (last - first)).clip(0)
    periods = np.rint(shares * (n_periods - 1)).astype(np.intp)

    limits = limits_of([], model.columns["n_features_in_"])
    limits[:, column] = last
    at_end = model.with_preprocessors(saturated([v.preprocessor for v in model.voters], limits))
    X, engine = sample_of(dataset, rows), survey.effects.engine
    latest = _predict(at_end, X, len(rows), engine, n_threads)
    usual = None if of_means else _predict(model, X, len(rows), engine, n_threads)
    found = _deviations(dataset, rows, latest, usual, model.value_target.link, survey.unit)
    values, weights, relative = found[:3]
    unit = np.where(relative, 1, survey.unit)

    season, step = None, np.median(np.diff(moments))
    if survey.are_dates[survey.numeric == column].any() and step < 100 * DAY:
        n_parts = 12 if step > 15 * DAY else 24
        parts = year_parts(time[rows], n_parts)
        targets = zip(values.T, weights.T, relative, strict=True)
        season = np.column_stack([seasonal(parts, n_parts, *target) for target in targets])
        own = season[parts % n_parts]
        values = (values - own) / (1 + relative * own)
        season = season * unit

    backtest = Backtest.of(n_periods)
    series, places = _best_series(model, X, survey, column, backtest, periods, values, weights)
    pairs = zip(values.T, weights.T, strict=True)
    each = [_smoothed(backtest, Sums.of(periods, places, *pair)) for pair in pairs]
    levels, slopes, walk, tilt = (np.array(part).T for part in zip(*each, strict=True))
    levels = levels.clip(np.where(relative, -0.99, -np.inf))
    slopes = slopes / np.where(relative, 1 + levels, 1)
    if not np.isfinite(levels + slopes).all():
        return None
    line = Line(column, last, last - first, unit * levels, unit * slopes, relative, series, season)
    return Forecast(line, walk * found.scales, tilt * found.scales, found.bias)


def _predict(model: Predictor, X: Table, n_rows: int, engine: str, n_threads: int) -> NDArray:
    def compute(rows: Table) -> NDArray:
        return model.predictions(model.raws(model.pooled(rows, review=False), engine, n_threads))

    predictions = model.by_chunks(
        X, n_rows, compute, len(model.voters) * model.target.n_raw_outputs
    )
    return predictions[:, :, model.value_target.middle_level]


def _deviations(
    dataset: Dataset,
    rows: NDArray,
    latest: NDArray,
    usual: NDArray | None,
    link: str,
    unit: NDArray,
) -> _Deviations:
    """The ``usual`` predictions, each at its own time, are given unless they are means."""
    y = dataset.y.reshape(len(dataset.y), -1)[rows]
    weights = np.ones(len(rows)) if dataset.weights is None else dataset.weights[rows]
    weights, y = (weights[:, None] / weights.max() * ~np.isnan(y)).clip(1e-30), np.nan_to_num(y)
    # An amount grows in proportion, in a small store as in a large one.
    is_amount = ((latest > 0) & (y >= 0)).all(axis=0) & (dataset.offsets is None)
    relative = np.asarray(is_amount | (link == "log"))
    scales = np.where(relative, latest, unit)

    def mean(values: NDArray) -> NDArray:
        return np.average(values, axis=0, weights=weights)

    bias = np.zeros(len(unit)) if usual is None else mean(y - usual)
    values = np.nan_to_num((y - latest) / scales - bias / mean(scales), posinf=0, neginf=0)
    # An outlier must not become the level, but it still counts for the mean.
    cut = values.clip(*np.quantile(values, [0.002, 0.998], axis=0))
    values = cut + mean(scales * (values - cut)) / mean(scales)
    squares = (scales / unit) ** 2  # So weighted, each row counts as in the squared error of y.
    return _Deviations(values, weights * squares, relative, unit * np.sqrt(mean(squares)), bias)


def _best_series(
    model: Predictor,
    X: Table,
    survey: ColumnSurvey,
    time_column: int,
    backtest: Backtest,
    periods: NDArray,
    values: NDArray,
    weights: NDArray,
) -> tuple[Series | None, NDArray]:
    """The column whose values are best forecast each by itself, and each row's place among them."""
    preprocessor = model.voters[0].preprocessor
    table = reader_of(X, preprocessor)

    def loss(places: NDArray) -> float:
        sums = Sums.of(periods, places, values[:, 0], weights[:, 0])
        return min(forecaster.loss for forecaster in backtest.forecasters(sums, []))

    options: list[tuple[Series | None, NDArray]] = [(None, np.zeros(len(periods), np.intp))]
    columns = np.append(survey.numeric, survey.categorical)
    sizes = np.vstack([survey.of_numbers, survey.of_categories])[:, 0]
    for column in columns[np.argsort(-sizes, kind="stable")].tolist():
        if category := categories_of(preprocessor).get(column):
            names = {level: name for name, level in category["levels"].items()}
            common: list[str] | list[float] = [
                names[int(k)] for k in _common(table_levels(category, table)) if k
            ]
        else:
            common = _common(numbers_in(table, np.array([column]))[:, 0])
        if column != time_column and len(common) > 1:
            series = Series(column, common)
            options.append((series, series.places(table, preprocessor)))
        if len(options) > _MOST_TRIED:
            break
    return min(options, key=lambda option: loss(option[1])) if len(options) > 1 else options[0]


def _common(cells: NDArray) -> list[float]:
    """The values that have enough rows for a series, if most rows have such a value."""
    values, counts = np.unique(cells[cells == cells], return_counts=True)
    commonest = np.sort(np.argsort(-counts, kind="stable")[:_MOST_SERIES])
    kept = commonest[counts[commonest] >= _FEWEST_SERIES_ROWS]
    return values[kept].tolist() if 2 * counts[kept].sum() > len(cells) else []


def _smoothed(backtest: Backtest, sums: Sums) -> tuple[NDArray, NDArray, float, float]:
    """One target's level and slope for each series, and its `Forecast.walk` and `Forecast.tilt`."""
    pooled = sums.pooled()
    shared = backtest.forecasters(pooled, [])
    best = common = averaged(shared)
    if sums.weights.shape[1] > 1:
        best = averaged(shared + backtest.forecasters(sums, [backtest.trend(pooled)]))
    levels, slopes = best.levels[-1].copy(), best.slopes[-1].copy()
    levels[0], slopes[0] = common.levels[-1, 0], common.slopes[-1, 0]
    mean_square = sums.weights.sum(axis=0) @ slopes**2 / sums.weights.sum()
    walk = np.sqrt(_OPTIMISM * backtest.growth(sums, best))
    return levels, slopes, walk, DOUBT * np.sqrt(mean_square)


def with_forecast(novelty: Novelty, forecast: Forecast, sizes: NDArray) -> Novelty:
    """The variance that the backtest adds at later times, for errors of these mean sizes."""
    line, place = forecast.line, novelty.numeric == forecast.line.column
    high = novelty.high + place * _VALIDATED * line.width
    widths = (high - novelty.low)[place] / line.width
    walk, tilt = novelty.walk.copy(), novelty.tilt.copy()
    walk[place] = np.nan_to_num(widths * (forecast.walk / sizes) ** 2)
    tilt[place] = np.nan_to_num((widths * forecast.tilt / sizes) ** 2)
    return replace(novelty, high=high, walk=walk, tilt=tilt)
