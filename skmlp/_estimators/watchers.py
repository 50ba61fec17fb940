"""Who watches a fit: the user's callbacks, the progress bar, and the store of checkpoints."""

from collections.abc import Mapping
from typing import Any

from skmlp._training.events import Callback, Store
from skmlp._training.member import Member


def callbacks_of(estimator: Any, params: Mapping[str, Any]) -> list[Callback]:
    """The callbacks of one call of ``fit`` or ``partial_fit``."""
    return list(params["callbacks"])


def open_store(
    estimator: Any,
    callbacks: list[Callback],
    arguments: Mapping[str, Any],
    starts: list[Member] | None,
    seed: int,
) -> Store | None:
    """The checkpoints of this call of ``fit``, with the seed of the fit that they resume."""
    return None
