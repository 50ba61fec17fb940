// The random bits of dropout, and the plain kind, which other kernels apply before they store.
#pragma once

#include "../hash.h"
#include "vector.h"

namespace skmlp {
namespace {

constexpr std::uint32_t UNIT_STEP = 0x61C88647;

// For values below 2³¹.
SKMLP_INLINE Vec to_real(Hashes bits) { return __builtin_convertvector(Integers(bits), Vec); }

// 32 bits for each row and unit of a panel.
class PanelBits {
  public:
    SKMLP_INLINE explicit PanelBits(const Mask& mask) {
        if (!mask.positions) return;
        __builtin_memcpy(keys_, mask.positions, sizeof keys_);
        SKMLP_UNROLL
        for (Hashes& key : keys_)
            key = mix(key + mask.noise.key) + std::uint32_t(mask.first_unit) * UNIT_STEP;
    }

    SKMLP_INLINE Hashes operator()(Index unit, int vector) const {
        return mix(keys_[vector] + std::uint32_t(unit) * UNIT_STEP);
    }

  private:
    Hashes keys_[TILE_VECTORS] = {};
};

struct Bernoulli {
    static constexpr bool SHIFTS = false;
    Real threshold, gain;

    explicit Bernoulli(double rate)
        : threshold(Real(Index(rate * (1 << 24)))), gain(Real(1 / (1 - rate))) {}

    SKMLP_INLINE Vec factor(Hashes bits) const {
        return to_real(bits >> 8) >= threshold ? splat(gain) : ZERO;
    }
};

}  // namespace
}  // namespace skmlp
