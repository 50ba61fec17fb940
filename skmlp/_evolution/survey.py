"""Which edges a trained graph could spare, and which it lacks, judged from one backward pass.

With δ the derivative of a row's loss by a unit's sum, and a the centred value of a node, an edge
between them has the gradient g = Σaδ and about the curvature h = Σa²δ². Adding it would gain about
g²/h, and removing it at the weight w would cost about w²h.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from skmlp._base.typing import Matrix, NDArray
from skmlp._engine.losses import LOSSES
from skmlp._engine.settings import Data, LossSettings
from skmlp._evolution.individual import Individual
from skmlp._network.graph import dense_columns, source_places

#: Of a wider table, a survey looks at this many inputs besides those in use.
MOST_INPUTS = 512


class GraphSurvey(NamedTuple):
    """Figures of one graph. Its *sources* are the surveyed inputs and then the hidden nodes."""

    inputs: NDArray  # in rising order; the used ones are among them
    means: NDArray  # by source
    spreads: NDArray  # by source: the standard deviation
    gains: NDArray  # (sources, units)
    costs: NDArray  # by edge


def survey(
    individual: Individual, sample: Data, loss: LossSettings, rng: np.random.Generator
) -> GraphSurvey:
    """Survey a graph on some training rows."""
    network = individual.network
    arrays = network.split(individual.weights)
    tape = network.forward(np, arrays, sample.X)
    if loss.custom is None:
        constants = loss.constants.astype(tape.outputs.dtype)
        delta = LOSSES[loss.name](np, tape.outputs, sample.y, loss.parameter, constants)[1]
    else:
        delta = loss.custom(sample.y, np.ascontiguousarray(tape.outputs))[1]
    if sample.weights is not None:
        delta = delta * sample.weights[:, None]
    deltas = network.node_deltas(np, arrays, tape, delta)[len(network.used_inputs) :]

    inputs = np.union1d(network.used_inputs, _candidates(sample.X, delta, rng))
    values = np.concatenate([dense_columns(sample.X, inputs).T, tape.hidden[0].T])
    means = values.mean(axis=1)
    values -= means[:, None]
    gradients, squares = values @ deltas.T, np.square(values)
    curvatures = (squares @ np.square(deltas).T).astype(np.float64)

    places = source_places(inputs, network.sources, network.n_inputs)
    costs = arrays["coef_0"] ** 2 * curvatures[places, network.targets - network.n_inputs]
    gains = np.square(gradients, dtype=np.float64) / (curvatures + 1e-30)
    figures = (means, np.sqrt(squares.mean(axis=1)), gains, costs)
    return GraphSurvey(inputs, *(np.where(np.isfinite(figure), figure, 0) for figure in figures))


def _candidates(X: Matrix, delta: NDArray, rng: np.random.Generator) -> NDArray:
    """Inputs to survey: half with the most gain by an edge to an output, and half at random."""
    if X.shape[1] <= MOST_INPUTS:
        return np.arange(X.shape[1])
    delta, half = delta[:, rng.permutation(delta.shape[1])[:8]], MOST_INPUTS // 2
    squares = X.multiply(X) if scipy.sparse.issparse(X) else np.square(X)
    gains = np.square(X.T @ delta) / (squares.T @ np.square(delta) + 1e-30)
    best = np.argsort(-gains.max(axis=1), kind="stable")[:half]
    return np.union1d(best, rng.choice(X.shape[1], half, replace=False))
