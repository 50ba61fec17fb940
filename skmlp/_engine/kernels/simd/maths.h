// Elementary functions on vectors, good to a few units in the last place. Each brings its
// argument into a small range and sums a power series there.
#pragma once

#include "vector.h"

namespace skmlp {
namespace {

constexpr int MANTISSA_BITS = SINGLE ? 23 : 52;
constexpr Word EXPONENT_BIAS = SINGLE ? 127 : 1023;
constexpr Real INFINITE = __builtin_inf();
constexpr double PI = 3.14159265358979323846;
// Adding this rounds to a whole number, and leaves that number in the low bits of the sum.
constexpr Real ROUNDER = Real(Word(3) << (MANTISSA_BITS - 1));

template <int N>
struct Series {
    Real terms[N];

    SKMLP_INLINE Vec operator()(Vec x) const {
        Vec sum = splat(terms[N - 1]);
        SKMLP_UNROLL
        for (int i = N - 2; i >= 0; --i) sum = fma(sum, x, splat(terms[i]));
        return sum;
    }
};

// The N terms that come closest to a power series on [low, high], given its terms in double.
// Each higher term is traded for the lower ones of a Chebyshev polynomial (Lanczos's
// economisation).
template <int N, class Term>
constexpr Series<N> economised(double low, double high, Term term) {
    constexpr int LONG = N + 8;
    double terms[LONG] = {}, chebyshev[LONG][LONG] = {{1}};
    const double slope = 2 / (high - low), offset = (low + high) / (low - high);
    for (int n = 1; n < LONG; ++n)
        for (int i = 0; i <= n; ++i) {
            const double product =
                offset * chebyshev[n - 1][i] + (i > 0 ? slope * chebyshev[n - 1][i - 1] : 0);
            chebyshev[n][i] = n == 1 ? product : 2 * product - chebyshev[n - 2][i];
        }
    for (int i = 0; i < LONG; ++i) terms[i] = term(i);
    for (int n = LONG - 1; n >= N; --n)
        for (int i = 0; i < n; ++i) terms[i] -= terms[n] / chebyshev[n][n] * chebyshev[n][i];
    Series<N> series = {};
    for (int i = 0; i < N; ++i) series.terms[i] = Real(terms[i]);
    return series;
}

// xⁿ / n!
constexpr double taylor(double x, int n) { return n == 0 ? 1 : x / n * taylor(x, n - 1); }

// (eˣ − 1) / x
constexpr auto EXPM1_SERIES =
    economised<SINGLE ? 6 : 11>(-0.347, 0.347, [](int i) { return taylor(1, i + 1); });
// The rest are in x². cos πx and sin(πx) / x:
constexpr auto COS_SERIES =
    economised<SINGLE ? 5 : 9>(0, 0.25, [](int i) { return (i % 2 ? -1 : 1) * taylor(PI, 2 * i); });
constexpr auto SIN_SERIES = economised<SINGLE ? 5 : 9>(
    0, 0.25, [](int i) { return (i % 2 ? -1 : 1) * taylor(PI, 2 * i + 1); });
// 2 artanh(x) / x, for x up to ⅓:
constexpr auto ARTANH_SERIES =
    economised<SINGLE ? 5 : 11>(0, 1.0 / 9, [](int i) { return 2.0 / (2 * i + 1); });

// eˣ = (1 + excess) · power. The power is 0 or infinite where the result is out of range.
struct Exponential {
    Vec excess, power;
};

// For x between −EXP_LIMIT and EXP_LIMIT + 1.
constexpr Real EXP_LIMIT = SINGLE ? 88 : 709;
SKMLP_INLINE Exponential split_exponential(Vec x) {
    constexpr Real rounder = ROUNDER + EXPONENT_BIAS;
    const Vec shifted = fma(x, splat(Real(1.4426950408889634)), splat(rounder));
    const Vec n = shifted - rounder;
    // ln 2 in two parts, the first so short that its product with n is exact.
    Vec rest = fma(n, splat(-0.693359375), x);
    rest = fma(n, splat(Real(2.1219444005469058277e-4)), rest);
    return {rest * EXPM1_SERIES(rest), Vec(Words(shifted) << MANTISSA_BITS)};
}

SKMLP_INLINE Vec exp(Vec x) {
    const auto e = split_exponential(clip(x, splat(-EXP_LIMIT), splat(EXP_LIMIT + 1)));
    return (1 + e.excess) * e.power;
}

// For x up to EXP_LIMIT.
SKMLP_INLINE Vec bounded_exp(Vec x) {
    const auto e = split_exponential(at_least(x, splat(-EXP_LIMIT)));
    return fma(e.excess, e.power, e.power);
}

// eˣ − 1, for x up to EXP_LIMIT.
SKMLP_INLINE Vec bounded_expm1(Vec x) {
    const auto e = split_exponential(at_least(x, splat(-EXP_LIMIT)));
    return fma(e.excess, e.power, e.power - 1);
}

// For finite x above 0.
SKMLP_INLINE Vec positive_log(Vec x) {
    // x = m·2ⁿ with m between √½ and √2, and ln m = 2 artanh((m − 1) / (m + 1)).
    const Words one = Words(splat(1)), root_half = Words(splat(Real(0.7071067811865476)));
    const Words exponent = (Words(x) + (one - root_half)) >> MANTISSA_BITS;
    const Vec m = Vec(Words(x) + one - (exponent << MANTISSA_BITS));
    const Vec n = Vec(exponent + Words(splat(ROUNDER))) - (ROUNDER + EXPONENT_BIAS);
    const Vec s = (m - 1) / (m + 1);
    return fma(n, splat(Real(0.6931471805599453)), s * ARTANH_SERIES(s * s));
}

SKMLP_INLINE Vec log(Vec x) {
    const Vec finite = x < INFINITE ? positive_log(x) : x;
    return x > 0 ? finite : x == 0 ? splat(-INFINITE) : splat(Real(__builtin_nan("")));
}

SKMLP_INLINE Vec pow(Vec x, Real power) { return power == 0 ? splat(1) : exp(power * log(x)); }

// ln(1 + x), for x from 0 to 1.
SKMLP_INLINE Vec unit_log1p(Vec x) {
    const Vec s = x / (2 + x);
    return s * ARTANH_SERIES(s * s);
}

// Far below 0 the exponential is capped, and its reciprocal is flushed to 0.
SKMLP_INLINE Vec logistic(Vec z) { return 1 / (1 + bounded_exp(at_most(-z, splat(EXP_LIMIT)))); }

SKMLP_INLINE Vec softplus(Vec z) {
    return at_least(z, ZERO) + unit_log1p(bounded_exp(minus_abs(z)));
}

SKMLP_INLINE Vec tanh(Vec z) {
    const Vec e = bounded_expm1(2 * minus_abs(z));
    return flip(abs(e / (2 + e)), Words(z));
}

// An angle as a whole number of half turns, of which only the parity matters, and a rest.
struct Angle {
    Vec rest;  // in half turns, from −½ to ½
    Words signs;

    static SKMLP_INLINE Angle of_half_turns(Vec angle) {
        const Vec shifted = angle + ROUNDER;
        return {angle - (shifted - ROUNDER), parity(shifted)};
    }

    static SKMLP_INLINE Angle of_radians(Vec angle) {
        const Vec shifted = fma(angle, splat(Real(1 / PI)), splat(ROUNDER)), n = shifted - ROUNDER;
        // π in three parts, for the same reason as ln 2 above.
        Vec rest = fma(n, splat(-3.140625), angle);
        rest = fma(n, splat(-9.67502593994140625e-4), rest);
        rest = fma(n, splat(Real(-1.5099579909783764338e-7)), rest);
        return {clip(rest * Real(1 / PI), splat(-0.75), splat(0.75)), parity(shifted)};
    }

    SKMLP_INLINE Vec cos() const { return Vec(Words(COS_SERIES(square())) ^ signs); }

    SKMLP_INLINE Vec sin() const { return Vec(Words(rest * SIN_SERIES(square())) ^ signs); }

  private:
    static SKMLP_INLINE Words parity(Vec shifted) {
        return Words(shifted) << (8 * sizeof(Real) - 1);
    }
    // An angle too large to have any fraction can leave a large rest, where the series explode.
    SKMLP_INLINE Vec square() const { return at_most(rest * rest, splat(1)); }
};

}  // namespace
}  // namespace skmlp
