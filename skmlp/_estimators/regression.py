"""What makes a network estimator a regressor."""

import math
from collections.abc import Callable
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
from skmlp._data.values import read_values
from skmlp._estimators.base import NetworkEstimator
from skmlp._model.distribution import Distribution
from skmlp._model.intervals import CAUSES, Intervals
from skmlp._model.lines import Move, moved
from skmlp._model.uncertainty import disagreement, distribution_of


def _has_quantiles(regressor: Any) -> bool:
    if regressor.__sklearn_is_fitted__():
        quantile = "quantiles_" in vars(regressor)
    else:
        quantile = isinstance(regressor.loss, losses.Quantile)
    if not quantile:
        raise AttributeError("predict_quantiles needs loss=skmlp.losses.Quantile(...).")
    return True


class NetworkRegressor(RegressorMixin, NetworkEstimator):
    """Regression of one or several targets."""

    def predict(self, X: Table, return_std: bool = False) -> Any:
        """Predict the targets, averaged over the members.

        Under a loss with several quantiles, it is the one nearest to the median. Beyond the
        training range of a column, the prediction is extrapolated linearly, with the slope that the
        rows near that end support. Past the last ``time_feature`` it starts from the latest level,
        and continues a lasting trend.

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
        target, voters = predictor.value_target, predictor.voters
        if return_std and len(voters) < 2:
            raise ValueError("return_std is the members' disagreement, so it needs n_members > 1.")

        def combine(raws: list[NDArray], moves: list[Move]) -> NDArray:
            mean = predictor.predictions(raws)[:, :, target.middle_level, None]
            if not return_std:
                return moved(mean, moves)
            std = disagreement(predictor, raws, mean[:, :, 0])[:, :, None]
            return np.dstack([moved(mean, moves), moved(std, moves, are_spreads=True)])

        result = self._typed(target.shaped(self._predict_on_lines(X, combine)), X)
        return (result[..., 0].copy(), result[..., 1].copy()) if return_std else result[..., 0]

    def _predict_on_lines(
        self, X: Table, combine: Callable[[list[NDArray], list[Move]], NDArray]
    ) -> NDArray:
        """``combine`` of the members' raw outputs, and of what lines do to them."""
        predictor = self._predictor
        if not predictor.lines:
            return self._predict(X, lambda raws: combine(raws, []))
        X, n_rows = self._checked(X)
        engine, n_threads = self._engine_and_threads(n_rows)

        def compute(rows: Table) -> NDArray:
            pooled, moves = predictor.pooled_and_moves(rows)
            return combine(predictor.raws(pooled, engine, n_threads), moves)

        width = len(predictor.voters) * predictor.target.n_raw_outputs
        return predictor.by_chunks(X, n_rows, compute, width)

    def predict_distribution(self, X: Table) -> Distribution:
        """Predict the distribution of each row's target.

        It is calibrated on the rows that ``fit`` held out, under any loss, and can show skew,
        several modes, and a mass at one value such as zero. It is wider for inputs unlike those
        rows: an unseen category, a missing value where ``fit`` saw none, and a number or date
        beyond the training range.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)

        Returns
        -------
        distribution : object
            It has SciPy's methods ``cdf``, ``ppf``, ``interval``, ``mean`` and ``rvs``. Their
            arguments broadcast against the shape of `predict`'s result: ``ppf(0.9)`` has a quantile
            for each row, and ``ppf([[0.1], [0.9]])`` two rows of them. If all targets were whole
            numbers, so are the quantiles.

        Raises
        ------
        ValueError
            If no rows were held out, or the model has been trained further since.
        """
        self._error_model("predict_distribution")
        X, n_rows = self._checked(X)
        return distribution_of(self._predictor, X, n_rows, *self._engine_and_threads(n_rows))

    def _error_model(self, method: str) -> Intervals:
        intervals = self._fitted().intervals
        if isinstance(intervals, str):
            raise ValueError(
                f"{method} needs the errors of held-out rows, but {CAUSES[intervals]}."
            )
        assert isinstance(intervals, Intervals)
        return intervals

    def predict_interval(self, X: Table, coverage: float = 0.9) -> NDArray:
        """Predict bounds that hold a given share of new targets, with as many below as above.

        They are the central interval of `predict_distribution`. Where targets tie, as counts do,
        the bounds are among their values, and an interval with its bounds may hold more.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        coverage : float, default=0.9
            The share, between 0 and 1. It needs (1 + coverage) / (1 - coverage) held-out rows.
            With fewer, the bounds are extrapolated, with a warning.

        Returns
        -------
        bounds : ndarray of shape (n_samples, 2) or (n_samples, n_outputs, 2)
            The lower and the upper bound. With several targets, the coverage holds for each
            separately.

        Raises
        ------
        ValueError
            If no rows were held out, or the model has been trained further since.
        """
        intervals = self._error_model("predict_interval")
        coverage = check_real("coverage", coverage, 0, 1, "()")
        if intervals.n_rows < (needed := (1 + coverage) / (1 - coverage) - 1e-6):
            warn(
                f"coverage={coverage} takes {math.ceil(needed)} held-out rows for each target, and "
                "this model had fewer. The bounds are extrapolated, and may cover less."
            )
        return self._typed(np.stack(self.predict_distribution(X).interval(coverage), axis=-1), X)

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
        found = self._predict_on_lines(
            X, lambda raws, moves: moved(predictor.predictions(raws), moves)
        )
        return self._typed(predictor.value_target.shaped(found), X)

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
