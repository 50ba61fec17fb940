// What happens before the first layer: the embedding of _network/embedding.py, and input scales.
#pragma once

#include "mask.h"
#include "maths.h"
#include "products.h"
#include "ramps.h"
#include "update.h"

namespace skmlp {
namespace {

// The outputs of an embedding are worked out this many at a time, in registers.
constexpr int EMBEDDING_TILE = 4;

// value = unscaled · scale, and then dropout. Null scales are ones. The two may be the same memory.
void scale(const Units<Real>& given, const Real* unscaled, const Real* scales, const Mask& mask) {
    const Units<Real> units = given;
    const Bernoulli dropout(mask.noise.rate);
    const PanelBits bits(mask);
    const bool drops = mask.positions;
    for (Index unit = 0; unit < units.count; ++unit) {
        const Vec factor = splat(scales ? scales[unit] : 1);
        SKMLP_UNROLL
        for (int v = 0; v < TILE_VECTORS; ++v) {
            const Index i = unit * PANEL + v * LANES;
            const Vec value = load(unscaled + i);
            const Vec kept = drops ? dropout.factor(bits(unit, v)) : splat(1);
            store(units.value + i, value * factor * kept);
            if (units.factor) store(units.factor + i, factor * kept);
            if (units.gap) store(units.gap + i, value * kept);
        }
    }
}

// Turns G = unscaledᵀ · deltas into the gradient of the first layer's weights, scaleᵢ·Gᵢⱼ, followed
// by that of the scales, Σⱼ weightᵢⱼ·Gᵢⱼ. So no backward product is needed for the scales' sake.
void split_gradient(Real* gradient, const Real* weights, const Real* scales, Index n_inputs,
                    Index fan_out) {
    Real* of_scales = gradient + n_inputs * fan_out;
    for (Index input = 0; input < n_inputs; ++input, gradient += fan_out, weights += fan_out) {
        Vec sum = ZERO;
        for_vectors(fan_out, [&](Index i, Index n) SKMLP_LAMBDA {
            const Vec product = load(gradient + i, n);
            sum = fma(load(weights + i, n), product, sum);
            store(gradient + i, scales[input] * product, n);
        });
        of_scales[input] = Real(sum_lanes(sum));
    }
}

SKMLP_INLINE Angle wave_angle(Vec x, const Basis<const Real>& basis, Index wave) {
    const Vec turns = fma(x, splat(basis.frequency[wave]), splat(basis.phase[wave]));
    return Angle::of_half_turns(turns + turns);
}

SKMLP_INLINE Vec ramp(Vec x, const Basis<const Real>& basis, Index index) {
    return clip((x - basis.ramp_start[index]) * basis.ramp_slope[index], ZERO, splat(1));
}

SKMLP_INLINE Index n_unordered_ramps(const Basis<const Real>& basis) {
    return basis.n_ordered > 0 ? 0 : basis.n_ramps;
}

// Calls body(first output, Constant<outputs>()) over the outputs of a column.
template <class Body>
SKMLP_INLINE void for_outputs(Index count, Body body) {
    for (Index first = 0; first < count; first += EMBEDDING_TILE)
        with_constant<EMBEDDING_TILE>(count - first,
                                      [&](auto outputs) SKMLP_LAMBDA { body(first, outputs); });
}

// The outputs are panels with the column's stride.
void embed(Real* all_outputs, Panels<Real> column, const Basis<const Real>& given) {
    const Basis<const Real> basis = given;
    for_outputs(basis.n_outputs, [&](Index first, auto count) SKMLP_LAMBDA {
        Real* outputs = all_outputs + first * PANEL;
        for (Index row = 0, at = 0; row < column.n_rows; row += PANEL, at += column.stride) {
            Tile<count.value> tile;
            tile.clear();
            const Real* mixing = basis.mixing + first;
            auto add_bases = [&](Index n_bases, auto value) SKMLP_LAMBDA {
                for (Index index = 0; index < n_bases; ++index, mixing += basis.n_outputs) {
                    Real values[PANEL];
                    SKMLP_UNROLL
                    for (int i = 0; i < PANEL; i += LANES)
                        store(values + i, value(load(column.first + at + i), index));
                    tile.add(mixing, 1, values);
                }
            };
            add_bases(basis.n_waves,
                      [&](Vec x, Index i) SKMLP_LAMBDA { return wave_angle(x, basis, i).cos(); });
            add_bases(n_unordered_ramps(basis),
                      [&](Vec x, Index i) SKMLP_LAMBDA { return ramp(x, basis, i); });
            tile.each([&](Vec& sum, int u, int i)
                          SKMLP_LAMBDA { store(outputs + at + u * PANEL + i, sum); });
        }
        if (basis.n_ordered > 0)
            add_ordered_ramps<count.value>(
                outputs, column, basis.mixing + basis.n_waves * basis.n_outputs + first, basis);
    });
}

// Adds the sum of each vector's lanes to its target, LANES of them at a time.
class LaneSums {
  public:
    SKMLP_INLINE void add(Real* target, Vec vector) {
        targets_[count_] = target;
        vectors_[count_] = vector;
        if (++count_ == LANES) flush();
    }

    SKMLP_INLINE void flush() {
        const Vec sums = sum_each(vectors_);
        for (int i = 0; i < count_; ++i) *targets_[i] += sums[i];
        count_ = 0;
    }

  private:
    Vec vectors_[LANES] = {};
    Real* targets_[LANES];
    int count_ = 0;
};

// One column's gradient, which must start as zeros. The deltas are panels with the column's stride.
// The bases are worked out again, which is cheaper than fetching them from a tape that would
// outgrow the cache.
void embedding_gradient(const Basis<Real>& gradient, Panels<Real> column, const Real* all_deltas,
                        const Basis<const Real>& given) {
    const Basis<const Real> basis = given;
    LaneSums sums;
    auto for_rows = [&](auto body) SKMLP_LAMBDA {
        for (Index row = 0, panel = 0; row < column.n_rows; row += PANEL, panel += column.stride) {
            SKMLP_UNROLL
            for (int i = 0; i < PANEL; i += LANES) body(load(column.first + panel + i), panel + i);
        }
    };
    for_outputs(basis.n_outputs, [&](Index first, auto count) SKMLP_LAMBDA {
        constexpr int N = count.value;
        const Real* deltas = all_deltas + first * PANEL;
        if (basis.n_ordered > 0)
            with_table_size(basis.n_ordered, [&](auto size) SKMLP_LAMBDA {
                ordered_ramps_gradient<N, size.value>(
                    gradient.mixing + basis.n_waves * basis.n_outputs + first, column, deltas,
                    basis);
            });
        for (Index index = 0; index < basis.n_waves + n_unordered_ramps(basis); ++index) {
            const Index place = index * basis.n_outputs + first;
            Vec by_mixing[N] = {};
            auto add_mixing = [&](Vec value, Index at) SKMLP_LAMBDA {
                SKMLP_UNROLL
                for (int u = 0; u < N; ++u)
                    by_mixing[u] = fma(value, load(deltas + u * PANEL + at), by_mixing[u]);
            };
            if (index < basis.n_waves) {
                Vec by_phase = ZERO, by_frequency = ZERO;
                for_rows([&](Vec x, Index at) SKMLP_LAMBDA {
                    const Angle angle = wave_angle(x, basis, index);
                    add_mixing(angle.cos(), at);
                    Vec by_basis = basis.mixing[place] * load(deltas + at);
                    SKMLP_UNROLL
                    for (int u = 1; u < N; ++u)
                        by_basis = fma(splat(basis.mixing[place + u]),
                                       load(deltas + u * PANEL + at), by_basis);
                    const Vec by_angle = angle.sin() * by_basis;
                    by_phase += by_angle;
                    by_frequency = fma(by_angle, x, by_frequency);
                });
                sums.add(gradient.phase + index, Real(-2 * PI) * by_phase);
                sums.add(gradient.frequency + index, Real(-2 * PI) * by_frequency);
            } else {
                for_rows([&](Vec x, Index at) SKMLP_LAMBDA {
                    add_mixing(ramp(x, basis, index - basis.n_waves), at);
                });
            }
            SKMLP_UNROLL
            for (int u = 0; u < N; ++u) sums.add(gradient.mixing + place + u, by_mixing[u]);
        }
    });
    sums.flush();
}

}  // namespace
}  // namespace skmlp
