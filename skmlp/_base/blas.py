"""Keep BLAS and LAPACK on one thread, where their bits would depend on the number."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

from skmlp._base.pool import ThreadPool


@cache
def _libraries() -> ThreadpoolController:
    # Finding them takes 10 ms. NumPy's and SciPy's are both loaded by scikit-learn's import.
    return ThreadpoolController().select(user_api="blas")


class _Keeper:
    """Holds the limit from the first of several concurrent fits until the last has ended.

    OpenBLAS has one limit for the process, and threadpoolctl lets only the thread that set it
    lift it. Any fit may be the last to end, so a thread of its own does both.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.n_holders = 0

    def __enter__(self) -> None:
        with self.lock:
            if not self.n_holders:
                self.thread, self.limit = ThreadPool(1, "skmlp-blas", daemon=True), ExitStack()
                self.thread.submit(lambda: self.limit.enter_context(_limit())).result()
            self.n_holders += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.n_holders -= 1
            if not self.n_holders:
                self.thread.submit(self.limit.close)
                self.thread.close()


def _limit() -> AbstractContextManager[object]:
    return _libraries().limit(limits=1)


_keeper = _Keeper()
if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=lambda: _Keeper.__init__(_keeper))


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Run the block with BLAS and LAPACK on one thread."""
    with _keeper, _limit():  # The second is for libraries that keep a limit for each thread.
        yield
