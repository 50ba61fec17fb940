"""Who watches a fit: the user's callbacks and the progress bar."""

import time

from skmlp._base.option import Option
from skmlp._fit.call import Call
from skmlp._params.evolved_fields import Settings
from skmlp.callbacks import Callback, Checkpoint, _sklearn
from skmlp.callbacks._progress import ProgressBar, is_watched

#: The seconds that a fit takes before ``verbose="auto"`` shows anything.
_DELAY = 2.0


def callbacks_of(call: Call, settings: Settings) -> list[Callback]:
    """The callbacks of one call. Only rank 0 has any."""
    callbacks = list(settings.callbacks)
    for position, callback in enumerate(callbacks):
        if isinstance(callback, Option):
            callback._check(f"callbacks[{position}]")
    if sum(isinstance(callback, Checkpoint) for callback in callbacks) > 1:
        raise ValueError(
            "callbacks holds more than one Checkpoint; a fit can resume from only one."
        )
    if isinstance(settings.verbose, str):
        is_quiet = call.incremental or call.stepped or settings.preset == "classic"
        if not is_quiet and is_watched():
            callbacks.append(ProgressBar(transient=True, delay=call.started + _DELAY - time.time()))
    elif settings.verbose:
        callbacks.append(ProgressBar(every_epoch=settings.verbose > 1))
    if not call.stepped:  # These start threads that only the end of a fit is sure to stop.
        callbacks += _sklearn.adapters(call.estimator, call.arguments._asdict())
    return [] if call.collective.rank else callbacks
