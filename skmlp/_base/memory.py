"""Refuse work that cannot fit in memory before any of it is allocated."""

import math
import os
from pathlib import Path

import numpy as np

_SMALL = 2**26
_TOO_MUCH = "more than is available"
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def _ceiling() -> float:
    """Physical memory, or the container's share. Past it Linux kills rather than refuses."""
    limits = [math.inf]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in map(Path, _CONTAINER_LIMITS):
        if os.access(path, os.R_OK) and (text := path.read_text().strip()).isdigit():
            limits.append(int(text))
    return min(limits)


def require_memory(n_bytes: int, what: str, advice: str) -> None:
    """Raise MemoryError, with the size, if ``what`` needs more than this process can have."""
    if n_bytes < _SMALL:
        return
    try:
        if n_bytes <= min(_ceiling(), 2**62):
            np.empty(n_bytes, np.uint8)  # It touches no page, but meets every address-space limit.
            return
    except MemoryError:
        pass
    raise MemoryError(f"{what} needs {n_bytes / 2**30:,.1f} GiB of memory, {_TOO_MUCH}. {advice}")


def explained(error: MemoryError, what: str, advice: str) -> MemoryError:
    """The error to raise for an allocation that failed, unless it says all that already."""
    if _TOO_MUCH in str(error):
        return error
    return MemoryError(f"{what} ran out of memory: it needs {_TOO_MUCH}. {advice}")
