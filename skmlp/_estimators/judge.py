"""What training asks of the estimator: validation scores, and estimators made of its networks."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.metrics import check_scoring

from skmlp._base.checks import is_word
from skmlp._base.typing import NDArray, Table
from skmlp._engine.settings import Data
from skmlp._estimators.inputs import take
from skmlp._model.member import Member

if TYPE_CHECKING:
    from skmlp._estimators.base import NetworkEstimator

_NEED_ALL_CLASSES = ("neg_log_loss", "neg_brier_score")


@dataclass(eq=False)
class Judge:
    """A task's `Scorer`. ``X`` and ``y`` are the user's, row for row with the validation data."""

    model: "NetworkEstimator"  # fitted in all but its members
    scoring: Any
    X: Table | None = None  # only for a callable, which may read the raw columns
    y: NDArray | None = None
    _takes_weights: bool = True  # until the scorer has refused them

    @property
    def scores_by_loss(self) -> bool:
        """As `Scorer.scores_by_loss`."""
        return is_word(self.scoring, "loss")

    def export(self, members: list[Member]) -> Any:
        """As `Scorer.export`."""
        return self.model._with_members(members)

    def score(
        self,
        outputs: Callable[[], NDArray],
        snapshot: Callable[[], Member],
        data: Data,
        rows: NDArray,
    ) -> float:
        """As `Scorer.score`."""
        assert self.y is not None
        y, weights = self.y[rows], None if data.weights is None else data.weights[rows]
        if self.scoring is None or is_word(self.scoring, self.model._own_scoring):
            # A scorer's checks would take longer than an epoch on a small table.
            raw = outputs()
            return self.model._own_score(raw, y, weights) if np.isfinite(raw).all() else math.nan
        model = self.export([snapshot()])
        if isinstance(self.scoring, str) and self.scoring in _NEED_ALL_CLASSES and y.ndim == 1:
            # A class too rare for every fold joins as a row that weighs nothing.
            absent = np.setdiff1d(model.classes_, y)
            weights = np.append(np.ones(len(y)) if weights is None else weights, [0] * len(absent))
            rows, y = np.append(rows, rows[:1].repeat(len(absent))), np.append(y, absent)
        if self.X is None:
            # These rows hold cross-fitted target means; transformed again they would leak.
            X, model = data.X[rows], model._without_preprocessor()
        else:
            X = take(self.X, rows)
        try:
            return float(self._weighted(check_scoring(model, self.scoring), weights, model, X, y))
        except ValueError as error:
            error.add_note(
                f"scoring={self.scoring!r} failed on {len(rows)} validation rows. If they lack a "
                "class, use scoring='loss', fewer members, or another validation_split."
            )
            raise

    def _weighted(self, scorer: Callable[..., float], weights: NDArray | None, *rest: Any) -> float:
        if weights is not None and self._takes_weights:
            try:
                return scorer(*rest, sample_weight=weights)
            except TypeError as error:  # A scorer's signature does not show that of its metric.
                if "sample_weight" not in str(error):
                    raise
            self._takes_weights = False
            message = "scoring takes no sample_weight, so validation is not weighted."
            warnings.warn(message, UserWarning, stacklevel=2)
        return scorer(*rest)
