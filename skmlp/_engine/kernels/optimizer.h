// `Updater` of updater.py, for any network: from a summed gradient to new weights.
#pragma once

#include <cmath>
#include <string_view>

#include "method.h"
#include "orthogonal.h"

namespace skmlp {

// Neighbouring parameters of one block. The spans cover all but the tables, and depend only on the
// network. Every sum over parameters is taken span by span, so threads cannot change its order.
struct Span {
    Index block, start, size;
};

template <class T>
struct State {
    T *weights, *slots, *gradient;
    Index n_parameters, n_slots;
};

// What differs from one update to the next.
struct Update {
    Index number;
    double rate, strength;
    bool cost_rose;
};

template <class T>
class Optimizer {
  public:
    Optimizer(const Kernels<T>& kernels, const Method& method, State<T> state,
              std::vector<Span> spans)
        : kernels_(kernels),
          method_(method),
          state_(state),
          spans_(std::move(spans)),
          magnitudes_(spans_.size()),
          squares_(spans_.size()),
          steps_(method.blocks.size()) {
        if (method.rule) rule_ = &kernels.rules.entries[*method.rule];
        require(!rule_ || state.n_slots >= rule_->n_slots, "The update rule needs more slots.");
        for (const BlockSettings& block : method.blocks) penalised_ |= penalised(block);
        for (const Span& span : spans_) n_spanned_ += span.size;
        for (Index block = 0; block < Index(steps_.size()); ++block)
            if (steps_whole(block)) add_matrix(block);
    }

    // About how many multiply-adds an update takes as long as.
    double work() const { return 16.0 * double(n_spanned_) + matrix_work_; }

    const Span& span(Index number) const { return spans_[number]; }
    bool frozen(Index number) const { return settings(number).frozen; }

    // To be called when anything but a step has changed the weights.
    void weights_changed() { measured_ = false; }

    // Steps measure the weights that they write, so in a run of them this reads no weight.
    double penalty(Team& team, double total_weight) {
        if (!penalised_) return 0;
        if (!measured_) team.run(spans_.size(), [&](Index i, Index) { measure(i); });
        measured_ = true;
        const double scale = 1 / total_weight;
        double total = 0;
        for (std::size_t i = 0; i < spans_.size(); ++i) {
            const BlockSettings& block = settings(i);
            if (block.alpha != 0 || block.l2 != 0)
                total += 0.5 * (block.alpha * scale + block.l2) * magnitudes_[i].squared;
            if (block.l1 != 0) total += block.l1 * magnitudes_[i].absolute;
        }
        return total;
    }

    // Puts a span's gradient into the gradient buffer, or adds it.
    void keep(Index number, const T* gradient, bool fresh) const {
        T* kept = state_.gradient + spans_[number].start;
        if (fresh)
            std::copy_n(gradient, spans_[number].size, kept);
        else
            kernels_.add_scaled(kept, gradient, 1, spans_[number].size);
    }

    void finish(Team& team, double total_weight) const {
        team.run(spans_.size(), [&](Index i, Index) {
            const auto [block, start, size] = spans_[i];
            if (frozen(i))
                std::fill_n(state_.gradient + start, size, T(0));
            else
                kernels_.finish(state_.gradient + start, state_.weights + start, size,
                                finishing(method_.blocks[block], total_weight));
        });
    }

    // One update from the finished gradient buffer.
    void apply(Team& team, const Update& update) {
        plan(update, std::nullopt, method_.clip_norm != 0 ? clip_factor(team) : 1);
        team.run(spans_.size(),
                 [&](Index i, Index) { step(i, state_.gradient + spans_[i].start); });
        step_matrices(team);
    }

    // Readies `step`. With a total weight, that takes summed gradients and finishes them itself.
    void plan(const Update& update, std::optional<double> total_weight, double clip_factor = 1) {
        require(rule_, "A user's update rule cannot run in the kernels.");
        const double t = double(update.number) + 1;
        Step step = {};
        step.clip_value = method_.clip_value;
        step.clip_factor = clip_factor;
        step.correction_1 = 1 - std::pow(method_.rule_settings.beta_1, t);
        step.root_correction_2 = std::sqrt(1 - std::pow(method_.rule_settings.beta_2, t));
        step.first = update.number == 0;
        step.cost_rose = update.cost_rose;
        for (std::size_t i = 0; i < steps_.size(); ++i) {
            const BlockSettings& block = method_.blocks[i];
            step.finish = total_weight ? finishing(block, *total_weight) : Finish{1, 0, 0};
            step.retained = 1 - update.rate * update.strength * block.decay;
            step.rate = update.rate * block.rate;
            step.measure_absolute = block.l1 != 0;
            steps_[i] = step;
        }
    }

    void step(Index number, const T* gradient) {
        if (frozen(number)) return;
        const auto [block, start, size] = spans_[number];
        const auto apply = steps_whole(block) ? rule_->aim : rule_->apply;
        magnitudes_[number] =
            apply(state_.weights + start, state_.slots + start, state_.n_parameters, gradient, size,
                  method_.rule_settings, steps_[block]);
    }

    // Whether a weight of this block, and its slots, stay as they are while its gradient is 0.
    bool rests_without_gradient(Index block) const {
        const BlockSettings& settings = method_.blocks[block];
        return rule_ && std::string_view(rule_->name) == "adagrad" && !penalised(settings) &&
               settings.decay == 0 && !settings.frozen && T(method_.rule_settings.epsilon) > 0;
    }

    // As `step`, for any weights of such a block.
    void step_part(const Span& part, const T* gradient) const {
        rule_->apply(state_.weights + part.start, state_.slots + part.start, state_.n_parameters,
                     gradient, part.size, method_.rule_settings, steps_[part.block]);
    }

    // Completes an update, once every span has had its `step`.
    void step_matrices(Team& team) {
        if (matrices_.empty()) return;
        // Threads share a matrix only where a phase of that is long enough to pay.
        if (matrix_work_ > 1e8 * double(matrices_.size()))
            for (const Matrix& matrix : matrices_) step_matrix(team, matrix);
        else
            team.run(matrices_.size(), [&](Index i, Index) {
                Team alone(1);
                step_matrix(alone, matrices_[i]);
            });
    }

  private:
    struct Matrix {
        Index block, start;
        std::vector<Index> spans;
        Orthogonalizer<T> orthogonalizer;
    };

    bool steps_whole(Index block) const {
        const BlockSettings& settings = method_.blocks[block];
        return rule_ && rule_->aim && settings.fan_in > 0 && !settings.frozen;
    }

    void add_matrix(Index block) {
        const BlockSettings& settings = method_.blocks[block];
        std::vector<Index> numbers;
        Index start = state_.n_parameters, size = 0;
        for (Index i = 0; i < Index(spans_.size()); ++i)
            if (spans_[i].block == block) {
                numbers.push_back(i);
                start = std::min(start, spans_[i].start);
                size += spans_[i].size;
            }
        require(
            size > 0 && size % settings.fan_in == 0 && size / settings.fan_in == settings.fan_out,
            "The shape of a matrix does not fit its block.");
        matrices_.push_back({block, start, numbers, {kernels_, settings.fan_in, settings.fan_out}});
        matrix_work_ += matrices_.back().orthogonalizer.work() * method_.rule_settings.n_steps;
    }

    void step_matrix(Team& team, const Matrix& matrix) {
        const RuleSettings& rule = method_.rule_settings;
        const T* direction = state_.slots + state_.n_parameters + matrix.start;
        matrix.orthogonalizer.add(team, state_.weights + matrix.start, direction, rule.n_steps,
                                  -steps_[matrix.block].rate * rule.rms);
        for (Index span : matrix.spans) measure(span);
    }

    void measure(Index number) {
        if (penalised(settings(number)))
            magnitudes_[number] = kernels_.measure(state_.weights + spans_[number].start,
                                                   spans_[number].size, settings(number).l1 != 0);
    }

    static bool penalised(const BlockSettings& block) {
        return block.alpha != 0 || block.l1 != 0 || block.l2 != 0;
    }

    static Finish finishing(const BlockSettings& block, double total_weight) {
        return {1 / total_weight, block.alpha / total_weight + block.l2, block.l1};
    }

    const BlockSettings& settings(Index number) const {
        return method_.blocks[spans_[number].block];
    }

    double clip_factor(Team& team) {
        team.run(spans_.size(), [&](Index i, Index) {
            squares_[i] = kernels_.clipped_squares(state_.gradient + spans_[i].start,
                                                   spans_[i].size, method_.clip_value);
        });
        double total = 0;
        for (double square : squares_) total += square;
        return method_.clip_norm / std::max(std::sqrt(total), method_.clip_norm);
    }

    const Kernels<T>& kernels_;
    const Method& method_;
    const State<T> state_;
    const Rule<T>* rule_ = nullptr;
    const std::vector<Span> spans_;
    std::vector<Magnitude> magnitudes_;
    std::vector<double> squares_;
    std::vector<Step> steps_;  // by block
    std::vector<Matrix> matrices_;
    double matrix_work_ = 0;
    Index n_spanned_ = 0;
    bool penalised_ = false, measured_ = false;
};

}  // namespace skmlp
