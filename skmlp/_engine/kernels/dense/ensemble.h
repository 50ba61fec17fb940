// The predictions of several networks that read columns of the same rows. A thread turns its rows
// into panels once, and takes them through one network after another while they are in the cache.
#pragma once

#include "evaluate.h"

namespace skmlp::dense {

// The networks' weights may not fit in the second-level cache together. So many rows share a fetch.
constexpr Index SHARED_ROWS = 4 * CHUNK_ROWS;

template <class T>
struct Member {
    Model<T> model;
    std::vector<Range> columns;  // the runs of the rows' columns that are its inputs, in order
    T* outputs;
};

// Joins neighbouring places into runs.
inline std::vector<Range> runs_of(const Index* places, Index count, Index n_columns) {
    std::vector<Range> runs;
    for (const Index* place = places; place < places + count; ++place) {
        require(0 <= *place && *place < n_columns, "A network reads a column that X lacks.");
        if (runs.empty() || runs.back().end != *place) runs.push_back({*place, *place});
        ++runs.back().end;
    }
    return runs;
}

template <class T>
void predict_together(const std::vector<Member<T>>& members, const Data<T>& data, Index n_threads) {
    const Kernels<T>& kernels = members[0].model.kernels;
    const Index n_tasks = ceil_divide(data.n_rows, SHARED_ROWS), size = kernels.panel;
    double work = 0;
    for (const Member<T>& member : members) work += member.model.work(data, data.n_rows);
    Team team(Team::useful_threads(work, std::min(n_threads, n_tasks)));

    // A thread's tapes take turns, so they all lie in the same memory.
    std::vector<Tape<T>> tapes;
    tapes.reserve(team.size() * members.size());
    Index stride = 0;
    for (Index thread = 0; thread < team.size(); ++thread)
        for (const Member<T>& member : members) {
            tapes.emplace_back(member.model.shape, kernels, false, data.sparse, 0);
            stride = std::max(stride, tapes.back().stride);
        }
    const Index most_rows = round_up(std::min(data.n_rows, SHARED_ROWS), size);
    const Index n_taped = times(stride, std::min(most_rows, CHUNK_ROWS) / size);
    const Index n_gathered = data.sparse ? 0 : round_up(times(data.n_inputs, most_rows), 16);
    Buffer<T> memory;
    memory.reserve(times(team.size(), n_taped + n_gathered));
    for (std::size_t i = 0; i < tapes.size(); ++i)
        tapes[i].borrow(memory.data() + i / members.size() * (n_taped + n_gathered));

    team.run(n_tasks, [&](Index task, Index thread) {
        const Range range = Range{0, data.n_rows}.part(task, SHARED_ROWS);
        Index numbers[SHARED_ROWS];
        for (Index i = 0; i < range.size(); ++i) numbers[i] = range.begin + i;
        T* gathered = memory.data() + thread * (n_taped + n_gathered) + n_taped;
        for (Index i = 0; !data.sparse && i < range.size(); i += size)
            kernels.gather(gathered + i * data.n_inputs, data.values, data.n_inputs, numbers + i,
                           std::min(size, range.size() - i));
        const Tape<T>* tape = &tapes[thread * members.size()];
        for (const auto& [model, columns, outputs] : members) {
            for (Index first = 0; first < range.size(); first += CHUNK_ROWS) {
                const Rows<T> rows = {data, numbers + first,
                                      std::min(CHUNK_ROWS, range.size() - first), 0};
                Pass<T> pass{model, *tape, rows};
                if (!data.sparse) pass.gathered = {gathered + first * data.n_inputs, &columns};
                pass.forward(pass.panels());
                for (Index panel = 0; panel < pass.panels().end; ++panel)
                    pass.write_outputs(panel, outputs + numbers[first] * model.shape.n_outputs());
            }
            ++tape;
        }
    });
}

}  // namespace skmlp::dense
