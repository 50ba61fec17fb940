"""What a fit over MPI cannot do, and what its ranks must have in common."""

from collections.abc import Mapping
from numbers import Number
from typing import Any

import joblib
import numpy as np
from sklearn.frozen import FrozenEstimator

from skmlp._data import inputs
from skmlp._fit.scoring import is_own_function
from skmlp.distributed._group import Group

#: The parameters in which ranks may differ. Of the first two only rank 0's count.
_OWN = ("callbacks", "verbose", "n_threads", "engine")


def require_same_parameters(group: Group, estimator: Any) -> None:
    """Raise, naming the parameter, unless the ranks' estimators are set up alike."""
    group.require_same("the estimator", type(estimator).__name__)
    params = estimator.get_params(deep=False)
    spelled = {name: _spelling(value) for name, value in params.items() if name not in _OWN}
    for name, spelling in spelled.items():
        group.require_same(name, spelling)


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


def refuse_unsupported(estimator: Any, *, continuing: bool) -> None:
    """Raise, naming the parameter, for a setting that needs all rows in one process."""
    params = estimator.get_params(deep=False)
    for name in () if continuing else ("preprocessor", "target_transformer"):
        value = params.get(name)
        if not (type(value) in inputs.BUILT_IN or isinstance(value, FrozenEstimator | str | None)):
            raise ValueError(
                f"fit_mpi cannot fit {name}={type(value).__name__}(...), since no rank has all "
                "rows. Fit it beforehand, and wrap it in sklearn.frozen.FrozenEstimator."
            )
    if getattr(params["solver"], "_name", params["solver"]) == "lm":
        raise ValueError("fit_mpi does not support solver='lm'. Use 'lbfgs' or 'adam'.")
    if params["n_jobs"] not in (None, 1):
        raise ValueError(
            f"fit_mpi does not support n_jobs={params['n_jobs']}: all ranks train each member "
            "together. Set n_jobs=None, and use n_threads or more ranks."
        )
    if is_own_function(params["scoring"]):
        raise ValueError(
            "fit_mpi does not support a scoring function that takes X, since no rank has all "
            "validation rows. Use a scorer's name, or sklearn.metrics.make_scorer."
        )
