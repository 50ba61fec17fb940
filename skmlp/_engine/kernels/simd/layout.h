// Moving values between panels and row-major arrays, by transposing squares of vectors.
#pragma once

#include <utility>

#include "vector.h"

namespace skmlp {
namespace {

// Lane numbers of a shuffle of two vectors. Shuffles within 128 bits are the cheap ones.
constexpr int GROUP = 16 / sizeof(Real);

// Interleaves the low (HALF 0) or high halves of each group of 128 bits.
template <int HALF>
struct Interleave {
    static constexpr int source(int i) {
        return i / GROUP * GROUP + HALF * GROUP / 2 + i % GROUP / 2 + i % 2 * LANES;
    }
};

// Takes the even (HALF 0) or odd runs of RUN lanes, from the two vectors in turn.
template <int HALF, int RUN>
struct Alternate {
    static constexpr int source(int i) { return HALF * RUN + (i & RUN ? i - RUN + LANES : i); }
};

template <class Pattern, int... I>
SKMLP_INLINE Vec shuffle(Vec a, Vec b, std::integer_sequence<int, I...>) {
    return SKMLP_SHUFFLE(Words, a, b, Pattern::source(I)...);
}

template <class Pattern>
SKMLP_INLINE Vec shuffle(Vec a, Vec b) {
    return shuffle<Pattern>(a, b, std::make_integer_sequence<int, LANES>());
}

// With RUN = 1 this transposes LANES vectors. Larger runs are the later stages.
template <int RUN = 1>
SKMLP_INLINE void transpose(Vec* square) {
    if constexpr (RUN < LANES) {
        Vec old[LANES];
        SKMLP_UNROLL
        for (int i = 0; i < LANES; ++i) old[i] = square[i];
        SKMLP_UNROLL
        for (int i = 0; i < LANES; ++i)
            if constexpr (RUN < GROUP) {
                const int first = i / GROUP * GROUP + i % GROUP / 2;
                const Vec a = old[first], b = old[first + GROUP / 2];
                square[i] = i % 2 ? shuffle<Interleave<1>>(a, b) : shuffle<Interleave<0>>(a, b);
            } else {
                const Vec a = old[i & ~RUN], b = old[i | RUN];
                square[i] =
                    i & RUN ? shuffle<Alternate<1, RUN>>(a, b) : shuffle<Alternate<0, RUN>>(a, b);
            }
        transpose<2 * RUN>(square);
    }
}

// Lane i of the result is the sum of the lanes of vector i. There are COUNT = LANES vectors.
template <int COUNT = LANES>
SKMLP_INLINE Vec sum_each(const Vec* vectors) {
    if constexpr (COUNT == 1) {
        return vectors[0];
    } else {
        constexpr int RUN = COUNT / 2;
        const Vec a = sum_each<RUN>(vectors), b = sum_each<RUN>(vectors + RUN);
        return shuffle<Alternate<0, RUN>>(a, b) + shuffle<Alternate<1, RUN>>(a, b);
    }
}

// Fills a panel from the listed rows of a matrix, and with zeros after them.
inline void gather(Real* panel, const Real* matrix, Index width, const Index* rows, Index n_rows) {
    for (Index first = 0; first < PANEL; first += LANES, panel += LANES) {
        if (width < LANES || first + LANES > n_rows) {
            for (Index unit = 0; unit < width; ++unit) store(panel + unit * PANEL, ZERO);
            for (Index i = 0; i < smaller(LANES, n_rows - first); ++i) {
                const Real* row = matrix + rows[first + i] * width;
                for (Index unit = 0; unit < width; ++unit) panel[unit * PANEL + i] = row[unit];
            }
            continue;
        }
        for (Index next = 0; next < width; next += LANES) {
            const Index unit = smaller(next, width - LANES);  // The last square overlaps.
            Vec square[LANES];
            SKMLP_UNROLL
            for (int i = 0; i < LANES; ++i)
                square[i] = load(matrix + rows[first + i] * width + unit);
            transpose(square);
            SKMLP_UNROLL
            for (int i = 0; i < LANES; ++i) store(panel + (unit + i) * PANEL, square[i]);
        }
    }
}

SKMLP_INLINE void copy_square(Real* rows, Index row_stride, const Real* panel,
                              Index unit_stride = PANEL) {
    Vec square[LANES];
    SKMLP_UNROLL
    for (int i = 0; i < LANES; ++i) square[i] = load(panel + i * unit_stride);
    transpose(square);
    SKMLP_UNROLL
    for (int i = 0; i < LANES; ++i) store(rows + i * row_stride, square[i]);
}

// Writes the first rows of a panel to consecutive rows of a matrix.
inline void scatter(Real* matrix, Index row_stride, const Real* panel, Index width, Index n_rows) {
    Index row = 0;
    for (; width >= LANES && row + LANES <= n_rows; row += LANES)
        for (Index next = 0; next < width; next += LANES) {
            const Index unit = smaller(next, width - LANES);
            copy_square(matrix + row * row_stride + unit, row_stride, panel + unit * PANEL + row);
        }
    for (; row < n_rows; ++row)
        for (Index unit = 0; unit < width; ++unit)
            matrix[row * row_stride + unit] = panel[unit * PANEL + row];
}

// A strip holds PANEL units, row by row. Units are read LANES at a time, also past the last one.
inline void to_strips(Real* strips, Index strip_stride, const Real* panel, Index first_unit,
                      Index n_units) {
    for (Index unit = 0; unit < n_units; unit += LANES) {
        const std::size_t place = first_unit + unit;
        Real* strip = strips + place / PANEL * strip_stride + place % PANEL;
        for (Index row = 0; row < PANEL; row += LANES)
            copy_square(strip + row * PANEL, PANEL, panel + unit * PANEL + row);
    }
}

}  // namespace
}  // namespace skmlp
