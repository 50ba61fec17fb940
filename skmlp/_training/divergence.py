"""Saying where a run first went wrong."""

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._engine.interface import BLOCK_ROWS, Engine
from skmlp._engine.settings import Data

#: A weight this large counts as divergence.
WEIGHT_LIMIT = 1e10


class DivergenceError(ValueError):
    """Training produced a non-finite value or a huge weight."""


def diagnose(engine: Engine, data: Data, rows: NDArray, epoch: int) -> DivergenceError:
    """Describe the first array that failed, from the weights and the rows that showed it."""
    failure = _first_failure(engine, data, rows)
    return DivergenceError(f"Training diverged in epoch {epoch}: {failure}.")


def advice(description: str) -> str:
    """The whole message for a run that has nothing to fall back on."""
    return (
        "Solver produced non-finite parameter weights. The input data may contain large values "
        f"and need to be preprocessed. {description} Try a lower learning rate "
        "(learning_rate_init), or clip the gradient (clip_norm)."
    )


def _first_failure(engine: Engine, data: Data, rows: NDArray) -> str:
    network = engine.network
    arrays = network.split(engine.read("weights"))
    # No update is made from a non-finite loss, so a non-finite weight came from the backward
    # pass, which starts at the last layer.
    for block in reversed(network.blocks):
        if not np.isfinite(arrays[block.name]).all():
            return f"the gradient of {block.name} (layer {block.layer}) was not finite"
    for block in network.blocks:
        if (largest := np.abs(arrays[block.name]).max(initial=0)) >= WEIGHT_LIMIT:
            return f"the values of {block.name} (layer {block.layer}) reached {largest:.3g}"
    arrays |= network.constants
    for start in range(0, len(rows), BLOCK_ROWS):
        tape = network.forward(np, arrays, data.X[rows[start : start + BLOCK_ROWS]])
        for layer, sums in enumerate(tape.sums):
            if not np.isfinite(sums.astype(engine.dtype)).all():
                return f"the output values of layer {layer} were not finite"
    return f"the loss on the output values of layer {network.blocks[-1].layer} was not finite"
