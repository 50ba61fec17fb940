// `Table` of tables.py, for all the tables of a network.
//
// Their gradient is summed in the gradient buffer, which is zero between updates, so an update
// visits only its own tokens' rows. Threads split a table by tokens, and each token's sum is taken
// in the order of the rows, so their number cannot change a result.
#pragma once

#include <numeric>

#include "../optimizer.h"
#include "passes.h"

namespace skmlp::dense {

template <class T>
class Tables {
  public:
    Tables(const Model<T>& model, const Method& method, State<T> state)
        : kernels_(model.kernels), shape_(model.shape), method_(method), state_(state) {
        for (const Table& table : shape_.tables) {
            const TableSettings& settings = method.blocks[table.block].table;
            require(0 <= settings.dropout && settings.dropout < 1 && settings.damping > 0,
                    "The dropout or the damping of a table is out of range.");
        }
    }

    // Whether the buffer is known to be zero. Clearing it passes over whole tables.
    bool clean = false;

    void clear() const {
        for (const Table& table : shape_.tables)
            if (!clean) std::fill_n(at(state_.gradient, table), shape_.blocks[table.block].size, 0);
    }

    // After the layers' backward pass.
    void add_gradient(Team& team, const Pass<T>& pass) const {
        if (shape_.tables.empty()) return;
        team.run(pass.panels().size(),
                 [&](Index panel, Index) { tokens::backward<T>(pass, panel); });
        for_tokens(team, pass, [&](const Table& table, const Lookups<T>& lookups) {
            kernels_.token_gradient(lookups, at(state_.gradient, table), table.width);
        });
    }

    // Finishes the summed gradient of the tokens of a pass's rows, and takes their step.
    void step(Team& team, const Pass<T>& pass, double rate, double total_weight) const {
        require_slot();
        for_tokens(team, pass, [&](const Table& table, const Lookups<T>& lookups) {
            step(table, lookups, {finishing(table, total_weight), total_weight, rate, 0});
        });
    }

    // The same in two calls, for a caller who may change the gradient between them.
    void finish(Team& team, double total_weight) {
        total_weight_ = total_weight, clean = false;
        for_parts(team, [&](const Table& table, Range tokens) {
            for (Index token = tokens.begin; token < tokens.end; ++token) {
                const Index place = (token - table.tokens.begin) * table.width;
                T* row = at(state_.gradient, table) + place;
                if (method_.blocks[table.block].frozen)
                    std::fill_n(row, table.width, T(0));
                else if (std::any_of(row, row + table.width, [](T value) { return value != 0; }))
                    kernels_.finish(row, at(state_.weights, table) + place, table.width,
                                    finishing(table, total_weight));
            }
        });
    }

    void apply(Team& team, double rate) const {
        require_slot();
        for_parts(team, [&](const Table& table, Range tokens) {
            Lookups<T> lookups;
            for (Index first = tokens.begin; first < tokens.end; first += MAX_LOOKUPS) {
                lookups.count = std::min(MAX_LOOKUPS, tokens.end - first);
                std::iota(lookups.tokens, lookups.tokens + lookups.count,
                          first - table.tokens.begin);
                step(table, lookups, {{1, 0, 0}, total_weight_, rate, 0});
            }
        });
    }

  private:
    T* at(T* buffer, const Table& table) const { return buffer + shape_.blocks[table.block].start; }

    void require_slot() const {
        require(shape_.tables.empty() || state_.n_slots > 0,
                "Tokens need an update rule that has at least one slot.");
    }

    Finish finishing(const Table& table, double total_weight) const {
        return {1 / total_weight, method_.blocks[table.block].alpha / total_weight, 0};
    }

    void step(const Table& table, const Lookups<T>& lookups, TableStep step) const {
        const BlockSettings& settings = method_.blocks[table.block];
        T* gradient = at(state_.gradient, table);
        step.rate *= settings.rate, step.damping = settings.table.damping;
        if (!settings.frozen)
            return kernels_.step_tokens(lookups, at(state_.weights, table), at(state_.slots, table),
                                        gradient, table.width, step);
        for (Index i = 0; i < lookups.count; ++i)
            std::fill_n(gradient + lookups.tokens[i] * table.width, table.width, T(0));
    }

    template <class Work>
    void for_parts(Team& team, const Work& work) const {
        if (shape_.tables.empty()) return;
        const Index n_parts = ceil_divide(2 * team.size() - 1, shape_.tables.size());
        team.run(shape_.tables.size() * n_parts, [&](Index task, Index) {
            const Table& table = shape_.tables[task / n_parts];
            work(table, table.tokens.part(task % n_parts, ceil_divide(table.tokens.size(), n_parts)));
        });
    }

    template <class Use>
    void for_tokens(Team& team, const Pass<T>& pass, const Use& use) const {
        for_parts(team, [&](const Table& table, Range some) {
            tokens::for_lookups<T>(pass, table, some, {0, pass.rows.count},
                                   [&](const Lookups<T>& lookups) { use(table, lookups); });
        });
    }

    const Kernels<T>& kernels_;
    const Shape& shape_;
    const Method& method_;
    const State<T> state_;
    double total_weight_ = 1;  // of the last gradient that was finished
};

}  // namespace skmlp::dense
