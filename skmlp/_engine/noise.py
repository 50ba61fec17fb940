"""Dropout. Its random numbers are a hash of where they are used, so no state is kept."""

import math

from skmlp._base.typing import Matrix, Tensor
from skmlp._engine.backend import Backend
from skmlp._engine.settings import DropoutSettings
from skmlp._network.activations import SELU_ALPHA, SELU_SCALE

_LOW_32 = 0xFFFFFFFF
_SATURATION = -SELU_SCALE * SELU_ALPHA


def mix(bits: Tensor) -> Tensor:
    """Scramble the low 32 bits. The factors are below 2³¹, so int64 arithmetic is exact."""
    bits = bits & _LOW_32
    bits = ((bits ^ (bits >> 16)) * 0x21F0AAAD) & _LOW_32
    bits = ((bits ^ (bits >> 15)) * 0x735A2D97) & _LOW_32
    return bits ^ (bits >> 15)


def random_bits(seed: int, update: Tensor, layer: int, positions: Tensor, units: Tensor) -> Tensor:
    """32 random bits for each pair of position and unit; the two are broadcast."""
    key = mix(mix(mix(seed) + update) + layer)
    return mix(mix(key + positions) + units * 0x61C88647)


def _factors(
    backend: Backend, kind: str, rate: Tensor, bits: Tensor
) -> tuple[Tensor, Tensor | None]:
    """The factor on each value and, for alpha dropout, the term added after it."""
    xp, keep = backend.xp, 1 - rate
    if kind == "gaussian":  # Box and Muller, on the two halves of the bits
        # The divisor is a float, since NumPy 1 would take so large an integer to float64.
        radius = xp.sqrt(-2 * xp.log((backend.to_float(bits >> 16) + 0.5) / 2.0**16))
        normal = radius * xp.cos(2 * math.pi / 2**16 * backend.to_float(bits & 0xFFFF))
        return 1 + (rate / keep) ** 0.5 * normal, None
    # 24 bits and a whole threshold are exact in float32, so both dtypes drop the same units.
    kept = backend.to_float(backend.to_float(bits >> 8) >= (rate * 2**24) // 1)
    if kind == "bernoulli":
        return kept / keep, None
    gain = (keep * (1 + rate * _SATURATION**2)) ** -0.5
    return gain * kept, gain * _SATURATION * (keep - kept)


def drop(
    backend: Backend,
    dropout: DropoutSettings,
    values: Matrix,
    seed: int,
    update: Tensor,
    strength: Tensor,
    positions: Tensor,
) -> tuple[Matrix, Tensor | None]:
    """The noisy values, and their derivative by the clean ones (not for sparse rows)."""
    rate = dropout.rate * strength
    if places := backend.places(values):
        bits = random_bits(seed, update, dropout.layer, positions[places[0]], places[1])
        return backend.scale_entries(values, _factors(backend, dropout.kind, rate, bits)[0]), None
    units = backend.arange(values.shape[1])
    bits = random_bits(seed, update, dropout.layer, positions[:, None], units)
    factor, term = _factors(backend, dropout.kind, rate, bits)
    return values * factor if term is None else values * factor + term, factor
