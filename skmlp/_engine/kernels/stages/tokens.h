// The stages of _network/stages/tokens.py, for a `Pass`. On the tape each table has its bags' sums,
// row by row, which the backward pass replaces by their deltas.
#pragma once

#include <utility>

#include "../data.h"
#include "../dense/shape.h"
#include "../method.h"

namespace skmlp::dense::tokens {

// The first of a sorted row's entries that is not below a token.
inline Index first_from(const Indices& columns, Range entries, Index token) {
    for (Index count = entries.size(); count > 0;) {
        const Index half = count / 2;
        const bool below = columns[entries.begin + half] < token;
        entries.begin += below ? half + 1 : 0;
        count = below ? count - half - 1 : half;
    }
    return entries.begin;
}

// Calls use(lookups) on those of a table's tokens that lie in a range, occur in some rows of the
// pass, and survive dropout. They come in the order of the rows.
template <class T, class Pass, class Use>
void for_lookups(const Pass& pass, const Table& table, Range wanted, Range rows, const Use& use) {
    const Data<T>& tokens = *pass.data.tokens;
    const auto* method = pass.rows.method;
    const TableSettings noise = method ? method->blocks[table.block].table : TableSettings{};
    const auto threshold = std::uint32_t(noise.dropout * (1 << 24));
    const T gain = T(threshold ? noise.gain : 1);
    const Index size = pass.kernels.panel;
    Lookups<T> lookups;
    Index count = 0;
    auto flush = [&] { lookups.count = std::exchange(count, 0), use(lookups); };
    for (Index row = rows.begin; row < rows.end; ++row) {
        Range entries = tokens.entries(pass.rows.indices[row]);
        if (tokens.sorted) {
            entries.begin = first_from(tokens.columns, entries, wanted.begin);
            entries.end = first_from(tokens.columns, entries, wanted.end);
        }
        T* sums = pass.tape.token_sums(row / size, table) + row % size * table.width;
        const std::uint32_t key = threshold ? mix(pass.rows.token_key + pass.rows.positions[row]) : 0;
        for (Index entry = entries.begin; entry < entries.end; ++entry) {
            const Index token = tokens.columns[entry];
            lookups.tokens[count] = token - table.tokens.begin;
            lookups.values[count] = tokens.values[entry] * gain;
            lookups.sums[count] = sums;
            // Dropout makes a branch here unforeseeable.
            count += (wanted.begin <= token) & (token < wanted.end) &
                     (mix(key + std::uint32_t(token) * 0x61C88647u) >> 8 >= threshold);
            if (count == MAX_LOOKUPS) flush();
        }
    }
    flush();
}

// The sums of every table. The pooled ones go on to the first level.
template <class T, class Pass>
void look_up(const Pass& pass, Index panel) {
    const Range rows = pass.rows_of(panel);
    // Shuffled rows are scattered over memory. Their entries cannot be asked for any earlier.
    const Data<T>& tokens = *pass.data.tokens;
    for (Index row = rows.begin; row < rows.end; ++row) {
        const Index first = tokens.row_starts[pass.rows.indices[row]];
        prefetch(tokens.values + first);
        prefetch(static_cast<const char*>(tokens.columns.data) + first * (tokens.columns.wide ? 8 : 4));
    }
    for (const Table& table : pass.shape.tables) {
        T* sums = pass.tape.token_sums(panel, table);
        std::fill_n(sums, rows.size() * table.width, T(0));
        for_lookups<T>(pass, table, table.tokens, rows, [&](const Lookups<T>& lookups) {
            pass.kernels.sum_tokens(lookups, pass.model.array(table.block), table.width);
        });
        if (table.use == Table::POOLED)
            pass.read_matrix(pass.tape.values(panel, 0) + table.unit * pass.kernels.panel, sums,
                             table.width, rows.size());
    }
}

// For each row and unit of the multiplied tables, calls body(row, the unit's spread, its sum in
// the first table, the stride to the next table's, the number of tables).
template <class Pass, class Body>
void for_products(const Pass& pass, Index panel, const Body& body) {
    const Range tables = pass.shape.multiplied;
    if (tables.size() == 0) return;
    // These tables are equally wide and lie together.
    const Table& first = pass.shape.tables[tables.begin];
    auto* sums = pass.tape.token_sums(panel, first);
    const Index stride = pass.tape.token_sums(panel, pass.shape.tables[tables.begin + 1]) - sums;
    for (Index row = 0; row < pass.rows_of(panel).size(); ++row)
        for (Index unit = 0; unit < first.width; ++unit)
            body(row, &pass.shape.spread[unit * pass.shape.n_outputs()], sums++, stride,
                 tables.size());
}

template <class T, class Pass>
void add_to_outputs(const Pass& pass, Index panel) {
    const Index size = pass.kernels.panel, n_outputs = pass.shape.n_outputs();
    T* outputs = pass.tape.values(panel, pass.shape.n_layers());
    for (const Table& table : pass.shape.tables) {
        if (table.use != Table::PATH) continue;
        const T* sums = pass.tape.token_sums(panel, table);
        for (Index row = 0; row < pass.rows_of(panel).size(); ++row)
            for (Index output = 0; output < n_outputs; ++output)
                outputs[output * size + row] += *sums++;
    }
    for_products(pass, panel, [&](Index row, const double* spread, T* sums, Index stride, Index n) {
        T before = sums[0], product = 0;
        for (Index i = 1; i < n; ++i) product += before * sums[i * stride], before += sums[i * stride];
        for (Index output = 0; output < n_outputs; ++output)
            outputs[output * size + row] += product * T(spread[output]);
    });
}

// After the layers' backward pass, turns every table's sums into their deltas.
template <class T, class Pass>
void backward(const Pass& pass, Index panel) {
    const Index size = pass.kernels.panel, n_outputs = pass.shape.n_outputs();
    const T* outputs = pass.tape.deltas(panel, pass.shape.n_layers());
    for (const Table& table : pass.shape.tables) {
        if (table.use == Table::PRODUCTS) continue;
        const T* deltas =
            table.use == Table::PATH ? outputs : pass.tape.deltas(panel, 0) + table.unit * size;
        pass.kernels.scatter(pass.tape.token_sums(panel, table), table.width, deltas, table.width,
                             pass.rows_of(panel).size());
    }
    for_products(pass, panel, [&](Index row, const double* spread, T* sums, Index stride, Index n) {
        T total = 0, delta = 0;
        for (Index i = 0; i < n; ++i) total += sums[i * stride];
        for (Index output = 0; output < n_outputs; ++output)
            delta += outputs[output * size + row] * T(spread[output]);
        for (Index i = 0; i < n; ++i) sums[i * stride] = (total - sums[i * stride]) * delta;
    });
}

}  // namespace skmlp::dense::tokens
