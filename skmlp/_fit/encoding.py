"""The rows as an engine reads them: all of them, and as each member gets them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skmlp._base.typing import NDArray, Preprocessor
from skmlp._data import shards
from skmlp._data.dataset import Dataset, transformed
from skmlp._data.folds import Fold
from skmlp._data.target import Target
from skmlp._engine.settings import Data
from skmlp._training.plan import TaskData
from skmlp.preprocessing import TabularPreprocessor
from skmlp.preprocessing._fold_encoding.fold_encoder import FoldEncoder


class EncodedRows(NamedTuple):
    """A dataset as an engine's data."""

    dataset: Dataset
    data: Data
    counted: NDArray  # the dataset's rows that still weigh something under ``class_weight``
    #: Where ``data.X`` is X itself, with its rows of weight zero: the place of each other row.
    places: NDArray | None

    def rows(self, chosen: NDArray | None = None) -> NDArray:
        """The places in ``data`` of some of the dataset's rows; by default, of those that count."""
        chosen = self.counted if chosen is None else chosen
        return chosen if self.places is None else self.places[chosen]

    def through(self, preprocessor: Preprocessor) -> Data:
        """The same rows as another preprocessor gives them."""
        return self.data._replace(X=transformed(self.dataset, preprocessor, self.data.y.dtype)[0])


@dataclass(frozen=True, eq=False)
class Encoding:
    """The fitted transformers, and what they make of the training and validation rows."""

    name: str  # among the fit's decisions
    target: Target
    preprocessor: Preprocessor  # without generated features, unless it is trained further
    weight_scale: float  # the engine sees the sample weights divided by it
    training: EncodedRows
    validation: EncodedRows | None
    fold_encoder: FoldEncoder | None  # if some inputs depend on which rows a member trains on

    @property
    def judged(self) -> EncodedRows:
        """The rows of which folds hold some out: those of X_val, or else those of X."""
        return self.validation or self.training

    def rows_of(self, fold: Fold) -> tuple[NDArray, NDArray | None]:
        """A fold's places in the engine's data."""
        validation = None if fold.validation is None else self.judged.rows(fold.validation)
        return self.training.rows(fold.training), validation

    def task_data(
        self,
        fold: Fold,
        preprocessor: Preprocessor,
        refit: bool,
        seed: int,
        validated: bool = False,
    ) -> TaskData:
        """One member's rows. If it has been ``validated``, only those of its refit are encoded."""
        rows, (training_rows, validation_rows) = self.training.rows(), self.rows_of(fold)
        if validated and not self.validation:
            return TaskData(self._data(preprocessor, rows, seed), rows, rows)
        data, held, refit_data = self._data(preprocessor, training_rows, seed), None, None
        if self.validation:
            is_shared = preprocessor is self.preprocessor
            held = self.validation.data if is_shared else self.validation.through(preprocessor)
            if refit:
                refit_data = self._joined([(data, rows), (held, self.validation.rows())])
        elif refit and data.X is not self.training.data.X:
            refit_data = self._data(preprocessor, rows, seed).take(rows)
        return TaskData(data, rows, training_rows, validation_rows, held, refit_data)

    def _data(self, preprocessor: Preprocessor, training_rows: NDArray, seed: int) -> Data:
        if self.fold_encoder and isinstance(preprocessor, TabularPreprocessor):
            matrix = self.fold_encoder.matrix(preprocessor.table_encoder_, training_rows, seed)
            return self.training.data._replace(X=matrix)
        if preprocessor is self.preprocessor:
            return self.training.data
        return self.training.through(preprocessor)

    def _joined(self, parts: list[tuple[Data, NDArray]]) -> Data:
        """For a refit after X_val was given: the training and the validation rows together."""
        unweighted = np.asarray(1 / self.weight_scale, self.training.data.y.dtype)
        weights = [
            np.full(len(r), unweighted) if d.weights is None else d.weights[r] for d, r in parts
        ]
        return Data(
            shards.stack([shards.take(data.X, rows) for data, rows in parts]),
            np.concatenate([data.y[rows] for data, rows in parts]),
            np.concatenate(weights),
        )


def spread(values: NDArray, places: NDArray | None, n_rows: int) -> NDArray:
    """Values for some rows, placed among all rows. The others are never read, but are valid."""
    if places is None:
        return values
    everywhere = np.repeat(values[:1], n_rows, axis=0)
    everywhere[places] = values
    return everywhere
