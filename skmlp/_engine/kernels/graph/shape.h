// `GraphNetwork` of _network/graph.py, checked, and numbered as the passes want it.
#pragma once

#include <utility>
#include <vector>

#include "../support.h"

namespace skmlp::graph {

class Shape {
  public:
    Shape(Index n_inputs, Index n_hidden, Index n_units, const Index* sources, const Index* targets,
          Index n_edges, Index activation)
        : n_inputs(n_inputs), n_hidden(n_hidden), n_units(n_units), n_edges(n_edges),
          activation(activation) {
        constexpr Index LIMIT = Index(1) << 40;
        require(0 <= n_inputs && n_inputs < LIMIT && 0 <= n_hidden && n_hidden < n_units &&
                    n_units < LIMIT,
                "The graph is damaged: its numbers of nodes are out of range.");
        n_parameters = n_edges + n_units;
        for (Index e = 0; e < n_edges; ++e) {
            require(n_inputs <= targets[e] && targets[e] < n_inputs + n_units && 0 <= sources[e] &&
                        sources[e] < std::min(targets[e], n_inputs + n_hidden),
                    "The graph is damaged: an edge must run from an input or a hidden node to a "
                    "later node.");
            require(e == 0 || std::pair(targets[e - 1], sources[e - 1]) < std::pair(targets[e], sources[e]),
                    "The graph is damaged: its edges are repeated or out of order.");
            if (sources[e] < n_inputs) columns.push_back(sources[e]);
        }
        std::sort(columns.begin(), columns.end());
        columns.erase(std::unique(columns.begin(), columns.end()), columns.end());
        for (Index e = 0; e < n_edges; ++e)
            places_.push_back(place_of(sources[e]) + std::max<Index>(sources[e] - n_inputs, 0));
        starts_.resize(n_units + 1);
        for (Index unit = 0; unit <= n_units; ++unit)
            starts_[unit] = std::lower_bound(targets, targets + n_edges, n_inputs + unit) - targets;
    }

    Index n_outputs() const { return n_units - n_hidden; }
    Index n_columns() const { return columns.size(); }
    Wiring wiring() const { return {n_columns(), n_hidden, n_units, starts_.data(), places_.data()}; }

    // How many of the used inputs come before this node.
    Index place_of(Index node) const {
        return std::lower_bound(columns.begin(), columns.end(), node) - columns.begin();
    }

    const Index n_inputs, n_hidden, n_units, n_edges, activation;
    Index n_parameters;
    std::vector<Index> columns;  // the used inputs, in rising order

  private:
    std::vector<Index> starts_, places_;
};

}  // namespace skmlp::graph
