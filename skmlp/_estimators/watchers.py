"""Who watches a fit: the user's callbacks, the progress bar, and the store of checkpoints."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

from skmlp._base.option import Option
from skmlp._estimators import fingerprint
from skmlp._model.member import Member
from skmlp._training.callback import Callback
from skmlp.callbacks._checkpoint import Checkpoint
from skmlp.callbacks._folder import Folder
from skmlp.callbacks._progress import ProgressBar
from skmlp.callbacks._sklearn import adapters


def callbacks_of(
    estimator: Any, params: Mapping[str, Any], arguments: Mapping[str, Any] | None = None
) -> list[Callback]:
    """The callbacks of one call of ``fit`` or ``partial_fit``, which has these arguments."""
    callbacks = list(params["callbacks"])
    for position, callback in enumerate(callbacks):
        if isinstance(callback, Option):
            callback._check(f"callbacks[{position}]")
    if sum(isinstance(callback, Checkpoint) for callback in callbacks) > 1:
        raise ValueError(
            "callbacks holds more than one Checkpoint; a fit can resume from only one."
        )
    if params["verbose"]:
        callbacks.append(ProgressBar(every_epoch=params["verbose"] > 1))
    return callbacks + adapters(estimator, arguments or {})


def open_store(
    estimator: Any,
    callbacks: list[Callback],
    arguments: Mapping[str, Any],
    starts: list[Member] | None,
    seed: int,
) -> Folder | None:
    """The checkpoints of this call of ``fit``, with the seed of the fit that they resume."""
    settings = next((c for c in callbacks if isinstance(c, Checkpoint)), None)
    if settings is None:
        return None
    state = estimator.random_state
    repeatable = isinstance(state, Integral)
    # A RandomState is known by the seed that it gave. None stands for whichever seed was stored.
    seeding = [repeatable, None if state is None else seed]
    name = fingerprint.digest([fingerprint.of_call(estimator, arguments, starts), seeding])
    return Folder(settings, name[:24], seed, repeatable=repeatable, describe=fingerprint.of_job)
