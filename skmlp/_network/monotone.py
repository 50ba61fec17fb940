"""Networks that are monotone by construction.

Every value in the network has a direction: 1 if it never falls when a constrained column moves its
way, −1 if it never rises, and 0 if it does not depend on such a column. The outputs have 1. Each
weight is confined to the interval that keeps this true, given an activation that never falls.

A weight from a free value is unconfined, so free columns interact with constrained ones in every
layer. A falling unit with a negative weight after it acts as −f(−z), which is concave where f is
convex; it takes both to approach any monotone function (Sartor, Sinigaglia and Susto, 2025).
"""

from typing import TypeAlias

import numpy as np

from skmlp._base.typing import NDArray

#: By block name the least and the greatest value of each weight, in arrays that broadcast to it.
Limits: TypeAlias = dict[str, tuple[NDArray, NDArray]]

#: In place of a direction: the input depends on a constrained column, but not in a monotone way.
MUTED = 2

#: The activations that never fall.
RISING = (
    *("identity", "relu", "leaky_relu", "elu", "selu", "softplus", "bent_identity"),
    *("tanh", "logistic", "softsign", "hard_limit"),
)


def between(sources: NDArray, targets: NDArray) -> tuple[NDArray, NDArray]:
    """The limits of a matrix from values of some directions to values of others."""
    free, sign = sources[:, None] == 0, np.outer(sources, targets)
    return np.where(free | (sign < 0), -np.inf, 0), np.where(free | (sign > 0), np.inf, 0)


def folded(weights: NDArray, low: NDArray, high: NDArray) -> NDArray:
    """Random weights, brought within their limits by a change of sign where that will do."""
    flipped = np.where(weights < 0, low, high) == 0
    return np.clip(np.where(flipped, -weights, weights), low, high)


def from_zero(directions: NDArray, high: float) -> tuple[NDArray, NDArray]:
    """The limits of a factor on each value: 0 and ``high``, but none for a free one."""
    return np.where(directions, 0, -np.inf), np.where(directions, high, np.inf)
