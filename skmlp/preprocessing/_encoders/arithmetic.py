"""Differences, ratios and products of two numeric columns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from skmlp._base.plain import saved_as
from skmlp.preprocessing._encoders.base import Chunk
from skmlp.preprocessing._encoders.generated import CLIP, Generated
from skmlp.preprocessing._formulas import smooth_clip, smooth_clip_slope, standardize
from skmlp.preprocessing._moments import median_and_spread

OPERATORS = {"-": np.subtract, "/": np.divide, "*": np.multiply}


def combine(operator: str, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Apply an operator. A division by zero gives infinity, or NaN for 0 / 0."""
    with np.errstate(all="ignore"):
        # Adding 0 turns −0 into 0, whose sign would otherwise choose between two infinities.
        return OPERATORS[operator](left, right + 0.0 if operator == "/" else right)


def fit_arithmetic(
    operator: str, positions: list[int], parents: list[int], sample: np.ndarray, weights: np.ndarray
) -> dict[str, Any] | None:
    """Scale one feature robustly on a sample of `Chunk.numbers`, unless it is constant there."""
    values = combine(operator, *sample[:, positions].T)
    finite = np.isfinite(values)
    values, weights = values[finite], weights[finite]
    if len(values) == 0 or values.min() == values.max():
        return None
    offset, scale = median_and_spread(values, weights, float(values.min()), float(values.max()))
    return {
        "parents": parents,
        "names": [f"{{}} {operator} {{}}"],
        "operator": operator,
        "at": positions,
        "offset": offset,
        "scale": scale,
    }


@saved_as("encoder.arithmetic")
@dataclass(eq=False)
class Arithmetic(Generated):
    """Each feature's `operator` on the two columns `at` of `Chunk.numbers`.

    The output is (result − offset) / scale, clipped smoothly, and 0 where the result is NaN.
    """

    @cached_property
    def batches(self) -> list[tuple[Any, ...]]:
        """For each operator: itself, and its features' outputs, columns, offsets and scales."""
        keys = "operator", "at", "offset", "scale"
        operators, at, offset, scale = (np.array([f[k] for f in self.features]) for k in keys)
        places = {operator: np.flatnonzero(operators == operator) for operator in OPERATORS}
        return [(o, i, *at[i].T, offset[i], scale[i]) for o, i in places.items() if len(i)]

    def transform(self, rows: Chunk, out: np.ndarray) -> None:
        x = rows.numbers
        for operator, outputs, left, right, offset, scale in self.batches:
            z = standardize(combine(operator, x[:, left], x[:, right]), offset, scale)
            z[np.isnan(z)] = 0
            out[:, outputs] = smooth_clip(z, CLIP)

    def directions(self, of_columns: np.ndarray) -> np.ndarray:
        # The sign of a factor or a divisor may change, so only a difference can keep a direction.
        directions = super().directions(of_columns)
        for k, feature in enumerate(self.features):
            left, right = of_columns[feature["parents"]]
            if feature["operator"] == "-" and left != right:
                directions[k] = np.sign(left - right)
        return directions

    def derivative(self, rows: Chunk, out: np.ndarray) -> None:
        for operator, outputs, left, right, offset, scale in self.batches:
            a, b = rows.numbers[:, left], rows.numbers[:, right]
            result = combine(operator, a, b)
            outer = smooth_clip_slope(standardize(result, offset, scale), CLIP) / scale
            with np.errstate(all="ignore"):
                inner = {"-": (1, -1), "/": (1 / b, -result / b), "*": (b, a)}
                for side, slope in enumerate(inner[operator]):
                    # A missing value or a divisor of 0 leaves the output flat.
                    out[:, 2 * outputs + side] = np.where(np.isfinite(result), outer * slope, 0)
