"""The four mutations. Each draws among the valid moves, and favours those that a survey does."""

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._evolution.individual import Individual, Mutations
from skmlp._evolution.survey import GraphSurvey
from skmlp._network.graph import GraphNetwork, source_places

#: The odds of a move are its surveyed gain or cost to these powers.
_ADDING, _DELETING, _SPLITTING = 2.0, -3.0, 0.0
#: How many of a child's added edges go to each new node, and the size of their signal.
_NEW_EDGES, _NEW_SIGNAL = 2, 0.5
#: The most doublings of the weight decay between parent and child, and over a whole search.
_DECAY_STEP, _DECAY_RANGE = 1.0, 4


def mutate(
    parent: Individual,
    survey: GraphSurvey,
    counts: Mutations,
    max_weights: int,
    rng: np.random.Generator,
) -> Individual:
    """A child with these mutations, and with further deletions if the size limit calls for them."""
    child = Offspring(parent, survey, rng)
    n_splits, n_additions = int(counts.split_edge), int(counts.add_edge)
    child.delete_nodes(int(counts.delete_node))
    # Room is made first, since a new edge has had no chance to show its worth.
    excess = child.n_weights + 2 * n_splits + n_additions - max_weights
    child.delete_edges(max(int(counts.delete_edge), excess))
    child.split_edges(min(n_splits, (max_weights - child.n_weights) // 2))
    child.add_edges(min(n_additions, max_weights - child.n_weights))
    strength = parent.strength * 2 ** rng.uniform(-_DECAY_STEP, _DECAY_STEP)
    return Individual(
        *child.finish(), strength=min(max(strength, 2**-_DECAY_RANGE), 2**_DECAY_RANGE)
    )


class Offspring:
    """A child in the making.

    Its nodes keep their numbers until `finish`: the surveyed inputs, the parent's units, and then
    the new nodes. An edge may run from any node to one of a higher ``rank``.
    """

    def __init__(self, parent: Individual, survey: GraphSurvey, rng: np.random.Generator) -> None:
        self.parent, self.survey, self.rng = parent, survey, rng
        network, first = parent.network, len(survey.inputs)
        self.first = first
        self.sources = source_places(survey.inputs, network.sources, network.n_inputs)
        self.targets = network.targets - network.n_inputs + first
        self.coef = parent.weights[: network.n_edges].astype(np.float64)
        self.costs = survey.costs
        # By node:
        places = np.arange(first + network.n_units)
        self.biases = np.concatenate([np.zeros(first), parent.weights[network.n_edges :]])
        self.ranks = np.clip(places - first + 1, 0, network.n_hidden + 1).astype(float)
        self.is_output = places >= first + network.n_hidden
        self.is_hidden = (places >= first) & ~self.is_output  # and not deleted
        #: The surveyed nodes whose figures stand for it, as a source and as a target.
        self.like_source, self.like_target = places, places - first

    @property
    def n_weights(self) -> int:
        """Edges and biases."""
        return len(self.coef) + int(self.is_hidden.sum()) + self.parent.network.n_outputs

    def _draw(self, merits: NDArray, power: float, count: int) -> NDArray:
        """Up to ``count`` different places, drawn with odds of merit ** power."""
        if count <= 0 or count >= len(merits):
            return np.arange(len(merits) if count > 0 else 0)
        keys = np.log(self.rng.exponential(size=len(merits))) - power * np.log(merits + 1e-30)
        return np.sort(np.argpartition(keys, count)[:count])

    def _worth(self) -> NDArray:
        """What it would cost to lose each node."""
        return np.bincount(self.sources, self.costs, len(self.ranks))

    def delete_nodes(self, count: int) -> None:
        """Remove hidden nodes with all their edges."""
        hidden, doomed = np.flatnonzero(self.is_hidden), np.zeros(len(self.ranks), bool)
        doomed[hidden[self._draw(self._worth()[hidden], _DELETING, count)]] = True
        self._remove(doomed[self.sources])

    def delete_edges(self, count: int) -> None:
        """Remove edges."""
        doomed = np.zeros(len(self.coef), bool)
        doomed[self._draw(self.costs, _DELETING, count)] = True
        self._remove(doomed)

    def _remove(self, doomed: NDArray) -> None:
        """Remove edges, and then each node that no longer lies on a path from input to output."""
        n_nodes = len(self.ranks)
        while doomed.any():
            # A target keeps the mean of what it loses.
            lost = self.coef[doomed] * self.survey.means[self.like_source[self.sources[doomed]]]
            self.biases += np.bincount(self.targets[doomed], lost, n_nodes)
            self.sources, self.targets, self.coef, self.costs = (
                values[~doomed] for values in (self.sources, self.targets, self.coef, self.costs)
            )
            n_out = np.bincount(self.sources, minlength=n_nodes)
            n_in = np.bincount(self.targets, minlength=n_nodes)
            dead = self.is_hidden & ((n_out == 0) | (n_in == 0))
            self.is_hidden &= ~dead
            doomed = dead[self.sources] | dead[self.targets]

    def split_edges(self, count: int) -> None:
        """Replace edges i→j by i→h, of weight 1, and h→j, of the old weight."""
        edges = self._draw(self.costs, _SPLITTING, count)
        if not (n_new := len(edges)):
            return
        new = len(self.ranks) + np.arange(n_new)
        sources, targets = self.sources[edges], self.targets[edges]
        ranks = self.ranks[targets] - self.rng.uniform(0.1, 0.9, n_new)  # just before j
        self.sources[edges] = new
        self._append(sources, new, np.ones(n_new))
        self.ranks = np.concatenate([self.ranks, ranks])
        self.biases = np.concatenate([self.biases, np.zeros(n_new)])
        self.is_hidden = np.concatenate([self.is_hidden, np.ones(n_new, bool)])
        self.is_output = np.concatenate([self.is_output, np.zeros(n_new, bool)])
        self.like_source = np.concatenate([self.like_source, self.like_source[sources]])
        self.like_target = np.concatenate([self.like_target, self.like_target[targets]])

    def add_edges(self, count: int) -> None:
        """Add edges. Unless their node is new they weigh 0, and change nothing until trained."""
        new = np.arange(self.first + self.parent.network.n_units, len(self.ranks))
        if count > 0 and len(new):
            count -= self._feed(new, min(count, _NEW_EDGES * len(new)))
        if count > 0:
            sources, targets = self._absent_edges(np.flatnonzero(self.is_hidden | self.is_output))
            gains = self.survey.gains[self.like_source[sources], self.like_target[targets]]
            edges = self._draw(gains, _ADDING, count)
            self._append(sources[edges], targets[edges], np.zeros(len(edges)))

    def _feed(self, new: NDArray, count: int) -> int:
        """Give new nodes more inputs, since they can only bend a single one. Returns how many."""
        (sources, targets), worth = self._absent_edges(new), self._worth()
        edges = self._draw(worth[sources] + 0.05 * worth.mean(), 0.5, count)
        spreads = np.maximum(self.survey.spreads[self.like_source[sources[edges]]], 0.5)
        self._append(sources[edges], targets[edges], self.rng.normal(0, _NEW_SIGNAL / spreads))
        return len(edges)

    def _absent_edges(self, targets: NDArray) -> tuple[NDArray, NDArray]:
        """Every edge that could be added to these nodes."""
        readable = self.is_hidden | (np.arange(len(self.ranks)) < self.first)
        present = np.zeros((len(self.ranks), len(self.ranks) - self.first), bool)
        present[self.sources, self.targets - self.first] = True
        possible = readable[:, None] & (self.ranks[:, None] < self.ranks[targets])
        sources, columns = np.nonzero(possible & ~present[:, targets - self.first])
        return sources, targets[columns]

    def _append(self, sources: NDArray, targets: NDArray, coef: NDArray) -> None:
        self.sources = np.concatenate([self.sources, sources])
        self.targets = np.concatenate([self.targets, targets])
        self.coef = np.concatenate([self.coef, coef])
        self.costs = np.concatenate([self.costs, np.zeros(len(coef))])

    def finish(self) -> tuple[GraphNetwork, NDArray]:
        """The graph, with its nodes numbered in the order of their ranks, and its flat weights."""
        old, units = self.parent.network, np.flatnonzero(self.is_hidden | self.is_output)
        units = units[np.argsort(self.ranks[units], kind="stable")]
        numbers = np.empty(len(self.ranks), np.int64)
        numbers[: self.first], numbers[units] = self.survey.inputs, np.arange(len(units))
        numbers[units] += old.n_inputs
        sources, targets = numbers[self.sources], numbers[self.targets]
        order, n_hidden = np.lexsort((sources, targets)), len(units) - old.n_outputs
        network = GraphNetwork(
            old.n_inputs, n_hidden, len(units), sources[order], targets[order], old.activation
        )
        weights = np.concatenate([self.coef[order], self.biases[units]])
        return network, weights.astype(self.parent.weights.dtype)
