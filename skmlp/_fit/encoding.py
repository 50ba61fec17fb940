"""From datasets to the rows that an engine reads, and to the profile that the recipe needs."""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.base import clone

from skmlp._base.checks import is_word
from skmlp._base.typing import Matrix, NDArray
from skmlp._data import inputs, joint_fit, shards
from skmlp._data.dataset import Dataset
from skmlp._data.folds import Fold
from skmlp._data.missing import filled
from skmlp._data.target import Target
from skmlp._data.values import Values, check_range
from skmlp._engine.settings import Data
from skmlp._fit.call import Call
from skmlp._model.predictor import Candidate, readable
from skmlp._network.inputs import numbers_of
from skmlp._params.evolved_fields import Settings
from skmlp._params.fields import MLPSettings
from skmlp._params.profile import DataProfile
from skmlp._training.plan import TaskData
from skmlp.preprocessing import TabularPreprocessor
from skmlp.preprocessing._fold_encoding.fold_encoder import FoldEncoder

_SAMPLE_ROWS, _SAMPLE_CELLS = 4096, 2**22


class Encoded(NamedTuple):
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


@dataclass(frozen=True, eq=False)
class Encoding:
    """The fitted transformers, and what they make of the training and validation rows."""

    target: Target
    preprocessor: Any
    weight_scale: float  # the engine sees the sample weights divided by it
    training: Encoded
    validation: Encoded | None
    folds: FoldEncoder | None = None  # if some inputs depend on which rows a member trains on
    continued: list[Any] | None = None  # the preprocessor of each member that is trained further
    _found: dict[Any, Any] = field(default_factory=dict)

    def for_fold(self, fold: Fold, generated_features: Any, seed: int) -> Any:
        """The preprocessor of a member that trains on this fold."""
        if self.folds is None:
            if generated_features:
                raise ValueError("generated_features needs all rows in one process, and recipe 2.")
            return self.preprocessor
        key = id(fold), generated_features
        if key not in self._found:
            self._found[key] = self.folds.fit(fold.training, generated_features, seed)
        return self._found[key]

    def facts_for(self, preprocessor: Any, profile: DataProfile) -> DataProfile:
        """The profile with a member's generated columns, which come last and are numeric."""
        if preprocessor is self.preprocessor or self.continued:
            return profile
        generated = np.arange(profile.n_inputs, n_inputs := len(preprocessor._sources()))
        return replace(profile, n_inputs=n_inputs, numeric=np.append(profile.numeric, generated))

    def rows_of(self, fold: Fold) -> tuple[NDArray, NDArray | None]:
        """A fold's places in the engine's data."""
        held = self.validation or self.training
        validation = None if fold.validation is None else held.rows(fold.validation)
        return self.training.rows(fold.training), validation

    def task_data(self, fold: Fold, preprocessor: Any, refit: bool, seed: int) -> TaskData:
        """One member's rows."""
        rows, (training_rows, validation_rows) = self.training.rows(), self.rows_of(fold)
        data, held = self._data(preprocessor, training_rows, seed), self.validation
        if held and preprocessor is not self.preprocessor:
            held = held._replace(data=_again(held, preprocessor))
        refit_data = None
        if refit and held:
            refit_data = self._joined([(data, rows), (held.data, held.rows())])
        elif refit and data.X is not self.training.data.X:
            refit_data = self._data(preprocessor, rows, seed).take(rows)
        return TaskData(data, rows, training_rows, validation_rows, held and held.data, refit_data)

    def _data(self, preprocessor: Any, training_rows: NDArray, seed: int) -> Data:
        own = self.training
        if self.folds is not None:
            return own.data._replace(X=self.folds.matrix(preprocessor, training_rows, seed))
        return own.data if preprocessor is self.preprocessor else _again(own, preprocessor)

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


def _again(encoded: Encoded, preprocessor: Any) -> Data:
    """The same rows through another preprocessor."""
    return encoded.data._replace(
        X=_transformed(encoded.dataset, preprocessor, encoded.data.y.dtype)[0]
    )


def encode(
    call: Call,
    training: Dataset,
    validation: Dataset | None,
    target: Target,
    settings: Settings,
    start: Candidate | None,
    recipe: int,
) -> Encoding:
    """Fit the preprocessor, unless a candidate is trained further, and transform all rows."""
    y, dtype, folds = _encoded_targets(training, target, settings), settings.dtype, None
    continued = _continued(call, start, training) if start else None
    preprocessor = (
        continued[0] if continued else _fresh_preprocessor(call, settings, target, recipe, training)
    )
    labels = y[:, 0] if y.shape[1] == 1 else filled(y, training.weights)
    if training.offsets is not None and target.out_activation == "identity":
        labels = _less_offsets(labels, training.offsets, target)
    if start or preprocessor is None:
        matrix, places = _transformed(training, preprocessor, dtype)
    else:
        if ours := isinstance(preprocessor, TabularPreprocessor):
            preprocessor._constrain(training.directions, training.offset_column)
        given = labels if ours else training.y
        matrix = joint_fit.fit_transform(preprocessor, training.table(), given, training.weights)
        checked = partial(inputs.as_matrix, dtype=dtype, source="the preprocessor's output")
        matrix, places = shards.apply(checked, matrix), None
    alone = not (isinstance(training.X, shards.Sharded) or call.incremental)
    if type(preprocessor) is TabularPreprocessor and preprocessor._recipe > 1 and alone:
        rows = training.table(), labels, training.weights, matrix, training.groups, training.time
        folds = FoldEncoder(preprocessor, *rows, again=start is not None)
        if training.groups is None:  # Copies of a row stay together in the folds too.
            training = replace(training, groups=folds.groups)
        if not start:
            preprocessor, matrix = folds.base, folds.inputs
        elif scipy.sparse.issparse(matrix):  # It holds no targets, and may have to be made dense.
            folds = None
    for member in start.members if start else ():
        matrix = shards.apply(partial(readable, member=member), matrix)
    weights = target.row_weights(y, training.weights)
    # A power of two near the weights' size. Dividing by it is exact, and suits float32.
    scale = 1.0 if weights is None else math.ldexp(0.5, math.frexp(weights.max())[1])
    own = _encoded(training, matrix, places, y, weights, scale)
    encoding = Encoding(target, preprocessor, scale, own, None, folds, continued)
    if validation is None:
        return encoding
    y = _encoded_targets(validation, target, settings)
    held, places = _transformed(validation, preprocessor, dtype)
    if hasattr(held, "nnz") and not hasattr(matrix, "nnz"):
        held = shards.apply(lambda rows: rows.toarray(), held)
    weights = target.row_weights(y, validation.weights)
    return replace(encoding, validation=_encoded(validation, held, places, y, weights, scale))


def _less_offsets(labels: NDArray, offsets: NDArray, target: Any) -> NDArray:
    """What the offsets leave of the encoded targets, which is all that inputs need tell."""
    scale = 1.0 if target.transformer is None else target.transformer.scale_
    return (labels.reshape(len(labels), -1) - offsets / scale).reshape(labels.shape)


def _continued(call: Call, start: Candidate, dataset: Dataset) -> list[Any]:
    """The members' preprocessors. A stream's learn the columns and levels that are new."""
    distinct = {id(preprocessor): preprocessor for preprocessor in start.preprocessors}
    for key, preprocessor in distinct.items():
        if call.incremental and isinstance(preprocessor, TabularPreprocessor):
            distinct[key] = preprocessor._updated(dataset.table(), dataset.weights)
    return [distinct[id(preprocessor)] for preprocessor in start.preprocessors]


def _encoded_targets(dataset: Dataset, target: Target, settings: Settings) -> NDArray:
    y = target.encode(dataset.y, f"y{dataset.suffix}")
    if isinstance(target, Values):
        check_range(y, dataset.y, settings.loss, settings.dtype, f"y{dataset.suffix}")
    return y


def _fresh_preprocessor(
    call: Call, settings: Settings, target: Target, recipe: int, dataset: Dataset
) -> Any:
    """An unfitted copy of the preprocessor. A built-in one is told of the fit's other settings."""
    preprocessor: Any = None if settings.preprocessor is None else clone(settings.preprocessor)
    if type(preprocessor) in inputs.BUILT_IN:
        preprocessor.dtype = settings.dtype.name
    if isinstance(preprocessor, TabularPreprocessor):
        preprocessor.target_type = "classes" if target.has_classes else "continuous"
        preprocessor._recipe = 1 if settings.preset == "classic" else recipe
        preprocessor._streamed = call.incremental and preprocessor._recipe > 1
        if preprocessor._recipe > 1:
            preprocessor._time_feature = dataset.time_column
            if isinstance(settings, MLPSettings):
                preprocessor._text_features = settings.text_features
                # The constructor's solver decides, so that all candidates read the same kinds.
                given = call.estimator.solver
                solver = None if is_word(given, "auto") else call.estimator._read("solver", given)
                preprocessor._tokens = not getattr(solver, "_full_batch", False)
        if not is_word(settings.categorical_features, "from_dtype"):
            preprocessor.categorical_features = settings.categorical_features
    return preprocessor


def _transformed(dataset: Dataset, preprocessor: Any, dtype: np.dtype) -> tuple[Matrix, Any]:
    """The network's inputs, and `Encoded.places`."""
    X, source = dataset.X, f"X{dataset.suffix}"
    plain = preprocessor is None and isinstance(X, np.ndarray) and X.dtype.kind == "f"
    if plain and dataset.kept is not None:
        with suppress(ValueError):  # The bad values may all lie in dropped rows.
            return inputs.as_matrix(X, dtype, source), dataset.kept
    transform = partial(inputs.transform, preprocessor, dtype=dtype, source=source)
    return shards.apply(transform, dataset.table()), None


def _encoded(
    dataset: Dataset, matrix: Matrix, places: Any, y: NDArray, weights: Any, scale: float
) -> Encoded:
    n_rows, dtype = matrix.shape[0], shards.local(matrix).dtype
    if places is None and n_rows != len(y):
        raise ValueError(f"The preprocessor made {n_rows} rows of {len(y)}.")
    counted = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
    if not len(counted):
        raise ValueError("class_weight gives every row a weight of zero.")
    if weights is not None:  # None rounds to zero, so no batch weighs nothing.
        weights = spread(np.maximum(weights / scale, 1e-30).astype(dtype), places, n_rows)
    y = spread(np.ascontiguousarray(y, dtype=dtype), places, n_rows)
    return Encoded(dataset, Data(matrix, y, weights), counted, places)


def spread(values: NDArray, places: NDArray | None, n_rows: int) -> NDArray:
    """Values for some rows, placed among all rows. The others are never read, but are valid."""
    if places is None:
        return values
    everywhere = np.repeat(values[:1], n_rows, axis=0)
    everywhere[places] = values
    return everywhere


def profile_of(encoding: Encoding, settings: Settings, seed: int, incremental: bool) -> DataProfile:
    """What the recipe may know, from a sample of the training rows."""
    training, target = encoding.training, encoding.target
    X, rows, groups = training.data.X, training.rows(), training.dataset.groups
    sparse = hasattr(X, "nnz")
    n_sampled = _SAMPLE_ROWS if sparse else min(_SAMPLE_ROWS, _SAMPLE_CELLS // X.shape[1] + 8)
    if isinstance(settings, MLPSettings) and settings.preset == "classic":
        embeds = settings.embedding and not is_word(settings.embedding, "auto")
        n_sampled = n_sampled if embeds or settings.weight_init == "data" else 1
    if len(drawn := rows) > n_sampled:
        drawn = np.sort(np.random.default_rng(seed).choice(rows, n_sampled, replace=False))
    sample = training.data.take(drawn)
    ours = isinstance(preprocessor := encoding.preprocessor, TabularPreprocessor)
    elements = preprocessor._long_vectors() if ours else np.zeros(0, np.int64)
    return DataProfile(
        task=target.task,
        out_activation=target.out_activation,
        n_rows=len(rows),
        n_units=len(rows) if groups is None else len(np.unique(groups[training.counted])),
        n_inputs=X.shape[1],
        numeric=np.setdiff1d(_numeric_columns(numbers_of(sample.X)), elements),
        n_outputs=target.n_raw_outputs,
        nonzeros_per_row=X.nnz / X.shape[0] if sparse else None,
        sample=sample,
        has_validation_set=encoding.validation is not None,
        incremental=incremental,
        fields=getattr(sample.X, "fields", ()),
        text_features=preprocessor._texts() if ours else None,
    )


def _numeric_columns(sample: Matrix) -> NDArray:
    """The columns of dense rows that have more than two values."""
    if scipy.sparse.issparse(sample):
        return np.empty(0, dtype=np.int64)
    between = (sample > sample.min(axis=0)) & (sample < sample.max(axis=0))
    return np.flatnonzero(between.any(axis=0)).astype(np.int64)
