// `DenseNetwork` of _network/dense.py: sizes, constants and the order of the parameter blocks.
#pragma once

#include <optional>
#include <type_traits>
#include <vector>

#include "../support.h"

namespace skmlp::dense {

constexpr Index NONE = -1;

struct Embedder {
    std::vector<Index> columns;
    Index n_waves, n_ramps, n_outputs;
    std::vector<double> ramp_starts, ramp_slopes;  // (columns, ramps)
};

struct Block {
    std::string name;
    std::vector<Index> dimensions;
    Index start, size;
};

struct Layer {
    Index fan_in, fan_out;
    Index activation;              // NONE for the output layer
    Index coef, intercept, slope;  // numbers of blocks, or NONE
};

// A block with a row for each token of a field.
struct Table {
    enum Use { POOLED, PATH, PRODUCTS } use;
    Index block;
    Range tokens;
    Index width;
    Index place;  // the sum of the widths of the tables before it
    Index unit;   // where a pooled table's sums begin in the first level
};

struct Offset {
    Index column;
    std::vector<double> scales, shifts;
};

// The least and the greatest value of each weight of a block.
struct Limits {
    Index block;
    std::vector<float> low, high;
};

class Shape {
  public:
    explicit Shape(Index inputs) : n_inputs(checked(inputs, 0)), width_(n_inputs) {}

    // The passes fuse neighbouring stages, so these must be added in the order of `layered`.
    void expect(bool in_order) const {
        require(in_order, "The kernels cannot run the network's stages in this order.");
    }
    bool ends_in_sums() const { return !layers.empty() && layers.back().activation == NONE; }

    void add_embedder(Embedder given) {
        expect(blocks.empty());
        embedder = std::move(given);
        width_ += add_embedding();
    }

    void add_scales() {
        expect(layers.empty() && input_scale == NONE);
        input_scale = add_block("input_scale", {width_});
    }

    void add_linear(Index number, Index n_units) {
        expect(number == n_layers() && !ends_in_sums());
        const std::string suffix = std::to_string(number);
        const Index coef = add_block("coef_" + suffix, {width_, checked(n_units, 1)});
        const Index intercept = add_block("intercept_" + suffix, {n_units});
        layers.push_back({width_, n_units, NONE, coef, intercept, NONE});
        width_ = n_units;
    }

    void add_nonlinearity(Index number, Index activation, bool slopes) {
        expect(ends_in_sums() && number + 1 == n_layers() && !ended_);
        layers.back().activation = activation;
        if (slopes) layers.back().slope = add_block("slope_" + std::to_string(number), {width_});
    }

    void add_linear_path(Index n_columns) {
        expect(ends_in_sums() && linear_path == NONE);
        require(n_columns == n_inputs, "The linear path does not fit the network's inputs.");
        linear_path = add_block("linear_path", {n_inputs, width_});
        ended_ = true;
    }

    void add_pooled(const std::vector<Range>& fields, const std::vector<Index>& widths) {
        expect(layers.empty() && input_scale == NONE && tables.empty());
        require(widths.size() == fields.size(), "Each pooled field needs one width.");
        for (std::size_t i = 0; i < fields.size(); ++i) {
            add_table(Table::POOLED, "pooled_" + std::to_string(i), fields[i], widths[i]);
            width_ = checked(width_ + widths[i], 0);
        }
    }

    void add_token_path(const std::vector<Range>& fields) {
        expect(ends_in_sums() && (tables.empty() || tables.back().use == Table::POOLED));
        for (std::size_t i = 0; i < fields.size(); ++i)
            add_table(Table::PATH, "token_path_" + std::to_string(i), fields[i], width_);
        ended_ = true;
    }

    void add_products(const std::vector<Range>& fields, std::vector<double> given, Index width) {
        expect(ends_in_sums() && multiplied.size() == 0);
        require(fields.size() > 1 && Index(given.size()) == times(checked(width, 1), width_),
                "Products need two fields, and a spread that fits the outputs.");
        multiplied = {Index(tables.size()), Index(tables.size() + fields.size())};
        for (std::size_t i = 0; i < fields.size(); ++i)
            add_table(Table::PRODUCTS, "products_" + std::to_string(i), fields[i], width);
        spread = std::move(given), ended_ = true;
    }

    void add_mute(const std::vector<double>& kept) {
        expect(blocks.empty());
        require(Index(kept.size()) == n_inputs, "The muted columns do not fit the inputs.");
        for (Index column = 0; column < n_inputs; ++column)
            if (kept[column] == 0) muted.push_back(column);
    }

    void add_offset(Offset given) {
        expect(ends_in_sums() && !offset);
        require(0 <= given.column && given.column < n_inputs &&
                    Index(given.scales.size()) == width_ && Index(given.shifts.size()) == width_,
                "The offset does not fit the network's inputs and outputs.");
        offset = std::move(given), ended_ = true;
    }

    Index n_layers() const { return layers.size(); }
    Index n_outputs() const { return layers.back().fan_out; }
    Index n_embedded() const { return embedder ? embedder->columns.size() : 0; }
    // Whether anything is learned before the first layer.
    bool learns_inputs() const { return embedder || input_scale != NONE || width(0) > n_inputs; }
    // Whether a pass keeps dense rows as they came, beside the first level.
    bool keeps_columns() const { return learns_inputs() || linear_path != NONE; }

    // Level l is what layer l is given; the last level is the outputs.
    Index width(Index level) const {
        return level == 0 ? layers[0].fan_in : layers[level - 1].fan_out;
    }
    // The block that has a slope or a scale for each unit of a level, or NONE.
    Index gains(Index level) const { return level == 0 ? input_scale : layers[level - 1].slope; }

    // `arrays` has a pointer to each parameter block.
    template <class T>
    Basis<const T> basis(const T* const* arrays, Index column) const {
        const Embedder& e = *embedder;
        const T* ramps[2];
        if constexpr (std::is_same_v<T, float>)
            ramps[0] = single_starts_.data(), ramps[1] = single_slopes_.data();
        else
            ramps[0] = e.ramp_starts.data(), ramps[1] = e.ramp_slopes.data();
        return {arrays[FREQUENCY] + column * e.n_waves,
                arrays[PHASE] + column * e.n_waves,
                arrays[MIXING] + column * (e.n_waves + e.n_ramps) * e.n_outputs,
                ramps[0] + column * e.n_ramps,
                ramps[1] + column * e.n_ramps,
                e.n_waves,
                e.n_ramps,
                e.n_outputs,
                n_ordered_[column]};
    }

    static constexpr Index FREQUENCY = 0, PHASE = 1, MIXING = 2;

    const Index n_inputs;
    std::optional<Embedder> embedder;
    Index input_scale = NONE, linear_path = NONE;
    std::vector<Layer> layers;
    std::vector<Block> blocks;
    Index n_parameters = 0;

    std::vector<Table> tables;
    Range multiplied = {0, 0};   // the tables of the products
    std::vector<double> spread;  // (their width, outputs)
    Index n_tokens = 0, n_token_sums = 0, n_table_parameters = 0;
    std::vector<Index> muted;
    std::optional<Offset> offset;
    std::vector<Limits> limits;

  private:
    static Index checked(Index size, Index least) {
        require(least <= size && size < Index(1) << 31, "A size of the network is out of range.");
        return size;
    }

    Index add_block(std::string name, std::vector<Index> dimensions) {
        Index size = 1;
        for (Index dimension : dimensions) size = times(size, dimension);
        blocks.push_back({std::move(name), std::move(dimensions), n_parameters, size});
        n_parameters = times(n_parameters + size, 1);
        return blocks.size() - 1;
    }

    void add_table(Table::Use use, std::string name, Range tokens, Index width) {
        checked(tokens.begin, 0), checked(tokens.end, tokens.begin);
        const Index block = add_block(std::move(name), {tokens.size(), checked(width, 1)});
        tables.push_back({use, block, tokens, width, n_token_sums, width_});
        n_tokens = std::max(n_tokens, tokens.end);
        n_token_sums = checked(n_token_sums + width, 0);
        n_table_parameters += blocks[block].size;
    }

    // Returns the number of values that the embedding appends to a row.
    Index add_embedding() {
        const Embedder& e = *embedder;
        const Index n_columns = e.columns.size();
        for (Index column : e.columns)
            require(0 <= column && column < n_inputs, "An embedded column is out of range.");
        const std::size_t n_ramps = times(n_columns, checked(e.n_ramps, 0));
        require(e.ramp_starts.size() == n_ramps && e.ramp_slopes.size() == n_ramps,
                "The ramps of the embedding do not fit its columns.");
        single_starts_.assign(e.ramp_starts.begin(), e.ramp_starts.end());
        single_slopes_.assign(e.ramp_slopes.begin(), e.ramp_slopes.end());
        for (Index i = 0; i < n_columns; ++i) n_ordered_.push_back(count_ordered_ramps(i));
        add_block("frequency", {n_columns, checked(e.n_waves, 0)});
        add_block("phase", {n_columns, e.n_waves});
        add_block("mixing", {n_columns, e.n_waves + e.n_ramps, checked(e.n_outputs, 0)});
        return checked(times(n_columns, e.n_outputs), 0);
    }

    // `Basis::n_ordered` of an embedded column.
    Index count_ordered_ramps(Index column) const {
        const double* starts = embedder->ramp_starts.data() + column * embedder->n_ramps;
        const double* slopes = embedder->ramp_slopes.data() + column * embedder->n_ramps;
        Index count = embedder->n_ramps;
        while (count > 0 && slopes[count - 1] == 0) --count;
        bool ordered = count <= MAX_ORDERED_RAMPS;
        for (Index k = 0; k < count; ++k) {
            const bool ends = k + 1 == count || (starts[k + 1] - starts[k]) * slopes[k] > 1 - 1e-14;
            ordered &= slopes[k] > 0 && ends;
        }
        return ordered ? count : 0;
    }

    Index width_;         // of the stages so far
    bool ended_ = false;  // whether one of them adds to the outputs
    std::vector<Index> n_ordered_;
    std::vector<float> single_starts_, single_slopes_;
};

}  // namespace skmlp::dense
