"""A drawing of an evolved graph."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from skmlp._base.public import public
from skmlp._base.typing import NDArray
from skmlp.plotting._common import Axes, fitted_model, panels

_POSITIVE, _NEGATIVE = "C0", "C3"
_NODE_COLOURS = {"input": "0.25", "hidden": "white", "output": "C1"}


@public("skmlp.plotting")
class GraphDisplay:
    """An evolved graph, from its inputs on the left to its outputs on the right.

    An edge's colour gives the sign of its weight, and its width the size. Unused inputs are left
    out. Use `from_estimator` to make one.

    Parameters
    ----------
    graph : dict
        The ``graph_`` of an evolved estimator.

    Attributes
    ----------
    figure_ : matplotlib Figure
    ax_ : matplotlib Axes
    positions_ : ndarray of shape (n_nodes, 2)
        Where each node is drawn; NaN for an unused input.
    edges_ : matplotlib LineCollection
    nodes_ : matplotlib PathCollection
    labels_ : list of matplotlib Annotation
        The names of the inputs and the outputs.
    """

    def __init__(self, graph: Mapping[str, Any]) -> None:
        self.graph = graph

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, ax: Axes = None, edge_kw: Mapping[str, Any] | None = None
    ) -> Self:
        """Draw the graph of a fitted model.

        Parameters
        ----------
        estimator : estimator
            A fitted evolved estimator, or a pipeline or search that ends in one.
        ax, edge_kw
            As in `plot`.

        Returns
        -------
        GraphDisplay
        """
        return cls(fitted_model(estimator, "graph_").graph_).plot(ax, edge_kw=edge_kw)

    def plot(self, ax: Axes = None, *, edge_kw: Mapping[str, Any] | None = None) -> Self:
        """Draw the graph.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            None makes a new figure, with room for every name.
        edge_kw : dict, default=None
            Properties to set on the edges.

        Returns
        -------
        GraphDisplay
        """
        kinds, sources, targets, weights = (
            np.asarray(self.graph[key]) for key in ("kinds", "sources", "targets", "weights")
        )
        self.positions_ = places = _layout(kinds, sources, targets)
        drawn = np.flatnonzero(~np.isnan(places[:, 0]))
        counts = {kind: int((kinds[drawn] == kind).sum()) for kind in _NODE_COLOURS}
        height = np.clip(0.16 * max(counts["input"], counts["output"]) + 1, 4.5, 40)
        self.ax_ = ax = panels(ax, (1, 1), (8.0, height))[0, 0]
        self.figure_ = ax.figure

        self._draw_edges(places[sources], places[targets], weights)
        self.edges_.set(**(edge_kw or {}))
        colours = [_NODE_COLOURS[kind] for kind in kinds[drawn]]
        self.nodes_ = ax.scatter(*places[drawn].T, s=45, c=colours, edgecolors="0.25", zorder=3)
        self.labels_ = [
            ax.annotate(
                str(self.graph["names"][node]),
                places[node],
                (-7 if kinds[node] == "input" else 7, 0),
                textcoords="offset points",
                ha="right" if kinds[node] == "input" else "left",
                va="center",
                fontsize="small",
                parse_math=False,
            )
            for node in drawn[kinds[drawn] != "hidden"]
        ]
        ax.set_title(
            f"{counts['input']} of {(kinds == 'input').sum()} inputs, "
            f"{counts['hidden']} hidden nodes, {len(weights)} edges",
            fontsize="medium",
        )
        ax.set(xlim=(-0.02, 1.02), ylim=(1, 0))
        ax.set_axis_off()
        return self

    def _draw_edges(self, starts: NDArray, ends: NDArray, weights: NDArray) -> None:
        from matplotlib.collections import LineCollection
        from matplotlib.colors import to_rgba
        from matplotlib.lines import Line2D

        # Curves that leave and arrive level show which nodes they join and which they only pass.
        along = np.linspace(0, 1, 24)
        shares = np.stack([along, along * along * (3 - 2 * along)], axis=1)
        curves = starts[:, None] + shares * (ends - starts)[:, None]
        sizes = np.abs(weights)
        if sizes.any():
            sizes = np.minimum(sizes / np.quantile(sizes[sizes > 0], 0.95), 1)
        colours = [
            to_rgba(_POSITIVE if weight >= 0 else _NEGATIVE, 0.3 + 0.5 * size)
            for weight, size in zip(weights, sizes, strict=True)
        ]
        self.edges_ = LineCollection(curves, colors=colours, linewidths=0.4 + 2 * sizes)
        self.ax_.add_collection(self.edges_)
        self.ax_.legend(
            [Line2D([], [], color=colour) for colour in (_POSITIVE, _NEGATIVE)],
            ["positive weight", "negative weight"],
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            ncols=2,
            frameon=False,
            fontsize="small",
        )


def _layout(kinds: NDArray, sources: NDArray, targets: NDArray) -> NDArray:
    """Places in the unit square: across by the longest path from an input, down by neighbours."""
    depths = np.zeros(len(kinds), int)
    for edge in np.argsort(targets, kind="stable"):
        depths[targets[edge]] = max(depths[targets[edge]], depths[sources[edge]] + 1)
    last = depths[kinds != "output"].max(initial=0) + 1
    depths[kinds == "output"] = last
    drawn = (kinds != "input") | np.isin(np.arange(len(kinds)), sources)
    layers = [np.flatnonzero(drawn & (depths == depth)) for depth in range(last + 1)]

    heights = np.full(len(kinds), np.nan)
    for nodes in layers:
        heights[nodes] = (np.arange(len(nodes)) + 0.5) / max(len(nodes), 1)
    ends, others = np.concatenate([sources, targets]), np.concatenate([targets, sources])
    degrees = np.maximum(np.bincount(ends, minlength=len(kinds)), 1)
    for _ in range(4):
        for depth, nodes in enumerate(layers[1:-1]):
            wanted = (np.bincount(ends, heights[others], len(kinds)) / degrees)[nodes]
            # Each layer is shifted by its own amount, so that a chain is not drawn on one line.
            shift = 0.25 + 0.5 * (0.618 * depth % 1)
            heights[nodes] = (wanted.argsort().argsort() + shift) / max(len(nodes), 1)
    return np.where(drawn[:, None], np.stack([depths / last, heights], axis=1), np.nan)
