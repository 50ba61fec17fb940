"""The target of a regressor."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils import check_array

from skmlp._base.typing import NDArray
from skmlp._data import inputs
from skmlp._data.missing import filled, is_incomplete, known_means, may_be_incomplete, r2_of_known
from skmlp._data.target import Target, target_name
from skmlp._engine.settings import Data, LossSettings
from skmlp.losses import Loss, QuantileMean, Tweedie
from skmlp.preprocessing import AffineScaler


def read_values(y: Any, argument: str) -> NDArray:
    """One finite number per row, or a row of them, in which NaN is a missing target."""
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
    finite = ~np.isinf(values) if may_be_incomplete(values) else np.isfinite(values)
    if not finite.all():
        place = np.unravel_index(finite.argmin(), values.shape)
        if values.ndim == 2 and hasattr(y, "columns"):
            name = f"{argument} (column {y.columns[int(place[1])]!r})"
        found = "NaN or a missing value" if np.isnan(values[place]) else "infinity"
        raise ValueError(f"{name} contains {found}, first in row {place[0]}.")
    return values


@dataclass(frozen=True, eq=False)
class Values(Target):
    """One or several real targets. Predictions are (rows, targets, levels)."""

    n_targets: int
    form: str  # "vector" or "matrix": the shape of a prediction
    link: str  # "identity" or "log"
    quantiles: NDArray  # none, but for a quantile loss
    transformer: Any  # an `AffineScaler`, a user's invertible transformer, or None
    averaged: bool = False  # whether the prediction is the mean of the quantiles
    #: In a stream whose scale still settles: each target's weight so far, mean and deviation.
    moments: NDArray | None = None

    task = "regression"

    @property
    def out_activation(self) -> str:
        return "exp" if self.link == "log" else self.link

    @property
    def n_levels(self) -> int:
        """The predictions for each target."""
        return 1 if self.averaged else len(self.quantiles) or 1

    @property
    def has_quantiles(self) -> bool:
        """Whether the predictions are quantiles."""
        return bool(len(self.quantiles)) and not self.averaged

    @property
    def middle_level(self) -> int:
        """The one that ``predict`` gives."""
        return int(np.abs(self.quantiles - 0.5).argmin()) if self.n_levels > 1 else 0

    @property
    def n_raw_outputs(self) -> int:
        return self.n_targets * (len(self.quantiles) or 1)

    def attributes(self) -> dict[str, Any]:
        own = {"n_outputs_": self.n_targets, "target_transformer_": self.transformer}
        return own | ({"quantiles_": self.quantiles} if self.has_quantiles else {})

    def usual_range(self) -> NDArray | None:
        """Two deviations either side of each target's mean, if its scaler knows them."""
        scaler = self.transformer
        if self.moments is not None:
            _, mean, std = self.moments
        elif isinstance(scaler, AffineScaler):
            mean, std = scaler.offset_, scaler.scale_
        else:
            return None
        return np.array([mean - 2 * std, mean + 2 * std])

    def under(self, loss: Loss) -> "Values":
        levels, averaged = loss._settings().constants, isinstance(loss, QuantileMean)
        return replace(self, quantiles=levels, averaged=averaged)

    def encode(self, y: NDArray, argument: str) -> NDArray:
        y = y.reshape(len(y), -1)
        if y.shape[1] != self.n_targets:
            raise ValueError(
                f"{argument} has {y.shape[1]} targets, but the model has {self.n_targets}."
            )
        if self.transformer is None:
            return y
        if is_incomplete(y):
            return self._encode_known(y, argument)
        encoded = np.asarray(inputs.transform(self.transformer, y, np.dtype(np.float64)))
        if encoded.shape != y.shape:
            raise ValueError(
                f"target_transformer changed the shape of {argument} to {encoded.shape}."
            )
        return encoded

    def _encode_known(self, y: NDArray, argument: str) -> NDArray:
        missing = np.isnan(y)
        if isinstance(self.transformer, AffineScaler):
            return np.where(missing, np.nan, self.encode(filled(y, None), argument))
        encoded = np.asarray(self.transformer.transform(y), dtype=np.float64)
        if not np.array_equal(~np.isfinite(encoded), missing):
            raise ValueError(
                f"{argument} has missing values, so target_transformer must leave NaN in just "
                "those cells, and finite numbers in the others."
            )
        return encoded

    def decode(self, encoded: NDArray) -> NDArray:
        y = encoded.astype(np.float64)
        if self.transformer is not None:
            y = np.asarray(self.transformer.inverse_transform(y))
        return self.shaped(y)

    def shaped(self, values: NDArray) -> NDArray:
        """Values by row and target, without the second axis if y had none."""
        return values[:, 0] if self.form == "vector" else values

    def loss_settings(self, loss: Loss) -> LossSettings:
        return loss._settings()

    def baseline(self, sample: Data) -> NDArray:
        y = sample.y.astype(np.float64)
        if len(self.quantiles):
            y[:, np.isnan(y).all(axis=0)] = 0
            return np.nanquantile(y, self.quantiles, axis=0).T.ravel()
        mean = known_means(y, sample.weights)
        if isinstance(self.transformer, AffineScaler) and self.transformer.method == "standard":
            mean[np.abs(mean) > 1] = 0  # Only outliers that the scaler ignored can pull it so far.
        return np.log(np.where(mean > 0, mean, 1)) if self.link == "log" else mean

    def predictions(self, raw: NDArray) -> NDArray:
        values = np.exp(raw) if self.link == "log" else raw
        values = values.reshape(len(raw), self.n_targets, -1)
        values = values.mean(axis=2, keepdims=True) if self.averaged else values
        if isinstance(scaler := self.transformer, AffineScaler):
            values = values * scaler.scale_[:, None] + scaler.offset_[:, None]
        elif scaler is not None:
            levels = (scaler.inverse_transform(values[:, :, j]) for j in range(self.n_levels))
            values = np.stack([np.asarray(level, dtype=np.float64) for level in levels], axis=2)
        return np.sort(values, axis=2) if self.n_levels > 1 else values

    def outputs(self, predictions: NDArray) -> NDArray:
        values = np.stack(
            [self.encode(level, "y") for level in predictions.transpose(2, 0, 1)], axis=2
        )
        values = values.repeat(len(self.quantiles), axis=2) if self.averaged else values
        return (np.log(values) if self.link == "log" else values).reshape(len(values), -1)

    def slopes(self, raw: NDArray) -> Iterator[NDArray]:
        scales = np.ones(self.n_targets) if self.transformer is None else self.transformer.scale_
        slopes = np.exp(raw) if self.link == "log" else 1.0
        for target, scale in enumerate(scales):
            if self.averaged:
                own = np.arange(raw.shape[1]) // len(self.quantiles) == target
                yield np.broadcast_to(own * scale / len(self.quantiles), raw.shape)
                continue
            # Quantiles are sorted before one is chosen, so its output can differ from row to row.
            first = target * self.n_levels
            ranked = np.argsort(scale * raw[:, first : first + self.n_levels], axis=1)
            chosen = first + ranked[:, self.middle_level, None]
            yield np.where(np.arange(raw.shape[1]) == chosen, scale * slopes, 0.0)

    def score(self, raw: NDArray, y: NDArray, weights: NDArray | None) -> float:
        y = y.reshape(len(y), -1)
        predicted = self.predictions(raw.astype(np.float64))[:, :, self.middle_level]
        return r2_of_known(y, predicted, weights)


def check_range(encoded: NDArray, y: NDArray, loss: Loss, dtype: np.dtype, argument: str) -> None:
    """Refuse targets that the network's dtype or its loss cannot take."""
    if is_incomplete(y):
        encoded, y = encoded[~np.isnan(y)], y[~np.isnan(y)]
    if max(encoded.max(), -encoded.min()) > np.finfo(dtype).max:
        raise ValueError(f"{argument} is too large for {dtype}. Set a target_transformer.")
    if isinstance(loss, Tweedie) and not _in_domain(encoded, loss):
        needed = "positive" if loss.power >= 2 else "non-negative"
        cause = (
            f"target_transformer moves {argument} out of that range; use 'mean' or None"
            if _in_domain(y, loss)
            else f"{argument} has the value {y.min():g}"
        )
        raise ValueError(f"The {loss._settings().name} loss needs {needed} targets, but {cause}.")


def _in_domain(y: NDArray, loss: Tweedie) -> bool:
    return bool(y.min() > 0 if loss.power >= 2 else y.min() >= 0)
