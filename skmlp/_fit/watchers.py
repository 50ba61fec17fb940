"""Who watches a fit: the user's callbacks, the progress bar, and the store of checkpoints."""

from numbers import Integral

from skmlp._base.option import Option
from skmlp._fit.call import Call
from skmlp._io import fingerprint
from skmlp._io.checkpoint import Folder, has_checkpoints
from skmlp._params.evolved_fields import Settings
from skmlp.callbacks import Callback, Checkpoint, _sklearn
from skmlp.callbacks._progress import ProgressBar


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
    if settings.verbose:
        callbacks.append(ProgressBar(every_epoch=settings.verbose > 1))
    if not call.stepped:  # These start threads that only the end of a fit is sure to stop.
        callbacks += _sklearn.adapters(call.estimator, call.arguments._asdict())
    return [] if call.collective.rank else callbacks


def digest_of_arguments(call: Call) -> str:
    """What a saved state knows the data by."""
    shards = call.shard_digests and {"shards": call.shard_digests()}
    return fingerprint.of_arguments(shards or call.arguments._asdict())


def open_store(
    call: Call, callbacks: list[Callback], recipe: int, seed: int
) -> tuple[Folder | None, int, int]:
    """The checkpoints of a call, with the recipe and the seed of the fit that they resume."""
    settings = next((c for c in callbacks if isinstance(c, Checkpoint)), None)
    if call.incremental or not call.collective.broadcast("whether to save", settings is not None):
        return None, recipe, seed
    data, state, store = digest_of_arguments(call), call.estimator.random_state, None
    if settings:
        repeatable = isinstance(state, Integral)
        # A RandomState is known by the seed that it gave. None stands for whichever was stored.
        seeding = [repeatable, None if state is None else seed]
        latest = recipe
        for recipe in range(1, latest + 1):
            known = fingerprint.of_call(call.estimator, data, call.earlier, recipe)
            name = fingerprint.digest([known, seeding])[:24]
            if has_checkpoints(settings, name):
                break
        store = Folder(settings, name, seed, repeatable=repeatable)
    return store, *call.collective.broadcast(
        "what is resumed", (recipe, store.seed if store else seed)
    )
