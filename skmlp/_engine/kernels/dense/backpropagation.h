// The gradient of one block of rows, in two phases. First the threads split the rows, for the
// forward and backward passes. Then they split the parameters, and each sums over all the rows.
// No sum is shared between threads, so their number cannot change a result.
#pragma once

#include "pieces.h"
#include "sparse.h"

namespace skmlp::dense {

// A task of the first phase has at most this many rows, which share each fetch of the weights.
constexpr Index TASK_ROWS = 128;
// Where threads split a layer's units too, they take multiples of this: whole vectors.
constexpr Index TASK_UNITS = 16;

enum class Passes { FORWARD, BACKWARD, BOTH };

template <class T>
class Backpropagation {
  public:
    Backpropagation(const Model<T>& model, const Pieces& pieces)
        : model_(model), kernels_(model.kernels), shape_(model.shape), pieces_(pieces) {}

    // Allocates all that blocks of up to `block_rows` consecutive ones of these rows will need.
    void reserve(const Data<T>& data, const Index* rows, Index count, Index block_rows,
                 Index n_threads) {
        const Index n_panels = ceil_divide(block_rows, kernels_.panel);
        if (!tape_ || tape_->sparse != data.sparse || tape_->n_targets != data.n_targets)
            tape_.emplace(shape_, kernels_, true, data.sparse, data.n_targets);
        tape_->reserve(n_panels);
        if (data.sparse) sparse_.reserve(data, rows, count, block_rows, pieces_.first_layer_rows);

        strip_stride_ = (n_panels * kernels_.panel + 1) * kernels_.panel;
        first_strips_.assign(1, 0);
        for (Index layer = 0; layer < shape_.n_layers(); ++layer) {
            const Index n_strips = ceil_divide(shape_.width(layer + 1), kernels_.panel);
            first_strips_.push_back(first_strips_.back() + (uses_strips(layer) ? n_strips : 0));
        }
        strips_.reserve(times(first_strips_.back(), strip_stride_));
        scratch_stride_ = round_up(pieces_.largest + kernels_.lanes, 64);
        scratch_.reserve(times(n_threads, scratch_stride_));
    }

    Pass<T> pass_over(const Rows<T>& rows) const { return {model_, *tape_, rows}; }

    // The first phase. turn(pass, panel) runs between the passes, and must leave the outputs'
    // deltas.
    template <class Turn>
    void propagate(Team& team, const Rows<T>& rows, const Turn& turn,
                   Passes passes = Passes::BOTH) {
        const bool forward = passes != Passes::BACKWARD, backward = passes != Passes::FORWARD;
        Pass<T> pass{model_, *tape_, rows};
        if (forward && rows.data.sparse) pass.noisy = sparse_.read(rows);
        const Range panels = pass.panels();
        if (team.size() > panels.size()) return by_layer(team, pass, turn, forward, backward);
        const Index rounds = ceil_divide(pass.rows.count, TASK_ROWS * team.size());
        const Index n_tasks = std::min(panels.size(), rounds * team.size());
        team.run(n_tasks, [&](Index task, Index) {
            const Range some = {panels.end * task / n_tasks, panels.end * (task + 1) / n_tasks};
            if (forward) pass.forward(some);
            for (Index panel = some.begin; panel < some.end; ++panel) turn(pass, panel);
            if (!backward) return;
            transpose_deltas(pass, shape_.n_layers(), some, {0, shape_.n_outputs()});
            for (Index layer = shape_.n_layers() - 1; layer >= 0; --layer)
                backward_layer(pass, layer, some, pass.learning_units(layer));
        });
    }

    // The second phase. It calls use(span, gradient) for each span, which may change its weights.
    template <class Use>
    void sum_gradients(Team& team, const Rows<T>& rows, const Use& use) const {
        const Pass<T> pass{model_, *tape_, rows};
        // With sparse rows, the first pieces are the first layer's.
        const Index first = rows.by_column ? ceil_divide(shape_.n_inputs, pieces_.first_layer_rows) : 0;
        team.run(pieces_.pieces.size() - first, [&](Index number, Index thread) {
            const Piece& piece = pieces_.pieces[first + number];
            const Range spans = {piece.span, piece.span + piece.n_spans()};
            T* gradient = scratch_.data() + thread * scratch_stride_;
            sum_gradient(pass, piece, gradient);
            for (Index span = spans.begin; span < spans.end; gradient += pieces_.spans[span++].size)
                use(span, gradient);
        });
    }

    // What that leaves out under `Rows::by_column`. The calls are those of `for_columns`.
    template <class Fetch, class Use>
    void sum_columns(Team& team, const Rows<T>& rows, const Fetch& fetch, const Use& use) const {
        const Pass<T> pass{model_, *tape_, rows};
        team.run(sparse_.n_parts(), [&](Index part, Index thread) {
            sparse_.for_columns(pass, part, scratch_.data() + thread * scratch_stride_, fetch, use);
        });
    }

  private:
    // With more threads than panels, each layer is a phase of its own, split by units as well.
    template <class Turn>
    void by_layer(Team& team, const Pass<T>& pass, const Turn& turn, bool forward, bool backward) {
        const Index n_panels = pass.panels().size();
        auto split = [&](Range units, const auto& work) {
            const Index wanted = ceil_divide(units.size() * n_panels, 2 * team.size());
            const Index length = round_up(std::max<Index>(wanted, 1), TASK_UNITS);
            team.run(ceil_divide(units.size(), length) * n_panels, [&](Index task, Index) {
                work(Range{task % n_panels, task % n_panels + 1},
                     units.part(task / n_panels, length));
            });
        };
        if (forward)
            team.run(n_panels, [&](Index panel, Index) { pass.read_rows({panel, panel + 1}); });
        for (Index layer = 0; forward && layer < shape_.n_layers(); ++layer)
            split({0, shape_.width(layer + 1)},
                  [&](Range panels, Range units) { pass.forward_layer(layer, panels, units); });
        team.run(n_panels, [&](Index panel, Index) {
            if (forward) pass.finish_outputs(panel);
            turn(pass, panel);
            if (backward)
                transpose_deltas(pass, shape_.n_layers(), {panel, panel + 1},
                                 {0, shape_.n_outputs()});
        });
        for (Index layer = shape_.n_layers() - 1; backward && layer >= 0; --layer)
            split(pass.learning_units(layer),
                  [&](Range panels, Range units) { backward_layer(pass, layer, panels, units); });
    }

    void backward_layer(const Pass<T>& pass, Index layer, Range panels, Range units) const {
        pass.backward_layer(layer, panels, units);
        if (layer > 0) transpose_deltas(pass, layer, panels, units);
    }

    bool is_sparse(Index layer) const { return layer == 0 && tape_->sparse; }
    bool uses_strips(Index layer) const {
        return !is_sparse(layer) && 2 * shape_.width(layer + 1) > kernels_.lanes;
    }
    T* strips(Index layer) const { return strips_.data() + first_strips_[layer] * strip_stride_; }

    // The gradient of the layer below a level needs that level's deltas row by row.
    void transpose_deltas(const Pass<T>& pass, Index level, Range panels, Range units) const {
        const Index size = kernels_.panel;
        for (Index panel = panels.begin; panel < panels.end; ++panel) {
            const T* deltas = tape_->deltas(panel, level) + units.begin * size;
            if (is_sparse(level - 1))
                kernels_.scatter(tape_->row_major(panel) + units.begin, shape_.width(level), deltas,
                                 units.size(), pass.rows_of(panel).size());
            else if (const RoundedProducts<T>* rounded = pass.rounded(level - 1))
                rounded->to_strips(strips(level - 1) + panel * size * size / 2, strip_stride_,
                                   deltas, units.begin, units.size());
            else if (uses_strips(level - 1))
                kernels_.to_strips(strips(level - 1) + panel * size * size, strip_stride_, deltas,
                                   units.begin, units.size());
        }
    }

    void sum_gradient(const Pass<T>& pass, const Piece& piece, T* gradient) const {
        const auto [kind, level, units, span] = piece;
        auto rows_from = [&, first = units.begin](const T* first_panel) {
            return Panels<T>{first_panel + first * kernels_.panel, tape_->stride, pass.rows.count};
        };
        if (kind == Piece::EMBEDDING)
            sum_embedding(pass, piece, gradient);
        else if (kind == Piece::LINEAR_PATH && tape_->sparse)
            linear_path::sparse_gradient(pass, units, gradient);
        else if (kind == Piece::LINEAR_PATH)
            multiply_deltas(pass, shape_.n_layers() - 1, rows_from(tape_->columns(0)), units.size(),
                            gradient);
        else if (kind == Piece::GAINS)
            kernels_.sum_rows(gradient, rows_from(tape_->units(0, level, {}).gap), units.size());
        else if (kind == Piece::INTERCEPT)
            kernels_.sum_rows(gradient, rows_from(tape_->deltas(0, level)), units.size());
        else if (is_sparse(level))
            sparse_.gradient(pass, units, gradient);
        else if (const RoundedProducts<T>* rounded = pass.rounded(level))
            rounded->wide_gradient(gradient, rows_from(tape_->values(0, level)), units.size(),
                                   strips(level), strip_stride_, shape_.width(level + 1));
        else if (kind == Piece::SCALED_COEF)
            sum_scaled(pass, rows_from(tape_->units(0, 0, {}).gap), units, gradient);
        else
            multiply_deltas(pass, level, rows_from(tape_->values(0, level)), units.size(),
                            gradient);
    }

    // gradient = inputsᵀ · the deltas of a layer's outputs, without rounding.
    void multiply_deltas(const Pass<T>& pass, Index layer, Panels<T> inputs, Index n_inputs,
                         T* gradient) const {
        const Index fan_out = shape_.width(layer + 1);
        if (uses_strips(layer) && !pass.rounded(layer))
            kernels_.wide_gradient(gradient, inputs, n_inputs, strips(layer), strip_stride_,
                                   fan_out);
        else
            kernels_.narrow_gradient(gradient, inputs, n_inputs, tape_->deltas(0, layer + 1),
                                     fan_out);
    }

    void sum_scaled(const Pass<T>& pass, Panels<T> unscaled, Range units, T* gradient) const {
        const Layer& layer = shape_.layers[0];
        multiply_deltas(pass, 0, unscaled, units.size(), gradient);
        kernels_.split_gradient(gradient, model_.array(layer.coef, units.begin * layer.fan_out),
                                model_.array(shape_.input_scale, units.begin), units.size(),
                                layer.fan_out);
    }

    void sum_embedding(const Pass<T>& pass, const Piece& piece, T* gradient) const {
        const Embedder& e = *shape_.embedder;
        const Index n_waves = piece.units.size() * e.n_waves;
        const Index per_column = (e.n_waves + e.n_ramps) * e.n_outputs;
        std::fill_n(gradient, 2 * n_waves + piece.units.size() * per_column, T(0));
        Basis<T> sums = {};
        for (Index i = 0; i < piece.units.size(); ++i) {
            const Index column = piece.units.begin + i;
            sums.frequency = gradient + i * e.n_waves;
            sums.phase = sums.frequency + n_waves;
            sums.mixing = gradient + 2 * n_waves + i * per_column;
            const T* values = tape_->columns(0) + e.columns[column] * kernels_.panel;
            const Index first_unit = shape_.n_inputs + column * e.n_outputs;
            kernels_.embedding_gradient(sums, {values, tape_->stride, pass.rows.count},
                                        tape_->deltas(0, 0) + first_unit * kernels_.panel,
                                        shape_.basis(model_.arrays.data(), column));
        }
    }

    const Model<T>& model_;
    const Kernels<T>& kernels_;
    const Shape& shape_;
    const Pieces& pieces_;
    std::optional<Tape<T>> tape_;
    SparseBlock<T> sparse_;
    Buffer<T> strips_, scratch_;
    std::vector<Index> first_strips_;  // by layer
    Index strip_stride_ = 0, scratch_stride_ = 0;
};

}  // namespace skmlp::dense
