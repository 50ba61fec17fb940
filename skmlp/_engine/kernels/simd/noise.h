// The dropout kinds of noise.py. Each turns 32 random bits into a factor and an added term.
#pragma once

#include "../hash.h"
#include "activations.h"

namespace skmlp {
namespace {

constexpr std::uint32_t UNIT_STEP = 0x61C88647;

// For values below 2³¹.
SKMLP_INLINE Vec to_real(Hashes bits) { return __builtin_convertvector(Integers(bits), Vec); }

struct Bernoulli {
    static constexpr bool SHIFTS = false;
    Real threshold, gain;

    explicit Bernoulli(double rate)
        : threshold(Real(Index(rate * (1 << 24)))), gain(Real(1 / (1 - rate))) {}

    SKMLP_INLINE Vec factor(Hashes bits) const {
        return to_real(bits >> 8) >= threshold ? splat(gain) : ZERO;
    }
};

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
void drop_panel(const Units<Real>& given, Index first_unit, const std::uint32_t* positions,
                Noise noise) {
    const Units<Real> units = given;
    const Kind kind(noise.rate);
    Hashes keys[TILE_VECTORS];
    __builtin_memcpy(keys, positions, sizeof keys);
    SKMLP_UNROLL
    for (Hashes& key : keys) key = mix(key + noise.key) + std::uint32_t(first_unit) * UNIT_STEP;

    for (Index unit = 0; unit < units.count; ++unit) {
        SKMLP_UNROLL
        for (int v = 0; v < TILE_VECTORS; ++v) {
            const Index i = unit * PANEL + v * LANES;
            const Vec factor = kind.factor(mix(keys[v]));
            keys[v] += UNIT_STEP;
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
    {"bernoulli", drop_panel<Bernoulli>, drop_entries<Bernoulli>},
    {"gaussian", drop_panel<Gaussian>, drop_entries<Gaussian>},
    {"alpha", drop_panel<Alpha>, nullptr},
};

}  // namespace
}  // namespace skmlp
