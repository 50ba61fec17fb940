"""What makes a network estimator a regressor."""

import math
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from skmlp import losses
from skmlp._base.checks import check_real
from skmlp._base.typing import NDArray, Table
from skmlp._base.warn import warn
from skmlp._data.missing import is_incomplete, may_be_incomplete, r2_of_known, score_known
from skmlp._data.time import read_new_time
from skmlp._data.values import read_values
from skmlp._estimators.base import NetworkEstimator
from skmlp._model.intervals import CAUSES
from skmlp._model.predictor import Predictor


def _has_quantiles(regressor: Any) -> bool:
    if regressor.__sklearn_is_fitted__():
        quantile = "quantiles_" in vars(regressor)
    else:
        quantile = isinstance(regressor.loss, losses.Quantile)
    if not quantile:
        raise AttributeError("predict_quantiles needs loss=skmlp.losses.Quantile(...).")
    return True


def _disagreement(predictor: Predictor, raws: list[NDArray], mean: NDArray) -> NDArray:
    """The standard deviation of the members' predictions."""
    target, voters = predictor.target, predictor.voters
    each = [predictor.calibrated(values) for values in predictor.each_answer(raws)]
    shares = [voter.weight / voters[0].weight for voter in voters]  # exact if all are equal
    apart = (
        np.sqrt(share) * (values[:, :, target.middle_level] - mean)
        for share, values in zip(shares, each, strict=True)
    )
    return reduce(np.hypot, apart) / np.sqrt(sum(shares))


class NetworkRegressor(RegressorMixin, NetworkEstimator):
    """Regression of one or several targets."""

    def predict(self, X: Table, return_std: bool = False) -> Any:
        """Predict the targets, averaged over the members.

        With several quantiles, it is the one nearest to the median.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        return_std : bool, default=False
            Also return the standard deviation of the members' predictions. That is their
            disagreement, and leaves out the noise in y; see `predict_interval`.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        std : ndarray of the same shape
            Only with ``return_std``.
        """
        predictor = self._fitted()
        target, voters = predictor.target, predictor.voters
        if return_std and len(voters) < 2:
            raise ValueError("return_std is the members' disagreement, so it needs n_members > 1.")

        def combine(raws: list[NDArray]) -> NDArray:
            mean = predictor.answers(raws)[:, :, target.middle_level]
            if not return_std:
                return mean
            return np.stack([mean, _disagreement(predictor, raws, mean)], axis=2)

        result = self._typed(target.shaped(self._predict(X, combine)), X)
        return (result[..., 0].copy(), result[..., 1].copy()) if return_std else result

    def predict_interval(self, X: Table, coverage: float = 0.9) -> NDArray:
        """Predict bounds that hold a given share of new targets, with as many below as above.

        They are conformal: the errors of the rows that ``fit`` held out set their width, which
        is greater where those errors were. Any loss will do. With ``time_feature`` they also widen
        with the time since the training rows, as far as those errors grew or drifted.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        coverage : float, default=0.9
            The share, between 0 and 1. It takes (1 + coverage) / (1 - coverage) held-out rows.
            With fewer, the bounds are extrapolated, with a warning.

        Returns
        -------
        bounds : ndarray of shape (n_samples, 2) or (n_samples, n_outputs, 2)
            The lower and the upper bound. Each target is covered by itself.

        Raises
        ------
        ValueError
            If no rows were held out, or the model has been trained further since.
        """
        predictor = self._fitted()
        coverage = check_real("coverage", coverage, 0, 1, "()")
        target, intervals = predictor.target, predictor.intervals
        if isinstance(intervals, str):
            raise ValueError(
                f"predict_interval needs the errors of held-out rows, but {CAUSES[intervals]}."
            )
        if not intervals.reaches(coverage):
            warn(
                f"coverage={coverage} takes {math.ceil((1 + coverage) / (1 - coverage) - 1e-6)} "
                "held-out rows for each target, and this model had fewer. The bounds are "
                "extrapolated, and may cover less."
            )
        X, n_rows = self._checked(X)

        def compute(rows: Table) -> NDArray:
            first = next(matrices := predictor.inputs(rows))
            raws = predictor.raws(chain([first], matrices), *self._engine_and_threads(n_rows))
            mean = predictor.answers(raws)[:, :, target.middle_level]
            spread = _disagreement(predictor, raws, mean)
            column, preprocessor = intervals.time_column, predictor.voters[0].preprocessor
            time = None if column is None else read_new_time(rows, column, preprocessor)
            return intervals.bounds(mean, spread, first, time, target.link, coverage)

        width = max(len(predictor.voters) * target.n_raw_outputs, 128)
        return self._typed(target.shaped(predictor.by_chunks(X, n_rows, compute, width)), X)

    @available_if(_has_quantiles)
    def predict_quantiles(self, X: Table) -> NDArray:
        """Predict every quantile of the loss. They never cross.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)

        Returns
        -------
        quantiles : ndarray of shape (n_samples, n_quantiles) or (n_samples, n_outputs, n_quantiles)
            The last axis is ordered as ``quantiles_``.
        """
        predictor = self._fitted()
        return self._typed(predictor.target.shaped(self._predict(X, predictor.answers)), X)

    def score(self, X: Table, y: Any, sample_weight: Any = None) -> float:
        """Compute R², averaged over the targets.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            With several columns, a cell that is NaN is left out.
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        score : float
        """
        if may_be_incomplete(y) and is_incomplete(y := read_values(y, "y")):
            return score_known(r2_of_known, y, self.predict(X), sample_weight)
        return super().score(X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        loss = losses._BY_NAME.get(self.loss) if isinstance(self.loss, str) else self.loss
        tags.target_tags.positive_only = isinstance(loss, losses.Tweedie)
        return tags
