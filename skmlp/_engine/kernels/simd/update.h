// The loops of updater.py: penalties, clipping, decay, the step of any rule, and norm limits.
#pragma once

#include "vector.h"

namespace skmlp {
namespace {

// Calls body(offset, lanes in use) over an array. Only the last call can have a partial vector.
template <class Body>
SKMLP_INLINE void for_vectors(Index count, Body body) {
    Index i = 0;
    for (; i + LANES <= count; i += LANES) body(i, LANES);
    if (i < count) body(i, count - i);
}

struct Finisher {
    Real scale, l2, l1;

    explicit Finisher(const Finish& f) : scale(Real(f.scale)), l2(Real(f.l2)), l1(Real(f.l1)) {}

    SKMLP_INLINE Vec operator()(Vec gradient, Vec weight) const {
        gradient = fma(splat(l2), weight, scale * gradient);
        return l1 == 0 ? gradient : fma(splat(l1), sign(weight), gradient);
    }
};

struct Meter {
    bool wants_absolute;
    Vec squared = ZERO, absolute = ZERO;

    SKMLP_INLINE void add(Vec weight) {
        squared = fma(weight, weight, squared);
        if (wants_absolute) absolute += abs(weight);
    }

    SKMLP_INLINE Magnitude total() const {
        return {sum_lanes(squared), wants_absolute ? sum_lanes(absolute) : 0};
    }
};

SKMLP_INLINE Vec clip_to(Vec gradient, Real limit) {
    return limit == 0 ? gradient : clip(gradient, splat(-limit), splat(limit));
}

void finish(Real* gradient, const Real* weights, Index count, const Finish& settings) {
    const Finisher finished(settings);
    for_vectors(count, [&](Index i, Index n) SKMLP_LAMBDA {
        store(gradient + i, finished(load(gradient + i, n), load(weights + i, n)), n);
    });
}

Magnitude measure(const Real* weights, Index count, bool absolute) {
    Meter meter{absolute};
    for_vectors(count, [&](Index i, Index n) SKMLP_LAMBDA { meter.add(load(weights + i, n)); });
    return meter.total();
}

double clipped_squares(const Real* gradient, Index count, double clip_value) {
    Meter meter{false};
    for_vectors(count, [&](Index i, Index n) SKMLP_LAMBDA {
        meter.add(clip_to(load(gradient + i, n), Real(clip_value)));
    });
    return meter.total().squared;
}

// What a rule reads, in the dtype of the weights.
struct RuleInputs {
    Real beta_1, beta_2, rest_1, rest_2;  // rest = 1 − beta
    Real epsilon, corrected_epsilon, power, undampened;
    Real rate, mean_corrected_rate, corrected_rate, relative_rate;
    Real growth, shrinkage, min_step, max_step;
    Real momentum, rest_of_momentum;
    bool cost_rose;

    SKMLP_INLINE RuleInputs(const RuleSettings& c, const Step& step)
        : beta_1(Real(c.beta_1)),
          beta_2(Real(c.beta_2)),
          rest_1(Real(1 - c.beta_1)),
          rest_2(Real(1 - c.beta_2)),
          epsilon(Real(c.epsilon)),
          corrected_epsilon(Real(c.epsilon * step.root_correction_2)),
          power(Real(c.power)),
          undampened(Real(step.first ? 1 : 1 - c.dampening)),
          rate(Real(step.rate)),
          mean_corrected_rate(Real(step.rate / step.correction_1)),
          corrected_rate(Real(step.rate * step.root_correction_2 / step.correction_1)),
          relative_rate(Real(step.rate / c.first_step)),
          growth(Real(c.growth)),
          shrinkage(Real(c.shrinkage)),
          min_step(Real(c.min_step)),
          max_step(Real(c.max_step)),
          momentum(Real(c.momentum)),
          rest_of_momentum(Real(1 - c.momentum)),
          cost_rose(step.cost_rose) {}
};

using RuleFunction = Vec (*)(Vec gradient, Vec* slots, const RuleInputs&);

template <RuleFunction change, int N_SLOTS, bool PLAIN>
SKMLP_INLINE Magnitude update_loop(Real* weights, Real* slots, Index slot_stride,
                                   const Real* gradient, Index count, const RuleSettings& settings,
                                   const Step& step) {
    const RuleInputs inputs(settings, step);
    Finisher finished(step.finish);
    if (PLAIN) finished.l1 = 0;
    const Real retained = Real(step.retained);
    const Real clip_value = Real(step.clip_value), clip_factor = Real(step.clip_factor);
    Meter meter{!PLAIN};
    for_vectors(count, [&](Index i, Index n) SKMLP_LAMBDA {
        Vec weight = load(weights + i, n), state[N_SLOTS];
        Vec g = finished(load(gradient + i, n), weight);
        if (!PLAIN) g = clip_to(g, clip_value) * clip_factor;
        SKMLP_UNROLL
        for (int s = 0; s < N_SLOTS; ++s) state[s] = load(slots + s * slot_stride + i, n);
        weight = fma(splat(retained), weight, change(g, state, inputs));
        SKMLP_UNROLL
        for (int s = 0; s < N_SLOTS; ++s) store(slots + s * slot_stride + i, state[s], n);
        store(weights + i, weight, n);
        meter.add(first_lanes(weight, n));
    });
    return meter.total();
}

template <RuleFunction change, int N_SLOTS>
Magnitude update(Real* weights, Real* slots, Index slot_stride, const Real* gradient, Index count,
                 const RuleSettings& settings, const Step& step) {
    if (step.finish.l1 == 0 && !step.measure_absolute && step.clip_value == 0 &&
        step.clip_factor == 1)
        return update_loop<change, N_SLOTS, true>(weights, slots, slot_stride, gradient, count,
                                                  settings, step);
    return update_loop<change, N_SLOTS, false>(weights, slots, slot_stride, gradient, count,
                                               settings, step);
}

constexpr Index NORM_VECTORS = 8;

// Rescales `n_units` neighbouring columns of a weight matrix, with their biases unless null.
void limit_norms(Real* weights, Real* bias, Index fan_in, Index fan_out, Index n_units, Real low,
                 Real high) {
    for (Index first = 0; first < n_units; first += NORM_VECTORS * LANES) {
        const Index count = smaller(n_units - first, NORM_VECTORS * LANES);
        auto for_weights = [&](auto body) SKMLP_LAMBDA {
            for (Index row = 0; row < fan_in + (bias != nullptr); ++row) {
                Real* values = (row < fan_in ? weights + row * fan_out : bias) + first;
                for_vectors(count, [&](Index i, Index n) SKMLP_LAMBDA { body(values + i, i, n); });
            }
        };
        Vec squares[NORM_VECTORS] = {}, factors[NORM_VECTORS], changes = ZERO;
        for_weights([&](Real* values, Index i, Index n) SKMLP_LAMBDA {
            const Vec value = load(values, n);
            squares[i / LANES] = fma(value, value, squares[i / LANES]);
        });
        for (Index v = 0; v < NORM_VECTORS; ++v) {
            const Vec norm = sqrt(squares[v]);
            factors[v] = norm == 0 ? splat(1) : clip(norm, splat(low), splat(high)) / norm;
            changes += abs(factors[v] - 1);
        }
        if (sum_lanes(changes) == 0) continue;
        for_weights([&](Real* values, Index i, Index n)
                        SKMLP_LAMBDA { store(values, load(values, n) * factors[i / LANES], n); });
    }
}

}  // namespace
}  // namespace skmlp
