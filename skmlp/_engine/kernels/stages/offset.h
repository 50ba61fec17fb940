// The stages of _network/stages/offset.py, for a `Pass`.
#pragma once

#include "../dense/shape.h"

namespace skmlp::dense::offset {

template <class T, class Pass>
void mute(const Pass& pass, T* columns) {
    for (const Index column : pass.shape.muted)
        std::fill_n(columns + column * pass.kernels.panel, pass.kernels.panel, T(0));
}

template <class T, class Pass>
void forward(const Pass& pass, Index panel) {
    const auto& [input, scales, shifts] = *pass.shape.offset;
    const Index column = pass.column_of(input);
    const Range rows = pass.rows_of(panel);
    T* outputs = pass.tape.values(panel, pass.shape.n_layers());
    for (Index i = 0; i < rows.size(); ++i) {
        const T x = pass.data.values[pass.rows.indices[rows.begin + i] * pass.data.n_inputs + column];
        for (std::size_t output = 0; output < scales.size(); ++output)
            outputs[output * pass.kernels.panel + i] += x * T(scales[output]) + T(shifts[output]);
    }
}

}  // namespace skmlp::dense::offset
