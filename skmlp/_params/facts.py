"""What the rules for ``"auto"`` may know of the preprocessed data."""

from dataclasses import dataclass

from skmlp._base.typing import NDArray
from skmlp._engine.settings import Data
from skmlp._network.inputs import Field


@dataclass(frozen=True, kw_only=True)
class Facts:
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

    @property
    def is_text(self) -> bool:
        """Whether the rows are like bags of words: sparse, over many columns."""
        return self.nonzeros_per_row is not None and self.n_inputs >= 500
