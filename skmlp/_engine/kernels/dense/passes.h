// The forward and backward passes of _network/stages, over any panels and units of a tape.
#pragma once

#include "../data.h"
#include "../stages/linear_path.h"
#include "../stages/offset.h"
#include "../stages/tokens.h"
#include "tape.h"

namespace skmlp::dense {

// A product works through the weights in parts of this size, which stay in the second-level cache
// while every panel of a task uses them.
constexpr Index CACHED_BYTES = 128 << 10;

template <class T>
struct Model {
    const Kernels<T>& kernels;
    const Shape& shape;
    std::vector<const T*> arrays;                         // by block
    std::vector<const RoundedProducts<T>*> rounded = {};  // by layer, in training; null for none
    // Whether the input scales' gradient comes from the first layer's; see `split_gradient`.
    bool scales_by_weights = false;

    // The values of a block from an offset on, or null for NONE.
    const T* array(Index block, Index offset = 0) const {
        return block == NONE ? nullptr : arrays[block] + offset;
    }

    void check(const Data<T>& data) const { check(data, data.n_inputs); }

    // The same where the network reads so many of the columns.
    void check(const Data<T>& data, Index n_columns) const {
        require(n_columns == shape.n_inputs, "X does not have the network's number of columns.");
        require(!data.sparse || !shape.learns_inputs(),
                "A network with an embedding or input scales cannot take sparse rows.");
        require(shape.tables.empty() || (data.tokens && data.tokens->n_inputs >= shape.n_tokens),
                "X does not have the network's tokens.");
        require(!data.sparse || (shape.muted.empty() && !shape.offset),
                "A network with an offset or muted columns cannot take sparse rows.");
    }

    // Multiply-adds of a forward pass over this many rows.
    double work(const Data<T>& data, Index n_rows) const {
        double per_row = double(shape.n_parameters - shape.n_table_parameters);
        // A stored entry fetches a row of weights from afar, which costs many multiply-adds.
        if (data.sparse && data.n_rows > 0)
            per_row += (8 * data.entries_per_row() - shape.n_inputs) * double(shape.width(1));
        if (!shape.tables.empty()) per_row += 512 * data.tokens->entries_per_row();
        return per_row * double(n_rows);
    }
};

// The dropout on one level during one update.
template <class T>
struct LevelNoise {
    const Dropout<T>* kind = nullptr;
    Noise noise = {};
};

// Some rows of the data, and how a pass is to treat them.
template <class T>
struct Rows {
    const Data<T>& data;
    const Index* indices;
    Index count;
    Index n_known;  // how far the indices go on, for prefetching
    // The rest is for training.
    const LevelNoise<T>* noises = nullptr;  // by level
    const std::uint32_t* positions = nullptr;
    T flat_spot = 0;
    const Method* method = nullptr;  // for the dropout of tokens
    std::uint32_t token_key = 0;
    bool by_column = false;  // whether only the columns that occur in sparse rows take a step

    Rows part(Range range) const {
        return {data,   indices + range.begin,   range.size(), n_known - range.begin,
                noises, positions + range.begin, flat_spot,    method,
                token_key};
    }
};

// The stored values of sparse rows after dropout, and where each row's begin.
template <class T>
struct NoisyEntries {
    const T* values = nullptr;
    const Index* row_starts = nullptr;
};

// Dense rows that are panels already, of which a network reads some runs of columns.
template <class T>
struct Gathered {
    const T* panels = nullptr;
    const std::vector<Range>* columns = nullptr;
};

template <class T>
struct Pass {
    const Model<T>& model;
    const Tape<T>& tape;
    const Rows<T>& rows;
    NoisyEntries<T> noisy = {};
    Gathered<T> gathered = {};

    const Data<T>& data = rows.data;
    const Kernels<T>& kernels = model.kernels;
    const Shape& shape = model.shape;

    Range panels() const { return {0, ceil_divide(rows.count, kernels.panel)}; }
    Range rows_of(Index panel) const { return Range{0, rows.count}.part(panel, kernels.panel); }

    void forward(Range some_panels) const {
        read_rows(some_panels);
        for (Index layer = 0; layer < shape.n_layers(); ++layer)
            forward_layer(layer, some_panels, {0, shape.width(layer + 1)});
        for (Index panel = some_panels.begin; panel < some_panels.end; ++panel)
            finish_outputs(panel);
    }

    // The stages that follow the last layer.
    void finish_outputs(Index panel) const {
        if (shape.linear_path != NONE) linear_path::forward(*this, panel);
        if (!shape.tables.empty()) tokens::add_to_outputs<T>(*this, panel);
        if (shape.offset) offset::forward<T>(*this, panel);
    }

    // Fills the first level or, from sparse rows, the first layer's sums.
    void read_rows(Range some_panels) const {
        for (Index panel = some_panels.begin; panel < some_panels.end; ++panel) {
            const Range range = rows_of(panel);
            data.prefetch(rows.indices + range.end,
                          std::min(kernels.panel, rows.n_known - range.end));
            if (data.sparse) {
                multiply_sparse(panel);
                continue;
            }
            T* columns = shape.keeps_columns() ? tape.columns(panel) : tape.values(panel, 0);
            if (gathered.panels)
                copy_columns(panel, columns);
            else
                kernels.gather(columns, data.values, shape.n_inputs, rows.indices + range.begin,
                               range.size());
            offset::mute(*this, columns);
            finish_inputs(panel, {0, shape.n_inputs}, columns);
        }
        if (shape.embedder) embed(some_panels);
        for (Index panel = some_panels.begin; panel < some_panels.end; ++panel) {
            if (!shape.tables.empty()) tokens::look_up<T>(*this, panel);
            if (shape.width(0) > shape.n_inputs)
                finish_inputs(panel, {shape.n_inputs, shape.width(0)},
                              tape.values(panel, 0) + shape.n_inputs * kernels.panel);
        }
    }

    // The column of the data that one of the network's inputs is.
    Index column_of(Index input) const {
        if (!gathered.panels) return input;
        auto run = gathered.columns->begin();
        while (input >= run->size()) input -= run++->size();
        return run->begin + input;
    }

    // Some units of a layer: their sums, activation and dropout.
    void forward_layer(Index number, Range some_panels, Range units) const {
        const Layer& layer = shape.layers[number];
        const Index depth = number == 0 && data.sparse ? 0 : layer.fan_in;
        if (const RoundedProducts<T>* products = rounded(number)) {
            products->forward(tape.units(some_panels.begin, number + 1, units).value, units.size(),
                              whole(tape.values(some_panels.begin, number), some_panels), depth,
                              model.array(layer.coef, units.begin), layer.fan_out,
                              model.array(layer.intercept, units.begin));
            for (Index panel = some_panels.begin; panel < some_panels.end; ++panel)
                activate(panel, number, units);
            return;
        }
        const Index length = cached_rows(depth, units.size(), some_panels);
        for (Index first = 0; first == 0 || first < depth; first += length)
            for (Index panel = some_panels.begin; panel < some_panels.end; ++panel) {
                const Units<T> outputs = tape.units(panel, number + 1, units);
                if (number > 0 || !data.sparse)
                    kernels.forward(
                        outputs.value, outputs.count,
                        tape.values(panel, number) + first * kernels.panel,
                        std::min(length, depth - first),
                        model.array(layer.coef, first * layer.fan_out + units.begin), layer.fan_out,
                        first == 0 ? model.array(layer.intercept, units.begin) : nullptr);
                if (first + length >= depth) activate(panel, number, units);
            }
    }

    // What takes the place of a layer's plain products, or null.
    const RoundedProducts<T>* rounded(Index layer) const {
        return tape.training && !(layer == 0 && data.sparse) ? model.rounded[layer] : nullptr;
    }

    // The units of a level that the backward pass must reach.
    Range learning_units(Index level) const {
        const bool all = level > 0 || (shape.input_scale != NONE && !model.scales_by_weights);
        return {all ? 0 : shape.n_inputs, shape.width(level)};
    }

    // The deltas of some of a layer's inputs, from those of its outputs.
    void backward_layer(Index number, Range some_panels, Range units) const {
        const Layer& layer = shape.layers[number];
        if (const RoundedProducts<T>* products = rounded(number); products && units.size() > 0)
            return products->backward(
                tape.units(some_panels.begin, number, units),
                whole(tape.deltas(some_panels.begin, number + 1), some_panels),
                model.array(layer.coef, units.begin * layer.fan_out), layer.fan_out);
        const Index length = cached_rows(units.size(), layer.fan_out, some_panels);
        for (Index part = 0; part * length < units.size(); ++part) {
            const Range inputs = units.part(part, length);
            for (Index panel = some_panels.begin; panel < some_panels.end; ++panel) {
                Units<T> some = tape.units(panel, number, inputs);
                if (number == 0 && model.scales_by_weights) some.gap = nullptr;
                kernels.backward(some, tape.deltas(panel, number + 1),
                                 model.array(layer.coef, inputs.begin * layer.fan_out),
                                 layer.fan_out);
            }
        }
    }

    // The outputs of a panel's rows, into a matrix with a row for each row of the pass.
    void write_outputs(Index panel, T* outputs) const {
        const Index width = shape.n_outputs();
        kernels.scatter(outputs + rows_of(panel).begin * width, width,
                        tape.values(panel, shape.n_layers()), width, rows_of(panel).size());
    }

    // The deltas of a panel's outputs, from such a matrix.
    void read_deltas(Index panel, const T* deltas) const {
        const Index width = shape.n_outputs();
        read_matrix(tape.deltas(panel, shape.n_layers()), deltas + rows_of(panel).begin * width,
                    width, rows_of(panel).size());
    }

    // The weighted sum of a panel's losses. Its outputs become their deltas.
    double weigh(Index panel, const Loss<T>& loss, LossPanel<T> settings) const {
        const Range range = rows_of(panel);
        kernels.gather(tape.targets(panel), data.targets, data.n_targets,
                       rows.indices + range.begin, range.size());
        if (data.weights)
            kernels.gather(tape.weights(panel), data.weights, 1, rows.indices + range.begin,
                           range.size());
        settings.outputs = tape.values(panel, shape.n_layers());
        settings.targets = tape.targets(panel);
        settings.weights = data.weights ? tape.weights(panel) : nullptr;
        settings.n_rows = range.size();
        return loss.weighted_sum(settings);
    }

    // Fills a panel of the tape from the rows of a small matrix.
    void read_matrix(T* target, const T* matrix, Index width, Index count) const {
        Index numbers[MAX_PANEL];
        for (Index i = 0; i < count; ++i) numbers[i] = i;
        kernels.gather(target, matrix, width, numbers, count);
    }

  private:
    Panels<T> whole(const T* first, Range some_panels) const {
        return {first, tape.stride, some_panels.size() * kernels.panel};
    }

    void copy_columns(Index panel, T* target) const {
        const Index size = kernels.panel;
        const T* source = gathered.panels + panel * size * data.n_inputs;
        for (const Range run : *gathered.columns)
            target = std::copy_n(source + run.begin * size, run.size() * size, target);
    }

    void activate(Index panel, Index number, Range units) const {
        const Layer& layer = shape.layers[number];
        if (layer.activation == NONE) return;
        with_dropout(panel, number + 1, units, [&](const Units<T>& some, const Mask& mask) {
            kernels.activations.entries[layer.activation].apply(
                some, model.array(layer.slope, units.begin), rows.flat_spot, mask);
        });
    }

    // How many of a weight matrix's rows to take at a time.
    Index cached_rows(Index total, Index row_length, Range some_panels) const {
        const Index n_bytes = total * row_length * Index(sizeof(T));
        if (n_bytes <= CACHED_BYTES || some_panels.size() == 1 || row_length <= NARROW)
            return std::max<Index>(total, 1);
        const Index even = ceil_divide(total, ceil_divide(n_bytes, CACHED_BYTES));
        return round_up(std::max<Index>(even, 48), kernels.tile_units);
    }

    void finish_inputs(Index panel, Range units, const T* unscaled) const {
        with_dropout(panel, 0, units, [&](const Units<T>& some, const Mask& mask) {
            if (shape.keeps_columns() || mask.positions)
                kernels.scale(some, unscaled, model.array(shape.input_scale, units.begin), mask);
        });
    }

    void embed(Range some_panels) const {
        const Index first = some_panels.begin, size = kernels.panel;
        for (Index i = 0; i < shape.n_embedded(); ++i) {
            const Index unit = shape.n_inputs + i * shape.embedder->n_outputs;
            const T* column = tape.columns(first) + shape.embedder->columns[i] * size;
            kernels.embed(tape.values(first, 0) + unit * size,
                          {column, tape.stride, some_panels.size() * size},
                          shape.basis(model.arrays.data(), i));
        }
    }

    // Calls work(units, the dropout that it is to apply), and applies any other kind afterwards.
    template <class Work>
    void with_dropout(Index panel, Index level, Range units, const Work& work) const {
        const Units<T> some = tape.units(panel, level, units);
        const Dropout<T>* kind = rows.noises ? rows.noises[level].kind : nullptr;
        if (!kind) return work(some, Mask{});
        const Mask mask = {rows.positions + panel * kernels.panel, units.begin,
                           rows.noises[level].noise};
        work(some, kind->on_panel ? Mask{} : mask);
        if (kind->on_panel) kind->on_panel(some, mask);
    }

    void multiply_sparse(Index panel) const {
        const Layer& layer = shape.layers[0];
        const Range range = rows_of(panel);
        auto weights_of = [&](Index entry) {
            return model.array(layer.coef, data.columns[entry] * layer.fan_out);
        };
        T* sums = tape.row_major(panel);
        for (Index i = range.begin; i < range.end; ++i, sums += layer.fan_out) {
            const Range entries = data.entries(rows.indices[i]);
            const T* values =
                noisy.values ? noisy.values + noisy.row_starts[i] : data.values + entries.begin;
            std::copy_n(model.array(layer.intercept), layer.fan_out, sums);
            // The weights lie far apart, so those of the next row are fetched meanwhile.
            Range next = i + 1 < rows.count ? data.entries(rows.indices[i + 1]) : Range{0, 0};
            for (Index entry = entries.begin; entry < entries.end; ++entry) {
                if (next.size() > 0) prefetch(weights_of(next.begin++), layer.fan_out);
                kernels.add_scaled(sums, weights_of(entry), *values++, layer.fan_out);
            }
            while (next.size() > 0) prefetch(weights_of(next.begin++), layer.fan_out);
        }
        read_matrix(tape.values(panel, 1), tape.row_major(panel), layer.fan_out, range.size());
    }
};

}  // namespace skmlp::dense
