"""Fitting the transformers of X and y, and encoding all rows with them."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse
from sklearn.base import clone

from skmlp._base.checks import is_word
from skmlp._base.typing import Matrix, NDArray, Preprocessor, Transformer
from skmlp._data import inputs, joint_fit, shards
from skmlp._data.dataset import Dataset, transformed
from skmlp._data.missing import filled
from skmlp._data.target import Target
from skmlp._data.values import Values, check_range
from skmlp._engine.settings import Data
from skmlp._fit.constraints import refuse_conflicts
from skmlp._fit.context import FitContext
from skmlp._fit.duplicates import looks_for_duplicates, originals_of, without_duplicates
from skmlp._fit.encoding import EncodedRows, Encoding, spread
from skmlp._fit.targets import fit_target
from skmlp._model.predictor import Candidate, readable
from skmlp._network.inputs import as_dense
from skmlp._params import validators
from skmlp._params.evolved_fields import Settings
from skmlp._params.fields import MLPSettings
from skmlp.preprocessing import AffineScaler, TabularPreprocessor
from skmlp.preprocessing._context import TableContext
from skmlp.preprocessing._fold_encoding.fold_encoder import FoldEncoder
from skmlp.preprocessing._fold_encoding.table import TrainingTable
from skmlp.preprocessing._input.reader import TableReader
from skmlp.preprocessing._tabular import with_encoder


class _Transformed(NamedTuple):
    """A fitted preprocessor, and what it makes of the training rows."""

    preprocessor: Preprocessor
    matrix: Matrix
    places: NDArray | None = None  # as in `EncodedRows`
    fold_encoder: FoldEncoder | None = None
    groups: NDArray | None = None  # a number for each row, which its duplicates share


def encode(context: FitContext, name: str, settings: Settings, start: Candidate | None) -> Encoding:
    """Fit the transformers, or take those of a candidate that is trained further."""
    _, training, validation = context.inputs
    target = _target(context, name, settings, start)
    refuse_conflicts(settings, training, target)
    y = _encoded_targets(training, target, settings)
    labels = _labels(y, training, target)
    if start:
        found = _with_earlier_preprocessor(context, settings, start, target, labels)
    else:
        found = _with_new_preprocessor(context, name, settings, target, labels)
    if training.groups is None:
        training = replace(training, groups=found.groups)

    weights = target.row_weights(y, training.weights)
    # A power of two near the weights' size. Dividing by it is exact, and suits float32.
    scale = 1.0 if weights is None else math.ldexp(0.5, math.frexp(weights.max())[1])
    own = _encoded_rows(training, found.matrix, found.places, y, weights, scale)
    held = _validation_rows(validation, found, target, settings, scale) if validation else None
    return Encoding(name, target, found.preprocessor, scale, own, held, found.fold_encoder)


def _target(context: FitContext, name: str, settings: Settings, start: Candidate | None) -> Target:
    fit = partial(fit_target, context.call, context.inputs.training, settings, start)
    # A user's transformer need not pickle, so it is fitted again.
    if start or type(settings.target_transformer) not in (AffineScaler, str):
        return fit()
    return context.decisions.settle(f"target of {name}", fit)


def _encoded_targets(dataset: Dataset, target: Target, settings: Settings) -> NDArray:
    y = target.encode(dataset.y, f"y{dataset.suffix}")
    if isinstance(target, Values):
        check_range(y, dataset.y, settings.loss, settings.dtype, f"y{dataset.suffix}")
    return y


def _labels(y: NDArray, dataset: Dataset, target: Target) -> NDArray:
    """What the tabular preprocessor learns from: the encoded targets, less any offsets."""
    labels = y[:, 0] if y.shape[1] == 1 else filled(y, dataset.weights)
    if dataset.offsets is None or not (isinstance(target, Values) and target.link == "identity"):
        return labels
    scale = 1.0 if target.transformer is None else target.transformer.scale_
    return (labels.reshape(len(labels), -1) - dataset.offsets / scale).reshape(labels.shape)


def _with_new_preprocessor(
    context: FitContext, name: str, settings: Settings, target: Target, labels: NDArray
) -> _Transformed:
    dataset = context.inputs.training
    if settings.preprocessor is None:
        found = _Transformed(None, *transformed(dataset, None, settings.dtype))
        return _with_duplicates_grouped(context, settings, found, target, labels)
    preprocessor, X = _configured(settings, target), dataset.table()
    checked = partial(inputs.as_matrix, dtype=settings.dtype, source="the preprocessor's output")
    if type(preprocessor) is not TabularPreprocessor:
        y = labels if isinstance(preprocessor, TabularPreprocessor) else dataset.y
        matrix = joint_fit.fit_transform(preprocessor, X, y, dataset.weights)
        matrix = _dense_unless_words(context, settings, shards.apply(checked, matrix))
        found = _Transformed(preprocessor, matrix)
        return _with_duplicates_grouped(context, settings, found, target, labels)

    if context.has_all_rows:
        preprocessor.generated_features = None  # Each fold searches for its own.
    told = _table_context(context, settings)

    def fitted_with(weights: NDArray | None, key: str) -> tuple[TabularPreprocessor, Matrix]:
        fit = partial(joint_fit.fit_tabular, clone(preprocessor), X, labels, weights, told)
        fitted = context.decisions.settle(key, fit)
        return fitted, shards.apply(
            checked, joint_fit.transform_training(fitted, X, labels, weights)
        )

    fitted, matrix = fitted_with(dataset.weights, f"preprocessor of {name}")
    if not context.has_all_rows:
        return _Transformed(fitted, matrix)
    originals = originals_of(context, settings, fitted, matrix, labels, target)
    if originals is not None:  # Counting duplicates would leak a row's class into its levels.
        weights = without_duplicates(dataset.weights, originals)
        fitted, matrix = fitted_with(weights, f"preprocessor of {name}, without copies")
    by_fold = _fold_encoder(context, settings, fitted, matrix, labels, originals)
    if fitted.target_encoding:
        by_fold = by_fold.with_emphasis()
    fitted = with_encoder(fitted, by_fold.encoder)
    return _Transformed(fitted, by_fold.all_inputs, None, by_fold, by_fold.table.units)


def _dense_unless_words(context: FitContext, settings: Settings, matrix: Matrix) -> Matrix:
    """A user's transformer may return a sparse matrix for rows that are an ordinary table."""
    local = shards.local(matrix)
    if settings.preset == "classic" or not scipy.sparse.issparse(local):
        return matrix
    find_layout = context.defaults.encoding_rules(settings.preset).find_layout
    layout = find_layout(
        TableReader(local), np.ones(local.shape[0]), (), bundles=False, tokens=False
    )
    is_table = layout is not None and not layout.is_bag_of_words
    if context.call.collective.broadcast("whether the rows are words", is_table):
        return shards.apply(as_dense, matrix)
    return matrix


def _with_duplicates_grouped(
    context: FitContext, settings: Settings, found: _Transformed, target: Target, labels: NDArray
) -> _Transformed:
    """For inputs that are the same in every fold."""
    has_folds = settings.early_stopping is not False and not context.inputs.validation
    if not (has_folds and looks_for_duplicates(context, settings)):
        return found
    preprocessor, matrix, places = found[:3]
    own = matrix if places is None else matrix[places]
    originals = originals_of(context, settings, preprocessor, own, labels, target)
    if originals is None:
        return found
    return _Transformed(preprocessor, own[originals], groups=originals)


def _with_earlier_preprocessor(
    context: FitContext, settings: Settings, start: Candidate, target: Target, labels: NDArray
) -> _Transformed:
    preprocessor = start.preprocessors[0]
    matrix, places = transformed(context.inputs.training, preprocessor, settings.dtype)
    # Sparse rows hold no target encoding, and may have to be made dense.
    is_dense = not scipy.sparse.issparse(matrix)
    if (
        type(preprocessor) is TabularPreprocessor
        and is_dense
        and _cross_fits(context, preprocessor)
    ):
        originals = originals_of(context, settings, preprocessor, matrix, labels, target)
        by_fold = _fold_encoder(context, settings, preprocessor, matrix, labels, originals)
        found = _Transformed(preprocessor, matrix, places, by_fold, by_fold.table.units)
    else:
        found = _Transformed(preprocessor, matrix, places)
        found = _with_duplicates_grouped(context, settings, found, target, labels)
    for member in start.members:
        found = found._replace(matrix=shards.apply(partial(readable, member=member), found.matrix))
    return found


def _configured(settings: Settings, target: Target) -> Transformer:
    """An unfitted copy of the preprocessor. A built-in one takes over some of the settings."""
    preprocessor = clone(settings.preprocessor)
    if type(preprocessor) in inputs.BUILT_IN:
        preprocessor.dtype = settings.dtype.name
    if isinstance(preprocessor, TabularPreprocessor):
        preprocessor.target_type = "classes" if target.has_classes else "continuous"
        if not is_word(settings.categorical_features, "from_dtype"):
            preprocessor.categorical_features = settings.categorical_features
    return preprocessor


def _table_context(context: FitContext, settings: Settings) -> TableContext:
    dataset, directions = context.inputs.training, context.inputs.training.directions
    told = TableContext(
        streamed=context.call.incremental,
        is_shipped=True,
        time_column=dataset.time_column,
        offset_column=dataset.offset_column,
        monotone_columns=() if directions is None else np.flatnonzero(directions).tolist(),
        rules=context.defaults.encoding_rules(settings.preset),
    )
    if settings.max_time and not (context.call.incremental or context.call.stepped):
        told = replace(told, max_time=settings.max_time)
    if not isinstance(settings, MLPSettings):
        return told
    # The constructor's solver decides, so that all candidates read the same kinds of column.
    solver = context.call.estimator.solver
    tokens = is_word(solver, "auto") or not validators.solver("solver", solver)._full_batch
    return replace(told, tokens=tokens, text_features=settings.text_features)


def _cross_fits(context: FitContext, fitted: TabularPreprocessor) -> bool:
    """Whether further training takes its target encoding from its own rows, and not from ``fit``.

    Those may be the rows of ``fit`` again. A small batch has too few to inform each other.
    """
    dataset, encoder = context.inputs.training, fitted.table_encoder_
    is_large = not encoder.streamed and 0 < encoder.n_rows <= 2 * len(dataset.y)
    return context.has_all_rows or (is_large and not isinstance(dataset.X, shards.Sharded))


def _fold_encoder(
    context: FitContext,
    settings: Settings,
    preprocessor: TabularPreprocessor,
    matrix: Matrix,
    labels: NDArray,
    originals: NDArray | None,
) -> FoldEncoder:
    rows = context.inputs.training
    table = TrainingTable.of(
        rows.table(), labels, preprocessor.target_type, rows.weights, rows.groups, rows.time
    )
    if originals is not None:
        table, matrix = table.without_duplicates(originals), matrix[np.unique(originals)]
    kind = context.defaults.encoding_rules(settings.preset).fold_encoder
    if context.call.earlier:
        return kind.fit(preprocessor.table_encoder_, matrix, table, frozen=True)
    return kind.fit(replace(preprocessor.table_encoder_, n_rows=len(table.weights)), matrix, table)


def _validation_rows(
    dataset: Dataset, training: _Transformed, target: Target, settings: Settings, scale: float
) -> EncodedRows:
    y = _encoded_targets(dataset, target, settings)
    matrix, places = transformed(dataset, training.preprocessor, settings.dtype)
    if hasattr(matrix, "nnz") and not hasattr(training.matrix, "nnz"):
        matrix = shards.apply(as_dense, matrix)
    return _encoded_rows(dataset, matrix, places, y, target.row_weights(y, dataset.weights), scale)


def _encoded_rows(
    dataset: Dataset,
    matrix: Matrix,
    places: NDArray | None,
    y: NDArray,
    weights: NDArray | None,
    scale: float,
) -> EncodedRows:
    n_rows, dtype = matrix.shape[0], shards.local(matrix).dtype
    if places is None and n_rows != len(y):
        raise ValueError(f"The preprocessor made {n_rows} rows of {len(y)}.")
    counted = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
    if not len(counted):
        raise ValueError("class_weight gives every row a weight of zero.")
    if weights is not None:  # None rounds to zero, so no batch weighs nothing.
        weights = spread(np.maximum(weights / scale, 1e-30).astype(dtype), places, n_rows)
    y = spread(np.ascontiguousarray(y, dtype=dtype), places, n_rows)
    return EncodedRows(dataset, Data(matrix, y, weights), counted, places)
