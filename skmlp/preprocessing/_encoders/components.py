"""Whitened principal components of the numeric columns."""

from dataclasses import dataclass

import numpy as np

from skmlp._base.blas import one_blas_thread
from skmlp._base.plain import saved_as
from skmlp._base.typing import NDArray
from skmlp.preprocessing._encoders.base import Chunk
from skmlp.preprocessing._encoders.generated import Feature, Generated
from skmlp.preprocessing._formulas import standardize

#: The most standard deviations that a column and a component may have. Both are linear up to there.
COLUMN_LIMIT, COMPONENT_LIMIT = 100.0, 5.0
_MOST_ROWS, _MOST_COLUMNS, _MOST_COMPONENTS = 2048, 512, 32
#: With fewer rows for each, the components would span single rows.
_ROWS_PER_COMPONENT = 5
#: A smaller share of the largest deviation may be the rounding of a sum of other columns.
_ROUNDING = 1e-6
#: If no component's deviation is this many times another's, whitening changes little.
_UNEVEN = 4


def fit_components(positions: dict[int, int], sample: NDArray, weights: NDArray) -> list[Feature]:
    """One feature with all components, or none, from a sample of `Chunk.numbers`.

    ``positions`` gives the place there of each column. Of very many, evenly spaced ones are taken.
    """
    parents = list(positions)[:: 1 + len(positions) // (_MOST_COLUMNS + 1)]
    at = np.array([positions[column] for column in parents], np.intp)
    numbers, weights = np.ma.masked_invalid(sample[:_MOST_ROWS, at]), weights[:_MOST_ROWS]
    most = min(_MOST_COMPONENTS, len(numbers) // _ROWS_PER_COMPONENT, len(at))
    if most < 2:
        return []
    # Squares of the numbers themselves might overflow.
    size = abs(numbers).max(axis=0)
    mean = np.ma.average(numbers / size, axis=0, weights=weights)
    variance = np.ma.average((numbers / size - mean) ** 2, axis=0, weights=weights)
    offset, scale = (size * mean).filled(0), (size * np.ma.sqrt(variance)).filled(0)
    feature: Feature = {"at": at, "offset": offset, "scale": np.where(scale > 0, scale, 1)}

    rows = _standardized(feature, sample[:_MOST_ROWS]) * np.sqrt(weights / weights.sum())[:, None]
    with one_blas_thread():
        _, deviations, axes = np.linalg.svd(rows, full_matrices=False)
    kept = np.flatnonzero(deviations[:most] > _ROUNDING * deviations[0])
    if not len(kept) or deviations[0] < _UNEVEN * deviations[kept[-1]]:
        return []
    feature["loadings"] = axes[kept] / deviations[kept, None]
    return [feature | {"parents": parents, "names": [f"component_{k + 1}" for k in kept]}]


def _standardized(feature: Feature, numbers: NDArray) -> NDArray:
    z = standardize(numbers[:, feature["at"]], feature["offset"], feature["scale"])
    return np.ascontiguousarray(np.nan_to_num(z.clip(-COLUMN_LIMIT, COLUMN_LIMIT)))


def _components(feature: Feature, z: NDArray) -> NDArray:
    # BLAS would round a row's sums differently with the number of rows.
    return np.einsum("ij,kj->ik", z, feature["loadings"])


@saved_as("encoder.components")
@dataclass(eq=False)
class Components(Generated):
    """The `loadings` times (x − offset) / scale, for the columns `at` of `Chunk.numbers`.

    Each has variance 1 on the training rows, so a network or a ridge regression finds a small
    difference between collinear columns as easily as their common part. A missing value counts as
    the mean.
    """

    def transform(self, rows: Chunk, out: NDArray) -> None:
        (feature,) = self.features
        components = _components(feature, _standardized(feature, rows.numbers))
        out[:] = components.clip(-COMPONENT_LIMIT, COMPONENT_LIMIT)

    def derivative(self, rows: Chunk, out: NDArray) -> None:
        (feature,) = self.features
        z = _standardized(feature, rows.numbers)
        inner = (abs(z) < COLUMN_LIMIT) & ~np.isnan(rows.numbers[:, feature["at"]])
        outer = abs(_components(feature, z)) < COMPONENT_LIMIT
        slopes = feature["loadings"] / feature["scale"]
        out[:] = (outer[:, :, None] * slopes * inner[:, None, :]).reshape(len(z), -1)
