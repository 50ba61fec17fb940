// The two products of a Newton-Schulz step, on row-major matrices that share a stride.
//
// Columns are padded with zeros to whole strips of PANEL, and rows to a multiple of PANEL. A call
// works out one strip of columns, so that threads can share a product.
#pragma once

#include "products.h"

namespace skmlp {
namespace {

// These rows divide a panel, so no tile is ever partial.
constexpr int SQUARE_ROWS = TILE_UNITS >= 8 ? 8 : 4;

template <int VECTORS>
SKMLP_INLINE void gram_tile(Real* out, const Padded<Real>& x, Index row, Index column,
                            const Quadratic<Real>& terms) {
    Tile<SQUARE_ROWS, VECTORS> tile;
    tile.clear();
    const Index stride = x.stride, at = row * stride + column;
    const Real* values = x.values;
    _Pragma("GCC unroll 2")
    for (Index k = 0; k < x.n_rows; ++k, values += stride)
        tile.add(values + row, 1, values + column);
    const Real linear = terms.linear, square = terms.square, *source = x.values + at;
    tile.each([&](Vec& sum, int u, int i) SKMLP_LAMBDA {
        if (linear != 0) sum = fma(splat(square), sum, linear * load(source + u * stride + i));
        store(out + at + u * stride + i, sum);
    });
}

// out = xᵀx or, given terms and a symmetric x, their polynomial of x. Only the part of the strip
// down to the diagonal is summed, and then mirrored into the rows of the same numbers.
void gram(Real* out, const Padded<Real>& x, Index strip, const Quadratic<Real>& terms) {
    constexpr int HALF = PANEL / 2;
    constexpr bool HALVES = HALF % SQUARE_ROWS == 0;
    const Index first = strip * PANEL, end = first + PANEL, stride = x.stride;
    Index row = 0;
    for (; row < (HALVES ? first + HALF : end); row += SQUARE_ROWS)
        gram_tile<TILE_VECTORS>(out, x, row, first, terms);
    for (; row < end; row += SQUARE_ROWS)
        gram_tile<TILE_VECTORS / 2>(out, x, row, first + HALF, terms);

    for (Index column = first; column < end; column += LANES)
        for (row = 0; row < column; row += LANES)
            copy_square(out + column * stride + row, stride, out + row * stride + column, stride);
    for (Index i = first; i < end; ++i) out[i * stride + i] += terms.constant;
}

// out = x · square
void times_square(Real* out, const Padded<Real>& given, const Real* square, Index strip) {
    const Padded<Real> x = given;
    for (Index row = 0; row < x.n_rows; row += SQUARE_ROWS) {
        Tile<SQUARE_ROWS> tile;
        tile.clear();
        _Pragma("GCC unroll 2")
        for (Index k = 0; k < x.n_columns; ++k)
            tile.add(x.values + row * x.stride + k, x.stride,
                     square + k * x.stride + strip * PANEL);
        tile.each([&](Vec& sum, int u, int i)
                      SKMLP_LAMBDA { store(out + (row + u) * x.stride + strip * PANEL + i, sum); });
    }
}

}  // namespace
}  // namespace skmlp
