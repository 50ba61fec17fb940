// The update rules of rules.py. Each advances its slots and returns the change to the weights.
#pragma once

#include "maths.h"
#include "update.h"

namespace skmlp {
namespace {
namespace rule {

using Inputs = const RuleInputs&;

SKMLP_INLINE Vec blend(Vec& average, Vec value, Real keep, Real rest) {
    return average = fma(splat(keep), average, rest * value);
}

SKMLP_INLINE Vec mean(Vec g, Vec* slots, Inputs c) {
    return blend(slots[0], g, c.beta_1, c.rest_1);
}

template <bool AMSGRAD>
SKMLP_INLINE Vec mean_square(Vec g, Vec* slots, Inputs c) {
    const Vec square = blend(slots[1], g * g, c.beta_2, c.rest_2);
    if constexpr (AMSGRAD) return slots[2] = at_least(square, slots[2]);
    return square;
}

template <bool NESTEROV>
SKMLP_INLINE Vec sgd(Vec g, Vec* slots, Inputs c) {
    const Vec velocity = blend(slots[0], g, c.beta_1, -c.rate * c.undampened);
    return NESTEROV ? fma(splat(c.beta_1), velocity, -c.rate * g) : velocity;
}

template <bool AMSGRAD>
SKMLP_INLINE Vec adam(Vec g, Vec* slots, Inputs c) {
    const Vec root = sqrt(mean_square<AMSGRAD>(g, slots, c));
    return -c.corrected_rate * mean(g, slots, c) / (root + c.epsilon);
}

template <bool AMSGRAD>
SKMLP_INLINE Vec adamw(Vec g, Vec* slots, Inputs c) {
    const Vec root = sqrt(mean_square<AMSGRAD>(g, slots, c));
    return -c.corrected_rate * mean(g, slots, c) / (root + c.corrected_epsilon);
}

template <bool AMSGRAD>
SKMLP_INLINE Vec padam(Vec g, Vec* slots, Inputs c) {
    const Vec square = mean_square<AMSGRAD>(g, slots, c);
    return -c.corrected_rate * mean(g, slots, c) * pow(sqrt(square) + c.epsilon, -2 * c.power);
}

SKMLP_INLINE Vec adabelief(Vec g, Vec* slots, Inputs c) {
    const Vec average = mean(g, slots, c);
    slots[1] = mean_square<false>(g - average, slots, c) + c.epsilon;
    return -c.corrected_rate * average / (sqrt(slots[1]) + c.epsilon);
}

SKMLP_INLINE Vec adamax(Vec g, Vec* slots, Inputs c) {
    const Vec average = mean(g, slots, c), peak = slots[1] = at_least(abs(g), c.beta_2 * slots[1]);
    return -c.mean_corrected_rate * (peak > 0 ? average / peak : ZERO);
}

SKMLP_INLINE Vec adagrad(Vec g, Vec* slots, Inputs c) {
    slots[0] = fma(g, g, slots[0]);
    return -c.rate * g / (sqrt(slots[0]) + c.epsilon);
}

SKMLP_INLINE Vec adadelta(Vec g, Vec* slots, Inputs c) {
    const Vec square = blend(slots[0], g * g, c.beta_2, c.rest_2);
    const Vec move = g * sqrt((slots[1] + c.epsilon) / (square + c.epsilon));
    blend(slots[1], move * move, c.beta_2, c.rest_2);
    return -c.rate * move;
}

template <bool CENTRED>
SKMLP_INLINE Vec rmsprop(Vec g, Vec* slots, Inputs c) {
    Vec square = blend(slots[0], g * g, c.beta_2, c.rest_2);
    if constexpr (CENTRED) {
        const Vec average = blend(slots[2], g, c.beta_2, c.rest_2);
        square = at_least(square - average * average, ZERO);
    }
    return -c.rate * blend(slots[1], g / (sqrt(square) + c.epsilon), c.beta_1, 1);
}

SKMLP_INLINE Vec rprop(Vec g, Vec* slots, Inputs c) {
    Vec &size = slots[0], &remembered = slots[1], &last_move = slots[2];
    const Vec agreement = sign(g) * sign(remembered);
    const Vec grown = agreement > 0 ? at_most(c.growth * size, splat(c.max_step)) : size;
    size = agreement < 0 ? at_least(c.shrinkage * size, splat(c.min_step)) : grown;
    remembered = agreement < 0 ? ZERO : g;
    const Vec backward = c.cost_rose ? -last_move : ZERO;
    return last_move = agreement < 0 ? backward : -c.relative_rate * size * sign(g);
}

SKMLP_INLINE Vec muon_direction(Vec g, Vec* slots, Inputs c) {
    slots[1] = blend(slots[0], g, c.momentum, c.rest_of_momentum);
    blend(slots[1], g, c.momentum, c.rest_of_momentum);
    return ZERO;
}

template <RuleFunction change, int N_SLOTS>
constexpr Rule<Real> entry(const char* name, bool variant = false) {
    return {name, variant, N_SLOTS, update<change, N_SLOTS>, nullptr};
}

}  // namespace rule

// A rule's variant follows its plain form.
constexpr Rule<Real> RULES[] = {
    rule::entry<rule::sgd<false>, 1>("sgd"),
    rule::entry<rule::sgd<true>, 1>("sgd", true),
    rule::entry<rule::adam<false>, 2>("adam"),
    rule::entry<rule::adam<true>, 3>("adam", true),
    rule::entry<rule::adamw<false>, 2>("adamw"),
    rule::entry<rule::adamw<true>, 3>("adamw", true),
    rule::entry<rule::padam<false>, 2>("padam"),
    rule::entry<rule::padam<true>, 3>("padam", true),
    rule::entry<rule::adabelief, 2>("adabelief"),
    rule::entry<rule::adamax, 2>("adamax"),
    rule::entry<rule::adagrad, 1>("adagrad"),
    rule::entry<rule::adadelta, 2>("adadelta"),
    rule::entry<rule::rmsprop<false>, 2>("rmsprop"),
    rule::entry<rule::rmsprop<true>, 3>("rmsprop", true),
    rule::entry<rule::rprop, 3>("rprop"),
    {"muon", false, 2, update<rule::adamw<false>, 2>, update<rule::muon_direction, 2>},
};

}  // namespace
}  // namespace skmlp
