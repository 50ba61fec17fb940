// The graph's engine and predictions, as Python sees them.
#include "../graph/engine.h"
#include "engine.h"

namespace skmlp::python {
namespace {

using graph::Shape;

void read_shape(Shape* shape, nb::handle network) {
    auto number = [&](const char* name) { return nb::cast<Index>(network.attr(name)); };
    const View sources(network.attr("sources"), "sources"), targets(network.attr("targets"), "targets");
    const Index* from = sources.as<const Index>({ANY});
    const Index* to = targets.as<const Index>({sources.size(0)});
    const nb::str activation(nb::handle(network.attr("activation")));
    new (shape) Shape(number("n_inputs"), number("n_hidden"), number("n_units"), from, to,
                      sources.size(0), find(kernels<float>().activations, activation.c_str(), "activation"));
}

template <class T>
void predict(const Shape& shape, nb::handle arrays, nb::handle X, Index n_threads, const View& out) {
    const Staged<T> staged(X, nb::none(), nb::none());
    const View coef(arrays["coef_0"], "coef_0"), intercept(arrays["intercept_0"], "intercept_0");
    std::vector<T> weights(shape.n_parameters);
    std::copy_n(coef.as<const T>({shape.n_edges}), shape.n_edges, weights.begin());
    std::copy_n(intercept.as<const T>({shape.n_units}), shape.n_units, weights.begin() + shape.n_edges);
    T* outputs = out.as<T>({staged.data.n_rows, shape.n_outputs()});
    const nb::gil_scoped_release released;
    graph::predict<T>(kernels<T>(), shape, weights.data(), staged.data, nullptr, staged.data.n_rows,
                      n_threads, outputs);
}

}  // namespace

void bind_graph(nb::module_& module) {
    nb::class_<Shape>(module, "GraphShape").def("__init__", read_shape);
    bind_engine<float, Shape, graph::Engine<float>>(module, "GraphEngine32");
    bind_engine<double, Shape, graph::Engine<double>>(module, "GraphEngine64");
    module.def("predict_graph", [](const Shape& shape, nb::handle arrays, nb::handle X,
                                   Index n_threads, nb::handle out) {
        const View view(out, "out", true);
        (view.holds<float>() ? predict<float> : predict<double>)(shape, arrays, X, n_threads, view);
    });
}

}  // namespace skmlp::python
