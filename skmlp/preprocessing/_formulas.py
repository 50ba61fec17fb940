"""The elementwise formulas of the transformers, and their derivatives."""

import numpy as np

# Far beyond any clip, yet its square is finite.
_FAR = 1e100


def standardize(values: np.ndarray, offset: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Compute (values − offset) / scale. The result may be infinite."""
    with np.errstate(over="ignore"):
        values = values - offset
        values /= scale
    return values


def bounded(values: np.ndarray, limit: float) -> np.ndarray:
    """Cut values to ±limit in place, at less cost per call than `np.clip`."""
    return np.maximum(np.minimum(values, limit, out=values), -limit, out=values)


def representable(values: np.ndarray, dtype: str) -> np.ndarray:
    """Cut values in place to what `dtype` holds, so that no finite input gives infinity."""
    return bounded(values, float(np.finfo(dtype).max))


def smooth_clip(z: np.ndarray, clip: float | None) -> np.ndarray:
    """Compute z / √(1 + (z / clip)²) in place: about z near zero, and always within ±clip."""
    if clip is not None:
        divisor = bounded(z, _FAR) / clip
        divisor *= divisor
        divisor += 1
        z /= np.sqrt(divisor, out=divisor)
    return z


def smooth_clip_slope(z: np.ndarray, clip: float | None) -> np.ndarray:
    """Differentiate `smooth_clip`. NaN stays NaN."""
    z = np.clip(z, -_FAR, _FAR)
    return 0 * z + 1 if clip is None else (1 + (z / clip) ** 2) ** -1.5
