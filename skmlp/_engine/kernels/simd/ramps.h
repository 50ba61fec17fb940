// The ramps of an embedded column, when each ends before the next starts. A value then has
// climbed all the ramps before one, part of that one, and none after it. So a row costs one
// look-up in a table of running sums, in place of a multiply-add for every ramp and output.
#pragma once

#include "vector.h"

namespace skmlp {
namespace {

// Four outputs of one row, or four rows of one output.
typedef Real Quad __attribute__((vector_size(4 * sizeof(Real))));
typedef Word QuadLanes __attribute__((vector_size(4 * sizeof(Real))));

SKMLP_INLINE void transpose_quads(Quad (&q)[4]) {
    SKMLP_UNROLL
    for (int round = 0; round < 2; ++round) {
        const Quad a = q[0], b = q[1], c = q[2], d = q[3];
        q[0] = SKMLP_SHUFFLE(QuadLanes, a, c, 0, 4, 1, 5);
        q[1] = SKMLP_SHUFFLE(QuadLanes, a, c, 2, 6, 3, 7);
        q[2] = SKMLP_SHUFFLE(QuadLanes, b, d, 0, 4, 1, 5);
        q[3] = SKMLP_SHUFFLE(QuadLanes, b, d, 2, 6, 3, 7);
    }
}

// For each row of a panel, the ramp that it is on and how far it has climbed that.
struct Climb {
    Word ramp[PANEL];
    Real height[PANEL];

    SKMLP_INLINE Climb(const Real* column, const Basis<const Real>& basis) {
        Words passed[TILE_VECTORS] = {};
        _Pragma("GCC unroll 4")
        for (Index k = 1; k < basis.n_ordered; ++k) {
            SKMLP_UNROLL
            for (int v = 0; v < TILE_VECTORS; ++v)  // True is −1.
                passed[v] -= Words(load(column + v * LANES) >= basis.ramp_start[k]);
        }
        __builtin_memcpy(ramp, passed, sizeof ramp);
        SKMLP_UNROLL
        for (int first = 0; first < PANEL; first += LANES) {
            Vec start, slope;
            SKMLP_UNROLL
            for (int i = 0; i < LANES; ++i) {
                start[i] = basis.ramp_start[ramp[first + i]];
                slope[i] = basis.ramp_slope[ramp[first + i]];
            }
            store(height + first, clip((load(column + first) - start) * slope, ZERO, splat(1)));
        }
    }
};

// Adds the ramps' part of N ≤ 4 outputs, whose mixing weights start at `mixing`.
template <int N>
SKMLP_INLINE void add_ordered_ramps(Real* outputs, Panels<Real> column, const Real* mixing,
                                    const Basis<const Real>& basis) {
    Quad below[MAX_ORDERED_RAMPS], rise[MAX_ORDERED_RAMPS], total = {};
    for (Index k = 0; k < basis.n_ordered; ++k, mixing += basis.n_outputs) {
        Quad weights = {};
        SKMLP_UNROLL
        for (int u = 0; u < N; ++u) weights[u] = mixing[u];
        below[k] = total;
        total += rise[k] = weights;
    }
    for (Index row = 0, at = 0; row < column.n_rows; row += PANEL, at += column.stride) {
        const Climb climb(column.first + at, basis);
        for (int first = 0; first < PANEL; first += 4) {
            Quad q[4];
            SKMLP_UNROLL
            for (int i = 0; i < 4; ++i) {
                const Word k = climb.ramp[first + i];
                q[i] = below[k] + climb.height[first + i] * rise[k];
            }
            transpose_quads(q);
            SKMLP_UNROLL
            for (int u = 0; u < N; ++u)
                *reinterpret_cast<Quad*>(outputs + at + u * PANEL + first) += q[u];
        }
    }
}

// The gradient of those mixing weights. A ramp gets the deltas of the rows past it in full, and
// those of the rows on it in part.
template <int N>
SKMLP_INLINE void ordered_ramps_gradient(Real* gradient, Panels<Real> column, const Real* deltas,
                                         const Basis<const Real>& basis) {
    Quad whole[MAX_ORDERED_RAMPS], part[MAX_ORDERED_RAMPS], past = {};
    for (Index k = 0; k < basis.n_ordered; ++k) whole[k] = part[k] = Quad{};
    for (Index row = 0, at = 0; row < column.n_rows; row += PANEL, at += column.stride) {
        __builtin_prefetch(column.first + at + column.stride);
        SKMLP_UNROLL
        for (int u = 0; u < N; ++u) __builtin_prefetch(deltas + at + column.stride + u * PANEL);
        const Climb climb(column.first + at, basis);
        for (int first = 0; first < PANEL; first += 4) {
            Quad q[4] = {};
            SKMLP_UNROLL
            for (int u = 0; u < N; ++u)
                q[u] = *reinterpret_cast<const Quad*>(deltas + at + u * PANEL + first);
            transpose_quads(q);
            SKMLP_UNROLL
            for (int i = 0; i < 4; ++i) {
                const Word k = climb.ramp[first + i];
                whole[k] += q[i];
                part[k] += climb.height[first + i] * q[i];
            }
        }
    }
    for (Index k = basis.n_ordered - 1; k >= 0; past += whole[k--]) {
        const Quad sum = past + part[k];
        SKMLP_UNROLL
        for (int u = 0; u < N; ++u) gradient[k * basis.n_outputs + u] = sum[u];
    }
}

}  // namespace
}  // namespace skmlp
