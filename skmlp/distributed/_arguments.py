"""Bringing the ranks' arguments of ``fit`` into one form, empty shards included."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from skmlp._estimators import inputs
from skmlp._estimators.session import Rows
from skmlp.distributed._checks import require_same
from skmlp.distributed._group import Group
from skmlp.preprocessing._tables import column_names


def align(group: Group, arguments: dict[str, Any], suffix: str, read: Callable[..., Rows]) -> bool:
    """Check the training or the validation arguments across ranks; say if this rank has no rows.

    Such a rank gets a copy of one row of another. It then learns the table's form and goes through
    the same preparation as the rest, and that row is never counted.
    """
    names = [f"X{suffix}", f"y{suffix}", f"sample_weight{suffix}", *([] if suffix else ["groups"])]
    X, y, weights = (inputs.indexable(arguments[name]) for name in names[:3])
    empty = _is_empty(X, y, weights)
    states = group.gather("which shards are empty", (empty, X is None))
    if all(absent and none for absent, none in states) and suffix:
        return False
    if all(absent for absent, _ in states):
        raise ValueError(f"No rank has a row of {names[0]} with a weight above zero.")
    given = None if empty else [name for name in names if arguments[name] is not None]
    require_same(group, "which arguments are given", given)
    require_same(group, f"the columns of {names[0]}", None if empty else _form(X))
    if any(absent for absent, _ in states):
        lender, row = [absent for absent, _ in states].index(False), None
        if group.rank == lender:
            places = read(X, y, weights, suffix).places
            first = np.array([0 if places is None else (places >= 0).argmax()])
            row = {name: _take(arguments[name], first) for name in names}
        row = group.gather("a row to borrow", row)[lender]
        if empty:
            arguments.update(row)
    return empty


def _is_empty(X: Any, y: Any, weights: Any) -> bool:
    if X is None or not (n_rows := inputs.n_rows_of(X)):
        if y is not None and inputs.n_rows_of(y):
            raise ValueError(f"Found {inputs.n_rows_of(y)} targets on a rank that has no rows.")
        return True
    # Weights of any other shape are an error, which is for the reader to name.
    return weights is not None and np.shape(weights) in ((), (n_rows,)) and _all_zero(weights)


def _all_zero(weights: Any) -> bool:
    return bool((np.asarray(weights) == 0).all())


def _form(X: Any) -> str:
    names, kind = column_names(X), "sparse" if scipy.sparse.issparse(X) else "dense"
    shape = X.shape if hasattr(X, "shape") else np.asarray(X[:1], dtype=object).shape
    return f"{kind} rows of shape {shape[1:]}" if names is None else str(names.tolist())


def _take(values: Any, rows: np.ndarray) -> Any:
    if values is None or np.isscalar(values):
        return values
    return inputs.take(inputs.indexable(values), rows)
