// The products of products.h on inputs rounded to bfloat16, for AVX-512 with `vdpbf16ps`.
//
// That instruction multiplies pairs and adds both products to a float32 sum. So a product's depth
// is packed two to a word, and each word is then treated as a float is in the other products.
// Values are rounded as they are needed, and nothing rounded outlives a call but the strips.
// A pair always starts at an even depth, so no result depends on how a product is cut into calls.
#include "tile.h"

namespace skmlp {
namespace {

static_assert(SINGLE && PANEL == 32);

// Units in a tile of the passes. Rounded weights serve this many panels.
constexpr int UNITS = 8, SHARED_PANELS = 4;
constexpr Index MAX_PAIRS = MAX_ROUNDED_UNITS / 2;

struct PairProducts {
    static SKMLP_INLINE Vec add(Vec a, Vec b, Vec sum) {
        return _mm512_dpbf16_ps(sum, __m512bh(a), __m512bh(b));
    }
};

template <int N>
using PairTile = Tile<N, TILE_VECTORS, PairProducts>;

// The 32 values of two vectors, with neighbours paired.
SKMLP_INLINE Vec pair_along(Vec first, Vec second) {
    return Vec(_mm512_cvtne2ps_pbh(second, first));
}

// Each lane of one vector paired with that of the other.
SKMLP_INLINE Vec pair_across(Vec even, Vec odd) {
    constexpr Words LANE = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const Words places = LANE | (LANE + LANES) << 16;
    return Vec(_mm512_permutexvar_epi16(__m512i(places), __m512i(pair_along(even, odd))));
}

// A panel's units, paired. An odd last one is paired with zeros.
SKMLP_INLINE void pair_units(Real* pairs, const Real* panel, Index n_units) {
    for (Index unit = 0; unit < n_units; unit += 2, pairs += PANEL, panel += 2 * PANEL) {
        SKMLP_UNROLL
        for (int i = 0; i < PANEL; i += LANES)
            store(pairs + i, pair_across(load(panel + i),
                                         unit + 1 < n_units ? load(panel + PANEL + i) : ZERO));
    }
}

SKMLP_INLINE Index count_panels(Panels<Real> panels) { return (panels.n_rows + PANEL - 1) / PANEL; }

// The part of `rounded_forward` for a few panels and as much depth as stays in the nearest cache.
constexpr Index FORWARD_DEPTH = 128;
SKMLP_INLINE void forward_part(Real* sums, Index n_units, Panels<Real> inputs, Index depth,
                               const Real* weights, Index fan_out, const Real* bias) {
    alignas(64) Real values[SHARED_PANELS][FORWARD_DEPTH / 2 * PANEL],
        pairs[FORWARD_DEPTH / 2][LANES];
    const Index n_panels = count_panels(inputs), n_pairs = (depth + 1) / 2;
    for (Index panel = 0; panel < n_panels; ++panel)
        pair_units(values[panel], inputs.first + panel * inputs.stride, depth);

    for (Index first = 0; first < n_units; first += UNITS) {
        const Index left = n_units - first;
        if (first % LANES == 0)
            for (Index k = 0; k < depth; k += 2) {
                const Real* row = weights + k * fan_out + first;
                store(pairs[k / 2], pair_across(load(row, left),
                                                k + 1 < depth ? load(row + fan_out, left) : ZERO));
            }
        for (Index panel = 0; panel < n_panels; ++panel) {
            PairTile<UNITS> tile;
            Real* out = sums + panel * inputs.stride + first * PANEL;
            tile.each([&](Vec& sum, int u, int i) SKMLP_LAMBDA {
                sum = u >= left ? ZERO : bias ? splat(bias[first + u]) : load(out + u * PANEL + i);
            });
            // A column of weights has a line of memory for each row, which no hardware foresees.
            const Real* upcoming = weights + (first / LANES + 2) * LANES + panel % 2 * fan_out;
            for (Index k = 0; k < n_pairs; ++k, upcoming += 2 * fan_out) {
                __builtin_prefetch(upcoming, 0, 2);
                tile.add(pairs[k] + first % LANES, 1, values[panel] + k * PANEL);
            }
            tile.each([&](Vec& sum, int u, int i) SKMLP_LAMBDA {
                if (u < left) store(out + u * PANEL + i, sum);
            });
        }
    }
}

void rounded_forward(Real* sums, Index n_units, Panels<Real> inputs, Index depth,
                     const Real* weights, Index fan_out, const Real* bias) {
    for (Index row = 0; row < inputs.n_rows; row += SHARED_PANELS * PANEL) {
        const Index at = row / PANEL * inputs.stride;
        const Index n_rows = smaller(inputs.n_rows - row, SHARED_PANELS * PANEL);
        for (Index k = 0; k == 0 || k < depth; k += FORWARD_DEPTH)
            forward_part(sums + at, n_units, {inputs.first + at + k * PANEL, inputs.stride, n_rows},
                         smaller(depth - k, FORWARD_DEPTH), weights + k * fan_out, fan_out,
                         k == 0 ? bias : nullptr);
    }
}

void rounded_backward(const Units<Real>& given, Panels<Real> deltas, const Real* weights,
                      Index fan_out) {
    alignas(64) Real values[MAX_PAIRS * PANEL], pairs[UNITS][MAX_PAIRS + LANES];
    const Units<Real> units = given;
    const Index n_pairs = (fan_out + 1) / 2, n_panels = count_panels(deltas);
    const Index most = smaller(MAX_PAIRS / n_pairs, SHARED_PANELS);
    for (Index begin = 0; begin < n_panels; begin += most) {
        const Index end = smaller(begin + most, n_panels);
        for (Index panel = begin; panel < end; ++panel)
            pair_units(values + (panel - begin) * n_pairs * PANEL,
                       deltas.first + panel * deltas.stride, fan_out);

        for (Index first = 0; first < units.count; first += UNITS) {
            const Index left = units.count - first;
            for (int u = 0; u < UNITS; ++u) {
                const Real* row = weights + (first + smaller(u, left - 1)) * fan_out;
                for (Index k = 0; k < fan_out; k += 2 * LANES)
                    store(pairs[u] + k / 2, pair_along(load(row + k, fan_out - k),
                                                       load(row + k + LANES, fan_out - k - LANES)));
            }
            for (Index panel = begin; panel < end; ++panel) {
                const Index at = panel * deltas.stride + first * PANEL;
                const Real* paired = values + (panel - begin) * n_pairs * PANEL;
                SKMLP_UNROLL
                for (int i = 0; i < UNITS * PANEL; i += LANES) {
                    __builtin_prefetch(units.factor + at + i);
                    if (units.gap) __builtin_prefetch(units.gap + at + i);
                }
                PairTile<UNITS> tile;
                tile.clear();
                for (Index k = 0; k < n_pairs; ++k)
                    tile.add(pairs[0] + k, MAX_PAIRS + LANES, paired + k * PANEL);
                auto multiply = [&](Real* out) SKMLP_LAMBDA {
                    tile.each([&](Vec& sum, int u, int i) SKMLP_LAMBDA {
                        if (u < left) store(out + u * PANEL + i, sum * load(out + u * PANEL + i));
                    });
                };
                multiply(units.factor + at);
                if (units.gap) multiply(units.gap + at);
            }
        }
    }
}

// Here a strip holds pairs of rows, so a panel takes half the room.
void to_rounded_strips(Real* strips, Index strip_stride, const Real* panel, Index first_unit,
                       Index n_units) {
    for (Index unit = 0; unit < n_units; unit += LANES, panel += LANES * PANEL) {
        const std::size_t place = first_unit + unit;
        Real* strip = strips + place / PANEL * strip_stride + place % PANEL;
        Vec square[LANES];
        SKMLP_UNROLL
        for (int i = 0; i < LANES; ++i)
            square[i] = pair_along(load(panel + i * PANEL), load(panel + i * PANEL + LANES));
        transpose(square);
        SKMLP_UNROLL
        for (int i = 0; i < LANES; ++i) store(strip + i * PANEL, square[i]);
    }
}

void rounded_gradient(Real* gradient, Panels<Real> inputs, Index n_inputs, const Real* strips,
                      Index strip_stride, Index fan_out) {
    alignas(64) Real values[MAX_ROUNDED_ROWS / PANEL][TILE_UNITS][LANES];
    const Index n_panels = count_panels(inputs), n_pairs = (inputs.n_rows + 1) / 2;
    for_tiles(n_inputs, [&](Index first, auto units) SKMLP_LAMBDA {
        for (Index panel = 0; panel < n_panels; ++panel) {
            const Real* source = inputs.first + panel * inputs.stride + first * PANEL;
            SKMLP_UNROLL
            for (int u = 0; u < units.value; ++u)
                store(values[panel][u],
                      pair_along(load(source + u * PANEL), load(source + u * PANEL + LANES)));
        }
        for (Index unit = 0; unit < fan_out; unit += PANEL) {
            PairTile<units.value> tile;
            tile.clear();
            const Real* deltas = strips + unit / PANEL * strip_stride;
            for (Index panel = 0; panel < n_panels; ++panel)
                for (Index k = 0, end = smaller(n_pairs - panel * LANES, LANES); k < end;
                     ++k, deltas += PANEL)
                    tile.add(values[panel][0] + k, LANES, deltas);
            tile.each([&](Vec& sum, int u, int i) SKMLP_LAMBDA {
                store(gradient + (first + u) * fan_out + unit + i, sum, fan_out - unit - i);
            });
        }
    });
}

constexpr RoundedProducts<Real> TABLE = {rounded_forward, rounded_backward, to_rounded_strips,
                                         rounded_gradient};

}  // namespace

const RoundedProducts<float>& avx512::rounded_products() { return TABLE; }

}  // namespace skmlp
