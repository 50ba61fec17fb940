"""From each rank's arguments of ``fit`` to those of all. Only X stays divided."""

from typing import Any

import numpy as np
import scipy.sparse

from skmlp._base.typing import NDArray
from skmlp._base.weights import shard_weights
from skmlp._data import inputs
from skmlp._data.dataset import Arguments, check_lengths, group_codes
from skmlp._data.shards import Sharded
from skmlp.distributed._group import Group
from skmlp.preprocessing._input.column_names import column_names
from skmlp.preprocessing._input.indexing import take_rows


def joined(group: Group, own: Arguments) -> Arguments:
    """The arguments that a single process would get, but for X and X_val being `Sharded`."""
    X, y, weights, groups = _joined(group, "", own.X, own.y, own.sample_weight, own.groups)
    if not group.sum("who has validation rows", own.X_val is not None):
        return own._replace(X=X, y=y, sample_weight=weights, groups=groups)
    held = _joined(group, "_val", own.X_val, own.y_val, own.sample_weight_val, None)
    return Arguments(X, y, weights, held[0], held[1], held[2], groups)


def _joined(group: Group, suffix: str, X: Any, y: Any, weights: Any, groups: Any) -> list[Any]:
    X, y = inputs.indexable(X), inputs.indexable(y)
    n_rows, columns, row = 0 if X is None else inputs.n_rows_of(X), {}, None
    if n_rows:
        check_lengths(n_rows, y, suffix)
        checked = shard_weights(weights, n_rows, f"sample_weight{suffix}")
        columns = {f"y{suffix}": _array(y)}
        columns |= {} if weights is None else {f"sample_weight{suffix}": checked}
        if groups is not None:
            group_codes(groups, n_rows)
            columns["groups"] = np.asarray(groups)
        row = take_rows(X, np.flatnonzero(checked)[:1]) if checked.any() else None
    elif y is not None and inputs.n_rows_of(y):
        raise ValueError(f"Found {inputs.n_rows_of(y)} targets on a rank that has no rows.")
    group.require_same("which arguments are given", [*columns] or None)
    group.require_same(f"the columns of X{suffix}", _form(X) if n_rows else None)
    sizes, parts = zip(*group.gather("the targets", (n_rows, columns)), strict=True)
    numbers = sum(sizes[: group.rank]) + np.arange(n_rows)

    # A rank with no row that counts borrows one, from which it learns the table's form.
    lenders = group.gather("who has rows", row is not None)
    if not any(lenders):
        raise ValueError(f"No rank has a row of X{suffix} with a weight above zero.")
    if not all(lenders):
        borrowed = group.gather("a row to borrow", row)[lenders.index(True)]
        X, numbers = (borrowed, np.array([-1])) if row is None else (X, numbers)
    names = (f"y{suffix}", f"sample_weight{suffix}", "groups")
    whole = [_concatenated(group, name, [part.get(name) for part in parts]) for name in names]
    return [Sharded(group, X, numbers, sum(sizes)), *whole]


def _array(y: Any) -> Any:
    """y as an array, with what its reader will refuse still in it."""
    if scipy.sparse.issparse(y) or isinstance(y, np.ndarray):
        return y
    array = np.asarray(y)
    return np.asarray(y, dtype=object) if array.dtype.kind == "U" else array


def _concatenated(group: Group, name: str, parts: list[Any]) -> NDArray | None:
    own, parts = parts[group.rank], [part for part in parts if part is not None]
    if not parts:
        return None
    if own is not None:
        kind = "numbers" if own.dtype.kind in "biuf" else "labels"
        own = "sparse " * scipy.sparse.issparse(own) + f"{kind} of shape {('n', *own.shape[1:])}"
    group.require_same(f"the form of {name}", own)
    if scipy.sparse.issparse(parts[0]):
        return scipy.sparse.vstack(parts, format="csr")
    return (np.ma if any(map(np.ma.isMaskedArray, parts)) else np).concatenate(parts)


def _form(X: Any) -> str:
    names, kind = column_names(X), "sparse" if scipy.sparse.issparse(X) else "dense"
    shape = X.shape if hasattr(X, "shape") else np.asarray(X[:1], dtype=object).shape
    return f"{kind} rows of shape {shape[1:]}" if names is None else str(names.tolist())
