"""How many threads one fit or prediction may use."""

import functools
import os

import joblib
import threadpoolctl

from skmlp._engine.native_core import core


def thread_limit(n_threads: int | None) -> int:
    """The number of threads to use now.

    None stands for the processors that affinity and container quotas allow, or fewer if
    ``OMP_NUM_THREADS`` says so. An active ``threadpool_limits`` caps that and any number given.
    """
    wanted = _default_threads() if n_threads is None else n_threads
    cap = 0 if core is None else core.thread_cap()
    return max(1, min(wanted, cap or wanted))


def _default_threads() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    processors = _processors(allowed)
    # OpenMP takes a list, with a number for each level of nesting.
    first = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(processors, int(first) or processors) if first.isdecimal() else processors


@functools.cache
def _processors(allowed: int | None) -> int:
    """Reading the quota is slow, so it is done again only when the affinity has changed."""
    return joblib.cpu_count()


class _Reported(int):
    """The thread count that threadpoolctl is told while no limit is active.

    It hands this very object back when a limit ends, which must lift the cap and not leave the
    default as one: an explicit ``n_threads`` may be higher.
    """


class _Controller(threadpoolctl.LibController):
    user_api = "skmlp"
    internal_api = "skmlp"
    filename_prefixes = ("_core.",)
    check_symbols = ("skmlp_get_thread_cap",)

    def get_num_threads(self) -> int:
        return self.dynlib.skmlp_get_thread_cap() or _Reported(_default_threads())

    def set_num_threads(self, num_threads: int) -> None:
        lifted = isinstance(num_threads, _Reported)
        self.dynlib.skmlp_set_thread_cap(0 if lifted else max(1, min(int(num_threads), 2**30)))

    def get_version(self) -> None:
        return None


if core is not None:
    threadpoolctl.register(_Controller)
