// `Offset` of _network/stages/offset.py, for a `Pass`.
#pragma once

#include "../dense/shape.h"

namespace skmlp::dense::offset {

template <class T, class Pass>
void forward(const Pass& pass, Index panel) {
    const Range rows = pass.rows_of(panel);
    T* outputs = pass.tape.values(panel, pass.shape.n_layers());
    for (const double scale : pass.shape.offset_scales) {
        for (Index i = 0; i < rows.size(); ++i)
            outputs[i] += pass.data.offsets[pass.rows.indices[rows.begin + i]] * T(scale);
        outputs += pass.kernels.panel;
    }
}

}  // namespace skmlp::dense::offset
