// The vector type of one instruction set and dtype, and the intrinsics that they all share.
//
// The build defines SKMLP_REAL and SKMLP_VECTOR_BYTES. Everything under simd/ lies in an unnamed
// namespace and uses no function of the standard library, so none of its code can be shared with
// a build for another instruction set. The compiler may not fuse operations on its own: a
// formula gives the same bits wherever it is inlined.
#pragma once

#include <type_traits>

#include "../table.h"

#if SKMLP_VECTOR_BYTES == 64 && defined(__AVX512F__)
#define SKMLP_X86(operation) _mm512_##operation
#elif SKMLP_VECTOR_BYTES == 32 && defined(__AVX2__)
#define SKMLP_X86(operation) _mm256_##operation
#elif SKMLP_VECTOR_BYTES == 16 && defined(__SSE2__)
#define SKMLP_X86(operation) _mm_##operation
#elif SKMLP_VECTOR_BYTES == 16 && defined(__aarch64__)
#define SKMLP_NEON
#endif

#ifdef SKMLP_X86
// GCC 12 warns about its own header's AVX-512 functions.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#elif defined(SKMLP_NEON)
#include <arm_neon.h>
#endif

#define SKMLP_INLINE inline __attribute__((always_inline))
#define SKMLP_LAMBDA __attribute__((always_inline))
// Arrays of vectors stay in registers only if the loops over them are unrolled.
#define SKMLP_UNROLL _Pragma("GCC unroll 32")

#ifdef __clang__
#define SKMLP_SHUFFLE(Lanes, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SKMLP_SHUFFLE(Lanes, a, b, ...) __builtin_shuffle(a, b, Lanes{__VA_ARGS__})
#endif

namespace skmlp {
namespace {

using Real = SKMLP_REAL;
constexpr bool SINGLE = sizeof(Real) == 4;
constexpr int LANES = SKMLP_VECTOR_BYTES / sizeof(Real);

// A tile of a product is TILE_UNITS × TILE_VECTORS sums. They fill three quarters of the registers.
#if SKMLP_VECTOR_BYTES == 64
constexpr int TILE_UNITS = 12, TILE_VECTORS = 2;
#elif defined(SKMLP_NEON)
constexpr int TILE_UNITS = 6, TILE_VECTORS = 4;
#else
constexpr int TILE_UNITS = 6, TILE_VECTORS = 2;
#endif
constexpr int PANEL = TILE_VECTORS * LANES;
static_assert(MAX_PANEL % PANEL == 0);

using Word = std::conditional_t<SINGLE, std::uint32_t, std::uint64_t>;

typedef Real Vec __attribute__((vector_size(SKMLP_VECTOR_BYTES)));
typedef Word Words __attribute__((vector_size(SKMLP_VECTOR_BYTES)));
// 32 bits for each lane of a Vec.
typedef std::uint32_t Hashes __attribute__((vector_size(4 * LANES)));
typedef std::int32_t Integers __attribute__((vector_size(4 * LANES)));

constexpr Vec ZERO = {};
constexpr Word SIGN_BIT = Word(1) << (8 * sizeof(Real) - 1);

SKMLP_INLINE Index smaller(Index a, Index b) { return a < b ? a : b; }

SKMLP_INLINE Vec splat(Real value) { return value - ZERO; }

SKMLP_INLINE Vec load(const Real* source) {
    Vec value;
    __builtin_memcpy(&value, source, sizeof value);
    return value;
}

SKMLP_INLINE void store(Real* target, Vec value) {
    typedef Vec Unaligned __attribute__((aligned(sizeof(Real))));
    *reinterpret_cast<Unaligned*>(target) = value;
}

#if SKMLP_VECTOR_BYTES == 64 && defined(__AVX512F__)
SKMLP_INLINE std::uint16_t first_bits(Index count) { return count > 0 ? (1 << count) - 1 : 0; }

template <class T>
SKMLP_INLINE Vec load_some(const T* source, Index count) {
    if constexpr (sizeof(T) == 4)
        return _mm512_maskz_loadu_ps(first_bits(count), source);
    else
        return _mm512_maskz_loadu_pd(first_bits(count), source);
}

template <class V>
SKMLP_INLINE void store_some(Real* target, V value, Index count) {
    if constexpr (SINGLE)
        _mm512_mask_storeu_ps(target, first_bits(count), value);
    else
        _mm512_mask_storeu_pd(target, first_bits(count), value);
}
#else
// The ends of arrays are rare, and inlining these two everywhere would double the build time.
__attribute__((noinline)) inline Vec load_some(const Real* source, Index count) {
    Real lanes[LANES] = {};
    SKMLP_UNROLL
    for (int i = 0; i < LANES - 1; ++i)
        if (i < count) lanes[i] = source[i];
    return load(lanes);
}

__attribute__((noinline)) inline void store_some(Real* target, Vec value, Index count) {
    SKMLP_UNROLL
    for (int i = 0; i < LANES - 1; ++i)
        if (i < count) target[i] = value[i];
}
#endif

// The first `count` lanes, or all if there are fewer. The others read 0.
SKMLP_INLINE Vec load(const Real* source, Index count) {
    return count >= LANES ? load(source) : load_some(source, count);
}

SKMLP_INLINE void store(Real* target, Vec value, Index count) {
    count >= LANES ? store(target, value) : store_some(target, value, count);
}

// `value` in the first `count` lanes, and 0 in the others.
SKMLP_INLINE Vec first_lanes(Vec value, Index count) {
    if (count >= LANES) return value;
    static constexpr Real NUMBERS[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return load(NUMBERS) < Real(count) ? value : ZERO;
}

// fma is a·b + c. at_least and at_most pass on a NaN in x, so that divergence is never hidden.
#ifdef SKMLP_X86
#define SKMLP_BY_DTYPE(operation, ...)                 \
    if constexpr (SINGLE)                              \
        return SKMLP_X86(operation##_ps)(__VA_ARGS__); \
    else                                               \
        return SKMLP_X86(operation##_pd)(__VA_ARGS__)
#elif defined(SKMLP_NEON)
#define SKMLP_BY_DTYPE(operation, ...)       \
    if constexpr (SINGLE)                    \
        return operation##_f32(__VA_ARGS__); \
    else                                     \
        return operation##_f64(__VA_ARGS__)
#endif

template <class V>
SKMLP_INLINE V fma(V a, V b, V c) {
#if defined(SKMLP_X86) && defined(__FMA__)
    SKMLP_BY_DTYPE(fmadd, a, b, c);
#elif defined(SKMLP_NEON)
    SKMLP_BY_DTYPE(vfmaq, c, a, b);
#else
    return a * b + c;
#endif
}

template <class V>
SKMLP_INLINE V at_least(V x, V low) {
#ifdef SKMLP_X86
    SKMLP_BY_DTYPE(max, low, x);
#elif defined(SKMLP_NEON)
    SKMLP_BY_DTYPE(vmaxq, low, x);
#else
    return low > x ? low : x;
#endif
}

template <class V>
SKMLP_INLINE V at_most(V x, V high) {
#ifdef SKMLP_X86
    SKMLP_BY_DTYPE(min, high, x);
#elif defined(SKMLP_NEON)
    SKMLP_BY_DTYPE(vminq, high, x);
#else
    return high < x ? high : x;
#endif
}

template <class V>
SKMLP_INLINE V sqrt(V x) {
#ifdef SKMLP_X86
    SKMLP_BY_DTYPE(sqrt, x);
#elif defined(SKMLP_NEON)
    SKMLP_BY_DTYPE(vsqrtq, x);
#else
    for (int i = 0; i < LANES; ++i) x[i] = Real(__builtin_sqrt(x[i]));
    return x;
#endif
}

// For each lane, the one at its place among those of `low` and then `high`. For AVX-512's floats.
template <class V>
SKMLP_INLINE V permute(V low, V high, Words places);
#if SKMLP_VECTOR_BYTES == 64 && defined(__AVX512F__)
template <class V>
SKMLP_INLINE V permute(V low, V high, Words places) {
    return _mm512_permutex2var_ps(low, __m512i(places), high);
}
#endif

SKMLP_INLINE Vec clip(Vec x, Vec low, Vec high) { return at_most(at_least(x, low), high); }
SKMLP_INLINE Vec abs(Vec x) { return Vec(Words(x) & ~SIGN_BIT); }
SKMLP_INLINE Vec minus_abs(Vec x) { return Vec(Words(x) | SIGN_BIT); }
// x, negated in the lanes where `signs` has its top bit set.
SKMLP_INLINE Vec flip(Vec x, Words signs) { return Vec(Words(x) ^ (signs & SIGN_BIT)); }
SKMLP_INLINE Vec sign(Vec x) { return x > 0 ? splat(1) : x < 0 ? splat(-1) : x; }

SKMLP_INLINE double sum_lanes(Vec x) {
    SKMLP_UNROLL
    for (int half = LANES / 2; half > 0; half /= 2) {
        SKMLP_UNROLL
        for (int i = 0; i < half; ++i) x[i] += x[i + half];
    }
    return x[0];
}

template <int N>
struct Constant {
    static constexpr int value = N;
};

// Calls body(Constant<n>()) for an n from 1 to MOST that is known only at run time.
template <int MOST, class Body>
SKMLP_INLINE void with_constant(Index n, Body body) {
    if (n >= MOST) return body(Constant<MOST>());
    if constexpr (MOST > 1) with_constant<MOST - 1>(n, body);
}

template <class Entry, Index N>
constexpr List<Entry> list_of(const Entry (&entries)[N]) {
    return {entries, N};
}

}  // namespace
}  // namespace skmlp
