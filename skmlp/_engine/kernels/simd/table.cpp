// Built once for each instruction set (SKMLP_SET) and dtype. It exports one function.
#include "../graph/vector_passes.h"
#include "../stages/vector_tokens.h"
#include "activations.h"
#include "inputs.h"
#include "losses.h"
#include "noise.h"
#include "peak.h"
#include "products.h"
#include "rules.h"
#include "squares.h"

namespace skmlp {
namespace {

constexpr Kernels<Real> fill_table() {
    Kernels<Real> table = {};
    table.lanes = LANES;
    table.panel = PANEL;
    table.tile_units = TILE_UNITS;
    table.activations = list_of(ACTIVATIONS);
    table.dropouts = list_of(DROPOUTS);
    table.losses = list_of(LOSSES);
    table.rules = list_of(RULES);
    table.gather = gather;
    table.scatter = scatter;
    table.to_strips = to_strips;
    table.forward = forward;
    table.backward = backward;
    table.wide_gradient = wide_gradient;
    table.narrow_gradient = narrow_gradient;
    table.sum_rows = sum_rows;
    table.sum_arrays = sum_arrays;
    table.add_scaled = add_scaled;
    table.gram = gram;
    table.times_square = times_square;
    table.scale = scale;
    table.split_gradient = split_gradient;
    table.embed = embed;
    table.embedding_gradient = embedding_gradient;
    table.finish = finish;
    table.measure = measure;
    table.clipped_squares = clipped_squares;
    table.limit_norms = limit_norms;
    table.sum_tokens = sum_tokens;
    table.token_gradient = token_gradient;
    table.step_tokens = step_tokens;
    table.graph_forward = graph_forward;
    table.graph_backward = graph_backward;
    table.collect_lanes = collect_lanes;
    table.multiply_adds = multiply_adds;
    return table;
}

// A constant, so that none of this file's code runs when the module is loaded.
constexpr Kernels<Real> TABLE = fill_table();

}  // namespace

const Kernels<Real>& SKMLP_SET::kernels(Real) { return TABLE; }

}  // namespace skmlp
