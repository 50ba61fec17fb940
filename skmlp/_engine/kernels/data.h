// The rows that an engine reads. Their owner keeps the memory alive.
#pragma once

#include "support.h"

namespace skmlp {

// The index arrays of a CSR matrix, which have 32 or 64 bits.
struct Indices {
    const void* data = nullptr;
    bool wide = false;

    Index operator[](Index i) const {
        return wide ? static_cast<const std::int64_t*>(data)[i]
                    : static_cast<const std::int32_t*>(data)[i];
    }
};

template <class T>
struct Data {
    Index n_rows = 0, n_inputs = 0, n_targets = 0;
    const T* values = nullptr;  // dense rows, or the stored entries of sparse ones
    bool sparse = false;
    Indices columns, row_starts;
    const T* targets = nullptr;
    const T* weights = nullptr;  // null for ones
    const Data* tokens = nullptr;  // of `Inputs`
    bool sorted = false;  // whether each row's columns are known to be in order

    Range entries(Index row) const { return {row_starts[row], row_starts[row + 1]}; }

    // Entries may be unsorted or repeated, but must lie inside the matrix.
    void check_structure(Index n_stored) const {
        bool ordered = row_starts[0] >= 0 && row_starts[n_rows] <= n_stored;
        for (Index row = 0; row < n_rows; ++row) ordered &= row_starts[row] <= row_starts[row + 1];
        require(ordered, "The sparse matrix X is damaged: its indptr does not fit its entries.");
        bool inside = true;
        for (Index i = row_starts[0], end = row_starts[n_rows]; i < end; ++i)
            inside &= std::uint64_t(columns[i]) < std::uint64_t(n_inputs);
        require(inside, "The sparse matrix X is damaged: a column index is out of range.");
    }

    void note_order() {
        sorted = true;
        for (Index row = 0; row < n_rows; ++row)
            for (Index i = row_starts[row] + 1, end = row_starts[row + 1]; i < end; ++i)
                sorted &= columns[i - 1] <= columns[i];
    }

    double entries_per_row() const { return n_rows ? double(row_starts[n_rows]) / n_rows : 0; }

    void check_rows(const Index* rows, Index count) const {
        bool inside = true;
        for (Index i = 0; i < count; ++i) inside &= std::uint64_t(rows[i]) < std::uint64_t(n_rows);
        require(inside, "A row index is out of range.");
    }

    double total_weight(const Index* rows, Index count) const {
        if (!weights) return double(count);
        double total = 0;
        for (Index i = 0; i < count; ++i) total += weights[rows[i]];
        return total;
    }

    // Shuffled rows are scattered over memory, where the processor cannot foresee them.
    void prefetch(const Index* rows, Index count) const {
        const Index n_bytes = sparse ? 0 : std::min<Index>(n_inputs * sizeof(T), 512);
        for (Index i = 0; i < count; ++i) {
            if (n_bytes > 0) {
                const char* row = reinterpret_cast<const char*>(values + rows[i] * n_inputs);
                for (Index byte = 0; byte < n_bytes; byte += 64) skmlp::prefetch(row + byte);
                skmlp::prefetch(row + n_bytes - 1);
            }
            if (targets) skmlp::prefetch(targets + rows[i] * n_targets);
        }
    }
};

}  // namespace skmlp
