"""The ranks of one fit, and collective operations that cannot hang on a rank's failure.

Every operation starts with the same small exchange, in which each rank says what it is about to
do. A rank that has failed, wherever that was, says so instead. The others hear it at their next
operation, and all raise its exception.
"""

import os
import pickle
import time
import traceback
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import numpy as np

from skmlp._base.collective import Collective
from skmlp._base.typing import NDArray
from skmlp.distributed._engine import SharedEngine

_FAILED = -1
_give_way = getattr(os, "sched_yield", partial(time.sleep, 0))


class Group(Collective):
    """A private copy of a communicator. As a context, it ends the same way on every rank."""

    thread_safe = False

    def __init__(self, comm: Any) -> None:
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:  # The latter, if no MPI library is found.
            raise ImportError(
                "fit_mpi needs mpi4py and an MPI library. Install them with: pip install "
                "mpi4py mpich (leave out mpich if your cluster has its own MPI)."
            ) from error
        if not isinstance(comm, MPI.Intracomm | None):
            raise TypeError(f"comm must be an mpi4py intracommunicator or None, not {comm!r}.")
        self.comm = (MPI.COMM_WORLD if comm is None else comm).Dup()
        self._in_place = MPI.IN_PLACE
        self.rank, self.size = self.comm.rank, self.comm.size
        #: What ended the group's work. From then on every operation raises it.
        self.failure: BaseException | None = None
        self._services: list[Callable[[Any], object]] = []
        self._leading = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        try:
            if error := error or self.interrupt:
                self.fail(error)
            if kind is None:
                self.exchange("the end")
        finally:
            self._services.clear()
            self.comm.Free()

    def hold(self, interrupt: BaseException) -> None:
        """Keep a Ctrl-C for later."""
        self.interrupt = interrupt

    def fail(self, error: BaseException) -> None:
        if self.failure is None:
            self.failure, report = error, _report(error)
            self._swap(report, self._headers(_FAILED, len(report))[:, 1])

    def wrap(self, engine: Any) -> SharedEngine:
        return SharedEngine(engine, self)

    # Numbers

    def exchange(self, what: str, value: float = 0.0) -> NDArray:
        """Every rank's number."""
        if self.failure is None:
            tags, values = self._headers(zlib.crc32(what.encode()), value).T
            if (failed := tags == _FAILED).any():
                rank = int(failed.argmax())
                self.failure = _rebuild(self._swap(b"", values * failed)[rank], rank)
            elif (tags == tags[0]).all():
                return values
            else:
                self.failure = RuntimeError(
                    f"The ranks are out of step: rank {self.rank} is at {what!r}, and another is "
                    "not. All must call fit_mpi alike, with the same version of skmlp."
                )
        raise self.failure

    def sum(self, what: str, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return sum(self.gather(what, value))
        return float(self.exchange(what, value).sum())

    def add(self, what: str, values: NDArray) -> None:
        self.exchange(f"{what}: {values.size} of {values.dtype.char}")
        with self._committed():
            _wait(self.comm.Iallreduce(self._in_place, values))

    # Objects

    def gather(self, what: str, value: Any) -> list[Any]:
        message = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        parts = self._swap(message, self.exchange(what, len(message)))
        return [pickle.loads(part) for part in parts]

    def broadcast(self, what: str, value: Any) -> Any:
        message = b"" if self.rank else pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        parts = self._swap(message, self.exchange(what, len(message)))
        return pickle.loads(parts[0]) if self.rank else value

    def collect(self, what: str, value: Any) -> list[Any]:
        message = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        sizes = self.exchange(what, len(message)).astype(np.int64)
        with self._committed():
            joined = np.empty(0 if self.rank else sizes.sum(), np.uint8)
            _wait(self.comm.Igatherv(message, None if self.rank else (joined, sizes.tolist())))
        return [] if self.rank else [pickle.loads(part) for part in _split(joined, sizes)]

    # Work of rank 0 alone

    def lead(self, work: Callable[[], Any]) -> Any:
        if self.failure:  # Rank 0 still saves its checkpoint, and tells its callbacks.
            return work()
        if not self.rank:
            self._leading = True
            try:
                result = work()
            finally:
                self._leading = False
            return self.broadcast("rank 0's word", (None, result))[1]
        while True:
            service, value = self.broadcast("rank 0's word", None)
            if service is None:
                return value
            self._services[service](value)

    def offer(self, service: Callable[[Any], object]) -> int:
        self._services.append(service)
        return len(self._services) - 1

    def announce(self, service: int, argument: Any) -> None:
        if self._leading:
            self.broadcast("rank 0's word", (service, argument))

    # Messages

    def _headers(self, tag: int, value: float) -> NDArray:
        header, headers = np.array([tag, value], np.float64), np.empty((self.size, 2))
        with self._committed():
            _wait(self.comm.Iallgather(header, headers))
        return headers

    def _swap(self, message: bytes, sizes: NDArray) -> list[memoryview]:
        with self._committed():
            sizes = sizes.astype(np.int64)
            joined = np.empty(sizes.sum(), np.uint8)
            _wait(self.comm.Iallgatherv(message, (joined, sizes.tolist())))
        return _split(joined, sizes)

    @contextmanager
    def _committed(self) -> Iterator[None]:
        """The others count on this message. If it cannot be finished, only an abort frees them."""
        try:
            yield
        except BaseException:
            traceback.print_exc()
            self.comm.Abort(1)


def _wait(request: Any) -> None:
    # MPI's own wait spins, and so starves the very rank that it waits for if they share a core.
    while not request.Test():
        _give_way()


def _split(joined: NDArray, sizes: NDArray) -> list[memoryview]:
    return [part.data for part in np.split(joined, sizes.cumsum()[:-1])]


def _report(error: BaseException) -> bytes:
    try:
        pickled = pickle.dumps(error)
    except Exception:
        pickled = b""
    return pickle.dumps((pickled, "".join(traceback.format_exception_only(error)).strip()))


def _rebuild(report: memoryview, rank: int) -> BaseException:
    """Another rank's exception, or its text if it cannot travel."""
    pickled, text = pickle.loads(report)
    try:
        error = pickle.loads(pickled)
    except Exception:
        error = RuntimeError(text)
    error.add_note(f"This was raised on rank {rank}.")
    return error
