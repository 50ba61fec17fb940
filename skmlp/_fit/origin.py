"""Where a fit starts from: a seed and today's defaults, or what an unfinished fit had decided."""

from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, TypeVar

from sklearn.utils import check_random_state

from skmlp._fit.call import Call
from skmlp._io import fingerprint
from skmlp._io.checkpoint import Folder, has_checkpoints
from skmlp._io.fingerprint import SavedFormat
from skmlp._io.formats import CURRENT_FORMAT, FORMATS
from skmlp._io.schema import to_plain
from skmlp._params.evolved_fields import Settings
from skmlp.callbacks import Callback, Checkpoint

T = TypeVar("T")


@dataclass(eq=False)
class Decisions:
    """The candidates, folds and fitted encoders of one fit, by name.

    They are saved with its checkpoints, so a release with other defaults resumes it unchanged.
    """

    values: dict[str, Any] = field(default_factory=dict)
    are_saved: bool = True

    def settle(self, name: str, decide: Callable[[], T]) -> T:
        """What has been decided under this name, or else what ``decide()`` says."""
        if name not in self.values:
            self.values[name], self.are_saved = decide(), False
        return self.values[name]


@dataclass(frozen=True, eq=False)
class Origin:
    """With the call's parameters and data, this fixes the result."""

    seed: int
    format: SavedFormat = CURRENT_FORMAT  # its defaults decide whatever is still open
    decisions: Decisions = field(default_factory=Decisions)
    store: Folder | None = None  # only on rank 0

    def resembles(self, other: "Origin") -> bool:
        """Whether both have the same candidates and folds. Fitted encoders are not compared."""
        if (self.seed, self.format) != (other.seed, other.format):
            return False
        ours, theirs = (to_plain(each.decisions.values) for each in (self, other))
        return fingerprint.digest(ours) == fingerprint.digest(theirs)

    def save_decisions(self) -> None:
        """Put them beside the checkpoints, if there are new ones."""
        if self.store and not self.decisions.are_saved:
            self.store.save_decisions(self.decisions.values)
            self.decisions.are_saved = True


def new_origin(call: Call, settings: Settings) -> Origin:
    """That of a fit that resumes nothing."""
    if isinstance(settings.random_state, int):
        return Origin(settings.random_state)
    if call.earlier:  # The same seed holds out the same rows, and goes on shuffling.
        return Origin(call.earlier.params["random_state"])
    seed = int(check_random_state(settings.random_state).randint(2**31))
    return Origin(call.collective.broadcast("the seed", seed))


def with_checkpoints(origin: Origin, call: Call, callbacks: list[Callback]) -> Origin:
    """If there is a `Checkpoint`, open its folder, and take up the fit that it may hold."""
    checkpoint = next((c for c in callbacks if isinstance(c, Checkpoint)), None)
    if call.incremental or not call.collective.broadcast("whether to save", checkpoint is not None):
        return origin
    data = digest_of_arguments(call)
    if checkpoint:
        origin = _open(checkpoint, origin, call, data)
    resumed = origin.seed, FORMATS.index(origin.format), origin.decisions
    seed, place, decisions = call.collective.broadcast("what is resumed", resumed)
    return Origin(seed, FORMATS[place], decisions, origin.store)


def digest_of_arguments(call: Call) -> str:
    """What a saved state knows the data by."""
    shards = call.shard_digests and {"shards": call.shard_digests()}
    return fingerprint.of_arguments(shards or call.arguments._asdict())


def _open(checkpoint: Checkpoint, origin: Origin, call: Call, data: str) -> Origin:
    state = call.estimator.random_state
    repeatable = isinstance(state, Integral)
    # A RandomState is known by the seed that it gave. None stands for whichever was stored.
    seeding = [repeatable, None if state is None else origin.seed]

    def name_in(saved: SavedFormat) -> str:
        return fingerprint.digest([saved.of_call(call.estimator, data, call.earlier), seeding])[:24]

    found = next((f for f in FORMATS if has_checkpoints(checkpoint, name_in(f))), origin.format)
    store = Folder(checkpoint, name_in(found), origin.seed, repeatable=repeatable)
    values = store.load_decisions()
    if not values and store.seed == origin.seed and found is origin.format:
        return Origin(origin.seed, found, Decisions(origin.decisions.values, False), store)
    return Origin(store.seed, found, Decisions(values), store)
