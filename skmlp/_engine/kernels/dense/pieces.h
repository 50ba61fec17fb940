// How the parameters are cut into tasks. The cut does not depend on the rows or the threads.
#pragma once

#include "../optimizer.h"
#include "shape.h"

namespace skmlp::dense {

// A piece's gradient is about this long, so that it is still in the first-level cache when the
// update rule reads it.
constexpr Index PIECE_SIZE = 2048;

struct Piece {
    enum Kind { EMBEDDING, COEF, SCALED_COEF, INTERCEPT, GAINS, LINEAR_PATH } kind;
    Index level;  // of the units; for COEF, of the inputs
    Range units;  // for EMBEDDING, the embedded columns
    Index span;   // the number of its first

    // An embedding has one in each of its blocks, and SCALED_COEF the inputs' scales as a second.
    Index n_spans() const { return kind == EMBEDDING ? 3 : kind == SCALED_COEF ? 2 : 1; }
};

class Pieces {
  public:
    Pieces(const Shape& shape, Index tile_units, bool scales_by_weights) : shape_(shape) {
        if (shape.embedder) add_embedding();
        for (Index level = 0; level < shape.n_layers(); ++level) {
            const Layer& layer = shape.layers[level];
            const bool scaled = level == 0 && scales_by_weights;
            if (shape.gains(level) != NONE && !scaled)
                cut(Piece::GAINS, level, shape.gains(level), 1, 256);
            // A narrow layer's rows go in whole vectors, and cost more than their length suggests.
            const Index multiple = layer.fan_out < 16 ? 48 : tile_units;
            const Index rows = round_up(std::max<Index>(PIECE_SIZE / layer.fan_out, 12), multiple);
            if (level == 0) first_layer_rows = rows;
            cut(scaled ? Piece::SCALED_COEF : Piece::COEF, level, layer.coef, layer.fan_out, rows);
            cut(Piece::INTERCEPT, level + 1, layer.intercept, 1, 256);
        }
        if (shape.linear_path != NONE)
            cut(Piece::LINEAR_PATH, 0, shape.linear_path, shape.n_outputs(),
                round_up(ceil_divide(PIECE_SIZE, shape.n_outputs()), 16));
    }

    std::vector<Piece> pieces;
    std::vector<Span> spans;
    Index largest = 0;       // the most parameters in one piece
    Index first_layer_rows;  // in each of its pieces

  private:
    // Returns the span's size.
    Index add_span(Index block, Range units, Index unit_size) {
        const Index start = shape_.blocks[block].start + units.begin * unit_size;
        spans.push_back({block, start, units.size() * unit_size});
        return spans.back().size;
    }

    void cut(Piece::Kind kind, Index level, Index block, Index unit_size, Index length) {
        const Range all = {0, shape_.blocks[block].dimensions[0]};
        for (Index part = 0; part * length < all.end; ++part) {
            pieces.push_back({kind, level, all.part(part, length), Index(spans.size())});
            const Range units = pieces.back().units;
            Index size = add_span(block, units, unit_size);
            if (kind == Piece::SCALED_COEF) size += add_span(shape_.input_scale, units, 1);
            largest = std::max(largest, size);
        }
    }

    void add_embedding() {
        const Embedder& e = *shape_.embedder;
        constexpr Index COLUMNS = 8;
        for (Index part = 0; part * COLUMNS < shape_.n_embedded(); ++part) {
            const Range columns = Range{0, shape_.n_embedded()}.part(part, COLUMNS);
            pieces.push_back({Piece::EMBEDDING, 0, columns, Index(spans.size())});
            Index size = add_span(Shape::FREQUENCY, columns, e.n_waves);
            size += add_span(Shape::PHASE, columns, e.n_waves);
            size += add_span(Shape::MIXING, columns, (e.n_waves + e.n_ramps) * e.n_outputs);
            largest = std::max(largest, size);
        }
    }

    const Shape& shape_;
};

}  // namespace skmlp::dense
