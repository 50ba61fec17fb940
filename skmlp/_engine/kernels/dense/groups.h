// The gradient of a block of rows for a small network. Its gradient is smaller than the values
// that its rows leave on a tape, so it is the gradient that should travel between threads: each
// group of rows yields one, and these are added in order. The groups depend only on the number of
// rows, so the number of threads still cannot change a result.
#pragma once

#include <deque>

#include "backpropagation.h"

namespace skmlp::dense {

constexpr Index GROUP_ROWS = 128, MAX_GROUPED_PARAMETERS = 16384;

template <class T>
class Groups {
  public:
    Groups(const Model<T>& model, const Pieces& pieces)
        : model_(model),
          pieces_(pieces),
          stride_(round_up(model.shape.n_parameters + MAX_PANEL, 64)) {}

    bool suit(const Data<T>& data, Index n_rows) const {
        return !data.sparse && model_.shape.tables.empty() && n_rows > GROUP_ROWS &&
               stride_ <= MAX_GROUPED_PARAMETERS;
    }

    void reserve(const Data<T>& data, Index block_rows, Index n_threads) {
        while (Index(workspaces_.size()) < n_threads) workspaces_.emplace_back(model_, pieces_);
        for (Backpropagation<T>& workspace : workspaces_)
            workspace.reserve(data, nullptr, 0, GROUP_ROWS, 1);
        gradients_.reserve(ceil_divide(block_rows, GROUP_ROWS) * stride_);
        sums_.reserve(n_threads * stride_);
    }

    // The gradient of each group. turn(pass, panel, group's first panel) runs between the passes.
    template <class Turn>
    void propagate(Team& team, const Rows<T>& block, const Turn& turn) {
        const Index size = model_.kernels.panel, n_panels = ceil_divide(block.count, size);
        n_groups_ = ceil_divide(block.count, GROUP_ROWS);
        team.run(n_groups_, [&](Index group, Index thread) {
            // The caller starts first, so it gets the larger group.
            const Index first = ceil_divide(n_panels * group, n_groups_);
            const Index end = ceil_divide(n_panels * (group + 1), n_groups_);
            const Rows<T> rows = block.part({first * size, std::min(end * size, block.count)});
            Backpropagation<T>& workspace = workspaces_[thread];
            Team alone(1);
            workspace.propagate(
                alone, rows, [&](const Pass<T>& pass, Index panel) { turn(pass, panel, first); });
            workspace.sum_gradients(alone, rows, [&](Index number, const T* gradient) {
                const Span& span = pieces_.spans[number];
                std::copy_n(gradient, span.size, gradients_.data() + group * stride_ + span.start);
            });
        });
    }

    // Calls use(span, gradient) for each span.
    template <class Use>
    void sum_gradients(Team& team, const Use& use) const {
        team.run(pieces_.spans.size(), [&](Index number, Index thread) {
            const Span& span = pieces_.spans[number];
            T* sum = sums_.data() + thread * stride_;
            model_.kernels.sum_arrays(sum, gradients_.data() + span.start, stride_, n_groups_,
                                      span.size);
            use(number, sum);
        });
    }

  private:
    const Model<T>& model_;
    const Pieces& pieces_;
    const Index stride_;
    std::deque<Backpropagation<T>> workspaces_;  // by thread
    Buffer<T> gradients_, sums_;                 // by group, by thread
    Index n_groups_ = 0;
};

}  // namespace skmlp::dense
