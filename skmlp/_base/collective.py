"""The processes that share a fit, each with some of the rows."""

from collections.abc import Callable
from typing import Any, TypeVar

from skmlp._base.typing import NDArray

T = TypeVar("T")


class Collective:
    """What the processes of a fit do together. This one is a single process; MPI's has several.

    All ranks must call the same methods in the same order. ``what`` names the purpose of a call,
    so that ranks that have parted ways find out.
    """

    rank, size = 0, 1
    #: Whether several threads may use it at once. If not, members take turns.
    thread_safe = True
    #: A Ctrl-C that waits for a moment at which no message is half sent.
    interrupt: BaseException | None = None

    def sum(self, what: str, value: Any) -> Any:
        """The sum of the ranks' numbers or arrays, with the same bits on all."""
        return value

    def add(self, what: str, values: NDArray) -> None:
        """Replace large arrays of one shape and dtype by their sum, in place."""

    def gather(self, what: str, value: T) -> list[T]:
        """Every rank's object."""
        return [value]

    def collect(self, what: str, value: T) -> list[T]:
        """Every rank's object on rank 0, and nothing elsewhere."""
        return [value]

    def broadcast(self, what: str, value: T) -> T:
        """Rank 0's object: itself there, and a copy elsewhere."""
        return value

    def require_same(self, what: str, value: Any) -> None:
        """Raise on every rank unless all give the same value. One that gives None has no say."""
        values = [pair for pair in enumerate(self.gather(what, value)) if pair[1] is not None]
        for rank, other in values[1:]:
            if other != values[0][1]:
                raise ValueError(
                    f"The ranks must agree on {what}, but rank {values[0][0]} has {values[0][1]} "
                    f"and rank {rank} has {other}."
                )

    def lead(self, work: Callable[[], T]) -> T:
        """What ``work()`` returns on rank 0. Meanwhile the others lend it their rows."""
        return work()

    def offer(self, service: Callable[[Any], object]) -> int:
        """Number a collective function of one argument. It must begin with `announce`."""
        return 0

    def announce(self, service: int, argument: Any) -> None:
        """Inside `lead`, have the other ranks call the function that rank 0 has just entered."""

    def wrap(self, engine: Any) -> Any:
        """An engine for the rows of all ranks, given one for those that are here."""
        return engine

    def fail(self, error: BaseException) -> None:
        """Tell the other ranks of this rank's exception, unless the work has ended already."""
