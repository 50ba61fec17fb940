// The stored entries of a block of sparse rows, after dropout: grouped by ranges of columns, or
// sorted by column for an update that visits only the columns that occur.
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
        spare_.reserve(most + 1);
        row_starts_.resize(n_rows + 1);
        group_size_ = std::uint32_t(group_size);
        group_starts_.resize(ceil_divide(data.n_inputs, group_size) + 2);
    }

    NoisyEntries<T> read(const Rows<T>& rows) {
        T* values = values_.data();
        std::uint32_t* columns = columns_.data();
        const LevelNoise<T>& noise = rows.noises[0];
        for (Index row = 0, at = 0; row < rows.count; ++row) {
            const Range entries = rows.data.entries(rows.indices[row]);
            for (Index entry = entries.begin; entry < entries.end; ++entry, ++at) {
                values[at] = rows.data.values[entry];
                columns[at] = std::uint32_t(rows.data.columns[entry]);
            }
            row_starts_[row + 1] = at;
            if (noise.kind)
                noise.kind->on_entries(values + row_starts_[row], columns + row_starts_[row],
                                       entries.size(), rows.positions[row], noise.noise);
        }
        n_entries_ = row_starts_[rows.count];
        rows.by_column ? sort(rows) : group(rows);
        return {values, row_starts_.data()};
    }

    // The first layer's gradient for the columns of one group.
    void gradient(const Pass<T>& pass, Range columns, T* result) const {
        const Index fan_out = pass.shape.width(1), group = columns.begin / group_size_;
        std::fill_n(result, columns.size() * fan_out, T(0));
        for (Index at = group_starts_[group]; at < group_starts_[group + 1]; ++at) {
            const Entry& entry = grouped_.data()[at];
            add(pass, entry, result + (entry.column - columns.begin) * fan_out);
        }
    }

    Index n_parts() const { return ceil_divide(n_entries_, PART); }

    // Calls use(column, its gradient) for the columns whose first entry is in one part of the
    // sorted entries, and fetch(column) some time before.
    template <class Fetch, class Use>
    void for_columns(const Pass<T>& pass, Index part, T* gradient, const Fetch& fetch,
                     const Use& use) const {
        constexpr Index AHEAD = 12;
        const Entry* entries = grouped_.data();
        auto [at, end] = Range{0, n_entries_}.part(part, PART);
        while (at > 0 && at < end && entries[at].column == entries[at - 1].column) ++at;
        for (Index fetched = at; at < end;) {
            for (; fetched < std::min(at + AHEAD, end); ++fetched) fetch(entries[fetched].column);
            const std::uint32_t column = entries[at].column;
            std::fill_n(gradient, pass.shape.width(1), T(0));
            for (; at < n_entries_ && entries[at].column == column; ++at)
                add(pass, entries[at], gradient);
            fetched = std::max(fetched, at);
            use(column, gradient);
        }
    }

  private:
    static constexpr Index PART = 1024;

    void add(const Pass<T>& pass, const Entry& entry, T* sums) const {
        const std::uint32_t panel = std::uint32_t(pass.kernels.panel);
        const Index fan_out = pass.shape.width(1);
        const T* deltas = pass.tape.row_major(entry.row / panel) + entry.row % panel * fan_out;
        pass.kernels.add_scaled(sums, deltas, entry.value, fan_out);
    }

    template <class Use>
    void for_entries(const Rows<T>& rows, const Use& use) const {
        for (Index row = 0; row < rows.count; ++row)
            for (Index at = row_starts_[row]; at < row_starts_[row + 1]; ++at)
                use(Entry{columns_.data()[at], std::uint32_t(row), values_.data()[at]});
    }

    // A counting sort, which keeps each group in the order of the rows. Filling a group moves its
    // cursor to where the next one starts.
    void group(const Rows<T>& rows) {
        std::fill(group_starts_.begin(), group_starts_.end(), 0);
        for (Index at = 0; at < n_entries_; ++at)
            ++group_starts_[columns_.data()[at] / group_size_ + 2];
        std::partial_sum(group_starts_.begin(), group_starts_.end(), group_starts_.begin());
        for_entries(rows, [&](const Entry& entry) {
            grouped_.data()[group_starts_[entry.column / group_size_ + 1]++] = entry;
        });
    }

    // The same for each digit of the columns, so that the time does not grow with their number.
    void sort(const Rows<T>& rows) {
        constexpr int BITS = 11, DIGITS = 1 << BITS;
        Index n_filled = 0;
        for_entries(rows, [&](const Entry& entry) { grouped_.data()[n_filled++] = entry; });
        for (int shift = 0; (rows.data.n_inputs - 1) >> shift > 0; shift += BITS) {
            const Entry* entries = grouped_.data();
            auto digit = [&](Index at) { return entries[at].column >> shift & (DIGITS - 1); };
            Index starts[DIGITS + 1] = {};
            for (Index at = 0; at < n_entries_; ++at) ++starts[digit(at) + 1];
            std::partial_sum(starts, starts + DIGITS, starts);
            for (Index at = 0; at < n_entries_; ++at) spare_.data()[starts[digit(at)]++] = entries[at];
            std::swap(grouped_, spare_);
        }
    }

    Buffer<T> values_;
    Buffer<std::uint32_t> columns_;
    Buffer<Entry> grouped_, spare_;
    Index n_entries_ = 0;
    std::vector<Index> row_starts_, group_starts_;
    std::uint32_t group_size_ = 1;
};

}  // namespace skmlp::dense
