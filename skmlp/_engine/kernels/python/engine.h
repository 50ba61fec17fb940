// An engine as Python sees it. `Inner` is the engine of a kind of network, and `Shape` its network.
#pragma once

#include <atomic>

#include "../dense/engine.h"
#include "../dispatch.h"
#include "bindings.h"
#include "staged.h"

namespace skmlp::python {

template <class T, class Shape, class Inner>
class Engine {
  public:
    Engine(const Shape& shape, nb::handle method, nb::handle weights, nb::handle slots,
           nb::handle gradient, std::uint32_t seed)
        : weights_(weights, "weights", true),
          slots_(slots, "slots", true),
          gradient_(gradient, "gradient", true),
          shape_(shape),
          engine_(kernels<T>(), shape_, read_method(method), state(), seed) {}

    void weights_changed() {
        const Exclusive call(*this);
        engine_.weights_changed();
    }

    void outputs(const Staged<T>& staged, nb::handle indices, Index n_threads, nb::handle out) {
        const Rows rows(indices, staged.data);
        const View view(out, "out", true);
        T* result = view.as<T>({rows.count, shape_.n_outputs()});
        const Exclusive call(*this);
        engine_.outputs(staged.data, rows.first, rows.count, n_threads, result);
    }

    double loss(const Staged<T>& staged, nb::handle indices, Index n_threads) {
        const Rows rows(indices, staged.data);
        const Exclusive call(*this);
        return engine_.loss(staged.data, rows.first, rows.count, n_threads);
    }

    // custom(start, stop) finds the outputs of those rows at the top of `exchange`, and leaves
    // their weighted derivative there.
    double add_gradient(const Staged<T>& staged, nb::handle indices, nb::handle positions,
                        Index update, double strength, bool fresh, Index n_threads,
                        nb::handle custom, nb::handle exchange) {
        const Rows rows(indices, staged.data);
        const View places(positions, "positions");
        dense::Batch batch = {rows.first, rows.count,
                              rows.count, places.as<const Index>({rows.count}),
                              update,     strength};
        if (custom.is_none()) {
            const Exclusive call(*this);
            return engine_.add_gradient(staged.data, batch, fresh, n_threads);
        }
        const View view(exchange, "exchange", true);
        T* matrix = view.as<T>({std::min(rows.count, dense::BLOCK_ROWS), shape_.n_outputs()});
        const Exclusive call(*this);
        return engine_.add_custom_gradient(
            staged.data, batch, fresh, n_threads, matrix, [&](Range some) {
                const nb::gil_scoped_acquire held;
                return nb::cast<double>(custom(some.begin, some.end));
            });
    }

    double finish_gradient(double total_weight, Index n_threads) {
        const Exclusive call(*this);
        return engine_.finish_gradient(total_weight, n_threads);
    }

    void apply(Index update, double rate, double strength, bool cost_rose, Index n_threads) {
        const Exclusive call(*this);
        engine_.apply({update, rate, strength, cost_rose}, n_threads);
    }

    // Returns how many rows of `out` were filled, and the cost at the last update that was made.
    nb::tuple train(const Staged<T>& staged, nb::handle indices, Index batch_size,
                    Index first_update, nb::handle rates, nb::handle strengths,
                    double previous_cost, Index n_threads, nb::handle out) {
        const Rows rows(indices, staged.data);
        require(batch_size > 0, "batch_size must be positive.");
        require(0 <= first_update && first_update < Index(1) << 62,
                "first_update is out of range.");
        batch_size = std::min(batch_size, std::max<Index>(rows.count, 1));
        Index n_updates = ceil_divide(rows.count, batch_size);
        const View views[] = {{rates, "rates"}, {strengths, "strengths"}, {out, "out", true}};
        const double* rate = views[0].as<const double>({n_updates});
        const double* strength = views[1].as<const double>({n_updates});
        double* costs = views[2].as<double>({n_updates, 2});
        {
            const Exclusive call(*this);
            n_updates = engine_.train(staged.data, rows.first, rows.count, batch_size, first_update,
                                      rate, strength, n_threads, previous_cost, costs);
        }
        return nb::make_tuple(n_updates, previous_cost);
    }

  private:
    // Releases the GIL, and keeps other calls away from the engine's memory meanwhile.
    class Exclusive {
      public:
        explicit Exclusive(Engine& engine) : busy_(engine.busy_) {
            if (busy_.exchange(true)) throw std::runtime_error("This engine is already in use.");
        }
        ~Exclusive() { busy_ = false; }

      private:
        std::atomic<bool>& busy_;
        nb::gil_scoped_release released_;
    };

    State<T> state() const {
        const Index size = shape_.n_parameters;
        return {weights_.as<T>({size}), slots_.as<T>({ANY, size}), gradient_.as<T>({size}), size,
                slots_.size(0)};
    }

    const View weights_, slots_, gradient_;
    const Shape shape_;
    Inner engine_;
    std::atomic<bool> busy_{false};
};

template <class T, class Shape, class Inner>
void bind_engine(nb::module_& module, const char* name) {
    using nb::arg;
    using nb::handle;
    using Bound = Engine<T, Shape, Inner>;
    nb::class_<Bound>(module, name)
        .def(nb::init<const Shape&, handle, handle, handle, handle, std::uint32_t>())
        .def("weights_changed", &Bound::weights_changed)
        .def("outputs", &Bound::outputs)
        .def("loss", &Bound::loss)
        .def("add_gradient", &Bound::add_gradient, arg(), arg(), arg(), arg(), arg(), arg(), arg(),
             arg("custom") = nb::none(), arg("exchange") = nb::none())
        .def("finish_gradient", &Bound::finish_gradient)
        .def("apply", &Bound::apply)
        .def("train", &Bound::train);
}

}  // namespace skmlp::python
