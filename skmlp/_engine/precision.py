"""Which products can take inputs rounded to bfloat16, and where that saves time."""

from collections.abc import Sequence

from skmlp._engine.native_core import core


def has_bfloat16() -> bool:
    """Whether the native engine can round here. Without the instruction it does not."""
    return core is not None and core.has_bfloat16()


def bfloat16_is_faster() -> bool:
    """Whether this is a kind of processor on which that was measured to pay."""
    return has_bfloat16() and core.is_amd()


def roundable_layers(hidden_widths: Sequence[int], sparse: bool) -> tuple[int, ...]:
    """The layers whose products ``precision="bfloat16"`` rounds.

    The output layer is little work and needs its digits most. A layer narrower than a vector
    gains nothing, and the kernels have no room for the deltas of a very wide one.
    """
    layers = range(1 if sparse else 0, len(hidden_widths))
    return tuple(layer for layer in layers if 16 <= hidden_widths[layer] <= 2048)
