// The three matrix products of a layer, from one tile of sums that stays in registers.
//
// Every sum takes its terms in order, so no result depends on how a product is cut into calls.
#pragma once

#include "tile.h"

namespace skmlp {
namespace {

// One or two outputs are too few sums to hide that latency, so each is split into partial sums.
template <int UNITS>
SKMLP_INLINE void narrow_forward(Real* sums, const Real* inputs, Index depth, const Real* weights,
                                 const Real* bias) {
    constexpr int PARTS = 4 / UNITS;
    Tile<UNITS> parts[PARTS] = {};
    Index k = 0;
    for (; k + PARTS <= depth; k += PARTS) {
        SKMLP_UNROLL
        for (int p = 0; p < PARTS; ++p)
            parts[p].add(weights + (k + p) * UNITS, 1, inputs + (k + p) * PANEL);
    }
    for (; k < depth; ++k) parts[0].add(weights + k * UNITS, 1, inputs + k * PANEL);
    parts[0].each([&](Vec& sum, int u, int i) SKMLP_LAMBDA {
        SKMLP_UNROLL
        for (int p = 1; p < PARTS; ++p) sum += parts[p].sums[u][i / LANES];
        Real* out = sums + u * PANEL + i;
        store(out, sum + (bias ? splat(bias[u]) : load(out)));
    });
}

// sums = bias + inputs · weights, for one panel. Without a bias it adds to the sums already there.
// A layer of up to NARROW units must be done in one call.
void forward(Real* sums, Index n_units, const Real* inputs, Index depth, const Real* weights,
             Index fan_out, const Real* bias) {
    if (fan_out <= NARROW)
        return with_constant<NARROW>(fan_out, [&](auto units) SKMLP_LAMBDA {
            narrow_forward<units.value>(sums, inputs, depth, weights, bias);
        });
    for_tiles(n_units, [&](Index first, auto units) SKMLP_LAMBDA {
        Tile<units.value> tile;
        Real* out = sums + first * PANEL;
        if (bias)
            tile.each([&](Vec& sum, int u, int) SKMLP_LAMBDA { sum = splat(bias[first + u]); });
        else
            tile.each([&](Vec& sum, int u, int i)
                          SKMLP_LAMBDA { sum = load(out + u * PANEL + i); });
        _Pragma("GCC unroll 2")
        for (Index k = 0; k < depth; ++k)
            tile.add(weights + k * fan_out + first, 1, inputs + k * PANEL);
        tile.each([&](Vec& sum, int u, int i) SKMLP_LAMBDA { store(out + u * PANEL + i, sum); });
    });
}

// Multiplies the units' factors and gaps by deltas · weightsᵀ, the derivative by their values.
// That turns a factor into the unit's own delta, and a gap into a row's share of a gradient.
void backward(const Units<Real>& given, const Real* deltas, const Real* weights, Index fan_out) {
    const Units<Real> units = given;
    for_tiles(units.count, [&](Index first, auto count) SKMLP_LAMBDA {
        SKMLP_UNROLL
        for (int i = 0; i < count.value * PANEL; i += 64 / sizeof(Real)) {
            __builtin_prefetch(units.factor + first * PANEL + i);
            if (units.gap) __builtin_prefetch(units.gap + first * PANEL + i);
        }
        Tile<count.value> tile;
        tile.clear();
        _Pragma("GCC unroll 2")
        for (Index k = 0; k < fan_out; ++k)
            tile.add(weights + first * fan_out + k, fan_out, deltas + k * PANEL);
        auto multiply = [&](Real* out) SKMLP_LAMBDA {
            tile.each([&](Vec& sum, int u, int i) SKMLP_LAMBDA {
                store(out + u * PANEL + i, sum * load(out + u * PANEL + i));
            });
        };
        multiply(units.factor + first * PANEL);
        if (units.gap) multiply(units.gap + first * PANEL);
    });
}

template <int VECTORS>
void strip_gradient(Real* gradient, Panels<Real> inputs, Index n_inputs, const Real* strip,
                    Index fan_out) {
    for_tiles(n_inputs, [&](Index first, auto units) SKMLP_LAMBDA {
        Tile<units.value, VECTORS> tile;
        tile.clear();
        const Real *panel = inputs.first + first * PANEL, *deltas = strip;
        for (Index left = inputs.n_rows; left > 0; left -= PANEL, panel += inputs.stride) {
            SKMLP_UNROLL
            for (int i = 0; i < units.value * PANEL; i += 64 / sizeof(Real))
                __builtin_prefetch(panel + 2 * inputs.stride + i);
            const Index n_rows = smaller(left, PANEL);
            _Pragma("GCC unroll 2")
            for (Index row = 0; row < n_rows; ++row, deltas += PANEL)
                tile.add(panel + row, PANEL, deltas);
        }
        tile.each([&](Vec& sum, int u, int i)
                      SKMLP_LAMBDA { store(gradient + (first + u) * fan_out + i, sum); });
    });
}

// gradient = inputsᵀ · deltas, with vectors along the outputs. The last vector of a row spills into
// the next row, which is written later, so the gradient needs a vector to spare at its end.
void wide_gradient(Real* gradient, Panels<Real> inputs, Index n_inputs, const Real* strips,
                   Index strip_stride, Index fan_out) {
    for (Index strip = (fan_out - 1) / PANEL; strip >= 0; --strip) {
        const Index first = strip * PANEL;
        with_constant<TILE_VECTORS>((fan_out - first + LANES - 1) / LANES, [&](auto vectors) {
            strip_gradient<vectors.value>(gradient + first, inputs, n_inputs,
                                          strips + strip * strip_stride, fan_out);
        });
    }
}

// For each of up to LANES units, the sum over the rows of term(offset of the rows, unit's values).
template <class Term>
SKMLP_INLINE Vec sum_over_rows(Panels<Real> panels, Index n_units, Term term) {
    Vec sums[LANES] = {};
    auto add = [&](Index last_unit) SKMLP_LAMBDA {
        for (Index row = 0, panel = 0; row < panels.n_rows; row += PANEL, panel += panels.stride) {
            SKMLP_UNROLL
            for (Index at = panel; at < panel + PANEL; at += LANES) {
                SKMLP_UNROLL
                for (int u = 0; u < LANES; ++u) {
                    const Real* values = panels.first + smaller(u, last_unit) * PANEL;
                    sums[u] = term(at, load(values + at), sums[u]);
                }
            }
        }
    };
    n_units >= LANES ? add(LANES - 1) : add(n_units - 1);
    return sum_each(sums);
}

// The same product with vectors along the rows, for outputs too few to fill a vector. The deltas
// are panels with the stride of the inputs.
void narrow_gradient(Real* gradient, Panels<Real> inputs, Index n_inputs, const Real* deltas,
                     Index fan_out) {
    for (Index first = 0; first < n_inputs; first += LANES, inputs.first += LANES * PANEL)
        for (Index output = 0; output < fan_out; ++output) {
            const Vec sums = sum_over_rows(
                inputs, n_inputs - first, [&](Index at, Vec value, Vec sum) SKMLP_LAMBDA {
                    return fma(value, load(deltas + output * PANEL + at), sum);
                });
            for (Index i = 0; i < smaller(LANES, n_inputs - first); ++i)
                gradient[(first + i) * fan_out + output] = sums[i];
        }
}

// Each unit's sum over whole panels. The sums need a vector to spare at their end.
void sum_rows(Real* sums, Panels<Real> panels, Index n_units) {
    for (Index first = 0; first < n_units; first += LANES, panels.first += LANES * PANEL)
        store(sums + first, sum_over_rows(panels, n_units - first,
                                          [](Index, Vec value, Vec sum) { return sum + value; }));
}

// Adds up arrays that lie a stride apart. Up to a vector past their ends is read and written.
void sum_arrays(Real* sums, const Real* first, Index stride, Index n_arrays, Index count) {
    for (Index i = 0; i < count; i += LANES) {
        Vec sum = load(first + i);
        for (Index array = 1; array < n_arrays; ++array) sum += load(first + array * stride + i);
        store(sums + i, sum);
    }
}

void add_scaled(Real* sums, const Real* values, Real factor, Index count) {
    Index i = 0;
    for (; i + LANES <= count; i += LANES)
        store(sums + i, fma(splat(factor), load(values + i), load(sums + i)));
    for (; i < count; ++i) sums[i] += factor * values[i];
}

}  // namespace
}  // namespace skmlp
