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
        self._threads: list[threading.Thread] = []

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        """Queue a call."""
        future: Future[T] = Future()
        self._calls.put((future, function, arguments))
        if len(self._threads) < self._n_threads:
            name = f"{self._name}_{len(self._threads)}"
            thread = threading.Thread(target=self._work, name=name, daemon=self._daemon)
            thread.start()
            self._threads.append(thread)
        return future

    def _work(self) -> None:
        while call := self._calls.get():
            _run(*call)
            del call  # Its result may be large.
        self._calls.put(None)  # for the next thread

    def close(self) -> None:
        """Finish the calls that are queued, and end the threads."""
        self._calls.put(None)
        for thread in self._threads:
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
