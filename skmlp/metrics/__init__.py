"""Error statistics per output, and three versions of average precision."""

from skmlp.metrics._average_precision import (
    AveragePrecisionScorer,
    average_precision,
    mean_average_precision,
)
from skmlp.metrics._statistics import ErrorStatistics

__all__ = [
    "AveragePrecisionScorer",
    "ErrorStatistics",
    "average_precision",
    "mean_average_precision",
]
