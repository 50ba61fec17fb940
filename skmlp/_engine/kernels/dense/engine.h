// `Engine` of interface.py, for a layered network. Its callers have checked the row indices.
#pragma once

#include "../dispatch.h"
#include "evaluate.h"
#include "groups.h"
#include "tables.h"

namespace skmlp::dense {

// BLOCK_ROWS of interface.py.
constexpr Index BLOCK_ROWS = 1024;
static_assert(BLOCK_ROWS <= MAX_ROUNDED_ROWS);

// The rows of one update, or some of them.
struct Batch {
    const Index* rows;
    Index n_rows;
    Index n_known_rows;      // how far `rows` goes on
    const Index* positions;  // null for 0, 1, 2 ...
    Index update;
    double strength;
};

template <class T>
class Engine {
  public:
    Engine(const Kernels<T>& kernels, const Shape& shape, Method method, State<T> state,
           std::uint32_t seed)
        : method_(checked(std::move(method), shape, state)),
          model_{kernels, shape, {}, {}, scales_by_weights(kernels, shape, method_)},
          state_(state),
          seed_(seed),
          loss_constants_(method_.loss_constants.begin(), method_.loss_constants.end()),
          pieces_(shape, kernels.tile_units, model_.scales_by_weights),
          optimizer_(kernels, method_, state, pieces_.spans),
          tables_(model_, method_, state),
          backpropagation_(model_, pieces_),
          groups_(model_, pieces_),
          noises_(shape.n_layers() + 1) {
        for (const Block& block : shape.blocks)
            model_.arrays.push_back(state.weights + block.start);
        model_.rounded.resize(shape.n_layers());
        for (Index layer : method_.rounded_layers) model_.rounded[layer] = rounded_products<T>();
    }

    Index n_outputs() const { return model_.shape.n_outputs(); }
    void weights_changed() { optimizer_.weights_changed(), tables_.clean = false; }

    void outputs(const Data<T>& data, const Index* rows, Index n_rows, Index n_threads, T* result) {
        model_.check(data);
        predict(model_, data, rows, n_rows, n_threads, result);
    }

    double loss(const Data<T>& data, const Index* rows, Index n_rows, Index n_threads) {
        model_.check(data);
        return sum_losses(model_, data, rows, n_rows, n_threads, loss_for(data),
                          loss_settings(data));
    }

    double add_gradient(const Data<T>& data, const Batch& batch, bool fresh, Index n_threads) {
        loss_for(data);
        Team team(prepare(data, batch.rows, batch.n_rows, batch.n_rows, n_threads));
        start_gradient(fresh);
        return add_blocks(team, data, batch, fresh);
    }

    // The same with a user's loss. For each block, custom(range of the batch's rows) replaces the
    // outputs in `matrix` by their weighted derivative, and returns the weighted sum of the losses.
    template <class Custom>
    double add_custom_gradient(const Data<T>& data, const Batch& batch, bool fresh, Index n_threads,
                               T* matrix, const Custom& custom) {
        require(!method_.loss, "This engine has a built-in loss.");
        n_threads = prepare(data, batch.rows, batch.n_rows, batch.n_rows, n_threads);
        start_gradient(fresh);
        auto write = [&](const Pass<T>& pass, Index panel) { pass.write_outputs(panel, matrix); };
        auto read = [&](const Pass<T>& pass, Index panel) { pass.read_deltas(panel, matrix); };
        return for_blocks(data, batch, fresh, [&](const Rows<T>& rows, Range range, auto keep) {
            {  // The user's code runs between two teams, in the floating-point mode that it
               // expects.
                Team team(n_threads);
                backpropagation_.propagate(team, rows, write, Passes::FORWARD);
            }
            const double summed = custom(range);
            Team team(n_threads);
            backpropagation_.propagate(team, rows, read, Passes::BACKWARD);
            backpropagation_.sum_gradients(team, rows, keep);
            tables_.add_gradient(team, backpropagation_.pass_over(rows));
            return summed;
        });
    }

    double finish_gradient(double total_weight, Index n_threads) {
        Team team(Team::useful_threads(update_work(), n_threads));
        optimizer_.finish(team, total_weight);
        tables_.finish(team, total_weight);
        return optimizer_.penalty(team, total_weight);
    }

    void apply(const Update& update, Index n_threads) {
        Team team(Team::useful_threads(update_work(), n_threads));
        optimizer_.apply(team, update);
        tables_.apply(team, update.rate);
        limit_norms(team);
        project(team);
    }

    // Writes a mean loss and a penalty for each update to `costs`, and returns how many there are.
    Index train(const Data<T>& data, const Index* rows, Index n_rows, Index batch_size,
                Index first_update, const double* rates, const double* strengths, Index n_threads,
                double& previous_cost, double* costs) {
        loss_for(data);
        Team team(prepare(data, rows, n_rows, std::min(batch_size, n_rows), n_threads));
        start_gradient(true);
        Index i = 0;
        for (Index start = 0; start < n_rows; start += batch_size, ++i) {
            const Batch batch = {rows + start,     std::min(batch_size, n_rows - start),
                                 n_rows - start,   nullptr,
                                 first_update + i, strengths[i]};
            if (!step(team, data, batch, rates[i], previous_cost, costs + 2 * i)) return i + 1;
        }
        tables_.clean = true;
        return i;
    }

  private:
    static Method checked(Method method, const Shape& shape, const State<T>& state) {
        require(state.n_parameters == shape.n_parameters, "The weights do not fit the network.");
        require(method.blocks.size() == shape.blocks.size(), "Each block needs its settings.");
        auto exists = [&](Index layer) { return 0 <= layer && layer < shape.n_layers(); };
        for (const DropoutSettings& dropout : method.dropouts)
            require(exists(dropout.layer), "A dropout names a layer that does not exist.");
        for (const NormSettings& norm : method.norms)
            require(exists(norm.layer), "A norm limit names a layer that does not exist.");
        for (Index layer : method.rounded_layers)
            require(exists(layer) && 16 <= shape.width(layer + 1) &&
                        shape.width(layer + 1) <= MAX_ROUNDED_UNITS,
                    "Only a layer of 16 to 2,048 units can have its products rounded.");
        return method;
    }

    // The first layer must be linear in the scales. Rounding is not, nor is alpha dropout.
    static bool scales_by_weights(const Kernels<T>& kernels, const Shape& shape,
                                  const Method& method) {
        bool linear = true;
        for (Index layer : method.rounded_layers) linear &= layer != 0;
        for (const DropoutSettings& dropout : method.dropouts)
            linear &= dropout.layer != 0 || kernels.dropouts.entries[dropout.kind].on_entries;
        return linear && shape.input_scale != NONE;
    }

    const Loss<T>& loss_for(const Data<T>& data) const {
        require(method_.loss.has_value(), "A user's loss cannot run in the kernels.");
        const Loss<T>& loss = model_.kernels.losses.entries[*method_.loss];
        require(loss.accepts(n_outputs(), data.n_targets, loss_constants_.size()),
                "The targets, the outputs and the constants of the loss do not fit each other.");
        return loss;
    }

    LossPanel<T> loss_settings(const Data<T>& data) const {
        LossPanel<T> settings = {};
        settings.constants = loss_constants_.data();
        settings.n_constants = loss_constants_.size();
        settings.n_outputs = n_outputs();
        settings.n_targets = data.n_targets;
        settings.parameter = T(method_.loss_parameter);
        return settings;
    }

    double update_work() const { return optimizer_.work(); }

    // The other blocks' first sums overwrite the buffer, but the tables only ever add to it.
    void start_gradient(bool fresh) {
        if (fresh) tables_.clear();
        tables_.clean = false;
    }

    // Allocates everything that batches of these rows need, and returns how many threads to use.
    Index prepare(const Data<T>& data, const Index* rows, Index n_rows, Index batch_size,
                  Index n_threads) {
        model_.check(data);
        const Index block_rows = std::min(batch_size, BLOCK_ROWS);
        const bool grouped = groups_.suit(data, block_rows);
        // Without groups far more data passes between threads, so each needs more work to pay.
        const double work = 3 * model_.work(data, block_rows) + update_work();
        n_threads = Team::useful_threads(grouped ? work : work / 2, n_threads);
        if (grouped) {
            n_threads = std::min(n_threads, ceil_divide(block_rows, GROUP_ROWS));
            groups_.reserve(data, block_rows, n_threads);
        }
        // A short last block and a user's loss go without groups.
        const bool all_rows = !grouped || !method_.loss;
        backpropagation_.reserve(data, rows, n_rows, all_rows ? block_rows : GROUP_ROWS, n_threads);
        return n_threads;
    }

    // Returns false, and changes no weight, if the cost is not finite.
    bool step(Team& team, const Data<T>& data, const Batch& batch, double rate,
              double& previous_cost, double* costs) {
        // Where one block is the whole gradient and no global norm is needed, each piece of it is
        // used while it is in the cache, and the gradient buffer is never touched.
        const bool fused = batch.n_rows <= BLOCK_ROWS && method_.clip_norm == 0;
        Rows<T> rows = rows_of(data, batch, Range{0, batch.n_rows}.part(0, BLOCK_ROWS));
        rows.by_column = fused && steps_by_column(data, batch);
        const double summed = fused ? propagate(team, rows) : add_blocks(team, data, batch, true);
        const double total_weight = data.total_weight(batch.rows, batch.n_rows);
        costs[0] = summed / total_weight;
        costs[1] = optimizer_.penalty(team, total_weight);
        const double cost = costs[0] + costs[1];
        if (!std::isfinite(cost)) return false;

        const Update update = {batch.update, rate, batch.strength, cost > previous_cost};
        if (fused) {
            optimizer_.plan(update, total_weight);
            sum_gradients(team, rows,
                          [&](Index span, const T* sum) { optimizer_.step(span, sum); });
            if (rows.by_column) step_columns(team, rows);
            optimizer_.step_matrices(team);
        } else {
            optimizer_.finish(team, total_weight);
            optimizer_.apply(team, update);
        }
        const Range all = {0, model_.shape.tables.empty() ? 0 : batch.n_rows};
        for (Index block = 0; block * BLOCK_ROWS < all.end; ++block) {
            const Rows<T> some = rows_of(data, batch, all.part(block, BLOCK_ROWS));
            tables_.step(team, backpropagation_.pass_over(some), rate, total_weight);
        }
        limit_norms(team);
        project(team);
        previous_cost = cost;
        return true;
    }

    // Whether to pass over the first layer's weights of absent columns. The bits are the same.
    bool steps_by_column(const Data<T>& data, const Batch& batch) const {
        return data.sparse && optimizer_.rests_without_gradient(model_.shape.layers[0].coef) &&
               2 * data.entries_per_row() * double(batch.n_rows) < double(data.n_inputs);
    }

    void step_columns(Team& team, const Rows<T>& rows) {
        const Layer& layer = model_.shape.layers[0];
        const Index first = model_.shape.blocks[layer.coef].start, size = layer.fan_out;
        auto fetch = [&](Index column) {
            prefetch(state_.weights + first + column * size, size);
            prefetch(state_.slots + first + column * size, size);
        };
        backpropagation_.sum_columns(team, rows, fetch, [&](Index column, const T* gradient) {
            optimizer_.step_part({layer.coef, first + column * size, size}, gradient);
        });
    }

    Rows<T> rows_of(const Data<T>& data, const Batch& batch, Range block) {
        for (const DropoutSettings& dropout : method_.dropouts) {
            const Dropout<T>& kind = model_.kernels.dropouts.entries[dropout.kind];
            const Noise noise = dropout.noise(seed_, batch.update, batch.strength);
            require(0 <= noise.rate && noise.rate < 1,
                    "A dropout rate must be at least 0 and below 1.");
            require(kind.on_entries || !data.sparse || dropout.layer > 0,
                    "This kind of dropout cannot be applied to sparse rows.");
            noises_[dropout.layer] = {noise.rate > 0 ? &kind : nullptr, noise};
        }
        if (!method_.dropouts.empty() || !model_.shape.tables.empty())
            for (Index i = block.begin; i < block.end; ++i)
                positions_[i - block.begin] =
                    std::uint32_t(batch.positions ? batch.positions[i] : i);
        return {data,
                batch.rows + block.begin,
                block.size(),
                batch.n_known_rows - block.begin,
                noises_.data(),
                positions_,
                T(method_.flat_spot),
                &method_,
                DropoutSettings{-1, 0, 0}.noise(seed_, batch.update, 0).key};
    }

    // Both passes over a block, with the built-in loss between them. Returns the block's loss.
    double propagate(Team& team, const Rows<T>& rows) {
        const Loss<T>& loss = model_.kernels.losses.entries[*method_.loss];
        const LossPanel<T> settings = loss_settings(rows.data);
        auto weigh = [&](const Pass<T>& pass, Index panel, Index first_panel = 0) {
            losses_[first_panel + panel] = pass.weigh(panel, loss, settings);
        };
        if (groups_.suit(rows.data, rows.count))
            groups_.propagate(team, rows, weigh);
        else
            backpropagation_.propagate(team, rows, weigh);
        return std::accumulate(losses_, losses_ + ceil_divide(rows.count, model_.kernels.panel),
                               0.0);
    }

    // After `propagate`, calls use(span, gradient) for each span.
    template <class Use>
    void sum_gradients(Team& team, const Rows<T>& rows, const Use& use) const {
        if (groups_.suit(rows.data, rows.count))
            groups_.sum_gradients(team, use);
        else
            backpropagation_.sum_gradients(team, rows, use);
        tables_.add_gradient(team, backpropagation_.pass_over(rows));
    }

    // Sums add(rows, their range in the batch, keep) over the blocks of a batch. keep(span,
    // gradient) adds to the gradient buffer.
    template <class Add>
    double for_blocks(const Data<T>& data, const Batch& batch, bool fresh, const Add& add) {
        if (fresh && batch.n_rows == 0) std::fill_n(state_.gradient, state_.n_parameters, T(0));
        double total = 0;
        for (Index block = 0; block * BLOCK_ROWS < batch.n_rows; ++block) {
            const Range range = Range{0, batch.n_rows}.part(block, BLOCK_ROWS);
            total += add(rows_of(data, batch, range), range, [&](Index span, const T* gradient) {
                optimizer_.keep(span, gradient, fresh && block == 0);
            });
        }
        return total;
    }

    double add_blocks(Team& team, const Data<T>& data, const Batch& batch, bool fresh) {
        return for_blocks(data, batch, fresh, [&](const Rows<T>& rows, Range, auto keep) {
            const double summed = propagate(team, rows);
            sum_gradients(team, rows, keep);
            return summed;
        });
    }

    void limit_norms(Team& team) {
        constexpr Index UNITS = 64;
        for (const NormSettings& norm : method_.norms) {
            const Layer& layer = model_.shape.layers[norm.layer];
            T* coef = state_.weights + model_.shape.blocks[layer.coef].start;
            T* bias = state_.weights + model_.shape.blocks[layer.intercept].start;
            team.run(ceil_divide(layer.fan_out, UNITS), [&](Index part, Index) {
                const Range units = Range{0, layer.fan_out}.part(part, UNITS);
                model_.kernels.limit_norms(
                    coef + units.begin, norm.include_bias ? bias + units.begin : nullptr,
                    layer.fan_in, layer.fan_out, units.size(), T(norm.min_norm), T(norm.max_norm));
            });
            optimizer_.weights_changed();
        }
    }

    void project(Team& team) {
        const Shape& shape = model_.shape;
        if (shape.limits.empty()) return;
        team.run(shape.limits.size(), [&](Index number, Index) {
            const auto& [block, low, high] = shape.limits[number];
            if (method_.blocks[block].frozen) return;
            T* weights = state_.weights + shape.blocks[block].start;
            for (std::size_t i = 0; i < low.size(); ++i)
                weights[i] = std::min(std::max(weights[i], T(low[i])), T(high[i]));
        });
        optimizer_.weights_changed();
    }

    const Method method_;
    Model<T> model_;
    const State<T> state_;
    const std::uint32_t seed_;
    const std::vector<T> loss_constants_;
    const Pieces pieces_;
    Optimizer<T> optimizer_;
    Tables<T> tables_;
    Backpropagation<T> backpropagation_;
    Groups<T> groups_;
    std::vector<LevelNoise<T>> noises_;
    std::uint32_t positions_[BLOCK_ROWS] = {};
    double losses_[BLOCK_ROWS];  // by panel
};

}  // namespace skmlp::dense
