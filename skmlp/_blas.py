"""Keep BLAS and LAPACK on one thread, where their bits would depend on the number."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> ThreadpoolController:
    # Finding them takes 10 ms. NumPy's and SciPy's are both loaded by scikit-learn's import.
    return ThreadpoolController().select(user_api="blas")


class _Limit:
    """The limit is the whole process's, so the last of several concurrent fits lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.limiter: Any = None


_limit = _Limit()
if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=lambda: _Limit.__init__(_limit))


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Run the block with BLAS and LAPACK on one thread."""
    with _limit.lock:
        if not _limit.holders:
            _limit.limiter = _libraries().limit(limits=1)
        _limit.holders += 1
    try:
        yield
    finally:
        with _limit.lock:
            _limit.holders -= 1
            if not _limit.holders:
                _limit.limiter.restore_original_limits()
