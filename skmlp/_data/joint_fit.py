"""Fitting a transformer on a table whose rows may lie on several ranks."""

import numpy as np
import scipy.sparse
from sklearn.frozen import FrozenEstimator

from skmlp._base.collective import Collective
from skmlp._base.typing import Matrix, NDArray, Table, Transformer
from skmlp._data import inputs
from skmlp._data.shards import Sharded
from skmlp.preprocessing import AffineScaler, TabularPreprocessor
from skmlp.preprocessing._base import transform_checked
from skmlp.preprocessing._context import TableContext
from skmlp.preprocessing._input.indexing import take_rows
from skmlp.preprocessing._joint_fit import fit_preprocessor_jointly, fit_scaler_jointly


def fit_tabular(
    preprocessor: TabularPreprocessor,
    X: Table,
    y: NDArray,
    weights: NDArray | None,
    context: TableContext,
) -> TabularPreprocessor:
    """Fit the tabular preprocessor."""
    if not isinstance(X, Sharded):
        return preprocessor.fit(X, y, weights, context=context)
    fit_preprocessor_jointly(
        X.collective, preprocessor, _own_rows(X), X.own(y), X.own(weights), context
    )
    return preprocessor


def transform_training(
    preprocessor: TabularPreprocessor, X: Table, y: NDArray, weights: NDArray | None
) -> Matrix:
    """The inputs for the rows that it was fitted on."""
    transform = preprocessor.table_encoder_.transform_training
    if not isinstance(X, Sharded):
        return transform(X, y, weights)
    return X.like(transform(X.local, X.own(y), X.own(weights)))


def fit_transform(
    transformer: Transformer, X: Table, y: NDArray | None, weights: NDArray | None
) -> Table:
    """Fit any other transformer, and return the training rows."""
    if not isinstance(X, Sharded):
        return inputs.fit_transform(transformer, X, y, weights)
    if isinstance(transformer, AffineScaler):
        fit_scaler_jointly(X.collective, transformer, _own_rows(X), X.own(weights))
        return X.like(transform_checked(transformer, X.local))
    assert isinstance(transformer, FrozenEstimator)  # fit_mpi has refused all others.
    _require_same_transformation(X.collective, transformer, X.local)
    return X.like(transformer.transform(X.local))


def _own_rows(X: Sharded) -> Table | None:
    return X.local if X.numbers[0] >= 0 else None


def _require_same_transformation(group: Collective, transformer: FrozenEstimator, X: Table) -> None:
    """Raise unless a frozen transformer does to a row of rank 0's what it does there."""
    row = group.broadcast("a row", take_rows(X, slice(0, 1)))
    ours = inputs.transform(transformer, row, np.dtype(np.float64))
    ours = ours.toarray() if scipy.sparse.issparse(ours) else ours
    theirs = group.broadcast("its transformation", ours)
    if ours.shape != theirs.shape or not np.allclose(ours, theirs):
        raise ValueError(
            f"The frozen {type(transformer.estimator).__name__} of rank {group.rank} differs from "
            "that of rank 0. Fit it once, and give every rank a copy."
        )
