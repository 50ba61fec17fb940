"""A pool of threads that also works after the main thread has ended.

`concurrent.futures.ThreadPoolExecutor` takes that for the interpreter's end and refuses all work,
although a server's or a script's other threads may go on fitting for days.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, Self, TypeVar

T = TypeVar("T")


class ThreadPool:
    """Up to ``n_threads`` threads, which take calls in order. Closing it waits for them all."""

    def __init__(self, n_threads: int, name: str, *, daemon: bool | None = None) -> None:
        self._n_threads, self._name, self._daemon = n_threads, name, daemon
        self._calls: SimpleQueue[Any] = SimpleQueue()
        self._threads: list[tuple[threading.Thread, threading.Event]] = []

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        """Queue a call."""
        future: Future[T] = Future()
        self._calls.put((future, function, arguments))
        if len(self._threads) < self._n_threads:
            name, begun = f"{self._name}_{len(self._threads)}", threading.Event()
            thread = threading.Thread(None, self._work, name, [begun], daemon=self._daemon)
            self._threads.append((thread, begun))
            thread.start()
        return future

    def _work(self, begun: threading.Event) -> None:
        begun.set()
        while call := self._calls.get():
            _run(*call)
            del call  # Its result may be large.
        self._calls.put(None)  # for the next thread

    def close(self) -> None:
        """Finish the calls that are queued, and end the threads."""
        self._calls.put(None)
        for thread, begun in self._threads:
            if begun.wait(timeout=5):  # A Ctrl-C in `start` leaves open whether it will run.
                thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _run(future: Future[T], function: Callable[..., T], arguments: tuple[Any, ...]) -> None:
    if not future.set_running_or_notify_cancel():
        return
    try:
        future.set_result(function(*arguments))
    except BaseException as error:
        future.set_exception(error)
