"""Drawing a network and its first weights."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from skmlp._base.typing import Matrix, NDArray
from skmlp._network.activations import ACTIVATIONS
from skmlp._network.dense import DenseNetwork
from skmlp._network.inputs import numbers_of
from skmlp._network.monotone import folded
from skmlp._network.stages import Embedder
from skmlp._network.stages.tokens import stages_for

#: The variance of the weights under each rule, from a layer's inputs and outputs.
_VARIANCES: dict[str, Callable[[int, int], float]] = {
    "he": lambda fan_in, fan_out: 2 / max(fan_in, 1),
    "lecun": lambda fan_in, fan_out: 1 / max(fan_in, 1),
    "glorot": lambda fan_in, fan_out: 2 / (fan_in + fan_out),
}
INITIALIZERS = ("glorot_uniform", *_VARIANCES, "by_activation", "data")

_SAMPLE_ROWS = 1024

#: ``sample(n)`` gives X, y and the weights (or None) of at most n random training rows.
Sample = Callable[[int], tuple[Matrix, NDArray, NDArray | None]]


class EmbeddingSpec(Protocol):
    """What is read of `skmlp.preprocessing.Embedding`."""

    n_frequencies: int
    frequency_scale: float
    n_bins: int
    n_outputs: int


@dataclass(frozen=True, eq=False)
class Design:
    """What the networks of one fit have in common."""

    network: DenseNetwork  # without an embedding or tokens
    weight_init: str
    embeddings: tuple[EmbeddingSpec | None, ...]  # members take them in turn
    numeric_columns: NDArray  # the columns to embed
    baseline: NDArray  # the best constant raw output
    has_tokens: bool = False
    n_levels: int = 1  # outputs for each target

    @property
    def reads_data(self) -> bool:
        """Whether drawing multiplies matrices."""
        return self.weight_init == "data"

    def with_tokens(self, X: Matrix) -> DenseNetwork:
        """The network with stages for the fields of these rows, if they have any."""
        network, fields = self.network, getattr(X, "fields", ()) if self.has_tokens else ()
        stages = stages_for(fields, len(network.activations), network.n_outputs, self.n_levels)
        return network.with_stages(*stages)

    def draw(
        self, member: int, rng: np.random.Generator, sample: Sample, dtype: np.dtype
    ) -> tuple[DenseNetwork, NDArray]:
        """One member's network and its flat weights. Both dtypes get the same draws."""
        network = self.network
        arrays: dict[str, NDArray] = {}
        embedding = self.embeddings[member % len(self.embeddings)]
        if self.has_tokens:  # Each member's encoding has its own.
            network = self.with_tokens(sample(1)[0])
        if embedding is not None and len(self.numeric_columns):
            embedder = _embedder(embedding, self.numeric_columns, sample)
            network = network.with_stages(embedder)
        for stage, width in network.given_widths.items():
            arrays |= stage.initialize(width, rng)
        for name, limits in network.limits.items():
            arrays[name] = folded(arrays[name], *limits)
        if self.weight_init == "data":
            X, y, _ = sample(_SAMPLE_ROWS)
            _fit_layers_to_data(network, arrays, self.baseline, rng, X.astype(dtype, copy=False), y)
        else:
            _draw_layers(network, arrays, self.weight_init, rng)
        return network, network.join(arrays, dtype)


def _embedder(embedding: EmbeddingSpec, columns: NDArray, sample: Sample) -> Embedder:
    starts, slopes = np.zeros((2, len(columns), embedding.n_bins))
    if embedding.n_bins:
        values = np.ascontiguousarray(numbers_of(sample(8 * _SAMPLE_ROWS)[0]).T[columns])
        values.sort(axis=1)
        for i, column in enumerate(values):
            knots = _knots(column, embedding.n_bins).astype(np.float64)
            starts[i, : len(knots) - 1] = knots[:-1]
            slopes[i, : len(knots) - 1] = 1 / np.maximum(np.diff(knots), 1e-6)
    n_frequencies, n_outputs = int(embedding.n_frequencies), int(embedding.n_outputs)
    return Embedder(
        columns, n_frequencies, starts, slopes, n_outputs, float(embedding.frequency_scale)
    )


def _knots(ordered: NDArray, n_bins: int) -> NDArray:
    """Quantiles of sorted values, in which a repeated value counts for about one bin at most.

    Plain quantiles of a column that is mostly zero would nearly all be zero.
    """
    edges = np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]).nonzero()[0]
    distinct, counts = ordered[edges[:-1]], edges[1:] - edges[:-1]
    if len(distinct) <= n_bins + 1:
        return distinct
    for _ in range(4):  # Each cut makes the bins smaller.
        counts = np.minimum(counts, counts.sum() / n_bins)
    ranks = np.cumsum(counts)
    return distinct[sorted({*ranks.searchsorted(np.linspace(0, ranks[-1], n_bins + 1)).tolist()})]


def _draw_layers(
    network: DenseNetwork, arrays: dict[str, NDArray], rule: str, rng: np.random.Generator
) -> None:
    activations = (*network.activations, "identity")
    for layer in range(len(network.widths)):
        fan_in, fan_out = map(int, arrays[f"coef_{layer}"].shape)
        if rule == "glorot_uniform":
            # scikit-learn narrows the range under the logistic function, in the last layer too.
            logistic = activations[min(layer, max(len(activations) - 2, 0))] == "logistic"
            bound = math.sqrt((2 if logistic else 6) / (fan_in + fan_out))
            coef = rng.uniform(-bound, bound, (fan_in, fan_out))
            intercept = rng.uniform(-bound, bound, fan_out)
        else:
            name = ACTIVATIONS[activations[layer]].initializer if rule == "by_activation" else rule
            coef, intercept = rng.standard_normal((fan_in, fan_out)), np.zeros(fan_out)
            if coef.size > 1:  # A single weight has no spread to correct.
                coef = (coef - coef.mean()) / coef.std()
            coef *= math.sqrt(_VARIANCES[name](fan_in, fan_out))
        if limits := network.limits.get(f"coef_{layer}"):
            # Terms of one sign add up, where random ones mostly cancel.
            signed = (limits[0] == 0) != (limits[1] == 0)
            coef = folded(coef, *limits) / np.sqrt(np.where(signed, signed.sum(axis=0), 1))
        arrays[f"coef_{layer}"], arrays[f"intercept_{layer}"] = coef, intercept


def _fit_layers_to_data(
    network: DenseNetwork,
    arrays: dict[str, NDArray],
    baseline: NDArray,
    rng: np.random.Generator,
    X: Matrix,
    y: NDArray,
) -> None:
    """Give each unit variance 1 on the rows, and put its bend among them.

    The rows keep their dtype: NumPy's cosine and exponential are several times as fast in float32.
    """
    given = (arrays | network.constants).items()
    narrow = {name: a.astype(X.dtype) if a.dtype.kind == "f" else a for name, a in given}
    values = network.first_inputs(narrow, X)
    for layer, width in enumerate(network.widths):
        coef = rng.standard_normal((values.shape[1], width))
        if limits := network.limits.get(f"coef_{layer}"):
            coef = folded(coef, *limits)
        z = values @ coef.astype(X.dtype)
        spread = z.std(axis=0, dtype=np.float64)
        # Rows that are all alike say nothing about the scale.
        rounding = max(1e-9, 4 * np.finfo(X.dtype).eps) * np.abs(z).max(axis=0)
        spread[~(spread > rounding)] = math.sqrt(len(coef) or 1)
        coef, z = coef / spread, z / spread.astype(X.dtype)
        if layer < len(network.activations):
            anchors = np.take_along_axis(z, rng.integers(len(z), size=(5, width)), axis=0)
            intercept = -(rng.dirichlet(np.ones(5), width).T * anchors).sum(axis=0)
            values = ACTIVATIONS[network.activations[layer]].value(
                np, z + intercept.astype(X.dtype)
            )
        else:  # The output starts close to the best constant.
            # A constant target is then met exactly, and no gradient ever moves it.
            varies = np.fmax.reduce(y) != np.fmin.reduce(y)  # These pass over NaN.
            share = np.repeat(0.1 * varies, width // y.shape[1])
            coef, intercept = share * coef, baseline - share * z.mean(axis=0, dtype=np.float64)
        arrays[f"coef_{layer}"], arrays[f"intercept_{layer}"] = coef, intercept
