"""What a fit over MPI cannot do, and what its ranks must have in common."""

from collections.abc import Mapping
from numbers import Number
from typing import Any

import joblib
import numpy as np
import scipy.sparse
from sklearn.frozen import FrozenEstimator

from skmlp._base.typing import Table
from skmlp._estimators import inputs
from skmlp.distributed._group import Group

#: The parameters in which ranks may differ. Of the first two only rank 0's count.
_OWN = ("callbacks", "verbose", "n_threads", "engine")


def require_same(group: Group, what: str, value: Any) -> None:
    """Raise on every rank unless all give the same value. A rank that gives None has no say."""
    values = [pair for pair in enumerate(group.gather(what, value)) if pair[1] is not None]
    _compare(what, values)


def _compare(what: str, values: list[tuple[int, Any]]) -> None:
    for rank, value in values[1:]:
        if value != values[0][1]:
            raise ValueError(
                f"The ranks must agree on {what}, but rank {values[0][0]} has {values[0][1]} and "
                f"rank {rank} has {value}."
            )


def require_same_parameters(group: Group, estimator: Any) -> None:
    """Raise, naming the parameter, unless the ranks' estimators are set up alike."""
    require_same(group, "the estimator", type(estimator).__name__)
    params = estimator.get_params(deep=False)
    spelled = {name: _spelling(value) for name, value in params.items() if name not in _OWN}
    everyone = group.gather("the parameters", spelled)
    for name in spelled:
        _compare(name, [(rank, theirs.get(name)) for rank, theirs in enumerate(everyone)])


def _spelling(value: Any) -> str:
    """Text that is the same for equal settings in different processes, as a repr may not be."""
    if value is None or isinstance(value, str | Number | np.dtype | type):
        return repr(value)
    if isinstance(value, np.ndarray) and value.dtype.kind != "O":
        return f"the array with hash {joblib.hash(value.tobytes())}"
    if isinstance(value, list | tuple | np.ndarray):
        return f"[{', '.join(map(_spelling, value))}]"
    if isinstance(value, Mapping):
        return str(sorted(f"{key!r}: {_spelling(item)}" for key, item in value.items()))
    if hasattr(value, "get_params"):
        fields = (f"{k}={_spelling(v)}" for k, v in value.get_params(deep=False).items())
        return f"{type(value).__name__}({', '.join(fields)})"
    return getattr(value, "__name__", type(value).__name__)


def require_same_transformation(group: Group, transformer: Any, X: Table) -> None:
    """Raise unless a frozen transformer does to a row of rank 0's what it does there."""
    row = group.broadcast("a row", inputs.take(X, slice(0, 1)))
    ours = inputs.transform(transformer, row, np.dtype(np.float64))
    ours = ours.toarray() if scipy.sparse.issparse(ours) else ours
    theirs = group.broadcast("its transformation", ours)
    if ours.shape != theirs.shape or not np.allclose(ours, theirs):
        raise ValueError(
            f"The frozen {type(transformer.estimator).__name__} of rank {group.rank} differs from "
            "that of rank 0. Fit it once, and give every rank a copy."
        )


def refuse_unsupported(params: Mapping[str, Any], *, continuing: bool) -> None:
    """Raise, naming the parameter, for a setting that needs all rows in one process."""
    for name in () if continuing else ("preprocessor", "target_transformer"):
        value = params.get(name)
        if not (type(value) in inputs.BUILT_IN or isinstance(value, FrozenEstimator | None)):
            raise ValueError(
                f"fit_mpi cannot fit {name}={type(value).__name__}(...), since no rank has all "
                "rows. Fit it beforehand, and wrap it in sklearn.frozen.FrozenEstimator."
            )
    if getattr(params.get("solver"), "_name", None) == "lm":
        raise ValueError("fit_mpi does not support solver='lm'. Use 'lbfgs' or 'adam'.")
    if params["n_jobs"] not in (None, 1):
        raise ValueError(
            f"fit_mpi does not support n_jobs={params['n_jobs']}: all ranks train each member "
            "together. Set n_jobs=None, and use n_threads or more ranks."
        )
    scoring = params.get("scoring")
    if callable(scoring) and not type(scoring).__module__.startswith("sklearn.metrics"):
        raise ValueError(
            "fit_mpi does not support a scoring function that takes X, since no rank has all "
            "validation rows. Use a scorer's name, or sklearn.metrics.make_scorer."
        )
