"""Hold Ctrl-C back until a run's state is whole, so that it can be saved."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def deferred_interrupt(on_interrupt: Callable[[KeyboardInterrupt], None]) -> Iterator[None]:
    """Hand the first Ctrl-C to ``on_interrupt`` instead of raising it. A second one is raised."""
    if (
        threading.current_thread() is not threading.main_thread()
        or signal.getsignal(signal.SIGINT) is not signal.default_int_handler
    ):
        yield
        return

    def hold(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        on_interrupt(KeyboardInterrupt())

    signal.signal(signal.SIGINT, hold)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
