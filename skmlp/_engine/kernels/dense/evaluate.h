// Forward passes without dropout. Each thread takes a few rows at a time through its own tape.
#pragma once

#include "../pool.h"
#include "passes.h"

namespace skmlp::dense {

constexpr Index CHUNK_ROWS = 64;

// Calls use(pass, chunk) after the forward pass of each chunk. Null `rows` stands for 0, 1, 2 ...
template <class T, class Use>
void evaluate(const Model<T>& model, const Data<T>& data, const Index* rows, Index n_rows,
              Index n_targets, Index n_threads, const Use& use) {
    const Index n_chunks = ceil_divide(n_rows, CHUNK_ROWS);
    Team team(Team::useful_threads(model.work(data, n_rows), std::min(n_threads, n_chunks)));
    std::vector<Tape<T>> tapes;
    tapes.reserve(team.size());
    for (Index thread = 0; thread < team.size(); ++thread)
        tapes.emplace_back(model.shape, model.kernels, false, data.sparse, n_targets)
            .reserve(ceil_divide(std::min(n_rows, CHUNK_ROWS), model.kernels.panel));

    team.run(n_chunks, [&](Index chunk, Index thread) {
        const Range range = Range{0, n_rows}.part(chunk, CHUNK_ROWS);
        Index numbers[CHUNK_ROWS];
        for (Index i = 0; !rows && i < range.size(); ++i) numbers[i] = range.begin + i;
        const Rows<T> some = {data, rows ? rows + range.begin : numbers, range.size(),
                              rows ? n_rows - range.begin : 0};
        const Pass<T> pass{model, tapes[thread], some};
        pass.forward(pass.panels());
        use(pass, chunk);
    });
}

template <class T>
void predict(const Model<T>& model, const Data<T>& data, const Index* rows, Index n_rows,
             Index n_threads, T* outputs) {
    evaluate(model, data, rows, n_rows, 0, n_threads, [&](const Pass<T>& pass, Index chunk) {
        for (Index panel = 0; panel < pass.panels().end; ++panel)
            pass.write_outputs(panel, outputs + chunk * CHUNK_ROWS * model.shape.n_outputs());
    });
}

template <class T>
double sum_losses(const Model<T>& model, const Data<T>& data, const Index* rows, Index n_rows,
                  Index n_threads, const Loss<T>& loss, const LossPanel<T>& settings) {
    std::vector<double> sums(ceil_divide(n_rows, CHUNK_ROWS));
    evaluate(model, data, rows, n_rows, data.n_targets, n_threads,
             [&](const Pass<T>& pass, Index chunk) {
                 for (Index panel = 0; panel < pass.panels().end; ++panel)
                     sums[chunk] += pass.weigh(panel, loss, settings);
             });
    double total = 0;
    for (double sum : sums) total += sum;
    return total;
}

}  // namespace skmlp::dense
