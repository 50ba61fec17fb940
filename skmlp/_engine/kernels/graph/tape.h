// One thread's memory for the passes over a graph, and the steps that take a chunk through them.
#pragma once

#include "../data.h"
#include "shape.h"

namespace skmlp::graph {

template <class T>
class Tape {
  public:
    Tape(const Kernels<T>& kernels, const Shape& shape, bool training)
        : kernels_(kernels), shape_(shape), stride_(GRAPH_PANELS * kernels.panel) {
        values_.reserve(times(shape.n_columns() + shape.n_units, stride_));
        // No loss has more targets than outputs. After them comes the rows' weight.
        exchange_.reserve(times(2 * shape.n_outputs() + 1, kernels.panel));
        if (!training) return;
        factors_.reserve(times(shape.n_hidden + 1, stride_));
        deltas_.reserve(times(shape.n_units, stride_));
        const Index size = times(round_up(shape.n_parameters, kernels.lanes), kernels.lanes);
        partial_.reserve(size);
        std::fill_n(partial_.data(), size, T(0));
    }

    // Calls use(first row) after the forward pass of each chunk. Null `rows` stands for 0, 1, 2 ...
    template <class Use>
    void forward(const T* weights, const Data<T>& data, const Index* rows, Range range, T flat_spot,
                 const Use& use) {
        for (Index first = range.begin; first < range.end; first += stride_) {
            n_rows_ = std::min(stride_, range.end - first);
            n_panels_ = n_rows_ <= kernels_.panel ? 1 : GRAPH_PANELS;
            for (Index i = 0; i < n_rows_; ++i) rows_[i] = rows ? rows[first + i] : first + i;
            data.sparse ? read_sparse(data) : read_dense(data);
            kernels_.graph_forward(shape_.wiring(), weights, values_.data(), factors_.data(), n_panels_,
                                   kernels_.activations.entries[shape_.activation], flat_spot);
            use(first);
        }
    }

    void write_outputs(T* matrix) const {
        const Index width = shape_.n_outputs();
        for (Index k = 0; k < width; ++k)
            for (Index i = 0; i < n_rows_; ++i) matrix[i * width + k] = outputs()[k * stride_ + i];
    }

    void read_deltas(const T* matrix) {
        const Index width = shape_.n_outputs();
        for (Index k = 0; k < width; ++k)
            for (Index i = 0; i < n_panels_ * kernels_.panel; ++i)
                output_deltas()[k * stride_ + i] = i < n_rows_ ? matrix[i * width + k] : 0;
    }

    // The chunk's weighted loss. A training tape keeps the derivative for `backward`.
    double weigh(const Data<T>& data, const Loss<T>& loss, LossPanel<T> settings) {
        const Index panel = kernels_.panel, width = shape_.n_outputs();
        T *const z = exchange_.data(), *const y = z + width * panel, *const w = y + width * panel;
        settings.outputs = z, settings.targets = y, settings.weights = data.weights ? w : nullptr;
        double total = 0;
        for (Index first = 0; first < n_panels_ * panel; first += panel) {
            settings.n_rows = std::min(panel, n_rows_ - first);
            if (settings.n_rows > 0) {
                kernels_.gather(y, data.targets, data.n_targets, rows_ + first, settings.n_rows);
                if (data.weights) kernels_.gather(w, data.weights, 1, rows_ + first, settings.n_rows);
                for (Index k = 0; k < width; ++k)
                    std::copy_n(outputs() + k * stride_ + first, panel, z + k * panel);
                total += loss.weighted_sum(settings);
            } else {
                std::fill_n(z, width * panel, T(0));
            }
            for (Index k = 0; deltas_.data() && k < width; ++k)
                std::copy_n(z + k * panel, panel, output_deltas() + k * stride_ + first);
        }
        return total;
    }

    void backward(const T* weights) {
        kernels_.graph_backward(shape_.wiring(), weights, values_.data(), factors_.data(),
                                deltas_.data(), partial_.data(), n_panels_);
    }

    // Writes the gradient of the chunks since the last call. It needs room for whole vectors.
    void collect(T* gradient) { kernels_.collect_lanes(gradient, partial_.data(), shape_.n_parameters); }

  private:
    T* outputs() const { return values_.data() + (shape_.n_columns() + shape_.n_hidden) * stride_; }
    T* output_deltas() const { return deltas_.data() + shape_.n_hidden * stride_; }

    void clear_inputs(Index first_row) {
        const Index count = n_panels_ * kernels_.panel - first_row;
        for (Index place = 0; count > 0 && place < shape_.n_columns(); ++place)
            std::fill_n(values_.data() + place * stride_ + first_row, count, T(0));
    }

    // Eight rows at a time, so that each column's number is read once for all of them.
    void read_dense(const Data<T>& data) {
        constexpr Index GROUP = 8;
        Index i = 0;
        for (; i + GROUP <= n_rows_; i += GROUP) {
            const T* rows[GROUP];
            for (Index j = 0; j < GROUP; ++j) rows[j] = data.values + rows_[i + j] * data.n_inputs;
            T* target = values_.data() + i;
            for (const Index column : shape_.columns) {
#pragma GCC unroll 8
                for (Index j = 0; j < GROUP; ++j) target[j] = rows[j][column];
                target += stride_;
            }
        }
        for (; i < n_rows_; ++i)
            for (Index place = 0; place < shape_.n_columns(); ++place)
                values_.data()[place * stride_ + i] =
                    data.values[rows_[i] * data.n_inputs + shape_.columns[place]];
        clear_inputs(n_rows_);
    }

    void read_sparse(const Data<T>& data) {
        clear_inputs(0);
        for (Index i = 0; i < n_rows_; ++i) {
            const Range entries = data.entries(rows_[i]);
            for (Index entry = entries.begin; entry < entries.end; ++entry) {
                const Index column = data.columns[entry], place = shape_.place_of(column);
                if (place < shape_.n_columns() && shape_.columns[place] == column)
                    values_.data()[place * stride_ + i] += data.values[entry];
            }
        }
    }

    const Kernels<T>& kernels_;
    const Shape& shape_;
    const Index stride_;  // from node to node, and the rows of a whole chunk
    Buffer<T> values_, factors_, deltas_, partial_, exchange_;
    Index rows_[GRAPH_PANELS * MAX_PANEL];
    Index n_rows_ = 0, n_panels_ = 0;
};

}  // namespace skmlp::graph
