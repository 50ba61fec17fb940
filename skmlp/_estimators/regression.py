"""What makes a network estimator a regressor."""

import warnings
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import RegressorMixin, clone
from sklearn.utils import Tags, check_array, column_or_1d
from sklearn.utils.metaestimators import available_if

from skmlp import losses
from skmlp._base.typing import NDArray, Table
from skmlp._engine.settings import LossSettings
from skmlp._estimators import inputs
from skmlp._estimators.auto import Facts
from skmlp._estimators.base import NetworkEstimator
from skmlp._estimators.labels import target_name
from skmlp._estimators.session import Session
from skmlp.preprocessing import AffineScaler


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

    _own_scoring = "r2"

    loss: Any
    target_transformer_: Any
    quantiles_: NDArray
    _target_form: str  # "vector" or "matrix": the shape of a prediction

    @property
    def _task(self) -> str:
        return "regression"

    @property
    def _n_levels(self) -> int:
        return len(self.quantiles_) if "quantiles_" in vars(self) else 1

    @property
    def _n_raw_outputs(self) -> int:
        return self.n_outputs_ * self._n_levels

    def _read_targets(self, y: Any, argument: str) -> NDArray:
        name = target_name(y, argument)
        if scipy.sparse.issparse(y):
            raise TypeError(f"{name} is sparse, but dense data is required. Use y.toarray().")
        if isinstance(y, np.ma.MaskedArray):
            y = np.ma.filled(y.astype(np.float64), np.nan)
        head = y if hasattr(y, "shape") else np.asarray(y[:1])
        dtypes = [head.dtype] if hasattr(head, "dtype") else getattr(head, "dtypes", ())
        if any(map(inputs.is_temporal, dtypes)):
            raise ValueError(f"{name} holds dates or durations. Convert them to numbers.")
        try:
            values = check_array(y, ensure_2d=False, dtype=np.float64, ensure_all_finite=False)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} must hold real numbers. {error}") from None
        if not (finite := np.isfinite(values)).all():
            place = np.unravel_index(finite.argmin(), values.shape)
            if values.ndim == 2 and hasattr(y, "columns"):
                name = f"{argument} (column {y.columns[int(place[1])]!r})"
            found = "NaN or a missing value" if np.isnan(values[place]) else "infinity"
            raise ValueError(f"{name} contains {found}, first in row {place[0]}.")
        return values

    def _fit_targets(
        self, y: NDArray, weights: NDArray | None, params: Mapping[str, Any], session: Session
    ) -> None:
        loss, settings = params["loss"], self._loss_settings(params)
        activation = "exp" if loss.link == "log" else "identity"
        levels = settings.constants  # none, but for a quantile loss
        if session.continuing:
            same_levels = np.array_equal(levels, getattr(self, "quantiles_", ()))
            if activation != self.out_activation_ or not same_levels:
                raise ValueError(
                    "loss changed to one with other outputs, so training cannot continue from the "
                    "fitted weights. Restore it, or call fit with warm_start=False."
                )
            return
        if params["preset"] == "classic" and y.shape[1:] == (1,):
            y = column_or_1d(y, warn=True)  # as scikit-learn's MLP does
        self._target_form = "vector" if y.ndim == 1 else "matrix"
        self.n_outputs_, self.out_activation_ = y[:1].size, activation
        if len(levels):
            self.quantiles_ = levels
        self.target_transformer_ = None
        if params["target_transformer"] is not None:
            self.target_transformer_ = clone(params["target_transformer"])
            y = y.reshape(len(y), -1)
            session.fit_transform(self.target_transformer_, y, None, weights)
            if not isinstance(self.target_transformer_, AffineScaler) and len(y):
                _warn_unless_invertible(self.target_transformer_, y[:: max(1, len(y) // 10)])

    def _encode_targets(self, y: NDArray, params: Mapping[str, Any], argument: str) -> NDArray:
        y = y.reshape(len(y), -1)
        if y.shape[1] != self.n_outputs_:
            raise ValueError(
                f"{argument} has {y.shape[1]} targets, but the model has {self.n_outputs_}."
            )
        transformer, encoded = self.target_transformer_, y
        if transformer is not None:
            encoded = np.asarray(inputs.transform(transformer, y, np.dtype(np.float64)))
            if encoded.shape != y.shape:
                raise ValueError(
                    f"target_transformer changed the shape of {argument} to {encoded.shape}."
                )
        if max(encoded.max(), -encoded.min()) > np.finfo(params["dtype"]).max:
            raise ValueError(
                f"{argument} is too large for {params['dtype']}. Set a target_transformer."
            )
        if isinstance(loss := params["loss"], losses.Tweedie) and not _in_domain(encoded, loss):
            needed = "positive" if loss.power >= 2 else "non-negative"
            cause = (
                f"target_transformer moves {argument} out of that range; use 'mean' or None"
                if _in_domain(y, loss)
                else f"{argument} has the value {y.min():g}"
            )
            raise ValueError(
                f"The {loss._settings().name} loss needs {needed} targets, but {cause}."
            )
        return encoded

    def _loss_settings(self, params: Mapping[str, Any]) -> LossSettings:
        return params["loss"]._settings()

    def _baseline(self, facts: Facts) -> NDArray:
        y, weights = facts.sample.y.astype(np.float64), facts.sample.weights
        if "quantiles_" in vars(self):
            return np.quantile(y, self.quantiles_, axis=0).T.ravel()
        mean = np.average(y, axis=0, weights=weights)
        return np.log(np.where(mean > 0, mean, 1)) if self.out_activation_ == "exp" else mean

    def _own_score(self, raw: NDArray, y: NDArray, weights: NDArray | None) -> float:
        y = y.reshape(len(y), -1)
        predicted = self._values(raw.astype(np.float64))[:, :, self._middle_level]
        unit = np.ldexp(1.0, np.frexp(np.abs(y).max(axis=0))[1] - 1)  # Squares must not overflow.
        y, predicted = y / unit, predicted / unit
        unexplained = np.average((y - predicted) ** 2, axis=0, weights=weights)
        variance = np.average((y - np.average(y, axis=0, weights=weights)) ** 2, 0, weights)
        # As r2_score has it, a constant target scores 1 if it is met and 0 otherwise.
        return float(np.where(variance > 0, 1 - unexplained / variance, unexplained == 0).mean())

    # From raw outputs to answers

    @property
    def _middle_level(self) -> int:
        return int(np.abs(self.quantiles_ - 0.5).argmin()) if self._n_levels > 1 else 0

    def _values(self, raw: NDArray) -> NDArray:
        """One network's predictions in y's units, as (rows, targets, levels)."""
        values = np.exp(raw) if self.out_activation_ == "exp" else raw
        values = values.reshape(len(raw), self.n_outputs_, self._n_levels)
        if isinstance(scaler := self.target_transformer_, AffineScaler):
            values = values * scaler.scale_[:, None] + scaler.offset_[:, None]
        elif scaler is not None:
            levels = (scaler.inverse_transform(values[:, :, j]) for j in range(self._n_levels))
            values = np.stack([np.asarray(level, dtype=np.float64) for level in levels], axis=2)
        return np.sort(values, axis=2) if self._n_levels > 1 else values

    def _shaped(self, values: NDArray, X: Table) -> NDArray:
        values = values[:, 0] if self._target_form == "vector" else values
        return np.ascontiguousarray(values, dtype=self._result_dtype(X))

    def predict(self, X: Table, return_std: bool = False) -> Any:
        """Predict the targets, averaged over the members.

        With several quantiles, it is the one nearest to the median.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        return_std : bool, default=False
            Also return the standard deviation of the members' predictions. That is their
            disagreement, not a prediction interval: it leaves out the noise in y.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        std : ndarray of the same shape
            Only with ``return_std``.
        """
        if return_std and len(self._fitted_members()) < 2:
            raise ValueError("return_std is the members' disagreement, so it needs n_members > 1.")

        def combine(raws: list[NDArray]) -> NDArray:
            values = [self._values(raw)[:, :, self._middle_level] for raw in raws]
            mean = _mean(values)
            if not return_std:
                return mean
            spread = reduce(np.hypot, [value - mean for value in values]) / np.sqrt(len(values))
            return np.stack([mean, spread], axis=2)

        result = self._predict(X, combine)
        if return_std:
            return self._shaped(result[:, :, 0], X), self._shaped(result[:, :, 1], X)
        return self._shaped(result, X)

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
        return self._shaped(self._predict(X, lambda raws: _mean([*map(self._values, raws)])), X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        loss = losses._BY_NAME.get(self.loss) if isinstance(self.loss, str) else self.loss
        tags.target_tags.positive_only = isinstance(loss, losses.Tweedie)
        return tags


def _warn_unless_invertible(transformer: Any, y: NDArray) -> None:
    back = np.asarray(transformer.inverse_transform(transformer.transform(y)))
    if back.shape != y.shape or not np.allclose(back, y, rtol=1e-3, atol=1e-3 * np.ptp(y)):
        warnings.warn(
            "target_transformer's inverse_transform does not undo its transform, so predictions "
            "may not be in the units of y.",
            UserWarning,
            stacklevel=2,
        )


def _in_domain(y: NDArray, loss: losses.Tweedie) -> bool:
    return bool(y.min() > 0 if loss.power >= 2 else y.min() >= 0)


def _mean(values: list[NDArray]) -> NDArray:
    return values[0] if len(values) == 1 else reduce(np.add, values) / len(values)
