"""The target of a classifier."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import expit, log_expit, logit

from skmlp._base.typing import NDArray
from skmlp._data import labels
from skmlp._data.missing import accuracy_of_known, is_incomplete
from skmlp._data.target import Target
from skmlp._engine.settings import Data, LossSettings
from skmlp.losses import Loss


@dataclass(frozen=True, eq=False)
class Classes(Target):
    """Two classes, several, or several labels of 0 and 1."""

    classes: NDArray
    form: str  # "labels", "multilabel" or "sparse multilabel"
    class_weight: NDArray | None = None

    @cached_property
    def task(self) -> str:
        if self.form != "labels":
            return "multilabel"
        return "multiclass" if len(self.classes) > 2 else "binary"

    @property
    def out_activation(self) -> str:
        return "softmax" if self.task == "multiclass" else "logistic"

    @property
    def n_raw_outputs(self) -> int:
        return 1 if self.task == "binary" else len(self.classes)

    def attributes(self) -> dict[str, Any]:
        own = {"classes_": self.classes, "class_weight_": self.class_weight}
        return own | {"n_outputs_": self.n_raw_outputs}

    def weighted(self, setting: Any, y: NDArray, weights: NDArray | None) -> Self:
        """These classes with the weights that a value of ``class_weight`` gives them."""
        if setting is None:
            return replace(self, class_weight=None)
        totals = self._totals(self.encode(y, "y"), weights)
        if self.task == "multilabel":
            return replace(self, class_weight=labels.label_weights(setting, totals, len(y)))
        found = labels.class_weights(setting, self.classes, totals, len(y))
        return replace(self, class_weight=found)

    def _totals(self, y: NDArray, weights: NDArray | None) -> NDArray:
        """The summed weight of each class, or of the values 0 and 1 of each label."""
        if self.task != "multilabel":
            return np.bincount(y[:, 0].astype(np.intp), weights, len(self.classes)).astype(float)
        weights = np.ones(len(y)) if weights is None else weights
        return np.stack([np.einsum("i,ij->j", weights, y == value) for value in (0, 1)])

    def encode(self, y: NDArray, argument: str) -> NDArray:
        expected = (len(self.classes),) if self.task == "multilabel" else ()
        if y.shape[1:] != expected:
            kind = f"{expected[0]} label columns" if expected else "one label per row"
            raise ValueError(f"{argument} has shape {y.shape}, but the model takes {kind}.")
        return y if expected else labels.class_indices(y, self.classes, argument)[:, None]

    def decode(self, encoded: NDArray) -> NDArray:
        codes = encoded if is_incomplete(encoded) else encoded.astype(np.intp)
        return self.classes[codes[:, 0]] if self.has_classes else codes

    def row_weights(self, encoded: NDArray, weights: NDArray | None) -> NDArray | None:
        if self.class_weight is None or self.task == "multilabel":
            return weights
        return self.class_weight[encoded[:, 0]] * (1 if weights is None else weights)

    def loss_settings(self, loss: Loss) -> LossSettings:
        if self.task == "multiclass":
            return LossSettings("softmax", constants=np.arange(self.n_raw_outputs, dtype=float))
        if self.task == "multilabel" and self.class_weight is not None:
            return LossSettings("logistic", constants=self.class_weight)
        return LossSettings("logistic", constants=np.ones((2, self.n_raw_outputs)))

    def baseline(self, sample: Data) -> NDArray:
        totals = self._totals(sample.y, sample.weights)
        totals += ~totals.any(axis=0)  # a label that is missing throughout
        # Half a row each keeps the logarithms finite.
        totals += 0.5 * totals.sum(axis=0) / len(sample.y)
        if self.task == "multiclass":
            return np.log(totals) - np.log(totals).mean()
        if len(self.classes) == 1:
            return np.zeros(1)
        return np.atleast_1d(logit(totals[1] / totals.sum(axis=0)))

    def predictions(self, raw: NDArray) -> NDArray:
        if self.task == "multiclass":
            powers = np.exp(raw - raw.max(axis=1, keepdims=True))
            return np.divide(powers, powers.sum(axis=1, keepdims=True), out=powers)
        if self.task == "multilabel":
            return expit(raw)
        if len(self.classes) == 1:
            return np.ones_like(raw)
        # One exponential gives both columns, each with all its digits.
        odds, columns = np.exp(np.minimum(raw[:, 0], 709.0)), np.empty((len(raw), 2))
        total = 1 + odds
        columns[:, 0], columns[:, 1] = 1 / total, odds / total
        return columns

    def log_probabilities(self, raw: NDArray) -> NDArray:
        """The logarithms of `predictions`, finite where those round to 0."""
        if self.task == "multiclass":
            shifted = raw - raw.max(axis=1, keepdims=True)
            return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
        if len(self.classes) == 1:
            return np.zeros_like(raw)
        return log_expit(raw if self.task == "multilabel" else np.hstack([-raw, raw]))

    def outputs(self, predictions: NDArray) -> NDArray:
        logarithms = np.log(np.maximum(predictions, 1e-300))
        if self.task == "multiclass":
            return logarithms
        if self.task == "multilabel":
            return logarithms - np.log(np.maximum(1 - predictions, 1e-16))
        return logarithms[:, -1:] - logarithms[:, :1]

    def slopes(self, raw: NDArray) -> Iterator[NDArray]:
        outputs = np.arange(raw.shape[1])
        if self.task == "multiclass":
            p = self.predictions(raw)
            return (p[:, k, None] * ((outputs == k) - p) for k in outputs)
        slopes = expit(raw) * expit(-raw)
        if self.task == "multilabel":
            return (slopes * (outputs == k) for k in outputs)
        return (sign * slopes for sign in ((-1, 1) if len(self.classes) == 2 else (0,)))

    def labels(self, decisions: NDArray, names: NDArray) -> NDArray:
        """The most probable class of each row, or whether each label is more likely than not."""
        if self.task == "multilabel":
            return (decisions > 0).astype(np.int64)
        chosen = decisions.argmax(axis=1) if self.task == "multiclass" else decisions[:, 0] > 0
        return np.asarray(names).take(chosen.astype(np.intp, copy=False), mode="clip")

    def score(self, raw: NDArray, y: NDArray, weights: NDArray | None) -> float:
        if is_incomplete(y):
            return accuracy_of_known(y, self.labels(raw, self.classes), weights)
        right = self.labels(raw, self.classes) == y
        return float(np.average(right.all(axis=1) if y.ndim == 2 else right, weights=weights))
