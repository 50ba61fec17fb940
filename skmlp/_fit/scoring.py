"""What training asks of the estimator: validation scores, and estimators made of its networks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import check_scoring

from skmlp._base.checks import is_word
from skmlp._base.typing import NDArray, Preprocessor, Table
from skmlp._base.warn import warn
from skmlp._data.shards import Sharded
from skmlp._engine.settings import Data
from skmlp._model.member import Member
from skmlp._model.predictor import Candidate, Predictor, Replay, single_member
from skmlp.preprocessing._input.indexing import take_rows

_NEED_ALL_CLASSES = ("neg_log_loss", "neg_brier_score")


def is_own_function(scoring: object) -> bool:
    """Whether it is a user's callable, which may read X, and not one of scikit-learn's scorers."""
    return callable(scoring) and not type(scoring).__module__.startswith("sklearn.metrics")


@dataclass(eq=False)
class Scorer:
    """As `skmlp._training.plan.Validator`. X and y go row for row with the validation data."""

    wrap: Callable[[Predictor], BaseEstimator]
    columns: dict[str, Any]  # these two as in `Predictor`
    params: dict[str, Any]
    candidate: Candidate
    preprocessor: Preprocessor  # of the members that it scores
    scoring: str | Callable[..., float] | None
    y: NDArray | None = None  # in the user's labels or units
    X: Table | None = None  # only for a callable, which may read the raw columns
    _takes_weights: bool = True  # until the scorer has refused them

    @property
    def scores_by_loss(self) -> bool:
        return is_word(self.scoring, "loss")

    def export(self, member: Member, *, preprocessed: bool = False) -> BaseEstimator:
        columns, preprocessor = self.columns, self.preprocessor
        if preprocessed:
            columns, preprocessor = {"n_features_in_": member.network.n_inputs}, None
        return self.wrap(single_member(columns, self.params, self.candidate, member, preprocessor))

    def decode(self, y: NDArray) -> NDArray:
        return self.candidate.target.decode(y)

    def score(
        self,
        outputs: Callable[[], NDArray],
        snapshot: Callable[[], Member],
        data: Data,
        rows: NDArray,
    ) -> float:
        assert self.y is not None
        y, weights = self.y[rows], None if data.weights is None else data.weights[rows]
        if self._is_own or isinstance(data.X, Sharded):
            # Ranks gather the rows' outputs, but not their X.
            raw = outputs()
            score = self.of_known(raw, y, weights) if np.isfinite(raw).all() else math.nan
            shared = isinstance(data.X, Sharded)
            return data.X.collective.broadcast("a score", score) if shared else score
        places, y, weights = self._with_all_classes(y, weights)
        # The engine's rows hold cross-fitted target encoding; transformed again they would leak.
        X = data.X[rows[places]] if self.X is None else take_rows(self.X, rows[places])
        return self._checked(self.export(snapshot(), preprocessed=self.X is None), X, y, weights)

    @property
    def _is_own(self) -> bool:
        """Whether it is the estimator's ``score``. A scorer's checks take longer than an epoch."""
        own = "r2" if self.candidate.target.task == "regression" else "accuracy"
        return self.scoring is None or is_word(self.scoring, own)

    def of_known(
        self, raw: NDArray, y: NDArray, weights: NDArray | None, X: Table | None = None
    ) -> float:
        """The score of a model that gives these raw outputs for the rows of X."""
        if self._is_own:
            with np.errstate(all="ignore"):
                return self.candidate.target.score(raw, y, weights)
        places, y, weights = self._with_all_classes(y, weights)
        columns, raw = {} if X is None else self.columns, raw[places]
        params = self.params | self.candidate.changes
        model = Replay(columns, params, False, [self.candidate], intervals="part", raw=raw)
        return self._checked(self.wrap(model), raw if X is None else X, y, weights)

    def _with_all_classes(
        self, y: NDArray, weights: NDArray | None
    ) -> tuple[NDArray, NDArray, NDArray | None]:
        """A class too rare for every fold joins as a row that weighs nothing."""
        places = np.arange(len(y))
        if not (
            isinstance(self.scoring, str) and self.scoring in _NEED_ALL_CLASSES and y.ndim == 1
        ):
            return places, y, weights
        absent = np.setdiff1d(self.candidate.target.attributes()["classes_"], y)
        weights = np.append(np.ones(len(y)) if weights is None else weights, [0] * len(absent))
        return np.append(places, np.zeros(len(absent), int)), np.append(y, absent), weights

    def _checked(
        self, model: BaseEstimator, X: Table, y: NDArray, weights: NDArray | None
    ) -> float:
        try:
            return float(self._weighted(check_scoring(model, self.scoring), weights, model, X, y))
        except ValueError as error:
            error.add_note(
                f"scoring={self.scoring!r} failed on {len(y)} validation rows. If they lack a "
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
            warn("scoring takes no sample_weight, so validation is not weighted.")
        return scorer(*rest)
