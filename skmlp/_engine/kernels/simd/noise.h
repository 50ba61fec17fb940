// The dropout kinds of noise.py. Each turns 32 random bits into a factor and an added term.
#pragma once

#include "activations.h"

namespace skmlp {
namespace {

struct Gaussian {
    static constexpr bool SHIFTS = false;
    Real deviation;

    explicit Gaussian(double rate) : deviation(Real(__builtin_sqrt(rate / (1 - rate)))) {}

    SKMLP_INLINE Vec factor(Hashes bits) const {
        const Vec uniform = (to_real(bits >> 16) + Real(0.5)) * Real(0x1p-16);
        const Angle angle = Angle::of_half_turns(to_real(bits & 0xFFFF) * Real(0x1p-15));
        return fma(deviation * sqrt(-2 * positive_log(uniform)), angle.cos(), splat(1));
    }
};

struct Alpha : Bernoulli {
    static constexpr bool SHIFTS = true;
    static constexpr double SATURATION = -SELU_SCALE * SELU_ALPHA;
    Real dropped;

    explicit Alpha(double rate) : Bernoulli(rate) {
        gain = Real(1 / __builtin_sqrt((1 - rate) * (1 + rate * SATURATION * SATURATION)));
        dropped = Real(gain * SATURATION * (1 - rate));
    }

    SKMLP_INLINE Vec term(Vec factor) const { return dropped - Real(SATURATION) * factor; }
};

template <class Kind>
void drop_panel(const Units<Real>& given, const Mask& mask) {
    const Units<Real> units = given;
    const Kind kind(mask.noise.rate);
    const PanelBits bits(mask);
    for (Index unit = 0; unit < units.count; ++unit) {
        SKMLP_UNROLL
        for (int v = 0; v < TILE_VECTORS; ++v) {
            const Index i = unit * PANEL + v * LANES;
            const Vec factor = kind.factor(bits(unit, v));
            Vec value = load(units.value + i) * factor;
            if constexpr (Kind::SHIFTS) value += kind.term(factor);
            store(units.value + i, value);
            if (units.factor) store(units.factor + i, load(units.factor + i) * factor);
            if (units.gap) store(units.gap + i, load(units.gap + i) * factor);
        }
    }
}

template <class Kind>
void drop_entries(Real* values, const std::uint32_t* units, Index count, std::uint32_t position,
                  Noise noise) {
    const Kind kind(noise.rate);
    const std::uint32_t key = mix(position + noise.key);
    for (Index i = 0; i < count; i += LANES) {
        Hashes bits = {};
        __builtin_memcpy(&bits, units + i, smaller(count - i, LANES) * sizeof *units);
        const Vec factor = kind.factor(mix(bits * UNIT_STEP + key));
        store(values + i, load(values + i, count - i) * factor, count - i);
    }
}

constexpr Dropout<Real> DROPOUTS[] = {
    {"bernoulli", nullptr, drop_entries<Bernoulli>},
    {"gaussian", drop_panel<Gaussian>, drop_entries<Gaussian>},
    {"alpha", drop_panel<Alpha>, nullptr},
};

}  // namespace
}  // namespace skmlp
