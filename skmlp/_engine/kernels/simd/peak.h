// Multiply-adds that touch only registers: the most arithmetic that the processor can do.
#pragma once

#include "products.h"

namespace skmlp {
namespace {

// Returns how many were done.
double multiply_adds(Index rounds) {
    volatile Real unknown = Real(0.5);
    const Vec half = splat(unknown);
    Tile<TILE_UNITS> tile;
    tile.each([&](Vec& sum, int, int) SKMLP_LAMBDA { sum = splat(unknown); });
    for (Index round = 0; round < rounds; ++round)
        tile.each([&](Vec& sum, int, int) SKMLP_LAMBDA { sum = fma(sum, half, half); });
    tile.each([&](Vec& sum, int, int) SKMLP_LAMBDA { unknown = Real(sum_lanes(sum)); });
    return double(rounds) * TILE_UNITS * PANEL;
}

}  // namespace
}  // namespace skmlp
