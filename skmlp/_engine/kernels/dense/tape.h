// The memory that rows pass through: one record for each panel of rows, holding every level.
#pragma once

#include "shape.h"

namespace skmlp::dense {

template <class T>
class Tape {
  public:
    // A tape for training also keeps derivatives. Sparse rows have no first level on the tape.
    Tape(const Shape& shape, const Kernels<T>& kernels, bool training, bool sparse, Index n_targets)
        : training(training), sparse(sparse), n_targets(n_targets), panel_(kernels.panel) {
        Index n_units = 0;
        auto add = [&](bool needed, Index width) {
            const Index offset = n_units * panel_;
            n_units += needed ? round_up(width, kernels.lanes) : 0;
            return needed ? offset : NONE;
        };
        columns_ = add(shape.keeps_columns() && !sparse, shape.n_inputs);
        levels_.reserve(shape.n_layers() + 1);
        for (Index level = 0; level <= shape.n_layers(); ++level) {
            const bool flows_back =
                training && level < shape.n_layers() && (level > 0 || shape.learns_inputs());
            const Index width = shape.width(level);
            levels_.push_back({add(level > 0 || !sparse, width), add(flows_back, width),
                               add(flows_back && shape.gains(level) != NONE, width)});
        }
        targets_ = add(true, n_targets);
        weights_ = add(true, 1);
        row_major_ = add(sparse, shape.width(1));
        token_sums_ = add(!shape.tables.empty(), shape.n_token_sums);
        // A gradient reads a few units of every panel. This keeps them apart in the cache.
        stride = (round_up(n_units, 16) + 7) * panel_;
    }

    void reserve(Index n_panels) {
        memory_.reserve(times(n_panels, stride));
        first_ = memory_.data();
    }
    // In place of that: aligned memory that has another owner.
    void borrow(T* memory) { first_ = memory; }

    T* values(Index panel, Index level) const { return at(panel, levels_[level].value); }

    Units<T> units(Index panel, Index level, Range range) const {
        const Level& offsets = levels_[level];
        return {range.size(), at(panel, offsets.value, range.begin),
                at(panel, offsets.factor, range.begin), at(panel, offsets.gap, range.begin)};
    }

    // After the backward pass, the derivative of the loss by what a level's units were given.
    T* deltas(Index panel, Index level) const {
        const Level& offsets = levels_[level];
        return at(panel, level + 1 == Index(levels_.size()) ? offsets.value : offsets.factor);
    }

    // The rows as they came, where the first level is not just that.
    T* columns(Index panel) const { return at(panel, columns_); }
    T* targets(Index panel) const { return at(panel, targets_); }
    T* weights(Index panel) const { return at(panel, weights_); }
    // For sparse rows, the first layer's sums and later its deltas, row by row.
    T* row_major(Index panel) const { return at(panel, row_major_); }
    T* token_sums(Index panel, const Table& table) const {
        return at(panel, token_sums_, table.place);
    }

    const bool training, sparse;
    const Index n_targets;
    Index stride;

  private:
    struct Level {
        Index value, factor, gap;
    };

    T* at(Index panel, Index offset, Index unit = 0) const {
        return offset == NONE ? nullptr : first_ + panel * stride + offset + unit * panel_;
    }

    const Index panel_;
    std::vector<Level> levels_;
    Index columns_, targets_, weights_, row_major_, token_sums_;
    Buffer<T> memory_;
    T* first_ = nullptr;
};

}  // namespace skmlp::dense
