// A tile of a matrix product's sums, which stays in registers.
#pragma once

#include "layout.h"

namespace skmlp {
namespace {

struct PlainProducts {
    static SKMLP_INLINE Vec add(Vec a, Vec b, Vec sum) { return fma(a, b, sum); }
};

template <int UNITS, int VECTORS = TILE_VECTORS, class Products = PlainProducts>
struct Tile {
    Vec sums[UNITS][VECTORS];

    // Calls body(sum, unit, offset within the unit's vectors).
    template <class Body>
    SKMLP_INLINE void each(Body body) {
        SKMLP_UNROLL
        for (int u = 0; u < UNITS; ++u) {
            SKMLP_UNROLL
            for (int v = 0; v < VECTORS; ++v) body(sums[u][v], u, v * LANES);
        }
    }

    SKMLP_INLINE void clear() {
        each([](Vec& sum, int, int) SKMLP_LAMBDA { sum = ZERO; });
    }

    // Adds scalars[unit · unit_step] times the vectors to each unit's sums.
    SKMLP_INLINE void add(const Real* scalars, Index unit_step, const Real* vectors) {
        Vec loaded[VECTORS];
        SKMLP_UNROLL
        for (int v = 0; v < VECTORS; ++v) loaded[v] = load(vectors + v * LANES);
        each([&](Vec& sum, int u, int i) SKMLP_LAMBDA {
            sum = Products::add(splat(scalars[u * unit_step]), loaded[i / LANES], sum);
        });
    }
};

// Calls body(first unit, Constant<units>()) for tiles that cover `count` units. The last two share
// their units evenly, because a thin tile has too few sums to hide the latency of a multiply-add.
template <class Body>
SKMLP_INLINE void for_tiles(Index count, Body body) {
    for (Index first = 0, size; first < count; first += size) {
        const Index left = count - first;
        size = left >= 2 * TILE_UNITS ? TILE_UNITS : left > TILE_UNITS ? (left + 1) / 2 : left;
        with_constant<TILE_UNITS>(size, [&](auto units) SKMLP_LAMBDA { body(first, units); });
    }
}

}  // namespace
}  // namespace skmlp
