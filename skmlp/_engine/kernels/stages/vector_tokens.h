// The loops over the rows of a table of tokens. Part of simd/table.cpp, whose rules apply.
#pragma once

#include "../simd/maths.h"
#include "../simd/update.h"

namespace skmlp {
namespace {

// Calls body(i, where the i-th token's row begins). The rows lie far apart, so those of some
// tables are fetched well ahead.
template <class Body, class... Tables>
SKMLP_INLINE void for_tokens(const Lookups<Real>& lookups, Index width, Body body,
                             const Tables*... tables) {
    constexpr Index AHEAD = 24;
    const Index count = lookups.count;
    for (Index i = -AHEAD; i < count; ++i) {
        if (i + AHEAD < count) {
            const Index at = lookups.tokens[i + AHEAD] * width;
            for (Index k = 0; k < width; k += 64 / sizeof(Real))
                (__builtin_prefetch(tables + at + k), ...);
            (__builtin_prefetch(tables + at + width - 1), ...);
        }
        if (i >= 0) body(i, lookups.tokens[i] * width);
    }
}

// A partial vector would be stored and then loaded again, which stalls.
SKMLP_INLINE void add_row(Real* sums, const Real* row, Real factor, Index width) {
    Index k = 0;
    for (; k + LANES <= width; k += LANES)
        store(sums + k, fma(splat(factor), load(row + k), load(sums + k)));
    for (; k < width; ++k) sums[k] += factor * row[k];
}

void sum_tokens(const Lookups<Real>& lookups, const Real* table, Index width) {
    auto add = [&](Index i, Index at) SKMLP_LAMBDA {
        add_row(lookups.sums[i], table + at, lookups.values[i], width);
    };
    for_tokens(lookups, width, add, table);
}

void token_gradient(const Lookups<Real>& lookups, Real* gradient, Index width) {
    auto add = [&](Index i, Index at) SKMLP_LAMBDA {
        add_row(gradient + at, lookups.sums[i], lookups.values[i], width);
    };
    for_tokens(lookups, width, add, gradient);
}

// `Table.step` of tables.py. A step clears its row's gradient, so a repeated token takes only one.
void step_tokens(const Lookups<Real>& lookups, Real* weights, Real* squares, Real* gradient,
                 Index width, const TableStep& step) {
    const Finisher finished(step.finish);
    const Real total = Real(step.total_weight), rate = Real(step.rate);
    const Real share = Real(1 / step.damping);
    auto take = [&](Index, Index at) SKMLP_LAMBDA {
        Index zeros = 0;
        while (zeros < width && gradient[at + zeros] == 0) ++zeros;
        if (zeros == width) return;
        for_vectors(width, [&](Index k, Index n) SKMLP_LAMBDA {
            const Vec weight = load(weights + at + k, n);
            const Vec summed = finished(load(gradient + at + k, n), weight) * total;
            const Vec square = fma(summed, summed, load(squares + at + k, n));
            store(squares + at + k, square, n);
            store(weights + at + k, weight - rate * summed / sqrt(1 + square * share), n);
            store(gradient + at + k, ZERO, n);
        });
    };
    for_tokens(lookups, width, take, weights, squares, gradient);
}

}  // namespace
}  // namespace skmlp
