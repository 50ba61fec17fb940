// `Engine` of interface.py, for a graph. Its callers have checked the row indices.
#pragma once

#include <numeric>

#include "../dense/engine.h"
#include "tape.h"

namespace skmlp::graph {

using dense::Batch;
using dense::BLOCK_ROWS;

// The rows of one task. Tasks are summed in order, so threads cannot change a result.
constexpr Index TASK_ROWS = 256;
// How many tasks' gradients are held at once.
constexpr Index ROUND_TASKS = 64;

template <class T>
void check_width(const Shape& shape, const Data<T>& data) {
    require(data.n_inputs == shape.n_inputs, "X does not have a column for each input of the graph.");
}

// An edge is bound by its loads, and so takes about as long as several multiply-adds of a product.
inline Index useful_threads(const Shape& shape, Index n_rows, Index n_threads) {
    const double work = 4.0 * double(shape.n_parameters) * double(n_rows);
    return Team::useful_threads(work, std::min(n_threads, ceil_divide(n_rows, TASK_ROWS)));
}

// Calls use(tape, task, first row) after the forward pass of each chunk.
template <class T, class Use>
void evaluate(const Kernels<T>& kernels, const Shape& shape, const T* weights, const Data<T>& data,
              const Index* rows, Index n_rows, Index n_threads, const Use& use) {
    check_width(shape, data);
    Team team(useful_threads(shape, n_rows, n_threads));
    std::vector<Tape<T>> tapes;
    while (Index(tapes.size()) < team.size()) tapes.emplace_back(kernels, shape, false);
    team.run(ceil_divide(n_rows, TASK_ROWS), [&](Index task, Index thread) {
        tapes[thread].forward(weights, data, rows, Range{0, n_rows}.part(task, TASK_ROWS), 0,
                              [&](Index first) { use(tapes[thread], task, first); });
    });
}

template <class T>
void predict(const Kernels<T>& kernels, const Shape& shape, const T* weights, const Data<T>& data,
             const Index* rows, Index n_rows, Index n_threads, T* outputs) {
    evaluate(kernels, shape, weights, data, rows, n_rows, n_threads, [&](Tape<T>& tape, Index, Index first) {
        tape.write_outputs(outputs + first * shape.n_outputs());
    });
}

template <class T>
class Engine {
  public:
    Engine(const Kernels<T>& kernels, const Shape& shape, Method method, State<T> state, std::uint32_t)
        : kernels_(kernels),
          shape_(shape),
          method_(checked(std::move(method))),
          state_(state),
          loss_constants_(method_.loss_constants.begin(), method_.loss_constants.end()),
          optimizer_(kernels, method_, state,
                     {{0, 0, shape.n_edges}, {1, shape.n_edges, shape.n_units}}) {}

    void weights_changed() { optimizer_.weights_changed(); }

    void outputs(const Data<T>& data, const Index* rows, Index n_rows, Index n_threads, T* result) {
        predict(kernels_, shape_, state_.weights, data, rows, n_rows, n_threads, result);
    }

    double loss(const Data<T>& data, const Index* rows, Index n_rows, Index n_threads) {
        const auto weigh = weigher(data);
        std::vector<double> sums(ceil_divide(n_rows, TASK_ROWS));
        evaluate(kernels_, shape_, state_.weights, data, rows, n_rows, n_threads,
                 [&](Tape<T>& tape, Index task, Index first) { sums[task] += weigh(tape, first); });
        return std::accumulate(sums.begin(), sums.end(), 0.0);
    }

    double add_gradient(const Data<T>& data, const Batch& batch, bool fresh, Index n_threads) {
        Team team(prepare(data, batch.n_rows, n_threads));
        return add_rows(team, data, batch.rows, batch.n_rows, fresh, weigher(data));
    }

    // The same with a user's loss, as in the layered engine. The forward pass is made twice.
    template <class Custom>
    double add_custom_gradient(const Data<T>& data, const Batch& batch, bool fresh, Index n_threads,
                               T* matrix, const Custom& custom) {
        if (fresh) std::fill_n(state_.gradient, state_.n_parameters, T(0));
        double total = 0;
        for (Index block = 0; block * BLOCK_ROWS < batch.n_rows; ++block) {
            const Range some = Range{0, batch.n_rows}.part(block, BLOCK_ROWS);
            outputs(data, batch.rows + some.begin, some.size(), n_threads, matrix);
            total += custom(some);
            Team team(prepare(data, some.size(), n_threads));
            add_rows(team, data, batch.rows + some.begin, some.size(), false, [&](Tape<T>& tape, Index first) {
                tape.read_deltas(matrix + first * shape_.n_outputs());
                return 0.0;
            });
        }
        return total;
    }

    double finish_gradient(double total_weight, Index) {
        Team alone(1);
        optimizer_.finish(alone, total_weight);
        return optimizer_.penalty(alone, total_weight);
    }

    void apply(const Update& update, Index) {
        Team alone(1);
        optimizer_.apply(alone, update);
    }

    // Writes a mean loss and a penalty for each update to `costs`, and returns how many there are.
    Index train(const Data<T>& data, const Index* rows, Index n_rows, Index batch_size,
                Index first_update, const double* rates, const double* strengths, Index n_threads,
                double& previous_cost, double* costs) {
        const auto weigh = weigher(data);
        Team team(prepare(data, std::min(batch_size, n_rows), n_threads)), alone(1);
        Index i = 0;
        for (Index start = 0; start < n_rows; start += batch_size, ++i, costs += 2) {
            const Index count = std::min(batch_size, n_rows - start);
            const double total_weight = data.total_weight(rows + start, count);
            costs[0] = add_rows(team, data, rows + start, count, true, weigh) / total_weight;
            costs[1] = optimizer_.penalty(alone, total_weight);
            const double cost = costs[0] + costs[1];
            if (!std::isfinite(cost)) return i + 1;
            optimizer_.finish(alone, total_weight);
            optimizer_.apply(alone, {first_update + i, rates[i], strengths[i], cost > previous_cost});
            previous_cost = cost;
        }
        return i;
    }

  private:
    static Method checked(Method method) {
        require(method.blocks.size() == 2, "Each block needs its settings.");
        require(method.dropouts.empty() && method.norms.empty(),
                "A graph takes neither dropout nor norm limits.");
        return method;
    }

    // weigh(tape, first row) gives the weighted sum of the built-in loss over the tape's chunk.
    auto weigher(const Data<T>& data) const {
        require(method_.loss.has_value(), "A user's loss cannot run in the kernels.");
        const Loss<T>& loss = kernels_.losses.entries[*method_.loss];
        require(data.n_targets <= shape_.n_outputs() &&
                    loss.accepts(shape_.n_outputs(), data.n_targets, loss_constants_.size()),
                "The targets, the outputs and the constants of the loss do not fit each other.");
        LossPanel<T> settings = {};
        settings.constants = loss_constants_.data();
        settings.n_constants = loss_constants_.size();
        settings.n_outputs = shape_.n_outputs();
        settings.n_targets = data.n_targets;
        settings.parameter = T(method_.loss_parameter);
        return [&data, &loss, settings](Tape<T>& tape, Index) { return tape.weigh(data, loss, settings); };
    }

    Index padded_size() const { return round_up(shape_.n_parameters, kernels_.lanes); }

    // Allocates everything that batches of this size need, and returns how many threads to use.
    Index prepare(const Data<T>& data, Index batch_size, Index n_threads) {
        check_width(shape_, data);
        n_threads = useful_threads(shape_, batch_size, n_threads);
        while (Index(tapes_.size()) < n_threads) tapes_.emplace_back(kernels_, shape_, true);
        gradients_.reserve(times(std::min(ceil_divide(batch_size, TASK_ROWS), ROUND_TASKS), padded_size()));
        return n_threads;
    }

    // Adds the rows' gradient to the buffer. seed(tape, first row) gives the tape the derivative
    // by its outputs, and returns its loss.
    template <class Seed>
    double add_rows(Team& team, const Data<T>& data, const Index* rows, Index n_rows, bool fresh,
                    const Seed& seed) {
        if (fresh) std::fill_n(state_.gradient, state_.n_parameters, T(0));
        double total = 0, losses[ROUND_TASKS];
        for (Index start = 0; start < n_rows; start += ROUND_TASKS * TASK_ROWS) {
            const Index n_tasks = std::min(ceil_divide(n_rows - start, TASK_ROWS), ROUND_TASKS);
            team.run(n_tasks, [&](Index task, Index thread) {
                Tape<T>& tape = tapes_[thread];
                double summed = 0;
                tape.forward(state_.weights, data, rows, Range{start, n_rows}.part(task, TASK_ROWS),
                             T(method_.flat_spot), [&](Index first) {
                                 summed += seed(tape, first);
                                 tape.backward(state_.weights);
                             });
                tape.collect(gradients_.data() + task * padded_size());
                losses[task] = summed;
            });
            for (Index task = 0; task < n_tasks; ++task) {
                kernels_.add_scaled(state_.gradient, gradients_.data() + task * padded_size(), 1,
                                    state_.n_parameters);
                total += losses[task];
            }
        }
        return total;
    }

    const Kernels<T>& kernels_;
    const Shape& shape_;
    const Method method_;
    const State<T> state_;
    const std::vector<T> loss_constants_;
    Optimizer<T> optimizer_;
    std::vector<Tape<T>> tapes_;  // by thread
    Buffer<T> gradients_;         // by task
};

}  // namespace skmlp::graph
