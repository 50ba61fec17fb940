"""The range of each column of X, and how much a fitted regressor's predictions depend on it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skmlp._base.typing import NDArray, Preprocessor
from skmlp._data import shards
from skmlp._data.dataset import Dataset
from skmlp._fit.effects import Effects, has_plain_columns, sample_of
from skmlp._model.novelty import Novelty, categories_of, numbers_in, origins_of, reader_of
from skmlp._model.predictor import Predictor
from skmlp.preprocessing import TabularPreprocessor
from skmlp.preprocessing._encoders import Numbers
from skmlp.preprocessing._input.cells import ANY_DATE

#: Among more columns than this, no single one says enough to be worth the time.
_MOST_COLUMNS = 512
_SAMPLE_ROWS = 1000
#: All columns share so many predictions. Each gets between so many rows.
_PREDICTIONS, _FEWEST_ROWS, _MOST_ROWS = 3072, 16, 256
#: A random walk's variance after some time is six times that around its mean over that time. One
#: path often shows much less than its pace, for which 90% intervals need this factor instead.
_WALK = 16.0


@dataclass(frozen=True, eq=False)
class ColumnSurvey:
    """Variances are those of a column's effect, by column and target, in squares of `unit`."""

    rows: NDArray  # a sample of the training rows, in random order
    effects: Effects  # for that sample
    unit: NDArray  # for each target
    origins: NDArray  # as `origins_of` gives them
    categorical: NDArray  # columns of `reader_of`
    of_categories: NDArray
    numeric: NDArray  # those that vary, dates among them
    are_dates: NDArray
    numbers: NDArray  # their values in the sample
    low: NDArray
    high: NDArray
    was_missing: NDArray
    of_numbers: NDArray
    of_time: NDArray  # the same of a date or time without its calendar, and NaN for other numbers

    @classmethod
    def of(cls, model: Predictor, dataset: Dataset, seed: int) -> Self | None:
        """From the training rows. It is None where X has no columns that skmlp reads itself."""
        preprocessor = model.voters[0].preprocessor
        if not (model.columns and has_plain_columns(preprocessor, dataset.X)):
            return None
        origins = origins_of(preprocessor, model.columns["n_features_in_"])
        numeric, are_dates = _numeric_columns(preprocessor, origins != dataset.offset_column)
        categorical = np.array(list(categories_of(preprocessor)), np.intp)
        if not 0 < len(numeric) + len(categorical) <= _MOST_COLUMNS:
            return None
        low, high, was_missing = _ranges(dataset, preprocessor, numeric)
        varies = (low < high) & np.isfinite(high - low)
        numeric, are_dates = numeric[varies], are_dates[varies]
        are_times = are_dates | (origins[numeric] == dataset.time_column)

        rows = np.random.default_rng(seed).permutation(len(dataset.y))[:_SAMPLE_ROWS]
        sample, columns = sample_of(dataset, rows), [*numeric.tolist(), *categorical.tolist()]
        effects = Effects.of(model, sample, len(rows))
        n_rows = min(max(_PREDICTIONS // (len(columns) + 1), _FEWEST_ROWS), _MOST_ROWS, len(rows))
        unit = np.fmax.reduce(np.abs(dataset.y.reshape(len(dataset.y), -1)), initial=1e-300)

        def variances(columns: list[int], *, calendar: bool) -> NDArray:
            whole, without = effects.predictions(columns, n_rows, calendar=calendar)
            return np.nan_to_num(np.mean(((whole - without) / unit) ** 2, axis=1), posinf=0)

        of_numbers, of_categories = np.split(variances(columns, calendar=True), [len(numeric)])
        of_time = np.full(of_numbers.shape, np.nan)
        if are_times.any():
            of_time[are_times] = variances(numeric[are_times].tolist(), calendar=False)
        numbers = shards.apply(lambda X: numbers_in(reader_of(X, preprocessor), numeric), sample)
        return cls(
            rows=rows,
            effects=effects,
            unit=unit,
            origins=origins,
            categorical=categorical,
            of_categories=of_categories,
            numeric=numeric,
            are_dates=are_dates,
            numbers=numbers[np.arange(len(rows))],
            low=low[varies],
            high=high[varies],
            was_missing=was_missing[varies],
            of_numbers=of_numbers,
            of_time=of_time,
        )

    @property
    def of_lines(self) -> NDArray:
        """The variances that a line in each numeric column could account for."""
        return np.where(np.isnan(self.of_time), self.of_numbers, self.of_time)

    def novelty(self, sizes: NDArray) -> Novelty:
        """For errors of these mean sizes, by target, and a model that has no lines."""
        scale = np.nan_to_num((self.unit / sizes) ** 2, posinf=0)
        shares = np.ma.masked_invalid((self.numbers - self.low) / (self.high - self.low))
        spread = np.maximum(shares.var(axis=0).filled(1), 1e-4)[:, None]
        return Novelty(
            self.numeric,
            self.low,
            self.high,
            if_missing=scale * self.of_numbers * ~self.was_missing[:, None],
            walk=scale * _WALK * np.nan_to_num(self.of_time),
            # A straight effect has this squared slope. Beyond the range, all of it may be wrong.
            tilt=scale * self.of_lines / spread,
            categorical=self.categorical,
            if_unseen=scale * self.of_categories,
        )


def _numeric_columns(preprocessor: Preprocessor, are_inputs: NDArray) -> tuple[NDArray, NDArray]:
    """The columns that a network reads as numbers or dates, and which of them are dates."""
    if not isinstance(preprocessor, TabularPreprocessor):
        return np.flatnonzero(are_inputs), np.zeros(are_inputs.sum(), bool)
    if (found := preprocessor.table_encoder_.find(Numbers)) is None:
        return np.zeros(0, np.intp), np.zeros(0, bool)
    numbers = found[0]
    return numbers.columns[numbers.scaled], numbers.kinds[numbers.scaled] & ANY_DATE > 0


def _ranges(
    dataset: Dataset, preprocessor: Preprocessor, columns: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """Each column's ends, and whether it was ever missing."""
    X = dataset.table()
    table = reader_of(shards.local(X), preprocessor)
    ends = []
    for span in table.chunks(table.n_columns) if len(columns) else ():
        values = table.numbers(span, columns)[0]
        ends.append([np.fmin.reduce(values), np.fmax.reduce(values), np.isnan(values).any(axis=0)])
    if isinstance(X, shards.Sharded):
        ends = [part for parts in X.collective.gather("the ranges", ends) for part in parts]
    stacked: NDArray = np.reshape(ends, (len(ends), 3, len(columns)))
    lows, highs, missing = stacked[:, 0], stacked[:, 1], stacked[:, 2]
    low, high = np.fmin.reduce(lows, initial=np.inf), np.fmax.reduce(highs, initial=-np.inf)
    return low, high, missing.sum(axis=0) > 0
