"""Fit a transformer on the rows of several processes: each summarizes its own, and one merges."""

import math
from dataclasses import replace
from itertools import chain

import numpy as np
import scipy.sparse
from sklearn.base import clone

from skmlp._base.collective import Collective
from skmlp._base.typing import NDArray, Table
from skmlp.preprocessing._affine import AffineScaler
from skmlp.preprocessing._context import TableContext
from skmlp.preprocessing._encoders.summary import Summary, sample_size
from skmlp.preprocessing._tabular import TabularPreprocessor

#: What the search for outliers sees: order statistics in all, and at each end of each shard.
_SPREAD_ROWS, _END_ROWS = 4096, 32


def fit_preprocessor_jointly(
    group: Collective,
    preprocessor: TabularPreprocessor,
    X: Table | None,
    y: NDArray,
    weights: NDArray | None,
    context: TableContext,
) -> None:
    """Fit on the rows of all ranks, none of which weighs zero. X is None where there are none."""
    if preprocessor.generated_features:
        raise ValueError("generated_features cannot be searched for over several processes.")
    layout = None
    if X is not None:
        layout = preprocessor._with_layout(X, weights, context, has_all_rows=False).layout
    layouts = group.gather("the layouts", [] if X is None else [layout])
    context = replace(context, layout=next(chain(*layouts), None))
    summary = None if X is None else preprocessor._summarize(X, y, weights, context)
    if summaries := _collected(group, summary):
        preprocessor._fit_summaries(summaries, context)
    preprocessor.__dict__.update(group.broadcast("a transformer", vars(preprocessor)))


def fit_scaler_jointly(
    group: Collective, scaler: AffineScaler, X: Table | None, weights: NDArray | None
) -> None:
    """Likewise."""
    summary = None if X is None else scaler._summarize(X, None, weights)
    limits = None
    if scaler.cut_wild:
        values = None if X is None or scipy.sparse.issparse(X) else np.asarray(X, np.float64)
        n_rows = group.sum("the rows", summary.n_rows if summary else 0)
        limits = _tame_limits(group, scaler, values, n_rows)
        if summary and values is not None and limits is not None:
            tame = scaler._summarize(np.clip(values, *limits), None, weights)
            summary = replace(tame, names=summary.names)
    if summaries := _collected(group, summary):
        scaler._fit_summaries(summaries)
    scaler.__dict__.update(group.broadcast("a transformer", vars(scaler)), limits_=limits)


def _collected(group: Collective, summary: Summary | None) -> list[Summary]:
    """All ranks' summaries on rank 0, and none elsewhere."""
    n_rows = group.sum("the rows", summary.n_rows if summary else 0)
    summaries = group.collect("the summaries", summary and _thinned(summary, n_rows))
    return [summary for summary in summaries if summary]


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
    group: Collective, scaler: AffineScaler, values: NDArray | None, n_rows: float
) -> NDArray | None:
    """The scaler's ``limits_``. They depend only on each column's median and its two ends."""
    if values is not None:
        places = np.arange(len(values))
        at_end = np.minimum(places, places[::-1]) < _END_ROWS
        values = np.sort(values, axis=0)[at_end | (places % math.ceil(n_rows / _SPREAD_ROWS) == 0)]
    parts = [part for part in group.collect("the extremes", values) if part is not None]
    limits = clone(scaler).fit(np.concatenate(parts)).limits_ if parts else None
    return group.broadcast("the limits", limits)
