"""JAX with optax: ``jit`` around a ``scan`` over the epoch, compiled before the clock starts.

The state's buffers are donated, nothing is read back until the fit ends, and the shuffles come
from NumPy, since ``jax.random.permutation`` sorts and is far slower on a CPU.
"""

from functools import partial
from typing import Any

import jax
import numpy as np
import optax

from benchmarks.speed.workloads import ALPHA, LEARNING_RATE, Data, Fit, Predictor, Shape

#: The fastest of 1, 2, 5 and 10 on the small shapes. On the large ones it makes no difference.
UNROLL = 5

Layers = list[tuple[jax.Array, jax.Array]]


def _logits(layers: Layers, X: jax.Array) -> jax.Array:
    for weights, biases in layers[:-1]:
        X = jax.nn.relu(X @ weights + biases)
    return X @ layers[-1][0] + layers[-1][1]


def _loss(layers: Layers, X: jax.Array, y: jax.Array) -> jax.Array:
    logits = _logits(layers, X)
    if logits.shape[1] == 1:
        return optax.sigmoid_binary_cross_entropy(logits[:, 0], y).mean()
    return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean()


def prepare(shape: Shape, data: Data) -> Fit:
    """One whole fit, on the CPU."""
    jax.config.update("jax_platforms", "cpu")
    penalised = [(True, False)] * len(shape.layers)
    optimizer = optax.chain(
        optax.add_decayed_weights(ALPHA / shape.batch_size, mask=penalised),
        optax.adam(LEARNING_RATE),
    )

    @jax.jit
    def start(layers: Layers) -> Any:
        return layers, optimizer.init(layers)

    @partial(jax.jit, donate_argnums=0)
    def epoch(state: Any, X: jax.Array, y: jax.Array, batches: jax.Array) -> Any:
        def step(state: Any, rows: jax.Array) -> Any:
            layers, moments = state
            batch = (each.at[rows].get(mode="promise_in_bounds") for each in (X, y))
            updates, moments = optimizer.update(jax.grad(_loss)(layers, *batch), moments, layers)
            return (optax.apply_updates(layers, updates), moments), None

        return jax.lax.scan(step, state, batches, unroll=UNROLL)[0]

    def fit(epochs: int = shape.epochs) -> Predictor:
        X, y = jax.device_put((data.X, data.y.astype(np.int32)))
        state = start(shape.initial_layers(data.X.dtype))
        rng = np.random.default_rng(0)
        for _ in range(epochs):
            batches = rng.permutation(len(X)).astype(np.int32).reshape(-1, shape.batch_size)
            state = epoch(state, X, y, batches)
        layers = jax.block_until_ready(state[0])

        def predict(rows: np.ndarray) -> np.ndarray:
            logits = np.asarray(jax.jit(_logits)(layers, rows))
            return logits[:, 0] > 0 if shape.n_classes == 2 else logits.argmax(axis=1)

        return predict

    fit(epochs=2)
    return fit
