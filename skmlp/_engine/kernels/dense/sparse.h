// The stored entries of a block of sparse rows, after dropout, grouped by ranges of columns.
#pragma once

#include <numeric>

#include "passes.h"

namespace skmlp::dense {

template <class T>
class SparseBlock {
  public:
    struct Entry {
        std::uint32_t column, row;
        T value;
    };

    // Makes room for any `n_rows` consecutive ones of these rows.
    void reserve(const Data<T>& data, const Index* rows, Index count, Index n_rows,
                 Index group_size) {
        Index most = 0;
        for (Index i = 0, window = 0; i < count; ++i) {
            window += data.entries(rows[i]).size();
            if (i >= n_rows) window -= data.entries(rows[i - n_rows]).size();
            most = std::max(most, window);
        }
        values_.reserve(most + 1);
        columns_.reserve(most + 1);
        grouped_.reserve(most + 1);
        row_starts_.resize(n_rows + 1);
        group_size_ = std::uint32_t(group_size);
        group_starts_.resize(ceil_divide(data.n_inputs, group_size) + 2);
    }

    NoisyEntries<T> read(const Rows<T>& rows) {
        T* values = values_.data();
        std::uint32_t* columns = columns_.data();
        const LevelNoise<T>& noise = rows.noises[0];
        std::fill(group_starts_.begin(), group_starts_.end(), 0);
        for (Index row = 0, at = 0; row < rows.count; ++row) {
            const Range entries = rows.data.entries(rows.indices[row]);
            for (Index entry = entries.begin; entry < entries.end; ++entry, ++at) {
                values[at] = rows.data.values[entry];
                columns[at] = std::uint32_t(rows.data.columns[entry]);
                ++group_starts_[columns[at] / group_size_ + 2];
            }
            row_starts_[row + 1] = at;
            if (noise.kind)
                noise.kind->on_entries(values + row_starts_[row], columns + row_starts_[row],
                                       entries.size(), rows.positions[row], noise.noise);
        }

        // A counting sort, which keeps each group in the order of the rows. Filling a group moves
        // its cursor to where the next one starts.
        std::partial_sum(group_starts_.begin(), group_starts_.end(), group_starts_.begin());
        for (Index row = 0; row < rows.count; ++row)
            for (Index at = row_starts_[row]; at < row_starts_[row + 1]; ++at) {
                Index& cursor = group_starts_[columns[at] / group_size_ + 1];
                grouped_.data()[cursor++] = {columns[at], std::uint32_t(row), values[at]};
            }
        return {values, row_starts_.data()};
    }

    // The first layer's gradient for the columns of one group.
    void gradient(const Pass<T>& pass, Range columns, T* result) const {
        const Index fan_out = pass.shape.width(1), panel = pass.kernels.panel;
        const Index group = columns.begin / group_size_;
        std::fill_n(result, columns.size() * fan_out, T(0));
        for (Index at = group_starts_[group]; at < group_starts_[group + 1]; ++at) {
            const auto [column, row, value] = grouped_.data()[at];
            const T* deltas = pass.tape.row_major(row / panel) + row % panel * fan_out;
            pass.kernels.add_scaled(result + (column - columns.begin) * fan_out, deltas, value,
                                    fan_out);
        }
    }

  private:
    Buffer<T> values_;
    Buffer<std::uint32_t> columns_;
    Buffer<Entry> grouped_;
    std::vector<Index> row_starts_, group_starts_;
    std::uint32_t group_size_ = 1;
};

}  // namespace skmlp::dense
