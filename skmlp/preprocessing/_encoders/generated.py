"""What the encoders of generated features share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np

from skmlp.preprocessing._encoders.base import Encoder

#: Generated features have long tails and poles, so they are clipped whatever `clip` says.
CLIP = 3.0

#: One generated feature, as it is saved. Each kind of encoder has keys of its own.
Feature: TypeAlias = dict[str, Any]


@dataclass(eq=False)
class Generated(Encoder):
    """Outputs that a search made of other encoders' columns. They follow all others.

    A feature is a dict with at least `parents`, its input columns, and `names`, a template for each
    of its outputs, to be filled with their names. Within one table, those two identify it.
    """

    features: list[Feature]

    @classmethod
    def of(cls, features: Sequence[Feature]) -> Self:
        """Make the encoder that computes these features, in this order."""
        sources = np.array([f["parents"][0] for f in features for _ in f["names"]], np.intp)
        return cls(sources[:0], sources, [], list(features))

    def terms(self) -> tuple[np.ndarray, np.ndarray]:
        parents = [f["parents"] for f in self.features for _ in f["names"]]
        return np.arange(len(parents)).repeat(list(map(len, parents))), np.concatenate(parents)

    def names(self, inputs: Sequence[str]) -> list[str]:
        return [
            name.format(*(inputs[column] for column in feature["parents"]))
            for feature in self.features
            for name in feature["names"]
        ]
