"""How the embedding tables are trained, whatever the rule of the other blocks.

An update changes only the rows that have a gradient. Its rule is a damped AdaGrad on the gradient
G that is summed over the batch: s += G², then w −= rate·G / √(1 + s / damping). A rare token so
moves by plain SGD, in proportion to its evidence, while the steps of a frequent one shrink. Rules
like Adam would give a word that was seen twice as long a step as a common one, and learn its noise.

This is the definition, and passes over whole tables. The kernels visit only the batch's rows.
"""

from skmlp._base.typing import Matrix, Tensor
from skmlp._engine.backend import Backend
from skmlp._engine.noise import random_bits
from skmlp._engine.settings import BlockSettings, TableSettings
from skmlp._network.base import Block

#: The tokens' layer, in the hash of dropout.
_LAYER = -1


def drop(
    backend: Backend,
    settings: TableSettings,
    tokens: Matrix,
    seed: int,
    update: Tensor,
    positions: Tensor,
) -> Matrix:
    """The tokens that one table is given."""
    places = backend.places(tokens)
    assert places is not None
    bits = random_bits(seed, update, _LAYER, positions[places[0]], places[1])
    kept = backend.to_float((bits >> 8) >= int(settings.dropout * 2**24))
    return backend.scale_entries(tokens, kept * settings.gain)


class TokenEmbedding:
    """Works in place on one block of the flat weights, slots and gradient."""

    def __init__(
        self,
        backend: Backend,
        block: Block,
        settings: BlockSettings,
        buffers: tuple[Tensor, Tensor, Tensor],
    ) -> None:
        self.xp, self.settings, self.span = backend.xp, settings, slice(block.start, block.stop)
        weights, self.slots, gradient = buffers
        self.weights, self.gradient = (
            a[self.span].reshape(block.shape) for a in (weights, gradient)
        )

    def add_penalty(self) -> None:
        """Add ``alpha``'s pull to the summed gradient of the rows that have one."""
        if self.settings.alpha:
            touched = (self.gradient != 0).any(1)[:, None]
            self.gradient += self.settings.alpha * self.weights * touched

    def step(self, rate: Tensor, total_weight: Tensor) -> None:
        """Use up the finished gradient, which is left at zero."""
        if not len(self.slots):
            raise ValueError("Tokens need an update rule that has at least one slot.")
        squares = self.slots[0, self.span].reshape(self.weights.shape)
        summed = self.gradient * total_weight
        squares += summed * summed
        root = self.xp.sqrt(1 + squares / self.settings.table.damping)
        self.weights -= rate * self.settings.rate * summed / root
        self.gradient[...] = 0
