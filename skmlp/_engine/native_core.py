"""The compiled module, or None where this installation has none."""

import importlib
import importlib.util
import os
from typing import Any

_NAME = "skmlp._engine._core"

# A module that exists but cannot be loaded raises: running slowly in silence would hide that.
core: Any = importlib.import_module(_NAME) if importlib.util.find_spec(_NAME) else None

if core is not None and (_chosen := os.environ.get("SKMLP_INSTRUCTION_SET")):
    if _chosen not in core.instruction_sets():
        raise ValueError(
            f"SKMLP_INSTRUCTION_SET is {_chosen!r}, but this machine has {core.instruction_sets()}."
        )
    core.select_instruction_set(_chosen)
