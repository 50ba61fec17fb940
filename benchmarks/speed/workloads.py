"""The networks and the synthetic data that every contender is given."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import r2_score

#: scikit-learn's defaults, which the other peers copy.
LEARNING_RATE = 1e-3
ALPHA = 1e-4
HELD_OUT_ROWS = 1000

Predictor = Callable[[Any], np.ndarray]
#: One whole fit, from fresh weights and host arrays to a model that predicts.
Fit = Callable[[], Predictor]


@dataclass(frozen=True)
class Data:
    """Rows to train on, and rows to prove that a model learned."""

    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray

    @classmethod
    def split(cls, X: Any, y: np.ndarray) -> Self:
        """Hold out the last rows."""
        return cls(X[:-HELD_OUT_ROWS], y[:-HELD_OUT_ROWS], X[-HELD_OUT_ROWS:], y[-HELD_OUT_ROWS:])

    def skill(self, predict: Predictor) -> float:
        """The share of the best constant guess's held-out error that a model removes."""
        predicted = predict(self.X_test)
        if self.y_test.dtype.kind == "f":
            return float(r2_score(self.y_test, predicted))
        guessed_wrong = len(self.y_test) - np.bincount(self.y_test).max()
        return float(1 - np.sum(predicted != self.y_test) / guessed_wrong)

    def for_regression(self) -> Self:
        """The same rows with positive numeric targets, which every loss accepts."""
        return replace(self, y=self.y + 1.0, y_test=self.y_test + 1.0)


@dataclass(frozen=True)
class Shape:
    """A ReLU classifier trained by Adam for a fixed number of shuffled epochs of full batches."""

    name: str
    n_features: int
    hidden: tuple[int, ...]
    n_classes: int
    batch_size: int
    n_batches: int
    epochs: int

    def __str__(self) -> str:
        layers = "-".join(map(str, (self.n_features, *self.hidden, self.n_classes)))
        work = f"batch {self.batch_size}, {self.n_rows:,} rows, epochs {self.epochs}"
        return f"{self.name}: {layers}, {work}"

    @property
    def n_rows(self) -> int:
        """Rows to train on."""
        return self.batch_size * self.n_batches

    @property
    def n_updates(self) -> int:
        """Updates in a whole fit."""
        return self.n_batches * self.epochs

    @property
    def layers(self) -> list[tuple[int, int]]:
        """Inputs and units of each layer. Two classes take one output, as in scikit-learn."""
        n_outputs = 1 if self.n_classes == 2 else self.n_classes
        return list(pairwise((self.n_features, *self.hidden, n_outputs)))

    @property
    def flops(self) -> float:
        """The work of a fit's matrix products. The first layer has two, the others three."""
        first, *others = (inputs * units for inputs, units in self.layers)
        return 2.0 * (2 * first + 3 * sum(others)) * self.n_rows * self.epochs

    @property
    def parameters(self) -> dict[str, Any]:
        """The shape in the words of scikit-learn's MLP, with its stopping rule out of reach."""
        return {
            "hidden_layer_sizes": self.hidden,
            "batch_size": self.batch_size,
            "max_iter": self.epochs,
            "n_iter_no_change": self.epochs + 1,
            "random_state": 0,
        }

    def data(self, dtype: str = "float32") -> Data:
        """Dense rows that fit the shape."""
        return clouds(self.n_rows, self.n_features, self.n_classes, dtype)

    def initial_layers(self, dtype: np.dtype) -> list[tuple[np.ndarray, np.ndarray]]:
        """Weights and biases drawn as scikit-learn draws them."""
        rng = np.random.default_rng(0)

        def draw(bound: float, *size: int) -> np.ndarray:
            return rng.uniform(-bound, bound, size).astype(dtype)

        bounds = [(6 / (inputs + units)) ** 0.5 for inputs, units in self.layers]
        pairs = zip(bounds, self.layers, strict=True)
        return [(draw(bound, *layer), draw(bound, layer[1])) for bound, layer in pairs]


TINY = Shape("tiny", 20, (64,), 2, batch_size=32, n_batches=300, epochs=7)
DEFAULT = Shape("default", 20, (100,), 2, batch_size=200, n_batches=50, epochs=25)
MEDIUM = Shape("medium", 54, (256, 256, 256), 7, batch_size=256, n_batches=40, epochs=3)
WIDE = Shape("wide", 784, (512, 256), 10, batch_size=128, n_batches=50, epochs=2)
SHAPES = (TINY, DEFAULT, MEDIUM, WIDE)


def clouds(n_rows: int, n_features: int, n_classes: int, dtype: str = "float32") -> Data:
    """A Gaussian cloud for each class. They overlap, so that gradients do not vanish."""
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((n_classes, n_features))
    centres *= (2.0 if n_classes == 2 else 3.5) / np.linalg.norm(centres, axis=1, keepdims=True)
    y = rng.integers(n_classes, size=n_rows + HELD_OUT_ROWS)
    X = rng.standard_normal((len(y), n_features), dtype=dtype)
    X += centres.astype(dtype)[y]
    return Data.split(X, y)


def documents(n_rows: int, n_columns: int, n_words: int) -> Data:
    """Rows like hashed text: ``n_words`` different words each, with Zipf's frequencies.

    Each word comes from its own band of columns, and in a fifth of the bands the two classes
    rank the words differently.
    """
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n_rows + HELD_OUT_ROWS)
    band = n_columns // n_words
    ranks = (band ** rng.random((len(y), n_words))).astype(np.int64)
    shifts = rng.integers(band, size=n_words) + np.outer(y, np.arange(n_words) % 5 == 0) * band // 2
    columns = (ranks + shifts) % band + band * np.arange(n_words)
    values = np.ones(columns.size, dtype=np.float32)
    starts = np.arange(0, columns.size + 1, n_words)
    return Data.split(sparse.csr_matrix((values, columns.ravel(), starts), (len(y), n_columns)), y)


def raw_table(n_rows: int) -> Data:
    """A data frame with 16 numeric columns of unlike scales, some with gaps, and 4 categorical."""
    data = clouds(n_rows, 20, 2, "float64")
    values, rng = np.vstack([data.X, data.X_test]), np.random.default_rng(1)
    numbers = values[:, :16] * 10.0 ** rng.integers(-2, 5, 16)
    numbers[:, :3][rng.random((len(values), 3)) < 0.05] = np.nan
    table = pd.DataFrame(numbers).add_prefix("number_")
    for column, n_levels in enumerate((2, 4, 8, 16), start=16):
        levels = [f"level {i}" for i in range(n_levels)]
        table[f"category_{column}"] = pd.qcut(values[:, column], n_levels, levels).as_unordered()
    return Data.split(table, np.concatenate([data.y, data.y_test]))
