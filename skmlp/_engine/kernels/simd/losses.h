// The losses of losses.py. Each takes one vector of rows: it returns their losses, and replaces
// their outputs by the derivative. A target that is NaN is missing: it adds nothing to either.
#pragma once

#include "maths.h"

namespace skmlp {
namespace {

using RowLosses = Vec (*)(Real* outputs, const Real* targets, const LossPanel<Real>&);

// The part of a loss that belongs to one output.
struct Term {
    Vec loss, derivative;
};

namespace loss {

using Settings = const LossPanel<Real>&;

SKMLP_INLINE Term squared_error(Vec z, Vec y, Index, Settings) {
    return {Real(0.5) * (z - y) * (z - y), z - y};
}

SKMLP_INLINE Term absolute_error(Vec z, Vec y, Index, Settings) {
    return {abs(z - y), sign(z - y)};
}

SKMLP_INLINE Term huber(Vec z, Vec y, Index, Settings settings) {
    const Vec clipped = clip(z - y, splat(-settings.parameter), splat(settings.parameter));
    return {clipped * (z - y - Real(0.5) * clipped), clipped};
}

SKMLP_INLINE Term poisson(Vec z, Vec y, Index, Settings) {
    const Vec mean = exp(z);
    return {y * (log(y > 0 ? y : splat(1)) - z) - y + mean, mean - y};
}

SKMLP_INLINE Term gamma(Vec z, Vec y, Index, Settings) {
    const Vec ratio = y * exp(-z);
    return {z - log(y) + ratio - 1, 1 - ratio};
}

SKMLP_INLINE Term tweedie(Vec z, Vec y, Index, Settings settings) {
    const Real one = 1 - settings.parameter, two = 2 - settings.parameter;
    const Vec observed = y * exp(one * z), expected = exp(two * z);
    return {pow(y, two) / (one * two) - observed / one + expected / two, expected - observed};
}

SKMLP_INLINE Term logistic(Vec z, Vec y, Index output, Settings settings) {
    const Real* weights = settings.constants + output;
    const Vec weight = y > Real(0.5) ? splat(weights[settings.n_outputs]) : splat(weights[0]);
    const Vec sign = 1 - 2 * y;
    return {weight * softplus(sign * z), weight * sign * skmlp::logistic(sign * z)};
}

SKMLP_INLINE Term soft_logistic(Vec z, Vec y, Index, Settings) {
    return {softplus(z) - y * z, skmlp::logistic(z) - y};
}

SKMLP_INLINE Vec if_known(Vec y, Vec value) { return y == y ? value : ZERO; }

template <Term (*term)(Vec, Vec, Index, Settings)>
SKMLP_INLINE Vec by_output(Real* outputs, const Real* targets, Settings settings) {
    Vec total = ZERO;
    for (Index output = 0; output < settings.n_outputs; ++output) {
        Real* z = outputs + output * PANEL;
        const Vec y = load(targets + output * PANEL);
        const Term part = term(load(z), y, output, settings);
        total += if_known(y, part.loss);
        store(z, if_known(y, part.derivative));
    }
    return total;
}

SKMLP_INLINE Vec quantile(Real* outputs, const Real* targets, Settings settings) {
    Vec total = ZERO;
    for (Index target = 0; target < settings.n_targets; ++target)
        for (Index j = 0; j < settings.n_constants; ++j, outputs += PANEL) {
            const Vec y = load(targets + target * PANEL), error = if_known(y, load(outputs) - y);
            const Vec level = splat(settings.constants[j]);
            const Vec derivative = if_known(y, error > 0 ? 1 - level : -level);
            total = fma(derivative, error, total);
            store(outputs, derivative);
        }
    return total;
}

SKMLP_INLINE Vec softmax(Real* outputs, const Real* targets, Settings settings) {
    const Vec label = load(targets);
    Vec top = load(outputs), total = ZERO, chosen = ZERO;
    for (Index k = 1; k < settings.n_outputs; ++k) top = at_least(top, load(outputs + k * PANEL));
    for (Index k = 0; k < settings.n_outputs; ++k) {
        const Vec shifted = load(outputs + k * PANEL) - top, power = bounded_exp(shifted);
        chosen = label == settings.constants[k] ? shifted : chosen;
        total += power;
        store(outputs + k * PANEL, power);
    }
    const Vec share = 1 / total;
    for (Index k = 0; k < settings.n_outputs; ++k) {
        const Vec probability = load(outputs + k * PANEL) * share;
        store(outputs + k * PANEL, label == settings.constants[k] ? probability - 1 : probability);
    }
    return log(total) - chosen;
}

SKMLP_INLINE Vec soft_softmax(Real* outputs, const Real* targets, Settings settings) {
    const Index end = settings.n_outputs * PANEL;
    Vec top = load(outputs), total = ZERO, expected = ZERO;
    for (Index at = PANEL; at < end; at += PANEL) top = at_least(top, load(outputs + at));
    for (Index at = 0; at < end; at += PANEL) {
        const Vec shifted = load(outputs + at) - top, power = bounded_exp(shifted);
        expected = fma(load(targets + at), shifted, expected);
        total += power;
        store(outputs + at, power);
    }
    const Vec share = 1 / total;
    for (Index at = 0; at < end; at += PANEL)
        store(outputs + at, load(outputs + at) * share - load(targets + at));
    return log(total) - expected;
}

bool one_target_each(Index outputs, Index targets, Index) { return targets == outputs; }

bool two_weights_each(Index outputs, Index targets, Index constants) {
    return targets == outputs && constants == 2 * outputs;
}

bool one_output_per_level(Index outputs, Index targets, Index levels) {
    return levels > 0 && outputs % levels == 0 && targets == outputs / levels;
}

bool one_output_per_class(Index outputs, Index targets, Index classes) {
    return targets == 1 && classes == outputs;
}

}  // namespace loss

template <RowLosses row_losses>
double weighted_sum(const LossPanel<Real>& panel) {
    Vec total = ZERO;
    for (Index row = 0; row < PANEL; row += LANES) {
        const Index present = panel.n_rows - row;
        const Vec weight = panel.weights ? load(panel.weights + row) : splat(1);
        Real* outputs = panel.outputs + row;
        total += first_lanes(weight * row_losses(outputs, panel.targets + row, panel), present);
        if (panel.weights || present < LANES)
            for (Index k = 0; k < panel.n_outputs; ++k)
                store(outputs + k * PANEL,
                      first_lanes(weight * load(outputs + k * PANEL), present));
    }
    return sum_lanes(total);
}

constexpr Loss<Real> LOSSES[] = {
    {"squared_error", loss::one_target_each, weighted_sum<loss::by_output<loss::squared_error>>},
    {"absolute_error", loss::one_target_each, weighted_sum<loss::by_output<loss::absolute_error>>},
    {"huber", loss::one_target_each, weighted_sum<loss::by_output<loss::huber>>},
    {"poisson", loss::one_target_each, weighted_sum<loss::by_output<loss::poisson>>},
    {"gamma", loss::one_target_each, weighted_sum<loss::by_output<loss::gamma>>},
    {"tweedie", loss::one_target_each, weighted_sum<loss::by_output<loss::tweedie>>},
    {"logistic", loss::two_weights_each, weighted_sum<loss::by_output<loss::logistic>>},
    {"quantile", loss::one_output_per_level, weighted_sum<loss::quantile>},
    {"softmax", loss::one_output_per_class, weighted_sum<loss::softmax>},
    {"soft_logistic", loss::one_target_each, weighted_sum<loss::by_output<loss::soft_logistic>>},
    {"soft_softmax", loss::one_target_each, weighted_sum<loss::soft_softmax>},
};

}  // namespace
}  // namespace skmlp
