"""What the rules for ``"auto"`` may know of the preprocessed data."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._engine.settings import Data
from skmlp._network.inputs import Field


@dataclass(frozen=True, kw_only=True)
class DataProfile:
    """Figures of the rows, and of how ``fit`` was called."""

    task: str  # "binary", "multiclass", "multilabel" or "regression"
    out_activation: str  # "identity", "exp", "logistic" or "softmax"
    n_rows: int
    n_units: int  # groups, or else rows: what a split can tell apart
    n_inputs: int
    numeric: NDArray  # the inputs with more than two values
    n_outputs: int
    nonzeros_per_row: float | None  # None for dense data
    sample: Data  # a few thousand random rows
    has_validation_set: bool
    incremental: bool
    can_split: bool = True
    directions: NDArray | None = None  # of the inputs, as in `_network/monotone.py`
    #: The input that holds the offsets, and the factor and the term that give them back.
    offset: tuple[int, float, float] | None = None
    fields: tuple[Field, ...] = ()  # the bags of tokens beside the inputs
    text_features: list[str] | list[int] | None = None  # the columns that were read as text

    @cached_property
    def is_skewed(self) -> bool:
        """Whether a few large targets make up much of a total, as with claims."""
        known = self.sample.y == self.sample.y
        y, n = np.where(known, self.sample.y, 0).astype(np.float64), known.sum(axis=0)
        with np.errstate(all="ignore"):
            y = (y - y.sum(axis=0) / n) * known
            skewness = (y * y * y).sum(axis=0) / (y * y).sum(axis=0) ** 1.5 * n**0.5
        return bool((abs(skewness) > 2).any())

    @property
    def is_text(self) -> bool:
        """Whether the rows are like bags of words: sparse, over many columns."""
        return self.nonzeros_per_row is not None and self.n_inputs >= 500
