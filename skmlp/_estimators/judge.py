"""What training asks of the estimator: validation scores, and estimators made of its networks."""

import inspect
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.metrics import check_scoring

from skmlp._checks import is_word
from skmlp._engine.settings import Data
from skmlp._estimators.inputs import take
from skmlp._training.member import Member
from skmlp._typing import NDArray, Table

if TYPE_CHECKING:
    from skmlp._estimators.base import NetworkEstimator


@dataclass(eq=False)
class Judge:
    """The `Host` of a job. ``X`` and ``y`` are the user's, row for row with the validation data."""

    model: "NetworkEstimator"  # fitted in all but its members
    scoring: Any
    X: Table | None = None  # only for a callable, which may read the raw columns
    y: NDArray | None = None

    @property
    def scores_by_loss(self) -> bool:
        """As `Host.scores_by_loss`."""
        return is_word(self.scoring, "loss")

    def export(self, members: list[Member]) -> Any:
        """As `Host.export`."""
        return self.model._with_members(members)

    def score(
        self,
        outputs: Callable[[], NDArray],
        snapshot: Callable[[], Member],
        data: Data,
        rows: NDArray,
    ) -> float:
        """As `Host.score`."""
        assert self.y is not None
        y, weights = self.y[rows], None if data.weights is None else data.weights[rows]
        if self.scoring is None or is_word(self.scoring, self.model._own_scoring):
            # A scorer's checks would take longer than an epoch on a small table.
            raw = outputs()
            return self.model._own_score(raw, y, weights) if np.isfinite(raw).all() else math.nan
        model = self.export([snapshot()])
        if self.X is None:
            # These rows hold cross-fitted target means; transformed again they would leak.
            X, model = data.X[rows], model._without_preprocessor()
        else:
            X = take(self.X, rows)
        scorer = check_scoring(model, self.scoring)
        if weights is None or not _takes_weights(scorer):
            return float(scorer(model, X, y))
        return float(scorer(model, X, y, sample_weight=weights))

    def warn_if_unweighted(self) -> None:
        """Say that the user's scorer will not see the weights of the validation rows."""
        if callable(self.scoring) and not _takes_weights(self.scoring):
            message = "scoring has no sample_weight parameter, so validation is not weighted."
            warnings.warn(message, UserWarning, stacklevel=5)


def _takes_weights(scorer: Callable[..., float]) -> bool:
    parameters = inspect.signature(scorer).parameters.values()
    return any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters)
