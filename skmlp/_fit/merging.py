"""The members' weights for each token or sparse column, merged into those of one network.

Most tokens are too rare for that network to learn them again from the members' predictions.
"""

import numpy as np

from skmlp._base.typing import Matrix, NDArray
from skmlp._model.predictor import Voter
from skmlp._network.dense import DenseNetwork
from skmlp._network.stages import Pooled, Products, TokenPath


def merged_tables(voters: list[Voter], network: DenseNetwork, sample: Matrix) -> dict[str, NDArray]:
    """By block name, those of the network's embedding tables that some members have too."""
    merged: dict[str, NDArray] = {}
    for stage in network.stages:
        if not isinstance(stage, Pooled | TokenPath | Products):
            continue
        names = [f"{stage.tag}_{field}" for field in range(len(stage.fields))]
        if not (owners := [voter for voter in voters if names[0] in voter.member.extras]):
            continue
        weights = [voter.weight for voter in owners]
        fields = [[voter.member.extras[name] for voter in owners] for name in names]
        bags = [sample.tokens[:, start:stop] for _, start, stop in stage.fields]
        if isinstance(stage, TokenPath):
            tables = [_mean(own, weights, network.n_outputs) for own in fields]
        elif isinstance(stage, Products):
            tables = _factors(fields, weights, bags, stage.spread)
        else:
            joined = [_joined(own, weights) for own in fields]
            parts = zip(joined, bags, stage.widths, strict=True)
            tables = [table @ _components(bag @ table, width) for table, bag, width in parts]
        merged |= dict(zip(names, tables, strict=True))
    return merged


def merged_first_layer(voters: list[Voter], n_units: int, sample: Matrix, raw: NDArray) -> NDArray:
    """Weights whose sums have variance 1, from a sample of sparse rows and their raw outputs.

    The first units are the best linear model of those outputs in the members' own first sums, and
    the others the principal components of those sums.
    """
    weights = [voter.weight for voter in voters]
    joined = _joined([voter.member.coefs[0] for voter in voters], weights)
    sums = (sample @ joined).astype(np.float64)
    sums -= sums.mean(axis=0)
    linear = np.linalg.lstsq(sums, raw - raw.mean(axis=0), rcond=1e-3)[0]
    merged = np.hstack([linear, _components(sums, n_units)])[:, :n_units]
    spread = (sums @ merged).std(axis=0)
    # The last components may be mere rounding, which must stay small.
    return joined @ (merged / np.maximum(spread, 1e-3 * spread.max() or 1.0))


def _mean(tables: list[NDArray], weights: list[float], n_outputs: int) -> NDArray:
    """A member may have several quantiles in the place of one output."""
    by_output = [table.reshape(len(table), n_outputs, -1).mean(axis=2) for table in tables]
    return np.tensordot(weights, by_output, axes=1)


def _joined(tables: list[NDArray], weights: list[float]) -> NDArray:
    """Side by side, so that a product of two rows is the weighted sum of the members' own."""
    return np.hstack([t * np.float32(w**0.5) for t, w in zip(tables, weights, strict=True)])


def _factors(
    fields: list[list[NDArray]], weights: list[float], bags: list[Matrix], spread: NDArray
) -> list[NDArray]:
    """The tables of `Products`. One projection serves all fields, which keeps their products."""
    merged = [np.zeros_like(own[0]) for own in fields]
    for of_output in np.unique(spread.T != 0, axis=0):
        joined = [_joined([table[:, of_output] for table in own], weights) for own in fields]
        sums = np.vstack([bag @ table for bag, table in zip(bags, joined, strict=True)])
        components = _components(sums, of_output.sum())
        for result, table in zip(merged, joined, strict=True):
            result[:, of_output] = table @ components
    return merged


def _components(values: NDArray, count: int) -> NDArray:
    """The principal directions of some rows as columns, and zeros if there are too few."""
    values = values.astype(np.float64)
    found = np.linalg.eigh(values.T @ values)[1][:, ::-1][:, :count]
    return np.pad(found, ((0, 0), (0, count - found.shape[1])))
