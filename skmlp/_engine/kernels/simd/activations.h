// The activations of _network/activations.py, each with its derivative.
#pragma once

#include "mask.h"
#include "maths.h"

namespace skmlp {
namespace {

constexpr double SELU_SCALE = 1.0507009873554805, SELU_ALPHA = 1.6732632423543772;

struct Activated {
    Vec value, derivative;
};

namespace activation {

SKMLP_INLINE Activated identity(Vec z) { return {z, splat(1)}; }

SKMLP_INLINE Activated relu(Vec z) { return {at_least(z, ZERO), z > 0 ? splat(1) : ZERO}; }

SKMLP_INLINE Activated leaky_relu(Vec z) {
    const Vec slope = z >= 0 ? splat(1) : splat(Real(0.01));
    return {slope * z, slope};
}

SKMLP_INLINE Activated scaled_elu(Vec z, Real scale, Real saturation) {
    const Vec below = saturation * bounded_expm1(at_most(z, ZERO));
    return {fma(splat(scale), at_least(z, ZERO), below), z > 0 ? splat(scale) : below + saturation};
}

SKMLP_INLINE Activated elu(Vec z) { return scaled_elu(z, 1, 1); }

SKMLP_INLINE Activated selu(Vec z) {
    return scaled_elu(z, Real(SELU_SCALE), Real(SELU_SCALE * SELU_ALPHA));
}

SKMLP_INLINE Activated gelu(Vec z) {
    constexpr double linear = 2 * 0.7978845608028654, cubic = linear * 0.044715;
    const Vec gate = skmlp::logistic(z * fma(z * z, splat(Real(cubic)), splat(Real(linear))));
    const Vec inner = fma(z * z, splat(Real(3 * cubic)), splat(Real(linear)));
    return {z * gate, fma(z * gate * (1 - gate), inner, gate)};
}

SKMLP_INLINE Activated silu(Vec z) {
    const Vec gate = skmlp::logistic(z), value = z * gate;
    return {value, fma(value, 1 - gate, gate)};
}

SKMLP_INLINE Activated mish(Vec z) {
    // With e = exp z and n = e(e + 2), tanh(softplus z) is n / (n + 2). Past 21 it is 1.
    const Vec bounded = at_most(z, splat(21)), e = bounded_exp(bounded), n = e * (e + 2);
    const Vec share = 1 / (n + 2), gate = n * share;
    return {z * gate, fma(4 * bounded * share, (n - e) * share, gate)};
}

SKMLP_INLINE Activated softplus(Vec z) { return {skmlp::softplus(z), skmlp::logistic(z)}; }

SKMLP_INLINE Activated tanh(Vec z) {
    const Vec value = skmlp::tanh(z);
    return {value, 1 - value * value};
}

SKMLP_INLINE Activated logistic(Vec z) {
    const Vec value = skmlp::logistic(z);
    return {value, value * (1 - value)};
}

SKMLP_INLINE Activated softsign(Vec z) {
    const Vec share = 1 / (1 + abs(z));
    return {z * share, share * share};
}

SKMLP_INLINE Activated bent_identity(Vec z) {
    const Vec root = sqrt(fma(z, z, splat(1)));
    return {(root - 1) * Real(0.5) + z, z / (2 * root) + 1};
}

SKMLP_INLINE Activated sine(Vec z) {
    const Angle angle = Angle::of_radians(z);
    return {angle.sin(), angle.cos()};
}

SKMLP_INLINE Activated radial_basis(Vec z) {
    const Vec value = bounded_exp(-z * z);
    return {value, -2 * z * value};
}

SKMLP_INLINE Activated hard_limit(Vec z) { return {z >= 0 ? splat(1) : ZERO, ZERO}; }

}  // namespace activation

// An activation is a long chain of dependent operations. Four chains side by side keep the
// processor busy, and nothing is stored before the last so that the compiler may interleave them.
constexpr int ACTIVATION_UNITS = 4 / TILE_VECTORS;

template <Activated (*function)(Vec), bool FLAT_SPOT, bool TRAINING>
SKMLP_INLINE void activate_units(const Units<Real> units, const Real* slopes, Real flat_spot,
                                 const Mask mask) {
    const Bernoulli dropout(mask.noise.rate);
    const PanelBits bits(mask);
    for (Index first = 0; first < units.count; first += ACTIVATION_UNITS) {
        Index unit[4], at[4];
        Vec sums[4], gaps[4] = {};
        Activated results[4];
        SKMLP_UNROLL
        for (int i = 0; i < 4; ++i) {
            // An odd last unit is done twice over.
            unit[i] = i < TILE_VECTORS ? first : smaller(first + 1, units.count - 1);
            at[i] = unit[i] * PANEL + i % TILE_VECTORS * LANES;
            results[i] = function(sums[i] = load(units.value + at[i]));
            if (FLAT_SPOT) results[i].derivative += flat_spot;
        }
        if (slopes) {
            SKMLP_UNROLL
            for (int i = 0; i < 4; ++i) {
                const Vec slope = splat(slopes[unit[i]]);
                gaps[i] = results[i].value - sums[i];
                results[i] = {fma(slope, gaps[i], sums[i]),
                              fma(slope, results[i].derivative, 1 - slope)};
            }
        }
        if (TRAINING && mask.positions) {
            SKMLP_UNROLL
            for (int i = 0; i < 4; ++i) {
                const Vec kept = dropout.factor(bits(unit[i], i % TILE_VECTORS));
                results[i].value *= kept, results[i].derivative *= kept, gaps[i] *= kept;
            }
        }
        SKMLP_UNROLL
        for (int i = 0; i < 4; ++i) {
            store(units.value + at[i], results[i].value);
            if (TRAINING) store(units.factor + at[i], results[i].derivative);
            if (TRAINING && slopes) store(units.gap + at[i], gaps[i]);
        }
    }
}

template <Activated (*function)(Vec), bool FLAT_SPOT = false>
void activate(const Units<Real>& units, const Real* slopes, Real flat_spot, const Mask& mask) {
    if (units.factor)
        activate_units<function, FLAT_SPOT, true>(units, slopes, flat_spot, mask);
    else
        activate_units<function, FLAT_SPOT, false>(units, slopes, flat_spot, mask);
}

constexpr Activation<Real> ACTIVATIONS[] = {
    {"identity", activate<activation::identity>},
    {"relu", activate<activation::relu>},
    {"leaky_relu", activate<activation::leaky_relu>},
    {"elu", activate<activation::elu>},
    {"selu", activate<activation::selu>},
    {"gelu", activate<activation::gelu>},
    {"silu", activate<activation::silu>},
    {"mish", activate<activation::mish>},
    {"softplus", activate<activation::softplus>},
    {"tanh", activate<activation::tanh>},
    {"logistic", activate<activation::logistic, true>},
    {"softsign", activate<activation::softsign>},
    {"bent_identity", activate<activation::bent_identity>},
    {"sine", activate<activation::sine>},
    {"radial_basis", activate<activation::radial_basis>},
    {"hard_limit", activate<activation::hard_limit>},
};

}  // namespace
}  // namespace skmlp
