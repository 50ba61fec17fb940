"""Fitting a transformer on the rows of all ranks, from summaries of the shards."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from skmlp._base.collective import Collective
from skmlp._base.indexing import take_rows
from skmlp._base.typing import NDArray, Table
from skmlp._data import inputs
from skmlp._data.shards import Sharded
from skmlp.preprocessing import TabularPreprocessor
from skmlp.preprocessing._encoders.summary import Summary, sample_size

#: What the search for wild values sees: order statistics in all, and at each end of each shard.
_SPREAD_ROWS, _END_ROWS = 4096, 32


def fit_transform(transformer: Any, X: Table, y: Any, weights: NDArray | None) -> Any:
    """Fit a transformer on a table that may be `Sharded`, and return the training rows."""
    if not isinstance(X, Sharded):
        return inputs.fit_transform(transformer, X, y, weights)
    if isinstance(transformer, FrozenEstimator):
        _require_same_transformation(X.collective, transformer, X.local)
        return X.like(transformer.transform(X.local))
    y, weights = X.own(y), X.own(weights)
    _fit_together(X.collective, transformer, X.local if X.numbers[0] >= 0 else None, y, weights)
    if isinstance(transformer, TabularPreprocessor):
        return X.like(transformer._transform_training(X.local, y, weights))
    return X.like(transformer._transform_checked(X.local))


def _require_same_transformation(group: Collective, transformer: Any, X: Table) -> None:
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


def _fit_together(
    group: Collective, transformer: Any, X: Table | None, y: Any, weights: NDArray | None
) -> None:
    """Fit on the rows of all ranks, none of which weighs zero. X is None where there are none."""
    summary = None if X is None else transformer._summarize(X, y, weights)
    n_rows = group.sum("the rows", summary.n_rows if summary else 0)
    limits = None
    if getattr(transformer, "cut_wild", False):
        values = None if X is None or scipy.sparse.issparse(X) else np.asarray(X, np.float64)
        limits = _tame_limits(group, transformer, values, n_rows)
        if summary and values is not None and limits is not None:
            tame = transformer._summarize(np.clip(values, *limits), y, weights)
            summary = replace(tame, names=summary.names)
    if summaries := group.collect("the summaries", summary and _thinned(summary, n_rows)):
        transformer._fit_summaries([summary for summary in summaries if summary])
    vars(transformer).update(group.broadcast("a transformer", vars(transformer)))
    if limits is not None:
        transformer.limits_ = limits


def _thinned(summary: Summary, n_rows: float) -> Summary:
    """Keep only this shard's part of the sample, so that rank 0 gets one sample in all."""
    size = math.ceil(sample_size(len(summary.kinds)) * summary.n_rows / n_rows)
    if len(summary.sample) <= size:
        return summary
    kept = np.random.default_rng(0).choice(len(summary.sample), size, replace=False)
    return replace(
        summary, sample=summary.sample[kept], sample_weights=summary.sample_weights[kept]
    )


def _tame_limits(
    group: Collective, scaler: Any, values: NDArray | None, n_rows: float
) -> NDArray | None:
    """The scaler's ``limits_``. They depend only on each column's median and its two ends."""
    if values is not None:
        places = np.arange(len(values))
        at_end = np.minimum(places, places[::-1]) < _END_ROWS
        values = np.sort(values, axis=0)[at_end | (places % math.ceil(n_rows / _SPREAD_ROWS) == 0)]
    parts = [part for part in group.collect("the extremes", values) if part is not None]
    limits = clone(scaler).fit(np.concatenate(parts)).limits_ if parts else None
    return group.broadcast("the limits", limits)
