// `LinearPath` of _network/stages/linear_path.py, for a `Pass`.
#pragma once

#include "../dense/shape.h"

namespace skmlp::dense::linear_path {

template <class Pass>
void forward(const Pass& pass, Index panel) {
    const Shape& shape = pass.shape;
    const Index width = shape.n_outputs();
    const auto* weights = pass.model.array(shape.linear_path);
    auto* outputs = pass.tape.values(panel, shape.n_layers());
    if (!pass.data.sparse)
        return pass.kernels.forward(outputs, width, pass.tape.columns(panel), shape.n_inputs,
                                    weights, width, nullptr);
    const Range range = pass.rows_of(panel);
    for (Index i = range.begin; i < range.end; ++i, ++outputs) {
        const Range entries = pass.data.entries(pass.rows.indices[i]);
        for (Index entry = entries.begin; entry < entries.end; ++entry)
            for (Index output = 0; output < width; ++output)
                outputs[output * pass.kernels.panel] +=
                    pass.data.values[entry] * weights[pass.data.columns[entry] * width + output];
    }
}

// The gradient of the weights of some inputs, over all the rows of a pass. For dense rows it is
// the product that a layer has.
template <class Pass, class T>
void sparse_gradient(const Pass& pass, Range inputs, T* result) {
    const Index width = pass.shape.n_outputs(), size = pass.kernels.panel;
    const Index level = pass.shape.n_layers();
    std::fill_n(result, inputs.size() * width, T(0));
    for (Index i = 0; i < pass.rows.count; ++i) {
        const T* deltas = pass.tape.deltas(i / size, level) + i % size;
        const Range entries = pass.data.entries(pass.rows.indices[i]);
        for (Index entry = entries.begin; entry < entries.end; ++entry) {
            const Index input = pass.data.columns[entry] - inputs.begin;
            if (input < 0 || input >= inputs.size()) continue;
            for (Index output = 0; output < width; ++output)
                result[input * width + output] += pass.data.values[entry] * deltas[output * size];
        }
    }
}

}  // namespace skmlp::dense::linear_path
