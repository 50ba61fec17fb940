// For a processor that is only emulated, where there is no Python: its own vector kernels must
// agree with those on generic vectors, which the Python tests compare with the array engine.
#include <cstdio>
#include <random>

#include "dense/engine.h"
#include "dispatch.h"

using namespace skmlp;

// Costs and weights after a few updates. The trial's number picks the options.
template <class T>
std::vector<T> train(const Kernels<T>& table, Index trial) {
    std::mt19937 engine(trial);
    auto draw = [&](Index count, double low, double high) {
        std::vector<T> values(count);
        for (T& value : values) value = T(std::uniform_real_distribution<>(low, high)(engine));
        return values;
    };
    const Index n_rows = 300, n_inputs = 19, batch_size = trial % 2 ? 150 : 100;
    const Index n_outputs = 1 + trial % 4, activation = trial % table.activations.size;
    const dense::Embedder embedder = {{1, 4}, 3, 2, 5, {-1, 0, 0.5, -1}, {1, 2, 1, 1}};
    dense::Shape shape(n_inputs);
    shape.add_embedder(embedder);
    shape.add_scales();
    for (Index layer = 0; layer < 2; ++layer) {
        shape.add_linear(layer, layer ? 17 : 37);
        shape.add_nonlinearity(layer, activation, true);
    }
    shape.add_linear(2, n_outputs);

    Method method = {};
    method.loss = trial % table.losses.size, method.rule = trial % table.rules.size;
    method.loss_parameter = 1.4;
    method.rule_settings = {0.8, 0.9, 1e-2, 0.1, 0.125, 0.1, 1.2, 0.5, 0.01, 0.2, 0.9, 0.3, 3};
    method.blocks.assign(shape.blocks.size(), {1, 0.1, 0.1, 0.001, 0.01, false, 0, 0});
    BlockSettings& matrix = method.blocks[shape.layers[1].coef];
    matrix.fan_in = 37, matrix.fan_out = 17;
    method.dropouts = {{1, trial % table.dropouts.size, 0.2}};
    method.norms = {{1, 0.5, 1, true}};
    method.clip_norm = trial % 3 ? 0 : 0.5;
    const Loss<T>& loss = table.losses.entries[*method.loss];
    const Index n_targets = std::string(loss.name) == "softmax" ? 1 : n_outputs;
    for (double k = 0; !loss.accepts(n_outputs, n_targets, method.loss_constants.size()); ++k)
        method.loss_constants.push_back(k + 0.25);

    const Index size = shape.n_parameters;
    auto X = draw(n_rows * n_inputs, -2, 2), y = draw(n_rows * n_targets, 0.1, 1);
    auto weights = draw(size, -0.3, 0.3), slots = draw(3 * size, 0.1, 0.2), gradient = weights;
    Data<T> data;
    data.n_rows = n_rows, data.n_inputs = n_inputs, data.n_targets = n_targets;
    data.values = X.data(), data.targets = y.data();
    std::vector<Index> rows(n_rows);
    std::iota(rows.rbegin(), rows.rend(), 0);

    dense::Engine<T> trainer(table, shape, method,
                             {weights.data(), slots.data(), gradient.data(), size, 3}, 7);
    double rates[] = {0.01, 0.02, 0.01}, strengths[] = {1, 0.5, 1}, previous_cost = 0,
           costs[6] = {};
    trainer.train(data, rows.data(), n_rows, batch_size, 0, rates, strengths, 2, previous_cost,
                  costs);
    weights.insert(weights.end(), costs, costs + 6);
    return weights;
}

template <class T>
bool agree(double tolerance) {
    double worst = 0;
    for (Index trial = 0; trial < 32; ++trial) {
        const auto found = train(baseline::kernels(T()), trial);
        const auto expected = train(generic512::kernels(T()), trial);
        for (std::size_t i = 0; i < found.size(); ++i) {
            const double error = std::abs(found[i] - expected[i]) / (1 + std::abs(expected[i]));
            worst = std::isnan(error) ? INFINITY : std::max(worst, error);
        }
    }
    std::printf("float%zu: the largest difference is %.1e\n", 8 * sizeof(T), worst);
    return worst < tolerance;
}

int main() { return agree<float>(1e-5) && agree<double>(1e-12) ? 0 : 1; }
