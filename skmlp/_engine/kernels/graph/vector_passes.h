// The passes of _network/graph.py over one chunk of rows. Part of simd/table.cpp, whose rules apply.
//
// A node's values for the whole chunk lie together and fit in the registers, so that an edge costs
// one load and one multiply-add for each vector of rows.
#pragma once

#include "../simd/layout.h"

namespace skmlp {
namespace {

constexpr Index NODE_STRIDE = GRAPH_PANELS * PANEL;
// Two lengths of chunk are compiled: a whole one, and a single panel for the odd rows.
constexpr int CHUNK_VECTORS = GRAPH_PANELS * TILE_VECTORS;

template <int VECTORS>
SKMLP_INLINE void forward_nodes(const Wiring graph, const Real* weights, Real* values, Real* factors,
                                const Activation<Real>& activation, Real flat_spot) {
    const Real* biases = weights + graph.starts[graph.n_units];
    for (Index unit = 0; unit < graph.n_units; ++unit) {
        Vec sums[VECTORS];
        SKMLP_UNROLL
        for (int v = 0; v < VECTORS; ++v) sums[v] = splat(biases[unit]);
        for (Index e = graph.starts[unit], end = graph.starts[unit + 1]; e < end; ++e) {
            const Real* source = values + graph.places[e] * NODE_STRIDE;
            const Vec weight = splat(weights[e]);
            SKMLP_UNROLL
            for (int v = 0; v < VECTORS; ++v) sums[v] = fma(weight, load(source + v * LANES), sums[v]);
        }
        Real* value = values + (graph.n_columns + unit) * NODE_STRIDE;
        SKMLP_UNROLL
        for (int v = 0; v < VECTORS; ++v) store(value + v * LANES, sums[v]);
        if (unit >= graph.n_hidden) continue;
        Real* factor = factors ? factors + unit * NODE_STRIDE : nullptr;
        activation.apply({VECTORS / TILE_VECTORS, value, factor, nullptr}, nullptr, flat_spot, {});
    }
}

void graph_forward(const Wiring& graph, const Real* weights, Real* values, Real* factors,
                   Index n_panels, const Activation<Real>& activation, Real flat_spot) {
    if (n_panels == 1)
        forward_nodes<TILE_VECTORS>(graph, weights, values, factors, activation, flat_spot);
    else
        forward_nodes<CHUNK_VECTORS>(graph, weights, values, factors, activation, flat_spot);
}

template <int VECTORS>
SKMLP_INLINE void backward_nodes(const Wiring graph, const Real* weights, const Real* values,
                                 const Real* factors, Real* deltas, Real* partial) {
    const Index n_edges = graph.starts[graph.n_units];
    for (Index unit = 0; unit < graph.n_hidden; ++unit) {
        SKMLP_UNROLL
        for (int v = 0; v < VECTORS; ++v) store(deltas + unit * NODE_STRIDE + v * LANES, ZERO);
    }
    for (Index unit = graph.n_units; unit-- > 0;) {
        Vec delta[VECTORS], total = load(partial + (n_edges + unit) * LANES);
        SKMLP_UNROLL
        for (int v = 0; v < VECTORS; ++v) {
            const Index i = unit * NODE_STRIDE + v * LANES;
            delta[v] = unit < graph.n_hidden ? load(deltas + i) * load(factors + i) : load(deltas + i);
            total += delta[v];
        }
        store(partial + (n_edges + unit) * LANES, total);
        for (Index e = graph.starts[unit], end = graph.starts[unit + 1]; e < end; ++e) {
            const Index place = graph.places[e];
            const Real* source = values + place * NODE_STRIDE;
            Vec sums[2] = {load(partial + e * LANES), ZERO};
            SKMLP_UNROLL
            for (int v = 0; v < VECTORS; ++v)
                sums[v % 2] = fma(delta[v], load(source + v * LANES), sums[v % 2]);
            store(partial + e * LANES, sums[0] + sums[1]);
            if (place < graph.n_columns) continue;
            Real* back = deltas + (place - graph.n_columns) * NODE_STRIDE;
            const Vec weight = splat(weights[e]);
            SKMLP_UNROLL
            for (int v = 0; v < VECTORS; ++v)
                store(back + v * LANES, fma(weight, delta[v], load(back + v * LANES)));
        }
    }
}

// `deltas` has a node for each unit; those of the outputs are given. `partial` has a vector for
// each parameter, to whose lanes the gradient is added.
void graph_backward(const Wiring& graph, const Real* weights, const Real* values,
                    const Real* factors, Real* deltas, Real* partial, Index n_panels) {
    if (n_panels == 1)
        backward_nodes<TILE_VECTORS>(graph, weights, values, factors, deltas, partial);
    else
        backward_nodes<CHUNK_VECTORS>(graph, weights, values, factors, deltas, partial);
}

// Sums the lanes of each partial vector, and clears it. Both arrays are padded to whole vectors.
void collect_lanes(Real* sums, Real* partial, Index count) {
    for (Index first = 0; first < count; first += LANES) {
        Vec vectors[LANES];
        SKMLP_UNROLL
        for (int i = 0; i < LANES; ++i) {
            vectors[i] = load(partial + (first + i) * LANES);
            store(partial + (first + i) * LANES, ZERO);
        }
        store(sums + first, sum_each(vectors));
    }
}

}  // namespace
}  // namespace skmlp
