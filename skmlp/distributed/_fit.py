"""The entry point of a fit over MPI."""

import inspect
import warnings
from contextlib import nullcontext
from typing import Any, TypeVar

from skmlp._base.public import public
from skmlp._base.typing import Table
from skmlp._estimators.mlp import BaseMLP
from skmlp._training.interrupts import deferred_interrupt
from skmlp.distributed._group import Group
from skmlp.distributed._session import SharedSession

Estimator = TypeVar("Estimator")


@public("skmlp.distributed")
def fit_mpi(
    estimator: Estimator, X: Table | None, y: Any, *, comm: Any = None, **fit_params: Any
) -> Estimator:
    """Fit one model on the rows of all MPI ranks. Call it on every rank, with that rank's rows.

    The result is that of ``fit`` on the ranks' rows joined in order, to rounding. ``batch_size``
    counts the rows of all ranks together. Callbacks, warnings and checkpoints are rank 0's.

    If any rank fails, every rank raises that exception.

    Parameters
    ----------
    estimator : MLPClassifier or MLPRegressor
        With the same parameters on every rank. A transformer that is not one of skmlp's must be
        fitted already and wrapped in `sklearn.frozen.FrozenEstimator`.
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features), or None
        This rank's rows. They may lack a class or a category. With none, pass None or an empty X.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs), or None
        Their targets.
    comm : mpi4py.MPI.Intracomm, default=None
        The ranks that take part; by default all.
    **fit_params : dict
        This rank's part of ``sample_weight``, ``groups``, ``X_val``, ``y_val`` and
        ``sample_weight_val``. A group may span ranks, and any ranks may hold the validation rows.

    Returns
    -------
    estimator : MLPClassifier or MLPRegressor
        The estimator that was passed, fitted, and the same on every rank. It does not need MPI.
    """
    group = Group(comm)
    silence = warnings.catch_warnings(action="ignore") if group.rank else nullcontext()
    with deferred_interrupt(group.hold), group, silence:
        if not isinstance(estimator, BaseMLP):
            kind = type(estimator).__name__
            raise TypeError(f"fit_mpi takes an MLPClassifier or an MLPRegressor, not {kind}.")
        call = inspect.signature(estimator.fit).bind(X, y, **fit_params)
        call.apply_defaults()
        SharedSession(estimator, call.arguments, group).run()
    return estimator
