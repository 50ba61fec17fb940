"""The entry point of a fit over MPI."""

import inspect
import os
import socket
import warnings
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, TypeVar

import joblib

from skmlp._base.public import public
from skmlp._base.typing import Table
from skmlp._data.dataset import Arguments
from skmlp._estimators.mlp import BaseMLP
from skmlp._fit.call import Call
from skmlp._fit.fit import fit
from skmlp._io import fingerprint
from skmlp._io.estimators import packed, unpacked
from skmlp._training.interrupts import deferred_interrupt
from skmlp.distributed import _checks
from skmlp.distributed._arguments import joined
from skmlp.distributed._group import Group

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

    Notes
    -----
    Refused are ``solver="lm"``, ``n_jobs`` above 1, ``generated_features``, a ``scoring`` function
    that takes X, and the evolved estimators. Automatic candidates have no generated features. A
    splitter sees y and ``groups``, but an X without columns. Beyond 100,000 rows (fewer for wide
    tables) the preprocessor's quantiles come from another sample than in ``fit``, and its target
    encoding is always cross-fitted over other folds. Unlike ``fit``, it does not detect duplicate
    rows, one-hot blocks or special days, and it weights tokens by TF-IDF alone.

    No rank holds all of X. Each has all targets, weights, groups and out-of-fold predictions, and
    the splits as row numbers. The preprocessor's sample, and a few thousand preprocessed rows for
    the automatic choices and the first weights, also pass between ranks.

    Members train one after another. Ranks that share processors divide them, unless ``n_threads``
    is set. What a callback decides, such as a stop, a learning rate or a gradient, holds on all
    ranks.
    """
    group = Group(comm)
    silence = warnings.catch_warnings(action="ignore") if group.rank else nullcontext()
    with deferred_interrupt(group.hold), group, silence:
        if not isinstance(estimator, BaseMLP):
            kind = type(estimator).__name__
            raise TypeError(f"fit_mpi takes an MLPClassifier or an MLPRegressor, not {kind}.")
        own = Arguments(**inspect.signature(estimator.fit).bind(X, y, **fit_params).arguments)
        fit(_shared(estimator._call(own), group), estimator._install)
    return estimator


def _shared(call: Call, group: Group) -> Call:
    """The call of all ranks, once they are seen to agree."""
    _checks.require_same_parameters(group, call.estimator)
    _checks.refuse_unsupported(call.estimator, continuing=call.earlier is not None)
    weights = [voter.member.coefs for voter in call.earlier.voters] if call.earlier else None
    start = f"weights {fingerprint.digest(weights)[:12]}" if weights else "none"
    group.require_same("the model to continue", start)
    earlier = call.earlier and unpacked(group.broadcast("its state", packed(call.earlier)))
    # By default, ranks that run on the same processors divide them.
    place = socket.gethostname(), os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else 0
    n_sharing = group.gather("the processors", place).count(place)

    def digests() -> list[str]:
        return group.gather("the digests", fingerprint.of_arguments(call.arguments._asdict()))

    return replace(
        call,
        arguments=joined(group, call.arguments),
        earlier=earlier,
        collective=group,
        shard_digests=digests,
        processors=max(1, joblib.cpu_count() // n_sharing),
    )
