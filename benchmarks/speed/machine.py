"""What the figures were measured on."""

import os
import platform
import re
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from joblib import cpu_count

from benchmarks.speed.results import Result


def describe(engine: str) -> dict[str, str]:
    """The processor, the versions, and the settings that change a timing."""
    found = {
        "processor": _processor(),
        "cores": str(cpu_count()),
        "system": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        "packages": ", ".join(f"{name} {version(name)}" for name in _installed()),
        "engine": engine,
    }
    if engine == "native":
        from skmlp._engine import native

        found["instruction set"] = native.instruction_set()
    if engine.startswith("cuda"):
        import torch

        found["GPU"] = torch.cuda.get_device_name(engine)
    limits = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "XLA_FLAGS")
    return found | {name: os.environ[name] for name in limits if name in os.environ}


def _installed() -> list[str]:
    """Each peer is needed only by the suites that time it."""
    peers = [name for name in ("torch", "jax", "catboost") if find_spec(name)]
    return ["numpy", "scikit-learn", *peers]


def _processor() -> str:
    if platform.system() != "Linux":
        return platform.processor()
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    name = fields.get("model name", platform.machine())
    # Virtual machines often give only the brand, and then these two tell the generation.
    if "cpu family" in fields:
        name += f" (family {fields['cpu family']}, model {fields['model']})"
    return name


def share_of_peak(
    case: str, measure: str, flops_per_second: float, dtype: str, at_least: float | None = None
) -> Result:
    """A throughput against what all cores reach, just now, on multiply-adds alone."""
    from skmlp._engine import native

    peak = max(native.peak_flops(np.dtype(dtype), cpu_count()) for _ in range(3))
    note = f"{flops_per_second / 1e9:.1f} of {peak / 1e9:.1f} GFLOP/s"
    return Result(case, measure, 100 * flops_per_second / peak, "%", at_least=at_least, note=note)
