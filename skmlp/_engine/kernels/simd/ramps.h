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

// AVX-512 looks up 16 floats at once in a table that is held in registers.
#if SKMLP_VECTOR_BYTES == 64 && defined(__AVX512F__)
constexpr Index MAX_HELD = SINGLE ? 64 : 0;
#else
constexpr Index MAX_HELD = 0;
#endif

// Calls body(Constant<size>()) with the size of table that holds so many entries, or 0 for none.
template <class Body>
SKMLP_INLINE void with_table_size(Index count, Body body) {
    if constexpr (MAX_HELD > 0) {
        if (count <= MAX_HELD / 4) return body(Constant<MAX_HELD / 4>());
        if (count <= MAX_HELD / 2) return body(Constant<MAX_HELD / 2>());
        if (count <= MAX_HELD) return body(Constant<MAX_HELD>());
    }
    body(Constant<0>());
}

template <int SIZE, class Table>
SKMLP_INLINE Vec look_up(const Table* table, Words places) {
    Vec found;
    if constexpr (SIZE == 0) {
        SKMLP_UNROLL
        for (int i = 0; i < LANES; ++i) found[i] = table[places[i]];
    } else if constexpr (SIZE <= 2 * LANES) {
        found = permute(load(table), load(table + SIZE - LANES), places);
    } else {
        found = places < SIZE / 2 ? look_up<SIZE / 2>(table, places)
                                  : look_up<SIZE / 2>(table + SIZE / 2, places);
    }
    return found;
}

// For each of some rows, the ramp that it is on and how far it has climbed that.
struct Climb {
    Words ramp;
    Vec height;
};

template <int SIZE>
class Ramps {
  public:
    SKMLP_INLINE explicit Ramps(const Basis<const Real>& basis) : basis_(basis) {
        for (int k = 0; k < SIZE; k += LANES) {
            // No value passes a start that is NaN.
            const Index left = basis.n_ordered - k;
            const Vec present = first_lanes(splat(1), left);
            store(starts_ + k,
                  present > 0 ? load(basis.ramp_start + k, left) : splat(Real(__builtin_nan(""))));
            store(slopes_ + k, load(basis.ramp_slope + k, left));
        }
    }

    SKMLP_INLINE void climb(const Real* column, Climb (&climbs)[TILE_VECTORS]) const {
        const Real *starts = SIZE ? starts_ : basis_.ramp_start,
                   *slopes = SIZE ? slopes_ : basis_.ramp_slope;
        Words passed[TILE_VECTORS] = {};
        SKMLP_UNROLL
        for (int half = SIZE / 2; half > 0; half /= 2) {
            SKMLP_UNROLL
            for (int v = 0; v < TILE_VECTORS; ++v) {
                const Words next = passed[v] + half;
                passed[v] =
                    load(column + v * LANES) >= look_up<SIZE>(starts, next) ? next : passed[v];
            }
        }
        _Pragma("GCC unroll 4")
        for (Index k = 1; SIZE == 0 && k < basis_.n_ordered; ++k) {
            SKMLP_UNROLL
            for (int v = 0; v < TILE_VECTORS; ++v)  // True is −1.
                passed[v] -= Words(load(column + v * LANES) >= starts[k]);
        }
        SKMLP_UNROLL
        for (int v = 0; v < TILE_VECTORS; ++v) {
            const Vec run = load(column + v * LANES) - look_up<SIZE>(starts, passed[v]);
            climbs[v] = {passed[v], clip(run * look_up<SIZE>(slopes, passed[v]), ZERO, splat(1))};
        }
    }

  private:
    const Basis<const Real>& basis_;
    alignas(64) Real starts_[SIZE + 1], slopes_[SIZE + 1];
};

// The same for a panel, where it is read row by row.
struct Climbs {
    Word ramp[PANEL];
    Real height[PANEL];

    template <int SIZE>
    SKMLP_INLINE Climbs(const Ramps<SIZE>& ramps, const Real* column) {
        Climb climbs[TILE_VECTORS];
        ramps.climb(column, climbs);
        SKMLP_UNROLL
        for (int v = 0; v < TILE_VECTORS; ++v) {
            __builtin_memcpy(ramp + v * LANES, &climbs[v].ramp, sizeof(Words));
            store(height + v * LANES, climbs[v].height);
        }
        // Loading a row's numbers is cheaper than taking them out of the vectors.
        asm("" : "+m"(*this));
    }
};

template <int N, int SIZE>
SKMLP_INLINE void add_ramps_by_vector(Real* outputs, Panels<Real> column, const Real* mixing,
                                      const Basis<const Real>& basis) {
    alignas(64) Real below[N][SIZE] = {}, rise[N][SIZE] = {};
    Real total[N] = {};
    for (Index k = 0; k < basis.n_ordered; ++k, mixing += basis.n_outputs) {
        SKMLP_UNROLL
        for (int u = 0; u < N; ++u) {
            below[u][k] = total[u];
            total[u] += rise[u][k] = mixing[u];
        }
    }
    const Ramps<SIZE> ramps(basis);
    for (Index row = 0, at = 0; row < column.n_rows; row += PANEL, at += column.stride) {
        Climb climbs[TILE_VECTORS];
        ramps.climb(column.first + at, climbs);
        SKMLP_UNROLL
        for (int i = 0; i < N * TILE_VECTORS; ++i) {
            const auto [k, height] = climbs[i % TILE_VECTORS];
            const int u = i / TILE_VECTORS;
            const Vec part = look_up<SIZE>(below[u], k) + height * look_up<SIZE>(rise[u], k);
            store(outputs + at + i * LANES, load(outputs + at + i * LANES) + part);
        }
    }
}

template <int N>
SKMLP_INLINE void add_ramps_by_row(Real* outputs, Panels<Real> column, const Real* mixing,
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
        const Climbs climb(Ramps<0>(basis), column.first + at);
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

// Adds the ramps' part of N ≤ 4 outputs, whose mixing weights start at `mixing`.
template <int N>
void add_ordered_ramps(Real* outputs, Panels<Real> column, const Real* mixing,
                       const Basis<const Real> basis) {
    with_table_size(basis.n_ordered, [&](auto size) SKMLP_LAMBDA {
        if constexpr (size.value > 0)
            add_ramps_by_vector<N, size.value>(outputs, column, mixing, basis);
        else
            add_ramps_by_row<N>(outputs, column, mixing, basis);
    });
}

// The gradient of those mixing weights. A ramp gets the deltas of the rows past it in full, and
// those of the rows on it in part.
template <int N, int SIZE>
void ordered_ramps_gradient(Real* gradient, Panels<Real> column, const Real* deltas,
                            const Basis<const Real> basis) {
    const Ramps<SIZE> ramps(basis);
    Quad whole[MAX_ORDERED_RAMPS], part[MAX_ORDERED_RAMPS], past = {};
    for (Index k = 0; k < basis.n_ordered; ++k) whole[k] = part[k] = Quad{};
    for (Index row = 0, at = 0; row < column.n_rows; row += PANEL, at += column.stride) {
        __builtin_prefetch(column.first + at + column.stride);
        SKMLP_UNROLL
        for (int u = 0; u < N; ++u) __builtin_prefetch(deltas + at + column.stride + u * PANEL);
        const Climbs climb(ramps, column.first + at);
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
