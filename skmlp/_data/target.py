"""What the rest of the package needs to know of y, whether it holds classes or values."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from skmlp._base.typing import NDArray
from skmlp._engine.settings import Data, LossSettings
from skmlp.losses import Loss


class Target(ABC):
    """The way from y to what the loss compares, and from raw outputs back to predictions."""

    @property
    @abstractmethod
    def task(self) -> str:
        """One of "binary", "multiclass", "multilabel" and "regression"."""

    @property
    @abstractmethod
    def out_activation(self) -> str:
        """One of "identity", "exp", "logistic" and "softmax"."""

    @property
    @abstractmethod
    def n_raw_outputs(self) -> int:
        """The width of a network's last layer."""

    @property
    def has_classes(self) -> bool:
        """Whether the encoded targets are one column of class indices."""
        return self.task in ("binary", "multiclass")

    @abstractmethod
    def attributes(self) -> dict[str, Any]:
        """The estimator's fitted attributes that describe y."""

    @abstractmethod
    def encode(self, y: NDArray, argument: str) -> NDArray:
        """The matrix that the loss compares the outputs with."""

    @abstractmethod
    def decode(self, encoded: NDArray) -> NDArray:
        """The inverse of `encode`."""

    def under(self, loss: Loss) -> "Target":
        """The same y for a candidate with another loss, of the same link."""
        return self

    def row_weights(self, encoded: NDArray, weights: NDArray | None) -> NDArray | None:
        """The weight of each row in the loss, given its sample weight."""
        return weights

    @abstractmethod
    def loss_settings(self, loss: Loss) -> LossSettings:
        """The engine's loss. Only a regressor has a say in it."""

    @abstractmethod
    def baseline(self, sample: Data) -> NDArray:
        """The best constant raw output."""

    @abstractmethod
    def predictions(self, raw: NDArray) -> NDArray:
        """One network's probabilities, or its predictions in y's units: what members average."""

    @abstractmethod
    def outputs(self, predictions: NDArray) -> NDArray:
        """Raw outputs that give these predictions."""

    @abstractmethod
    def slopes(self, raw: NDArray) -> Iterator[NDArray]:
        """For each class or target, the derivative of its prediction by the raw outputs."""

    @abstractmethod
    def score(self, raw: NDArray, y: NDArray, weights: NDArray | None) -> float:
        """What the estimator's ``score`` would say of one network."""


def target_name(y: Any, argument: str) -> str:
    """The argument's name for a message, with the column's if it has one."""
    column = getattr(y, "name", None)
    return f"{argument} (column {column!r})" if isinstance(column, str) and column else argument
